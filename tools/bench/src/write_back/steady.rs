//! A steady load on a node: without a copy, written back, and copied by the worker.

use std::time::Duration;

use anyhow::Result;
use bytes::Bytes;
use odraz_records::Compression;
use odraz_testkit::wait_until;

use super::{Bench, Copier, Origin, WORKER};
use crate::events::Batches;
use crate::lag::{Probe, write_steadily};
use crate::load::{ACKS_ALL, write_to_all};
use crate::meter::{Reading, Sample, percentile, settle_disk};
use crate::options::Round;
use crate::report::{Column, ODRAZ, Table};
use crate::topic::{PARTITIONS, Topic};

const NO_COPY: &str = "The node without a copy";
const SECONDS_PER_GIGABYTE: f64 = 4.0;
/// The backlogs have not run the worker's code for small requests often enough to have it compiled.
const WORKER_WARM_UP_FACTOR: usize = 4;
const DISTINCT_BATCHES: usize = 256;
const COLUMNS: &[Column] = &[
    Column::new("Copier's CPU-µs a record", 2).compared(),
    Column::new("Node's % of a core", 1),
    Column::new("Kafka's % of a core", 1),
    Column::new("Median lag, ms", 2),
    Column::new("p99 lag, ms", 2).compared(),
];

struct Load {
    case: &'static str,
    batches: Batches,
    spacing: Duration,
    /// The worker gains by waiting only where more records come meanwhile.
    linger_ms: &'static str,
}

/// One for each row. The others rest during its turn.
struct Lane<'a> {
    origin: Origin,
    copy: Option<(Copier<'a>, Topic)>,
}

struct Turn {
    node: Sample,
    worker: Sample,
    kafka: Sample,
    lags: Vec<f64>,
}

pub fn run(bench: &Bench) -> Result<Table> {
    let loads = [
        Load {
            case: "500 batches a second",
            batches: Batches::build(Compression::None, DISTINCT_BATCHES)?,
            spacing: Duration::from_millis(2),
            linger_ms: "5",
        },
        Load {
            case: "100 records a second",
            batches: Batches::of_one_event(DISTINCT_BATCHES)?,
            spacing: Duration::from_millis(10),
            linger_ms: "0",
        },
    ];
    let mut table = Table::new("Write-back of a steady load", COLUMNS);
    for load in &loads {
        let copiers = [None].into_iter().chain(bench.copiers.iter().copied().map(Some));
        let lanes = copiers.map(|copier| Lane::start(bench, copier, load)).collect::<Result<Vec<_>>>()?;
        for round in bench.options.rounds(false) {
            measure(bench, &mut table, round, load, &lanes)?;
        }
        lanes.into_iter().try_for_each(|lane| lane.end(bench))?;
    }
    Ok(table)
}

/// The first lane is the one without a copy.
fn measure(bench: &Bench, table: &mut Table, round: Round, load: &Load, lanes: &[Lane]) -> Result<()> {
    let batch_count = bench.options.scaled(SECONDS_PER_GIGABYTE / load.spacing.as_secs_f64());
    let count_for = |lane: &Lane| match lane.copy {
        Some((Copier::Worker(_), _)) if !round.is_measured => batch_count * WORKER_WARM_UP_FACTOR,
        _ => batch_count,
    };
    let take_turn = |place: usize| Ok((place, lanes[place].run(bench, load, count_for(&lanes[place]))?));
    let mut turns = round.order(lanes.len()).map(take_turn).collect::<Result<Vec<_>>>()?;
    turns.sort_by_key(|(place, _)| *place);
    let cpu_without_copy = turns[0].1.node.cpu.as_secs_f64();
    for (lane, (_, Turn { node, worker, kafka, lags })) in lanes.iter().zip(turns) {
        let (name, cpu_seconds) = match lane.copy {
            None => (NO_COPY, f64::NAN),
            Some((Copier::WriteBack, _)) => (ODRAZ, node.cpu.as_secs_f64() - cpu_without_copy),
            Some((Copier::Worker(_), _)) => (WORKER, worker.cpu.as_secs_f64()),
        };
        let (per_record, at) =
            (cpu_seconds * 1e6 / lags.len() as f64, |share| percentile(lags.iter().copied(), share));
        table.record(
            round,
            load.case,
            name,
            &[per_record, node.cpu_percent(), kafka.cpu_percent(), at(0.5), at(0.99)],
        );
    }
    Ok(())
}

impl<'a> Lane<'a> {
    fn start(bench: &Bench, copier: Option<Copier<'a>>, load: &Load) -> Result<Self> {
        let origin = bench.origin(PARTITIONS)?;
        write_to_all(std::slice::from_ref(&origin.topic), ACKS_ALL)?;
        let Some(copier) = copier else { return Ok(Lane { origin, copy: None }) };
        let copy = match copier {
            Copier::WriteBack => {
                let copy = bench.link(&origin);
                origin.write_back();
                copy
            }
            Copier::Worker(mirror_maker) => origin.connect(mirror_maker, ("linger.ms", load.linger_ms))?,
        };
        wait_until("the copy to catch up", || copy.serves(PARTITIONS as u64).then_some(()));
        Ok(Lane { origin, copy: Some((copier, copy)) })
    }

    /// The clocks run until the consumer at Kafka has the last record.
    fn run(&self, bench: &Bench, load: &Load, batch_count: usize) -> Result<Turn> {
        let Origin { node, topic } = &self.origin;
        let batches = load.batches.bytes.iter().cycle().take(batch_count).map(Bytes::clone).map(Ok);
        let worker_pids = match self.copy {
            Some((Copier::Worker(mirror_maker), _)) => vec![mirror_maker.worker_pid()],
            _ => Vec::new(),
        };
        settle_disk()?;
        let mut probe = self.copy.as_ref().map(|(_, copy)| Probe::start(topic, copy)).transpose()?;
        let (node_pids, kafka_pids) = ([node.pid()], bench.kafka_pids());
        let starts = [Reading::take(&node_pids)?, Reading::take(&worker_pids)?, Reading::take(&kafka_pids)?];
        let lags = match &mut probe {
            Some(probe) => probe.measure_batches(load.spacing, batches)?,
            None => write_steadily(topic, load.spacing, batches).map(|_| Vec::new())?,
        };
        let [node, worker, kafka] = starts.map(|start| start.finish(0.0));
        probe.map(Probe::stop).transpose()?;
        Ok(Turn { node: node?, worker: worker?, kafka: kafka?, lags })
    }

    fn end(self, bench: &Bench) -> Result<()> {
        match self.copy {
            None => Ok(()),
            Some((Copier::WriteBack, copy)) => bench.end_write_back(self.origin, &copy),
            Some((Copier::Worker(mirror_maker), copy)) => self.origin.disconnect(mirror_maker, &copy),
        }
    }
}
