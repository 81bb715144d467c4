//! Builds Odraz and the benchmarks, which are in `tools/bench`, with one profile.

use crate::{Outcome, cargo, step};

pub fn build_and_run(args: &[&str]) -> Outcome {
    let has = |option: &str| args.iter().any(|arg| arg.split('=').next() == Some(option));
    let only_help = has("--help") || has("-h");
    let profile = if has("--dev") || only_help { "dev" } else { "release" };
    if !has("--odraz") && !only_help {
        step("build Odraz", &mut cargo(&format!("build --locked --profile {profile} --package odraz")))?;
    }
    let mut run = cargo(&format!("run --locked --profile {profile} --package odraz-bench --"));
    step("benchmarks", run.args(args.iter().filter(|&&arg| arg != "--dev")))
}
