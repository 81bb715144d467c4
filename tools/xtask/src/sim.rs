//! Builds and runs the simulation, which is in `tools/sim`.

use std::fs::{self, File};
use std::process::{Command, Stdio};
use std::{env, io};

use crate::{Outcome, cargo, finish, planted, start, step, workspace_root};

/// Only this flag lets a program seed tokio. The `sim` profile keeps it out of every other build.
pub fn cargo_for_sim(action: &str) -> Command {
    let mut command = cargo(&format!("{action} --locked --profile sim --package odraz-sim"));
    command.env_remove("CARGO_ENCODED_RUSTFLAGS").env("RUSTFLAGS", "--cfg tokio_unstable");
    command
}

pub fn run(args: &[&str]) -> Outcome {
    match args {
        ["--check"] => check(),
        ["--planted"] => planted::check_all(),
        _ => step("simulation", cargo_for_sim("run").arg("--").args(args)),
    }
}

/// The part of `cargo xtask test`: the replay test, then the default seeds.
fn check() -> Outcome {
    step("simulation replay", cargo_for_sim("test").args(["--test", "replay"]))?;
    run(&[])
}

/// Runs [`check`] on the processor time that `tests` leaves while it waits for brokers, and shows its output
/// afterwards. Simulated time does not notice the delay.
pub fn check_beside(tests: impl FnOnce() -> Outcome) -> Outcome {
    let log_path = workspace_root().join("target/simulation.log");
    fs::create_dir_all(workspace_root().join("target"))?;
    let log = File::create(&log_path)?;
    let mut command = Command::new("nice");
    command.args(["-n", "19"]).arg(env::current_exe()?).args(["sim", "--check"]);
    let simulation = start(command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log))?;

    let tested = tests();
    eprintln!("==> waiting for the simulation, which writes to {}", log_path.display());
    let simulated = finish("simulation", simulation);
    io::copy(&mut File::open(&log_path)?, &mut io::stderr())?;
    tested.and(simulated)
}
