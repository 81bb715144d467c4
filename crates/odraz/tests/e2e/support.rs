//! Set-up and checks that the themes share.

use std::fmt::Debug;
use std::ops::{Deref, DerefMut, Range};
use std::time::{Instant, SystemTime, UNIX_EPOCH};

pub use odraz_testkit::*;
pub use odraz_wire::ErrorCode;

pub type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

pub const ODRAZ: &str = env!("CARGO_BIN_EXE_odraz");
/// The name of a [`Standby`]'s mirror.
pub const MIRROR: &str = "dr";
pub const ISOLATION_LEVELS: [&str; 2] = ["read_uncommitted", "read_committed"];
pub const HOUR_MS: i64 = 3_600_000;

const QUICK_SETTINGS: [&str; 4] = [
    "sync.topics.interval.ms=300",
    "sync.configs.interval.ms=300",
    "fetch.wait.max.ms=100",
    "fetch.backoff.ms=200",
];

/// Makes a module of tests from a `fn(Release) -> Outcome`. The releases after `;` are in the full matrix only.
macro_rules! for_releases {
    ($test:ident: $($usual:ident),* ; $($further:ident),*) => {
        #[allow(non_snake_case)]
        mod $test {
            use crate::support::{Outcome, Release};
            $(
                #[test]
                fn $usual() -> Outcome {
                    super::$test(Release::$usual)
                }
            )*
            $(
                #[test]
                #[ignore = "full matrix"]
                fn $further() -> Outcome {
                    super::$test(Release::$further)
                }
            )*
        }
    };
}
pub(crate) use for_releases;

/// The Kafka 4.4 broker that all tests share.
pub fn kafka() -> SharedCluster {
    KafkaCluster::shared(Release::V4_4)
}

pub fn java() -> Client {
    Client::shared(ClientKind::Java)
}

pub fn now_ms() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_millis() as i64
}

/// Sends [`Record::generate`]d records of 100 bytes.
#[track_caller]
pub fn produce(kafka: &KafkaCluster, topic: &str, partition: i32, numbers: Range<usize>) {
    send(kafka, topic, &Record::generate(partition, numbers, 100));
}

/// Sends records from a producer of their own.
#[track_caller]
pub fn send(kafka: &KafkaCluster, topic: &str, records: &[Record]) {
    java().producer(&kafka.direct_bootstrap(), &[]).send(topic, records).unwrap();
}

/// One partition, in sync on brokers 1 and 2, that allows an unclean election.
#[track_caller]
pub fn create_unclean_topic(kafka: &KafkaCluster, topic: &str) -> Outcome {
    let new = NewTopic::assigned(topic, &[&[1, 2]]).configs(&[("unclean.leader.election.enable", "true")]);
    kafka.admin().create_topic(&new)?;
    kafka.admin().wait_for_leaders(topic, 1);
    // The broker that is asked may not know the topic yet.
    assert_becomes(Some(2), || Some(kafka.admin().describe_topic(topic).ok()?.partitions[0].isr.len()));
    Ok(())
}

/// A new topic of one partition that holds `count` records.
#[track_caller]
pub fn filled_topic(kafka: &KafkaCluster, prefix: &str, count: usize) -> String {
    let topic = kafka.unique_topic(prefix, 1, &[]);
    produce(kafka, &topic, 0, 0..count);
    topic
}

/// What a client reads in partition 0, from `start` to the end.
pub fn read(
    client: &Client,
    bootstrap: &str,
    topic: &str,
    isolation: &str,
    start: Start,
) -> ClientResult<Vec<ConsumedRecord>> {
    let mut consumer = client.consumer(bootstrap, &[("isolation.level", isolation)]);
    consumer.assign(topic, [0], start)?;
    consumer.read_to_end()
}

pub fn offsets(records: &[ConsumedRecord]) -> Vec<i64> {
    records.iter().map(|record| record.offset).collect()
}

/// The log start and the high watermark of partition 0, if its leader answers.
pub fn bounds(bootstrap: &str, topic: &str) -> Option<Range<i64>> {
    let mut leader = RawConnection::to_leader(bootstrap, topic, 0).ok()?;
    Some(leader.list_offset(topic, 0, -2).ok()?..leader.list_offset(topic, 0, -1).ok()?)
}

/// The leader epoch of partition 0.
pub fn leader_epoch(bootstrap: &str, topic: &str) -> Outcome<i32> {
    Ok(RawConnection::connect(bootstrap).metadata(&[topic])?.topics[0].partitions[0].leader_epoch)
}

