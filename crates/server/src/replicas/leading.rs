//! A replica's work as a leader: its followers' progress, and the high watermark that follows from it.

use odraz_metadata::elections::IsrChange;
use odraz_metadata::{Image, LocalEpoch};
use odraz_replica::{Followers, LeaderLog, Position};

use super::replica::{Duty, Replica, Role};

impl Replica {
    fn leader_log(&self) -> LeaderLog {
        // In this order, an append in between can only make a follower look further behind.
        let offsets = self.reader.offsets();
        let data_end = self.reader.last_batch().map_or(0, |batch| batch.next_offset());
        LeaderLog { high_watermark: offsets.high_watermark, data_end, end: offsets.end }
    }

    /// Runs `work` if this replica leads in `epoch`, then raises the high watermark.
    fn leading<T>(
        &self,
        epoch: Option<LocalEpoch>,
        work: impl FnOnce(&mut Followers, &Role) -> T,
    ) -> Option<T> {
        let mut duty = self.duty.lock();
        let Duty { role, followers: Some(followers) } = &mut *duty else { return None };
        if epoch.is_some_and(|epoch| epoch != role.partition.leader_epoch) {
            return None;
        }
        let result = work(followers, role);
        let high_watermark = followers.high_watermark(&role.partition, role.min_isr, self.leader_log());
        if high_watermark.is_some_and(|offset| self.reader.raise_high_watermark(offset)) {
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
        let note = |followers: &mut Followers, role: &Role| {
            if followers.position(follower).is_some_and(|before| before.start != position.start) {
                self.signal.raise();
            }
            followers.fetched(follower, position);
            self.consider(followers, role, image, follower)
        };
        self.leading(Some(epoch), note).unwrap_or(false)
    }

    fn consider(&self, followers: &mut Followers, role: &Role, image: &Image, follower: i32) -> bool {
        let broker = image
            .brokers
            .get(&follower)
            .filter(|_| !role.partition.isr.contains(&follower) && image.is_active(follower));
        broker.is_some_and(|broker| {
            followers.consider(follower, broker.epoch, &role.partition, self.leader_log())
        })
    }

    /// The change of the ISR that is due, if any.
    pub fn review_isr(&self, image: &Image, max_lag_ms: i64, now_ms: i64) -> Option<IsrChange> {
        self.leading(None, |followers, role| {
            let partition = &role.partition;
            // A follower of an idle partition has no reason to fetch it again after it was fenced.
            for &id in &partition.replicas {
                self.consider(followers, role, image, id);
            }
            let change = followers.review(partition, self.leader_log(), max_lag_ms, now_ms);
            let minimum_has_fallen = partition.isr.len() >= role.min_isr && !partition.eligible.is_empty();
            (change != IsrChange::default() || minimum_has_fallen).then_some(change)
        })?
    }

    pub fn resolve_isr_change(&self, epoch: LocalEpoch, change: &IsrChange) {
        self.leading(Some(epoch), |followers, _| followers.resolved(change));
    }

    pub fn follower_position(&self, follower: i32) -> Option<Position> {
        self.duty.lock().followers.as_ref()?.position(follower)
    }

    /// Whether this new leader's high watermark may still be below what its predecessor showed.
    pub fn is_catching_up(&self) -> bool {
        let high_watermark = self.reader.offsets().high_watermark;
        self.duty.lock().followers.as_ref().is_some_and(|followers| high_watermark < followers.epoch_start)
    }
}
