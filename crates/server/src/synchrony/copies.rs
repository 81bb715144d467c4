//! What a leader knows of its synchronous mirrors during one epoch: how far they hold its log, and which are in sync.

use std::collections::BTreeMap;

use odraz_metadata::synchrony::{MAX_INSYNC_MIRRORS, MirrorChange};
use odraz_wire::synchrony::MirrorId;

/// A mirror that trails by less than this is waited for, so that it can draw level. Under steady traffic it never
/// would by itself, as its acknowledgements are always a round trip old.
const NEAR_MS: i64 = 1000;

/// The leader's log at one moment.
#[derive(Debug, Clone, Copy)]
pub struct Marks {
    /// All below it may have been acknowledged or shown, by this leader or an earlier one.
    pub promised: i64,
    /// What the in-sync replicas hold.
    pub replicated: i64,
}

#[derive(Debug, Default)]
pub struct Copies(BTreeMap<MirrorId, Copy>);

#[derive(Debug)]
struct Copy {
    /// The highest acknowledgement. They can overtake each other on their way.
    end: Option<i64>,
    /// When it last held all that the in-sync replicas did, or was first heard of.
    caught_up_ms: i64,
    /// A mark that it has not reached, and when that was the latest.
    chasing: Option<(i64, i64)>,
    entry: Entry,
}

/// How far a mirror outside the set has come on its way in.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Entry {
    Outside,
    /// It holds the high watermark back, since this time.
    Near(i64),
    /// Asked into the set. It holds the high watermark back until the answer is known.
    Joining,
}

impl Copy {
    fn new(now_ms: i64) -> Self {
        Self { end: None, caught_up_ms: now_ms, chasing: None, entry: Entry::Outside }
    }
}

impl Copies {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// How much of what is replicated may be shown. `None` while the high watermark may not rise.
    pub fn high_watermark(&self, members: &[MirrorId], minimum: usize, replicated: i64) -> Option<i64> {
        if members.len() < minimum {
            return None;
        }
        let entering = self.0.iter().filter(|(_, copy)| copy.entry != Entry::Outside).map(|(id, _)| id);
        members
            .iter()
            .chain(entering)
            .try_fold(replicated, |lowest, id| Some(lowest.min(self.0.get(id)?.end?)))
    }

    /// Notes that a mirror holds all below `end`. Says whether that calls for a [`Self::review`].
    pub fn acknowledge(
        &mut self,
        id: &MirrorId,
        end: i64,
        members: &[MirrorId],
        marks: Marks,
        now_ms: i64,
    ) -> bool {
        let (is_member, is_new) = (members.contains(id), !self.0.contains_key(id));
        if is_new {
            let strangers = self.0.keys().filter(|known| !members.contains(known)).count();
            if !is_member && members.len() + strangers >= MAX_INSYNC_MIRRORS {
                return false;
            }
            self.0.insert(id.clone(), Copy::new(now_ms));
        }
        let Some(copy) = self.0.get_mut(id) else { return false };
        // Outside the set nothing rests on an earlier word, and the mirror may have started afresh since.
        let is_counted = is_member || copy.entry != Entry::Outside;
        copy.end = copy.end.filter(|_| is_counted).max(Some(end));
        let reached = copy.chasing.take_if(|(mark, _)| *mark <= end).map(|(_, then_ms)| then_ms);
        let level_ms = if end >= marks.replicated { Some(now_ms) } else { reached };
        if end < marks.replicated {
            copy.chasing.get_or_insert((marks.replicated, now_ms));
        }
        copy.caught_up_ms = copy.caught_up_ms.max(level_ms.unwrap_or(i64::MIN));
        let before = copy.entry;
        copy.entry = match before {
            _ if is_member => before,
            // Below the minimum the high watermark has stopped where a stuck mirror has, which proves nothing.
            _ if end >= marks.promised && (level_ms.is_some() || before != Entry::Outside) => Entry::Joining,
            Entry::Outside if level_ms.is_some_and(|then_ms| now_ms - then_ms <= NEAR_MS) => {
                Entry::Near(now_ms)
            }
            _ => before,
        };
        is_new || copy.entry != before
    }

    /// The change to ask for. Its outcome must go to [`Self::resolved`].
    pub fn review(&mut self, members: &[MirrorId], max_lag_ms: i64, now_ms: i64) -> MirrorChange {
        for id in members {
            self.0.entry(id.clone()).or_insert_with(|| Copy::new(now_ms));
        }
        let mut change = MirrorChange::default();
        self.0.retain(|id, copy| {
            let is_late = now_ms - copy.caught_up_ms > max_lag_ms;
            match copy.entry {
                Entry::Joining => change.add.push(id.clone()),
                _ if members.contains(id) => change.remove.extend(is_late.then(|| id.clone())),
                Entry::Near(since_ms) => return now_ms - since_ms <= NEAR_MS,
                Entry::Outside => return !is_late,
            }
            true
        });
        change
    }

