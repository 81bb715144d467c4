//! The partitions that one client fetches, and what it has been told about each.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use odraz_log::{Fetched, Offsets, ReadLimit};
use odraz_metadata::PartitionId;
use odraz_wire::messages::fetch::{EpochEndOffset, FetchPartition, FetchTopic, ForgottenTopic};
use odraz_wire::{ErrorCode, Uuid};

use super::asker::{Asker, Standing};
use crate::api::offset_for_leader_epoch::epoch_end;
use crate::replicas::{Changes, Replica, TopicRef, View};

type Key = (Arc<str>, Uuid, i32);

/// Between two looks at every partition, only those with a reason are looked at. This bounds the delay of the changes
/// that raise no signal, such as a follower's progress.
const FULL_SURVEY_INTERVAL_MS: i64 = 450;

#[derive(Default)]
pub struct Session {
    /// 0 for a fetch without a session.
    pub id: i32,
    pub changes: Arc<Changes>,
    by_id: bool,
    entries: Vec<Entry>,
    positions: BTreeMap<Key, usize>,
    /// Reading starts after the partition that was served last, so that none starves.
    first_position: usize,
    /// The view in which the entries' replicas were looked up.
    resolved_in: std::sync::Weak<View>,
    /// For whom. Any connection that knows a session's ID can use it.
    resolved_for: Standing,
    /// The position of each replica that reports to `changes`.
    watched: BTreeMap<PartitionId, usize>,
    /// The positions that the last survey had a finding for, or that a request has changed since.
    unsettled: BTreeSet<usize>,
    /// When the last full survey was, and how far it read.
    surveyed: Option<(i64, ReadLimit)>,
}

pub struct Entry {
    pub topic: Arc<str>,
    pub topic_id: Uuid,
    pub by_id: bool,
    pub wanted: FetchPartition,
    /// The replica that wakes this session.
    replica: Option<Arc<Replica>>,
    /// The outcome of looking the replica up. `None` until that is done.
    access: Option<ErrorCode>,
    /// Whether a follower's position has been passed on since it last changed.
    is_acknowledged: bool,
    /// Where the batches of the last reply ended.
    sent_until: Option<i64>,
    /// High watermark, last stable offset and log start.
    told: Option<(i64, i64, i64)>,
}

pub enum Finding {
    Idle(Offsets),
    /// There may be batches to read. For a synchronous mirror, with the offset that it takes for the high watermark.
    Readable(Arc<Replica>, Option<i64>),
    /// With whether they are in the page cache.
    Batches(Fetched, bool),
    Diverged(Offsets, EpochEndOffset),
    /// To this follower, in the consumer's rack.
    Redirect(Offsets, i32),
    Error(ErrorCode),
}

