//! Copying from an Odraz node to Kafka: by write-back, and by a MirrorMaker 2 worker that reads the node.

mod backlog;
mod steady;
mod transactions;

use anyhow::{Result, ensure};
use odraz_testkit::{KafkaCluster, OdrazNode};

use crate::options::{Options, Peer};
use crate::peers::{MIRROR, MirrorMaker, odraz_node, start_kafka};
use crate::report::Table;
use crate::topic::{LEADER_ID, Topic};

/// Without its broker, which both copiers load alike.
const WORKER: &str = "MirrorMaker 2 worker";

pub fn run(options: &Options) -> Result<Vec<Table>> {
    let has_odraz = options.includes(Peer::Odraz);
    let mirror_maker = options.includes(Peer::MirrorMaker).then(MirrorMaker::start);
    ensure!(has_odraz || mirror_maker.is_some(), "this benchmark needs odraz or mirror-maker among --peers");
    let mut own_kafka = None;
    let kafka =
        mirror_maker.as_ref().map_or_else(|| &*own_kafka.insert(start_kafka()), MirrorMaker::destination);
    let copiers =
        has_odraz.then_some(Copier::WriteBack).into_iter().chain(mirror_maker.as_ref().map(Copier::Worker));
    let bench = Bench { options, kafka, copiers: copiers.collect() };
    let mut tables = vec![backlog::run(&bench)?, steady::run(&bench)?];
    tables.extend(has_odraz.then(|| transactions::run(&bench)).transpose()?);
    Ok(tables)
}

#[derive(Clone, Copy)]
enum Copier<'a> {
    WriteBack,
    Worker(&'a MirrorMaker),
}

struct Bench<'a> {
    options: &'a Options,
    /// Both copiers write to it.
    kafka: &'a KafkaCluster,
    copiers: Vec<Copier<'a>>,
}

/// A fresh node with a topic of its own.
struct Origin {
    node: OdrazNode,
    topic: Topic,
}

impl Bench<'_> {
    fn origin(&self, partitions: i32) -> Result<Origin> {
        let mut node = odraz_node(self.options, &["--set", "single.replica.sync=internal"])?;
        node.restart();
        let topic = Topic::create(&node.bootstrap(), partitions)?;
        Ok(Origin { node, topic })
    }

    fn kafka_pids(&self) -> [u32; 1] {
        [self.kafka.pid(LEADER_ID)]
    }

    /// Gives the node a mirror of Kafka that copies nothing. Returns the topic that write-back is going to create.
    fn link(&self, origin: &Origin) -> Topic {
        origin.node.cli(&["mirror", "create", MIRROR, "--source", &self.kafka.bootstrap()]).success();
        origin.topic.at(&self.kafka.bootstrap())
    }

    /// Checks what was written back, ends the node, and deletes the copy.
    fn end_write_back(&self, origin: Origin, copy: &Topic) -> Result<()> {
        let offset_count = origin.topic.record_count(&mut origin.topic.connect()?)?;
        ensure!(copy.serves(offset_count), "Kafka's topic does not have the node's {offset_count} offsets");
        origin.node.cli(&["mirror", "verify", MIRROR, "--only", "records", "--sample", "5%"]).success();
        drop(origin);
        copy.delete(&[self.kafka.log_dir(LEADER_ID)])
    }
}

impl Origin {
    fn write_back(&self) {
        self.node.cli(&["mirror", "write-back", MIRROR, "--topics", &self.topic.name]).success();
    }

    /// Starts a connector with one more setting for its producer, and returns the copy.
    fn connect(&self, mirror_maker: &MirrorMaker, (key, value): (&str, &str)) -> Result<Topic> {
        let tuning = [(format!("producer.override.{key}"), value.to_owned())];
        mirror_maker.begin(&self.node.bootstrap(), &self.topic, &tuning)
    }

    /// Ends the connector, checks the size of its copy, and deletes that.
    fn disconnect(self, mirror_maker: &MirrorMaker, copy: &Topic) -> Result<()> {
        let (record_count, copied) =
            (self.topic.record_count(&mut self.topic.connect()?)?, mirror_maker.end(copy)?);
        ensure!(copied == record_count, "the copy has {copied} records of {record_count}");
        Ok(())
    }
}

/// The share of `offset_count` that Kafka has of a topic, which need not exist there yet.
fn progress(copy: &Topic, offset_count: u64) -> Result<impl FnMut() -> Result<f64>> {
    let mut connection = copy.connect()?;
    Ok(move || Ok(copy.record_count(&mut connection).unwrap_or(0) as f64 / offset_count as f64))
}
