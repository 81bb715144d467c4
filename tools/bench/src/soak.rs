//! Half an hour of steady work, to show that a node's memory, files and threads do not grow.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use odraz_records::BatchBuilder;
use odraz_testkit::{Client, ClientKind, OdrazNode, RawConnection, Start, wait_until};

use crate::events::{events, now_ms};
use crate::load::{ACKS_ALL, write};
use crate::meter::{open_files, resident_mebibytes, threads};
use crate::options::{Options, Round};
use crate::peers::{MIRROR, kafka_builder, odraz_node};
use crate::report::{Column, ODRAZ, Table};
use crate::topic::{LEADER_ID, PARTITIONS, Topic};

const SECONDS_PER_GIGABYTE: f64 = 1800.0;
const PERIODS: u32 = 6;
const SAMPLES_PER_PERIOD: u32 = 20;
const WRITE_INTERVAL: Duration = Duration::from_millis(100);
const EVENTS_PER_BATCH: usize = 20;
const KEYS: usize = 1000;
const GROUP: &str = "readers";
const ROLLING: [(&str, &str); 2] = [("segment.bytes", "1048576"), ("segment.ms", "20000")];
const POLICIES: [[(&str, &str); 2]; 2] = [
    [("cleanup.policy", "delete"), ("retention.ms", "30000")],
    [("cleanup.policy", "compact"), ("min.cleanable.dirty.ratio", "0.1")],
];
const COLUMNS: &[Column] = &[
    Column::new("MiB", 0),
    Column::new("Open files", 0),
    Column::new("Threads", 0),
    Column::new("MB on disk", 0),
];

pub fn run(options: &Options) -> Result<Table> {
    let source = kafka_builder().property("log.retention.check.interval.ms", "5000").start();
    let create = |address: &str| -> Result<Vec<Topic>> {
        let create =
            |policy| Topic::create_with(address, PARTITIONS, &[LEADER_ID], &[ROLLING, policy].concat());
        POLICIES.into_iter().map(create).collect()
    };
    let mirrored = create(&source.bootstrap())?;
    let mut node = odraz_node(options, &["--mirror", &source.bootstrap()])?;
    node.restart();
    let own = create(&node.bootstrap())?;
    let local: Vec<_> = mirrored.iter().map(|topic| topic.at(&node.bootstrap())).chain(own.clone()).collect();

    let period = Duration::from_secs_f64(SECONDS_PER_GIGABYTE * options.gigabytes) / PERIODS;
    let (start, mut table) = (Instant::now(), Table::new("Soak", COLUMNS));
    thread::scope(|scope| {
        let end = start + period * PERIODS;
        let writers: Vec<_> =
            mirrored.iter().chain(&own).map(|it| scope.spawn(move || write_until(it, end))).collect();
        for number in 0..PERIODS * SAMPLES_PER_PERIOD {
            thread::sleep(
                (start + period / SAMPLES_PER_PERIOD * (number + 1))
                    .saturating_duration_since(Instant::now()),
            );
            visit(&node, &mirrored[0], &local)?;
            let stored_bytes: u64 = local.iter().map(|topic| topic.stored_bytes(&node.data_dir())).sum();
            let (pid, minutes) =
                (node.pid(), (period * (number / SAMPLES_PER_PERIOD + 1)).as_secs_f64() / 60.0);
            let figures =
                [resident_mebibytes(&[pid])?, open_files(pid)?, threads(pid)?, stored_bytes as f64 / 1e6];
            let round = Round { number: 0, is_measured: true };
            table.record(round, &format!("Until minute {minutes:.1}"), ODRAZ, &figures);
        }
        writers.into_iter().try_for_each(|writer| writer.join().ok().context("a writer panicked")?)
    })?;
    for (topic, copy) in mirrored.iter().zip(&local) {
        let record_count = topic.record_count(&mut topic.connect()?)?;
        wait_until("the copy to catch up", || copy.serves(record_count).then_some(()));
    }
    node.cli(&["mirror", "verify", MIRROR]).success();
    Ok(table)
}

fn write_until(topic: &Topic, end: Instant) -> Result<()> {
    let (mut connection, mut events) = (topic.connect()?, events().zip((0..KEYS).cycle()));
    while Instant::now() < end {
        let batch = |partition| {
            let mut batch = BatchBuilder::new(0);
            for (event, key) in events.by_ref().take(EVENTS_PER_BATCH) {
                batch.push(now_ms(), Some(&key.to_be_bytes()), Some(event.as_bytes()));
            }
            Ok((partition, batch.build()?.into()))
        };
        let batches = (0..topic.partitions).map(batch).collect::<Result<Vec<_>>>()?;
        write(&mut connection, topic, ACKS_ALL, batches)?;
        thread::sleep(WRITE_INTERVAL);
    }
    Ok(())
}

/// What clients and operators do now and then, each time over new connections.
fn visit(node: &OdrazNode, at_source: &Topic, local: &[Topic]) -> Result<()> {
    let java = Client::shared(ClientKind::Java);
    let end = RawConnection::try_connect(&at_source.address)?.list_offset(&at_source.name, 0, -1)?;
    java.admin(&at_source.address, &[]).alter_group_offsets(GROUP, &[(&at_source.name, 0, end)])?;
    for topic in local {
        let mut consumer = java.consumer(&topic.address, &[("auto.offset.reset", "earliest")]);
        consumer.assign(&topic.name, [0], Start::Earliest)?;
        ensure!(!consumer.read_to_end()?.is_empty(), "{} has no records", topic.name);
    }
    for path in ["/metrics", "/"] {
        ensure!(node.http_get(path).status == 200, "{path} is not served");
    }
    Ok(())
}
