//! Copying a backlog out of Kafka.

pub mod bare_loop;
mod follower;
mod mirror_maker;
mod odraz;
mod transport;

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use odraz_records::Compression;
use odraz_testkit::KafkaCluster;

pub use self::transport::Transport;
use crate::load::Producer;
use crate::meter::{Sample, settle_disk, warm_memory, watch_copy};
use crate::options::{Options, Peer};
use crate::report::Table;
use crate::topic::{LEADER_ID, Topic};

const FILE_POLL_INTERVAL: Duration = Duration::from_millis(5);

trait Copier {
    fn name(&self) -> &'static str;

    /// Whether it is too slow for the whole backlog.
    fn copies_a_prefix(&self) -> bool {
        false
    }

    /// Makes one copy, checks that it is complete, and frees it.
    fn copy(&self, source: &KafkaCluster, backlog: &Backlog) -> Result<Sample>;
}

/// A filled topic at the source.
struct Backlog {
    topic: Topic,
    codec: Compression,
    record_count: u64,
    stored_bytes: u64,
    checksums: Vec<u32>,
}

impl Backlog {
    fn fill(
        source: &KafkaCluster,
        producer: &Producer,
        codec: Compression,
        size_bytes: u64,
    ) -> Result<Backlog> {
        let (topic, data_dir) =
            (Topic::create(&source.broker_address(LEADER_ID))?, source.log_dir(LEADER_ID));
        let mut requests = producer.prepare(&topic, size_bytes)?;
        requests.send().context("cannot fill the source")?;
        let (stored_bytes, checksums) = (topic.stored_bytes(&data_dir), topic.checksums(&data_dir)?);
        Ok(Backlog { topic, codec, record_count: requests.record_count, stored_bytes, checksums })
    }

    /// Measures a process that writes an exact copy into `data_dir`, and checks that copy.
    /// Once all bytes are there, the clocks run on until `is_done` agrees.
    fn watch_exact_copy(
        &self,
        pid: u32,
        data_dir: &Path,
        mut is_done: impl FnMut() -> Result<bool>,
    ) -> Result<Sample> {
        let sample = watch_copy(&[pid], self.stored_bytes, FILE_POLL_INTERVAL, || {
            let share = self.topic.stored_bytes(data_dir) as f64 / self.stored_bytes as f64;
            Ok(if share >= 1.0 && !is_done()? { 1f64.next_down() } else { share })
        })?;
        ensure!(self.topic.checksums(data_dir)? == self.checksums, "the copy differs from the source");
        Ok(sample)
    }
}

pub fn run(options: &Options, transport: Transport) -> Result<Table> {
    let mut source = transport.start_source();
    let copiers = start_copiers(options, &transport, &mut source);
    let (title, codecs): (_, &[_]) = match transport {
        Transport::Plaintext => {
            ("Copying a backlog", &[Compression::None, Compression::Lz4, Compression::Zstd])
        }
        // What TLS costs depends on the bytes, and not on what they hold.
        Transport::Tls(_) => ("Copying a backlog over TLS", &[Compression::Lz4]),
    };
    let (mut table, codecs) = (Table::new(title), options.codecs_or(codecs));
    for (index, codec) in codecs.into_iter().enumerate() {
        let producer = Producer::new(codec)?;
        let whole = Backlog::fill(&source, &producer, codec, options.full_bytes())?;
        let prefix = Backlog::fill(&source, &producer, codec, options.reduced_bytes())?;
        for round in options.rounds(index == 0) {
            for copier in round.order(copiers.len()).map(|place| &copiers[place]) {
                settle_disk()?;
                let backlog = if copier.copies_a_prefix() { &prefix } else { &whole };
                warm_memory(backlog.stored_bytes);
                let sample = copier.copy(&source, backlog).context(copier.name())?;
                table.record(round, &codec.to_string(), copier.name(), sample);
            }
        }
        [whole, prefix].iter().try_for_each(|backlog| backlog.topic.delete(&source.log_dir(LEADER_ID)))?;
    }
    Ok(table)
}

fn start_copiers<'a>(
    options: &'a Options,
    transport: &'a Transport,
    source: &mut KafkaCluster,
) -> Vec<Box<dyn Copier + 'a>> {
    let mut copiers: Vec<Box<dyn Copier>> = Vec::new();
    if options.includes(Peer::Odraz) {
        copiers.push(Box::new(odraz::Odraz(options, transport)));
    }
    if options.includes(Peer::Kafka) {
        copiers.push(Box::new(follower::Follower { id: source.add_broker() }));
    }
    if options.includes(Peer::MirrorMaker) {
        copiers.push(Box::new(mirror_maker::MirrorMaker::start(transport)));
    }
    if options.includes(Peer::BareLoop) {
        copiers.push(Box::new(bare_loop::BareLoop(transport)));
    }
    copiers
}
