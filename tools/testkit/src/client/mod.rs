//! Real Kafka clients, each in a process of its own, behind one set of types.

mod admin;
mod background;
mod channel;
mod consumer;
mod one_shot;
mod producer;
mod programs;
mod record;
mod share;

use std::fmt;
use std::sync::{Arc, OnceLock};

pub use self::admin::{Admin, ConfigEntry, Election, NewTopic, PartitionInfo, TopicInfo};
pub use self::background::{Acknowledged, Reader, Reading, Traffic, TrafficReport};
use self::channel::{Channel, Handle};
pub use self::consumer::{Consumer, Start};
pub use self::one_shot::{OneShotReader, write_with_sarama};
pub use self::producer::Producer;
pub use self::programs::java_application;
pub use self::record::{ConsumedRecord, Header, Offsets, Record};
pub use self::share::{Acknowledge, Delivered, ShareConsumer};

/// The values of `compression.type`.
pub const CODECS: [&str; 5] = ["none", "gzip", "snappy", "lz4", "zstd"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ClientKind {
    Java,
    Librdkafka,
    FranzGo,
}

impl ClientKind {
    pub const ALL: [ClientKind; 3] = [ClientKind::Java, ClientKind::Librdkafka, ClientKind::FranzGo];
}

/// A failure in the client's own words.
#[derive(Debug, Clone, PartialEq, Eq, serde::Deserialize)]
pub struct ClientError(pub String);

pub type ClientResult<T> = Result<T, ClientError>;

impl fmt::Display for ClientError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for ClientError {}

/// A client library in a running program, which holds any number of producers and consumers.
///
/// Properties have Java's names. They pass unchanged to Java and librdkafka; for franz-go they are
/// translated, and one without a translation is refused.
#[derive(Clone)]
pub struct Client(Arc<Channel>);

impl Client {
    /// A program of the caller's own, which ends when it and all that it opened are dropped.
    pub fn start(kind: ClientKind) -> Client {
        Client(Arc::new(Channel::start(kind, programs::command(kind))))
    }

    /// [`Client::start`] with an earlier librdkafka, such as `2.6.0`.
    pub fn start_librdkafka(version: &str) -> Client {
        Client(Arc::new(Channel::start(ClientKind::Librdkafka, programs::librdkafka_of(version))))
    }

    /// The program that all tests of this process share. Its calls do not wait for each other.
    pub fn shared(kind: ClientKind) -> Client {
        static CLIENTS: [OnceLock<Client>; ClientKind::ALL.len()] = [const { OnceLock::new() }; _];
        CLIENTS[kind as usize].get_or_init(|| Client::start(kind)).clone()
    }

    pub fn kind(&self) -> ClientKind {
        self.0.kind
    }

    pub fn pid(&self) -> u32 {
        self.0.process.pid()
    }

    /// [`Client::try_producer`] that panics on failure.
    #[track_caller]
    pub fn producer(&self, bootstrap: &str, properties: &[(&str, &str)]) -> Producer {
        self.try_producer(bootstrap, properties).expect("cannot open a producer")
    }

    /// Unless `properties` differ, every kind is idempotent, does not compress and lingers 50 ms, so that
    /// the records of one call share batches. `acks` other than `all` turns idempotence off.
    /// A transaction may stay open for ten minutes.
    pub fn try_producer(&self, bootstrap: &str, properties: &[(&str, &str)]) -> ClientResult<Producer> {
        let waits_for_all = properties.iter().all(|&(key, value)| key != "acks" || value == "all");
        let defaults = [
            ("bootstrap.servers", bootstrap),
            ("compression.type", "none"),
            ("enable.idempotence", if waits_for_all { "true" } else { "false" }),
            ("linger.ms", "50"),
            ("transaction.timeout.ms", "600000"),
        ];
        Handle::open(&self.0, "producer", &[&defaults, properties]).map(Producer)
    }

    /// Unless `properties` differ, every kind reads uncommitted and commits only when told to. With a
    /// `group.id`, a missing or wrong offset resets to the earliest. Without one it is an error, so that
    /// no truncation goes unseen.
    #[track_caller]
    pub fn consumer(&self, bootstrap: &str, properties: &[(&str, &str)]) -> Consumer {
        // The others name it as Java does. A short wait makes librdkafka notice a partition's end soon.
        let wait =
            if self.kind() == ClientKind::Librdkafka { "fetch.wait.max.ms" } else { "fetch.max.wait.ms" };
        let common =
            [("bootstrap.servers", bootstrap), ("isolation.level", "read_uncommitted"), (wait, "100")];
        let resets: &[_] = if properties.iter().any(|&(key, _)| key == "group.id") {
            &[("auto.offset.reset", "earliest"), ("enable.auto.commit", "false")]
        } else if self.kind() == ClientKind::Librdkafka {
            &[("auto.offset.reset", "none"), ("enable.auto.commit", "false")]
        } else {
            &[("auto.offset.reset", "none")]
        };
        Consumer::new(
            Handle::open(&self.0, "consumer", &[&common, resets, properties])
                .expect("cannot open a consumer"),
        )
    }

    /// Only [`ClientKind::Java`] has an admin.
    #[track_caller]
    pub fn admin(&self, bootstrap: &str, properties: &[(&str, &str)]) -> Admin {
        assert_eq!(self.kind(), ClientKind::Java, "only the Java program has an admin");
        let handle = Handle::open(&self.0, "admin", &[&[("bootstrap.servers", bootstrap)], properties]);
        Admin { handle: handle.expect("cannot open an admin"), bootstrap: bootstrap.to_owned() }
    }
}
