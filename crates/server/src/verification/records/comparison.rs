//! Compares two logs, one read at a time.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use odraz_wire::mirror::OffsetRange;
use odraz_wire::verification::ComparedLog;
use parking_lot::Mutex;

use super::chunk::{Both, Chunk, Side};
use super::latest::LatestValues;
use super::ledger::Ledger;
use super::mismatch::{self, Kind, Names, Stop};
use super::replica_log::ReplicaLog;
use super::rules::Rules;
use super::source_log::SourceLog;
use super::walk::{Tally, Walk};
use crate::node::Node;
use crate::verification::Halt;

/// About 40 MiB. More keys that are in doubt at once take more passes.
const MAX_LEDGER_KEYS: usize = 400_000;
/// A sample's reads double from this, as its windows may be small.
const FIRST_SAMPLE_READ_BYTES: i32 = 16 << 10;

pub enum Log {
    Source(Box<SourceLog>),
    Replica(ReplicaLog),
}

pub struct Comparison {
    logs: Both<Log>,
    names: Names,
    windows: Vec<Range<i64>>,
    /// From this offset on, the source's records were written back.
    written_from: Option<i64>,
    is_sample: bool,
    copy_has_unknown_gaps: bool,
    /// These two are shared only with the worker that takes a chunk.
    walk: Arc<Mutex<Walk>>,
    latest: Option<Arc<Mutex<LatestValues>>>,
    /// That of the first pass, once it is over.
    tally: Option<Tally>,
    /// Where the copy's open transaction begins, if the source has ended it.
    open_transaction: Option<i64>,
    /// The source has cleaned such a transaction, so the next marker that the copy gets may be that of a later one.
    pub may_lack_marker: bool,
    has_seemed_short: bool,
    read_bytes: Both<i64>,
    /// The higher of the two log starts.
    pub floor: i64,
}

impl Comparison {
    pub fn new(
        logs: Both<Log>,
        windows: Vec<Range<i64>>,
        written_from: Option<i64>,
        is_sample: bool,
        is_compacted: bool,
    ) -> Self {
        let (names, copy_has_unknown_gaps) = match &logs.0 {
            [Log::Replica(original), Log::Replica(copy)] => {
                (Both([original, copy].map(|log| format!("node {}", log.node_id))), false)
            }
            [original, _] => (
                Both(
                    written_from
                        .map_or(["the source", "the copy"], |_| ["Kafka", "this cluster"])
                        .map(str::to_owned),
                ),
                !is_compacted && matches!(original, Log::Source(source) if source.is_compacted),
            ),
        };
        let ledger = (!is_sample).then(|| Ledger::new(MAX_LEDGER_KEYS));
        let rules = Rules::new(names.clone(), copy_has_unknown_gaps, ledger);
        let walk = Arc::new(Mutex::new(Walk::new(&windows, written_from, rules)));
        let (latest, tally, open_transaction, has_seemed_short, read_bytes, floor) = Default::default();
        Self {
            logs,
            names,
            windows,
            written_from,
            is_sample,
            copy_has_unknown_gaps,
            walk,
            latest,
            tally,
            open_transaction,
            may_lack_marker: false,
            has_seemed_short,
            read_bytes,
            floor,
        }
    }

    pub fn read_bytes(&self) -> i64 {
        self.read_bytes[Side::Original].max(self.read_bytes[Side::Copy])
    }

    pub fn progress(&self) -> f64 {
        let position = if self.tally.is_some() { i64::MAX } else { self.walk.lock().position() };
        let count_below = |limit: i64| -> f64 {
            self.windows
                .iter()
                .map(|window| (limit.clamp(window.start, window.end) - window.start) as f64)
                .sum()
        };
        count_below(position) / count_below(i64::MAX).max(1.0)
    }

    /// Returns whether the two have been found the same.
    pub async fn advance(&mut self, node: &Arc<Node>, max_bytes: i32) -> Result<bool, Stop> {
        let Some(latest) = self.latest.clone() else { return self.walk_on(node, max_bytes).await };
        let wanted = latest.lock().wanted();
        if let Some((side, offset)) = wanted {
            let chunk = self.read(node, side, offset, max_bytes).await?;
            return node.workers.aside(move || latest.lock().take(offset, &chunk)).await.map(|()| false);
        }
        let lacks_marker = latest.lock().awaited_marker.is_some();
        latest.lock().verdict()?;
        self.floor = self.floor.max(latest.lock().floor);
        if let Some(offset) = self.open_transaction.filter(|offset| lacks_marker && *offset >= self.floor)
            && self.read(node, Side::Copy, offset, 1).await?.bounds.last_stable == offset
        {
            let message = format!(
                "the transaction that begins at offset {offset} has ended at the source, and neither side holds its \
                 marker, so `read_committed` consumers of the copy stop there"
            );
            return Err(Kind::OpenTransaction.at(offset, message));
        }
        let ledger = latest.lock().ledger.for_next_pass();
        let is_done = ledger.is_none();
        let rules = Rules::new(self.names.clone(), self.copy_has_unknown_gaps, ledger);
        (*self.walk.lock(), self.latest) = (Walk::new(&self.windows, self.written_from, rules), None);
        Ok(is_done)
    }

