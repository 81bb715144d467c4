//! Traffic that runs into the fence, and the command in the foreground and the background.

use std::collections::BTreeSet;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread::JoinHandle;

use odraz_wire::messages::add_partitions_to_txn::{AddPartitionsToTxnRequest, AddPartitionsToTxnTopic};
use odraz_wire::messages::{EndTxnRequest, FindCoordinatorRequest, InitProducerIdRequest};
use serde_json::Value;

pub use crate::access::support::*;
pub use crate::failover_support::{commit, committed, member, read_all};

pub const TOPIC: &str = "orders";
/// Only the switchover's own sync can bring what changes after the start.
pub const RARE_SYNCS: [&str; 4] = [
    "sync.topics.interval.ms=600000",
    "sync.configs.interval.ms=600000",
    "sync.groups.interval.ms=600000",
    "sync.acls.interval.ms=600000",
];

pub type Login<'a> = &'a [(&'a str, &'a str)];

pub fn borrowed<'a>(login: &'a [(&'static str, String)]) -> Vec<(&'static str, &'a str)> {
    login.iter().map(|(key, value)| (*key, value.as_str())).collect()
}

pub fn switchover(node: &OdrazNode, args: &[&str]) -> Output {
    node.cli(&[&["mirror", "switchover", MIRROR], args].concat())
}

/// Runs a switchover that must succeed, and returns its report.
#[track_caller]
pub fn switch(node: &OdrazNode, args: &[&str]) -> Value {
    serde_json::from_str(&switchover(node, &[args, &["--json"]].concat()).success()).unwrap()
}

#[track_caller]
pub fn create_topic(bootstrap: &str, topic: &NewTopic, name: &str, partitions: i32) {
    let admin = java().admin(bootstrap, &[]);
    admin.create_topic(topic).unwrap();
    admin.wait_for_leaders(name, partitions);
}

/// Sends one record to partition 0 from a new producer.
pub fn write(bootstrap: &str, login: Login, topic: &str) -> ClientResult<Vec<i64>> {
    java().producer(bootstrap, login).send(topic, &[Record::new(unique_name("probe"))])
}

/// A producer whose transaction is open, which keeps a switchover behind its fence.
#[track_caller]
pub fn hold_open(bootstrap: &str, login: Login, topic: &str) -> Producer {
    let id = unique_name("open");
    let producer = java().producer(bootstrap, &[login, &[("transactional.id", &id)]].concat());
    producer.begin().unwrap();
    producer.send(topic, &[Record::new(id)]).unwrap();
    producer
}

/// A source with an open transaction, and its standby.
pub fn blocked_pair() -> (OdrazNode, Standby, Producer) {
    let source = OdrazNode::start(ODRAZ, &[]);
    create_topic(&source.bootstrap(), &NewTopic::new(TOPIC, 1), TOPIC, 1);
    let (standby, open) =
        (Standby::start(&source.bootstrap(), TOPIC, &[]), hold_open(&source.bootstrap(), &[], TOPIC));
    (source, standby, open)
}

/// The ID and epoch of a new transactional producer, on a cluster of one broker.
pub fn init_producer(raw: &mut RawConnection, id: &str) -> (i64, i16) {
    let transactional_id = Some(id.to_owned());
    let init =
        InitProducerIdRequest { transactional_id, transaction_timeout_ms: 600_000, ..Default::default() };
    wait_until("a producer ID", || {
        raw.call(&FindCoordinatorRequest { key: id.to_owned(), key_type: 1, ..Default::default() }, 2);
        let response = raw.call(&init, 4);
        (!response.error_code.is_error()).then_some((response.producer_id, response.producer_epoch))
    })
}

/// Adds partition 0 to a transaction that is named after the topic, and returns the request that aborts it.
#[track_caller]
pub fn begin_without_records(raw: &mut RawConnection, topic: &str) -> EndTxnRequest {
    let (producer_id, producer_epoch) = init_producer(raw, topic);
    let add = AddPartitionsToTxnRequest {
        v3_and_below_transactional_id: topic.to_owned(),
        v3_and_below_producer_id: producer_id,
        v3_and_below_producer_epoch: producer_epoch,
        v3_and_below_topics: vec![AddPartitionsToTxnTopic { name: topic.to_owned(), partitions: vec![0] }],
        ..Default::default()
    };
    assert_becomes(ErrorCode::NONE, || {
        raw.call(&add, 3).results_by_topic_v3_and_below[0].results_by_partition[0].partition_error_code
    });
    EndTxnRequest { transactional_id: topic.to_owned(), producer_id, producer_epoch, committed: false }
}

/// A switchover of all topics that has fenced the source, and waits for a transaction.
pub struct Held {
    pub command: Process,
    log: std::path::PathBuf,
    _dir: Box<dyn std::any::Any>,
}

impl Held {
    pub fn begin(node: &OdrazNode) -> Held {
        let mut held = Held::spawn(node, &[]);
        held.command.wait_for_log("transaction");
        held
    }

    /// Waits for nothing.
    pub fn spawn(node: &OdrazNode, args: &[&str]) -> Held {
        let dir = temp_dir("switchover");
        let (log, mut line) = (dir.path().join("log"), Command::new(ODRAZ));
        line.args(["mirror", "switchover", MIRROR, "--all", "--timeout", "110s", "-b", &node.bootstrap()]);
        let command = Process::spawn(line.args(args), &log);
        Held { command, log, _dir: Box::new(dir) }
    }

    #[track_caller]
    pub fn assert_ends(mut self, code: i32, phrases: &[&str]) {
        let (status, printed) = (self.command.wait(), std::fs::read_to_string(&self.log).unwrap());
        assert_eq!(status.code(), Some(code), "{printed}");
        assert_mentions(&printed, phrases);
    }
}

/// An idempotent producer and a transactional one, which keep trying behind the fence.
pub struct Load {
    idempotent: Traffic,
    transactional: JoinHandle<Vec<String>>,
    commit_count: Arc<AtomicUsize>,
    is_stopping: Arc<AtomicBool>,
    partitions: i32,
}

impl Load {
    pub fn start(bootstrap: &str, login: Login, topic: &str, partitions: i32) -> Load {
        let (id, name, commit_count) = (unique_name("load"), topic.to_owned(), Arc::<AtomicUsize>::default());
        let producer = java().producer(bootstrap, &[login, &[("transactional.id", &id)]].concat());
        let is_stopping = Arc::<AtomicBool>::default();
        let (counted, must_stop) = (commit_count.clone(), is_stopping.clone());
        let transactional = std::thread::spawn(move || {
            let mut committed = Vec::new();
            while !must_stop.load(Ordering::Relaxed) {
                let values: Vec<_> = (0..partitions).map(|_| unique_name("transactional")).collect();
                let records: Vec<_> =
                    (0..).zip(&values).map(|(index, value)| Record::new(&**value).partition(index)).collect();
                producer.begin().unwrap();
                if producer.send(&name, &records).is_err() {
                    producer.abort().unwrap();
                    continue;
                }
                producer.commit().unwrap();
                committed.extend(values);
                counted.fetch_add(1, Ordering::Relaxed);
            }
            committed
        });
        let idempotent = java().producer(bootstrap, login).start_traffic(topic, partitions);
        let load = Load { idempotent, transactional, commit_count, is_stopping, partitions };
        load.idempotent.wait_for_more(50);
        wait_until("three transactions", || (load.commit_count.load(Ordering::Relaxed) >= 3).then_some(()));
        load
    }

    /// Ends the traffic behind the fence, and asserts that the new cluster has each confirmed record once.
    #[track_caller]
    pub fn assert_all_moved(self, bootstrap: &str, topic: &str) {
        self.is_stopping.store(true, Ordering::Relaxed);
        let (report, committed) = (self.idempotent.stop(), self.transactional.join().unwrap());
        let records = read_all(bootstrap, topic, self.partitions, "read_committed");
        report.assert_all_in(&records);
        let values: BTreeSet<_> = records.iter().map(ConsumedRecord::text).collect();
        assert_eq!(values.len(), records.len(), "a record is there twice");
        assert_eq!(committed.iter().find(|value| !values.contains(*value)), None);
        let of_transactions = |index| {
            records
                .iter()
                .filter(|it| it.partition == index && it.text().starts_with("transactional"))
                .count()
        };
        assert!((1..self.partitions).all(|it| of_transactions(it) == of_transactions(0)), "one is torn");
    }
}
