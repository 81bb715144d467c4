//! The fetch loop: one connection to one broker, for all the partitions assigned to it.
//!
//! A mirror's next fetch goes out while the last reply is being checked and written. A follower's waits, as it is
//! the acknowledgement. A partition that meets any setback, or is lent out, leaves the session and loses its cursor.
//! It comes back later through `prepare`, from its log's real end.

mod lending;
mod pacing;
mod stream;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use odraz_client::{ClientError, Connection};
use odraz_metadata::progress::Event;
use odraz_metadata::{LocalEpoch, PartitionId};
use odraz_replica::{Contact, Cursor, FetchSession, ReadAhead, RemotePartition, Step};
use odraz_wire::messages::fetch::{FetchRequest, FetchResponse, PartitionData};
use odraz_wire::{Records, Uuid};
use tokio::sync::watch;

use self::lending::{IDLE_RETURN_WAIT, RETURN_WAIT};
use self::pacing::{Allowance, Pacing};
use super::backlog::{Lender, Loan};
use super::origin::{Origin, Tuning};
use super::setback::Setback;
use super::write::{Write, WriteOutcome};
use crate::node::Node;
use crate::replicas::Replica;

pub(super) const LAST_VERSION_WITH_NAMES: i16 = 12;
/// How long past its long poll a reply may be before the lag counts as unknown.
pub(super) const PATIENCE: Duration = Duration::from_secs(4);
pub(super) const MAX_THROTTLE: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct Assignment {
    pub replica: Arc<Replica>,
    pub remote: RemotePartition,
    /// The other side's leader epoch, or -1 if it is not known reliably.
    pub remote_epoch: i32,
    pub local_epoch: LocalEpoch,
}

impl PartialEq for Assignment {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.replica, &other.replica)
            && (&self.remote, self.remote_epoch, self.local_epoch)
                == (&other.remote, other.remote_epoch, other.local_epoch)
    }
}

pub type Assignments = BTreeMap<PartitionId, Assignment>;

pub(super) struct Fetcher {
    pub node: Arc<Node>,
    pub origin: Origin,
    pub tuning: Tuning,
    broker: i32,
    updates: watch::Receiver<Assignments>,
    pub assignments: Assignments,
    /// The local ID of each assigned topic, by the name or the ID that replies use.
    by_name: BTreeMap<Arc<str>, Uuid>,
    by_id: BTreeMap<Uuid, Uuid>,
    /// Each assigned partition has a cursor and is in the session, or waits until a time, or is lent out.
    pub cursors: BTreeMap<PartitionId, Cursor>,
    pub waiting: BTreeMap<PartitionId, i64>,
    loans: BTreeMap<PartitionId, Loan>,
    lender: Option<Lender>,
    /// To be lent out after this reply.
    far_behind: Vec<(PartitionId, ReadAhead)>,
    pub session: FetchSession,
    pub version: i16,
    pub contact: Arc<Contact>,
    /// Only a mirror has it: replication within the cluster is never throttled.
    pacing: Option<Pacing>,
    writing: Option<BoxFuture<'static, Vec<WriteOutcome>>>,
    /// To be stored in the metadata before the next fetch.
    pub events: Vec<(PartitionId, Event)>,
}

/// Runs until it is dropped.
pub(super) async fn run_fetcher(
    node: Arc<Node>,
    origin: Origin,
    broker: i32,
    is_throttled: bool,
    lender: Option<Lender>,
    mut updates: watch::Receiver<Assignments>,
) {
    updates.mark_changed();
    let tuning = origin.tuning(&node);
    let patience_ms = (tuning.max_wait + PATIENCE).as_millis() as i64;
    let mut fetcher = Fetcher {
        pacing: origin.source().map(|source| Pacing::new(&node, &source.name, is_throttled)),
        node,
        origin,
        tuning,
        broker,
        updates,
        assignments: Assignments::new(),
        by_name: BTreeMap::new(),
        by_id: BTreeMap::new(),
        cursors: BTreeMap::new(),
        waiting: BTreeMap::new(),
        loans: BTreeMap::new(),
        lender,
        far_behind: Vec::new(),
        session: FetchSession::default(),
        version: 0,
        contact: Arc::new(Contact::new(patience_ms)),
        writing: None,
        events: Vec::new(),
    };
    loop {
        fetcher.rest_until_due().await;
        let outcome = fetcher.run_connection().await;
        fetcher.end_connection(outcome.err()).await;
    }
}

/// Resolves a moment after the assignments change. Writes to a new partition wait for its followers, so a
/// follower gives up a long poll for it.
async fn overdue_assignment(mut updates: watch::Receiver<Assignments>) {
    const GRACE: Duration = Duration::from_millis(20);
    let _ = updates.changed().await;
    tokio::time::sleep(GRACE).await;
}

fn size_of_records(data: &PartitionData) -> usize {
    match &data.records {
        Some(Records::Inline(bytes)) => bytes.len(),
        _ => 0,
    }
}

