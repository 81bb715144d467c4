//! What a synchronous mirror adds to the wait for an `acks=all` write.

use std::fmt::Write;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use odraz_testkit::{OdrazNode, Port, Proxy, RawConnection, wait_until};

use crate::events::{events, single};
use crate::load::{ACKS_ALL, write};
use crate::meter::{milliseconds, percentile};
use crate::options::Options;
use crate::peers::odraz_node;
use crate::topic::{PARTITIONS, Topic};

const MIRROR: &str = "dr";
const ROUND_TRIPS_MS: [u64; 2] = [0, 20];
/// The values of `single.replica.sync`, on both sides.
const DURABILITIES: [(&str, &str); 2] = [("internal", "page cache"), ("all", "synced to disk")];
const WRITERS: [usize; 2] = [1, 8];
const WRITES_PER_GIGABYTE: f64 = 300.0;
const MIN_WRITES: usize = 20;

pub fn run(options: &Options) -> Result<String> {
    let mut table = "\n### Acknowledging a write, in ms\n\n\
        | Each side's copy | Round trip | Writers | No mirror, median | p99 | Sync mirror, median | p99 | Added beyond the round trip |\n\
        | --- | ---: | ---: | ---: | ---: | ---: | ---: | ---: |\n"
        .to_owned();
    let count = ((options.gigabytes * WRITES_PER_GIGABYTE) as usize).max(MIN_WRITES);
    for (setting, words) in DURABILITIES {
        for round_trip_ms in ROUND_TRIPS_MS {
            let pair = Pair::start(options, setting, Duration::from_millis(round_trip_ms))?;
            for writers in WRITERS {
                let mut waits = [Vec::new(), Vec::new()];
                for round in options.rounds(false) {
                    for place in round.order(2) {
                        let measured = time_writes(&pair.topics[place], writers, count)?;
                        waits[place].extend(measured.into_iter().filter(|_| round.is_measured));
                    }
                    pair.check_copy()?;
                }
                let [(alone, alone_p99), (mirrored, mirrored_p99)] =
                    waits.map(|all| (percentile(all.clone(), 0.5), percentile(all, 0.99)));
                let added = mirrored - alone - round_trip_ms as f64;
                let row = format!(
                    "| {words} (`single.replica.sync={setting}`) | {round_trip_ms} | {writers} | {alone:.2} | \
                     {alone_p99:.2} | {mirrored:.2} | {mirrored_p99:.2} | {added:.2} |"
                );
                eprintln!("{row}");
                writeln!(table, "{row}")?;
            }
        }
    }
    Ok(table)
}

/// Two single nodes. Only the mirror passes the link, whose own cost counts as added.
struct Pair {
    /// One without a mirror, and one with.
    topics: [Topic; 2],
    standby: OdrazNode,
    _source: OdrazNode,
    _link: Proxy,
}

impl Pair {
    fn start(options: &Options, durability: &str, round_trip: Duration) -> Result<Pair> {
        let (durability, far_port) = (format!("single.replica.sync={durability}"), Port::reserve());
        let link = Proxy::start(&far_port.address());
        if !round_trip.is_zero() {
            link.delay_callers("", round_trip);
        }
        let mut source = odraz_node(options, &[])?;
        let listeners = |far: String| format!("listeners=PLAINTEXT://{},FAR://{far}", source.bootstrap());
        let own = [
            listeners(far_port.address()),
            format!("advertised.{}", listeners(link.address())),
            "listener.security.protocol.map=PLAINTEXT:PLAINTEXT,FAR:PLAINTEXT".to_owned(),
            durability.clone(),
        ];
        source.set_args(
            &own.iter().chain(&options.set).flat_map(|setting| ["--set", setting]).collect::<Vec<_>>(),
        );
        source.restart();
        let mut standby = odraz_node(options, &["--set", &durability])?;
        standby.restart();
        let topics = [
            Topic::create(&source.bootstrap(), PARTITIONS)?,
            Topic::create(&source.bootstrap(), PARTITIONS)?,
        ];
        let create = ["mirror", "create", MIRROR, "--source", &link.address(), "--topics", &topics[1].name];
        standby.cli(&[&create[..], &["--set", "mode=sync"]].concat()).success();
        let pair = Pair { topics, standby, _source: source, _link: link };
        wait_until("the mirror to be in sync", || pair.check_copy().ok());
        Ok(pair)
    }

    /// A mirror that had dropped out would look fast.
    fn check_copy(&self) -> Result<()> {
        let described = self.standby.cli(&["mirror", "describe", "--json"]).stdout;
        let rows: Vec<serde_json::Value> = serde_json::from_str(&described)?;
        let in_sync = rows.iter().filter(|row| row["synchrony"]["isInSync"] == true).count();
        ensure!(in_sync == PARTITIONS as usize, "only {in_sync} partitions are in sync");
        let copied: u64 = rows.iter().filter_map(|row| row["destinationOffset"].as_u64()).sum();
        let written = self.topics[1].record_count(&mut self.topics[1].connect()?)?;
        ensure!(copied == written, "the copy has {copied} of {written} acknowledged records");
        Ok(())
    }
}

/// Each writer has a partition of its own, and sends one event at a time. In milliseconds.
fn time_writes(topic: &Topic, writers: usize, count: usize) -> Result<Vec<f64>> {
    let write = |index: i32| -> Result<Vec<f64>> {
        let mut connection = topic.connect()?;
        events().take(count).map(|event| time_write(&mut connection, topic, index, &event)).collect()
    };
    std::thread::scope(|scope| {
        let threads: Vec<_> = (0..writers as i32).map(|index| scope.spawn(move || write(index))).collect();
        let waits = threads.into_iter().map(|thread| thread.join().ok().context("a writer panicked")?);
        Ok(waits.collect::<Result<Vec<_>>>()?.concat())
    })
}

fn time_write(connection: &mut RawConnection, topic: &Topic, index: i32, event: &str) -> Result<f64> {
    let (batch, start) = (single(None, event.as_bytes())?, Instant::now());
    write(connection, topic, ACKS_ALL, [(index, batch)])?;
    Ok(milliseconds(start.elapsed()))
}
