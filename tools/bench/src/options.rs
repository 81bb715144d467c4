//! The choices that all benchmarks share.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use odraz_records::Compression;

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Peer {
    Odraz,
    /// A follower in `backlog`, a broker in the others
    Kafka,
    /// MirrorMaker 2 with its destination broker
    MirrorMaker,
    /// Fetch, check the CRC, write
    BareLoop,
}

#[derive(Debug, clap::Args)]
pub struct Options {
    /// The size of a run, in 10^9 bytes; MirrorMaker 2 and the Java clients get a quarter, and counts scale with it
    #[arg(long, value_name = "N", default_value_t = 1.0, value_parser = parse_gigabytes)]
    pub gigabytes: f64,
    /// Measured runs of each peer
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..=100))]
    pub repeats: u32,
    /// Unmeasured runs of each peer [default: up to 2, by benchmark]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(..=100))]
    warm_ups: Option<u32>,
    /// Only these, separated by commas
    #[arg(long, value_delimiter = ',')]
    peers: Vec<Peer>,
    /// Only these, separated by commas [default: none,lz4,zstd in `backlog`; lz4 in `backlog-tls` and `backlog-replicas`; none,lz4 in `broker` and `write-back`]
    #[arg(long, value_delimiter = ',', value_parser = parse_codec)]
    codecs: Vec<Compression>,
    /// The binary to measure [default: a fresh release build]
    #[arg(long, value_name = "PATH")]
    odraz: Option<PathBuf>,
    /// A setting for Odraz; may be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    pub set: Vec<String>,
}

/// One turn of every peer.
#[derive(Debug, Clone, Copy)]
pub struct Round {
    pub number: usize,
    pub is_measured: bool,
}

impl Round {
    /// The places of `count` peers in this round's order, which rotates so that none always goes first.
    pub fn order(self, count: usize) -> impl Iterator<Item = usize> {
        (0..count).map(move |turn| (turn + self.number) % count)
    }
}

impl Options {
    pub fn check(&self) -> Result<()> {
        let binary = self.odraz_binary()?;
        ensure!(
            !self.includes(Peer::Odraz) || binary.is_file(),
            "{} is not a file; name an odraz binary with --odraz",
            binary.display()
        );
        Ok(())
    }

    pub fn odraz_binary(&self) -> Result<PathBuf> {
        let sibling = std::env::current_exe()?.with_file_name("odraz");
        Ok(std::path::absolute(self.odraz.as_ref().unwrap_or(&sibling))?)
    }

    pub fn includes(&self, peer: Peer) -> bool {
        self.peers.is_empty() || self.peers.contains(&peer)
    }

    pub fn codecs_or(&self, default: &[Compression]) -> Vec<Compression> {
        if self.codecs.is_empty() { default } else { &self.codecs }.to_vec()
    }

    pub fn full_bytes(&self) -> u64 {
        (self.gigabytes * 1e9) as u64
    }

    /// The size for programs that handle each record, and are much slower for it.
    pub fn reduced_bytes(&self) -> u64 {
        self.full_bytes() / 4
    }

    /// A count that is `per_gigabyte` in a run of the default size.
    pub fn scaled(&self, per_gigabyte: f64) -> usize {
        (self.gigabytes * per_gigabyte).ceil() as usize
    }

    /// Those of Odraz and Kafka that are included.
    pub fn brokers(&self) -> Result<Vec<Peer>> {
        let included: Vec<_> =
            [Peer::Odraz, Peer::Kafka].into_iter().filter(|peer| self.includes(*peer)).collect();
        ensure!(!included.is_empty(), "this benchmark needs odraz or kafka among --peers");
        Ok(included)
    }

    /// A JVM's compiler, and memory that a virtual machine touches for the first time, take two runs to settle.
    pub fn rounds(&self, is_first_case: bool) -> impl Iterator<Item = Round> + use<> {
        self.rounds_after(if is_first_case { 2 } else { 1 })
    }

    /// For long runs, which warm themselves.
    pub fn warmed_once(&self, is_first_case: bool) -> impl Iterator<Item = Round> + use<> {
        self.rounds_after(is_first_case.into())
    }

    fn rounds_after(&self, default_warm_ups: u32) -> impl Iterator<Item = Round> + use<> {
        let warm_ups = self.warm_ups.unwrap_or(default_warm_ups);
        (0..warm_ups + self.repeats)
            .map(move |number| Round { number: number as usize, is_measured: number >= warm_ups })
    }
}

fn parse_gigabytes(text: &str) -> Result<f64, &'static str> {
    let number = text.trim().parse().ok().filter(|number| (0.01..=1000.0).contains(number));
    number.ok_or("give a number from 0.01 to 1000")
}

fn parse_codec(text: &str) -> Result<Compression, &'static str> {
    let codec =
        Compression::ALL.into_iter().find(|codec| codec.to_string().eq_ignore_ascii_case(text.trim()));
    codec.ok_or("give none, gzip, snappy, lz4 or zstd")
}
