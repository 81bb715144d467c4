//! A replica's work as a leader: the progress of its followers and mirrors, and the high watermark that follows from it.

use odraz_metadata::elections::IsrChange;
use odraz_metadata::synchrony::MirrorChange;
use odraz_metadata::{Image, LocalEpoch};
use odraz_replica::{LeaderLog, Position};
use odraz_wire::synchrony::MirrorId;

use super::replica::{Duty, Replica, Role, Term};
use crate::synchrony::Marks;

impl Replica {
    fn leader_log(&self, term: &Term) -> LeaderLog {
        // In this order, an append in between can only make a follower look further behind.
        let offsets = self.reader.offsets();
        let data_end = self.reader.last_batch().map_or(0, |batch| batch.next_offset());
        LeaderLog { high_watermark: offsets.high_watermark.max(term.replicated), data_end, end: offsets.end }
    }

    /// Runs `work` if this replica leads in `epoch`, then raises the high watermark.
    fn leading<T>(&self, epoch: Option<LocalEpoch>, work: impl FnOnce(&mut Term, &Role) -> T) -> Option<T> {
        let mut duty = self.duty.lock();
        let Duty { role, term: Some(term) } = &mut *duty else { return None };
        if epoch.is_some_and(|epoch| epoch != role.partition.leader_epoch) {
            return None;
        }
        let result = work(term, role);
        let Some(held) = term.followers.high_watermark(&role.partition, role.min_isr, self.leader_log(term))
        else {
            return Some(result);
        };
        let has_news_for_mirrors = held > term.replicated;
        term.replicated = term.replicated.max(held);
        let high_watermark = term.copies.high_watermark(role.insync_mirrors(), role.min_mirrors(), held);
        if high_watermark.is_some_and(|offset| self.reader.raise_high_watermark(offset))
            || has_news_for_mirrors
        {
            self.signal.raise();
        }
        Some(result)
    }

    pub(super) fn commit(&self) {
        self.leading(None, |_, _| {});
    }

    /// Notes a fetch whose log agrees with this one so far. Says whether the follower now belongs in the ISR.
    pub fn follower_fetched(
        &self,
        image: &Image,
        epoch: LocalEpoch,
        follower: i32,
        position: Position,
    ) -> bool {
        let note = |term: &mut Term, role: &Role| {
            if term.followers.position(follower).is_some_and(|before| before.start != position.start) {
                self.signal.raise();
            }
            term.followers.fetched(follower, position);
            self.consider(term, role, image, follower)
        };
        self.leading(Some(epoch), note).unwrap_or(false)
    }

    fn consider(&self, term: &mut Term, role: &Role, image: &Image, follower: i32) -> bool {
        let broker = image
            .brokers
            .get(&follower)
            .filter(|_| !role.partition.isr.contains(&follower) && image.is_active(follower));
        broker.is_some_and(|broker| {
            let log = self.leader_log(term);
            term.followers.consider(follower, broker.epoch, &role.partition, log)
        })
    }

    /// The change of the ISR that is due, if any.
    pub fn review_isr(&self, image: &Image, max_lag_ms: i64, now_ms: i64) -> Option<IsrChange> {
        self.leading(None, |term, role| {
            let partition = &role.partition;
            // A follower of an idle partition has no reason to fetch it again after it was fenced.
            for &id in &partition.replicas {
                self.consider(term, role, image, id);
            }
            let log = self.leader_log(term);
            let change = term.followers.review(partition, log, max_lag_ms, now_ms);
            let minimum_has_fallen = partition.isr.len() >= role.min_isr && !partition.eligible.is_empty();
            (change != IsrChange::default() || minimum_has_fallen).then_some(change)
        })?
    }

    pub fn resolve_isr_change(&self, epoch: LocalEpoch, change: &IsrChange) {
        self.leading(Some(epoch), |term, _| term.followers.resolved(change));
    }

    /// Notes a mirror's acknowledgement. Says whether the mirror is in sync, and whether a review is due.
    pub fn mirror_holds(
        &self,
        epoch: LocalEpoch,
        mirror: &MirrorId,
        end: i64,
        now_ms: i64,
    ) -> Option<(bool, bool)> {
        self.leading(Some(epoch), |term, role| {
            if !role.takes_writes() {
                return (false, false);
            }
            let (log, members) = (self.leader_log(term), role.insync_mirrors());
            let promised = self.reader.offsets().high_watermark.max(term.followers.epoch_start);
            let reach = if end >= log.data_end { log.end } else { end };
            let marks = Marks { promised, replicated: log.high_watermark };
            // A member may have lost its tail since it acknowledged it.
            let is_in_sync = members.contains(mirror) && reach >= self.reader.offsets().high_watermark;
            (is_in_sync, term.copies.acknowledge(mirror, reach, members, marks, now_ms))
        })
    }

    /// The change of the in-sync mirrors that is due. `None` if this replica has no mirror to watch.
    pub fn review_mirrors(&self, now_ms: i64) -> Option<MirrorChange> {
        let has_none = |duty: &Duty| {
            duty.term
                .as_ref()
                .is_none_or(|term| term.copies.is_empty() && duty.role.insync_mirrors().is_empty())
        };
        if has_none(&self.duty.lock()) {
            return None;
        }
        self.leading(None, |term, role| {
            term.copies.review(role.insync_mirrors(), role.rules.settings.mirror_lag_max_ms, now_ms)
        })
    }

    pub fn resolve_mirror_change(&self, epoch: LocalEpoch, change: &MirrorChange, now_ms: i64) {
        self.leading(Some(epoch), |term, _| term.copies.resolved(change, now_ms));
    }

    /// How far a synchronous mirror may read. No clean election cuts below it.
    pub fn replicated_offset(&self) -> i64 {
        let duty = self.duty.lock();
        self.reader.offsets().high_watermark.max(duty.term.as_ref().map_or(0, |term| term.replicated))
    }

    pub fn follower_position(&self, follower: i32) -> Option<Position> {
        self.duty.lock().term.as_ref()?.followers.position(follower)
    }

    /// Whether this new leader's high watermark may still be below what its predecessor showed.
    pub fn is_catching_up(&self) -> bool {
        self.is_before_epoch(self.reader.offsets().high_watermark)
    }

    /// Whether this leader's epoch began beyond `offset`.
    pub fn is_before_epoch(&self, offset: i64) -> bool {
        self.duty.lock().term.as_ref().is_some_and(|term| offset < term.followers.epoch_start)
    }
}
