//! The project's chores, run as `cargo xtask`.

mod bench;
mod chaos;
mod checks;
mod fuzz;
mod planted;
mod sim;

use std::path::Path;
use std::process::{Child, Command, ExitCode};

const USAGE: &str = "Usage:
  cargo xtask test [--full]     Run every check and test; --full adds the long matrices, installs and Kerberos
  cargo xtask chaos ...         Run real Kafka, two clusters and real clients under faults; --help lists the options
  cargo xtask chaos --planted   Check that it finds bugs that are planted for it
  cargo xtask sim ...           Simulate two clusters under faults; --help lists the options
  cargo xtask sim --check       Run the simulation's part of the tests
  cargo xtask sim --planted     Check that the simulation finds bugs that are planted for it
  cargo xtask fuzz [--seconds N] [TARGET...]   Fuzz the parsers, each target for 300 seconds
  cargo xtask bench [--dev] ... Run benchmarks; --dev skips optimization, --help lists the rest";

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

fn main() -> ExitCode {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let args: Vec<&str> = args.iter().map(String::as_str).collect();
    let outcome = match args[..] {
        ["test"] => checks::run_all(&[]),
        ["test", "--full"] => checks::run_all(&["--include-ignored", "--skip", checks::INSTALL_BUILDS])
            .and_then(|()| checks::check_installs())
            .and_then(|()| checks::check_kerberos())
            .and_then(|()| planted::check_all())
            .and_then(|()| chaos::check_planted()),
        ["chaos", ref rest @ ..] => chaos::run(rest),
        ["sim", ref rest @ ..] => sim::run(rest),
        ["fuzz", ref rest @ ..] => fuzz::run(rest),
        ["bench", ref rest @ ..] => bench::build_and_run(rest),
        [] | ["-h" | "--help"] | ["test", "-h" | "--help"] => {
            println!("{USAGE}");
            Ok(())
        }
        _ => Err(format!("cannot understand `{}`\n{USAGE}", args.join(" ")).into()),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn workspace_root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).expect("this crate is in tools/")
}

fn cargo(args: &str) -> Command {
    let mut command = Command::new(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    command.args(args.split(' '));
    // `cargo run` describes this package in variables that build scripts watch. Passed on, they
    // would make a build from here and one from a shell invalidate each other.
    for (name, _) in std::env::vars_os() {
        if name
            .to_str()
            .is_some_and(|name| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_"))
        {
            command.env_remove(name);
        }
    }
    command
}

/// Runs one step on this process's terminal.
fn step(name: &str, command: &mut Command) -> Outcome {
    eprintln!("==> {name}");
    finish(name, start(command)?)
}

fn start(command: &mut Command) -> Outcome<Child> {
    let program = command.get_program().to_string_lossy().into_owned();
    command
        .spawn()
        .map_err(|error| format!("cannot run `{program}` ({error}); scripts/setup installs the tools").into())
}

fn finish(name: &str, mut child: Child) -> Outcome {
    let status = child.wait()?;
    if status.success() { Ok(()) } else { Err(format!("{name} failed ({status})").into()) }
}
