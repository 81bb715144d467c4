//! Measures Odraz beside its peers. `docs/benchmarks.md` gives the method.
//!
//! A new benchmark is a module with a `run` function, and a variant of [`Benchmark`].

mod backlog;
mod broker;
mod events;
mod load;
mod meter;
mod options;
mod peers;
mod recovery;
mod report;
mod switchover;
mod synchrony;
mod topic;

use std::path::PathBuf;

use anyhow::Result;
use clap::{Parser, ValueEnum};

use crate::backlog::Transport;
use crate::options::Options;

/// Measures Odraz beside Kafka and MirrorMaker 2, and prints Markdown tables
#[derive(Parser)]
#[command(
    bin_name = "cargo xtask bench",
    after_help = "With --dev, nothing is optimized: for trial runs only."
)]
struct Cli {
    /// The benchmarks to run [default: all]
    names: Vec<Benchmark>,
    #[command(flatten)]
    options: Options,
    /// Be the bare loop, and copy a topic into a folder
    #[arg(long, hide = true, num_args = 3..=4, value_names = ["ADDRESS", "TOPIC", "DIR", "TRUST_STORE"])]
    bare_loop: Vec<String>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Benchmark {
    /// Copy a backlog out of Kafka
    Backlog,
    /// Copy a backlog out of Kafka over TLS
    BacklogTls,
    /// Serve producers and consumers
    Broker,
    /// Take writes again after a broker is killed
    Recovery,
    /// Take writes after the fence of a planned switchover
    Switchover,
    /// Acknowledge writes with and without a synchronous mirror
    Synchrony,
}

fn main() -> Result<()> {
    let Cli { names, options, bare_loop } = Cli::parse();
    if let [address, topic, dir, trust_store @ ..] = &bare_loop[..] {
        return backlog::bare_loop::copy_and_stay(address, topic, &PathBuf::from(dir), trust_store.first());
    }
    options.check()?;
    println!("{}", report::conditions(&options)?);
    for benchmark in if names.is_empty() { Benchmark::value_variants() } else { &names } {
        let table = match benchmark {
            Benchmark::Backlog => backlog::run(&options, Transport::Plaintext)?.to_string(),
            Benchmark::BacklogTls => backlog::run(&options, Transport::tls())?.to_string(),
            Benchmark::Broker => broker::run(&options)?.to_string(),
            Benchmark::Recovery => recovery::run(&options)?,
            Benchmark::Synchrony => synchrony::run(&options)?,
            Benchmark::Switchover => switchover::run(&options)?,
        };
        print!("{table}");
    }
    Ok(())
}
