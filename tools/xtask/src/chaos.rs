//! Builds Odraz and the chaos run, which is in `tools/chaos`.

mod planted;

use std::path::Path;
use std::process::Command;

pub use self::planted::check_all as check_planted;
use crate::{Outcome, cargo, step, workspace_root};

pub fn run(args: &[&str]) -> Outcome {
    if args == ["--planted"] {
        return check_planted();
    }
    let target =
        std::env::var_os("CARGO_TARGET_DIR").map_or_else(|| workspace_root().join("target"), Into::into);
    let target = std::path::absolute(target)?;
    build(workspace_root(), &target)?;
    step("chaos", command(&target, args).args(args))
}

/// A debug build also checks its assertions and its arithmetic.
fn build(tree: &Path, target: &Path) -> Outcome {
    let mut build = cargo("build --locked --package odraz --package odraz-chaos");
    step("build Odraz and the chaos run", build.current_dir(tree).env("CARGO_TARGET_DIR", target))
}

/// With the defaults that `args` leave open.
fn command(target: &Path, args: &[&str]) -> Command {
    let mut command = Command::new(target.join("debug/odraz-chaos"));
    for (option, default) in [("--odraz", "debug/odraz"), ("--keep", "chaos")] {
        if !args.iter().any(|arg| arg.split('=').next() == Some(option)) {
            command.arg(option).arg(target.join(default));
        }
    }
    command
}
