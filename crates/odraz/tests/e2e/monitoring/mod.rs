//! Metrics, alert rules, probes and logs.

mod deployed;
mod logs;
mod probes;
mod scrape;

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::*;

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
