//! A Kafka-compatible broker that keeps an exact, live copy of another Kafka cluster.

mod acl;
mod admin;
mod cli;
mod cluster;
mod demo;
mod failure;
mod kip_tool;
mod logging;
mod manual;
mod memory_limit;
mod mirror;
mod output;
mod properties;
mod serve;
mod table;
mod user;

use std::process::ExitCode;

use clap::Parser;

// musl's own allocator takes one lock for all threads.
#[cfg(target_env = "musl")]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    if let Some(name) = kip_tool::standalone::called_name() {
        return kip_tool::standalone::run(name);
    }
    match cli::Cli::parse().run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(failure) => {
            failure.tell();
            failure.exit_code()
        }
    }
}
