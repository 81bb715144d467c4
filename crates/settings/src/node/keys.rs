//! The keys of a node.

use std::sync::LazyLock;

use crate::Kind::{Boolean, Int, List, Long, String as Text};
use crate::Validator::{Any, AtLeast, Between, SomeOf};
use crate::key::{key, optional};
use crate::{KeyDef, TOPIC_KEYS};

#[rustfmt::skip]
static OWN_KEYS: &[KeyDef] = &[
    key("node.id", Int, "1", AtLeast(0), "The node's ID in its cluster."),
    key("broker.id", Int, "-1", AtLeast(-1), "The older name of `node.id`."),
    optional("broker.rack", Text, Any, "Replicas are spread over racks, and a consumer with the same `client.rack` reads from this one."),
    key("process.roles", List, "broker,controller", SomeOf(&["broker", "controller"]), "A `broker` stores partitions, and a `controller` votes on metadata."),
    key("listeners", List, "PLAINTEXT://127.0.0.1:9092", Any, "Where to listen, as `NAME://HOST:PORT`. An empty host is every interface, port 0 a free port."),
    optional("advertised.listeners", List, Any, "The addresses that clients are told. By default the bound address, or the host name for every interface."),
    optional("listener.security.protocol.map", Text, Any, "`NAME:PROTOCOL` for each listener. The protocols are PLAINTEXT, SSL, SASL_PLAINTEXT and SASL_SSL, and a listener that is named like one needs no entry."),
    optional("controller.listener.names", List, Any, "The listeners for the quorum. Only a listed voter opens them."),
    optional("controller.quorum.voters", List, Any, "The voters, as `ID@HOST:PORT` of their controller listeners. Without it, the node is a cluster of one."),
    optional("controller.quorum.bootstrap.servers", List, Any, "Accepted only if it names this node alone. Clusters use `controller.quorum.voters`."),
    key("http.listen", Text, "127.0.0.1:8092", Any, "The address for the status page, probes and metrics, or `off`."),
    optional("log.dirs", List, Any, "The data folders, one for each disk."),
    optional("metadata.log.dir", Text, Any, "The folder of the metadata log, without which the node stops. By default the first data folder."),
    optional("inter.broker.listener.name", Text, Any, "The listener on which brokers reach each other. By default the one named like `security.inter.broker.protocol`, or else the first."),
    key("security.inter.broker.protocol", Text, "PLAINTEXT", Any, "Chooses that listener when its name is not given."),
    key("controller.quorum.election.timeout.ms", Int, "1000", AtLeast(100), "Voters replace a silent leader after 1.5 to 2 times this."),
    key("broker.heartbeat.interval.ms", Int, "500", AtLeast(10), "How often a broker tells the voters that it is alive."),
    key("broker.session.timeout.ms", Int, "2500", AtLeast(100), "The silence after which a broker is fenced, and its partitions get other leaders."),
    key("replica.lag.time.max.ms", Long, "30000", AtLeast(100), "How long a running follower may stay behind before it leaves the ISR."),
    key("replica.fetch.wait.max.ms", Int, "500", AtLeast(1), "How long a leader may hold a follower's fetch."),
    key("replica.fetch.max.bytes", Int, "1048576", AtLeast(1), "The most that a follower fetches at once from one partition."),
    key("replica.fetch.response.max.bytes", Int, "10485760", AtLeast(1), "The most that a follower fetches at once from one leader."),
    key("num.replica.fetchers", Int, "1", Between(1, 1024), "Connections that a follower fetches over, per leader."),
    key("auto.leader.rebalance.enable", crate::Kind::Boolean, "true", Any, "Whether leaders return to their preferred replicas by themselves."),
    key("leader.imbalance.check.interval.seconds", Int, "300", AtLeast(1), "How often they do."),
    optional("replica.selector.class", Text, Any, "`LeaderSelector` keeps consumers on the leader. Unlike in Kafka, the default is `RackAwareReplicaSelector`."),
    key("log.dir", List, "./odraz-data", Any, "The data folder when `log.dirs` is not set."),
    key("auto.create.topics.enable", Boolean, "true", Any, "Whether a client that asks for an unknown topic creates it. Never for a name that a running mirror selects."),
    key("delete.topic.enable", Boolean, "true", Any, "Whether topics can be deleted."),
    key("num.partitions", Int, "1", AtLeast(1), "Partitions of a topic that is created without a count."),
    optional("default.replication.factor", Int, Between(1, 32_767), "Replicas of a new topic. By default it follows the cluster's size."),
    optional("memory.limit.bytes", Long, AtLeast(32 << 20), "The memory that the node may use. A small limit lowers the [defaults of its bounds](limits.md#memory). By default that of its control group, of `ulimit -d` or of the machine."),
    key("socket.request.max.bytes", Int, "104857600", AtLeast(1), "The largest request."),
    key("queued.max.request.bytes", Long, "268435456", AtLeast(-1), "The most memory for Produce requests that are not answered yet. Reading pauses there. Below 1 is no limit, as by default in Kafka."),
    key("connections.max.idle.ms", Long, "600000", Any, "When to close an idle connection; negative for never."),
    key("max.connections", Int, "2147483647", AtLeast(0), "The most client connections at once. The limit on open files may allow fewer."),
    key("fetch.max.bytes", Int, "57671680", AtLeast(1024), "The most record bytes in one fetch reply."),
    key("max.incremental.fetch.session.cache.slots", Int, "1000", AtLeast(0), "The most incremental fetch sessions at once."),
    optional("num.io.threads", Int, Between(1, 1024), "Threads for disk work. By default one per core, up to 4."),
    key("mirror.num.replica.fetchers", Int, "1", Between(1, 1024), "The fewest fetch sessions of a mirror with one source broker. Many partitions get up to 8 anyway."),
    key("mirror.backlog.memory.bytes", Long, "268435456", AtLeast(1 << 20), "The most memory for what all mirrors have fetched of their backlogs and not yet written."),
    key("mirror.replication.throttled.rate", Long, "9223372036854775807", AtLeast(1), "The most bytes per second that this node copies for all its mirrors. `kafka-configs.sh` changes it while the node runs."),
    key("single.replica.sync", Text, "all", crate::Validator::OneOf(&["all", "internal", "none"]), "Which topics sync the disk before they answer `acks=all` when a partition has one replica. Kafka behaves as `none`."),
    key("log.retention.check.interval.ms", Long, "5000", AtLeast(1), "How often to look for segments that retention deletes."),
    key("log.cleaner.backoff.ms", Long, "15000", AtLeast(0), "How long compaction rests when no log needs it."),
    key("log.cleaner.dedupe.buffer.size", Long, "134217728", AtLeast(1), "The most memory for compaction's map of keys, at about 33 bytes a key. More keys take more passes."),
    key("log.scrub.interval.ms", Long, "86400000", AtLeast(1), "How often a node begins to read all its logs, to find [damage](repair.md)."),
    key("log.scrub.max.bytes.per.second", Long, "8388608", AtLeast(0), "How fast it reads them. 0 turns the scrub off."),
    key("producer.id.expiration.ms", Int, "86400000", AtLeast(1), "When a partition forgets an idle producer. One that is being mirrored forgets none."),
    key("producer.id.expiration.check.interval.ms", Int, "600000", AtLeast(1), "How often to look for idle producers."),
    // Topic defaults that have several spellings. The others are derived from the topic's keys.
    optional("log.retention.ms", Long, Any, "The default of `retention.ms`."),
    optional("log.retention.minutes", Int, Any, "Counts when `log.retention.ms` is not set."),
    key("log.retention.hours", Int, "168", Any, "Counts when `log.retention.minutes` is not set either."),
    optional("log.roll.ms", Long, AtLeast(1), "The default of `segment.ms`."),
    key("log.roll.hours", Int, "168", AtLeast(1), "Counts when `log.roll.ms` is not set."),
    optional("log.roll.jitter.ms", Long, AtLeast(0), "The default of `segment.jitter.ms`."),
    key("log.roll.jitter.hours", Int, "0", AtLeast(0), "Counts when `log.roll.jitter.ms` is not set."),
    optional("log.flush.interval.ms", Long, AtLeast(0), "The default of `flush.ms`."),
    key("log.flush.scheduler.interval.ms", Long, "9223372036854775807", AtLeast(0), "Counts when `log.flush.interval.ms` is not set."),
];

/// Every key that a node reads, the defaults for topics included.
pub static NODE_KEYS: LazyLock<Vec<KeyDef>> = LazyLock::new(|| {
    let topic_defaults = TOPIC_KEYS.iter().filter_map(|def| match def.broker_keys {
        [name] => Some(KeyDef { name, broker_keys: &[], ..*def }),
        _ => None,
    });
    OWN_KEYS
        .iter()
        .chain(super::security::LISTENER_KEYS)
        .chain(super::security::NODE_WIDE_KEYS)
        .chain(super::access::ACCESS_KEYS)
        .chain(super::groups::GROUP_KEYS)
        .chain(super::share::SHARE_KEYS)
        .chain(super::transactions::TRANSACTION_KEYS)
        .copied()
        .chain(topic_defaults)
        .collect()
});

/// The keys of a Kafka 4.4 broker, and common ones of older releases.
pub(crate) fn kafka_broker_keys() -> impl Iterator<Item = &'static str> + Clone {
    include_str!("kafka_broker_keys.txt").split_whitespace()
}
