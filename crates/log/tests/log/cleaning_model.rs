//! Random keyed and transactional histories, compacted with power cuts, against a log that is never compacted.

use std::collections::{BTreeMap, BTreeSet};

use odraz_disk::Disk;
use odraz_log::CompactionPolicy;
use odraz_records::{Compression, batches, pid_reset_batch};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::cleaning::{compact, eager};
use super::*;

/// Time, key and value, by offset.
type View = BTreeMap<i64, (i64, Vec<u8>, Option<Vec<u8>>)>;

fn open_small(disk: &MemoryDisk) -> Log {
    let mut log = open(disk);
    log.set_config(LogConfig { segment_bytes: 500, segment_ms: i64::MAX, index_interval_bytes: 100 });
    log.set_high_watermark(i64::MAX);
    log
}

/// What a `read_committed` consumer gets, and where it ends.
fn committed(log: &Log) -> (View, i64) {
    let (mut view, mut offset) = (View::new(), log.offsets().start);
    while let mut fetched = read(log, offset, 700, ReadLimit::LastStable).unwrap()
        && !fetched.ranges.is_empty()
    {
        let mut aborting = BTreeSet::new();
        for batch in batches(&fetched.to_vec().unwrap()).map(Result::unwrap) {
            let header = batch.header;
            let begun = fetched.aborted.extract_if(.., |found| found.first_offset <= header.last_offset());
            aborting.extend(begun.map(|found| found.producer_id));
            if batch.control().unwrap().is_some_and(|control| control.kind == ControlType::Abort) {
                aborting.remove(&header.producer_id);
            }
            if header.is_control() || (header.is_transactional() && aborting.contains(&header.producer_id)) {
                continue;
            }
            for record in batch.records(1 << 20).unwrap().iter().map(Result::unwrap) {
                view.insert(
                    record.offset,
                    (record.timestamp, record.key.unwrap().to_vec(), record.value.map(<[u8]>::to_vec)),
                );
            }
        }
        offset = fetched.next_offset;
    }
    (view, offset)
}

fn latest_values(view: &View) -> BTreeMap<&[u8], (i64, &[u8])> {
    let latest: BTreeMap<_, _> =
        view.iter().map(|(offset, (_, key, value))| (key, (offset, value))).collect();
    latest
        .into_iter()
        .filter_map(|(key, (offset, value))| Some((&key[..], (*offset, value.as_deref()?))))
        .collect()
}

struct Run {
    disk: MemoryDisk,
    log: Log,
    uncompacted: Log,
    now_ms: i64,
}

impl Run {
    fn new() -> Self {
        let disk = MemoryDisk::new();
        Self { log: open_small(&disk), disk, uncompacted: open(&MemoryDisk::new()), now_ms: 0 }
    }

    fn append(&mut self, dice: u64) {
        let [kind, producer, count, keys @ ..] = dice.to_le_bytes();
        let (offset, producer) = (self.log.offsets().end, i64::from(producer % 2));
        let plain = BatchBuilder::new(offset)
            .leader_epoch(1)
            .compression(Compression::ALL[usize::from(count % 3 / 2 * 2)]);
        let fill = |mut builder: BatchBuilder| {
            for key in &keys[..=usize::from(count % 4)] {
                builder.push(
                    offset + i64::from(*key),
                    Some(&[key % 7]),
                    (*key > 60).then_some(&dice.to_be_bytes()),
                );
            }
            builder.build().unwrap()
        };
        let bytes = match kind % 16 {
            0..=2 => marker(offset, producer, ControlType::Abort),
            3..=5 => marker(offset, producer, ControlType::Commit),
            6..=10 => fill(plain.producer(producer, 0, offset as i32).transactional()),
            11 => fill(plain.producer(2, 0, offset as i32)),
            12 if count < 80 => pid_reset_batch(offset, 1, 0).unwrap(),
            _ => fill(plain),
        };
        for log in [&mut self.log, &mut self.uncompacted] {
            log.append_copied(&bytes, 0).unwrap();
            log.set_high_watermark(i64::MAX);
        }
    }

