//! Fetch: long polls, at both isolation levels, with or without a session.

mod asker;
mod session;
mod sessions;

use std::sync::Arc;
use std::time::Duration;

use odraz_log::{Fetched, LogError, Offsets, ReadLimit, ReadRequest};
use odraz_wire::messages::fetch::*;
use odraz_wire::synchrony::CONTINUING_REPLICA_ID;
use odraz_wire::{ErrorCode, Records};
use tokio::time::{Instant, timeout_at};
use tracing::debug;

use super::metadata::reachable_brokers;
use super::{Answer, Call};
use crate::net::Stored;
use crate::replicas::{Replica, View};
use asker::Asker;
use session::{Entry, Finding, Session, as_shown};
pub use sessions::FetchSessions;

pub const READ_COMMITTED: i8 = 1;
const FIRST_VERSION_WITH_IDS: i16 = 13;
/// How long a new high watermark waits for records to travel with, before it goes to a follower alone.
const FOLLOWER_NEWS_DELAY: Duration = Duration::from_millis(5);

pub fn read_limit(isolation_level: i8) -> ReadLimit {
    if isolation_level == READ_COMMITTED { ReadLimit::LastStable } else { ReadLimit::HighWatermark }
}

pub fn read_error(replica: &Replica, error: &LogError) -> ErrorCode {
    debug!("{replica}: {error}");
    match error {
        LogError::OffsetOutOfRange { .. } => ErrorCode::OFFSET_OUT_OF_RANGE,
        LogError::Damaged(_) | LogError::Batch(_) => ErrorCode::CORRUPT_MESSAGE,
        _ => ErrorCode::KAFKA_STORAGE_ERROR,
    }
}

pub async fn handle(call: &Call<'_>, mut request: FetchRequest) -> Answer<FetchResponse> {
    let node = call.node;
    let shared =
        match node.fetch_sessions.open(&mut request, call.version >= FIRST_VERSION_WITH_IDS, &node.env) {
            Ok(shared) => shared,
            Err(error_code) => return FetchResponse { error_code, ..Default::default() }.into(),
        };
    let wait =
        Duration::from_millis(request.max_wait_ms.max(0) as u64).min(node.settings.connections_max_idle);
    let mut deadline = Instant::now() + wait;
    let asker = Asker::new(call, &request);
    let limit = asker.limit;
    let max_bytes = request.max_bytes.min(node.settings.fetch_max_bytes).max(0) as usize;
    let min_bytes = max_bytes.min(request.min_bytes.max(0) as usize);
    let mut session = shared.lock().await;
    session.begin(request.replica_state.replica_id == CONTINUING_REPLICA_ID);
    let mut is_due = wait.is_zero() || min_bytes == 0 || session.is_empty();
    let mut is_current = false;
    loop {
        let view = node.view();
        let mut findings = session.survey(&view, &asker, node.env.uptime_ms());
        let reads: Vec<Read> =
            findings.iter().enumerate().filter_map(|(slot, found)| Read::of(slot, found, &session)).collect();
        let results = if reads.iter().all(|read| read.hot) {
            read_all(reads, max_bytes, limit)
        } else {
            node.workers.aside(move || read_all(reads, max_bytes, limit)).await
        };
        let (mut size_bytes, mut crowded_out) = (0, None);
        for (slot, finding) in results {
            match &finding {
                Finding::Batches(fetched, _) => size_bytes += fetched.size_bytes(),
                Finding::Idle(_) if size_bytes > 0 => crowded_out = crowded_out.or(Some(findings[slot].0)),
                _ => {}
            }
            findings[slot].1 = finding;
        }
        // A consumer may be ahead of a leader that was replaced, and must not reset for that.
        let is_doubtful = |(position, finding): &(usize, Finding)| {
            matches!(finding, Finding::Error(ErrorCode::OFFSET_OUT_OF_RANGE))
                && asker.follower.is_none()
                && session.entry(*position).is_past_log_start()
        };
        if !is_current && findings.iter().any(is_doubtful) {
            is_current = node.catch_up().await;
            if is_current {
                continue;
            }
            for found in findings.iter_mut().filter(|found| is_doubtful(found)) {
                found.1 = Finding::Error(ErrorCode::NOT_LEADER_OR_FOLLOWER);
            }
        }
        let is_urgent = findings.iter().any(|(_, finding)| {
            matches!(finding, Finding::Error(_) | Finding::Diverged(..) | Finding::Redirect(..))
        });
        if is_due || is_urgent || size_bytes >= min_bytes {
            let answer = respond(call, &view, &mut session, findings, limit, asker.follower.is_some());
            crowded_out.inspect(|position| session.read_first(*position));
            return answer;
        }
        if asker.follower.is_some()
            && findings.iter().any(|(position, finding)| session.entry(*position).is_news(finding))
        {
            deadline = deadline.min(Instant::now() + FOLLOWER_NEWS_DELAY);
        }
        is_due = timeout_at(deadline, session.changes.wake.notified()).await.is_err();
    }
}

struct Read {
    slot: usize,
    replica: Arc<Replica>,
    offset: i64,
    max_bytes: usize,
    hot: bool,
    own_limit: Option<i64>,
}

impl Read {
    fn of(slot: usize, (position, finding): &(usize, Finding), session: &Session) -> Option<Self> {
        let &Finding::Readable(ref replica, own_limit) = finding else { return None };
        let wanted = &session.entry(*position).wanted;
        let (offset, max_bytes) = (wanted.fetch_offset, wanted.partition_max_bytes.max(0) as usize);
        Some(Self {
            slot,
            replica: replica.clone(),
            offset,
            max_bytes,
            hot: replica.reader.is_hot(offset),
            own_limit,
        })
    }
}

