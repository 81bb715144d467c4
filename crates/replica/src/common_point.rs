//! Finds where a local log parts from a source's, by comparing batches.
//!
//! It looks first where a failover or an epoch says that they part, which settles it in two comparisons, and bisects
//! otherwise. Where one side has deleted or cleaned its batches, only a failover's record can vouch for the other's.

use std::ops::Range;

use odraz_records::BatchHeader;

use crate::batch_identity::is_same_batch;

#[derive(Debug)]
pub struct CommonPointSearch {
    /// The offsets whose batches may still be worth comparing.
    open: Range<i64>,
    /// The end of the last batch that was the same.
    same_below: i64,
    /// The start of the first batch that was not, or the end of the shorter log.
    differs_from: i64,
    vouched_below: i64,
    local_start: i64,
    /// Highest first.
    hints: Vec<i64>,
    has_tried_last: bool,
    /// From where the comparison under way began, to the next batch that both logs may have.
    step: Option<Range<i64>>,
}

impl CommonPointSearch {
    pub fn new(local: Range<i64>, source: Range<i64>, mut hints: Vec<i64>, vouched_below: i64) -> Self {
        let differs_from = local.end.min(source.end);
        hints.sort_by(|a, b| b.cmp(a));
        Self {
            open: local.start.max(source.start)..differs_from,
            same_below: 0,
            differs_from,
            vouched_below,
            local_start: local.start,
            hints,
            has_tried_last: false,
            step: None,
        }
    }

    /// The offset at which the source's batch is wanted, with the local batch there. `None` once the search is over.
    /// `read_local` gives the first batch that ends after an offset.
    pub fn next_question<E>(
        &mut self,
        mut read_local: impl FnMut(i64) -> Result<Option<BatchHeader>, E>,
    ) -> Result<Option<(i64, BatchHeader)>, E> {
        while !self.open.is_empty() {
            let step = self.step.take().unwrap_or_else(|| self.next_step());
            let local = if step.end < self.open.end { read_local(step.end)? } else { None };
            match local.filter(|batch| batch.base_offset < self.open.end) {
                Some(batch) if batch.next_offset() > self.differs_from => {
                    self.note_difference(batch.base_offset)
                }
                Some(batch) => {
                    let offset = step.end.max(batch.base_offset);
                    self.step = Some(step);
                    return Ok(Some((offset, batch)));
                }
                None => {}
            }
            self.open.end = self.open.end.min(step.start);
        }
        Ok(None)
    }

    fn next_step(&mut self) -> Range<i64> {
        self.hints.retain(|hint| self.open.contains(hint));
        let offset = match self.hints.pop() {
            Some(hint) => hint,
            None if !std::mem::replace(&mut self.has_tried_last, true) => self.open.end - 1,
            None => self.open.start + (self.open.end - self.open.start) / 2,
        };
        offset..offset
    }

    /// Takes the source's first batch that ends after the offset asked for, if it has one.
    pub fn answer(&mut self, local: &BatchHeader, remote: Option<&BatchHeader>) {
        let Some(step) = self.step.take() else { return };
        match remote {
            Some(remote) if is_same_batch(local, remote) => {
                (self.same_below, self.open.start) = (local.next_offset(), local.next_offset());
            }
            // The source has cleaned it away. A later batch decides for both.
            Some(remote) if remote.base_offset >= local.next_offset() => {
                self.step = Some(step.start..remote.base_offset)
            }
            other => {
                other.inspect(|remote| self.note_difference(local.base_offset.min(remote.base_offset)));
                self.open.end = self.open.end.min(step.start);
            }
        }
    }

    fn note_difference(&mut self, offset: i64) {
        self.differs_from = self.differs_from.min(offset);
        self.open.end = self.open.end.min(offset);
    }

    pub fn has_found_same_batch(&self) -> bool {
        self.same_below > 0
    }

