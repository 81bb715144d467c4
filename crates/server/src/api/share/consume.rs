//! ShareFetch and ShareAcknowledge.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use odraz_coordinator::{Acknowledgement, Demand};
use odraz_metadata::{Image, PartitionId};
use odraz_wire::messages::share_acknowledge::{
    self as ack, ShareAcknowledgeRequest, ShareAcknowledgeResponse,
};
use odraz_wire::messages::share_fetch::{self as fetch, ShareFetchRequest, ShareFetchResponse};
use odraz_wire::{ApiError, ErrorCode, Records};
use tokio::time::{Instant, sleep_until};

use crate::api::metadata::reachable_brokers;
use crate::api::{Answer, Call};
use crate::share::{self, Acknowledgements, CLOSING_EPOCH, Deliveries, OPENING_EPOCH, Session};

const RECORD_LIMIT_MODE: i8 = 1;

/// Every partition that a request names. The two requests differ only in the names of their types.
macro_rules! acknowledgements {
    ($topics:expr) => {{
        let mut all = Acknowledgements::new();
        for topic in $topics {
            for partition in topic.partitions {
                let given = partition.acknowledgement_batches.into_iter().map(|batch| Acknowledgement {
                    first_offset: batch.first_offset,
                    last_offset: batch.last_offset,
                    types: batch.acknowledge_types,
                });
                let id = PartitionId { topic_id: topic.topic_id, index: partition.partition_index };
                all.entry(id).or_default().extend(given);
            }
        }
        all
    }};
}

/// Fills a response of `$api` with its partitions, and tells where those are led that have moved.
macro_rules! fill {
    ($response:ident, $api:ident::$topic:ident, $call:expr, $partitions:expr) => {
        let image = $call.node.view().image.clone();
        let mut has_moved = false;
        for (id, code, mut data) in $partitions {
            let (leader_id, leader_epoch) = new_leader(&image, id, code);
            has_moved |= leader_id >= 0;
            data.current_leader = $api::LeaderIdAndEpoch { leader_id, leader_epoch };
            match $response.responses.last_mut() {
                Some(last) if last.topic_id == id.topic_id => last.partitions.push(data),
                _ => $response.responses.push($api::$topic { topic_id: id.topic_id, partitions: vec![data] }),
            }
        }
        let brokers = reachable_brokers(&image, $call).filter(|_| has_moved);
        $response.node_endpoints.extend(brokers.map(|(broker, endpoint)| $api::NodeEndpoint {
            node_id: broker.id,
            host: endpoint.host.clone(),
            port: endpoint.port.into(),
            rack: broker.rack.clone(),
        }));
    };
}

fn new_leader(image: &Image, id: PartitionId, code: ErrorCode) -> (i32, i32) {
    let partition = image.partition(id).filter(|_| code == ErrorCode::NOT_LEADER_OR_FOLLOWER);
    partition.map_or((-1, -1), |partition| (partition.leader, partition.leader_epoch.0))
}

fn names<'a>(group: &'a Option<String>, member: &'a Option<String>) -> Result<(&'a str, &'a str), ApiError> {
    let names = group.as_deref().zip(member.as_deref());
    let names = names.filter(|(group, member)| !group.is_empty() && !member.is_empty());
    names.ok_or_else(|| ErrorCode::INVALID_REQUEST.because("the request needs a group ID and a member ID"))
}

fn fetch_session(call: &Call<'_>, request: &ShareFetchRequest) -> Result<Arc<Session>, ApiError> {
    let invalid = |fault: &str| Err(ErrorCode::INVALID_REQUEST.because(fault));
    let (group, member) = names(&request.group_id, &request.member_id)?;
    if !(0..=RECORD_LIMIT_MODE).contains(&request.share_acquire_mode) {
        return invalid("the acquire mode is unknown");
    }
    let amounts = [request.max_wait_ms, request.min_bytes, request.max_bytes, request.max_records];
    if request.is_renew_ack && amounts != [0; 4] {
        return invalid("a request that renews locks must ask for no records and no wait");
    }
    if request.share_session_epoch != OPENING_EPOCH {
        return call.node.shares.resume(group, member, request.share_session_epoch);
    }
    let mut partitions = request.topics.iter().flat_map(|topic| &topic.partitions);
    if partitions.any(|partition| !partition.acknowledgement_batches.is_empty()) {
        return invalid("the request that opens a session cannot acknowledge");
    }
    call.node.shares.open(call.node, group, member, &call.peer.lifeline)
}

