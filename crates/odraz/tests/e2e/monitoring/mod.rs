//! Metrics, alert rules, probes and logs.

mod deployed;
mod logs;
mod probes;
mod scrape;

use std::path::{Path, PathBuf};
use std::process::Command;

pub use deployed::used_metrics;
pub use scrape::{assert_promtool_accepts, sampled_names};

use crate::support::*;

/// The prefix of those that have samples only during a write-back, and so a test of their own.
pub const WRITE_BACK_METRICS: &str = "odraz_write_back_";

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

fn read_in_repository(path: &str) -> String {
    std::fs::read_to_string(in_repository(path)).unwrap()
}

/// The one that `scripts/setup` has unpacked, or else the system's.
fn promtool() -> Command {
    let own = cache_dir().join("bin/promtool");
    if own.exists() { Command::new(own) } else { Command::new("promtool") }
}