/// Waits until `look` gives `expected`, and shows the last value if it never does.
#[track_caller]
pub fn assert_becomes<T: PartialEq + Debug>(expected: T, mut look: impl FnMut() -> T) {
    let start = Instant::now();
    let last = wait_within(DEADLINE * 2, "a value", || {
        Some(look()).filter(|seen| *seen == expected || start.elapsed() > DEADLINE)
    });
    assert_eq!(last, expected);
}

/// Asserts that `text` holds each phrase, in any letter case.
#[track_caller]
pub fn assert_mentions(text: &str, phrases: &[&str]) {
    for phrase in phrases {
        assert!(text.to_lowercase().contains(&phrase.to_lowercase()), "`{phrase}` is missing from: {text}");
    }
}

/// Asserts a command's exit code, and what it says about the failure.
#[track_caller]
pub fn assert_fails(output: &Output, code: i32, phrases: &[&str]) {
    assert_eq!(output.code(), code, "{output:#?}");
    assert_mentions(&output.stderr, phrases);
}

/// The sum of a metric's samples whose labels hold `label_value`, or `None` if there is no such sample.
pub fn metric(node: &OdrazNode, name: &str, label_value: &str) -> Option<f64> {
    let body = node.http_get("/metrics").body;
    let value_of = |line: &str| {
        let (series, value) = line.rsplit_once(' ')?;
        let (found, labels) = series.split_once('{').unwrap_or((series, ""));
        (found == name && labels.contains(label_value)).then(|| value.parse::<f64>().unwrap())
    };
    body.lines().filter_map(value_of).reduce(|sum, value| sum + value)
}

/// Runs `mirror create` with short sync intervals, which `settings` may override.
pub fn create_mirror(node: &OdrazNode, name: &str, source: &str, topics: &str, settings: &[&str]) -> Output {
    let mut args = vec!["mirror", "create", name, "--source", source];
    if !topics.is_empty() {
        args.extend(["--topics", topics]);
    }
    args.extend(QUICK_SETTINGS.iter().chain(settings).flat_map(|setting| ["--set", setting]));
    node.cli(&args)
}

/// Waits until a mirror has caught up with some topics.
#[track_caller]
pub fn catch_up(node: &OdrazNode, mirror: &str, topics: &str) {
    node.cli(&["mirror", "wait", mirror, "--topics", topics, "--timeout", "100s"]).success();
}

/// Asserts that two clusters serve the same batches of a topic, and that there are some.
#[track_caller]
pub fn assert_same_topic(source: &str, copy: &str, topic: &str, partitions: i32) {
    let mut count = 0;
    for partition in 0..partitions {
        let expected = fetch_all_batches(source, topic, partition);
        assert_same_batches(&expected, &fetch_all_batches(copy, topic, partition));
        count += expected.len();
    }
    assert!(count > 0, "{topic} is empty at the source");
}

/// A node with one mirror, named [`MIRROR`].
pub struct Standby {
    node: OdrazNode,
    source: String,
}

impl Deref for Standby {
    type Target = OdrazNode;

    fn deref(&self) -> &OdrazNode {
        &self.node
    }
}

impl DerefMut for Standby {
    fn deref_mut(&mut self) -> &mut OdrazNode {
        &mut self.node
    }
}

impl Standby {
    #[track_caller]
    pub fn start(source: &str, topics: &str, settings: &[&str]) -> Standby {
        Standby::on(OdrazNode::start(ODRAZ, &[]), source, topics, settings)
    }

    /// Creates the mirror on a node that runs already.
    #[track_caller]
    pub fn on(node: OdrazNode, source: &str, topics: &str, settings: &[&str]) -> Standby {
        create_mirror(&node, MIRROR, source, topics, settings).success();
        Standby { node, source: source.to_owned() }
    }

    /// Starts a standby, and waits until it holds an exact copy of a topic of one partition.
    #[track_caller]
    pub fn with_copy(source: &str, topic: &str, settings: &[&str]) -> Standby {
        let standby = Standby::start(source, topic, settings);
        standby.assert_exact(topic, 1);
        standby
    }

    /// Runs `mirror COMMAND` on some topics, which must succeed.
    #[track_caller]
    pub fn steer(&self, command: &str, topics: &str) -> String {
        self.cli(&["mirror", command, MIRROR, "--topics", topics]).success()
    }

    /// Pauses a topic, and waits until partition 0 rests.
    #[track_caller]
    pub fn pause_topic(&self, topic: &str) {
        self.steer("pause", topic);
        self.wait_for_state(topic, "PAUSED");
    }

    #[track_caller]
    pub fn alter(&self, setting: &str) {
        self.cli(&["mirror", "alter", MIRROR, "--set", setting]).success();
    }

