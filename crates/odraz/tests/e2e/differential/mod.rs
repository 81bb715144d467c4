//! The same raw requests go to Kafka 4.4 and to Odraz, and the replies must be the same, errors included.

mod configs;
pub mod outline;
mod produce;
mod reads;
pub mod side;
mod topics;
mod transactions;

use crate::support::*;
use side::Side;

/// The steps that differ on purpose, by the start of their label, and why.
const DELIBERATE: &[(&str, &str)] = &[
    ("create: reserved name", "a hand-made internal topic could have settings that lose the cluster's state"),
    ("alter: broker", "a broker's settings come only from its file"),
    ("automatic: first reply", "the topic exists before the reply, which saves the client a retry"),
    ("ongoing, older epoch, init", "Kafka lets a producer with a wrong epoch abort the rightful one's work"),
    ("ongoing, newer epoch, init", "the same"),
    (
        "produce: inner offsets, None: stored",
        "Kafka stores offsets that lie outside their batch; Odraz renumbers",
    ),
    ("produce: inner offsets, Gzip", "Kafka fails with an internal error; Odraz renumbers"),
    ("produce: unknown codec, None (", "Kafka fails with an internal error; Odraz names the fault"),
    ("produce: unknown codec, Gzip (", "the same"),
    ("produce: garbled records, Gzip (", "the same"),
    (
        "produce: bytes after the records, Gzip",
        "Kafka stores a gzip stream that stricter readers cannot open",
    ),
];

/// Configs that are left out of every reply, and why.
const DELIBERATE_CONFIGS: &[(&str, &str)] = &[
    ("min.insync.mirrors", "Kafka has no mirrors yet"),
    ("mirror.lag.time.max.ms", "Kafka has no mirrors yet"),
    ("mirror.replication.throttled.replicas", "Kafka has no mirrors yet"),
    ("mirror.unclean.leader.election.enable", "Kafka has no mirrors yet"),
    ("min.insync.replicas", "Kafka stores its default as a cluster-wide config, and so names another origin"),
];

type Script = fn(&mut Side);

macro_rules! scripts {
    ($($name:ident => $script:path,)*) => {$(
        #[test]
        fn $name() {
            compare(&kafka(), "auto.create.topics.enable=false", $script);
        }
    )*};
}

scripts! {
    create_topics => topics::create,
    create_partitions => topics::grow,
    delete_topics => topics::delete,
    delete_records => topics::delete_records,
    metadata => topics::metadata,
    describe_topic_partitions => topics::pages,
    describe_log_dirs => topics::log_dirs,
    describe_configs => configs::describe,
    alter_configs => configs::alter,
    list_config_resources => configs::list,
    list_offsets => reads::list_offsets,
    offset_for_leader_epoch => reads::epoch_ends,
    fetch_errors => reads::fetch_errors,
    fetch_sessions => reads::fetch_sessions,
    init_producer_id => produce::producer_ids,
    produce_checks => produce::checks,
    produce_limits => produce::limits,
    produce_timestamps => produce::timestamps,
    produce_codecs => produce::codecs,
    produce_sequences => produce::sequences,
    transactions_in_version_1 => transactions::version_1,
    transactions_in_version_2 => transactions::version_2,
    transaction_limits => transactions::limits,
}

#[test]
#[ignore = "full matrix"]
fn automatic_creation() {
    let kafka = KafkaCluster::builder(Release::V4_4).property("auto.create.topics.enable", "true").start();
    compare(&kafka, "auto.create.topics.enable=true", topics::automatic);
}

fn compare(kafka: &KafkaCluster, setting: &str, script: Script) {
    let (prefix, start_ms) = (unique_name("diff"), now_ms());
    let mut judge = Side::new(&kafka.bootstrap(), &prefix, start_ms);
    let settings = [setting, &format!("node.id={}", judge.broker), "log.index.size.max.bytes=1048576"];
    let node = OdrazNode::start(ODRAZ, &settings.map(|setting| ["--set", setting]).concat());
    let mut ours = Side::new(&node.bootstrap(), &prefix, start_ms);
    script(&mut judge);
    script(&mut ours);
    assert_eq!(judge.steps.len(), ours.steps.len());
    let mut report = String::new();
    for ((label, expected), (_, actual)) in judge.steps.iter().zip(&ours.steps) {
        let is_deliberate = DELIBERATE.iter().any(|(start, _)| label.starts_with(start));
        match (expected == actual, is_deliberate) {
            (true, true) => report += &format!("{label}: no longer differs\n"),
            (false, false) => report += &format!("{label}\n{}", outline::difference(expected, actual)),
            _ => {}
        }
    }
    assert!(report.is_empty(), "\n{}", report.replace(&prefix, ""));
}
