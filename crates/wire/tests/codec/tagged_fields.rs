//! Tagged fields, which generated samples seldom fill, set by name in both codecs.

use std::fmt::Debug;

use kafka_protocol::messages as theirs;
use kafka_protocol::protocol::Encodable;
use odraz_wire::messages::{api_versions, fetch, produce};
use odraz_wire::{Records, Wire};

use crate::reference::reference_bytes;
use crate::samples::Format;

fn assert_same<T: Wire + Debug + PartialEq>(version: i16, ours: &T, theirs: &impl Encodable) {
    let format = Format { version, flexible: true };
    let bytes = reference_bytes(theirs, version);
    assert_eq!(format.encode(ours), bytes);
    assert_eq!(format.decode::<T>(&bytes).0.as_ref(), Ok(ours));
}

#[test]
fn fetch_requests_carry_theirs() {
    use theirs::fetch_request::{FetchPartition, ReplicaState};
    let ours = fetch::FetchRequest {
        cluster_id: Some("cluster".into()),
        replica_state: fetch::ReplicaState { replica_id: 1, replica_epoch: 2 },
        ..Default::default()
    };
    let reference = theirs::FetchRequest::default()
        .with_cluster_id(Some("cluster".into()))
        .with_replica_state(ReplicaState::default().with_replica_id(1.into()).with_replica_epoch(2));
    assert_same(17, &ours, &reference);
    let ours = fetch::FetchPartition { high_watermark: 3, ..Default::default() };
    assert_same(18, &ours, &FetchPartition::default().with_high_watermark(3));
}

#[test]
fn fetch_responses_carry_theirs() {
    use theirs::fetch_response::{EpochEndOffset, LeaderIdAndEpoch, NodeEndpoint, PartitionData, SnapshotId};
    let ours = fetch::PartitionData {
        diverging_epoch: fetch::EpochEndOffset { epoch: 1, end_offset: 2 },
        current_leader: fetch::LeaderIdAndEpoch { leader_id: 3, leader_epoch: 4 },
        snapshot_id: fetch::SnapshotId { end_offset: 5, epoch: 6 },
        records: Some(Records::default()),
        ..Default::default()
    };
    let reference = PartitionData::default()
        .with_diverging_epoch(EpochEndOffset::default().with_epoch(1).with_end_offset(2))
        .with_current_leader(LeaderIdAndEpoch::default().with_leader_id(3.into()).with_leader_epoch(4))
        .with_snapshot_id(SnapshotId::default().with_end_offset(5).with_epoch(6))
        .with_aborted_transactions(None);
    assert_same(12, &ours, &reference);

    let node = fetch::NodeEndpoint { node_id: 1, host: "host".into(), port: 2, rack: None };
    let ours = fetch::FetchResponse { node_endpoints: vec![node], ..Default::default() };
    let node = NodeEndpoint::default().with_node_id(1.into()).with_host("host".into()).with_port(2);
    assert_same(16, &ours, &theirs::FetchResponse::default().with_node_endpoints(vec![node]));
}

#[test]
fn produce_responses_carry_theirs() {
    use theirs::produce_response::{LeaderIdAndEpoch, PartitionProduceResponse};
    let current_leader = produce::LeaderIdAndEpoch { leader_id: 1, leader_epoch: 2 };
    let ours = produce::PartitionProduceResponse { current_leader, ..Default::default() };
    let current_leader = LeaderIdAndEpoch::default().with_leader_id(1.into()).with_leader_epoch(2);
    assert_same(10, &ours, &PartitionProduceResponse::default().with_current_leader(current_leader));
}

#[test]
fn api_versions_responses_carry_theirs() {
    use theirs::api_versions_response::{FinalizedFeatureKey, SupportedFeatureKey};
    let ours = api_versions::ApiVersionsResponse {
        supported_features: vec![api_versions::SupportedFeatureKey { max_version: 1, ..Default::default() }],
        finalized_features_epoch: 2,
        finalized_features: vec![api_versions::FinalizedFeatureKey {
            max_version_level: 3,
            ..Default::default()
        }],
        zk_migration_ready: true,
        ..Default::default()
    };
    let reference = theirs::ApiVersionsResponse::default()
        .with_supported_features(vec![SupportedFeatureKey::default().with_max_version(1)])
        .with_finalized_features_epoch(2)
        .with_finalized_features(vec![FinalizedFeatureKey::default().with_max_version_level(3)])
        .with_zk_migration_ready(true);
    assert_same(3, &ours, &reference);
}

#[test]
fn an_unknown_tag_is_passed_over() {
    let reference =
        theirs::FetchRequest::default().with_min_bytes(5).with_unknown_tagged_field(99, "new".into());
    let bytes = reference_bytes(&reference, 12);
    let expected = fetch::FetchRequest { min_bytes: 5, ..Default::default() };
    assert_eq!(Format { version: 12, flexible: true }.decode(&bytes), (Ok(expected), bytes.len()));
}
