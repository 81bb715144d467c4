//! The shape and the settings of the two clusters.

use odraz_settings::{Address, NodeSettings, Properties};

use crate::network::Host;

pub const TOPIC: &str = "orders";
pub const PARTITIONS: [i32; 2] = [0, 1];
pub const BROKERS: [i32; 3] = [1, 2, 3];
pub const DATA_DIR: &str = "/data";
pub const CLIENT_HOST: Host = "app";
const CLIENT_PORT: u16 = 9092;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Site {
    Source,
    Destination,
}

impl Site {
    pub const BOTH: [Self; 2] = [Self::Source, Self::Destination];

    pub fn hosts(self) -> [Host; 3] {
        match self {
            Self::Source => ["s1", "s2", "s3"],
            Self::Destination => ["d1", "d2", "d3"],
        }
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
