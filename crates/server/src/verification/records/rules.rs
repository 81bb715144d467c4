//! Judges one batch, or one pair of batches with the same offsets.

use std::collections::BTreeMap;

use odraz_records::{BatchHeader, Record};

use super::chunk::{Both, Side, Stored};
use super::ledger::Ledger;
use super::mismatch::{self, Kind, Names, Stop};

const MAX_DISPUTES: usize = 10_000;

pub struct Rules {
    pub names: Names,
    /// Below these offsets, each side says that it may have been cleaned.
    pub cleaned_below: Both<i64>,
    /// The copy is not compacted while the original is, so it keeps no track of the gaps that it was sent.
    copy_has_unknown_gaps: bool,
    /// Absent from a sample, which cannot know what is latest.
    pub ledger: Option<Ledger>,
    /// By producer, where records begin that one side has committed and the other aborted. A failover does that
    /// rightly, so it counts only once a marker turns out to be missing.
    disputes: BTreeMap<i64, i64>,
}

impl Rules {
    pub fn new(names: Names, copy_has_unknown_gaps: bool, ledger: Option<Ledger>) -> Self {
        Self {
            names,
            cleaned_below: Both::default(),
            copy_has_unknown_gaps,
            ledger,
            disputes: BTreeMap::new(),
        }
    }

    fn note_outcomes(&mut self, original: &Stored, copy: &Stored) {
        let producer = copy.header.producer_id;
        let disagree =
            (original.is_aborted && copy.is_committed) || (original.is_committed && copy.is_aborted);
        if copy.header.is_control() {
            self.disputes.remove(&producer);
        } else if disagree
            && !original.header.is_empty()
            && !copy.header.is_empty()
            && self.disputes.len() < MAX_DISPUTES
        {
            self.disputes.entry(producer).or_insert(copy.header.base_offset);
        }
    }

    /// A copy that has been cleaned, or was sent gaps, also shows that the original may have been.
    pub fn may_lack(&self, side: Side, offset: i64) -> bool {
        offset < self.cleaned_below[Side::Copy]
            || match side {
                Side::Original => offset < self.cleaned_below[Side::Original],
                Side::Copy => self.copy_has_unknown_gaps,
            }
    }

    /// A batch that the other side has nothing of.
    pub fn judge_lone(&mut self, holder: Side, stored: &Stored) -> Result<(), Stop> {
        let (header, names) = (&stored.header, &self.names);
        mismatch::check_crc(names, holder, stored, None)?;
        if !self.may_lack(holder.other(), header.base_offset) {
            return Err(mismatch::lacks(names, holder.other(), header.base_offset, &mismatch::span(header)));
        }
        if let Some(first) = self.disputes.get(&header.producer_id).filter(|_| header.is_control()) {
            let what = format!("the marker that decides the transaction at offset {first}");
            return Err(mismatch::lacks(names, holder.other(), header.base_offset, &what));
        }
        if let Some(ledger) = self.ledger.as_mut().filter(|_| stored.decides_keys()) {
            let records = stored.open().map_err(|error| mismatch::unopened(names, holder, stored, &error))?;
            records.iter().flatten().for_each(|record| ledger.note_lone(holder, &record));
        }
        Ok(())
    }

    /// Two batches whose offsets overlap. Returns whether they are the same bytes.
    pub fn judge_pair(&mut self, original: &Stored, copy: &Stored) -> Result<bool, Stop> {
        mismatch::check_crc(&self.names, Side::Original, original, Some(copy))?;
        self.note_outcomes(original, copy);
        // One side may have heard of a commit before the other.
        let decides_keys = original.decides_keys() || copy.decides_keys();
        if original.bytes == copy.bytes {
            if let Some(ledger) = self.ledger.as_mut().filter(|_| decides_keys) {
                ledger.for_each_record(copy, Ledger::supersede);
            }
            return Ok(true);
        }
        mismatch::check_crc(&self.names, Side::Copy, copy, Some(original))?;
        let (theirs, ours) = (&original.header, &copy.header);
        if !self.may_lack(Side::Original, ours.base_offset)
            || !(shows_cleaning(theirs) || shows_cleaning(ours))
            || kept_by_cleaning(theirs) != kept_by_cleaning(ours)
        {
            return Err(mismatch::changed(&self.names, original, copy));
        }
        self.judge_records(Both([original, copy]), decides_keys).map(|()| false)
    }

    fn judge_records(&mut self, pair: Both<&Stored>, decides_keys: bool) -> Result<(), Stop> {
        let open = |side: Side| {
            let stored = pair[side];
            stored.open().map_err(|error| mismatch::unopened(&self.names, side, stored, &error))
        };
        let opened = [open(Side::Original)?, open(Side::Copy)?];
        let [mut theirs, mut ours] = opened.each_ref().map(|records| records.iter().flatten().peekable());
        loop {
            let offsets = [theirs.peek(), ours.peek()].map(|record| record.map(|record| record.offset));
            let Some(offset) = offsets.into_iter().flatten().min() else { return Ok(()) };
            let is_next = |record: &Record<'_>| record.offset == offset;
            let (holder, record) = match (theirs.next_if(is_next), ours.next_if(is_next)) {
                (Some(original), Some(copy)) => {
                    if let Some(message) = mismatch::in_record(&original, &copy) {
                        return Err(Kind::Changed.at(offset, message));
                    }
                    (None, copy)
                }
                (Some(original), None) => (Some(Side::Original), original),
                (None, Some(copy)) => (Some(Side::Copy), copy),
                (None, None) => return Ok(()),
            };
            if let Some(lacking) = holder.map(Side::other).filter(|side| !self.may_lack(*side, offset)) {
                return Err(mismatch::lacks(
                    &self.names,
                    lacking,
                    offset,
                    &format!("the record at offset {offset}"),
                ));
            }
            match (self.ledger.as_mut().filter(|_| decides_keys), holder) {
                (Some(ledger), Some(holder)) => ledger.note_lone(holder, &record),
                (Some(ledger), None) => ledger.supersede(&record),
                (None, _) => {}
            }
        }
    }
}

/// A cleaner rewrites a batch only to take records out, or to date its tombstones or its marker.
fn shows_cleaning(header: &BatchHeader) -> bool {
    header.record_count <= header.last_offset_delta || header.delete_horizon_ms().is_some()
}

fn kept_by_cleaning(header: &BatchHeader) -> impl PartialEq + use<> {
    (
        (header.base_offset, header.last_offset_delta, header.partition_leader_epoch),
        (header.producer_id, header.producer_epoch, header.base_sequence),
        (header.is_transactional(), header.is_control()),
    )
}
