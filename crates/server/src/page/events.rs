//! What has changed from one sample to the next, in words. A change of many partitions is one event.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use serde::Serialize;

use super::partitions::Condition;
use super::snapshot::{Broker, Mirror};

const KEPT: usize = 200;
const NAMED_TOPICS: usize = 2;
/// Partitions that follow others into a condition within this time join their event.
const JOIN_MS: i64 = 60_000;

#[derive(Debug, Clone, Copy, Serialize)]
#[serde(rename_all = "kebab-case")]
enum Tone {
    Bad,
    Warn,
    Good,
    Info,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Event {
    id: u64,
    at_ms: i64,
    tone: Tone,
    text: String,
    cause: Option<String>,
}

#[derive(Debug, Clone, Default)]
pub struct Events {
    newest_first: VecDeque<Arc<Event>>,
    /// What the newest event is about, if that is partitions.
    latest_change: Option<Arc<(Change, Affected)>>,
}

/// The condition that partitions have come into, and whether they are written back.
type Change = (Condition, bool);

#[derive(Debug, Default)]
struct Affected {
    partition_count: usize,
    topics: BTreeSet<String>,
    cause: Option<String>,
    causes_differ: bool,
}

impl Affected {
    fn add_cause(&mut self, cause: Option<&String>) {
        if let Some(cause) = cause {
            self.causes_differ |= self.cause.get_or_insert_with(|| cause.clone()) != cause;
        }
    }

    fn join(&mut self, other: &Self) {
        self.partition_count += other.partition_count;
        self.topics.extend(other.topics.iter().cloned());
        self.causes_differ |= other.causes_differ;
        self.add_cause(other.cause.as_ref());
    }

    fn subject(&self) -> String {
        let named: Vec<_> = self.topics.iter().take(NAMED_TOPICS).map(String::as_str).collect();
        let topics = match self.topics.len() - named.len() {
            0 => named.join(" and "),
            1 => format!("{} and 1 more topic", named.join(", ")),
            more => format!("{} and {more} more topics", named.join(", ")),
        };
        format!("{} of {topics}", partitions(self.partition_count))
    }
}

fn partitions(count: usize) -> String {
    format!("{count} partition{}", if count == 1 { "" } else { "s" })
}

impl Events {
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &Event> {
        self.newest_first.iter().map(|event| &**event)
    }

    fn push(&mut self, at_ms: i64, tone: Tone, text: String, cause: Option<String>) {
        let id = self.newest_first.front().map_or(0, |newest| newest.id + 1);
        self.newest_first.push_front(Arc::new(Event { id, at_ms, tone, text, cause }));
        self.newest_first.truncate(KEPT);
        self.latest_change = None;
    }

    pub fn note_start(&mut self, at_ms: i64, text: String) {
        self.push(at_ms, Tone::Info, text, None);
    }

    pub fn note_brokers(&mut self, at_ms: i64, before: &[Broker], now: &[Broker]) {
        for broker in now {
            let earlier = before.iter().find(|earlier| earlier.id == broker.id).map(|earlier| earlier.state);
            let (tone, change, cause) = match (earlier, broker.state) {
                (Some(earlier), state) if earlier == state => continue,
                (None, _) => (Tone::Info, "has joined", None),
                (_, "ACTIVE") => (Tone::Good, "is back", None),
                (_, "FENCED") => (Tone::Bad, "is down", Some("its heartbeats have stopped".to_owned())),
                _ => (Tone::Warn, "was stopped", None),
            };
            self.push(at_ms, tone, format!("Node {} {change}", broker.id), cause);
        }
    }

    /// `is_start` marks the node's first sample.
    pub fn note_changes(&mut self, at_ms: i64, before: Option<&Mirror>, now: &Mirror, is_start: bool) {
        self.note_syncs(at_ms, before, now);
        self.note_partitions(at_ms, now, is_start);
        // Single partitions cross the line too often for a list that is to keep the rare events.
        let behind = now.totals.count(Condition::Behind);
        let was_behind = before.is_some_and(|before| before.totals.count(Condition::Behind) > 0);
        if behind > 0 && !was_behind {
            let cause = format!("{} over the limit of check.max.lag.ms", partitions(behind));
            self.push(at_ms, Tone::Warn, "The copy is behind".to_owned(), Some(cause));
        } else if was_behind && behind == 0 && now.totals.copying_lag.is_some() {
            self.push(at_ms, Tone::Good, "No partition is behind any more".to_owned(), None);
        }
    }

