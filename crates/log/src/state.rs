//! The state that the writer publishes and readers consult.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use odraz_records::{BatchHeader, Control};
use parking_lot::Mutex;

use crate::Offsets;
use crate::durable::{Durability, Rolled};
use crate::epochs::Epochs;
use crate::folder::Folder;
use crate::index::AbortEntry;
use crate::producers::Producers;
use crate::segment::{Mark, Segment};
use crate::snapshot;

const REMEMBERED_MARKS: usize = 8;
const HOT_STEP_BYTES: u64 = 1 << 20;
const HOT_STEPS: usize = 16;
const HOT_MS: i64 = 60_000;

#[derive(Debug)]
pub(crate) struct Shared {
    pub folder: Folder,
    pub state: Mutex<State>,
    /// Rises, under the lock on `state`, before any byte that was readable is cut.
    pub truncations: Arc<AtomicU64>,
}

/// A run of recently written batches, which the page cache can be expected to hold.
#[derive(Debug)]
pub(crate) struct HotStep {
    pub first_offset: i64,
    bytes: u64,
    began_ms: i64,
}

#[derive(Debug)]
pub(crate) struct State {
    pub offsets: Offsets,
    /// By base offset. A run of them can be swapped, with a call to [`State::revise`].
    pub sealed: Vec<Segment>,
    pub active: Segment,
    /// As it was appended, even if compaction has rewritten it since.
    pub last_batch: Option<BatchHeader>,
    pub epochs: Epochs,
    /// The epoch in each run of batches. No CRC covers that field, so reads check it against this.
    pub stamps: Arc<Epochs>,
    /// By marker offset.
    pub aborts: Vec<AbortEntry>,
    /// The marker offset of ended transactions that may still be unstable, under their first offset.
    pub unreplicated: BTreeMap<i64, i64>,
    /// Where the earliest open transaction begins.
    first_open_offset: Option<i64>,
    pub durability: Durability,
    /// Compaction has been through everything below this offset.
    pub cleaned_offset: i64,
    /// How far the last pass meant to get. If it fell short, the next is due whatever the dirty ratio.
    pub cleaning_goal: i64,
    /// Records below this offset may have superseded older ones, which are gone. A pass that broke off counts too.
    pub cleaning_reach: i64,
    /// Whether the epochs, producers and aborts were rebuilt from segments with damage in them.
    pub history_has_holes: bool,
    /// Where recent appends and reads ended, with the segment's base. The next read starts there.
    pub marks: VecDeque<(i64, Mark)>,
    pub hot: VecDeque<HotStep>,
    /// Rises when segments change other than by growing, which voids the reads in progress.
    pub revision: u64,
    /// How often the segments have forgotten what was verified.
    pub checks_forgotten: u64,
    /// Rises with everything that a flush should save.
    pub changes: u64,
}

impl State {
    pub fn new(active: Segment) -> Self {
        let base = active.base();
        Self {
            offsets: Offsets { start: base, last_stable: base, high_watermark: base, end: base },
            sealed: Vec::new(),
            active,
            last_batch: None,
            epochs: Epochs::default(),
            stamps: Arc::default(),
            aborts: Vec::new(),
            unreplicated: BTreeMap::new(),
            first_open_offset: None,
            durability: Durability::default(),
            cleaned_offset: 0,
            cleaning_goal: 0,
            cleaning_reach: 0,
            history_has_holes: false,
            marks: VecDeque::new(),
            hot: VecDeque::new(),
            revision: 0,
            checks_forgotten: 0,
            changes: 0,
        }
    }

    pub fn segments(&self) -> impl DoubleEndedIterator<Item = &Segment> {
        self.sealed.iter().chain([&self.active])
    }

    pub fn segments_mut(&mut self) -> impl Iterator<Item = &mut Segment> {
        self.sealed.iter_mut().chain([&mut self.active])
    }

    pub fn bases(&self) -> Vec<i64> {
        self.segments().map(Segment::base).collect()
    }

    pub fn segment_mut(&mut self, base: i64) -> Option<&mut Segment> {
        match self.sealed.binary_search_by_key(&base, Segment::base) {
            Ok(index) => self.sealed.get_mut(index),
            Err(_) => Some(&mut self.active).filter(|active| active.base() == base),
        }
    }

    /// The first segment with a batch that ends after `offset`.
    pub fn segment_from(&self, offset: i64) -> Option<&Segment> {
        let passed = self.sealed.partition_point(|segment| segment.summary.end.offset <= offset);
        let mut rest = self.sealed.iter().skip(passed).chain([&self.active]);
        rest.find(|segment| segment.size_bytes() > 0 && segment.summary.end.offset > offset)
    }

