//! Which offsets of a partition are compared, and why the others are not.

use std::ops::Range;

use odraz_metadata::write_back::WrittenPartition;
use odraz_metadata::{MirrorState, Progress};
use odraz_wire::verification::Omission;

use super::chunk::Side;
use super::comparison::inclusive;
use super::mismatch::{Kind, Stop};

/// A sample has a window for about this many of its offsets, and no more windows than the second.
const OFFSETS_PER_WINDOW: f64 = 1000.0;
const MAX_WINDOWS: f64 = 100.0;

/// The copy's offsets are read before the source's, so that following its start never looks like a loss.
pub struct Extent<'a> {
    pub progress: &'a Progress,
    /// It ends at the last mirrored offset after a failover.
    pub copy: Range<i64>,
    pub source: Range<i64>,
    pub follows_source_start: bool,
}

impl Extent<'_> {
    /// The offsets that both sides should hold. The rest is added to `omissions`.
    pub fn windows(&self, omissions: &mut Vec<Omission>) -> Result<Vec<Range<i64>>, Stop> {
        let Self { progress, copy, source, .. } = self;
        let mut omit = |offsets: Range<i64>, reason: &str| omissions.extend(left_out(offsets, reason));
        let is_stopped = matches!(progress.state, MirrorState::Stopping | MirrorState::Stopped);
        let wanted_from = source.start.max(progress.start_offset);
        omit(source.start..wanted_from, "they lie before the offset at which the mirror was started");
        for range in &progress.skipped {
            omit(range.first..range.last + 1, "they were never copied");
        }
        for lost in without_skipped(wanted_from..copy.start.min(source.end), progress) {
            if self.follows_source_start && !is_stopped {
                let (first, last) = (lost.start, lost.end - 1);
                let message =
                    format!("the copy lacks offsets {first} to {last}, which the source still holds");
                return Err(Kind::Missing(Side::Copy).at(first, message));
            }
            omit(lost, "the copy's own retention has deleted them");
        }
        for kept in without_skipped(copy.start..source.start.min(copy.end), progress) {
            omit(kept, "the source has deleted them, and only the copy holds them");
        }
        let lag_reason = match progress.state {
            _ if is_stopped => "the source wrote them after the copy ended",
            MirrorState::Pausing | MirrorState::Paused => "they are not copied, as the partition is paused",
            MirrorState::Failed => "they are not copied, as the partition has failed",
            _ => "they had not been copied yet",
        };
        omit(copy.end.max(wanted_from)..source.end, lag_reason);
        Ok(without_skipped(wanted_from.max(copy.start)..copy.end, progress))
    }
}

/// The offsets to compare of what was written back. The rest is added to `omissions`.
///
/// They reach to Kafka's end even if that lies beyond the end here, which only a stray write brings about.
pub fn written_window(
    written: &WrittenPartition,
    here: &Range<i64>,
    kafka: &Range<i64>,
    omissions: &mut Vec<Omission>,
) -> Option<Range<i64>> {
    let mut omit = |offsets: Range<i64>, reason: &str| omissions.extend(left_out(offsets, reason));
    let first = written.first_offset;
    let (own_start, kafka_start) = (here.start.max(first), kafka.start.max(first));
    omit(written.from_offset.max(kafka.start)..first.min(kafka.end), "Kafka has only padding there");
    omit(kafka_start..own_start.min(kafka.end), "this cluster has deleted them, and only Kafka holds them");
    omit(own_start..kafka_start.min(here.end), "Kafka has deleted them, and only this cluster holds them");
    omit(kafka.end.max(first)..here.end, "they had not been written back yet");
    Some(own_start.max(kafka_start)..kafka.end).filter(|window| !window.is_empty())
}

fn left_out(offsets: Range<i64>, reason: &str) -> Option<Omission> {
    (!offsets.is_empty())
        .then(|| Omission { offsets: Some(inclusive(&offsets)), ..Omission::by_rule("", reason) })
}

fn without_skipped(mut rest: Range<i64>, progress: &Progress) -> Vec<Range<i64>> {
    let mut parts = Vec::new();
    for skipped in &progress.skipped {
        parts.push(rest.start..rest.end.min(skipped.first));
        rest.start = rest.start.max(skipped.last + 1);
    }
    parts.push(rest);
    parts.retain(|part| !part.is_empty());
    parts
}

/// That share of each range, as one window at a random place in each of its equal parts.
pub fn sample(ranges: &[Range<i64>], share: f64, mut random: impl FnMut() -> u64) -> Vec<Range<i64>> {
    let mut windows = Vec::new();
    for range in ranges {
        let length = range.end - range.start;
        let count = (length as f64 * share / OFFSETS_PER_WINDOW).clamp(1.0, MAX_WINDOWS) as i64;
        let border =
            |part: i64| range.start + (i128::from(length) * i128::from(part) / i128::from(count)) as i64;
        for part in 0..count {
            let room = border(part + 1) - border(part);
            let width = ((room as f64 * share).ceil() as i64).max(1).min(room);
            let start = border(part) + (random() % (room - width + 1) as u64) as i64;
            windows.push(start..start + width);
        }
    }
    windows
}
