//! Serving producers and consumers, with neither broker syncing before it acknowledges.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use odraz_records::Compression;
use odraz_testkit::{DEADLINE, Jvm, Process, Release, temp_dir, wait_within};

use crate::events::{EVENT_BYTES, events};
use crate::load::{Producer, fetch_to_end};
use crate::meter::{Reading, Sample, settle_disk, warm_memory};
use crate::options::{Options, Peer};
use crate::peers::{odraz_node, start_kafka};
use crate::report::{ODRAZ, Table};
use crate::topic::{LEADER_ID, Topic};

const DISTINCT_EVENTS: usize = 50_000;
const TOOL_TIME_LIMIT: Duration = DEADLINE.saturating_mul(30);

struct Broker {
    name: &'static str,
    address: String,
    pid: [u32; 1],
    data_dir: PathBuf,
}

pub fn run(options: &Options) -> Result<Table> {
    let mut brokers = Vec::new();
    let mut odraz = odraz_node(options, &["--set", "single.replica.sync=internal"])?;
    if options.includes(Peer::Odraz) {
        odraz.restart();
        brokers.push(Broker {
            name: ODRAZ,
            address: odraz.bootstrap(),
            pid: [odraz.pid()],
            data_dir: odraz.data_dir(),
        });
    }
    let kafka = options.includes(Peer::Kafka).then(start_kafka);
    brokers.extend(kafka.iter().map(|kafka| Broker {
        name: "Kafka",
        address: kafka.bootstrap(),
        pid: [kafka.pid(LEADER_ID)],
        data_dir: kafka.log_dir(LEADER_ID),
    }));
    ensure!(!brokers.is_empty(), "the benchmark `broker` needs odraz or kafka among --peers");

    let dir = temp_dir("events");
    let payloads = dir.path().join("events.json");
    fs::write(&payloads, events().take(DISTINCT_EVENTS).collect::<Vec<_>>().join("\n"))?;
    let mut table = Table::new("Producing and consuming");
    for (index, codec) in options.codecs_or(&[Compression::None, Compression::Lz4]).into_iter().enumerate() {
        let producer = Producer::new(codec)?;
        for round in options.rounds(index == 0) {
            for broker in round.order(brokers.len()).map(|place| &brokers[place]) {
                let java =
                    broker.serve_java(&payloads, codec, options.reduced_bytes()).context(broker.name)?;
                let raw = broker.serve_raw(&producer, options.full_bytes()).context(broker.name)?;
                let loads = ["Java producer", "Java consumer", "Raw producer", "Raw consumer"];
                for (load, sample) in loads.into_iter().zip([java, raw].concat()) {
                    table.record(round, &format!("{load}, {codec}"), broker.name, sample);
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

impl Broker {
    /// Produces and then consumes about `size_bytes` of ready-made batches.
    fn serve_raw(&self, producer: &Producer, size_bytes: u64) -> Result<[Sample; 2]> {
        let topic = Topic::create(&self.address)?;
        let mut requests = producer.prepare(&topic, size_bytes)?;
        let record_count = requests.record_count;

        settle_disk()?;
        warm_memory(size_bytes);
        let start = Reading::take(&self.pid)?;
        requests.send()?;
        let produced = start.finish(event_bytes(record_count))?;

        settle_disk()?;
        let start = Reading::take(&self.pid)?;
        let read_count = fetch_to_end(&topic, |_, _| Ok(()))?;
        let consumed = start.finish(event_bytes(record_count))?;

        ensure!(read_count == record_count, "{read_count} records of {record_count} were read back");
        topic.delete(&self.data_dir)?;
        Ok([produced, consumed])
    }

    /// Produces and then consumes `size_bytes` of events with Kafka's performance tools.
    fn serve_java(&self, payloads: &Path, codec: Compression, size_bytes: u64) -> Result<[Sample; 2]> {
        let topic = Topic::create(&self.address)?;
        let record_count = size_bytes / EVENT_BYTES as u64;

        let compression = format!("compression.type={codec}");
        let file = ["--payload-file", &payloads.to_string_lossy(), "--throughput", "-1"];
        let properties = ["--command-property", "acks=all", "enable.idempotence=true", &compression];
        warm_memory(size_bytes);
        let (produced, output) =
            self.run_tool("ProducerPerformance", &topic, record_count, &[file, properties].concat())?;
        let produced = Sample { elapsed: producer_time(&output, record_count).context(output)?, ..produced };
        let stored_count = topic.record_count(&mut topic.connect()?)?;
        ensure!(stored_count == record_count, "{stored_count} records of {record_count} were stored");

        let args = ["--group", &topic.name, "--timeout", "60000"];
        let (consumed, output) = self.run_tool("ConsumerPerformance", &topic, record_count, &args)?;
        let consumed = Sample { elapsed: consumer_time(&output, record_count).context(output)?, ..consumed };

        topic.delete(&self.data_dir)?;
        Ok([produced, consumed])
    }

    /// What the broker used from the start of the tool's client to the tool's end, and what the tool printed.
    fn run_tool(
        &self,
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
        let start = Reading::take(&self.pid)?;
        let status = wait_within(TOOL_TIME_LIMIT, name, || tool.exit_status());
        let sample = start.finish(event_bytes(record_count))?;
        let output = fs::read_to_string(log)?;
        ensure!(status.success(), "{name} failed ({status}):\n{output}");
        Ok((sample, output))
    }
}

/// The time that ProducerPerformance reports, if it sent all records.
fn producer_time(output: &str, record_count: u64) -> Option<Duration> {
    let prefix = format!("{record_count} records sent, ");
    let summary = output.lines().rev().find_map(|line| line.strip_prefix(&prefix))?;
    let records_per_second: f64 = summary.split(' ').next()?.replace(',', ".").parse().ok()?;
    Duration::try_from_secs_f64(record_count as f64 / records_per_second).ok()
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
