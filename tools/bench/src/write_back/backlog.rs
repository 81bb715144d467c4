//! A node's backlog goes to Kafka, with no other load.

use anyhow::Result;
use odraz_records::Compression;

use super::{Bench, Copier, WORKER, progress};
use crate::load::Producer;
use crate::meter::{OFFSET_POLL_INTERVAL, Reading, settle_disk, wait_for_copy, warm_memory, watch_copy};
use crate::report::{Column, ODRAZ, Table};
use crate::topic::PARTITIONS;

const COLUMNS: &[Column] = &[
    Column::new("Copier's CPU-s/GB", 2).compared(),
    Column::new("Kafka's CPU-s/GB", 2),
    Column::new("MB/s", 0).compared(),
];

pub fn run(bench: &Bench) -> Result<Table> {
    let mut table = Table::new("Write-back of a backlog", COLUMNS);
    for codec in bench.options.codecs_or(&[Compression::None, Compression::Lz4]) {
        let producer = Producer::new(codec)?;
        for round in bench.options.rounds(table.rows.is_empty()) {
            for place in round.order(bench.copiers.len()) {
                let (name, figures) = copy(bench, bench.copiers[place], &producer)?;
                table.record(round, &codec.to_string(), name, &figures);
            }
        }
    }
    Ok(table)
}

fn copy(bench: &Bench, copier: Copier, producer: &Producer) -> Result<(&'static str, [f64; 3])> {
    let (origin, kafka_pids) = (bench.origin(PARTITIONS)?, bench.kafka_pids());
    let record_count = producer.fill(&origin.topic, bench.options.reduced_bytes())?;
    let stored_bytes = origin.topic.stored_bytes(&origin.node.data_dir());
    settle_disk()?;
    warm_memory(stored_bytes);
    let at_kafka = Reading::take(&kafka_pids)?;
    let (name, own, kafka) = match copier {
        // The node pays for its start as well, so none of its work can fall outside the measurement.
        Copier::WriteBack => {
            let (copy, pids) = (bench.link(&origin), [origin.node.pid()]);
            let start = Reading::take(&pids)?;
            origin.write_back();
            wait_for_copy(OFFSET_POLL_INTERVAL, progress(&copy, record_count)?)?;
            let samples = (ODRAZ, start.finish(stored_bytes as f64)?, at_kafka.finish(stored_bytes as f64)?);
            bench.end_write_back(origin, &copy)?;
            samples
        }
        Copier::Worker(mirror_maker) => {
            let copy = origin.connect(mirror_maker, ("compression.type", &producer.codec().to_string()))?;
            let pids = [mirror_maker.worker_pid()];
            let own = watch_copy(&pids, stored_bytes, OFFSET_POLL_INTERVAL, progress(&copy, record_count)?)?;
            let kafka = at_kafka.finish(stored_bytes as f64)?;
            origin.disconnect(mirror_maker, &copy)?;
            (WORKER, own, kafka)
        }
    };
    Ok((name, [own.cpu_seconds_per_gigabyte(), kafka.cpu_seconds_per_gigabyte(), own.megabytes_per_second()]))
}
