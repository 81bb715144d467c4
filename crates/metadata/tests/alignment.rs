use odraz_metadata::cluster::FEATURE_LEVEL;
use odraz_metadata::config_changes::{Others, alter_topic};
use odraz_metadata::mirror_topics::{Beginning, EARLIEST, SourceTopic};
use odraz_metadata::*;
use odraz_wire::messages::incremental_alter_configs::AlterableConfig;
use odraz_wire::{ApiError, ErrorCode, Uuid};

const ID: Uuid = Uuid([1; 16]);

fn retention(value: &str) -> Configs {
    Configs([("retention.ms".to_owned(), value.to_owned())].into())
}

/// One broker, with a writable topic of two partitions.
fn cluster(max_feature_level: i16) -> Draft {
    let mut draft = Draft::new(&Image::default());
    draft.put(Record::Broker(BrokerRecord { id: 1, max_feature_level, ..Default::default() }));
    let topic = TopicRecord { id: ID, name: "t".into(), configs: retention("-1"), ..Default::default() };
    topics::add_topic(&mut draft, topic).unwrap();
    topics::add_partitions(&mut draft, ID, vec![vec![1]; 2], |_| {});
    draft
}

fn topic(draft: &Draft) -> Topic {
    Topic::clone(&draft.image().topics[&ID])
}

fn start(draft: &mut Draft, id: Uuid, partitions: usize) -> Result<bool, ApiError> {
    let (leader_epochs, upstream_cluster_ids) = (vec![SourceEpoch(1010); partitions], vec!["other".into()]);
    let source = SourceTopic { name: "t".into(), id, leader_epochs, upstream_cluster_ids };
    let beginning = Beginning { start_timestamp: EARLIEST, replication_factor: 1, now_ms: 0 };
    let local = topic(draft);
    alignment::start(draft, "back", &local, &source, &retention("5").0, beginning, true)
}

#[test]
fn a_failover_before_the_cut_takes_the_start_back_with_its_configs() {
    let mut draft = cluster(FEATURE_LEVEL);
    assert_eq!(start(&mut draft, ID, 2), Ok(true));
    let started = topic(&draft);
    assert_eq!(started.record.configs, retention("5"));
    assert!(started.partitions.iter().all(|it| it.is_read_only() && it.leader_epoch > LocalEpoch(1010)));

    failover::stop(&mut draft, &started).unwrap();
    let stopped = topic(&draft);
    assert_eq!(stopped.record.configs, retention("-1"));
    assert!(stopped.partitions.iter().all(|it| !it.is_read_only() && it.owed_cuts.is_empty()));
}

#[test]
fn a_start_that_cannot_work_changes_nothing() {
    for (level, id, partitions, code) in [
        (FEATURE_LEVEL, Uuid([2; 16]), 2, ErrorCode::INCONSISTENT_TOPIC_ID),
        (FEATURE_LEVEL, ID, 1, ErrorCode::INVALID_PARTITIONS),
        (1, ID, 2, ErrorCode::UNSUPPORTED_VERSION),
    ] {
        let mut draft = Draft::new(cluster(level).image());
        assert_eq!(start(&mut draft, id, partitions).map_err(|error| error.code), Err(code));
        assert!(draft.into_command().is_empty());
    }
}

#[test]
fn a_minimum_of_mirrors_needs_every_broker_to_honour_it() {
    let set = |level, value: &str| {
        let config = AlterableConfig {
            name: "min.insync.mirrors".into(),
            value: Some(value.into()),
            ..Default::default()
        };
        alter_topic(&mut cluster(level), "t", &[config], Others::Keep).is_ok()
    };
    assert_eq!([set(1, "0"), set(1, "1"), set(FEATURE_LEVEL, "1")], [true, false, true]);
}
