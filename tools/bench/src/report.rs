//! Markdown for the "Figures" section of `docs/benchmarks.md`.

use std::fmt;

use anyhow::Result;

use crate::meter::proc_field;
use crate::options::{Options, Round};

pub const ODRAZ: &str = "Odraz";
pub const KAFKA: &str = "Kafka";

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

pub struct Spread {
    pub median: f64,
    lowest: f64,
    highest: f64,
}

impl Spread {
    /// `values` is never empty: a row begins with its first run.
    pub fn of(values: impl Iterator<Item = f64>) -> Spread {
        let mut values: Vec<_> = values.collect();
        values.sort_by(f64::total_cmp);
        let last = values.len() - 1;
        let median = values[last / 2].midpoint(values[last.div_ceil(2)]);
        Spread { median, lowest: values[0], highest: values[last] }
    }

    pub fn with_decimals(&self, decimals: usize) -> String {
        let [median, lowest, highest] =
            [self.median, self.lowest, self.highest].map(|it| format!("{it:.decimals$}"));
        match self.median {
            value if value.is_nan() => "-".to_owned(),
            _ if lowest == highest => median,
            _ => format!("{median} ({lowest}-{highest})"),
        }
    }
}

/// One figure of each run. A run that lacks it gives NaN.
pub struct Column {
    pub name: &'static str,
    pub decimals: usize,
    has_ratio: bool,
    /// The case that the chart shows.
    pub charted_case: Option<&'static str>,
}

impl Column {
    pub const fn new(name: &'static str, decimals: usize) -> Column {
        Column { name, decimals, has_ratio: false, charted_case: None }
    }

    /// Adds each median divided by Odraz's.
    pub const fn compared(self) -> Column {
        Column { has_ratio: true, ..self }
    }

    pub const fn charted(self, case: &'static str) -> Column {
        Column { charted_case: Some(case), ..self }
    }
}

pub struct Row {
    pub case: String,
    pub peer: &'static str,
    runs: Vec<Vec<f64>>,
}

impl Row {
    pub fn spread(&self, column: usize) -> Spread {
        Spread::of(self.runs.iter().map(|run| run[column]))
    }
}

pub struct Table {
    pub title: &'static str,
    pub columns: &'static [Column],
    /// By case, as they first came, and with Odraz first in each.
    pub rows: Vec<Row>,
}

impl Table {
    pub fn new(title: &'static str, columns: &'static [Column]) -> Table {
        Table { title, columns, rows: Vec::new() }
    }

    /// Shows a run on standard error, and keeps it unless it was a warm-up.
    pub fn record(&mut self, round: Round, case: &str, peer: &'static str, figures: &[f64]) {
        let known = self.columns.iter().zip(figures).filter(|(_, value)| !value.is_nan());
        let words: Vec<_> =
            known.map(|(it, value)| format!("{}: {value:.1$}", it.name, it.decimals)).collect();
        eprintln!(
            "{case}; {peer}{}; {}",
            if round.is_measured { "" } else { " (warm-up)" },
            words.join("; ")
        );
        if !round.is_measured {
            return;
        }
        if let Some(row) = self.rows.iter_mut().find(|row| row.case == case && row.peer == peer) {
            return row.runs.push(figures.to_vec());
        }
        self.rows.push(Row { case: case.to_owned(), peer, runs: vec![figures.to_vec()] });
        let cases: Vec<_> = self.rows.iter().map(|row| row.case.clone()).collect();
        self.rows.sort_by_key(|row| {
            (cases.iter().position(|case| *case == row.case), row.peer != ODRAZ, row.peer)
        });
    }

    fn cells(&self, row: &Row) -> Vec<String> {
        let odraz = self.rows.iter().find(|other| other.case == row.case && other.peer == ODRAZ);
        let mut cells = vec![row.case.clone(), row.peer.to_owned()];
        for (index, column) in self.columns.iter().enumerate() {
            cells.push(row.spread(index).with_decimals(column.decimals));
            if column.has_ratio {
                let ratio = odraz.map(|odraz| row.spread(index).median / odraz.spread(index).median);
                cells.push(ratio.filter(|it| it.is_finite()).map_or("-".to_owned(), |it| format!("{it:.2}")));
            }
        }
        cells
    }
}

impl fmt::Display for Table {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = |column: &Column| [column.name].into_iter().chain(column.has_ratio.then_some("÷ Odraz"));
        let names: Vec<_> = self.columns.iter().flat_map(names).collect();
        writeln!(formatter, "\n### {}\n", self.title)?;
        writeln!(formatter, "| Case | Program | {} |", names.join(" | "))?;
        writeln!(formatter, "| --- | --- |{}", " ---: |".repeat(names.len()))?;
        self.rows.iter().try_for_each(|row| writeln!(formatter, "| {} |", self.cells(row).join(" | ")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_gives_medians_ranges_and_ratios_without_the_warm_ups() {
        const COLUMNS: &[Column] = &[Column::new("CPU", 1).compared(), Column::new("MiB", 0)];
        let mut table = Table::new("Title", COLUMNS);
        let runs = [("Kafka", 99.0, false), ("Kafka", 4.0, true), (ODRAZ, 2.0, true), ("Kafka", 8.0, true)];
        for (peer, cpu, is_measured) in runs {
            let memory = if peer == ODRAZ { 50.0 } else { f64::NAN };
            table.record(Round { number: 0, is_measured }, "lz4", peer, &[cpu, memory]);
        }
        assert_eq!(
            table.to_string().lines().skip(3).collect::<Vec<_>>(),
            [
                "| Case | Program | CPU | ÷ Odraz | MiB |",
                "| --- | --- | ---: | ---: | ---: |",
                "| lz4 | Odraz | 2.0 | 1.00 | 50 |",
                "| lz4 | Kafka | 6.0 (4.0-8.0) | 3.00 | - |",
            ]
        );
    }
}