impl Fetcher {
    /// Returns `Ok` to have the connection replaced.
    async fn run_connection(&mut self) -> Result<(), ClientError> {
        let mut connection = self.origin.connect(&self.node, self.broker).await?;
        let stream_spacing = stream::spacing(&self.origin, &mut connection).await?;
        loop {
            self.take_assignments();
            self.take_back_ended_loans();
            self.choose_version(&connection)?;
            self.prepare_due(&mut connection).await?;
            self.store_events().await;
            if self.session.is_empty() && !self.pacing.as_ref().is_some_and(Pacing::is_holding) {
                self.finish_writing().await;
                self.rest_until_due().await;
                continue;
            }
            let Some(Allowance { max_wait, max_bytes }) = self.pace(&mut connection).await? else { continue };
            let wait = self.until_due().unwrap_or(Duration::MAX).min(self.tuning.max_wait).min(max_wait);
            let wait = wait.min(self.until_loans_are_due(RETURN_WAIT));
            let request = self.next_request(wait.as_millis() as i32, max_bytes);
            let response = tokio::select! {
                biased;
                response = connection.call_at(&request, self.version, wait) => response?,
                () = overdue_assignment(self.updates.clone()), if self.origin.is_leader() => return Ok(()),
            };
            self.finish_writing().await;
            let stream_spacing = stream_spacing.filter(|_| stream::has_batches(&response));
            self.take_response(response, &mut connection).await?;
            self.lend().await;
            if self.origin.is_leader() {
                self.finish_writing().await;
            } else if let Some(spacing) = stream_spacing.filter(|_| self.can_stream())
                && !self.stream(&mut connection, spacing).await?
            {
                return Ok(());
            }
        }
    }

    fn next_request(&mut self, max_wait_ms: i32, max_bytes: i32) -> FetchRequest {
        self.session.next_request(FetchRequest {
            max_wait_ms,
            min_bytes: self.tuning.min_bytes.min(max_bytes),
            max_bytes: self.tuning.response_max_bytes.min(max_bytes),
            ..self.origin.empty_request(&self.node)
        })
    }

    fn take_assignments(&mut self) {
        if !self.updates.has_changed().unwrap_or(false) {
            return;
        }
        let new = self.updates.borrow_and_update().clone();
        let old = self.assignments.clone();
        for (id, _) in old.iter().filter(|(id, assignment)| new.get(id) != Some(assignment)) {
            self.withdraw(*id);
            self.waiting.remove(id);
        }
        self.waiting.extend(
            new.iter().filter(|(id, assignment)| old.get(id) != Some(assignment)).map(|(id, _)| (*id, 0)),
        );
        self.by_name =
            new.iter().map(|(id, assignment)| (assignment.remote.topic.clone(), id.topic_id)).collect();
        self.by_id = new.iter().map(|(id, assignment)| (assignment.remote.topic_id, id.topic_id)).collect();
        self.assignments = new;
    }

    fn choose_version(&mut self, connection: &Connection) -> Result<(), ClientError> {
        let highest = connection.version::<FetchRequest>()?;
        let version =
            if self.by_id.contains_key(&Uuid::ZERO) { highest.min(LAST_VERSION_WITH_NAMES) } else { highest };
        if std::mem::replace(&mut self.version, version) != version {
            self.session.restart();
        }
        Ok(())
    }

    /// Takes a partition out of the session.
    pub(super) fn withdraw(&mut self, id: PartitionId) {
        self.cursors.remove(&id);
        self.far_behind.retain(|(behind, _)| *behind != id);
        let contact =
            self.loans.remove(&id).map_or_else(|| self.contact.clone(), |loan| loan.contact.clone());
        self.pacing.iter_mut().for_each(|pacing| pacing.forget(id));
        if let Some(Assignment { replica, remote, .. }) = self.assignments.get(&id) {
            self.session.remove(remote);
            replica.copy_status.lock().leave(&contact, replica.reader.offsets().end);
        }
    }

    /// Puts the cursor's position into the next request.
    pub(super) fn request_next(&mut self, id: PartitionId) {
        if let (Some(Assignment { remote, .. }), Some(cursor)) =
            (self.assignments.get(&id), self.cursors.get(&id))
        {
            let least = self.pacing.as_ref().map_or(0, Pacing::min_partition_bytes);
            self.session
                .set(remote, cursor.position(remote.index, self.tuning.partition_max_bytes.max(least)));
        }
    }

    fn until_due(&self) -> Option<Duration> {
        let due_ms = self.waiting.values().min()?;
        Some(Duration::from_millis((due_ms - self.node.env.uptime_ms()).max(0) as u64))
    }

    async fn rest_until_due(&mut self) {
        loop {
            self.take_assignments();
            self.take_back_ended_loans();
            let pause =
                self.until_due().unwrap_or(Duration::MAX).min(self.until_loans_are_due(IDLE_RETURN_WAIT));
            if pause.is_zero() {
                return;
            }
            if let Ok(Ok(())) = tokio::time::timeout(pause, self.updates.changed()).await {
                self.updates.mark_changed();
            }
        }
    }

