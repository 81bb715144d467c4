//! Serving producers and consumers, with neither broker syncing before it acknowledges.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use odraz_records::Compression;
use odraz_testkit::{DEADLINE, Jvm, Process, Release, temp_dir, wait_within};

use crate::brokers::Brokers;
use crate::events::{EVENT_BYTES, events};
use crate::load::{Producer, fetch_to_end};
use crate::meter::{Reading, Sample, milliseconds, percentile, settle_disk, warm_memory};
use crate::options::Options;
use crate::report::{Column, Table};
use crate::topic::{PARTITIONS, Topic};

const DISTINCT_EVENTS: usize = 50_000;
const TOOL_TIME_LIMIT: Duration = DEADLINE.saturating_mul(30);
const COLUMNS: &[Column] = &[
    Column::new("CPU-s/GB", 2).compared(),
    Column::new("MB/s", 0),
    Column::new("p99, ms", 1),
    Column::new("Peak MiB", 0),
];

/// A load's figures, with the p99 of its requests or records in ms.
type Outcome = (Sample, f64);

pub fn run(options: &Options, node_count: i32) -> Result<Table> {
    let start = |peer| Brokers::start(options, peer, node_count);
    let all = options.brokers()?.into_iter().map(start).collect::<Result<Vec<_>>>()?;
    let dir = temp_dir("events");
    let payloads = dir.path().join("events.json");
    fs::write(&payloads, events().take(DISTINCT_EVENTS).collect::<Vec<_>>().join("\n"))?;
    let (title, codecs): (_, &[_]) = match node_count {
        1 => ("One broker", &[Compression::None, Compression::Lz4]),
        _ => ("Three brokers", &[Compression::Lz4]),
    };
    let mut table = Table::new(title, COLUMNS);
    for codec in options.codecs_or(codecs) {
        let producer = Producer::new(codec)?;
        for round in options.rounds(table.rows.is_empty()) {
            for brokers in round.order(all.len()).map(|place| &all[place]) {
                let java =
                    serve_java(brokers, &payloads, codec, options.reduced_bytes()).context(brokers.name())?;
                let raw = serve_raw(brokers, &producer, options.full_bytes()).context(brokers.name())?;
                let loads = ["Java producer", "Java consumer", "Raw producer", "Raw consumer"];
                for (load, (sample, p99)) in loads.into_iter().zip([java, raw].concat()) {
                    let (cpu, speed) = (sample.cpu_seconds_per_gigabyte(), sample.megabytes_per_second());
                    let case = format!("{load}, {codec}");
                    table.record(round, &case, brokers.name(), &[cpu, speed, p99, sample.peak_mebibytes]);
                }
            }
        }
    }
    Ok(table)
}

/// Work is counted before compression, because the stored size depends on how a client happened to batch.
fn event_bytes(record_count: u64) -> f64 {
    record_count as f64 * EVENT_BYTES as f64
}

/// Produces and then consumes about `size_bytes` of ready-made batches.
fn serve_raw(brokers: &Brokers, producer: &Producer, size_bytes: u64) -> Result<[Outcome; 2]> {
    let (topic, pids) = (brokers.create_topic(PARTITIONS)?, brokers.pids());
    let mut requests = producer.prepare(&topic, size_bytes)?;
    let record_count = requests.record_count;

    settle_disk()?;
    warm_memory(size_bytes * pids.len() as u64);
    let start = Reading::take(&pids)?;
    let write_times = requests.send()?;
    let produced = start.finish(event_bytes(record_count))?;

    settle_disk()?;
    let (start, mut replies) = (Reading::take(&pids)?, vec![Instant::now()]);
    let read_count = fetch_to_end(&topic, |partition, _| {
        replies.extend((partition == 0).then(Instant::now));
        Ok(())
    })?;
    let consumed = start.finish(event_bytes(record_count))?;
    let read_times = replies.windows(2).map(|pair| pair[1] - pair[0]).collect();

    ensure!(read_count == record_count, "{read_count} records of {record_count} were read back");
    topic.delete(&brokers.data_dirs())?;
    let p99 = |times: Vec<Duration>| percentile(times.into_iter().map(milliseconds), 0.99);
    Ok([(produced, p99(write_times)), (consumed, p99(read_times))])
}

