//! Builds and runs the simulation, which is in `tools/sim`.

use std::process::Command;

use crate::{Outcome, cargo, planted, step};

/// Only this flag lets a program seed tokio. The `sim` profile keeps it out of every other build.
pub fn cargo_for_sim(action: &str) -> Command {
    let mut command = cargo(&format!("{action} --locked --profile sim --package odraz-sim"));
    command.env_remove("CARGO_ENCODED_RUSTFLAGS").env("RUSTFLAGS", "--cfg tokio_unstable");
    command
}

pub fn run(args: &[&str]) -> Outcome {
    match args {
        ["--planted"] => planted::check_all(),
        _ => step("simulation", cargo_for_sim("run").arg("--").args(args)),
    }
}

/// The part of `cargo xtask test`.
pub fn check(is_full: bool) -> Outcome {
    step("simulation replay", cargo_for_sim("test").args(["--test", "replay"]))?;
    run(&[])?;
    if is_full { planted::check_all() } else { Ok(()) }
}
