//! Keeps a mirror's fetches within its rates, and its lag known while they wait.
//!
//! A partition is urgent while someone at the source waits for it: producers for a synchronous copy that is in sync,
//! or everyone behind the fence of a switchover. Its bytes count, but it never waits. So beside an urgent partition
//! the others leave the session for their pause. Without one, the whole connection rests.

use std::collections::BTreeSet;
use std::time::Duration;

use odraz_client::{ClientError, Connection};
use odraz_metadata::{PartitionId, switchover};
use odraz_records::batches;
use odraz_wire::Records;
use odraz_wire::messages::fetch::PartitionData;
use odraz_wire::switchover::Phase;

use super::{Assignment, Fetcher};
use crate::copy::lookups::LATEST;
use crate::copy::note_problem;
use crate::node::Node;
use crate::synchrony::describe_copy;
use crate::throttle::{Pacer, REVIEW_INTERVAL, Rates};

/// How often the source is asked for its ends during a pause.
const PROBE_INTERVAL_MS: i64 = 1000;
/// Leaving the session and coming back names every partition twice, so it should not be frequent.
const MIN_SLICE_BESIDE_URGENT: Duration = Duration::from_millis(250);

pub(super) struct Pacing {
    mirror: String,
    pacer: Pacer,
    /// False for the partitions that their topics leave out of the throttle.
    is_throttled: bool,
    rates: Rates,
    urgent: BTreeSet<PartitionId>,
    next_review_ms: i64,
    /// These have a cursor, and are out of the session until their pause ends.
    held: BTreeSet<PartitionId>,
    /// When the source was last asked about the partitions that are not urgent.
    asked_ms: i64,
    /// The next turn begins behind it.
    first_served: Option<PartitionId>,
    reply: Reply,
}

#[derive(Default)]
struct Reply {
    size_bytes: usize,
    urgent_bytes: usize,
    batch_bytes: usize,
}

/// The bounds of one request.
#[derive(Clone, Copy)]
pub(super) struct Allowance {
    pub max_wait: Duration,
    pub max_bytes: i32,
}

impl Allowance {
    pub const UNLIMITED: Self = Self { max_wait: Duration::MAX, max_bytes: i32::MAX };
}

impl Pacing {
    pub fn new(node: &Node, mirror: &str, is_throttled: bool) -> Self {
        Self {
            mirror: mirror.to_owned(),
            pacer: node.throttles.pacer(&node.view().image, mirror),
            is_throttled,
            rates: Rates::default(),
            urgent: BTreeSet::new(),
            next_review_ms: 0,
            held: BTreeSet::new(),
            asked_ms: 0,
            first_served: None,
            reply: Reply::default(),
        }
    }

    pub fn is_holding(&self) -> bool {
        !self.held.is_empty()
    }

    pub fn forget(&mut self, id: PartitionId) {
        self.held.remove(&id);
    }

    /// What one partition's limit is raised to, so that little of the rate goes to batches that are cut off.
    pub fn min_partition_bytes(&self) -> i32 {
        self.rates.lowest().map_or(0, |_| self.pacer.efficient_bytes().try_into().unwrap_or(i32::MAX))
    }

    pub fn note_received(&mut self, id: PartitionId, data: &PartitionData) {
        let Some(Records::Inline(bytes)) = &data.records else { return };
        if self.rates.lowest().is_none() || self.urgent.contains(&id) {
            self.reply.urgent_bytes += bytes.len();
        } else if !bytes.is_empty() {
            if self.reply.size_bytes == 0 {
                self.first_served = Some(id);
            }
            self.reply.size_bytes += bytes.len();
            let sizes = batches(bytes).map_while(Result::ok).map(|batch| batch.bytes.len());
            self.reply.batch_bytes = sizes.fold(self.reply.batch_bytes, usize::max);
        }
    }

    pub fn book_reply(&mut self) {
        let Reply { size_bytes, urgent_bytes, batch_bytes } = std::mem::take(&mut self.reply);
        self.pacer.book(self.rates, size_bytes, batch_bytes);
        self.pacer.book_urgent(self.rates, urgent_bytes);
    }
}

impl Fetcher {
    /// Whether a rate applies to any partition.
    pub(super) fn is_paced(&self) -> bool {
        self.pacing.as_ref().is_some_and(|pacing| {
            pacing.rates.lowest().is_some() && pacing.urgent.len() < self.assignments.len()
        })
    }

    pub(super) fn is_rate_set(&self) -> bool {
        self.pacing.as_ref().is_some_and(|it| Rates::is_any_set(&self.node, &it.mirror))
    }

