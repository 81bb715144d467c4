//! The locks and delivery counts of one partition.

use std::ops::Range;

use odraz_coordinator::{Acknowledgement, BatchSpan, Deliveries, Demand, ShareProgress};
use odraz_settings::{NodeSettings, ShareSettings};
use odraz_wire::ErrorCode;

const ACCEPT: i8 = 1;
const RELEASE: i8 = 2;
const RENEW: i8 = 4;

struct Queue {
    deliveries: Deliveries,
    log: Vec<BatchSpan>,
    settings: ShareSettings,
    now_ms: i64,
}

impl Queue {
    fn new(batches: &[(Range<i64>, bool)]) -> Self {
        let span = |(offsets, is_deliverable): &(Range<i64>, bool)| BatchSpan {
            offsets: offsets.clone(),
            is_deliverable: *is_deliverable,
        };
        Self {
            deliveries: Deliveries::restore(&ShareProgress { start_offset: 0, runs: Vec::new() }, i64::MAX),
            log: batches.iter().map(span).collect(),
            settings: NodeSettings::parse(&Default::default()).unwrap().groups.share,
            now_ms: 0,
        }
    }

    fn take(&mut self, member: &str, max_records: i64, is_strict: bool) -> Vec<(i64, i64, i16)> {
        self.deliveries.catch_up(0, &self.settings, self.now_ms);
        let Some(offset) = self.deliveries.next_offset(&self.settings) else { return Vec::new() };
        let read: Vec<_> = self.log.iter().filter(|batch| batch.offsets.end > offset).cloned().collect();
        let demand = Demand { member: member.into(), max_records, is_strict };
        let acquired = self.deliveries.acquire(offset, &read, &demand, &self.settings, self.now_ms);
        acquired.iter().map(|run| (run.first_offset, run.last_offset, run.delivery_count)).collect()
    }

    fn answer(&mut self, member: &str, first_offset: i64, last_offset: i64, types: &[i8]) -> ErrorCode {
        let given = [Acknowledgement { first_offset, last_offset, types: types.to_vec() }];
        let result = self.deliveries.acknowledge(member, &given, true, &self.settings, self.now_ms);
        result.err().map(|error| error.code).unwrap_or_default()
    }

    fn start(&self) -> i64 {
        self.deliveries.progress().start_offset
    }
}

#[test]
fn only_the_strict_mode_cuts_a_batch() {
    let mut queue = Queue::new(&[(0..10, true), (10..20, true)]);
    assert_eq!(queue.take("a", 3, true), [(0, 2, 1)]);
    assert_eq!(queue.take("b", 3, false), [(3, 9, 1)]);
}

#[test]
fn gaps_and_markers_finish_by_themselves() {
    let mut queue = Queue::new(&[(1 << 40..(1 << 40) + 1, false), (1 << 41..(1 << 41) + 1, true)]);
    assert_eq!(queue.take("a", 9, false), [(1 << 41, 1 << 41, 1)]);
    assert_eq!(queue.start(), 1 << 41);
}

#[test]
fn the_oldest_unfinished_record_bounds_what_is_in_flight() {
    let mut queue = Queue::new(&[(0..5000, true)]);
    assert_eq!(queue.take("a", 9, false), [(0, 1999, 1)]);
    assert_eq!(queue.answer("a", 2, 1999, &[ACCEPT]), ErrorCode::NONE);
    assert_eq!(queue.take("b", 9, false), []);
    assert_eq!(queue.answer("a", 0, 0, &[ACCEPT]), ErrorCode::NONE);
    assert_eq!(queue.take("b", 9, false), [(2000, 2000, 1)]);
}

#[test]
fn a_wrong_acknowledgement_changes_nothing() {
    let mut queue = Queue::new(&[(0..4, true)]);
    queue.take("a", 2, true);
    queue.take("b", 2, true);
    assert_eq!(queue.answer("a", 0, 2, &[ACCEPT, RELEASE, ACCEPT]), ErrorCode::INVALID_RECORD_STATE);
    assert_eq!(queue.answer("b", 2, i64::MAX - 1, &[ACCEPT]), ErrorCode::INVALID_RECORD_STATE);
    for (first, last, types) in
        [(1, 0, &[1][..]), (-1, 0, &[1]), (0, i64::MAX, &[1]), (0, 1, &[]), (0, 1, &[9]), (0, 0, &[1, 1])]
    {
        assert_eq!(queue.answer("a", first, last, types), ErrorCode::INVALID_REQUEST);
    }
    assert_eq!(queue.deliveries.progress(), ShareProgress { start_offset: 0, runs: Vec::new() });
    assert_eq!(queue.answer("a", 0, 1, &[ACCEPT]), ErrorCode::NONE);
}

#[test]
fn locks_run_out_unless_renewed_and_a_last_try_goes_alone() {
    let mut queue = Queue::new(&[(0..3, true)]);
    queue.settings.delivery_limit = 3;
    queue.take("a", 9, false);
    queue.now_ms = 20_000;
    assert_eq!(queue.answer("a", 0, 0, &[RENEW]), ErrorCode::NONE);
    queue.now_ms = 30_000;
    assert_eq!(queue.take("b", 9, false), [(1, 2, 2)]);
    assert_eq!(queue.answer("a", 1, 1, &[ACCEPT]), ErrorCode::INVALID_RECORD_STATE);
    assert_eq!(queue.answer("a", 0, 0, &[ACCEPT]), ErrorCode::NONE);
    assert!(queue.deliveries.release_member("b", &queue.settings));
    assert_eq!(queue.take("c", 9, false), [(1, 1, 3)]);
    assert_eq!(queue.answer("c", 1, 1, &[RELEASE]), ErrorCode::NONE);
    assert_eq!(queue.start(), 2);
}

#[test]
fn a_new_leader_keeps_verdicts_and_drops_locks_and_what_the_log_has_lost() {
    let mut queue = Queue::new(&[(0..6, true)]);
    queue.take("a", 9, false);
    queue.answer("a", 1, 5, &[ACCEPT, RELEASE, ACCEPT, ACCEPT, ACCEPT]);
    assert_eq!(queue.deliveries.progress().lag(6), 2);
    queue.deliveries = Deliveries::restore(&queue.deliveries.progress(), 5);
    assert_eq!(queue.take("b", 9, false), [(0, 0, 1), (2, 2, 2), (5, 5, 1)]);
    assert!(queue.deliveries.catch_up(3, &queue.settings, 0));
    assert_eq!(queue.start(), 5);
    assert_eq!(queue.answer("b", 0, 0, &[ACCEPT]), ErrorCode::NONE);
}

#[test]
fn more_verdicts_than_any_member_can_hold_are_refused() {
    let types = [ACCEPT, RELEASE].repeat(60_000);
    assert_eq!(Queue::new(&[]).answer("a", 0, 119_999, &types), ErrorCode::INVALID_REQUEST);
}
