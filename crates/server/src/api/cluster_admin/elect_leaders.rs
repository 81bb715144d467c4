//! ElectLeaders.

use odraz_metadata::elections::{Rules, edit_partition, elect_preferred, elect_unclean};
use odraz_metadata::{Draft, Image, PartitionRecord};
use odraz_wire::messages::elect_leaders::*;
use odraz_wire::{ApiError, ErrorCode};

use super::{no_such_partition, partition_id};
use crate::api::Call;

const PREFERRED: i8 = 0;
const UNCLEAN: i8 = 1;

type Election = fn(&mut PartitionRecord, &Rules<'_>) -> Result<(), ApiError>;

pub async fn handle(call: &Call<'_>, request: ElectLeadersRequest) -> ElectLeadersResponse {
    let named = request.topic_partitions.as_deref();
    let decide = |draft: &mut Draft| {
        let election: Election = match request.election_type {
            PREFERRED => elect_preferred,
            UNCLEAN => elect_unclean,
            _ => {
                return Err(ErrorCode::INVALID_REQUEST.because("an election is preferred (0) or unclean (1)"));
            }
        };
        Ok(match named {
            Some(topics) => results(topics, |topic, index| elect(draft, topic, index, election)),
            None => elect_everywhere(draft, election),
        })
    };
    let (error_code, replica_election_results) = match call.node.update(decide).await {
        Ok(results) => (ErrorCode::NONE, results),
        Err(error) => (error.code, results(named.unwrap_or_default(), |_, _| Err(error.clone()))),
    };
    ElectLeadersResponse { error_code, replica_election_results, ..Default::default() }
}

fn elect(draft: &mut Draft, topic: &str, index: i32, election: Election) -> Result<(), ApiError> {
    let id = partition_id(draft.image(), topic, index)?;
    edit_partition(draft, id, election).ok_or_else(no_such_partition)?
}

/// As in Kafka, the partitions that needed no election are left out.
fn elect_everywhere(draft: &mut Draft, election: Election) -> Vec<ReplicaElectionResult> {
    let mut topics =
        results(&all_partitions(draft.image()), |topic, index| elect(draft, topic, index, election));
    for topic in &mut topics {
        topic.partition_result.retain(|result| result.error_code != ErrorCode::ELECTION_NOT_NEEDED);
    }
    topics
}

fn all_partitions(image: &Image) -> Vec<TopicPartitions> {
    let topics = image.topics_by_name().map(|topic| TopicPartitions {
        topic: topic.name().to_owned(),
        partitions: topic.partitions.iter().map(|partition| partition.index).collect(),
    });
    topics.collect()
}

fn results(
    topics: &[TopicPartitions],
    mut result_of: impl FnMut(&str, i32) -> Result<(), ApiError>,
) -> Vec<ReplicaElectionResult> {
    let topics = topics.iter().map(|TopicPartitions { topic, partitions }| {
        let partitions = partitions.iter().map(|&partition_id| {
            let (error_code, error_message) = ApiError::fields(&result_of(topic, partition_id));
            PartitionResult { partition_id, error_code, error_message }
        });
        ReplicaElectionResult { topic: topic.clone(), partition_result: partitions.collect() }
    });
    topics.collect()
}
