//! The process, under the names that Prometheus's client libraries use. Most of it needs Linux's `/proc`.

use std::{fmt, fs};

use prometheus_client::encoding::DescriptorEncoder;
use rustix::param::{clock_ticks_per_second, page_size};
use rustix::process::{Resource, getrlimit};

use super::table::Value::{Counter, Gauge};
use super::table::{Table, flag, labels};

// Fields of /proc/self/stat, as proc(5) numbers them.
const FIRST_AFTER_NAME: usize = 3;
const USER_TICKS: usize = 14;
const SYSTEM_TICKS: usize = 15;
const THREADS: usize = 20;
const START_TICKS: usize = 22;
const VIRTUAL_BYTES: usize = 23;
const RESIDENT_PAGES: usize = 24;

pub(super) struct Stat(String);

impl Stat {
    fn field(&self, number: usize) -> Option<f64> {
        // The name is in brackets, and may hold anything.
        self.0.rsplit_once(')')?.1.split_whitespace().nth(number - FIRST_AFTER_NAME)?.parse().ok()
    }

    fn seconds(&self, number: usize) -> Option<f64> {
        Some(self.field(number)? / clock_ticks_per_second() as f64)
    }
}

#[rustfmt::skip]
pub(super) const BUILD: Table<()> = Table { labels: &["version"], metrics: &[
    ("odraz_build_info", Gauge(|()| flag(true)), "1, with the release as its label"),
]};

#[rustfmt::skip]
pub(super) const PROCESS: Table<Stat> = Table { labels: &[], metrics: &[
    ("process_cpu_seconds_total", Counter(|stat| Some(stat.seconds(USER_TICKS)? + stat.seconds(SYSTEM_TICKS)?)), "CPU time, user and system"),
    ("process_resident_memory_bytes", Gauge(|stat| Some(stat.field(RESIDENT_PAGES)? * page_size() as f64)), "Resident memory, without the page cache"),
    ("process_virtual_memory_bytes", Gauge(|stat| stat.field(VIRTUAL_BYTES)), "Virtual memory"),
    ("process_threads", Gauge(|stat| stat.field(THREADS)), "Threads"),
    ("process_open_fds", Gauge(|_| Some(fs::read_dir("/proc/self/fd").ok()?.count() as f64)), "Open files and sockets"),
    ("process_max_fds", Gauge(|_| Some(getrlimit(Resource::Nofile).current? as f64)), "The limit on them"),
    ("process_start_time_seconds", Gauge(|stat| Some(boot_time()? + stat.seconds(START_TICKS)?)), "When the process started, since 1970"),
]};

fn boot_time() -> Option<f64> {
    fs::read_to_string("/proc/stat").ok()?.lines().find_map(|line| line.strip_prefix("btime ")?.parse().ok())
}

pub(super) fn encode(encoder: &mut DescriptorEncoder<'_>) -> fmt::Result {
    BUILD.encode(encoder, &[(labels([env!("CARGO_PKG_VERSION")]), ())])?;
    PROCESS.encode_one(encoder, Stat(fs::read_to_string("/proc/self/stat").unwrap_or_default()))
}
