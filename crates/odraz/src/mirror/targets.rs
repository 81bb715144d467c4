//! The offsets that `mirror wait` waits for, and how far the copy is from them.

use std::collections::BTreeMap;
use std::time::Duration;

use odraz_wire::mirror::{DescribedSync, SourceOffset};

use super::acl_notices::ACL_SYNC;
use super::status::{FAILED, PartitionStatus, Status, known};
use crate::failure::Failure;

const AWAITED_SYNCS: [&str; 3] = ["configs", "groups", "share-groups"];

/// For each topic and partition, where it ended at the source, or why that is unknown.
#[derive(Debug, Default)]
pub struct Targets(BTreeMap<(String, i32), Result<i64, String>>);

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Distance {
    pub offsets_left: u64,
    /// The first thing that is not there yet; `None` when the wait is over.
    pub pending: Option<String>,
    /// The first error that holds something up.
    pub obstacle: Option<String>,
}

impl Distance {
    pub fn obstructed(&mut self, obstacle: String) {
        self.pending.get_or_insert_with(|| obstacle.clone());
        self.obstacle.get_or_insert(obstacle);
    }

    pub fn await_round(&mut self, sync: &str) {
        self.pending.get_or_insert_with(|| format!("the sync of {sync} has not finished a new round"));
    }

    /// The sync must have completed a round that began within `period`, and left out nothing by a fault.
    pub fn add_sync(&mut self, sync: &DescribedSync, period: Duration) {
        if let Some(item) = sync.skipped.iter().find(|item| item.is_fault) {
            self.obstructed(format!("the sync of {} skips {}: {}", sync.name, item.name, item.reason));
        }
        if began_within(sync, period) {
            return;
        }
        if let Some(error) = &sync.error_message {
            self.obstructed(format!("the sync of {} failed: {error}", sync.name));
        }
        self.await_round(&sync.name);
    }

    pub fn plus(self, other: Self) -> Self {
        Self {
            offsets_left: self.offsets_left.saturating_add(other.offsets_left),
            pending: self.pending.or(other.pending),
            obstacle: self.obstacle.or(other.obstacle),
        }
    }
}

/// Whether the last round that completed did.
pub fn began_within(sync: &DescribedSync, period: Duration) -> bool {
    u64::try_from(sync.age_ms).is_ok_and(|age_ms| Duration::from_millis(age_ms) <= period)
}

impl Targets {
    /// The first offset that was learnt stays, so that a busy source does not move the goal. So does a
    /// partition that a later answer leaves out.
    pub fn learn(&mut self, offsets: Vec<SourceOffset>) {
        for offset in offsets {
            let why = || offset.error_message.unwrap_or_else(|| "the source gave no offset".to_owned());
            let learnt = known(offset.end_offset).ok_or_else(why);
            let key = (offset.topic_name, offset.partition_index);
            if self.0.get(&key).is_none_or(Result::is_err) {
                self.0.insert(key, learnt);
            }
        }
    }

    pub fn partition_count(&self) -> usize {
        self.0.len()
    }

    pub fn are_known(&self) -> bool {
        !self.0.is_empty() && self.0.values().all(Result::is_ok)
    }

    /// Fails if some partition cannot get there without a person.
    pub fn distance(&self, status: &Status, since_call: Duration) -> Result<Distance, Failure> {
        let (copies, mut distance) = (status.by_partition(), Distance::default());
        for ((topic, partition), target) in &self.0 {
            let copy = copies.get(&(topic.as_str(), *partition)).copied();
            let copied = copy.and_then(|copy| copy.destination_offset);
            copy.filter(|copy| copy.state == FAILED).map_or(Ok(()), refuse_halted)?;
            match target {
                // A paused copy that is longer than the source has diverged from it.
                Ok(end) if copied > Some(*end) && copy.is_some_and(|copy| copy.source_offset.is_none()) => {
                    copy.map_or(Ok(()), refuse_halted)?;
                    distance
                        .obstructed(format!("the source has not confirmed the copy of {topic}-{partition}"));
                }
                Ok(end) if copied >= Some(*end) => {}
                Ok(end) => {
                    copy.map_or(Ok(()), refuse_halted)?;
                    let left = (end - copied.unwrap_or(0)).unsigned_abs();
                    distance.offsets_left = distance.offsets_left.saturating_add(left);
                    if let Some(error) = copy.and_then(|copy| copy.error_message.as_ref()) {
                        distance.obstructed(format!("{topic}-{partition}: {error}"));
                    }
                    distance.pending.get_or_insert_with(|| match copied {
                        Some(copied) => format!("{topic}-{partition} is at offset {copied} of {end}"),
                        None => format!("{topic}-{partition} has not started yet"),
                    });
                }
                Err(why) => {
                    distance.obstructed(format!(
                        "the end of {topic}-{partition} at the source is unknown: {why}"
                    ));
                }
            }
        }
        // A mirror that may not list ACLs still copies all else, so only a sync of them that works is awaited.
        let is_awaited = |sync: &DescribedSync| {
            AWAITED_SYNCS.contains(&sync.name.as_str())
                || (sync.name == ACL_SYNC && sync.error_message.is_none())
        };
        for (_, sync) in status.syncs.iter().filter(|(_, sync)| is_awaited(sync)) {
            distance.add_sync(sync, since_call);
        }
        Ok(distance)
    }
}

