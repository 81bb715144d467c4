//! The shape and the settings of the clusters.

use std::fmt;

use odraz_settings::{Address, NodeSettings, Properties};

use crate::network::Host;

pub type Topic = &'static str;

pub const TOPICS: [Topic; 2] = ["orders", "payments"];
/// The topic of a run that has only one.
pub const TOPIC: Topic = TOPICS[0];
pub const PARTITIONS: [Partition; 2] = partitions(TOPIC);
pub const BROKERS: [i32; 3] = [1, 2, 3];
pub const DATA_DIR: &str = "/data";
pub const CLIENT_HOST: Host = "app";
/// Its requests may be slow, but none is repeated or left running unnoticed: that would undo a later command.
pub const CONSOLE_HOST: Host = "console";
const CLIENT_PORT: u16 = 9092;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Partition {
    pub topic: Topic,
    pub index: i32,
}

impl fmt::Debug for Partition {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}-{}", self.topic, self.index)
    }
}

pub const fn partitions(topic: Topic) -> [Partition; 2] {
    [Partition { topic, index: 0 }, Partition { topic, index: 1 }]
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Site {
    A,
    B,
    C,
}

impl Site {
    pub const ALL: [Self; 3] = [Self::A, Self::B, Self::C];

    /// The roles in the story of one failover.
    pub const SOURCE: Self = Self::A;
    pub const DESTINATION: Self = Self::B;
    pub const BOTH: [Self; 2] = [Self::SOURCE, Self::DESTINATION];

    pub fn hosts(self) -> [Host; 3] {
        match self {
            Self::A => ["a1", "a2", "a3"],
            Self::B => ["b1", "b2", "b3"],
            Self::C => ["c1", "c2", "c3"],
        }
    }

    /// The name of each mirror that has this cluster as its source.
    pub fn mirror(self) -> String {
        format!("from-{self:?}")
    }

    pub fn bootstrap(self) -> String {
        BROKERS.map(|broker| self.address(broker).to_string()).join(",")
    }

    pub fn host(self, broker: i32) -> Host {
        self.hosts()[broker as usize - 1]
    }

    pub fn address(self, broker: i32) -> Address {
        Address::new(self.host(broker), CLIENT_PORT)
    }

    pub fn settings(self, broker: i32) -> NodeSettings {
        let voters = BROKERS.map(|id| format!("{id}@{}:9093", self.host(id))).join(",");
        let listeners =
            format!("PLAINTEXT://{},CONTROLLER://{}:9093", self.address(broker), self.host(broker));
        let properties = [
            ("node.id", &*broker.to_string()),
            ("broker.rack", self.host(broker)),
            ("listeners", &listeners),
            ("controller.listener.names", "CONTROLLER"),
            ("controller.quorum.voters", &voters),
            ("log.dirs", DATA_DIR),
            ("http.listen", "off"),
            ("min.insync.replicas", "2"),
            ("offsets.topic.num.partitions", "2"),
            ("transaction.state.log.num.partitions", "1"),
            // Short enough to happen in a run.
            ("replica.lag.time.max.ms", "2000"),
            ("leader.imbalance.check.interval.seconds", "4"),
        ];
        let properties: Properties =
            properties.iter().map(|&(key, value)| (key.into(), value.into())).collect();
        NodeSettings::parse(&properties).expect("the simulation's own settings are valid")
    }
}
