//! A Kafka-compatible broker that keeps an exact, live copy of another Kafka cluster.

mod admin;
mod cli;
mod cluster;
mod demo;
mod failure;
mod logging;
mod mirror;
mod output;
mod properties;
mod serve;
mod table;

use std::process::ExitCode;

use clap::Parser;

fn main() -> ExitCode {
    match cli::Cli::parse().run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(failure) => {
            output::note(&format!("error: {failure}"));
            failure.exit_code()
        }
    }
}