    /// The first local offset that is not known to be the source's too. 0 if nothing of the log can stay.
    pub fn common_point(&self) -> i64 {
        let point = self.same_below.max(self.vouched_below.min(self.differs_from));
        if point < self.local_start { 0 } else { point }
    }
}

#[cfg(test)]
mod tests {
    use odraz_records::BatchBuilder;

    use super::*;

    /// Batches of `size` records. Those of different writers differ in nothing but their content.
    fn written(offsets: Range<i64>, size: usize, writer: &str) -> Vec<BatchHeader> {
        let batch = |base| {
            let mut builder = BatchBuilder::new(base).leader_epoch(7);
            (0..size).for_each(|_| _ = builder.push(0, None, Some(writer.as_bytes())));
            BatchHeader::parse(&builder.build().unwrap()).unwrap()
        };
        offsets.step_by(size).map(batch).collect()
    }

    /// The common point, and how many batches were fetched for it.
    fn search(local: &[BatchHeader], source: &[BatchHeader], hints: &[i64], vouched: i64) -> (i64, usize) {
        let range = |log: &[BatchHeader]| log[0].base_offset..log[log.len() - 1].next_offset();
        let read =
            |log: &[BatchHeader], offset| log.iter().find(|batch| batch.next_offset() > offset).copied();
        let (mut search, mut fetches) =
            (CommonPointSearch::new(range(local), range(source), hints.to_vec(), vouched), 0);
        while let Some((offset, batch)) = search.next_question(|at| Ok::<_, ()>(read(local, at))).unwrap() {
            assert!(range(source).contains(&offset));
            search.answer(&batch, read(source, offset).as_ref());
            fetches += 1;
        }
        (search.common_point(), fetches)
    }

    fn forked(point: i64, local_end: i64, source_end: i64) -> [Vec<BatchHeader>; 2] {
        [(local_end, 2, "local"), (source_end, 3, "source")].map(|(end, size, writer)| {
            [written(0..point, 2, "both"), written(point..end, size, writer)].concat()
        })
    }

    #[test]
    fn every_fork_is_found_whatever_the_hints_say() {
        for point in (0..40).step_by(2) {
            for (local_tail, source_tail) in [(2, 3), (30, 3), (2, 30), (0, 9), (8, 0)] {
                let [local, source] = forked(point, point + local_tail, point + source_tail);
                for hints in [&[][..], &[point], &[5, 33], &[-1, 1000]] {
                    if !local.is_empty() && !source.is_empty() {
                        assert_eq!(search(&local, &source, hints, 0).0, point);
                        assert_eq!(search(&local, &source, hints, 1000).0, point);
                    }
                }
            }
        }
    }

    #[test]
    fn a_right_hint_takes_two_fetches_and_no_fork_one() {
        let [local, source] = forked(1000, 1200, 1300);
        assert_eq!(search(&local, &source, &[1000], 0), (1000, 2));
        assert_eq!(search(&local[..500], &source, &[], 0), (1000, 1));
    }

    #[test]
    fn equal_batches_after_a_failover_do_not_hide_it() {
        let [local, source] = forked(10, 16, 16).map(|log| [log, written(16..90, 2, "both")].concat());
        assert_eq!(search(&local, &source, &[10], 0).0, 10);
    }

    #[test]
    fn cleaned_batches_count_as_common_only_below_a_same_one_or_when_vouched_for() {
        let [local, mut source] = forked(100, 120, 130);
        source
            .retain(|batch| !(2..60).contains(&batch.base_offset) && !(80..100).contains(&batch.base_offset));
        assert_eq!(search(&local, &source, &[], 0).0, 80);
        assert_eq!(search(&local, &source, &[], 100).0, 100);
    }

    #[test]
    fn logs_that_do_not_overlap_have_only_what_is_vouched_for() {
        let (local, source) = (written(20..120, 2, "local"), written(500..600, 2, "source"));
        assert_eq!([0, 10, 100].map(|vouched| search(&local, &source, &[], vouched).0), [0, 0, 100]);
    }
}
