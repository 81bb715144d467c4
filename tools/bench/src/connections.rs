//! Many connections that each write a record and read it back.

use std::time::Instant;

use anyhow::{Result, ensure};
use odraz_testkit::RawConnection;
use odraz_wire::Records;
use odraz_wire::messages::fetch::{FetchPartition, FetchTopic};
use odraz_wire::messages::{FetchRequest, ProduceRequest};

use crate::brokers::Brokers;
use crate::events::{EVENT_BYTES, single};
use crate::load::{ACKS_ALL, FETCH_VERSION, PRODUCE_VERSION, check_written, produce_request};
use crate::meter::{Reading, resident_mebibytes};
use crate::options::Options;
use crate::report::{Column, Table};
use crate::topic::{PARTITIONS, Topic};

const CONNECTIONS: [usize; 2] = [100, 1000];
const TURNS_PER_GIGABYTE: f64 = 40.0;
const COLUMNS: &[Column] = &[
    Column::new("CPU-µs a request", 1).compared(),
    Column::new("Requests a second", 0),
    Column::new("MiB", 0),
];

pub fn run(options: &Options) -> Result<Table> {
    let start = |peer| Brokers::start(options, peer, 1);
    let all = options.brokers()?.into_iter().map(start).collect::<Result<Vec<_>>>()?;
    let mut table = Table::new("Connections", COLUMNS);
    for count in CONNECTIONS {
        for round in options.rounds(true) {
            for brokers in round.order(all.len()).map(|place| &all[place]) {
                let (topic, pids) = (brokers.create_topic(PARTITIONS)?, brokers.pids());
                let mut connections = (0..count).map(|_| topic.connect()).collect::<Result<Vec<_>>>()?;
                let (reading, start, turns) =
                    (Reading::take(&pids)?, Instant::now(), options.scaled(TURNS_PER_GIGABYTE));
                (0..turns).try_for_each(|_| take_turn(&topic, &mut connections))?;
                let (requests, cpu) = ((2 * turns * count) as f64, reading.finish(0.0)?.cpu);
                let rate = requests / start.elapsed().as_secs_f64();
                let figures = [cpu.as_secs_f64() * 1e6 / requests, rate, resident_mebibytes(&pids)?];
                table.record(round, &format!("{count} connections"), brokers.name(), &figures);
                topic.delete(&brokers.data_dirs())?;
            }
        }
    }
    Ok(table)
}

/// All connections have their write on its way at once, and then their read.
fn take_turn(topic: &Topic, connections: &mut [RawConnection]) -> Result<()> {
    let (batch, partitions) = (single(None, &[b'x'; EVENT_BYTES])?, || (0..topic.partitions).cycle());
    for (connection, partition) in connections.iter_mut().zip(partitions()) {
        connection
            .send(&produce_request(&topic.name, ACKS_ALL, [(partition, batch.clone())]), PRODUCE_VERSION)?;
    }
    for (connection, partition) in connections.iter_mut().zip(partitions()) {
        let (_, response) = connection.receive::<ProduceRequest>(PRODUCE_VERSION)?;
        let fetch_offset = response.responses[0].partition_responses[0].base_offset;
        check_written(response)?;
        let partitions =
            vec![FetchPartition { partition, fetch_offset, partition_max_bytes: 1, ..Default::default() }];
        let topics = vec![FetchTopic { topic: topic.name.clone(), partitions, ..Default::default() }];
        connection.send(&FetchRequest { topics, ..Default::default() }, FETCH_VERSION)?;
    }
    for connection in connections {
        let answers = connection.receive::<FetchRequest>(FETCH_VERSION)?.1.responses.into_iter();
        let size_bytes: usize =
            answers.flat_map(|it| it.partitions).map(|it| Records::bytes(it.records).len()).sum();
        ensure!(size_bytes == batch.len(), "a record was not read back");
    }
    Ok(())
}