impl Session {
    pub fn new(id: i32, by_id: bool) -> Self {
        Self { id, by_id, ..Self::default() }
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn entry(&self, position: usize) -> &Entry {
        &self.entries[position]
    }

    pub fn update(&mut self, topics: Vec<FetchTopic>, forgotten: Vec<ForgottenTopic>) {
        for FetchTopic { topic, topic_id, partitions } in topics {
            let topic: Arc<str> = topic.into();
            for wanted in partitions {
                let position = *self
                    .positions
                    .entry((topic.clone(), topic_id, wanted.partition))
                    .or_insert(self.entries.len());
                match self.entries.get_mut(position) {
                    Some(entry) => {
                        self.unsettled.insert(position);
                        entry
                            .access
                            .take_if(|_| entry.wanted.current_leader_epoch != wanted.current_leader_epoch);
                        (entry.wanted, entry.is_acknowledged) = (wanted, false);
                    }
                    None => {
                        self.surveyed = None;
                        let (topic, by_id) = (topic.clone(), self.by_id);
                        self.entries.push(Entry {
                            topic,
                            topic_id,
                            by_id,
                            wanted,
                            replica: None,
                            access: None,
                            is_acknowledged: false,
                            sent_until: None,
                            told: None,
                        });
                    }
                }
            }
        }
        let mut gone = BTreeSet::new();
        for ForgottenTopic { topic, topic_id, partitions } in forgotten {
            let topic: Arc<str> = topic.into();
            gone.extend(partitions.into_iter().map(|index| (topic.clone(), topic_id, index)));
        }
        if !gone.is_empty() {
            for entry in self.entries.extract_if(.., |entry| gone.contains(&entry.key())) {
                entry.replica.inspect(|replica| replica.signal.stop_reporting_to(&self.changes));
            }
            (self.unsettled, self.surveyed) = ((0..self.entries.len()).collect(), None);
            self.positions = self.entries.iter().map(Entry::key).zip(0..).collect();
        }
    }

    /// For each request. One that `continues` was sent before the last reply came, and reads on from there.
    pub fn begin(&mut self, continues: bool) {
        for position in &self.unsettled {
            let entry = &mut self.entries[*position];
            if let Some(offset) = entry.sent_until.take().filter(|_| continues) {
                // The leader epoch that it names still fences it.
                (entry.wanted.fetch_offset, entry.wanted.last_fetched_epoch) = (offset, -1);
            }
        }
    }

    /// What there is to say, by position, in the order in which to read. Partitions with no news are left out.
    pub fn survey(&mut self, view: &Arc<View>, asker: &Asker<'_>, now_ms: i64) -> Vec<(usize, Finding)> {
        if self.resolved_in.as_ptr() != Arc::as_ptr(view) || self.resolved_for != asker.standing() {
            (self.resolved_in, self.resolved_for, self.surveyed) =
                (Arc::downgrade(view), asker.standing(), None);
            self.entries.iter_mut().for_each(|entry| entry.access = None);
        }
        let has_new_entries = self.surveyed.is_none();
        let is_recent = |(at_ms, limit)| now_ms - at_ms < FULL_SURVEY_INTERVAL_MS && limit == asker.limit;
        // Taken first, so that a signal during the survey counts for the next.
        let (raised, mut unsettled) = (self.changes.take(), std::mem::take(&mut self.unsettled));
        let mut due: Vec<usize> = if self.surveyed.is_some_and(is_recent) {
            unsettled.extend(raised.iter().filter_map(|id| self.watched.get(id)));
            unsettled.into_iter().collect()
        } else {
            self.surveyed = Some((now_ms, asker.limit));
            (0..self.entries.len()).collect()
        };
        let passed = due.partition_point(|position| *position < self.first_position);
        due.rotate_left(passed);
        if has_new_entries {
            self.watched.clear();
        }
        let mut findings = Vec::new();
        for position in due {
            let entry = &mut self.entries[position];
            let is_looked_up = entry.access.is_none();
            let finding = entry.examine(view, &self.changes, asker);
            if is_looked_up || has_new_entries {
                self.watched.extend(entry.replica.as_ref().map(|replica| (replica.id, position)));
            }
            if !matches!(finding, Finding::Idle(offsets) if entry.told == Some(told(offsets))) {
                self.unsettled.insert(position);
                findings.push((position, finding));
            }
        }
        findings
    }

    /// For a partition whose batch did not fit. Smaller ones behind it could otherwise take its turn for ever.
    pub fn read_first(&mut self, position: usize) {
        self.first_position = position;
    }

    /// Notes that a finding goes into the reply, and returns its entry. `None` if the client knows it already.
    pub fn note_reply(&mut self, position: usize, finding: &Finding) -> Option<&Entry> {
        let entry = &mut self.entries[position];
        entry.told = match finding {
            Finding::Idle(offsets) if entry.told == Some(told(*offsets)) => return None,
            Finding::Idle(offsets) => Some(told(*offsets)),
            Finding::Batches(fetched, _) => {
                (self.first_position, entry.sent_until) = (position + 1, Some(fetched.next_offset));
                Some(told(fetched.offsets))
            }
            Finding::Readable(..) | Finding::Diverged(..) | Finding::Redirect(..) | Finding::Error(_) => None,
        };
        Some(entry)
    }
}

pub fn as_shown(offsets: Offsets, own_limit: Option<i64>) -> Offsets {
    let high_watermark =
        own_limit.map_or(offsets.high_watermark, |limit| offsets.limit(ReadLimit::Below(limit)));
    Offsets { high_watermark, ..offsets }
}

fn told(offsets: Offsets) -> (i64, i64, i64) {
    (offsets.high_watermark, offsets.last_stable, offsets.start)
}

impl Entry {
    fn key(&self) -> Key {
        (self.topic.clone(), self.topic_id, self.wanted.partition)
    }