    fn note_syncs(&mut self, at_ms: i64, before: Option<&Mirror>, now: &Mirror) {
        let (mut failing, mut mended) = (Vec::new(), Vec::new());
        for sync in &now.syncs {
            let mut earlier = before.iter().flat_map(|before| &before.syncs);
            match (earlier.any(|it| it.name == sync.name && it.error.is_some()), &sync.error) {
                (false, Some(error)) => failing.push((sync.name.as_str(), error)),
                (true, None) => mended.push(sync.name.as_str()),
                _ => {}
            }
        }
        if let Some((_, error)) = failing.first() {
            let names: Vec<_> = failing.iter().map(|(name, _)| *name).collect();
            self.push(at_ms, Tone::Bad, format!("Sync fails: {}", names.join(", ")), Some((*error).clone()));
        }
        if !mended.is_empty() {
            self.push(at_ms, Tone::Good, format!("Sync works again: {}", mended.join(", ")), None);
        }
    }

    fn note_partitions(&mut self, at_ms: i64, now: &Mirror, is_start: bool) {
        let mut changes = BTreeMap::<Change, Affected>::new();
        for topic in &now.topics.rows {
            for partition in &topic.partitions.rows {
                let coarse = |condition| match condition {
                    Condition::Behind if partition.is_written_back => Condition::WritingBack,
                    Condition::Behind => Condition::Healthy,
                    other => other,
                };
                let condition = coarse(partition.condition);
                // Every partition begins with an unknown lag. One with a doubt is told of once it has caught up.
                let is_news = partition.before.map_or(Condition::Unknown, coarse) != condition
                    && (partition.condition, partition.before)
                        != (Condition::Behind, Some(Condition::Warning));
                if is_news {
                    let affected = changes.entry((condition, partition.is_written_back)).or_default();
                    affected.partition_count += 1;
                    affected.topics.insert(topic.name.clone());
                    affected.add_cause(partition.cause.as_ref());
                }
            }
        }
        for (key @ (condition, is_written_back), mut affected) in changes.into_iter().rev() {
            let mut began_ms = at_ms;
            if let Some(latest) = self.latest_change.take().filter(|latest| latest.0 == key)
                && let Some(event) = self.newest_first.pop_front_if(|event| at_ms - event.at_ms < JOIN_MS)
            {
                affected.join(&latest.1);
                began_ms = event.at_ms;
            }
            let (tone, change) = match condition {
                Condition::Failed if is_written_back => (Tone::Bad, "Write-back failed"),
                Condition::Error if is_written_back => (Tone::Bad, "Write-back error"),
                Condition::Blocked => (Tone::Bad, "Write-back blocked"),
                Condition::Preparing => (Tone::Info, "Preparing write-back"),
                Condition::WritingBack => (Tone::Good, "Writing back"),
                Condition::Failed => (Tone::Bad, "Failed"),
                Condition::Error => (Tone::Bad, "Error"),
                Condition::Paused => (Tone::Warn, "Paused"),
                Condition::Unknown => (Tone::Warn, "Lag unknown"),
                Condition::Warning => (Tone::Warn, "Warning"),
                Condition::Stopping => (Tone::Info, "Failing over"),
                Condition::Stopped => (Tone::Info, "Failed over"),
                Condition::Healthy | Condition::Behind => (Tone::Good, "Copying"),
            };
            let others = if affected.causes_differ { " (and other causes)" } else { "" };
            let cause = affected.cause.as_ref().map(|cause| format!("{cause}{others}"));
            // What the node finds when it starts may have happened long ago.
            let is_stored = matches!(condition, Condition::Failed | Condition::Paused | Condition::Stopped);
            let when = if is_start && is_stored { " earlier" } else { "" };
            self.push(began_ms, tone, format!("{change}{when}: {}", affected.subject()), cause);
            self.latest_change = (!is_start).then(|| Arc::new((key, affected)));
        }
    }
}