    /// Returns whether compaction finished within so many changes to the disk.
    fn compact_and_crash(&mut self, policy: CompactionPolicy, changes: u64, seed: u64) -> bool {
        self.now_ms += 70;
        self.log.reader().sync_data().unwrap();
        self.disk.stop_after(changes);
        let cleaned = compact(&mut self.log, policy, self.now_ms).map(|_| self.log.cleaned_offset());
        self.disk.crash(seed);
        self.log = open_small(&self.disk);
        assert!(!self.disk.list(Path::new(DIR)).unwrap().concat().contains("cleaned"));
        cleaned.inspect(|cleaned| assert_eq!(self.log.cleaned_offset(), *cleaned)).is_ok()
    }

    /// Swaps without a flush, while one that began earlier is still to run.
    fn compact_during_flush(&mut self, policy: CompactionPolicy) {
        let flush = self.log.begin_flush();
        if let Some(mut pass) = self.log.plan_compaction(&policy, self.now_ms).unwrap() {
            while pass.prepare(&|| true).unwrap() && self.log.swap(&mut pass) {}
        }
        flush.into_iter().for_each(|flush| self.log.finish_flush(flush.run().unwrap()));
    }

    fn check(&self) {
        let ((view, end), (full_view, full_end)) = (committed(&self.log), committed(&self.uncompacted));
        assert_eq!((self.log.offsets(), end), (self.uncompacted.offsets(), full_end));
        assert!(view.iter().all(|(offset, record)| full_view.get(offset) == Some(record)));
        assert_eq!(latest_values(&view), latest_values(&full_view));
        assert_eq!(self.log.open_transactions().len(), self.uncompacted.open_transactions().len());

        let clean: Vec<_> = view.range(..self.log.cleaned_offset()).map(|(_, (_, key, _))| key).collect();
        assert_eq!(clean.len(), BTreeSet::from_iter(&clean).len(), "a key repeats in the clean part");
    }

    /// A truncation replays the cleaned batches from a snapshot, which must leave no transaction open.
    fn check_replay(&mut self) {
        let open = |log: &Log| Vec::from_iter(log.open_transactions().iter().map(|open| open.producer_id));
        let cut = self.log.cleaned_offset();
        if cut > 0 && read(&self.log, cut - 1, 1, ReadLimit::End).unwrap().next_offset == cut {
            self.log.truncate_to(cut - 1).unwrap();
            self.uncompacted.truncate_to(self.log.offsets().end).unwrap();
            assert!(open(&self.log).iter().all(|id| open(&self.uncompacted).contains(id)));
        }
    }
}

#[test]
fn a_power_cut_at_any_step_of_a_swap_keeps_the_committed_view() {
    for seed in 0..4u64 {
        let is_finished = |changes: &u64| {
            let mut run = Run::new();
            for number in 1..=30u64 {
                run.append((number + seed * 100).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(23));
                if number == 18 {
                    compact(&mut run.log, eager(), -1000).unwrap();
                }
            }
            let before = run.log.reader().size_bytes();
            let is_finished = run.compact_and_crash(eager(), *changes, seed * 1000 + changes);
            run.check();
            compact(&mut run.log, eager(), run.now_ms).unwrap();
            run.check();
            assert!(run.log.reader().size_bytes() < before);
            is_finished
        };
        assert!((0..1000).find(is_finished).unwrap() > 20);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 100, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn compaction_keeps_the_committed_view(steps in prop::collection::vec((0..16u8, any::<u64>()), 1..150)) {
        let mut run = Run::new();
        for (action, dice) in steps {
            let policy = CompactionPolicy { key_map_bytes: [1, 1000][(dice % 2) as usize], ..eager() };
            match action {
                0 => drop(run.compact_and_crash(policy, (dice >> 8) % 120, dice)),
                1 => drop(compact(&mut run.log, policy, run.now_ms).unwrap()),
                2 => run.compact_during_flush(policy),
                _ => run.append(dice),
            }
            if action < 3 {
                run.check();
            }
        }
        run.check_replay();
    }
}
