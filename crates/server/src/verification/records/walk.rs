//! Goes through two logs side by side, in the order of their offsets. It says what to read, and reads nothing itself.

use std::collections::VecDeque;
use std::ops::Range;

use ring::digest::{Context, SHA256};

use super::chunk::{Both, Chunk, Side, Stored};
use super::mismatch::Stop;
use super::rules::Rules;
use super::written::Stretch;

/// More than any sample has. Retention that keeps overtaking a comparison could make a list without end.
const MAX_RANGES: usize = 10_000;

#[derive(Default)]
struct Lane {
    /// Read, and not yet judged.
    waiting: VecDeque<Stored>,
    next_offset: i64,
    start: i64,
    reads_in_window: u32,
}

#[derive(Clone)]
pub struct Tally {
    pub compared: Vec<Range<i64>>,
    /// One side's log start had passed them before they were reached.
    pub deleted: Vec<Range<i64>>,
    pub batch_count: i64,
    pub record_count: i64,
    pub byte_count: i64,
    pub cleaned_batch_count: i64,
    pub digests: Both<Context>,
}

pub struct Walk {
    windows: VecDeque<Range<i64>>,
    /// All below it has been dealt with.
    position: i64,
    lanes: Both<Lane>,
    /// No window reaches across it.
    written_from: Option<i64>,
    pub rules: Rules,
    pub tally: Tally,
}

impl Walk {
    /// `windows` are the offsets to compare, in order. From `written_from` on, they were written back.
    pub fn new(windows: &[Range<i64>], written_from: Option<i64>, rules: Rules) -> Self {
        let tally = Tally {
            compared: Vec::new(),
            deleted: Vec::new(),
            batch_count: 0,
            record_count: 0,
            byte_count: 0,
            cleaned_batch_count: 0,
            digests: Both(Side::BOTH.map(|_| Context::new(&SHA256))),
        };
        let mut walk = Self {
            windows: windows.iter().cloned().collect(),
            position: 0,
            lanes: Both::default(),
            written_from,
            rules,
            tally,
        };
        walk.find_window();
        walk
    }

    pub fn position(&self) -> i64 {
        self.position
    }

    /// Whether the offsets at hand were written back, so that records are compared and not bytes.
    pub fn is_by_record(&self) -> bool {
        self.written_from.is_some_and(|first| self.position >= first)
    }

    /// The higher of the two log starts.
    pub fn floor(&self) -> i64 {
        self.lanes[Side::Original].start.max(self.lanes[Side::Copy].start)
    }

    pub fn reads_in_window(&self, side: Side) -> u32 {
        self.lanes[side].reads_in_window
    }

    /// The side to read next, and the offsets still wanted of it in this window. `None` at the end.
    pub fn wanted(&self) -> Option<(Side, Range<i64>)> {
        let end = self.windows.front()?.end;
        let is_dry =
            |side: &Side| self.lanes[*side].waiting.is_empty() && self.lanes[*side].next_offset < end;
        Side::BOTH.into_iter().find(is_dry).map(|side| (side, self.lanes[side].next_offset..end))
    }

    /// Takes what [`Self::wanted`] asked for, and judges as much as it can. Blocks.
    pub fn take(&mut self, side: Side, chunk: Chunk) -> Result<(), Stop> {
        let (lane, end) = (&mut self.lanes[side], self.windows.front().map_or(0, |window| window.end));
        lane.waiting.extend(chunk.batches.into_iter().filter(|stored| stored.header.base_offset < end));
        (lane.next_offset, lane.start) = (chunk.next_offset, lane.start.max(chunk.bounds.start));
        lane.reads_in_window += 1;
        self.rules.cleaned_below[side] = self.rules.cleaned_below[side].max(chunk.bounds.cleaned_below);
        while let Some(end) = self.find_window().filter(|_| self.wanted().is_none()) {
            let reached = match self.is_by_record() {
                true => self.judge_written(end)?,
                false => self.judge_next()?.unwrap_or(end),
            };
            extend(&mut self.tally.compared, self.position..reached);
            self.position = self.position.max(reached);
        }
        Ok(())
    }