/// Produces and then consumes `size_bytes` of events with Kafka's performance tools.
fn serve_java(
    brokers: &Brokers,
    payloads: &Path,
    codec: Compression,
    size_bytes: u64,
) -> Result<[Outcome; 2]> {
    let (topic, pids) = (brokers.create_topic(PARTITIONS)?, brokers.pids());
    let record_count = size_bytes / EVENT_BYTES as u64;

    let compression = format!("compression.type={codec}");
    let file = ["--payload-file", &payloads.to_string_lossy(), "--throughput", "-1"];
    let properties = ["--command-property", "acks=all", "enable.idempotence=true", &compression];
    warm_memory(size_bytes * pids.len() as u64);
    let (produced, output) =
        run_tool(&pids, "ProducerPerformance", &topic, record_count, &[file, properties].concat())?;
    let (elapsed, p99) = producer_summary(&output, record_count).context(output)?;
    let produced = Sample { elapsed, ..produced };
    let stored_count = topic.record_count(&mut topic.connect()?)?;
    ensure!(stored_count == record_count, "{stored_count} records of {record_count} were stored");

    let args = ["--group", &topic.name, "--timeout", "60000"];
    let (consumed, output) = run_tool(&pids, "ConsumerPerformance", &topic, record_count, &args)?;
    let consumed = Sample { elapsed: consumer_time(&output, record_count).context(output)?, ..consumed };

    topic.delete(&brokers.data_dirs())?;
    Ok([(produced, p99), (consumed, f64::NAN)])
}

/// What the brokers used from the start of the tool's client to the tool's end, and what the tool printed.
fn run_tool(
    pids: &[u32],
    name: &str,
    topic: &Topic,
    record_count: u64,
    args: &[&str],
) -> Result<(Sample, String)> {
    let dir = temp_dir("tool");
    let log = dir.path().join("output");
    let mut command = Jvm::Benchmark.command(&Release::V4_4.classpath());
    command.arg(format!("org.apache.kafka.tools.{name}"));
    command.args(["--bootstrap-server", &topic.address, "--topic", &topic.name]);
    command.args(["--num-records", &record_count.to_string()]).args(args);

    settle_disk()?;
    let mut tool = Process::spawn(&mut command, &log);
    tool.wait_for_log("Config values:");
    let start = Reading::take(pids)?;
    let status = wait_within(TOOL_TIME_LIMIT, name, || tool.exit_status());
    let sample = start.finish(event_bytes(record_count))?;
    let output = fs::read_to_string(log)?;
    ensure!(status.success(), "{name} failed ({status}):\n{output}");
    Ok((sample, output))
}

/// The time and the p99 that ProducerPerformance reports, if it sent all records.
fn producer_summary(output: &str, record_count: u64) -> Option<(Duration, f64)> {
    let prefix = format!("{record_count} records sent, ");
    let summary = output.lines().rev().find_map(|line| line.strip_prefix(&prefix))?;
    let records_per_second: f64 = summary.split(' ').next()?.replace(',', ".").parse().ok()?;
    let p99 = summary.split(", ").find_map(|part| part.strip_suffix(" ms 99th"))?.parse().ok()?;
    Some((Duration::try_from_secs_f64(record_count as f64 / records_per_second).ok()?, p99))
}

/// The time that ConsumerPerformance reports without joining its group, if it read all records.
fn consumer_time(output: &str, record_count: u64) -> Option<Duration> {
    let names: Vec<_> = output.lines().find(|line| line.starts_with("start.time, "))?.split(", ").collect();
    output.lines().rev().find_map(|line| {
        let column = |name| -> Option<u64> {
            line.split(", ").nth(names.iter().position(|&found| found == name)?)?.parse().ok()
        };
        let elapsed = Duration::from_millis(column("fetch.time.ms")?);
        (column("data.consumed.in.nMsg")? == record_count).then_some(elapsed)
    })
}
