//! The mirror RPCs that only read.

use odraz_metadata::mirrors::parse_patterns;
use odraz_metadata::{Image, Mirror, Topic};
use odraz_wire::acl::Operation;
use odraz_wire::mirror::*;
use odraz_wire::{ApiError, ErrorCode};

use super::Call;
use crate::access::Resource;
use crate::cluster::rpc::ReadNodeMirrorState;
use crate::mirror::{self, Gathered};

/// CREATE, DELETE, ALTER, DESCRIBE and the two config operations, as a bit set.
const MIRROR_OPERATIONS: i32 = 0b1101_1110_0000;

fn passes(filter: &Option<Vec<String>>, value: &str) -> bool {
    filter.as_ref().is_none_or(|allowed| allowed.iter().any(|item| item == value))
}

fn bootstrap(mirror: &Mirror) -> String {
    mirror.record.configs.0.get("bootstrap.servers").cloned().unwrap_or_default()
}

pub async fn list(call: &Call<'_>, request: ListClusterMirrorsRequest) -> ListClusterMirrorsResponse {
    if !request.traced_topics.is_empty() && !call.node.catch_up().await {
        return ListClusterMirrorsResponse { error_code: ErrorCode::REQUEST_TIMED_OUT, ..Default::default() };
    }
    let image = &call.node.view().image;
    let mirrors = image.mirrors.iter().filter(|(name, _)| passes(&request.mirror_name_filter, name)).map(
        |(name, mirror)| {
            let in_state = |topic: &Topic| {
                topic
                    .record
                    .link
                    .as_ref()
                    .is_some_and(|link| passes(&request.desired_state_filter, link.desired.name()))
            };
            let upstream = |topic: &Topic| {
                Some(TopicUpstream {
                    topic_name: topic.name().to_owned(),
                    cluster_ids: topic.active_link()?.upstream_cluster_ids.clone(),
                })
            };
            ListedMirror {
                mirror_name: name.clone(),
                source_bootstrap: bootstrap(mirror),
                source_cluster_id: mirror.record.source_cluster_id.clone().unwrap_or_default(),
                topic_names: image
                    .topics_of(name)
                    .filter(|topic| in_state(topic))
                    .map(|topic| topic.name().to_owned())
                    .collect(),
                upstreams: image.topics_of(name).filter_map(|topic| upstream(topic)).collect(),
            }
        },
    );
    let mirrors =
        mirrors.filter(|mirror| passes(&request.source_cluster_id_filter, &mirror.source_cluster_id));
    let mut mirrors: Vec<_> = mirrors.collect();
    let may_see = |name: &str| call.access.allows(Operation::DESCRIBE, Resource::mirror(name));
    let visible: Vec<_> = mirrors.iter_mut().filter(|mirror| may_see(&mirror.mirror_name)).collect();
    mirror::trace_upstreams(call.node, visible, &request).await;
    ListClusterMirrorsResponse { mirrors, ..Default::default() }
}

pub async fn describe(
    call: &Call<'_>,
    request: DescribeClusterMirrorsRequest,
) -> DescribeClusterMirrorsResponse {
    let view = call.node.view();
    let mut names =
        request.mirror_names.clone().unwrap_or_else(|| view.image.mirrors.keys().cloned().collect());
    names.sort();
    names.dedup();
    let mut mirrors = Vec::new();
    for mirror_name in names {
        let (error_code, error_message) = ApiError::fields(&view.image.mirror(&mirror_name));
        let mut described = DescribedMirror {
            error_code,
            error_message,
            mirror_name: mirror_name.clone(),
            ..Default::default()
        };
        if let Ok(mirror) = view.image.mirror(&mirror_name) {
            // A cluster that names itself looks up where its copies here ended, which needs no other node.
            let asked = ReadNodeMirrorState { mirror_name: mirror_name.clone(), ..Default::default() };
            let gathered = match request.cluster_id {
                Some(_) if !request.include_mirror_offset => None,
                _ => Some(mirror::gather(call.node, asked).await),
            };
            described.source_bootstrap = Some(bootstrap(mirror));
            described.source_cluster_id = mirror.record.source_cluster_id.clone();
            described.authorized_operations =
                if request.include_authorized_operations { MIRROR_OPERATIONS } else { i32::MIN };
            described.topics = view
                .image
                .topics_of(&mirror_name)
                .filter_map(|topic| describe_topic(&view.image, gathered.as_ref(), topic, &request))
                .collect();
            described.syncs = gathered.unwrap_or_default().syncs.into_values().collect();
        }
        mirrors.push(described);
    }
    DescribeClusterMirrorsResponse { mirrors, ..Default::default() }
}

fn describe_topic(
    image: &Image,
    gathered: Option<&Gathered>,
    topic: &Topic,
    request: &DescribeClusterMirrorsRequest,
) -> Option<DescribedTopic> {
    let wanted = match &request.topics {
        Some(filters) => filters.iter().find(|filter| filter.topic_name == topic.name())?.partitions.as_ref(),
        None => None,
    };
    let partitions = topic
        .partitions
        .iter()
        .filter(|partition| partition.progress.is_some() || topic.was_written_back())
        .filter(|partition| wanted.is_none_or(|indexes| indexes.contains(&partition.index)));
    let partitions = partitions
        .map(|partition| {
            let mut status =
                gathered.map_or_else(|| mirror::stored_status(image, partition), |it| it.status(partition));
            // Until the cut, the log's end says nothing about how much is copied.
            if partition.alignment().is_some() || partition.owed_cut(partition.leader).is_some() {
                (status.destination_offset, status.lag_ms, status.lag_bytes) = (-1, -1, -1);
            }
            status
        })
        .collect();
    Some(DescribedTopic { topic_name: topic.name().to_owned(), partitions })
}

pub async fn read_source_offsets(
    call: &Call<'_>,
    request: ReadSourceOffsetsRequest,
) -> ReadSourceOffsetsResponse {
    let ends = async {
        let chosen = request.topic_patterns.as_deref().map(parse_patterns).transpose()?;
        mirror::source_ends(call.node, &request.mirror_name, chosen.as_ref()).await
    };
    let ends = ends.await;
    let (error_code, error_message) = ApiError::fields(&ends);
    ReadSourceOffsetsResponse {
        error_code,
        error_message,
        partitions: ends.unwrap_or_default(),
        ..Default::default()
    }
}
