//! Produce. Batches are queued for their logs in request order, and the reply waits for what `acks` asks.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::join_all;
use odraz_log::Log;
use odraz_metadata::topics::is_internal;
use odraz_metadata::{LocalEpoch, MirrorState};
use odraz_records::BatchHeader;
use odraz_replica::admission::{Admitted, Refusal, check_framing};
use odraz_replica::check_sequence;
use odraz_wire::acl::Operation;
use odraz_wire::messages::produce::*;
use odraz_wire::{ApiError, ErrorCode, Records};

use super::metadata::reachable_brokers;
use super::transactions::writes::{check_cleared, check_first_sequence, check_transaction, clear_batches};
use super::{Answer, Call};
use crate::append::{append_as_leader, committed, is_flush_due, synced};
use crate::node::Node;
use crate::replicas::{Replica, Role, TopicRef, View, WriteError};

const FIRST_VERSION_WITH_IDS: i16 = 13;
const ACKS_ALL: i16 = -1;
/// Kafka's other refusals of a well-framed batch say where the log starts.
const WITHOUT_LOG_START: [ErrorCode; 5] = [
    ErrorCode::CORRUPT_MESSAGE,
    ErrorCode::MESSAGE_TOO_LARGE,
    ErrorCode::RECORD_LIST_TOO_LARGE,
    ErrorCode::NOT_LEADER_OR_FOLLOWER,
    ErrorCode::KAFKA_STORAGE_ERROR,
];

/// The refusals that a log which lacks a producer's latest batches could give wrongly.
const FROM_PRODUCER_STATE: [ErrorCode; 2] =
    [ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER, ErrorCode::INVALID_TXN_STATE];

/// Where a batch is in its log.
struct Written {
    replica: Arc<Replica>,
    epoch: LocalEpoch,
    first_offset: i64,
    end_offset: i64,
    append_time_ms: i64,
}

pub async fn handle(call: &Call<'_>, request: ProduceRequest) -> Answer<ProduceResponse> {
    // Producers drop what a mirror refuses, so this node must not have missed its failover.
    let may_refuse = !names_mirror_topic(call, &request) || call.node.catch_up().await;
    let (node, view, version) = (call.node.clone(), call.node.view(), call.version);
    let ProduceRequest { acks, timeout_ms, topic_data, transactional_id } = request;
    let mut may_transact = check_transaction(call, transactional_id.as_deref(), &topic_data);
    let (mut response, mut jobs) = (ProduceResponse::default(), Vec::new());
    for TopicProduceData { name, topic_id, partition_data } in topic_data {
        let topic = TopicRef::new(version >= FIRST_VERSION_WITH_IDS, &name, topic_id);
        let mut may_write =
            take_message(&mut may_transact).and_then(|()| call.access.require_topic(Operation::WRITE, topic));
        let mut partition_responses = Vec::new();
        for PartitionProduceData { index, records } in partition_data {
            let (mut reply, bytes) =
                (PartitionProduceResponse { index, ..Default::default() }, Records::bytes(records));
            match take_message(&mut may_write)
                .and_then(|()| destination(call, &view, topic, index, acks, &bytes))
            {
                Ok(replica) => jobs.push((replica.lane, (replica.clone(), bytes))),
                Err(error) if error.code == ErrorCode::POLICY_VIOLATION && !may_refuse => {
                    refuse(&mut reply, ErrorCode::NOT_LEADER_OR_FOLLOWER.because(error.message).into());
                }
                Err(error) => {
                    refuse(&mut reply, error.into());
                    point_to_leader(call, &view, topic, &mut reply, &mut response.node_endpoints);
                }
            }
            partition_responses.push(reply);
        }
        response.responses.push(TopicProduceResponse { name, topic_id, partition_responses });
    }
    if let Some(id) = &transactional_id {
        // The connection's next request waits meanwhile, which keeps the batches in order.
        let batches: Vec<_> = jobs.iter().map(|(_, (replica, bytes))| (replica, &bytes[..])).collect();
        let mut refusals = clear_batches(call, id, &batches).await;
        let mut open = replies(&mut response).filter(|reply| !reply.error_code.is_error()).enumerate();
        jobs.retain(|_| {
            open.next()
                .and_then(|(position, reply)| {
                    refusals.remove(&position).map(|error| refuse(reply, error.into()))
                })
                .is_none()
        });
    }
    let now_ms = node.env.wall_ms();
    let terms: Vec<_> = jobs
        .iter()
        .map(|(_, (replica, _))| (replica.clone(), replica.role().partition.leader_epoch))
        .collect();
    let there = node.clone();
    let writes = node.workers.each_in_order(jobs, move |(replica, bytes): (Arc<Replica>, Bytes)| {
        let admitted = there.decompression.admit(&bytes, &replica.role().rules.settings, now_ms)?;
        write(replica, admitted, version, now_ms)
    });
    Answer::Later(Box::pin(async move {
        let timeout = Duration::from_millis(timeout_ms.max(0) as u64);
        let mut results =
            join_all(writes.await.into_iter().map(|written| acknowledge(&node, written, acks, timeout)))
                .await;
        withdraw_stale_refusals(&node, &terms, &mut results).await;
        let open = replies(&mut response).filter(|reply| !reply.error_code.is_error());
        for ((reply, result), (replica, _)) in open.zip(results).zip(terms) {
            match result {
                Ok(written) => {
                    (reply.base_offset, reply.log_append_time_ms) =
                        (written.first_offset, written.append_time_ms);
                }
                Err(refusal) => refuse(reply, refusal),
            }
            if !WITHOUT_LOG_START.contains(&reply.error_code) {
                reply.log_start_offset = replica.reader.offsets().start;
            }
        }
        match acks {
            0 if replies(&mut response).any(|reply| reply.error_code.is_error()) => Answer::Hangup,
            0 => Answer::Nothing,
            _ => response.into(),
        }
    }))
}

