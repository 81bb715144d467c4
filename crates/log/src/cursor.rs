//! A reader's private view of one segment, in which it finds offsets without holding a lock.

use std::sync::Arc;

use odraz_disk::File;

use crate::codec::Stored;
use crate::error::Result;
use crate::folder::LOG;
use crate::index::{IndexKind, OFFSET_ENTRY_BYTES, OffsetEntry};
use crate::scan::{Scanner, Step};
use crate::segment::{Mark, Segment};
use crate::state::{Shared, State};

/// Walking this far is cheaper than a search of the index.
const NEAR_BYTES: u64 = 16 << 10;
/// After this many index entries that lead to no good batch, the index is given up on.
const MAX_BAD_ENTRIES: usize = 16;

pub(crate) struct Cursor<'a> {
    pub scanner: Scanner,
    pub base: i64,
    shared: &'a Shared,
    revision: u64,
    checks_forgotten: u64,
    marks: Vec<Mark>,
    index_entries: u64,
    index_file: Option<Arc<dyn File>>,
}

impl<'a> Cursor<'a> {
    pub fn new(shared: &'a Shared, state: &State, segment: &Segment) -> Self {
        let (base, end) = (segment.base(), segment.summary.end);
        let mut scanner = Scanner::new(segment.file.clone(), shared.folder.path(base, LOG), end);
        scanner.checked = segment.checked.clone();
        scanner.damage = segment.damage.clone();
        scanner.stamps = (!state.history_has_holes).then(|| state.stamps.clone());
        let remembered = state.marks.iter().filter(|(of, _)| *of == base).map(|(_, mark)| *mark);
        Self {
            scanner,
            base,
            shared,
            revision: state.revision,
            checks_forgotten: state.checks_forgotten,
            marks: remembered.chain([end]).collect(),
            index_entries: segment.index(IndexKind::Offsets).digest.len / OFFSET_ENTRY_BYTES,
            index_file: None,
        }
    }

    /// Opens the first segment with a batch that ends after `offset`.
    pub fn from_offset(shared: &'a Shared, offset: i64) -> Option<Self> {
        let state = shared.state.lock();
        state.segment_from(offset).map(|segment| Self::new(shared, &state, segment))
    }

    pub fn start(&self) -> Mark {
        Mark::at(0, self.base)
    }

    /// The boundary before the first batch, or damage, that ends after `offset`.
    pub fn seek(&mut self, offset: i64) -> Result<Mark> {
        let mut at = self.skip(self.start(), offset, self.scanner.end.position)?;
        while at.offset < offset {
            let next = match self.scanner.step(at)? {
                Step::Batch(header) => Mark::after_batch(at.position, &header),
                Step::Damage(damage) => Mark::after_damage(&damage),
                Step::End => break,
            };
            if next.offset > offset {
                break;
            }
            at = next;
        }
        Ok(at)
    }

    /// A boundary from `from` on that is within both bounds, and close to one of them.
    pub fn skip(&mut self, from: Mark, max_offset: i64, max_position: u64) -> Result<Mark> {
        let within = |mark: &Mark| mark.offset <= max_offset && mark.position <= max_position;
        let known = self.marks.iter().copied().filter(within).chain([from]);
        let best = known.max_by_key(|mark| mark.position).unwrap_or(from);
        let beyond = self.marks.iter().filter(|mark| !within(mark)).map(|mark| mark.position);
        if best.offset >= max_offset
            || beyond.fold(max_position, u64::min).saturating_sub(best.position) <= NEAR_BYTES
        {
            return Ok(best);
        }

        let (mut low, mut high) = (0, self.index_entries);
        while low < high {
            let middle = low.midpoint(high);
            if self.entry(middle).is_some_and(|entry| within(&entry)) {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        for number in (0..low).rev().take(MAX_BAD_ENTRIES) {
            let Some(entry) = self.entry(number).filter(|entry| entry.position >= best.position) else {
                break;
            };
            // An entry counts only if a good batch with that very offset lies there.
            let header = self.scanner.good_batch(Mark::at(entry.position, best.offset))?;
            let found = header.map(|header| Mark::after_batch(entry.position, &header));
            if let Some(mark) = found.filter(|mark| mark.offset == entry.offset && within(mark)) {
                return Ok(mark);
            }
        }
        Ok(best)
    }

    /// The position at which an indexed batch is said to begin, and the offset after it.
    fn entry(&mut self, number: u64) -> Option<Mark> {
        let position = number * OFFSET_ENTRY_BYTES;
        let mut state = self.shared.state.lock();
        let index = state.segment_mut(self.base)?.index(IndexKind::Offsets);
        let entry = if let Some(pending) = position.checked_sub(index.stored_bytes()) {
            OffsetEntry::take(&mut index.pending.get(pending as usize..)?)?
        } else {
            drop(state);
            if self.index_file.is_none() {
                let folder = &self.shared.folder;
                self.index_file = folder.open(&folder.path(self.base, IndexKind::Offsets.extension())).ok();
            }
            let mut bytes = [0; OFFSET_ENTRY_BYTES as usize];
            self.index_file.as_ref()?.read_exact_at(&mut bytes, position).ok()?;
            OffsetEntry::take(&mut &bytes[..])?
        };
        Some(Mark::at(entry.position.into(), self.base.checked_add(i64::from(entry.relative_offset) + 1)?))
    }

    /// Shares what was verified and what was found damaged, and where the next read may start.
    pub fn finish(self, resume_at: Option<Mark>) {
        let mut state = self.shared.state.lock();
        if state.revision != self.revision {
            return;
        }
        if let Some(mark) = resume_at.filter(|mark| *mark != self.scanner.end) {
            state.remember_mark(self.base, mark);
        }
        let are_checks_fresh = state.checks_forgotten == self.checks_forgotten;
        let Some(segment) = state.segment_mut(self.base) else { return };
        if are_checks_fresh {
            segment.checked.merge(&self.scanner.checked);
        }
        for damage in self.scanner.damage {
            if let Err(index) = segment.damage.binary_search_by_key(&damage.position, |known| known.position)
            {
                segment.damage.insert(index, damage);
            }
        }
    }
}
