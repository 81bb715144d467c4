//! How many bytes the source's partitions take.

use std::collections::BTreeMap;

use futures_util::future::join_all;
use odraz_wire::ErrorCode;
use odraz_wire::messages::describe_log_dirs::{DescribableLogDirTopic, DescribeLogDirsRequest};

use crate::mirror::Source;

/// By topic and partition.
pub type Sizes = BTreeMap<(String, i32), i64>;

/// That of each partition's largest replica. One whose brokers are all silent is left out.
pub async fn source_sizes(source: &Source, partitions: &[(String, i32)]) -> Result<Sizes, String> {
    let topics = partitions.chunk_by(|a, b| a.0 == b.0).map(|group| DescribableLogDirTopic {
        topic: group[0].0.clone(),
        partitions: group.iter().map(|(_, index)| *index).collect(),
    });
    let request = &DescribeLogDirsRequest { topics: Some(topics.collect()) };
    let ask = |id| source.cluster.call_broker(id, move |_| request.clone());
    let (mut sizes, mut failure) = (Sizes::new(), None);
    for answer in join_all(source.cluster.brokers().into_keys().map(ask)).await {
        match answer {
            // Before release 3.2, Kafka refuses by listing no folder.
            Ok(response)
                if response.error_code == ErrorCode::CLUSTER_AUTHORIZATION_FAILED
                    || (response.results.is_empty() && !response.error_code.is_error()) =>
            {
                let advice = "grant the mirror's principal DESCRIBE on the cluster";
                failure = Some(format!("the source refuses to describe its log folders; {advice}"));
            }
            Ok(response) if response.error_code.is_error() => {
                failure = Some(format!("the source answered {}", response.error_code));
            }
            Ok(response) => {
                for topic in response.results.into_iter().flat_map(|folder| folder.topics) {
                    for found in topic.partitions {
                        let size = sizes.entry((topic.name.clone(), found.partition_index)).or_default();
                        *size = found.partition_size.max(*size);
                    }
                }
            }
            Err(error) => failure = Some(error.to_string()),
        }
    }
    failure.filter(|_| sizes.is_empty()).map_or(Ok(sizes), Err)
}