    async fn walk_on(&mut self, node: &Arc<Node>, mut max_bytes: i32) -> Result<bool, Stop> {
        let wanted = self.walk.lock().wanted();
        let Some((side, offsets)) = wanted else { return self.end_walk(node).await };
        if self.is_sample {
            max_bytes =
                max_bytes.min(FIRST_SAMPLE_READ_BYTES << self.walk.lock().reads_in_window(side).min(8));
        }
        let mut chunk = self.read(node, side, offsets.start, max_bytes).await?;
        if self.walk.lock().is_by_record() {
            chunk.keep_stable();
        }
        if chunk.next_offset <= offsets.start {
            return Err(self.ends_early(node, side, offsets).await?);
        }
        self.has_seemed_short = false;
        let walk = self.walk.clone();
        node.workers.aside(move || walk.lock().take(side, chunk)).await.map(|()| false)
    }

    /// A new leader can be slow to show what it holds, and one that was replaced unawares holds too little.
    async fn ends_early(&mut self, node: &Arc<Node>, side: Side, offsets: Range<i64>) -> Result<Stop, Stop> {
        let is_short = self.read(node, side, offsets.end, 1).await?.is_beyond_end;
        if let Log::Source(source) = &mut self.logs[side] {
            source.forget_leader();
        }
        if std::mem::replace(&mut self.has_seemed_short, is_short) && is_short {
            let what = format!("everything from offset {} on", offsets.start);
            return Ok(match self.walk.lock().is_by_record() {
                true => mismatch::lacks_written(side, offsets.start, &what),
                false => mismatch::lacks(&self.names, side, offsets.start, &what),
            });
        }
        Ok(Halt::Passing(format!("{} does not show offset {} yet", self.names[side], offsets.start)).into())
    }

    async fn end_walk(&mut self, node: &Arc<Node>) -> Result<bool, Stop> {
        let has_cleaned = self.walk.lock().tally.cleaned_batch_count > 0;
        let is_of_source = matches!(self.logs[Side::Original], Log::Source(_));
        let open = match has_cleaned && is_of_source && !self.is_sample {
            true => self.find_open_transaction(node).await?,
            false => None,
        };
        let mut walk = self.walk.lock();
        self.tally.get_or_insert_with(|| walk.tally.clone());
        self.floor = self.floor.max(walk.floor());
        let Some(ledger) = walk.rules.ledger.take() else { return Ok(true) };
        let mut latest = LatestValues::new(ledger, self.names.clone(), self.windows.clone(), self.floor);
        (self.open_transaction, latest.awaited_marker) = open.unzip();
        self.latest = Some(Arc::new(Mutex::new(latest)));
        Ok(false)
    }

    /// The first offset and the producer of a transaction that is open in the copy, and no longer at the source.
    async fn find_open_transaction(&mut self, node: &Arc<Node>) -> Result<Option<(i64, i64)>, Stop> {
        let end = self.windows.last().map_or(0, |window| window.end);
        let offset = self.read(node, Side::Copy, end, 1).await?.bounds.last_stable;
        if offset >= end {
            return Ok(None);
        }
        let theirs = self.read(node, Side::Original, offset, 1).await?;
        if theirs.bounds.last_stable <= offset {
            return Ok(None);
        }
        let first = theirs.batches.first().map(|first| first.header);
        self.may_lack_marker |= first.is_none_or(|first| first.base_offset > offset || first.is_empty());
        let chunk = self.read(node, Side::Copy, offset, 1).await?;
        Ok(chunk.batches.first().map(|first| (offset, first.header.producer_id)))
    }

    async fn read(
        &mut self,
        node: &Arc<Node>,
        side: Side,
        offset: i64,
        max_bytes: i32,
    ) -> Result<Chunk, Stop> {
        let chunk = match &mut self.logs[side] {
            Log::Source(log) => log.read(offset, max_bytes).await?,
            Log::Replica(log) => log.read(node, offset, max_bytes).await?,
        };
        self.read_bytes[side] += chunk.size_bytes();
        match &chunk.damage {
            Some(damage) => {
                let message = format!("{} is damaged at offset {offset}: {damage}", self.names[side]);
                Err(Kind::Damaged(side).at(offset, message))
            }
            None => Ok(chunk),
        }
    }

    /// What has been compared so far, and the offsets that were deleted before their turn.
    pub fn account(&self, is_whole: bool) -> (ComparedLog, Vec<Range<i64>>) {
        let tally = self.tally.clone().unwrap_or_else(|| self.walk.lock().tally.clone());
        let [original_node_id, node_id] = self.logs.0.each_ref().map(|log| match log {
            Log::Source(_) => -1,
            Log::Replica(log) => log.node_id,
        });
        let [original_digest, digest] = tally.digests.0.map(|context| match is_whole {
            true => Bytes::copy_from_slice(context.finish().as_ref()),
            false => Bytes::new(),
        });
        let compared = ComparedLog {
            node_id,
            original_node_id,
            ranges: tally.compared.iter().map(inclusive).collect(),
            batch_count: tally.batch_count,
            record_count: tally.record_count,
            byte_count: tally.byte_count,
            cleaned_batch_count: tally.cleaned_batch_count,
            original_digest,
            digest,
            by_record_from: self.written_from.unwrap_or(-1),
        };
        (compared, tally.deleted)
    }
}

pub fn inclusive(range: &Range<i64>) -> OffsetRange {
    OffsetRange { first: range.start, last: range.end - 1 }
}
