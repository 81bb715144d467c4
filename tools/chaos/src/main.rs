//! The command line of the chaos run.

use std::process::ExitCode;

use clap::Parser;
use odraz_chaos::{Options, run};

fn main() -> ExitCode {
    let report = run(&Options::parse());
    println!("{report}");
    if report.anomalies.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
