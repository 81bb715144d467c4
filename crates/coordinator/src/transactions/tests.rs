use std::sync::mpsc;

use odraz_metadata::{Draft, TopicRecord, topics};
use odraz_wire::{ErrorCode, Uuid};

use super::*;
use crate::{Output, StoredRecord};

struct Story {
    shard: TransactionShard,
    image: Image,
    log: Vec<StoredRecord>,
    endings: (mpsc::Sender<Ending>, mpsc::Receiver<Ending>),
    now_ms: i64,
}

fn shard(endings: mpsc::Sender<Ending>) -> TransactionShard {
    let settings = odraz_settings::NodeSettings::parse(&Default::default()).unwrap().transactions;
    TransactionShard::new(settings, Arc::new(move |ending| endings.send(ending).unwrap()))
}

impl Story {
    fn new() -> Self {
        let mut draft = Draft::new(&Image::default());
        topics::add_topic(
            &mut draft,
            TopicRecord { id: Uuid([1; 16]), name: "t".into(), ..Default::default() },
        )
        .unwrap();
        topics::add_partitions(&mut draft, Uuid([1; 16]), vec![vec![1]; 2], |_| {});
        let endings = mpsc::channel();
        Self {
            shard: shard(endings.0.clone()),
            image: draft.image().clone(),
            log: Vec::new(),
            endings,
            now_ms: 0,
        }
    }

    fn turn<T>(&mut self, work: impl FnOnce(&mut TransactionShard, &mut Turn<'_>) -> T) -> T {
        let mut turn = Turn {
            image: &self.image,
            now_ms: self.now_ms,
            wall_ms: self.now_ms,
            random_id: &|| Uuid::ZERO,
            output: Output::default(),
        };
        let result = work(&mut self.shard, &mut turn);
        self.log.extend(turn.output.records);
        turn.output.replies.into_iter().for_each(|reply| reply());
        result
    }

    fn move_coordinator(&mut self) {
        self.shard = shard(self.endings.0.clone());
        self.log.iter().for_each(|record| self.shard.replay(&record.key, record.value.as_deref()).unwrap());
        self.turn(|shard, turn| shard.resume(turn));
    }

    fn init(&mut self, current: Option<Producer>) -> Result<Producer, ErrorCode> {
        self.turn(|shard, turn| shard.init_producer("id", 1000, current, 7, turn))
    }

    fn join(&mut self, producer: Producer, index: i32, only_checks: bool) -> Result<(), ErrorCode> {
        self.turn(|shard, turn| shard.join("id", producer, &[("t".into(), index)], only_checks, turn))
    }

    fn end(&mut self, producer: Producer, commits: bool, raises_epoch: bool) -> Result<Producer, ErrorCode> {
        self.turn(|shard, turn| shard.end("id", producer, commits, raises_epoch, 8, turn))
    }

    fn write_markers(&mut self) -> Ending {
        let ending = self.endings.1.try_recv().unwrap();
        self.turn(|shard, turn| shard.complete(&ending, turn));
        ending
    }
}

fn at(epoch: i16) -> Producer {
    Producer { id: 7, epoch }
}

#[test]
fn decided_transaction_is_finished_by_the_next_coordinator_and_its_retry_succeeds() {
    let mut story = Story::new();
    let producer = story.init(None).unwrap();
    story.join(producer, 1, false).unwrap();
    assert_eq!(story.end(producer, true, true), Ok(at(1)));
    let lost = story.endings.1.try_recv().unwrap();
    story.move_coordinator();
    assert_eq!(story.end(producer, true, true), Err(ErrorCode::CONCURRENT_TRANSACTIONS));
    assert_eq!(story.write_markers(), lost);
    assert_eq!(story.end(producer, true, true), Ok(at(1)));
    assert_eq!(story.end(producer, false, true), Err(ErrorCode::INVALID_TXN_STATE));
}

#[test]
fn late_requests_of_one_transaction_do_not_touch_the_next() {
    let mut story = Story::new();
    let first = story.init(None).unwrap();
    story.join(first, 0, false).unwrap();
    let second = story.end(first, false, true).unwrap();
    story.write_markers();
    story.join(second, 0, false).unwrap();
    assert_eq!(story.end(first, false, true), Err(ErrorCode::PRODUCER_FENCED));
    assert_eq!(story.join(first, 1, false), Err(ErrorCode::PRODUCER_FENCED));
}

#[test]
fn old_clients_write_only_to_partitions_of_their_ongoing_transaction() {
    let mut story = Story::new();
    let producer = story.init(None).unwrap();
    story.join(producer, 0, false).unwrap();
    assert_eq!(
        [0, 1].map(|index| story.join(producer, index, true)),
        [Ok(()), Err(ErrorCode::TRANSACTION_ABORTABLE)]
    );
    assert_eq!(story.end(producer, false, false), Ok(producer));
    story.write_markers();
    assert_eq!(story.join(producer, 0, true), Err(ErrorCode::TRANSACTION_ABORTABLE));
}

#[test]
fn new_instance_aborts_and_fences_the_old_one_for_good() {
    let mut story = Story::new();
    let old = story.init(None).unwrap();
    story.join(old, 0, false).unwrap();
    assert_eq!(story.init(None), Err(ErrorCode::CONCURRENT_TRANSACTIONS));
    let ending = story.write_markers();
    assert_eq!((ending.commits, ending.producer), (false, at(1)));
    assert_eq!(story.init(Some(old)), Err(ErrorCode::PRODUCER_FENCED));
    assert_eq!(story.init(None), Ok(at(2)));
}

#[test]
fn timeout_survives_a_move_and_its_producer_may_come_back() {
    let mut story = Story::new();
    let producer = story.init(None).unwrap();
    story.join(producer, 0, false).unwrap();
    story.now_ms = 600;
    story.move_coordinator();
    assert_eq!(story.shard.next_deadline_ms(), 1000);
    story.now_ms = 1000;
    story.turn(|shard, turn| shard.tick(turn));
    assert!(!story.write_markers().commits);
    assert_eq!(story.end(producer, true, true), Err(ErrorCode::INVALID_TXN_STATE));
    assert_eq!(story.init(Some(producer)), Ok(at(1)));
}

#[test]
fn producer_id_changes_when_the_epochs_run_out() {
    let mut story = Story::new();
    story.init(None).unwrap();
    story.shard.transactions.get_mut("id").unwrap().producer_epoch = LAST_PRODUCER_EPOCH;
    let (last, next) = (at(LAST_PRODUCER_EPOCH), Producer { id: 8, epoch: 0 });
    story.join(last, 0, false).unwrap();
    assert_eq!(story.end(last, true, true), Ok(next));
    assert_eq!(story.write_markers().producer, at(i16::MAX));
    assert_eq!((story.end(last, true, true), story.join(next, 0, false)), (Ok(next), Ok(())));
}