pub fn refuse_halted(copy: &PartitionStatus) -> Result<(), Failure> {
    let PartitionStatus { mirror, topic, partition, state, .. } = copy;
    let next_step = match state.as_str() {
        FAILED => format!("When the cause is gone, run: odraz mirror recover {mirror} --topics {topic}"),
        "PAUSED" => format!("Run: odraz mirror resume {mirror} --topics {topic}"),
        "STOPPED" => "Leave it out with --topics".to_owned(),
        _ => return Ok(()),
    };
    let cause = copy.error_message.as_ref().map(|error| format!(" ({error})")).unwrap_or_default();
    Err(Failure::Work(format!("{topic}-{partition} is {state} and will not catch up{cause}. {next_step}")))
}

#[cfg(test)]
mod tests {
    use odraz_wire::mirror::DescribedSync;

    use super::*;

    const SINCE_CALL: Duration = Duration::from_millis(100);

    fn targets(answers: &[i64]) -> Targets {
        let mut targets = Targets::default();
        for &end_offset in answers {
            targets.learn(vec![SourceOffset { topic_name: "a".into(), end_offset, ..Default::default() }]);
        }
        targets
    }

    fn copy(state: &str, offset: i64) -> Status {
        let copy = PartitionStatus {
            mirror: "dr".into(),
            topic: "a".into(),
            state: state.into(),
            destination_offset: known(offset),
            ..Default::default()
        };
        Status { partitions: vec![copy], syncs: Vec::new() }
    }

    fn is_over(answers: &[i64], status: &Status) -> bool {
        targets(answers).distance(status, SINCE_CALL).unwrap().pending.is_none()
    }

    #[test]
    fn the_first_known_offset_is_the_goal() {
        assert!(!targets(&[-1]).are_known());
        assert!(!is_over(&[-1], &copy("MIRRORING", 9)));
        assert!(!is_over(&[-1, 5], &copy("MIRRORING", 4)));
        assert!(is_over(&[-1, 5, 9, -1], &copy("MIRRORING", 5)));
    }

    #[test]
    fn an_empty_partition_must_exist_too() {
        assert!(!is_over(&[0], &Status::default()));
        assert!(!is_over(&[0], &copy("LOG_ALIGNMENT", -1)));
        assert!(is_over(&[0], &copy("MIRRORING", 0)));
    }

    #[test]
    fn a_halted_partition_ends_the_wait_unless_it_is_paused_at_the_goal() {
        for (state, end, next_step) in
            [("PAUSED", 5, "resume"), (FAILED, 5, "recover"), (FAILED, -1, "recover")]
        {
            let failure = targets(&[end]).distance(&copy(state, 4), SINCE_CALL).unwrap_err();
            assert!(
                failure.to_string().ends_with(&format!("odraz mirror {next_step} dr --topics a")),
                "{failure}"
            );
        }
        assert!(is_over(&[4], &copy("PAUSED", 4)));
        for (state, end) in [(FAILED, 4), (FAILED, 3), ("PAUSED", 3)] {
            assert!(targets(&[end]).distance(&copy(state, 4), SINCE_CALL).is_err());
        }
    }

    #[test]
    fn configs_and_groups_need_a_round_that_began_after_the_call() {
        for (name, age_ms, over) in [
            ("configs", -1, false),
            ("groups", 101, false),
            ("groups", 100, true),
            ("share-groups", 101, false),
            ("topics", -1, true),
        ] {
            let sync = DescribedSync { name: name.into(), age_ms, ..Default::default() };
            let status = Status { syncs: vec![("dr".into(), sync)], ..copy("MIRRORING", 5) };
            assert_eq!(is_over(&[5], &status), over, "{name} {age_ms}");
        }
    }
}
