//! Real Kafka, two Odraz clusters and real clients under faults, with a checker over all that the clients saw.
//!
//! A run is a row of acts. Each follows one topic from Kafka to the first cluster, and then to and fro between the two.

mod act;
mod admin;
pub mod check;
mod clients;
mod evidence;
mod faults;
pub mod history;
mod machine;
mod operator;
mod report;
mod stage;

use std::path::PathBuf;
use std::time::{Duration, Instant};

pub use faults::Fault;
use rand::SeedableRng;
use rand::rngs::StdRng;
pub use report::Report;

/// Run real Kafka, two Odraz clusters and real clients under faults, and check what the clients saw
#[derive(Debug, Clone, clap::Parser)]
#[command(bin_name = "cargo xtask chaos")]
pub struct Options {
    /// The binary to run; it must be linked to glibc
    #[arg(long, value_name = "FILE", default_value = "target/debug/odraz")]
    pub odraz: PathBuf,
    /// Chooses the faults and the moves, though not their exact timing [default: a fresh one]
    #[arg(long)]
    pub seed: Option<u64>,
    /// No act begins after this time
    #[arg(long, value_name = "D", default_value = "30m", value_parser = odraz_settings::parse_duration)]
    pub duration: Duration,
    /// How long anything may take once the faults have been healed
    #[arg(long, value_name = "D", default_value = "120s", value_parser = odraz_settings::parse_duration)]
    pub patience: Duration,
    /// Use only these [default: all]
    #[arg(long, value_name = "FAULT,...", value_delimiter = ',')]
    pub faults: Vec<Fault>,
    /// Where the history and the logs of a run with an anomaly are kept
    #[arg(long, value_name = "DIR", default_value = "target/chaos")]
    pub keep: PathBuf,
}

/// Ends at the first act with an anomaly.
pub fn run(options: &Options) -> Report {
    let seed = options.seed.unwrap_or_else(|| rand::random::<u32>().into());
    eprintln!("seed {seed}");
    let mut dice = StdRng::seed_from_u64(seed);
    let mut stage = stage::Stage::start(options);
    let mut nemesis = faults::Nemesis::new(&options.faults, StdRng::from_rng(&mut dice));
    let (mut report, start) = (Report::new(seed), Instant::now());
    while report.acts == 0 || (report.anomalies.is_empty() && start.elapsed() < options.duration) {
        let time_left = options.duration.saturating_sub(start.elapsed());
        let history =
            act::play(&mut stage, &mut nemesis, report.acts, time_left, StdRng::from_rng(&mut dice));
        report.add(&history);
        if !report.anomalies.is_empty() {
            report.keep_evidence(&options.keep, &history, &stage);
        }
    }
    report.totals.push(("unsynced bytes lost", nemesis.lost_bytes as usize));
    (report.faults, report.elapsed) = (nemesis.counts, start.elapsed());
    report
}

/// Tells what the run is doing, with the time of day in UTC, as the nodes' logs have it.
fn tell(what: impl std::fmt::Display) {
    let since = std::time::UNIX_EPOCH.elapsed().unwrap_or_default();
    let (seconds, millis) = (since.as_secs(), since.subsec_millis());
    eprintln!("{:02}:{:02}:{:02}.{millis:03} {what}", seconds / 3600 % 24, seconds / 60 % 60, seconds % 60);
}

/// Tries until it works. The error is that of the last try.
fn persist<T>(patience: Duration, mut attempt: impl FnMut() -> anyhow::Result<T>) -> anyhow::Result<T> {
    let start = Instant::now();
    loop {
        match attempt() {
            Err(_) if start.elapsed() < patience => std::thread::sleep(Duration::from_millis(300)),
            outcome => return outcome,
        }
    }
}