    /// Moves on to where there is something to compare, and gives the end of that window.
    fn find_window(&mut self) -> Option<i64> {
        loop {
            let window = self.windows.front()?.clone();
            self.position = self.position.max(window.start);
            let floor = self.floor().min(window.end);
            extend(&mut self.tally.deleted, self.position..floor);
            self.position = self.position.max(floor);
            let position = self.position;
            for lane in &mut self.lanes.0 {
                if position >= window.end {
                    *lane = Lane { start: lane.start, ..Lane::default() };
                }
                lane.next_offset = lane.next_offset.max(position);
                while lane.waiting.pop_front_if(|stored| stored.header.next_offset() <= position).is_some() {}
            }
            if position < window.end {
                return Some(window.end);
            }
            self.windows.pop_front();
        }
    }

    /// Judges the lowest batch, and gives the offset after it. `None` if the window has no more.
    fn judge_next(&mut self) -> Result<Option<i64>, Stop> {
        let heads = self.lanes.0.iter().filter_map(|lane| lane.waiting.front());
        let Some(end) = heads.map(|stored| stored.header.next_offset()).min() else { return Ok(None) };
        let taken = Both(
            self.lanes
                .0
                .each_mut()
                .map(|lane| lane.waiting.pop_front_if(|stored| stored.header.base_offset < end)),
        );
        let is_identical = match &taken.0 {
            [Some(original), Some(copy)] => self.rules.judge_pair(original, copy)?,
            [Some(original), None] => self.rules.judge_lone(Side::Original, original).map(|()| false)?,
            [None, Some(copy)] => self.rules.judge_lone(Side::Copy, copy).map(|()| false)?,
            [None, None] => return Ok(None),
        };
        let tally = &mut self.tally;
        tally.cleaned_batch_count += i64::from(!is_identical);
        for side in Side::BOTH {
            taken[side].iter().for_each(|stored| tally.digests[side].update(&stored.bytes));
        }
        if let Some(Stored { header, bytes, .. }) = &taken[Side::Copy] {
            tally.batch_count += 1;
            tally.byte_count += bytes.len() as i64;
            tally.record_count += if header.is_control() { 0 } else { header.record_count.into() };
        }
        Ok(Some(end))
    }

    /// Judges the longer of the two lowest batches, as far as the other side has been read, and gives the offset that
    /// it has reached. So a batch that was joined or split is not opened again for each of its parts.
    fn judge_written(&mut self, window_end: i64) -> Result<i64, Stop> {
        let head_ends = Side::BOTH
            .into_iter()
            .filter_map(|side| Some((side, self.lanes[side].waiting.front()?.header.next_offset())));
        let Some((single, head_end)) = head_ends.max_by_key(|(_, end)| *end) else { return Ok(window_end) };
        let end = head_end.min(window_end).min(self.lanes[single.other()].next_offset);
        let batches = Both(self.lanes.0.each_mut().map(|lane| {
            let waiting = &*lane.waiting.make_contiguous();
            &waiting[..waiting.partition_point(|stored| stored.header.base_offset < end)]
        }));
        let (own, offsets) = (batches[Side::Copy], self.position..end);
        Stretch { rules: &mut self.rules, tally: &mut self.tally, offsets, batches }.judge(single)?;
        for stored in own.iter().filter(|stored| stored.header.next_offset().min(window_end) <= end) {
            self.tally.batch_count += 1;
            self.tally.byte_count += stored.bytes.len() as i64;
        }
        Ok(end)
    }
}

/// Beyond the limit, the last range grows over what lies between. The list of the other kind names that.
fn extend(ranges: &mut Vec<Range<i64>>, new: Range<i64>) {
    let is_full = ranges.len() >= MAX_RANGES;
    match ranges.last_mut() {
        _ if new.is_empty() => {}
        Some(last) if last.end == new.start || is_full => last.end = new.end,
        _ => ranges.push(new),
    }
}
