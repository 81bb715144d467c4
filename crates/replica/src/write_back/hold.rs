//! How far retention and compaction may go in a log whose records from `unwritten` on are not at Kafka yet.

use odraz_log::SegmentInfo;

fn held(segments: &[SegmentInfo], unwritten: i64, below: i64) -> impl Iterator<Item = &SegmentInfo> {
    segments.iter().filter(move |segment| segment.end_offset > unwritten && segment.base_offset < below)
}

/// Where the log may start, if retention wants it to start at `wanted`. At most `max_bytes` are kept for longer.
pub fn retention_limit(segments: &[SegmentInfo], unwritten: i64, wanted: i64, max_bytes: u64) -> i64 {
    let mut left_bytes: u64 = held(segments, unwritten, wanted).map(|segment| segment.size_bytes).sum();
    let fits = |segment: &&SegmentInfo| {
        left_bytes -= segment.size_bytes;
        left_bytes + segment.size_bytes <= max_bytes
    };
    held(segments, unwritten, wanted).find(fits).map_or(wanted, |segment| segment.base_offset)
}

/// Whether at most `max_bytes` would be kept from compaction.
pub fn may_compaction_wait(segments: &[SegmentInfo], unwritten: i64, max_bytes: u64) -> bool {
    let active_base = segments.last().map_or(0, |active| active.base_offset);
    let waiting_bytes: u64 = held(segments, unwritten, active_base).map(|segment| segment.size_bytes).sum();
    waiting_bytes <= max_bytes
}

#[cfg(test)]
mod tests {
    use super::*;

    fn four_segments() -> Vec<SegmentInfo> {
        let segment = |base_offset| SegmentInfo {
            base_offset,
            end_offset: base_offset + 10,
            size_bytes: 100,
            max_timestamp: 0,
        };
        [0, 10, 20, 30].map(segment).into()
    }

    #[test]
    fn retention_stops_at_the_first_unwritten_segment_until_too_much_is_kept() {
        let limit = |unwritten, max_bytes| retention_limit(&four_segments(), unwritten, 30, max_bytes);
        assert_eq!([limit(15, 200), limit(15, 199), limit(15, 0)], [10, 20, 30]);
        assert_eq!([limit(20, 1000), limit(30, 1000), limit(35, 1000)], [20, 30, 30]);
    }

    #[test]
    fn compaction_waits_until_too_much_does() {
        let limit = |unwritten, max_bytes| may_compaction_wait(&four_segments(), unwritten, max_bytes);
        assert_eq!([limit(15, 200), limit(15, 199), limit(35, 0)], [true, false, true]);
    }
}
