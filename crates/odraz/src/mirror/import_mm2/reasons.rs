//! Why a key of MirrorMaker 2 has no equal.

pub const ALWAYS_SYNCED: &str =
    "A mirror always follows the source's topics, groups and configs. Its filters narrow that.";
pub const CLIENT: &str =
    "A mirror fetches whole batches with a client of its own, which has no such setting.";
pub const COMMITTED: &str =
    "A mirror copies transactions as they are, with their markers. Its consumers choose the level.";
pub const DISABLED: &str = "That flow or connector is not enabled.";
pub const HEARTBEATS: &str =
    "A mirror writes no heartbeats. `odraz mirror describe` shows the lag and the last contact.";
pub const IDLE_SECURITY: &str = "The source's security.protocol does not use it.";
pub const LONE_CHECKPOINTS: &str = "No MirrorSourceConnector has the aliases of this checkpoint connector.";
pub const NEEDS_PREFIX: &str = "MirrorMaker 2 ignores it too, as it lacks the prefix of a cluster or a flow.";
pub const NOT_PASSED_ON: &str = "MirrorMaker 2 does not pass it to the consumer of the source either.";
pub const NO_SUCH_CLUSTER: &str =
    "MirrorMaker 2 ignores it too, as it names a cluster that `clusters` does not list.";
pub const ONE_CONNECTOR: &str =
    "One mirror does the work of all connectors, with the settings of the source connector.";
pub const ONE_LOGIN: &str =
    "A mirror has one login, the consumer's. That must also describe configs, groups and ACLs.";
pub const OTHER_CONNECTOR: &str = "That connector is no part of MirrorMaker 2.";
pub const OVERRIDDEN: &str = "Another key overrides it, in MirrorMaker 2 too.";
pub const RACK: &str = "A mirror fetches from each partition's leader.";
pub const TARGET: &str = "The destination is the Odraz cluster that holds the mirror. Commands reach it with -b and --command-config.";
pub const UNKNOWN: &str =
    "It is no key that MirrorMaker 2 is known to read there. Check its spelling and its prefix.";

const CHECKPOINTS: &str =
    "Offsets are the same on both sides, so nothing translates them, and there are no checkpoints.";
const DEFAULTS: &str = "The source's defaults are copied where they decide which data lives, and no others.";
const FILTER: &str = "A mirror runs no Java classes. Write the choice as patterns.";
const GROUP_LISTING: &str = "Groups are listed whenever their offsets are synced.";
const METRICS: &str = "A node serves metrics for Prometheus at /metrics.";
const PRODUCER: &str = "A mirror has no producer. It appends the source's batches, compressed as they are.";
const RENAMING: &str = "A mirror never renames a topic.";
const REPLICATION: &str = "A copy has the Odraz cluster's default.replication.factor.";
const TRANSFORMS: &str = "A mirror never changes, converts or drops a record.";
const WORKER: &str = "A mirror runs inside the brokers, without Connect's workers, tasks and topics.";

/// By the beginning of the key. The first that fits counts.
const OF_CONNECTORS: [(&[&str], &str); 14] = [
    (&["replication.policy"], RENAMING),
    (&["replication.factor"], REPLICATION),
    (&["emit.heartbeats.", "heartbeats."], HEARTBEATS),
    (
        &["emit.checkpoints.", "checkpoints.", "emit.offset-syncs.", "offset-syncs.", "offset.lag.max"],
        CHECKPOINTS,
    ),
    (&["refresh.groups.interval.seconds"], GROUP_LISTING),
    (&["refresh.topics.enabled", "refresh.groups.enabled", "sync.topic.configs.enabled"], ALWAYS_SYNCED),
    (&["topic.filter.class", "group.filter.class", "config.property.filter.class"], FILTER),
    (&["use.defaults.from"], DEFAULTS),
    (
        &["transforms", "predicates", "errors.", "key.converter", "value.converter", "header.converter"],
        TRANSFORMS,
    ),
    (&["metric.", "metrics.", "add.source.alias.to.metrics", "auto.include.jmx.reporter"], METRICS),
    (&["consumer.poll.timeout.ms", "admin.timeout.ms", "forwarding.admin.class"], CLIENT),
    (&["use.incremental.alter.configs", "topic.creation."], TARGET),
    (
        &["config.providers"],
        "Only the placeholders ${env:NAME} and ${file:PATH:KEY} exist, and they need no provider.",
    ),
    (&["name", "task", "connector.", "config.action.reload"], WORKER),
];

const OF_WORKERS: [&str; 15] = [
    "config.storage.",
    "connect.",
    "dedicated.mode.",
    "exactly.once.",
    "group.id",
    "listeners",
    "offset.flush.",
    "offset.storage.",
    "offsets.storage.",
    "plugin.",
    "rest.",
    "scheduled.rebalance.",
    "status.storage.",
    "transaction.boundary",
    "worker.",
];

/// Keys of connectors that a mirror has an equal for.
const TRANSLATED: [&str; 18] = [
    "config.properties.blacklist",
    "config.properties.exclude",
    "enabled",
    "groups",
    "groups.blacklist",
    "groups.exclude",
    "groups.whitelist",
    "refresh.topics.interval.seconds",
    "source.cluster.alias",
    "sync.group.offsets.enabled",
    "sync.group.offsets.interval.seconds",
    "sync.topic.acls.enabled",
    "sync.topic.acls.interval.seconds",
    "sync.topic.configs.interval.seconds",
    "topics",
    "topics.blacklist",
    "topics.exclude",
    "topics.whitelist",
];

fn begins(key: &str, beginnings: &[&str]) -> bool {
    beginnings.iter().any(|beginning| key.starts_with(beginning))
}

fn of_connectors(key: &str) -> Option<&'static str> {
    OF_CONNECTORS.iter().find(|(beginnings, _)| begins(key, beginnings)).map(|(_, why)| *why)
}

/// Whether the key counts for every flow when it stands at the top level of an mm2.properties.
pub fn reaches_connectors(key: &str) -> bool {
    TRANSLATED.contains(&key) || key == "target.cluster.alias" || of_connectors(key).is_some()
}

/// For a key as a connector gets it.
pub fn of(key: &str) -> &'static str {
    let of_client = key.strip_prefix("source.").unwrap_or(key);
    let is_for_workers = begins(key.strip_prefix("source.cluster.").unwrap_or(key), &OF_WORKERS);
    of_connectors(key).unwrap_or(match of_client {
        "consumer.isolation.level" => COMMITTED,
        "consumer.client.rack" => RACK,
        _ if is_for_workers => WORKER,
        _ if key.starts_with("target.") => TARGET,
        _ if key.starts_with("source.cluster.") => NOT_PASSED_ON,
        _ if of_client.starts_with("producer.") => PRODUCER,
        _ if begins(of_client, &["consumer.", "admin."]) => CLIENT,
        _ => UNKNOWN,
    })
}
