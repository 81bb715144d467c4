//! Keeps many fetches on their way to the source of a busy synchronous mirror.
//!
//! With one at a time, a record that arrives just after a reply has left waits a round trip for the next request, and
//! its producer with it. A fetch that is sent ahead names no offsets: the source goes on where its last reply ended.
//! So each reply must be taken whole. After one that is not, the connection is given up with all that follows.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use odraz_client::{ClientError, Connection, Replies, Requests};
use odraz_replica::Cursor;
use odraz_wire::messages::ApiVersionsRequest;
use odraz_wire::messages::fetch::{FetchRequest, FetchResponse, ReplicaState};
use odraz_wire::synchrony::{AcknowledgeCopyRequest, CONTINUING_REPLICA_ID};
use tokio::sync::mpsc;
use tokio::time::{Instant, MissedTickBehavior, interval};

use super::{Fetcher, Pacing};
use crate::copy::Origin;

const WINDOW: usize = 32;
/// Each fetch of an idle window is held this long in turn, which delays the stream's end.
const MAX_WAIT_MS: i32 = 10;
const MIN_ROUND_TRIP: Duration = Duration::from_millis(3);
const MIN_SPACING: Duration = Duration::from_millis(1);
/// After this long without a batch, one long poll is cheaper.
const IDLE_LIMIT: Duration = Duration::from_secs(1);
const FIRST_VERSION_WITH_REPLICA_STATE: i16 = 15;

/// Why a stream ended with replies still on their way.
enum Abort {
    Failed(ClientError),
    Untaken,
}

pub(super) fn has_batches(response: &FetchResponse) -> bool {
    response.responses.iter().flat_map(|topic| &topic.partitions).any(|data| super::size_of_records(data) > 0)
}

/// The pause between the fetches of a stream, if one is possible and pays on this connection. Sent in a burst,
/// they would be answered in a burst, and leave the rest of each round trip uncovered.
pub(super) async fn spacing(
    origin: &Origin,
    connection: &mut Connection,
) -> Result<Option<Duration>, ClientError> {
    let is_synchronous = origin.source().is_some_and(|source| source.settings.is_synchronous);
    if !is_synchronous || connection.version::<AcknowledgeCopyRequest>().is_err() {
        return Ok(None);
    }
    let start = Instant::now();
    connection.call_at(&ApiVersionsRequest::default(), 0, Duration::ZERO).await?;
    let round_trip = start.elapsed();
    Ok((round_trip >= MIN_ROUND_TRIP).then(|| (round_trip / WINDOW as u32).max(MIN_SPACING)))
}

impl Fetcher {
    /// Whether the session can stay as it is, and nothing needs the connection for another call.
    pub(super) fn can_stream(&self) -> bool {
        self.version >= FIRST_VERSION_WITH_REPLICA_STATE
            && self.session.is_settled()
            && self.events.is_empty()
            && !self.is_paced()
            && !self.pacing.as_ref().is_some_and(Pacing::is_holding)
            && !self.updates.has_changed().unwrap_or(true)
            && self.until_due().is_none_or(|pause| !pause.is_zero())
    }

    /// Says whether the connection is still of use.
    pub(super) async fn stream(
        &mut self,
        connection: &mut Connection,
        spacing: Duration,
    ) -> Result<bool, ClientError> {
        if !self.cursors.values().all(Cursor::only_appends) {
            return Ok(true);
        }
        let first = self.next_request(MAX_WAIT_MS, i32::MAX);
        let (requests, replies) = connection.pipeline(self.version).await?;
        let ((sent, unanswered), is_ending) = (mpsc::channel(WINDOW), AtomicBool::new(false));
        let streamed = tokio::try_join!(
            biased;
            self.take_stream(replies, unanswered, &is_ending),
            send_ahead(requests, first, spacing, sent, &is_ending),
        );
        match streamed {
            Ok(_) => Ok(true),
            Err(Abort::Untaken) => Ok(false),
            Err(Abort::Failed(error)) => Err(error),
        }
    }

    async fn take_stream(
        &mut self,
        mut replies: Replies<'_, FetchRequest>,
        mut unanswered: mpsc::Receiver<()>,
        is_ending: &AtomicBool,
    ) -> Result<(), Abort> {
        let mut last_batch = Instant::now();
        while unanswered.recv().await.is_some() {
            let response = replies.receive().await.map_err(Abort::Failed)?;
            if has_batches(&response) {
                last_batch = Instant::now();
            }
            self.finish_writing().await;
            if !self.session.accept(&response) || !self.take_partitions(response).1 {
                return Err(Abort::Untaken);
            }
            if !self.can_stream() || last_batch.elapsed() > IDLE_LIMIT {
                is_ending.store(true, Ordering::Relaxed);
            }
        }
        Ok(())
    }
}

async fn send_ahead(
    mut requests: Requests<'_, FetchRequest>,
    mut request: FetchRequest,
    spacing: Duration,
    sent: mpsc::Sender<()>,
    is_ending: &AtomicBool,
) -> Result<(), Abort> {
    let mut turns = interval(spacing);
    turns.set_missed_tick_behavior(MissedTickBehavior::Delay);
    while let Ok(room) = sent.reserve().await {
        turns.tick().await;
        if is_ending.load(Ordering::Relaxed) {
            break;
        }
        requests.send(&request).await.map_err(Abort::Failed)?;
        room.send(());
        if requests.is_expiring() {
            break;
        }
        request = FetchRequest {
            session_epoch: request.session_epoch.checked_add(1).unwrap_or(1),
            replica_state: ReplicaState { replica_id: CONTINUING_REPLICA_ID, ..Default::default() },
            topics: Vec::new(),
            forgotten_topics_data: Vec::new(),
            ..request
        };
    }
    Ok(())
}
