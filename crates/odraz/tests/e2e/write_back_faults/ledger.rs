//! What the producers were promised. Unlike the log at Odraz, it keeps what compaction removes.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::clusters::{COMPACTED, Side};
use crate::support::*;

/// A topic, a partition and an offset.
pub type Place = (String, i32, i64);

#[derive(Clone, Default)]
pub struct Ledger(Arc<Mutex<Entries>>);

#[derive(Default)]
struct Entries {
    confirmed: BTreeMap<Place, Record>,
    /// Their producers do not know what became of them.
    doubtful: Vec<Record>,
}

/// What is the same on both sides, which the leader epoch is not.
pub fn entry(read: &ConsumedRecord) -> (Place, Record) {
    let ConsumedRecord { topic, partition, offset, timestamp_ms, key, value, headers, .. } = read.clone();
    ((topic, partition, offset), Record { partition, key, value, headers, timestamp_ms: Some(timestamp_ms) })
}

impl Ledger {
    /// A check that fails must not make the producers panic too.
    fn entries(&self) -> MutexGuard<'_, Entries> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Notes how a send or a commit has ended, and says whether it succeeded.
    pub fn note(&self, topic: &str, records: Vec<Record>, outcome: ClientResult<Vec<i64>>) -> bool {
        let mut entries = self.entries();
        match &outcome {
            Ok(offsets) => {
                for (record, &offset) in records.into_iter().zip(offsets) {
                    entries.confirmed.insert((topic.to_owned(), record.partition, offset), record);
                }
            }
            Err(error) => {
                eprintln!("  a write to {topic} is in doubt: {error}");
                entries.doubtful.extend(records);
            }
        }
        outcome.is_ok()
    }

    /// Asserts that none of these has taken the offset of another. It holds while producers run, too.
    #[track_caller]
    pub fn assert_none_displaced(&self, side: Side, read: &[ConsumedRecord]) {
        let entries = self.entries();
        for (place, record) in read.iter().map(entry) {
            if let Some(confirmed) = entries.confirmed.get(&place) {
                assert_eq!(&record, confirmed, "at {place:?} of {side:?}: read, and confirmed");
            }
        }
    }

    /// Asserts that these are the confirmed records, but for those that compaction may have removed.
    #[track_caller]
    pub fn assert_matches(&self, side: Side, read: &[ConsumedRecord]) {
        self.assert_none_displaced(side, read);
        let (entries, read) = (self.entries(), BTreeMap::from_iter(read.iter().map(entry)));
        for (place, record) in &read {
            let is_known = entries.confirmed.contains_key(place) || entries.doubtful.contains(record);
            assert!(is_known, "{side:?} has a record at {place:?} that nobody committed there: {record:?}");
        }
        let mut later_keys = BTreeSet::new();
        let all = BTreeMap::from_iter(entries.confirmed.iter().chain(&read));
        for (place @ (topic, partition, _), record) in all.into_iter().rev() {
            let is_superseded = topic == COMPACTED && !later_keys.insert((partition, &record.key));
            assert!(is_superseded || read.contains_key(place), "{side:?} lacks {place:?}: {record:?}");
        }
    }
}