fn names_mirror_topic(call: &Call<'_>, request: &ProduceRequest) -> bool {
    let (view, by_id) = (call.node.view(), call.version >= FIRST_VERSION_WITH_IDS);
    let topics =
        request.topic_data.iter().map(|data| view.topic(TopicRef::new(by_id, &data.name, data.topic_id)));
    topics.flatten().any(|topic| topic.active_link().is_some() || topic.record.fence.refusal("").is_some())
}

/// A producer that is told that its sequence is wrong starts a new epoch, and may then double a batch. Only a
/// node that still leads may say so.
async fn withdraw_stale_refusals(
    node: &Node,
    terms: &[(Arc<Replica>, LocalEpoch)],
    results: &mut [Result<Written, Refusal>],
) {
    let mut is_current = None;
    for ((replica, epoch), result) in terms.iter().zip(results) {
        if result.as_ref().is_err_and(|refusal| FROM_PRODUCER_STATE.contains(&refusal.error.code)) {
            if is_current.is_none() {
                is_current = Some(node.catch_up().await);
            }
            if is_current == Some(false) || replica.role().partition.leader_epoch != *epoch {
                *result = Err(ApiError::from(ErrorCode::NOT_LEADER_OR_FOLLOWER).into());
            }
        }
    }
}

fn replies(response: &mut ProduceResponse) -> impl Iterator<Item = &mut PartitionProduceResponse> {
    response.responses.iter_mut().flat_map(|topic| &mut topic.partition_responses)
}

fn refuse(reply: &mut PartitionProduceResponse, Refusal { error, records }: Refusal) {
    (reply.error_code, reply.error_message, reply.base_offset) =
        (error.code, Some(error.message).filter(|text| !text.is_empty()), -1);
    let record_error = |(batch_index, fault)| BatchIndexAndErrorMessage {
        batch_index,
        batch_index_error_message: Some(fault),
    };
    reply.record_errors = records.into_iter().map(record_error).collect();
}

/// Saves a client whose leader has moved a round of metadata.
fn point_to_leader(
    call: &Call<'_>,
    view: &View,
    topic: TopicRef<'_>,
    reply: &mut PartitionProduceResponse,
    endpoints: &mut Vec<NodeEndpoint>,
) {
    let partition = view.topic(topic).ok().and_then(|topic| topic.partition(reply.index));
    let Some(partition) = partition.filter(|_| reply.error_code == ErrorCode::NOT_LEADER_OR_FOLLOWER) else {
        return;
    };
    let Some((broker, endpoint)) =
        reachable_brokers(&view.image, call).find(|(broker, _)| broker.id == partition.leader)
    else {
        return;
    };
    reply.current_leader = LeaderIdAndEpoch { leader_id: broker.id, leader_epoch: partition.leader_epoch.0 };
    if !endpoints.iter().any(|known| known.node_id == broker.id) {
        endpoints.push(NodeEndpoint {
            node_id: broker.id,
            host: endpoint.host.clone(),
            port: endpoint.port.into(),
            rack: broker.rack.clone(),
        });
    }
}

/// A copy of the outcome, of which only the first has the words. A request can name a million partitions.
fn take_message(outcome: &mut Result<(), ApiError>) -> Result<(), ApiError> {
    outcome.as_mut().copied().map_err(|error| error.code.because(std::mem::take(&mut error.message)))
}

