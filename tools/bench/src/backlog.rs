//! Copying a backlog out of Kafka.

pub mod bare_loop;
pub mod distance;
mod follower;
mod mirror_maker;
mod odraz;
mod transport;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use odraz_records::Compression;
use odraz_testkit::KafkaCluster;

use self::bare_loop::BareLoop;
use self::follower::Followers;
use self::mirror_maker::Connector;
use self::odraz::{Odraz, ThreeNodes};
use self::transport::Transport;
use crate::load::Producer;
use crate::meter::{Sample, settle_disk, warm_memory, watch_copy};
use crate::options::{Options, Peer, Round};
use crate::peers::MirrorMaker;
use crate::report::{Column, Table};
use crate::topic::{LEADER_ID, PARTITIONS, Topic};

const FILE_POLL_INTERVAL: Duration = Duration::from_millis(5);
const COLUMNS: &[Column] = &[
    Column::new("CPU-s/GB", 2).compared().charted("lz4"),
    Column::new("MB/s", 0).compared(),
    Column::new("Peak MiB", 0),
];

trait Copier {
    fn name(&self) -> &'static str;

    /// Whether it is too slow for the whole backlog.
    fn copies_a_prefix(&self) -> bool {
        false
    }

    fn copy_count(&self) -> u64 {
        1
    }

    /// Makes its copies, checks that they are complete, and frees them.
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
    fn fill(source: &KafkaCluster, producer: &Producer, partitions: i32, size_bytes: u64) -> Result<Backlog> {
        let (topic, data_dir) =
            (Topic::create(&Transport::direct(source), partitions)?, source.log_dir(LEADER_ID));
        let record_count = producer.fill(&topic, size_bytes)?;
        let (stored_bytes, checksums) = (topic.stored_bytes(&data_dir), topic.checksums(&data_dir)?);
        Ok(Backlog { topic, codec: producer.codec(), record_count, stored_bytes, checksums })
    }

    /// Measures processes that write an exact copy into each of `data_dirs`, and checks those copies.
    /// Once all bytes are there, the clocks run on until `is_done` agrees.
    fn watch_exact_copy(
        &self,
        pids: &[u32],
        data_dirs: &[PathBuf],
        is_done: impl Fn() -> bool,
    ) -> Result<Sample> {
        let sample = watch_copy(pids, self.stored_bytes, FILE_POLL_INTERVAL, || {
            let copied_bytes: u64 = data_dirs.iter().map(|dir| self.topic.stored_bytes(dir)).sum();
            let share = copied_bytes as f64 / (self.stored_bytes * data_dirs.len() as u64) as f64;
            Ok(if share >= 1.0 && !is_done() { 1f64.next_down() } else { share })
        })?;
        for dir in data_dirs {
            ensure!(self.topic.checksums(dir)? == self.checksums, "the copy differs from the source");
        }
        Ok(sample)
    }

    fn delete(self, source: &KafkaCluster) -> Result<()> {
        self.topic.delete(&[source.log_dir(LEADER_ID)])
    }
}

/// Some copiers that take turns at one source.
struct Race<'a> {
    source: KafkaCluster,
    copiers: Vec<Box<dyn Copier + 'a>>,
}