pub async fn fetch(call: &Call<'_>, request: ShareFetchRequest) -> Answer<ShareFetchResponse> {
    let node = call.node;
    let wait =
        Duration::from_millis(request.max_wait_ms.max(0) as u64).min(node.settings.connections_max_idle);
    let deadline = Instant::now() + wait;
    let session = match fetch_session(call, &request) {
        Ok(session) => session,
        Err(ApiError { code, message }) => {
            // Clients try again at once.
            if code == ErrorCode::SHARE_SESSION_LIMIT_REACHED {
                sleep_until(deadline).await;
            }
            return ShareFetchResponse {
                error_code: code,
                error_message: Some(message),
                ..Default::default()
            }
            .into();
        }
    };
    let named = acknowledgements!(request.topics);
    let acknowledged = share::acknowledge(node, &session, &call.access, &named, request.is_renew_ack).await;
    let forgotten = request.forgotten_topics_data.iter().flat_map(|topic| {
        topic.partitions.iter().map(|&index| PartitionId { topic_id: topic.topic_id, index })
    });
    let added = session.update(node, named.keys().copied(), &forgotten.collect());
    let mut deliveries = Deliveries::new();
    if request.share_session_epoch == CLOSING_EPOCH {
        session.close(node);
    } else if !request.is_renew_ack {
        share::confirm(node, &session, &call.access, &added).await;
        let demand = Demand {
            member: session.member.clone(),
            max_records: request.max_records.into(),
            is_strict: request.share_acquire_mode == RECORD_LIMIT_MODE,
        };
        let max_bytes = request.max_bytes.min(node.settings.fetch_max_bytes).max(0) as usize;
        deliveries = share::fetch(node, &session, &call.access, &demand, max_bytes, deadline).await;
    }
    fetch_answer(call, &session, acknowledged, deliveries)
}

fn fetch_answer(
    call: &Call<'_>,
    session: &Session,
    acknowledged: Vec<(PartitionId, Result<(), ApiError>)>,
    deliveries: Deliveries,
) -> Answer<ShareFetchResponse> {
    let bare = |id: PartitionId| fetch::PartitionData {
        partition_index: id.index,
        records: Some(Records::default()),
        ..Default::default()
    };
    let (mut partitions, mut stored) = (BTreeMap::new(), Vec::new());
    for (id, result) in acknowledged {
        let (acknowledge_error_code, acknowledge_error_message) = ApiError::fields(&result);
        partitions.insert(
            id,
            fetch::PartitionData { acknowledge_error_code, acknowledge_error_message, ..bare(id) },
        );
    }
    for (id, result) in deliveries {
        let data = partitions.entry(id).or_insert_with(|| bare(id));
        match result {
            Ok(delivery) => {
                data.records = Some(Records::External { token: stored.len(), len: delivery.size_bytes() });
                data.acquired_records = delivery.acquired;
                stored.push(delivery.batches);
            }
            Err(code) => data.error_code = code,
        }
    }
    let acquisition_lock_timeout_ms = session.settings(call.node).lock_duration_ms;
    let mut response = ShareFetchResponse { acquisition_lock_timeout_ms, ..Default::default() };
    let partitions = partitions.into_iter().map(|(id, data)| (id, data.error_code, data));
    fill!(response, fetch::ShareFetchableTopicResponse, call, partitions);
    Answer::Now(response, stored)
}

pub async fn acknowledge(call: &Call<'_>, request: ShareAcknowledgeRequest) -> ShareAcknowledgeResponse {
    let (node, epoch) = (call.node, request.share_session_epoch);
    let session = names(&request.group_id, &request.member_id).and_then(|(group, member)| match epoch {
        OPENING_EPOCH => Err(ErrorCode::INVALID_SHARE_SESSION_EPOCH.because("only a fetch opens a session")),
        _ => node.shares.resume(group, member, epoch),
    });
    let session = match session {
        Ok(session) => session,
        Err(ApiError { code, message }) => {
            return ShareAcknowledgeResponse {
                error_code: code,
                error_message: Some(message),
                ..Default::default()
            };
        }
    };
    let named = acknowledgements!(request.topics);
    let acknowledged = share::acknowledge(node, &session, &call.access, &named, request.is_renew_ack).await;
    if epoch == CLOSING_EPOCH {
        session.close(node);
    }
    let acquisition_lock_timeout_ms = session.settings(node).lock_duration_ms;
    let mut response = ShareAcknowledgeResponse { acquisition_lock_timeout_ms, ..Default::default() };
    let partitions = acknowledged.into_iter().map(|(id, result)| {
        let (error_code, error_message) = ApiError::fields(&result);
        (
            id,
            error_code,
            ack::PartitionData { partition_index: id.index, error_code, error_message, ..Default::default() },
        )
    });
    fill!(response, ack::ShareAcknowledgeTopicResponse, call, partitions);
    response
}
