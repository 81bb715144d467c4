//! Markdown for the "Figures" section of `docs/benchmarks.md`.

use std::fmt;

use anyhow::Result;

use crate::meter::{Sample, proc_field};
use crate::options::{Options, Round};

pub const ODRAZ: &str = "Odraz";

/// The machine and the choices that the figures come from.
pub fn conditions(options: &Options) -> Result<String> {
    let processor = proc_field("cpuinfo", "model name").unwrap_or_else(|_| std::env::consts::ARCH.to_owned());
    let memory_kibibytes: f64 = proc_field("meminfo", "MemTotal")?.trim_end_matches(" kB").parse()?;
    let java = odraz_testkit::run(std::process::Command::new("java").arg("--version")).success();
    let settings: String = options.set.iter().map(|setting| format!(" --set {setting}")).collect();
    Ok(format!(
        "{}{} cores of {processor}, {:.0} GiB of memory, Linux {}, {}.\n\
         Run with `--gigabytes {} --repeats {}{settings}`. A cell holds the median and the range.",
        if cfg!(debug_assertions) {
            "**A trial run without optimization. Its figures mean nothing.**\n"
        } else {
            ""
        },
        std::thread::available_parallelism()?,
        memory_kibibytes / f64::from(1 << 20),
        std::fs::read_to_string("/proc/sys/kernel/osrelease")?.trim(),
        java.lines().next().unwrap_or_default(),
        options.gigabytes,
        options.repeats,
    ))
}

struct Row {
    case: String,
    peer: &'static str,
    samples: Vec<Sample>,
}

impl Row {
    fn cpu_seconds_per_gigabyte(&self) -> Spread {
        Spread::of(self.samples.iter().map(cpu_seconds_per_gigabyte))
    }

    fn megabytes_per_second(&self) -> Spread {
        Spread::of(self.samples.iter().map(megabytes_per_second))
    }
}

fn cpu_seconds_per_gigabyte(sample: &Sample) -> f64 {
    sample.cpu.as_secs_f64() / (sample.bytes / 1e9)
}

fn megabytes_per_second(sample: &Sample) -> f64 {
    sample.bytes / 1e6 / sample.elapsed.as_secs_f64()
}

pub struct Spread {
    pub median: f64,
    lowest: f64,
    highest: f64,
}

impl Spread {
    /// `values` is never empty: a row begins with its first sample.
    pub fn of(values: impl Iterator<Item = f64>) -> Spread {
        let mut values: Vec<_> = values.collect();
        values.sort_by(f64::total_cmp);
        let last = values.len() - 1;
        let median = values[last / 2].midpoint(values[last.div_ceil(2)]);
        Spread { median, lowest: values[0], highest: values[last] }
    }

    pub fn with_decimals(&self, decimals: usize) -> String {
        format!("{:.decimals$} ({:.decimals$}-{:.decimals$})", self.median, self.lowest, self.highest)
    }
}

pub struct Table {
    title: &'static str,
    rows: Vec<Row>,
}

impl Table {
    pub fn new(title: &'static str) -> Table {
        Table { title, rows: Vec::new() }
    }

    /// Shows a run on standard error, and keeps it unless it was a warm-up.
    pub fn record(&mut self, round: Round, case: &str, peer: &'static str, sample: Sample) {
        eprintln!(
            "{case}; {peer}{}: {:.2} CPU-s/GB, {:.0} MB/s",
            if round.is_measured { "" } else { " (warm-up)" },
            cpu_seconds_per_gigabyte(&sample),
            megabytes_per_second(&sample)
        );
        if !round.is_measured {
            return;
        }
        match self.rows.iter_mut().find(|row| row.case == case && row.peer == peer) {
            Some(row) => row.samples.push(sample),
            None => self.rows.push(Row { case: case.to_owned(), peer, samples: vec![sample] }),
        }
    }

    fn line(&self, row: &Row) -> String {
        let odraz = self.rows.iter().find(|other| other.case == row.case && other.peer == ODRAZ);
        let cells = |figure: fn(&Row) -> Spread, decimals| {
            let ratio = odraz.map(|odraz| format!("{:.2}", figure(row).median / figure(odraz).median));
            format!("{} | {}", figure(row).with_decimals(decimals), ratio.as_deref().unwrap_or("-"))
        };
        let memory_bytes =
            row.samples.iter().map(|sample| sample.peak_memory_bytes).max().unwrap_or_default();
        let (cpu, speed) = (cells(Row::cpu_seconds_per_gigabyte, 2), cells(Row::megabytes_per_second, 0));
        format!("| {} | {} | {cpu} | {speed} | {} |", row.case, row.peer, memory_bytes.div_ceil(1 << 20))
    }
}

impl fmt::Display for Table {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(formatter, "\n### {}\n", self.title)?;
        writeln!(formatter, "| Case | Program | CPU-s/GB | CPU ÷ Odraz | MB/s | MB/s ÷ Odraz | Peak MiB |")?;
        writeln!(formatter, "| --- | --- | ---: | ---: | ---: | ---: | ---: |")?;
        let mut rows: Vec<_> = self.rows.iter().collect();
        rows.sort_by_key(|row| {
            (self.rows.iter().position(|first| first.case == row.case), row.peer != ODRAZ, row.peer)
        });
        rows.into_iter().try_for_each(|row| writeln!(formatter, "{}", self.line(row)))
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_table_gives_medians_ranges_and_ratios_without_the_warm_ups() {
        let mut table = Table::new("Title");
        let runs = [("Kafka", 99, false), ("Kafka", 4, true), (ODRAZ, 2, true), ("Kafka", 8, true)];
        for (peer, seconds, is_measured) in runs {
            let time = Duration::from_secs(seconds);
            let sample = Sample { bytes: 2e9, cpu: time, elapsed: time, peak_memory_bytes: seconds << 20 };
            table.record(Round { number: 0, is_measured }, "lz4", peer, sample);
        }
        assert_eq!(
            table.to_string().lines().skip(5).collect::<Vec<_>>(),
            [
                "| lz4 | Odraz | 1.00 (1.00-1.00) | 1.00 | 1000 (1000-1000) | 1.00 | 2 |",
                "| lz4 | Kafka | 3.00 (2.00-4.00) | 3.00 | 375 (250-500) | 0.38 | 8 |",
            ]
        );
    }
}