    /// Notes that the partition's record now shows whether the change was made.
    pub fn resolved(&mut self, change: &MirrorChange, now_ms: i64) {
        for (_, copy) in self.0.iter_mut().filter(|(id, _)| change.add.contains(id)) {
            (copy.entry, copy.caught_up_ms) = (Entry::Outside, now_ms);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn id(name: &str) -> MirrorId {
        MirrorId { name: name.to_owned(), ..Default::default() }
    }

    fn marks(promised: i64, replicated: i64) -> Marks {
        Marks { promised, replicated }
    }

    #[test]
    fn high_watermark_waits_for_every_member_and_for_the_minimum() {
        let (mut copies, members) = (Copies::default(), [id("a"), id("b")]);
        assert_eq!([0, 1].map(|minimum| copies.high_watermark(&[], minimum, 10)), [Some(10), None]);
        copies.acknowledge(&id("a"), 7, &members, marks(0, 10), 0);
        assert_eq!(copies.high_watermark(&members, 1, 10), None, "a new leader has not heard from b");
        copies.acknowledge(&id("b"), 12, &members, marks(0, 10), 0);
        copies.acknowledge(&id("a"), 5, &members, marks(0, 10), 0);
        assert_eq!(copies.high_watermark(&members, 1, 10), Some(7));
        assert_eq!(copies.high_watermark(&members[1..], 1, 10), Some(10));
    }

    #[test]
    fn mirror_joins_with_all_that_was_promised_and_counts_from_the_proposal_on() {
        let mut copies = Copies::default();
        copies.acknowledge(&id("a"), 9, &[], marks(10, 10), 0);
        assert_eq!(copies.review(&[], 5000, 0), MirrorChange::default());
        assert_eq!(copies.high_watermark(&[], 0, 20), Some(20));
        assert!(copies.acknowledge(&id("a"), 20, &[], marks(20, 25), 3000));
        let change = copies.review(&[], 5000, 60_000);
        assert_eq!(change.add, [id("a")]);
        assert_eq!([0, 1].map(|minimum| copies.high_watermark(&[], minimum, 30)), [Some(20), None]);
        copies.resolved(&change, 60_000);
        assert_eq!(copies.high_watermark(&[], 0, 30), Some(30), "the change was refused");
        assert_eq!(copies.high_watermark(&[id("a")], 1, 30), Some(20), "the change was made");
    }

    #[test]
    fn mirror_that_trails_closely_is_waited_for_but_not_for_long() {
        let mut copies = Copies::default();
        copies.acknowledge(&id("a"), 0, &[], marks(10, 10), 0);
        copies.acknowledge(&id("a"), 10, &[], marks(20, 20), 4000);
        assert_eq!(copies.high_watermark(&[], 0, 25), Some(25), "it took too long");
        assert!(copies.acknowledge(&id("a"), 20, &[], marks(30, 30), 4020));
        assert_eq!(copies.high_watermark(&[], 0, 35), Some(20));
        assert_eq!(copies.review(&[], 9000, 5100), MirrorChange::default());
        assert_eq!(copies.high_watermark(&[], 0, 35), Some(35));
    }

    #[test]
    fn member_that_is_silent_or_stuck_is_asked_out_and_counts_until_it_is() {
        let (mut copies, members) = (Copies::default(), [id("moving"), id("silent"), id("stuck")]);
        copies.review(&members, 2000, 0);
        for step in 0..6 {
            let marks = marks(0, 10 * step + 10);
            copies.acknowledge(&id("moving"), 10 * step, &members, marks, 500 * step);
            copies.acknowledge(&id("stuck"), 5, &members, marks, 500 * step);
        }
        assert_eq!(copies.review(&members, 2000, 2500).remove, members[1..]);
        assert_eq!(copies.high_watermark(&members, 0, 60), None);
        assert_eq!(copies.high_watermark(&members[..1], 0, 60), Some(50));
    }

    #[test]
    fn mirror_that_is_stuck_at_the_high_watermark_stays_out() {
        let mut copies = Copies::default();
        for now_ms in [0, 250, 500] {
            copies.acknowledge(&id("a"), 10, &[], marks(10, 12), now_ms);
            assert_eq!(copies.review(&[], 5000, now_ms), MirrorChange::default());
        }
        copies.acknowledge(&id("a"), 12, &[], marks(10, 13), 4000);
        assert_eq!(copies.review(&[], 5000, 4000).add, [id("a")]);
    }

    #[test]
    fn strangers_take_bounded_room_and_are_forgotten() {
        let mut copies = Copies::default();
        for number in 0..100 {
            copies.acknowledge(&id(&number.to_string()), 0, &[], marks(10, 10), 0);
        }
        assert_eq!(copies.0.len(), MAX_INSYNC_MIRRORS);
        copies.review(&[], 2000, 2001);
        assert!(copies.is_empty());
    }
}