impl<'a> Race<'a> {
    /// With those of `peers` that the options include.
    fn start(options: &'a Options, transport: &'a Transport, peers: &[Peer]) -> Race<'a> {
        let mut source = transport.start_source();
        let start = |peer: &Peer| -> Box<dyn Copier + 'a> {
            match peer {
                Peer::Odraz => Box::new(Odraz(options, transport)),
                Peer::Kafka => Box::new(Followers(vec![source.add_broker()])),
                Peer::MirrorMaker => Box::new(Connector(MirrorMaker::start(), transport)),
                Peer::BareLoop => Box::new(BareLoop(transport)),
            }
        };
        let copiers = peers.iter().filter(|peer| options.includes(**peer)).map(start).collect();
        Race { source, copiers }
    }

    /// One turn of each copier. `backlogs` has the whole one first, and the one for slow copiers last.
    fn run(&self, round: Round, backlogs: &[Backlog]) -> Result<Vec<(&'static str, Sample)>> {
        let turn = |place: usize| {
            let copier = &self.copiers[place];
            let backlog = &backlogs[if copier.copies_a_prefix() { backlogs.len() - 1 } else { 0 }];
            settle_disk()?;
            warm_memory(backlog.stored_bytes * copier.copy_count());
            Ok((copier.name(), copier.copy(&self.source, backlog).context(copier.name())?))
        };
        round.order(self.copiers.len()).map(turn).collect()
    }

    /// Fills the source, has every copier copy that in each round, and empties it again.
    fn measure(&self, table: &mut Table, case: &str, producer: &Producer, options: &Options) -> Result<()> {
        let has_slow_copier = self.copiers.iter().any(|copier| copier.copies_a_prefix());
        let sizes =
            [options.full_bytes()].into_iter().chain(has_slow_copier.then(|| options.reduced_bytes()));
        let fill = |size_bytes| Backlog::fill(&self.source, producer, PARTITIONS, size_bytes);
        let backlogs = sizes.map(fill).collect::<Result<Vec<_>>>()?;
        for round in options.rounds(table.rows.is_empty()) {
            for (name, sample) in self.run(round, &backlogs)? {
                table.record(round, case, name, &figures(&sample));
            }
        }
        backlogs.into_iter().try_for_each(|backlog| backlog.delete(&self.source))
    }

    fn measure_codecs(
        &self,
        title: &'static str,
        codecs: &[Compression],
        options: &Options,
    ) -> Result<Table> {
        let mut table = Table::new(title, COLUMNS);
        for codec in options.codecs_or(codecs) {
            self.measure(&mut table, &codec.to_string(), &Producer::new(codec)?, options)?;
        }
        Ok(table)
    }
}

fn figures(sample: &Sample) -> [f64; 3] {
    [sample.cpu_seconds_per_gigabyte(), sample.megabytes_per_second(), sample.peak_mebibytes]
}

pub fn run(options: &Options) -> Result<Table> {
    let peers = [Peer::Odraz, Peer::Kafka, Peer::MirrorMaker, Peer::BareLoop];
    let codecs = [Compression::None, Compression::Lz4, Compression::Zstd];
    Race::start(options, &Transport::Plaintext, &peers).measure_codecs("Backlog", &codecs, options)
}

/// What TLS costs depends on the bytes, and not on what they hold.
pub fn run_over_tls(options: &Options) -> Result<Table> {
    let peers = [Peer::Odraz, Peer::Kafka, Peer::BareLoop];
    Race::start(options, &Transport::tls(), &peers).measure_codecs(
        "Backlog over TLS",
        &[Compression::Lz4],
        options,
    )
}

pub fn run_with_small_batches(options: &Options) -> Result<Table> {
    let race = Race::start(options, &Transport::Plaintext, &[Peer::Odraz, Peer::Kafka, Peer::BareLoop]);
    let mut table = Table::new("Backlog of one-record batches", COLUMNS);
    race.measure(&mut table, "none", &Producer::of_one_event_batches()?, options)?;
    Ok(table)
}

pub fn run_with_three_replicas(options: &Options) -> Result<Table> {
    let mut race = Race::start(options, &Transport::Plaintext, &[]);
    if options.includes(Peer::Odraz) {
        race.copiers.push(Box::new(ThreeNodes(options)));
    }
    if options.includes(Peer::Kafka) {
        race.copiers.push(Box::new(Followers([(); 3].map(|()| race.source.add_broker()).into())));
    }
    race.measure_codecs("Backlog into three replicas", &[Compression::Lz4], options)
}

/// Two sizes that are ten times apart. The bare loop shows what the machine adds.
pub fn run_growing(options: &Options) -> Result<Table> {
    let (race, producer) = (
        Race::start(options, &Transport::Plaintext, &[Peer::Odraz, Peer::BareLoop]),
        Producer::new(Compression::Lz4)?,
    );
    let mut table = Table::new("Backlog by size", COLUMNS);
    for size_bytes in [options.full_bytes() * 2 / 5, options.full_bytes() * 4] {
        let backlog = Backlog::fill(&race.source, &producer, PARTITIONS, size_bytes)?;
        for round in options.rounds(false) {
            for (name, sample) in race.run(round, std::slice::from_ref(&backlog))? {
                table.record(round, &format!("{} GB", size_bytes as f64 / 1e9), name, &figures(&sample));
            }
        }
        backlog.delete(&race.source)?;
    }
    Ok(table)
}
