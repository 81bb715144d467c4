//! What a backlog on one topic does to the lag of another, which has caught up.

use anyhow::Result;
use odraz_records::Compression;

use crate::backlog::distance::lengthen;
use crate::lag::Probe;
use crate::load::Producer;
use crate::meter::{percentile, settle_disk, warm_memory};
use crate::options::Options;
use crate::peers::{MIRROR, kafka_builder, odraz_standby};
use crate::report::{Column, ODRAZ, Table};
use crate::topic::{LEADER_ID, PARTITIONS, Topic};

const RECORDS_BEFORE: usize = 300;
/// The round trip in ms, and the backlog in units of `--gigabytes`. Each takes some seconds.
const CASES: [(u64, u64); 3] = [(0, 4), (50, 1), (150, 1)];
const COLUMNS: &[Column] = &[
    Column::new("p99 lag before, ms", 1),
    Column::new("p99 lag meanwhile, ms", 1),
    Column::new("Rise, ms", 1),
];

pub fn run(options: &Options) -> Result<Table> {
    let source = kafka_builder().behind_proxies().start();
    let (direct, producer) = (source.direct_bootstrap(), Producer::new(Compression::Lz4)?);
    let mut table = Table::new("Beside a backlog", COLUMNS);
    for (round_trip_ms, size) in CASES {
        let (live, backlog) = (Topic::create(&direct, PARTITIONS)?, Topic::create(&direct, PARTITIONS)?);
        producer.fill(&backlog, options.full_bytes() * size)?;
        let size_bytes = backlog.stored_bytes(&source.log_dir(LEADER_ID));
        lengthen(source.proxy(LEADER_ID), round_trip_ms);
        let (address, case) = match round_trip_ms {
            0 => (direct.clone(), "Loopback".to_owned()),
            _ => (source.bootstrap(), format!("{round_trip_ms} ms")),
        };
        for round in options.warmed_once(table.rows.is_empty()) {
            settle_disk()?;
            let (node, copy) = odraz_standby(options, &address, &live)?;
            let mut probe = Probe::start(&live, &copy)?;
            // The first record may wait for the mirror to finish starting.
            probe.measure(|count| count == 1)?;
            let before = percentile(probe.measure(|count| count == RECORDS_BEFORE)?, 0.99);
            warm_memory(size_bytes);
            let lags = std::thread::scope(|scope| {
                scope.spawn(|| node.cli(&["mirror", "start", MIRROR, "--topics", &backlog.name]).success());
                probe.measure(|_| backlog.stored_bytes(&node.data_dir()) == size_bytes)
            })?;
            probe.stop()?;
            let meanwhile = percentile(lags, 0.99);
            table.record(round, &case, ODRAZ, &[before, meanwhile, meanwhile - before]);
        }
        backlog.delete(&[source.log_dir(LEADER_ID)])?;
    }
    Ok(table)
}
