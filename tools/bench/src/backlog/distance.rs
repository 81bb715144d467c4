//! Copying a backlog over a long line.

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use odraz_records::Compression;
use odraz_testkit::Proxy;

use super::{Backlog, Race, Transport};
use crate::load::Producer;
use crate::options::{Options, Peer};
use crate::report::{Column, Table};
use crate::topic::{LEADER_ID, PARTITIONS};

const ROUND_TRIPS_MS: [u64; 2] = [50, 150];
const WINDOW_BYTES: usize = 1 << 20;
/// One gigabit.
const BYTES_PER_SECOND: u64 = 125_000_000;
/// Enough to fill the line at the longer round trip.
const STREAMS: usize = 32;
const STREAM_WARM_UP: Duration = Duration::from_secs(1);
const STREAM_TIME: Duration = Duration::from_secs(2);
/// MirrorMaker 2 reads one partition over one connection, so a share of its usual size takes long enough.
const SINGLE_PARTITION_DIVISOR: u64 = 4;
const COLUMNS: &[Column] =
    &[Column::new("MB/s", 1).compared().charted("150 ms, 1 partition"), Column::new("Peak MiB", 0)];

pub fn lengthen(link: &Proxy, round_trip_ms: u64) {
    link.lengthen(Duration::from_millis(round_trip_ms), WINDOW_BYTES, BYTES_PER_SECOND);
}

pub fn run(options: &Options) -> Result<Table> {
    let race = Race::start(options, &Transport::Distant, &[Peer::Odraz, Peer::MirrorMaker]);
    // The line is the same for every codec, and MirrorMaker 2 is at its fastest without one.
    let (producer, mut table) = (Producer::new(Compression::None)?, Table::new("Distance", COLUMNS));
    for (partitions, words) in [(PARTITIONS, "partitions"), (1, "partition")] {
        let reduced_bytes =
            options.reduced_bytes() / if partitions == 1 { SINGLE_PARTITION_DIVISOR } else { 1 };
        let fill = |size_bytes| Backlog::fill(&race.source, &producer, partitions, size_bytes);
        let backlogs = [fill(options.full_bytes())?, fill(reduced_bytes)?];
        for round_trip_ms in ROUND_TRIPS_MS {
            lengthen(race.source.proxy(LEADER_ID), round_trip_ms);
            let case = format!("{round_trip_ms} ms, {partitions} {words}");
            for round in options.warmed_once(table.rows.is_empty()) {
                for (name, sample) in race.run(round, &backlogs)? {
                    table.record(round, &case, name, &[sample.megabytes_per_second(), sample.peak_mebibytes]);
                }
                if partitions > 1 && round.is_measured {
                    table.record(round, &case, "32 TCP streams", &[plain_streams(round_trip_ms)?, f64::NAN]);
                }
            }
        }
        backlogs.into_iter().try_for_each(|backlog| backlog.delete(&race.source))?;
    }
    Ok(table)
}

/// What connections that only carry bytes get through such a line, in MB/s.
fn plain_streams(round_trip_ms: u64) -> Result<f64> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let (link, received_bytes) = (Proxy::start(&listener.local_addr()?.to_string()), AtomicU64::new(0));
    lengthen(&link, round_trip_ms);
    let connect = || -> io::Result<_> {
        let mut receiver = TcpStream::connect(link.address())?;
        // The proxy delays a connection from its first request on.
        receiver.write_all(b"?")?;
        let (mut sender, _) = listener.accept()?;
        thread::spawn(move || {
            let bytes = vec![0; 1 << 20];
            let _ = sender.read(&mut [0]);
            while sender.write_all(&bytes).is_ok() {}
        });
        Ok(receiver)
    };
    let receivers = (0..STREAMS).map(|_| connect()).collect::<io::Result<Vec<_>>>()?;
    thread::scope(|scope| {
        for mut receiver in &receivers {
            let received_bytes = &received_bytes;
            scope.spawn(move || {
                let mut buffer = vec![0; 1 << 20];
                while let Ok(count @ 1..) = receiver.read(&mut buffer) {
                    received_bytes.fetch_add(count as u64, Ordering::Relaxed);
                }
            });
        }
        thread::sleep(STREAM_WARM_UP);
        let (start, before) = (Instant::now(), received_bytes.load(Ordering::Relaxed));
        thread::sleep(STREAM_TIME);
        let rate = (received_bytes.load(Ordering::Relaxed) - before) as f64 / start.elapsed().as_secs_f64();
        link.cut();
        Ok(rate / 1e6)
    })
}
