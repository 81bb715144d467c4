//! What `mirror wait` waits for in topics that are written back: Kafka's ends, and then the groups' offsets.

use std::collections::BTreeMap;

use odraz_settings::Patterns;
use odraz_wire::write_back::{GROUPS_SYNC, TOPICS_SYNC, WriteBackState};
use tokio::time::Instant;

use super::status::{refuse_halted, topic_troubles};
use crate::failure::Failure;
use crate::mirror::status::Status;
use crate::mirror::targets::{Distance, began_within};

pub struct WrittenTargets {
    /// Empty for all topics.
    chosen: Patterns,
    called: Instant,
    /// For each topic and partition, the first end here that was learnt.
    ends: BTreeMap<(String, i32), Option<i64>>,
    /// Since when Kafka is known to hold all the ends. Commits are cut to its ends, so earlier ones may be short.
    reached: Option<Instant>,
    is_hurry_due: bool,
    was_topics_round_due: bool,
    /// What is wrong with topics that could not be waited for, as last seen.
    pub troubles: Vec<String>,
}

impl WrittenTargets {
    pub fn new(chosen: Patterns, called: Instant) -> Self {
        Self {
            chosen,
            called,
            ends: BTreeMap::new(),
            reached: None,
            is_hurry_due: false,
            was_topics_round_due: false,
            troubles: Vec::new(),
        }
    }

    pub fn partition_count(&self) -> usize {
        self.ends.len()
    }

    /// True once each time that Kafka has reached the ends, when a round of the groups' sync is all that is missing.
    pub fn take_hurry(&mut self) -> bool {
        std::mem::take(&mut self.is_hurry_due)
    }

    /// Takes in a status that was asked for at `asked` and had come by `answered`. Fails if some partition cannot get
    /// there without a person.
    pub fn distance(
        &mut self,
        status: &Status,
        asked: Instant,
        answered: Instant,
    ) -> Result<Distance, Failure> {
        self.learn(status);
        let mut distance = self.distance_of_records(status)?;
        if self.awaits_topics(status, asked) {
            distance.await_round(TOPICS_SYNC);
        }
        // A new topic that is refused has no partitions in the status.
        let skipped = status.sync(TOPICS_SYNC).into_iter().flat_map(|sync| &sync.skipped);
        for item in skipped
            .filter(|item| item.is_fault && (self.chosen.is_empty() || self.chosen.matches(&item.name)))
        {
            distance.obstructed(format!("{} does not reach Kafka: {}", item.name, item.reason));
        }
        if let Some(error) = status.sync(TOPICS_SYNC).and_then(|sync| sync.error_message.as_ref())
            && self.chosen.is_empty()
        {
            distance.obstructed(format!("new topics do not reach Kafka: {error}"));
        }
        if distance.pending.is_some() || self.ends.is_empty() {
            self.reached = None;
            return Ok(distance);
        }
        match (self.reached, status.sync(GROUPS_SYNC)) {
            (Some(reached), Some(sync)) => distance.add_sync(sync, asked - reached),
            (Some(_), None) => distance.await_round(GROUPS_SYNC),
            (None, _) => {
                (self.reached, self.is_hurry_due) = (Some(answered), true);
                distance.await_round(GROUPS_SYNC);
            }
        }
        Ok(distance)
    }

    fn learn(&mut self, status: &Status) {
        for copy in status.partitions.iter().filter(|copy| copy.is_among(&self.chosen)) {
            if let Some(written) = &copy.write_back {
                let end = self.ends.entry((copy.topic.clone(), copy.partition)).or_default();
                *end = end.or(written.local_offset);
            }
        }
        self.troubles = topic_troubles(status);
    }

    /// A topic that was created just before the call joins in the next round of a sync that works. The partitions of
    /// an answer are older than its syncs, so only the answer after that is sure to list it.
    fn awaits_topics(&mut self, status: &Status, asked: Instant) -> bool {
        let is_due = status
            .sync(TOPICS_SYNC)
            .is_some_and(|sync| sync.error_message.is_none() && !began_within(sync, asked - self.called));
        std::mem::replace(&mut self.was_topics_round_due, is_due) || is_due
    }

