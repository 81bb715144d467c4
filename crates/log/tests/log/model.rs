//! Random histories with power cuts, against a list of batches.

use odraz_records::{Batch, BatchHeader};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

struct Run {
    disk: MemoryDisk,
    log: Log,
    /// Includes the batches below the log start.
    batches: Vec<(BatchHeader, Vec<u8>)>,
    begun: Option<odraz_log::Flush>,
}

impl Run {
    fn append(&mut self, dice: u64) {
        let (mut bytes, mut offset) = (Vec::new(), self.log.offsets().end);
        for dice in dice.to_le_bytes() {
            offset += [0, 0, 5][usize::from(dice % 3)] + if dice == 255 { 1 << 32 } else { 0 };
            let batch = match dice % 7 {
                0 => BatchBuilder::new(offset).last_offset(offset + 2).build().unwrap(),
                1 => transactional(offset, i64::from(dice % 2)),
                2 => marker(offset, i64::from(dice % 2), ControlType::Abort),
                _ => filled(BatchBuilder::new(offset).leader_epoch(2), offset, usize::from(dice) * 40),
            };
            let header = Batch::parse(&batch).unwrap().header;
            offset = header.next_offset();
            bytes.extend(&batch);
            self.batches.push((header, batch));
        }
        self.log.append_copied(&bytes, 0).unwrap();
    }

    fn crash(&mut self, dice: u64) {
        self.disk.stop_after(dice % 24);
        match (dice >> 8) % 3 {
            0 => drop(self.log.flush()),
            1 => drop(self.log.reader().sync_data()),
            _ => {}
        }
        let synced = self.log.reader().durable_offset();
        assert!(synced >= self.log.synced_offset());
        self.disk.crash(dice);
        (self.log, self.begun) = (open(&self.disk), None);
        assert!(self.log.offsets().end >= synced);
        self.forget_cut_batches();
    }

    fn forget_cut_batches(&mut self) {
        let end = self.log.offsets().end;
        self.batches.retain(|(header, _)| header.next_offset() <= end);
    }

    fn act(&mut self, action: u8, dice: u64) {
        let offsets = self.log.offsets();
        let inside = offsets.start + (dice % (offsets.end - offsets.start + 1) as u64) as i64;
        match action {
            0 => self.crash(dice),
            1 => match self.begun.take() {
                Some(flush) => self.log.finish_flush(flush.run().unwrap()),
                None => self.begun = self.log.begin_flush(),
            },
            2 => {
                // A cut inside the batch that spans the start would leave the model guessing.
                let starts = self.batches.iter().map(|(header, _)| header.base_offset);
                if let Some(offset) = starts.filter(|base| *base >= inside).min() {
                    self.log.truncate_to(offset).unwrap();
                    assert_eq!(self.log.offsets().end, offset);
                    self.forget_cut_batches();
                }
            }
            3 => self.log.advance_start(inside + 3).unwrap(),
            4 => self.log.skip_to(offsets.end + 3).unwrap(),
            5 => self.log.take_garbage().remove().unwrap(),
            6 => self.log.set_high_watermark(inside),
            7 => assert_eq!(self.log.reader().raise_high_watermark(inside), inside > offsets.high_watermark),
            8 | 9 => assert_eq!(self.log.reader().sync_data().unwrap(), self.log.reader().durable_offset()),
            _ => self.append(dice),
        }
    }

    fn check(&self, dice: u64) {
        let offsets = self.log.offsets();
        assert!(self.log.reader().durable_offset() <= offsets.end);
        let from = |offset| self.batches.iter().filter(move |(header, _)| header.next_offset() > offset);
        let (mut open, mut aborted) = ([None; 2], Vec::new());
        for (header, _) in from(0).filter(|(header, _)| header.is_transactional()) {
            let first = &mut open[header.producer_id as usize];
            if header.is_control() {
                aborted.extend(first.take().map(|first| first..=header.base_offset));
            } else {
                first.get_or_insert(header.base_offset);
            }
        }
        assert_eq!(
            [0, 1].map(|id| self.log.producer(id).and_then(|state| state.transaction_first_offset)),
            open
        );
        let unstable =
            aborted.iter().filter(|span| *span.end() >= offsets.high_watermark).map(|span| *span.start());
        let last_stable = unstable.chain(open.into_iter().flatten()).fold(offsets.high_watermark, i64::min);
        assert_eq!(offsets.last_stable, last_stable.max(offsets.start));

        let offset = offsets.start + (dice % (offsets.end - offsets.start + 1).min(200) as u64) as i64;
        let max_bytes = (dice >> 20) as usize % 90_000;
        for up_to in [ReadLimit::End, ReadLimit::LastStable] {
            let (mut expected, mut owes_batch) = (Vec::new(), true);
            for (header, bytes) in from(offset) {
                if header.next_offset() > offsets.limit(up_to)
                    || (!owes_batch && expected.len() + bytes.len() > max_bytes)
                {
                    break;
                }
                expected.extend_from_slice(bytes);
                owes_batch = header.is_empty();
            }
            let fetched = read(&self.log, offset, max_bytes, up_to).unwrap();
            assert!(fetched.to_vec().unwrap() == expected, "{max_bytes} bytes from {offset}");
            let applies = up_to == ReadLimit::LastStable && !expected.is_empty();
            let overlapping = aborted
                .iter()
                .filter(|span| applies && *span.end() >= offset && *span.start() < fetched.next_offset);
            assert!(
                overlapping
                    .map(|span| *span.start())
                    .eq(fetched.aborted.iter().map(|found| found.first_offset))
            );
        }
        assert!(
            from(offsets.start).map(|(_, bytes)| &bytes[..]).collect::<Vec<_>>().concat()
                == read_all(&self.log)
        );
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn the_log_matches_a_list_of_batches(steps in prop::collection::vec((0..16u8, any::<u64>()), 1..50)) {
        let disk = MemoryDisk::new();
        let mut run = Run { log: open(&disk), disk, batches: Vec::new(), begun: None };
        for (action, dice) in steps {
            run.act(action, dice);
            run.check(dice);
        }
    }
}