    pub fn topic_ref(&self) -> TopicRef<'_> {
        TopicRef::new(self.by_id, &self.topic, self.topic_id)
    }

    pub fn replica(&self) -> Option<&Arc<Replica>> {
        self.replica.as_ref()
    }

    pub fn is_past_log_start(&self) -> bool {
        self.replica.as_ref().is_some_and(|replica| self.wanted.fetch_offset > replica.reader.offsets().start)
    }

    pub fn is_news(&self, finding: &Finding) -> bool {
        matches!(finding, Finding::Idle(offsets) if self.told != Some(told(*offsets)))
    }

    fn resolve(&mut self, view: &View, changes: &Arc<Changes>, asker: &Asker<'_>) -> ErrorCode {
        match asker.replica(view, self.topic_ref(), &self.wanted) {
            Ok(replica) if self.replica.as_ref().is_some_and(|known| Arc::ptr_eq(known, replica)) => {}
            Ok(replica) => {
                replica.signal.report_to(changes, replica.id);
                self.replica = Some(replica.clone());
            }
            Err(code) => return code,
        }
        ErrorCode::NONE
    }

    fn examine(&mut self, view: &View, changes: &Arc<Changes>, asker: &Asker<'_>) -> Finding {
        let access = self.access.unwrap_or_else(|| self.resolve(view, changes, asker));
        self.access = Some(access);
        let Some(replica) = self.replica.as_ref().filter(|_| !access.is_error()) else {
            return Finding::Error(access);
        };
        let own_limit = asker.own_limit(replica);
        let (offsets, FetchPartition { fetch_offset, last_fetched_epoch, .. }) =
            (as_shown(replica.reader.offsets(), own_limit), &self.wanted);
        // Only the leader can tell a consumer that its offset does not exist.
        let misfit = |finding| {
            if replica.role().leads { finding } else { Finding::Error(ErrorCode::NOT_LEADER_OR_FOLLOWER) }
        };
        if *last_fetched_epoch >= 0 && *fetch_offset >= offsets.start {
            match epoch_end(replica, *last_fetched_epoch) {
                None => return misfit(Finding::Error(ErrorCode::OFFSET_OUT_OF_RANGE)),
                Some((epoch, end_offset)) if epoch < *last_fetched_epoch || end_offset < *fetch_offset => {
                    return misfit(Finding::Diverged(offsets, EpochEndOffset { epoch, end_offset }));
                }
                Some(_) => {}
            }
        }
        if !(offsets.start..=offsets.end).contains(fetch_offset) || asker.has_overshot(replica, &self.wanted)
        {
            return misfit(Finding::Error(ErrorCode::OFFSET_OUT_OF_RANGE));
        }
        if !std::mem::replace(&mut self.is_acknowledged, true) || asker.is_forgotten_by(replica) {
            asker.acknowledge(view, replica, &self.wanted);
        }
        match asker.nearer_replica(view, replica, *fetch_offset) {
            Some(follower) => Finding::Redirect(offsets, follower),
            None if *fetch_offset < offsets.limit(asker.limit) => {
                Finding::Readable(replica.clone(), own_limit)
            }
            None => Finding::Idle(offsets),
        }
    }
}