    /// Where the last stored batch ends. The log's own end can lie further on, after a gap.
    pub fn data_end(&self) -> Option<i64> {
        self.segments().rfind(|segment| segment.size_bytes() > 0).map(|segment| segment.summary.end.offset)
    }

    pub fn touch_active(&mut self) {
        self.changes += 1;
        self.active.changed_at = self.changes;
    }

    pub fn revise(&mut self) {
        self.revision += 1;
        self.marks.clear();
    }

    pub fn roll(&mut self, mut next: Segment, producers: &Producers) {
        next.snapshot = Some(snapshot::encode(producers));
        self.active.index_max_timestamp();
        self.touch_active();
        self.durability.rolled.push(Rolled {
            base: self.active.base(),
            file: self.active.file.clone(),
            changes: self.changes,
            gap_from: Some(self.offsets.end).filter(|end| *end < next.base()),
        });
        self.offsets.end = self.offsets.end.max(next.base());
        self.sealed.push(std::mem::replace(&mut self.active, next));
        self.touch_active();
    }

    /// Counts a verified batch that lies at the end of the active segment.
    pub fn push_batch(
        &mut self,
        header: &BatchHeader,
        control: Option<Control>,
        producers: &mut Producers,
        index_interval_bytes: u64,
        now_ms: i64,
    ) {
        if self.active.size_bytes() == 0 {
            self.active.summary.first_append_ms = now_ms;
        }
        self.active.push_batch(header, index_interval_bytes);
        self.touch_active();
        self.offsets.end = header.next_offset();
        self.last_batch = Some(*header);

        let epoch = header.partition_leader_epoch;
        if self.epochs.latest() != Some(epoch) {
            self.epochs.assign(epoch, header.base_offset.max(self.offsets.start));
        }
        if self.stamps.latest() != Some(epoch) {
            Arc::make_mut(&mut self.stamps).push(epoch, header.base_offset);
        }
        let ended = producers.apply(header, control);
        self.unreplicated.extend(ended.first_offset.map(|first| (first, header.last_offset())));
        if let Some(abort) = ended.abort {
            self.active.push_abort(&abort);
            self.aborts.push(abort);
        }
    }

    /// Replaces the aborted transactions, and with them every transaction index.
    pub fn set_aborts(&mut self, aborts: Vec<AbortEntry>) {
        self.changes += 1;
        let changes = self.changes;
        for segment in self.segments_mut() {
            segment.set_aborts(&aborts);
            segment.changed_at = changes;
        }
        self.aborts = aborts;
    }

    /// Brings the high watermark within the log, and works out the last stable offset.
    pub fn settle(&mut self, producers: &Producers) {
        self.first_open_offset = producers.first_open_offset();
        self.settle_offsets();
    }

    pub fn raise_high_watermark(&mut self, offset: i64) -> bool {
        let moves = offset.min(self.offsets.end) > self.offsets.high_watermark;
        if moves {
            self.offsets.high_watermark = offset;
            self.changes += 1;
            self.settle_offsets();
        }
        moves
    }

    fn settle_offsets(&mut self) {
        let offsets = &mut self.offsets;
        offsets.high_watermark = offsets.high_watermark.min(offsets.end).max(offsets.start);
        while let Some(first) = self.unreplicated.first_entry()
            && *first.get() < offsets.high_watermark
        {
            first.remove();
        }
        let unstable = self.unreplicated.keys().next().copied().into_iter().chain(self.first_open_offset);
        offsets.last_stable = unstable.fold(offsets.high_watermark, i64::min).max(offsets.start);
    }

    pub fn remember_mark(&mut self, base: i64, mark: Mark) {
        if self.marks.contains(&(base, mark)) {
            return;
        }
        if self.marks.len() == REMEMBERED_MARKS {
            self.marks.pop_front();
        }
        self.marks.push_back((base, mark));
    }

    pub fn remember_write(&mut self, first_offset: i64, bytes: u64, now_ms: i64) {
        self.hot.retain(|step| now_ms.saturating_sub(step.began_ms) < HOT_MS);
        match self.hot.back_mut() {
            Some(step) if step.bytes < HOT_STEP_BYTES => step.bytes += bytes,
            _ => self.hot.push_back(HotStep { first_offset, bytes, began_ms: now_ms }),
        }
        if self.hot.len() > HOT_STEPS {
            self.hot.pop_front();
        }
    }
}
