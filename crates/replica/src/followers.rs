//! What a leader knows of its followers during one epoch: the high watermark, and who is in sync.

use std::collections::BTreeMap;

use odraz_metadata::PartitionRecord;
use odraz_metadata::elections::IsrChange;

/// The leader's log at one moment.
#[derive(Debug, Clone, Copy)]
pub struct LeaderLog {
    /// What the in-sync replicas are known to hold. Without synchronous mirrors, it is the high watermark.
    pub high_watermark: i64,
    /// Where the last batch ends. A mirror's log can end further on, after a gap that followers cannot fetch.
    pub data_end: i64,
    pub end: i64,
}

/// What a follower's fetch says of it.
#[derive(Debug, Clone, Copy)]
pub struct Position {
    pub broker_epoch: i64,
    pub start: i64,
    pub end: i64,
}

#[derive(Debug)]
pub struct Followers {
    /// The log end when the epoch began. The previous leader may have committed all of it.
    pub epoch_start: i64,
    positions: BTreeMap<i32, Position>,
    /// Asked into the ISR, with their broker epochs. They hold the high watermark back until the answer is known.
    joining: BTreeMap<i32, i64>,
    /// When each member of the ISR last held all that the leader did.
    caught_up_ms: BTreeMap<i32, i64>,
    /// The time and the log end of the last review.
    last_review: Option<(i64, i64)>,
}

impl Followers {
    pub fn new(epoch_start: i64) -> Self {
        let (positions, joining, caught_up_ms) = Default::default();
        Self { epoch_start, positions, joining, caught_up_ms, last_review: None }
    }

    pub fn position(&self, follower: i32) -> Option<Position> {
        self.positions.get(&follower).copied()
    }

    /// A late fetch from before a restart is ignored: it may claim records that the follower has lost since.
    pub fn fetched(&mut self, follower: i32, position: Position) {
        if self.position(follower).is_none_or(|known| known.broker_epoch <= position.broker_epoch) {
            self.positions.insert(follower, position);
        }
    }

    fn reach(&self, follower: i32, log: LeaderLog) -> Option<i64> {
        self.positions
            .get(&follower)
            .map(|position| if position.end >= log.data_end { log.end } else { position.end })
    }

    /// What all in-sync replicas hold. `None` while it may not rise: an eligible replica must hold all that is
    /// committed, and gets no more records.
    pub fn high_watermark(&self, partition: &PartitionRecord, min_isr: usize, log: LeaderLog) -> Option<i64> {
        if partition.isr.len() < min_isr || !partition.eligible.is_empty() {
            return None;
        }
        let mut followers =
            partition.isr.iter().chain(self.joining.keys()).filter(|id| **id != partition.leader);
        followers.try_fold(log.end, |lowest, id| Some(lowest.min(self.reach(*id, log)?)))
    }

    /// Begins to admit a follower that has caught up, and says whether it did. `broker_epoch` is its current one.
    pub fn consider(
        &mut self,
        follower: i32,
        broker_epoch: i64,
        partition: &PartitionRecord,
        log: LeaderLog,
    ) -> bool {
        let is_candidate = !partition.isr.contains(&follower)
            && !self.joining.contains_key(&follower)
            && !partition.offline.contains(&follower);
        let joins = is_candidate
            && self.positions.get(&follower).is_some_and(|position| position.broker_epoch == broker_epoch)
            && self.reach(follower, log) >= Some(log.high_watermark.max(self.epoch_start));
        if joins {
            self.joining.insert(follower, broker_epoch);
        }
        joins
    }