/// The replica to write to, if it takes this write now.
fn destination<'a>(
    call: &Call<'_>,
    view: &'a View,
    topic: TopicRef<'_>,
    index: i32,
    acks: i16,
    bytes: &[u8],
) -> Result<&'a Arc<Replica>, ApiError> {
    let replica = view.leader(topic, index, -1)?;
    if !(ACKS_ALL..=1).contains(&acks) {
        return Err(ErrorCode::INVALID_REQUIRED_ACKS.because("acks must be 0, 1 or all"));
    }
    if is_internal(&replica.topic) {
        return Err(ErrorCode::INVALID_TOPIC_EXCEPTION
            .because(format!("{} holds the cluster's own state", replica.topic)));
    }
    let role = replica.role();
    match role.partition.mirror_state() {
        None | Some(MirrorState::Stopped) if acks == ACKS_ALL && role.is_under_min_isr() => {
            BatchHeader::parse(bytes).iter().for_each(|header| replica.postponed.lock().note(header));
            let (in_sync, needed) = (role.partition.isr.len(), role.min_isr);
            Err(ErrorCode::NOT_ENOUGH_REPLICAS.because(format!(
                "{in_sync} replica(s) are in sync, and min.insync.replicas asks for {needed}"
            )))
        }
        None | Some(MirrorState::Stopped) if acks == ACKS_ALL && role.is_under_min_mirrors() => {
            BatchHeader::parse(bytes).iter().for_each(|header| replica.postponed.lock().note(header));
            let (in_sync, needed) = (role.insync_mirrors().len(), role.min_mirrors());
            Err(ErrorCode::NOT_ENOUGH_REPLICAS.because(format!(
                "{in_sync} mirror(s) are in sync, and min.insync.mirrors asks for {needed}; see `odraz cluster status`"
            )))
        }
        None | Some(MirrorState::Stopped) => check_framing(bytes, call.version).map(|()| replica),
        // Clients retry this code, and so wait the failover out.
        Some(MirrorState::Stopping) => {
            BatchHeader::parse(bytes).iter().for_each(|header| replica.postponed.lock().note(header));
            Err(ErrorCode::NOT_ENOUGH_REPLICAS
                .because("the partition is being failed over, and takes writes in a moment"))
        }
        Some(_) => Err(refuse_read_only(call, replica, &role)),
    }
}

fn refuse_read_only(call: &Call<'_>, replica: &Replica, role: &Role) -> ApiError {
    let (topic, mirror) = (&replica.topic, role.rules.mirror.as_deref().unwrap_or_default());
    let message = format!(
        "{topic} is read-only while mirror {mirror} copies it; write to the source, or make it writable with \
         `odraz mirror failover {mirror} --topics {topic}`"
    );
    // Most clients hide the message. The log gets it less and less often.
    let count = replica.counters.refused_writes.fetch_add(1, Ordering::Relaxed) + 1;
    if count.is_power_of_two() {
        tracing::warn!(
            "refused write {count} to {replica}, from client {:?} at {}: {message}",
            call.client_id,
            call.peer.address
        );
    }
    ErrorCode::POLICY_VIOLATION.because(message)
}

fn write(replica: Arc<Replica>, admitted: Admitted, version: i16, now_ms: i64) -> Result<Written, Refusal> {
    let Admitted { mut bytes, header } = admitted;
    let append = |log: &mut Log, role: &Role| {
        if !role.takes_writes() {
            return Err(WriteError::Fenced);
        }
        let checked = check_producer(&replica, log, &header, version);
        let (first_offset, end_offset, append_time_ms) = match checked {
            Err(error) => return Ok(Err(error)),
            Ok(Some(earlier)) => (earlier.first_offset, earlier.last_offset + 1, earlier.timestamp),
            Ok(None) => {
                // Only now, so that a repeat of a batch from before the fence is still acknowledged.
                if let Some(refusal) = &role.rules.fence {
                    return Ok(Err(ErrorCode::POLICY_VIOLATION.because(refusal)));
                }
                let appended = append_as_leader(log, role, &mut bytes, now_ms)?;
                replica.traffic.note_produced(appended.bytes as u64, appended.records);
                let time_ms = if header.is_log_append_time() { now_ms } else { -1 };
                (appended.first_offset, appended.end_offset, time_ms)
            }
        };

        Ok(Ok(Written {
            replica: replica.clone(),
            epoch: role.partition.leader_epoch,
            first_offset,
            end_offset,
            append_time_ms,
        }))
    };
    Ok(replica.write(append).map_err(|error| replica.refusal(error))??)
}

fn check_producer(
    replica: &Replica,
    log: &Log,
    header: &BatchHeader,
    version: i16,
) -> Result<Option<odraz_log::ProducerBatch>, ApiError> {
    if header.is_transactional() {
        check_cleared(replica, log, header)?;
        check_first_sequence(log, header, version)?;
    }
    if !header.has_producer_id() {
        return Ok(None);
    }
    replica.postponed.lock().check(header, log.producer(header.producer_id).is_some())?;
    check_sequence(log.producer(header.producer_id), header)
}

async fn acknowledge(
    node: &Node,
    written: Result<Written, Refusal>,
    acks: i16,
    timeout: Duration,
) -> Result<Written, Refusal> {
    let written = written?;
    let Written { replica, epoch, end_offset, .. } = &written;
    if acks == ACKS_ALL {
        committed(node, replica, *epoch, *end_offset, timeout).await.map_err(ApiError::from)?;
    } else if is_flush_due(replica, &replica.role(), *end_offset) {
        synced(node, replica, *end_offset).await.map_err(ApiError::from)?;
    }
    Ok(written)
}