/// The first batch of a reply goes out whatever its size, or a large one would stall its reader.
fn read_all(reads: Vec<Read>, max_bytes: usize, up_to: ReadLimit) -> Vec<(usize, Finding)> {
    let mut taken_bytes = 0;
    let read = |Read { slot, replica, offset, max_bytes: partition_max_bytes, hot, own_limit }| {
        let room_bytes = partition_max_bytes.min(max_bytes.saturating_sub(taken_bytes));
        if room_bytes == 0 && taken_bytes > 0 {
            return (slot, Finding::Idle(as_shown(replica.reader.offsets(), own_limit)));
        }
        let read = replica.reader.read(ReadRequest {
            offset,
            max_bytes: room_bytes,
            at_least_one_batch: taken_bytes == 0,
            up_to: own_limit.map_or(up_to, ReadLimit::Below),
        });
        match read.map(|fetched| Fetched { offsets: as_shown(fetched.offsets, own_limit), ..fetched }) {
            Ok(fetched) if fetched.ranges.is_empty() => (slot, Finding::Idle(fetched.offsets)),
            Ok(fetched) => {
                taken_bytes += fetched.size_bytes();
                (slot, Finding::Batches(fetched, hot))
            }
            Err(error) => (slot, Finding::Error(read_error(&replica, &error))),
        }
    };
    reads.into_iter().map(read).collect()
}

fn respond(
    call: &Call<'_>,
    view: &View,
    session: &mut Session,
    findings: Vec<(usize, Finding)>,
    limit: ReadLimit,
    is_follower: bool,
) -> Answer<FetchResponse> {
    let mut response = FetchResponse { session_id: session.id, ..Default::default() };
    let mut stored = Vec::new();
    for (position, finding) in findings {
        let Some(entry) = session.note_reply(position, &finding) else { continue };
        if let (Finding::Batches(fetched, _), Some(replica)) = (&finding, entry.replica()) {
            replica.traffic.note_fetched(fetched.size_bytes(), is_follower);
        }
        let data = partition_data(view, entry, finding, limit, &mut stored);
        match response.responses.last_mut() {
            Some(last) if (last.topic.as_str(), last.topic_id) == (&*entry.topic, entry.topic_id) => {
                last.partitions.push(data)
            }
            _ => response.responses.push(FetchableTopicResponse {
                topic: entry.topic.to_string(),
                topic_id: entry.topic_id,
                partitions: vec![data],
            }),
        }
    }
    if response
        .responses
        .iter()
        .flat_map(|topic| &topic.partitions)
        .any(|data| data.current_leader.leader_id >= 0)
    {
        let endpoints = reachable_brokers(&view.image, call).map(|(broker, endpoint)| NodeEndpoint {
            node_id: broker.id,
            host: endpoint.host.clone(),
            port: endpoint.port.into(),
            rack: broker.rack.clone(),
        });
        response.node_endpoints = endpoints.collect();
    }
    Answer::Now(response, stored)
}

fn partition_data(
    view: &View,
    entry: &Entry,
    finding: Finding,
    limit: ReadLimit,
    stored: &mut Vec<Stored>,
) -> PartitionData {
    // Some clients cannot read null records.
    let bare = PartitionData {
        partition_index: entry.wanted.partition,
        high_watermark: -1,
        records: Some(Records::default()),
        ..Default::default()
    };
    let with_offsets = |offsets: Offsets| PartitionData {
        high_watermark: offsets.high_watermark,
        last_stable_offset: offsets.last_stable,
        log_start_offset: offsets.start,
        aborted_transactions: (limit == ReadLimit::LastStable).then(Vec::new),
        ..bare.clone()
    };
    match finding {
        Finding::Idle(offsets) => with_offsets(offsets),
        Finding::Redirect(offsets, preferred_read_replica) => {
            PartitionData { preferred_read_replica, ..with_offsets(offsets) }
        }
        Finding::Readable(replica, own_limit) => with_offsets(as_shown(replica.reader.offsets(), own_limit)),
        Finding::Diverged(offsets, diverging_epoch) => {
            PartitionData { diverging_epoch, ..with_offsets(offsets) }
        }
        Finding::Batches(fetched, hot) => {
            let records = Some(Records::External { token: stored.len(), len: fetched.size_bytes() });
            let Fetched { offsets, ranges, aborted, .. } = fetched;
            stored.push(Stored { ranges, hot });
            let aborted = aborted.iter().map(|aborted| AbortedTransaction {
                producer_id: aborted.producer_id,
                first_offset: aborted.first_offset,
            });
            // Given the list, some clients hide aborted records from read_uncommitted too.
            let aborted_transactions = (limit == ReadLimit::LastStable).then(|| aborted.collect());
            PartitionData { records, aborted_transactions, ..with_offsets(offsets) }
        }
        Finding::Error(error_code) => {
            let moved =
                matches!(error_code, ErrorCode::NOT_LEADER_OR_FOLLOWER | ErrorCode::FENCED_LEADER_EPOCH);
            let partition =
                view.topic(entry.topic_ref()).ok().and_then(|topic| topic.partition(entry.wanted.partition));
            let current_leader = partition.filter(|_| moved && entry.by_id).map(|partition| {
                LeaderIdAndEpoch { leader_id: partition.leader, leader_epoch: partition.leader_epoch.0 }
            });
            // Kafka sends an empty list for a partition that does not exist or may not be read, and none with other errors.
            let is_hidden = partition.is_none() || error_code == ErrorCode::TOPIC_AUTHORIZATION_FAILED;
            let aborted_transactions = is_hidden.then(Vec::new);
            let current_leader = current_leader.unwrap_or_default();
            PartitionData { error_code, current_leader, aborted_transactions, ..bare }
        }
    }
}
