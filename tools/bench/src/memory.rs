//! The most memory that a node takes when all that can pile up does: a fast source, fast producers, consumers that
//! take nothing, and a slow disk.

use std::process::Command;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use odraz_records::Compression;
use odraz_testkit::{OdrazNode, RawConnection, wait_until};

use crate::load::{Producer, fetch_request};
use crate::meter::peak_mebibytes;
use crate::options::Options;
use crate::peers::{MIRROR, odraz_node, start_kafka};
use crate::report::{Column, ODRAZ, Table};
use crate::topic::{PARTITIONS, Topic};

const BOUNDS_MIB: [u64; 3] = [16, 64, 256];
const BOUNDED_KEYS: [&str; 2] = ["queued.max.request.bytes", "mirror.backlog.memory.bytes"];
const WRITE_DELAY_MICROS: u32 = 20_000;
const PRODUCERS: usize = 500;
const CONSUMERS: usize = 500;
const FETCHES_PER_CONSUMER: usize = 20;
/// What the consumers ask for again and again.
const READABLE_BYTES: u64 = 5_000_000;
const LOAD_TIME: Duration = Duration::from_secs(5);
const COLUMNS: &[Column] = &[Column::new("Peak MiB", 0), Column::new("MB written meanwhile", 0)];

pub fn run(options: &Options) -> Result<Table> {
    let (source, producer) = (start_kafka(), Producer::new(Compression::None)?);
    let (backlog, mut table) =
        (Topic::create(&source.bootstrap(), PARTITIONS)?, Table::new("Under pressure", COLUMNS));
    producer.fill(&backlog, options.full_bytes())?;
    for bound_mib in BOUNDS_MIB {
        for round in options.warmed_once(false) {
            let node = start_on_slow_disk(options, bound_mib << 20)?;
            let own = Topic::create(&node.bootstrap(), PARTITIONS)?;
            producer.fill(&own, READABLE_BYTES)?;
            let _consumers = (0..CONSUMERS).map(|_| ask_and_never_read(&own)).collect::<Result<Vec<_>>>()?;
            node.cli(&["mirror", "create", MIRROR, "--source", &backlog.address, "--topics", &backlog.name])
                .success();
            wait_until("the copy to begin", || (backlog.stored_bytes(&node.data_dir()) > 0).then_some(()));
            let flood = producer.prepare(&own, 0)?;
            let figures = thread::scope(|scope| {
                for _ in 0..PRODUCERS {
                    let (mut connection, flood) = (own.connect()?, &flood);
                    scope.spawn(move || flood.flood(&mut connection));
                }
                thread::sleep(LOAD_TIME);
                let written_bytes =
                    own.stored_bytes(&node.data_dir()) + backlog.stored_bytes(&node.data_dir());
                let peak = peak_mebibytes(&[node.pid()]);
                // Its end is what stops the producers.
                drop(node);
                anyhow::Ok([peak?, written_bytes as f64 / 1e6])
            })?;
            table.record(round, &format!("Both bounds at {bound_mib} MiB"), ODRAZ, &figures);
        }
    }
    Ok(table)
}

/// strace holds each write back. It runs beside the node, which so stays the child of this process.
fn start_on_slow_disk(options: &Options, bound_bytes: u64) -> Result<OdrazNode> {
    Command::new("strace")
        .arg("--version")
        .output()
        .context("this needs strace; run `scripts/setup --full`")?;
    let [requests, backlog] = BOUNDED_KEYS.map(|key| format!("{key}={bound_bytes}"));
    let mut node = odraz_node(options, &["--set", &requests, "--set", &backlog])?;
    let (serve, mut slowed) = (node.serve_command(), Command::new("strace"));
    slowed.args(["-D", "-f", "--seccomp-bpf", "-o", "/dev/null", "-e", "trace=pwrite64", "-e"]);
    slowed.arg(format!("inject=pwrite64:delay_enter={WRITE_DELAY_MICROS}"));
    slowed.arg(serve.get_program()).args(serve.get_args());
    node.launch(slowed);
    node.wait_until_ready();
    Ok(node)
}

fn ask_and_never_read(topic: &Topic) -> Result<RawConnection> {
    let mut connection = topic.connect()?;
    connection.send_bytes(&fetch_request(topic, &[0; PARTITIONS as usize]).repeat(FETCHES_PER_CONSUMER))?;
    Ok(connection)
}