    async fn finish_writing(&mut self) {
        let Some(writing) = self.writing.take() else { return };
        for (id, setback) in writing.await.into_iter().flatten() {
            // A write that was queued behind a failed one has nothing to add.
            if self.cursors.contains_key(&id) {
                self.set_back(id, setback);
            }
        }
    }

    async fn take_response(
        &mut self,
        response: FetchResponse,
        connection: &mut Connection,
    ) -> Result<(), ClientError> {
        if !self.session.accept(&response) {
            // Usually the broker has just dropped the session. If it persists, this must not spin.
            let error = response.error_code;
            for id in self.cursors.keys().copied().collect::<Vec<_>>() {
                self.set_back(id, Setback::Refused(error));
            }
            return Ok(());
        }
        let throttle = Duration::from_millis(response.throttle_time_ms.max(0) as u64);
        if response.responses.is_empty() && !throttle.is_zero() {
            tokio::time::sleep(throttle.min(MAX_THROTTLE)).await;
            return Ok(());
        }
        let (puzzles, _) = self.take_partitions(response);
        match self.origin.clone() {
            _ if puzzles.is_empty() => Ok(()),
            Origin::Source(source) => self.investigate(&source, puzzles, connection).await,
            Origin::Leader => self.conform_to_leader(puzzles, connection).await,
        }
    }

    /// Starts the writes of a reply. Returns the steps that need more than that, and whether all of it was taken.
    fn take_partitions(&mut self, response: FetchResponse) -> (Vec<(PartitionId, Step)>, bool) {
        let previous_reply_ms = self.contact.replied(self.node.env.uptime_ms());
        self.review_pacing();
        let (mut writes, mut puzzles, mut is_whole) = (Vec::new(), Vec::new(), true);
        for topic in response.responses {
            let known = if topic.topic_id.is_zero() {
                self.by_name.get(&*topic.topic)
            } else {
                self.by_id.get(&topic.topic_id)
            };
            let Some(&topic_id) = known else { continue };
            for data in topic.partitions {
                let id = PartitionId { topic_id, index: data.partition_index };
                let size_bytes = size_of_records(&data);
                self.pacing.iter_mut().for_each(|pacing| pacing.note_received(id, &data));
                match self.take_partition(id, data, previous_reply_ms) {
                    Ok(Some((lane, write))) => {
                        is_whole &= write.copied.batches.len() == size_bytes;
                        writes.push((lane, write));
                    }
                    // It has lost its cursor, and comes back from its log's end.
                    Ok(None) => {}
                    Err(step) => puzzles.push((id, step)),
                }
                self.request_next(id);
            }
        }
        self.pacing.iter_mut().for_each(Pacing::book_reply);
        let node = self.node.clone();
        self.writing =
            Some(Box::pin(self.node.workers.each_in_order(writes, move |write: Write| write.run(&node))));
        is_whole &= puzzles.is_empty();
        (puzzles, is_whole)
    }

    /// The write for one partition's reply, with its lane. A step that needs more than that comes back as `Err`.
    fn take_partition(
        &mut self,
        id: PartitionId,
        data: PartitionData,
        previous_reply_ms: i64,
    ) -> Result<Option<(usize, Write)>, Step> {
        let (Some(assignment), Some(cursor)) = (self.assignments.get(&id), self.cursors.get_mut(&id)) else {
            return Ok(None);
        };
        let (source_start, source_end) = (data.log_start_offset, data.high_watermark);
        let copied = match cursor.advance(data) {
            Step::Append(copied) => copied,
            step => return Err(step),
        };
        if !assignment.local_epoch.covers(copied.highest_epoch) {
            // To a follower it means that the sender has become a follower too, and has cut its log since it was asked.
            self.events
                .extend(self.origin.source().map(|_| (id, Event::SawSourceEpoch(copied.highest_epoch))));
            self.set_back(id, Setback::Again);
            return Ok(None);
        }
        let Assignment { replica, local_epoch, remote_epoch, .. } = assignment;
        let (replica, local_epoch, remote_epoch) = (replica.clone(), *local_epoch, *remote_epoch);
        if copied.has_gaps && !self.origin.is_leader() {
            self.events.extend(
                super::write::doubt_about_gaps(&replica, &self.node).map(|doubt| (id, Event::Doubt(doubt))),
            );
        }
        self.consider_loan(id, &copied, source_end);
        let (origin, contact) = (self.origin.clone(), self.contact.clone());
        Ok(Some((
            replica.lane,
            Write {
                origin,
                replica,
                local_epoch,
                broker: self.broker,
                remote_epoch,
                copied,
                source_start,
                source_end,
                contact,
                previous_reply_ms,
            },
        )))
    }

    async fn end_connection(&mut self, error: Option<ClientError>) {
        self.finish_writing().await;
        self.take_assignments();
        if let Some((source, error)) = self.origin.source().zip(error.as_ref()) {
            source.refresh_leaders();
            source.note_trouble(&error.to_string());
        }
        for id in self.assignments.keys().copied().collect::<Vec<_>>() {
            self.set_back(
                id,
                error.as_ref().map_or(Setback::Again, |error| Setback::of_connection(error, &self.origin)),
            );
        }
        self.session = FetchSession::default();
        self.store_events().await;
    }
}
