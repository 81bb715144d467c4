//! From the start of the process until it serves: on an empty folder, and after SIGKILL with large logs.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use odraz_records::Compression;
use odraz_testkit::{DEADLINE, RawConnection};

use crate::brokers::Brokers;
use crate::load::Producer;
use crate::meter::{milliseconds, settle_disk};
use crate::options::Options;
use crate::report::{Column, Table};
use crate::topic::{PARTITIONS, Topic};

/// In units of `--gigabytes`.
const LOG_SIZES: [u64; 2] = [2, 20];
const POLL_INTERVAL: Duration = Duration::from_millis(1);
const COLUMNS: &[Column] = &[Column::new("ms", 0).compared().charted("After SIGKILL, 20 GB")];

pub fn run(options: &Options) -> Result<Table> {
    let (mut table, producer) = (Table::new("Start to serving", COLUMNS), Producer::new(Compression::None)?);
    // One after the other, so that only one set of logs is on the disk at a time.
    for peer in options.brokers()? {
        let mut broker = Brokers::start(options, peer, 1)?;
        let address = broker.address();
        for round in options.rounds(false) {
            broker.kill();
            broker.wipe()?;
            settle_disk()?;
            let lists_itself = || {
                let metadata = RawConnection::try_connect(&address).and_then(|mut it| it.metadata(&[]));
                metadata.is_ok_and(|metadata| !metadata.brokers.is_empty())
            };
            table.record(round, "Empty", broker.name(), &[time_start(&mut broker, lists_itself)?]);
        }
        let (topic, step_bytes) = (Topic::create(&address, PARTITIONS)?, options.full_bytes() / 20);
        let (mut record_count, mut filled_bytes) = (0, 0);
        for size in LOG_SIZES {
            for round in options.warmed_once(false) {
                // The first kill comes straight after the bulk of the writes, and each later one after some more.
                let size_bytes = (size * options.full_bytes()).saturating_sub(filled_bytes).max(step_bytes);
                record_count += producer.fill(&topic, size_bytes)?;
                filled_bytes += size_bytes;
                broker.kill();
                let elapsed = time_start(&mut broker, || topic.serves(record_count))?;
                let case = format!("After SIGKILL, {} GB", size as f64 * options.gigabytes);
                table.record(round, &case, broker.name(), &[elapsed]);
            }
        }
    }
    Ok(table)
}

fn time_start(broker: &mut Brokers, is_serving: impl Fn() -> bool) -> Result<f64> {
    let start = Instant::now();
    broker.launch();
    while !is_serving() {
        ensure!(start.elapsed() < DEADLINE * 5, "{} never came to serve", broker.name());
        thread::sleep(POLL_INTERVAL.max(start.elapsed() / 100));
    }
    Ok(milliseconds(start.elapsed()))
}