    #[track_caller]
    pub fn catch_up(&self, topics: &str) {
        catch_up(self, MIRROR, topics);
    }

    /// Waits for the copy to catch up, then compares it with the source.
    #[track_caller]
    pub fn assert_exact(&self, topic: &str, partitions: i32) {
        self.catch_up(topic);
        assert_same_topic(&self.source, &self.bootstrap(), topic, partitions);
    }

    /// Waits for the status of partition 0 to meet `condition`.
    #[track_caller]
    pub fn row(&self, topic: &str, condition: impl Fn(&MirrorRow) -> bool) -> MirrorRow {
        self.wait_for_row(MIRROR, (topic, 0), condition)
    }

    #[track_caller]
    pub fn wait_for_state(&self, topic: &str, state: &str) -> MirrorRow {
        self.row(topic, |row| row.state == state)
    }

    /// Waits until partition 0 has failed, and returns the reason.
    #[track_caller]
    pub fn failure(&self, topic: &str) -> String {
        self.wait_for_state(topic, "FAILED").error_message.expect("a failure has no cause")
    }

    /// Waits until partition 0 holds exactly this range of offsets.
    #[track_caller]
    pub fn assert_bounds_become(&self, topic: &str, expected: Range<i64>) {
        assert_becomes(Some(expected), || bounds(&self.bootstrap(), topic));
    }

    /// The batches that are served from partition 0.
    #[track_caller]
    pub fn batches(&self, topic: &str) -> Vec<StoredBatch> {
        fetch_all_batches(&self.bootstrap(), topic, 0)
    }

    pub fn admin(&self) -> Admin {
        java().admin(&self.bootstrap(), &[])
    }

    /// The value of a topic's config here, as Kafka's admin client sees it.
    #[track_caller]
    pub fn config(&self, topic: &str, key: &str) -> String {
        self.admin().topic_configs(topic).unwrap()[key].value.clone().unwrap()
    }
}

/// Writes to partition 0: 0-1 committed, 3-4 aborted, 6-7 plain, and 8-9 in a transaction that the returned
/// producer leaves open.
pub fn write_transactions(kafka: &KafkaCluster, topic: &str) -> Outcome<Producer> {
    let properties = [("transactional.id", topic), ("transaction.timeout.ms", "900000")];
    let producer = java().producer(&kafka.bootstrap(), &properties);
    for (first, end) in [(0, Producer::commit as fn(&_) -> _), (3, Producer::abort)] {
        producer.begin()?;
        producer.send(topic, &Record::generate(0, first..first + 2, 100))?;
        end(&producer)?;
        assert_becomes(Some(0..first as i64 + 3), || bounds(&kafka.bootstrap(), topic));
    }
    produce(kafka, topic, 0, 6..8);
    producer.begin()?;
    producer.send(topic, &Record::generate(0, 8..10, 100))?;
    Ok(producer)
}

/// A topic that Kafka has compacted. Its first batch has lost its first, middle and last record, a long gap
/// follows, and then a batch without records.
pub fn compacted_topic(kafka: &KafkaCluster) -> Outcome<String> {
    let topic =
        kafka.unique_topic("compacted", 1, &[("segment.ms", "60000"), ("min.cleanable.dirty.ratio", "0.01")]);
    let past_ms = now_ms() - HOUR_MS;
    let keyed = |keys: &[&str]| -> Vec<_> {
        keys.iter().map(|&key| Record::new("value").key(key).timestamp_ms(past_ms)).collect()
    };
    // A batch is sent when it is flushed, so each call makes exactly one.
    let open = || java().producer(&kafka.bootstrap(), &[("linger.ms", "20000")]);
    let (busy, quiet) = (open(), open());
    busy.send(&topic, &keyed(&["a", "b", "c", "d", "e"]))?;
    busy.send(&topic, &keyed(&["gap"; 200]))?;
    // Kafka keeps the header of a producer's last batch.
    quiet.send(&topic, &keyed(&["gap"]))?;
    busy.send(&topic, &keyed(&["a", "c", "e", "gap"]))?;
    // Its time begins a new segment, which frees the old one for cleaning.
    busy.send(&topic, &[Record::new("last").key("z")])?;
    kafka.admin().alter_topic_configs(&topic, &[("cleanup.policy", Some("compact"))])?;
    assert_becomes(vec![(0, 2), (205, 0), (206, 4), (210, 1)], || {
        let batches = fetch_all_batches(&kafka.bootstrap(), &topic, 0);
        batches.iter().map(|batch| (batch.header.base_offset, batch.header.record_count)).collect()
    });
    Ok(topic)
}
