//! Measures Odraz beside its peers. `docs/benchmarks.md` gives the method.
//!
//! A new benchmark is a module with a `run` function, and a variant of [`Benchmark`].

mod backlog;
mod broker;
mod brokers;
mod chart;
mod connections;
mod events;
mod fairness;
mod lag;
mod light;
mod load;
mod memory;
mod meter;
mod options;
mod peers;
mod recovery;
mod report;
mod scale;
mod soak;
mod start;
mod switchover;
mod synchrony;
mod topic;
mod write_back;

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::{Parser, ValueEnum};

use crate::options::Options;
use crate::report::Table;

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
    /// Draw the headline figures into this SVG file
    #[arg(long, value_name = "PATH")]
    chart: Option<PathBuf>,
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
    /// Copy a backlog of one-record batches
    BacklogSmall,
    /// Copy a backlog into three replicas
    BacklogReplicas,
    /// Copy backlogs of two sizes
    BacklogGrowth,
    /// Copy a backlog over a long line
    Distance,
    /// Keep a topic current beside a backlog
    Fairness,
    /// Mirror 1,000 partitions with light traffic, and at rest
    Light,
    /// Mirror thousands of partitions and groups, and fail them over
    Scale,
    /// Start, empty and after SIGKILL
    Start,
    /// Serve producers and consumers
    Broker,
    /// Serve producers and consumers with three brokers
    Cluster,
    /// Serve 100 and 1,000 connections
    Connections,
    /// Stay within the memory bounds on a slow disk
    Memory,
    /// Take writes again after a broker is killed
    Recovery,
    /// Take writes after the fence of a planned switchover
    Switchover,
    /// Acknowledge writes with and without a synchronous mirror
    Synchrony,
    /// Copy from Odraz back to Kafka
    WriteBack,
    /// Work for half an hour, with retention and compaction
    Soak,
}

fn main() -> Result<()> {
    let Cli { names, options, chart, bare_loop } = Cli::parse();
    if let [address, topic, dir, trust_store @ ..] = &bare_loop[..] {
        return backlog::bare_loop::copy_and_stay(address, topic, &PathBuf::from(dir), trust_store.first());
    }
    options.check()?;
    println!("{}", report::conditions(&options)?);
    let mut tables = Vec::new();
    for benchmark in if names.is_empty() { Benchmark::value_variants() } else { &names } {
        for table in benchmark.run(&options)? {
            print!("{}", tables.push_mut(table));
        }
    }
    if let Some(path) = chart {
        std::fs::write(&path, chart::draw(&tables))
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(())
}

impl Benchmark {
    /// Those whose tables have a form of their own print them.
    fn run(self, options: &Options) -> Result<Vec<Table>> {
        let print = |text: String| {
            print!("{text}");
            Vec::new()
        };
        Ok(match self {
            Self::Backlog => vec![backlog::run(options)?],
            Self::BacklogTls => vec![backlog::run_over_tls(options)?],
            Self::BacklogSmall => vec![backlog::run_with_small_batches(options)?],
            Self::BacklogReplicas => vec![backlog::run_with_three_replicas(options)?],
            Self::BacklogGrowth => vec![backlog::run_growing(options)?],
            Self::Distance => vec![backlog::distance::run(options)?],
            Self::Fairness => vec![fairness::run(options)?],
            Self::Light => vec![light::run(options)?],
            Self::Scale => scale::run(options)?,
            Self::Start => vec![start::run(options)?],
            Self::Broker => vec![broker::run(options, 1)?],
            Self::Cluster => vec![broker::run(options, 3)?],
            Self::Connections => vec![connections::run(options)?],
            Self::Memory => vec![memory::run(options)?],
            Self::WriteBack => write_back::run(options)?,
            Self::Soak => vec![soak::run(options)?],
            Self::Recovery => print(recovery::run(options)?),
            Self::Synchrony => print(synchrony::run(options)?),
            Self::Switchover => print(switchover::run(options)?),
        })
    }
}