    /// Reads the rates, and now and then which partitions are urgent.
    pub(super) fn review_pacing(&mut self) {
        let Some(pacing) = self.pacing.as_mut().filter(|pacing| pacing.is_throttled) else { return };
        let (node, now_ms) = (&self.node, self.node.env.uptime_ms());
        let image = &node.view().image;
        pacing.rates = Rates::of(node, image, &pacing.mirror);
        if pacing.rates.lowest().is_none() || now_ms < pacing.next_review_ms {
            return;
        }
        pacing.next_review_ms = now_ms + REVIEW_INTERVAL.as_millis() as i64;
        let draining =
            switchover::running(image, &pacing.mirror).filter(|it| it.status.phase == Phase::Draining);
        let fenced: BTreeSet<&str> =
            draining.iter().flat_map(|it| &it.status.topics).map(String::as_str).collect();
        let is_synchronous = self.origin.source().is_some_and(|source| source.settings.is_synchronous);
        let is_urgent = |Assignment { replica, .. }: &&Assignment| {
            let standing = || describe_copy(node, image, &replica.role().partition, replica);
            fenced.contains(&*replica.topic) || (is_synchronous && standing().is_some_and(|it| it.is_in_sync))
        };
        pacing.urgent = self.assignments.values().filter(is_urgent).map(|one| one.replica.id).collect();
    }

    /// What the next request may ask for. `None` after a wait, as anything may have changed meanwhile.
    pub(super) async fn pace(
        &mut self,
        connection: &mut Connection,
    ) -> Result<Option<Allowance>, ClientError> {
        self.review_pacing();
        let (is_paced, now_ms) = (self.is_paced(), self.node.env.uptime_ms());
        let Some(pacing) = &mut self.pacing else { return Ok(Some(Allowance::UNLIMITED)) };
        let rates = if is_paced { pacing.rates } else { Rates::default() };
        let Some(pause) = pacing.pacer.pause(rates) else {
            pacing.asked_ms = now_ms;
            return Ok(Some(self.take_turn(rates)));
        };
        if now_ms - pacing.asked_ms >= PROBE_INTERVAL_MS {
            pacing.asked_ms = now_ms;
            return self.probe_ends(connection).await.map(|()| None);
        }
        if pacing.urgent.iter().any(|id| self.cursors.contains_key(id)) {
            self.keep_only_urgent();
            return Ok(Some(Allowance {
                max_wait: pause.max(Duration::from_millis(1)),
                ..Allowance::UNLIMITED
            }));
        }
        tokio::time::sleep(pause).await;
        self.finish_writing().await;
        Ok(None)
    }

    fn take_turn(&mut self, rates: Rates) -> Allowance {
        let Some(pacing) = &mut self.pacing else { return Allowance::UNLIMITED };
        let min_slice = if pacing.urgent.is_empty() { Duration::ZERO } else { MIN_SLICE_BESIDE_URGENT };
        let size = pacing.pacer.size_request(rates, min_slice);
        if let Some(served) = pacing.first_served.take().and_then(|id| self.assignments.get(&id)) {
            self.session.begin_after(&served.remote);
        }
        std::mem::take(&mut pacing.held).into_iter().for_each(|id| self.request_next(id));
        Allowance {
            max_bytes: size.and_then(|size| size.try_into().ok()).unwrap_or(i32::MAX),
            ..Allowance::UNLIMITED
        }
    }

    fn keep_only_urgent(&mut self) {
        let Some(Pacing { urgent, held, .. }) = &mut self.pacing else { return };
        let released: Vec<_> = held.intersection(urgent).copied().collect();
        for id in &released {
            held.remove(id);
        }
        for (id, assignment) in &self.assignments {
            if !urgent.contains(id) && self.cursors.contains_key(id) && held.insert(*id) {
                self.session.remove(&assignment.remote);
            }
        }
        released.into_iter().for_each(|id| self.request_next(id));
    }

    /// Stands in for the fetches that a pause leaves out. A fetch always brings a batch, however little it asks for.
    async fn probe_ends(&mut self, connection: &mut Connection) -> Result<(), ClientError> {
        self.finish_writing().await;
        let Some(pacing) = &self.pacing else { return Ok(()) };
        let waiting = self.cursors.keys().filter(|id| !pacing.urgent.contains(id));
        let wanted: Vec<_> = waiting.map(|id| (*id, LATEST)).collect();
        let ends = self.list_offsets(wanted.into_iter(), connection).await?;
        if ends.is_empty() {
            return Ok(());
        }
        let previous_reply_ms = self.contact.replied(self.node.env.uptime_ms());
        let is_synchronous = self.origin.source().is_some_and(|source| source.settings.is_synchronous);
        for (id, source_end) in ends {
            if let Some(Assignment { replica, .. }) = self.assignments.get(&id) {
                let local_end = replica.reader.offsets().end;
                // The next fetch finds out why. Until then the lag is unknown.
                if source_end < local_end && !is_synchronous {
                    note_problem(replica, "the source's high watermark is below the end of the copy");
                    continue;
                }
                replica.copy_status.lock().observe_end(
                    &self.contact,
                    source_end,
                    local_end,
                    previous_reply_ms,
                );
            }
        }
        Ok(())
    }
}
