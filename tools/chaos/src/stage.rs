//! The clusters of a run, and the mirrors between them.

use std::path::PathBuf;
use std::time::Duration;

use odraz_testkit::{Client, ClientKind, KafkaCluster, OdrazCluster, Record, Release, temp_dir};
use tempfile::TempDir;

use crate::Options;
use crate::history::{PARTITIONS, Site};
use crate::machine::{Machine, build_preload};
use crate::operator::Console;

pub const NODES: [i32; 3] = [1, 2, 3];
/// On the first Odraz cluster.
pub const MIRROR_OF_KAFKA: &str = "kafka";
/// Each Odraz cluster has one of the other.
pub const MIRROR_OF_PEER: &str = "peer";
/// Written once, and then read by nothing but the scrub.
pub const ARCHIVE: &str = "archive";

/// Shorter than the defaults, so that a fault of a few seconds has all its consequences.
const GROUP_TIMERS: [(&str, &str); 3] = [
    ("group.consumer.session.timeout.ms", "8000"),
    ("group.consumer.min.session.timeout.ms", "8000"),
    ("group.initial.rebalance.delay.ms", "0"),
];
const NODE_SETTINGS: [&str; 8] = [
    "min.insync.replicas=2",
    "auto.create.topics.enable=false",
    "offsets.topic.num.partitions=3",
    "transaction.state.log.num.partitions=3",
    "replica.lag.time.max.ms=4000",
    "leader.imbalance.check.interval.seconds=20",
    "group.consumer.heartbeat.interval.ms=1000",
    "group.consumer.min.heartbeat.interval.ms=1000",
];

pub struct Odraz {
    pub cluster: OdrazCluster,
    machines: [Machine; NODES.len()],
}

impl Odraz {
    pub fn machine(&self, id: i32) -> &Machine {
        &self.machines[id as usize - 1]
    }

    pub fn data_dir(&self, id: i32) -> PathBuf {
        self.cluster.node(id).data_dir()
    }
}

pub struct Stage {
    pub kafka: KafkaCluster,
    pub sides: [Odraz; 2],
    pub console: Console,
    _tools: TempDir,
}

impl Stage {
    pub fn start(options: &Options) -> Self {
        let tools = temp_dir("chaos");
        let preload = build_preload(tools.path());
        let scrub_interval = (options.duration / 60).clamp(Duration::from_secs(3), Duration::from_secs(30));
        let start_side = |_| {
            let mut settings = Vec::from(GROUP_TIMERS.map(|(key, value)| format!("{key}={value}")));
            settings.push(format!("log.scrub.interval.ms={}", scrub_interval.as_millis()));
            let mut builder = OdrazCluster::builder(&options.odraz, NODES.len() as i32).proxied();
            builder = builder
                .settings(&NODE_SETTINGS)
                .settings(&Vec::from_iter(settings.iter().map(String::as_str)));
            let machines = NODES.map(|_| Machine::new());
            for (id, machine) in NODES.into_iter().zip(&machines) {
                builder = builder.environment(id, "LD_PRELOAD", &preload).environment(
                    id,
                    "ODRAZ_CHAOS_DIR",
                    machine.dir(),
                );
            }
            Odraz { cluster: builder.start(), machines }
        };
        let kafka = KafkaCluster::builder(Release::V4_4).behind_proxies();
        let kafka =
            GROUP_TIMERS.iter().fold(kafka, |builder, (key, value)| builder.property(key, value)).start();
        let sides = [0, 1].map(start_side);
        let addresses = |side: &Odraz| NODES.map(|id| side.cluster.broker_link(id).address()).join(",");
        let console = Console {
            binary: options.odraz.clone(),
            kafka: kafka.bootstrap(),
            sides: sides.each_ref().map(addresses),
            patience: options.patience,
        };
        let stage = Self { kafka, sides, console, _tools: tools };
        stage
            .console
            .create_mirrors()
            .and_then(|()| stage.fill_archive())
            .expect("cannot set the mirrors up");
        stage
    }

    fn fill_archive(&self) -> anyhow::Result<()> {
        self.create_topic(ARCHIVE)?;
        let producer =
            Client::shared(ClientKind::Java).producer(&self.console.kafka, &[("batch.size", "2000")]);
        for partition in 0..PARTITIONS {
            producer.send(ARCHIVE, &Record::generate(partition as i32, 0..200, 100))?;
        }
        (0..2).try_for_each(|side| self.console.wait_for_copy(side, ARCHIVE))
    }

    /// Makes it on Kafka, from where it is mirrored to the first cluster and on to the second.
    pub fn create_topic(&self, topic: &str) -> anyhow::Result<()> {
        let configs = [("min.insync.replicas", "2"), ("segment.ms", "20000"), ("retention.ms", "-1")];
        self.kafka.create_topic(topic, PARTITIONS as i32, &configs);
        self.console.start_chain(topic)
    }

    /// Around the proxies.
    pub fn direct_bootstrap(&self, site: Site) -> String {
        match site {
            Site::Kafka => self.kafka.direct_bootstrap(),
            Site::Odraz(side) => self.sides[side].cluster.bootstrap(),
        }
    }
}