    /// The change to ask for. Its outcome must go to [`Self::resolved`].
    pub fn review(
        &mut self,
        partition: &PartitionRecord,
        log: LeaderLog,
        max_lag_ms: i64,
        now_ms: i64,
    ) -> IsrChange {
        let previous = self.last_review.replace((now_ms, log.end));
        self.caught_up_ms.retain(|id, _| partition.isr.contains(id));
        let mut remove = Vec::new();
        for &id in partition.isr.iter().filter(|id| **id != partition.leader) {
            let reach = self.reach(id, log);
            let caught_up_ms = self.caught_up_ms.entry(id).or_insert(now_ms);
            match previous {
                _ if reach >= Some(log.end) => *caught_up_ms = now_ms,
                Some((then_ms, end)) if reach >= Some(end) => *caught_up_ms = then_ms,
                _ if now_ms - *caught_up_ms > max_lag_ms => remove.push(id),
                _ => {}
            }
        }
        IsrChange { add: self.joining.iter().map(|(id, epoch)| (*id, *epoch)).collect(), remove }
    }

    /// Notes that the partition's record now shows whether the change was made.
    pub fn resolved(&mut self, change: &IsrChange) {
        // One that fell behind comes back by fetching, not by a high watermark that has stopped at it.
        self.positions.retain(|id, _| !change.remove.contains(id));
        self.joining.retain(|id, epoch| !change.add.contains(&(*id, *epoch)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn partition(isr: &[i32]) -> PartitionRecord {
        PartitionRecord { leader: 1, replicas: vec![1, 2, 3], isr: isr.to_vec(), ..Default::default() }
    }

    fn log(high_watermark: i64, end: i64) -> LeaderLog {
        LeaderLog { high_watermark, data_end: end, end }
    }

    fn at(end: i64) -> Position {
        Position { broker_epoch: 7, start: 0, end }
    }

    #[test]
    fn high_watermark_waits_for_every_member_and_for_the_minimum() {
        let mut followers = Followers::new(0);
        followers.fetched(2, at(8));
        assert_eq!(followers.high_watermark(&partition(&[1, 2, 3]), 2, log(0, 10)), None);
        followers.fetched(3, at(5));
        assert_eq!(followers.high_watermark(&partition(&[1, 2, 3]), 2, log(0, 10)), Some(5));
        assert_eq!(followers.high_watermark(&partition(&[1]), 2, log(0, 10)), None);
        assert_eq!(
            followers.high_watermark(&partition(&[1, 2]), 2, LeaderLog { data_end: 8, ..log(0, 50) }),
            Some(50)
        );
    }

    #[test]
    fn joining_follower_counts_until_the_answer_is_known() {
        let (mut followers, partition) = (Followers::new(6), partition(&[1]));
        followers.fetched(2, at(5));
        assert!(!followers.consider(2, 7, &partition, log(5, 10)));
        followers.fetched(2, at(6));
        assert!(!followers.consider(2, 8, &partition, log(5, 10)));
        assert!(followers.consider(2, 7, &partition, log(5, 10)));
        assert_eq!(followers.high_watermark(&partition, 1, log(5, 10)), Some(6));
        let change = followers.review(&partition, log(5, 10), 1000, 0);
        followers.resolved(&change);
        assert_eq!(
            (change.add, followers.high_watermark(&partition, 1, log(5, 10))),
            (vec![(2, 7)], Some(10))
        );
    }

    #[test]
    fn late_fetch_from_before_a_restart_counts_for_nothing() {
        let mut followers = Followers::new(0);
        followers.fetched(2, Position { broker_epoch: 8, ..at(5) });
        followers.fetched(2, at(9));
        assert!(followers.consider(2, 8, &partition(&[1]), log(5, 10)));
        assert_eq!(followers.high_watermark(&partition(&[1, 2]), 2, log(5, 10)), Some(5));
    }

    #[test]
    fn only_a_follower_that_stays_behind_is_removed() {
        let (mut followers, partition) = (Followers::new(0), partition(&[1, 2, 3]));
        followers.fetched(3, at(0));
        let removed = [0, 600, 1200].map(|now_ms| {
            followers.fetched(2, at(now_ms - 599));
            followers.review(&partition, log(0, now_ms + 1), 1000, now_ms).remove
        });
        assert_eq!(removed, [vec![], vec![], vec![3]]);
        followers.resolved(&IsrChange { add: Vec::new(), remove: vec![3] });
        assert!(!followers.consider(3, 7, &self::partition(&[1, 2]), log(0, 1201)));
    }
}