    fn distance_of_records(&self, status: &Status) -> Result<Distance, Failure> {
        let (copies, mut distance) = (status.by_partition(), Distance::default());
        for ((topic, partition), end) in &self.ends {
            let copy = copies.get(&(topic.as_str(), *partition));
            copy.map_or(Ok(()), |copy| refuse_halted(copy))?;
            let written = copy.and_then(|copy| copy.write_back.as_ref()).ok_or_else(|| {
                Failure::Work(format!(
                    "{topic}-{partition} is no longer written back, so Kafka will not catch up"
                ))
            })?;
            let pending = match (*end, written.kafka_offset) {
                _ if written.state == WriteBackState::Preparing => {
                    self.troubles.iter().take(1).for_each(|trouble| distance.obstructed(trouble.clone()));
                    format!("Kafka is being prepared for {topic}-{partition}")
                }
                (Some(end), Some(held)) if held >= end => continue,
                (Some(end), Some(held)) => {
                    format!("Kafka has {topic}-{partition} up to offset {held} of {end}")
                }
                (Some(_), None) => format!("the end of {topic}-{partition} at Kafka is unknown"),
                (None, _) => format!("the end of {topic}-{partition} here is unknown"),
            };
            let left = end.zip(written.kafka_offset).map_or(0, |(end, held)| (end - held).max(0));
            distance.offsets_left = distance.offsets_left.saturating_add(left.unsigned_abs());
            if let Some(error) = &written.error_message {
                distance.obstructed(format!("{topic}-{partition}: {error}"));
            }
            distance.pending.get_or_insert(pending);
        }
        Ok(distance)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use odraz_wire::mirror::DescribedSync;
    use odraz_wire::write_back::WriteBackState::{Blocked, Failed, Preparing, Writing};

    use super::*;
    use crate::mirror::write_back::status::example;

    fn targets(chosen: &str) -> WrittenTargets {
        WrittenTargets::new(Patterns::parse(chosen).unwrap(), Instant::now())
    }

    fn status(state: WriteBackState, local_offset: i64, kafka_offset: i64) -> Status {
        Status { partitions: vec![example(state, local_offset, kafka_offset)], syncs: Vec::new() }
    }

    fn with_sync(mut status: Status, name: &str, age_ms: i64) -> Status {
        status.syncs.push(("dr".into(), DescribedSync { name: name.into(), age_ms, ..Default::default() }));
        status
    }

    fn look(targets: &mut WrittenTargets, at_ms: u64, status: &Status) -> Result<Distance, Failure> {
        let at = targets.called + Duration::from_millis(at_ms);
        targets.distance(status, at, at)
    }

    #[test]
    fn the_first_end_is_the_goal_and_the_groups_need_a_round_after_it_is_reached() {
        let mut targets = targets("");
        for (at_ms, local_offset, kafka_offset, age_ms, pending, hurries) in [
            (0, -1, -1, 0, Some("the end of a-0 here is unknown"), false),
            (100, 5, -1, 0, Some("the end of a-0 at Kafka is unknown"), false),
            (200, 7, 4, 0, Some("Kafka has a-0 up to offset 4 of 5"), false),
            (300, 8, 5, 0, Some("the sync of write-back-groups has not finished a new round"), true),
            (400, 9, 5, 101, Some("the sync of write-back-groups has not finished a new round"), false),
            (500, 9, 5, 200, None, false),
        ] {
            let status = with_sync(status(Writing, local_offset, kafka_offset), GROUPS_SYNC, age_ms);
            assert_eq!(look(&mut targets, at_ms, &status).unwrap().pending.as_deref(), pending, "{at_ms}");
            assert_eq!(targets.take_hurry(), hurries, "{at_ms}");
        }
    }

    #[test]
    fn neither_a_missing_sync_nor_a_missing_partition_at_kafka_ends_the_wait() {
        for status in [status(Writing, 0, 0), with_sync(status(Preparing, 0, 0), GROUPS_SYNC, 0)] {
            let mut targets = targets("a");
            for at_ms in [0, 100, 200] {
                assert!(look(&mut targets, at_ms, &status).unwrap().pending.is_some());
            }
        }
    }

    #[test]
    fn a_halted_partition_fails_at_once_if_it_is_chosen() {
        for state in [Blocked, Failed] {
            let failure = look(&mut targets("a"), 0, &status(state, 5, 5)).unwrap_err();
            assert!(failure.to_string().contains("(refused)"), "{failure}");
            assert_eq!(look(&mut targets("b"), 0, &status(state, 5, 5)).unwrap(), Distance::default());
        }
    }

    #[test]
    fn a_write_back_that_is_stopped_meanwhile_fails() {
        let (mut targets, mut status) = (targets("a"), status(Writing, 5, 4));
        assert_eq!(look(&mut targets, 0, &status).unwrap().offsets_left, 1);
        status.partitions[0].write_back = None;
        assert!(look(&mut targets, 100, &status).unwrap_err().to_string().contains("no longer written back"));
    }

    #[test]
    fn a_new_topic_gets_one_round_to_join() {
        let mut targets = targets("new");
        for (at_ms, age_ms, is_pending) in [(0, 900, true), (100, 50, true), (200, 150, false)] {
            let status = with_sync(Status::default(), TOPICS_SYNC, age_ms);
            assert_eq!(look(&mut targets, at_ms, &status).unwrap().pending.is_some(), is_pending, "{at_ms}");
        }
    }
}
