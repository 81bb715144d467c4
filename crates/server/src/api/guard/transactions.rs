//! Producer IDs and transactions.

use odraz_metadata::topics::is_internal;
use odraz_wire::messages::*;

use super::prelude::*;
use super::refusal;
use crate::api::transactions::offsets::FIRST_VERSION_WITH_IDS;
use crate::replicas::TopicRef;

whole! {
    EndTxnRequest: WRITE on |request| Resource::transaction(&request.transactional_id);
}

/// The right to write in the transaction, and to read as the group whose offsets it commits.
fn may_commit(call: &Call<'_>, transactional_id: &str, group: &str) -> Result<(), ApiError> {
    call.access.require(Operation::WRITE, Resource::transaction(transactional_id))?;
    call.access.require(Operation::READ, Resource::group(group))
}

impl Guard for InitProducerIdRequest {
    fn screen(&mut self, call: &Call<'_>) -> Verdict<Self::Response> {
        let checked = match &self.transactional_id {
            Some(id) => call.access.require(Operation::WRITE, Resource::transaction(id)),
            None if call.access.allows_on_some_topic(Operation::WRITE) => Ok(()),
            None => call.access.require(Operation::IDEMPOTENT_WRITE, Resource::CLUSTER),
        };
        Verdict::unless(checked, |error| InitProducerIdResponse {
            producer_epoch: -1,
            ..refusal!(InitProducerIdResponse, error)
        })
    }
}

impl Guard for AddOffsetsToTxnRequest {
    fn screen(&mut self, call: &Call<'_>) -> Verdict<Self::Response> {
        let checked = may_commit(call, &self.transactional_id, &self.group_id);
        Verdict::unless(checked, |error| refusal!(AddOffsetsToTxnResponse, error))
    }
}

/// All partitions are added, or none.
impl Guard for AddPartitionsToTxnRequest {
    fn screen(&mut self, call: &Call<'_>) -> Verdict<Self::Response> {
        use add_partitions_to_txn::*;
        let may_add =
            call.access.require(Operation::WRITE, Resource::transaction(&self.v3_and_below_transactional_id));
        let check = |topic: &AddPartitionsToTxnTopic| match &may_add {
            Err(error) => Err(error.code),
            Ok(()) if is_internal(&topic.name) => Err(ErrorCode::TOPIC_AUTHORIZATION_FAILED),
            Ok(()) => call
                .access
                .require(Operation::WRITE, Resource::topic(&topic.name))
                .map_err(|error| error.code),
        };
        let checks: Vec<_> = self.v3_and_below_topics.iter().map(check).collect();
        if may_add.is_ok() && checks.iter().all(Result::is_ok) {
            return Verdict::Pass;
        }
        let view = call.node.view();
        let results = self.v3_and_below_topics.iter().zip(checks).map(|(topic, checked)| {
            let result = |&partition_index: &i32| {
                let found = view.image.topic(&topic.name).and_then(|topic| topic.partition(partition_index));
                let otherwise = if found.is_some() {
                    ErrorCode::OPERATION_NOT_ATTEMPTED
                } else {
                    ErrorCode::UNKNOWN_TOPIC_OR_PARTITION
                };
                AddPartitionsToTxnPartitionResult {
                    partition_index,
                    partition_error_code: checked.err().unwrap_or(otherwise),
                }
            };
            AddPartitionsToTxnTopicResult {
                name: topic.name.clone(),
                results_by_partition: topic.partitions.iter().map(result).collect(),
            }
        });
        Verdict::Refuse(AddPartitionsToTxnResponse {
            results_by_topic_v3_and_below: results.collect(),
            ..Default::default()
        })
    }
}

impl Guard for TxnOffsetCommitRequest {
    fn screen(&mut self, call: &Call<'_>) -> Verdict<Self::Response> {
        use txn_offset_commit::*;
        let may_commit = may_commit(call, &self.transactional_id, &self.group_id);
        let by_id = call.version >= FIRST_VERSION_WITH_IDS;
        let topics = take_denied(
            &mut self.topics,
            |topic| {
                may_commit.clone()?;
                call.access.require_topic(Operation::READ, TopicRef::new(by_id, &topic.name, topic.topic_id))
            },
            |topic, error| {
                let partitions = topic.partitions.iter().map(|wanted| TxnOffsetCommitResponsePartition {
                    partition_index: wanted.partition_index,
                    error_code: error.code,
                });
                TxnOffsetCommitResponseTopic {
                    partitions: partitions.collect(),
                    name: topic.name,
                    topic_id: topic.topic_id,
                }
            },
        );
        if self.topics.is_empty() {
            return Verdict::Refuse(TxnOffsetCommitResponse { topics, ..Default::default() });
        }
        Verdict::amend(|response: &mut Self::Response, _| response.topics.extend(topics))
    }
}

impl Guard for WriteTxnMarkersRequest {
    fn screen(&mut self, call: &Call<'_>) -> Verdict<Self::Response> {
        use write_txn_markers::*;
        if call.access.allows(Operation::CLUSTER_ACTION, Resource::CLUSTER) {
            return Verdict::Pass;
        }
        Verdict::unless(super::cluster::may_alter(call), |error| {
            let partition = |&partition_index: &i32| WritableTxnMarkerPartitionResult {
                partition_index,
                error_code: error.code,
            };
            let topic = |topic: &WritableTxnMarkerTopic| WritableTxnMarkerTopicResult {
                name: topic.name.clone(),
                partitions: topic.partition_indexes.iter().map(partition).collect(),
            };
            let markers = self.markers.iter().map(|marker| WritableTxnMarkerResult {
                producer_id: marker.producer_id,
                topics: marker.topics.iter().map(topic).collect(),
            });
            WriteTxnMarkersResponse { markers: markers.collect() }
        })
    }
}

impl Guard for ListTransactionsRequest {
    fn screen(&mut self, _: &Call<'_>) -> Verdict<Self::Response> {
        Verdict::amend(|response: &mut Self::Response, access| {
            (response.transaction_states).retain(|state| {
                access.allows(Operation::DESCRIBE, Resource::transaction(&state.transactional_id))
            });
        })
    }
}

impl Guard for DescribeTransactionsRequest {
    fn screen(&mut self, call: &Call<'_>) -> Verdict<Self::Response> {
        use describe_transactions::TransactionState as State;
        let denied = take_denied(
            &mut self.transactional_ids,
            |id| call.access.require(Operation::DESCRIBE, Resource::transaction(id)),
            |transactional_id, error| State { transactional_id, ..refusal!(State, error) },
        );
        Verdict::amend(|response: &mut Self::Response, access| {
            for state in &mut response.transaction_states {
                state
                    .topics
                    .retain(|topic| access.allows(Operation::DESCRIBE, Resource::topic(&topic.topic)));
            }
            response.transaction_states.extend(denied);
        })
    }
}
