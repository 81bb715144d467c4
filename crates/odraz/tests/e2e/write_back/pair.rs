//! A Kafka broker and the node that takes topics over from it.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use odraz_wire::acl::Acl;
use odraz_wire::write_back::{WriteBackAction, WriteBackPlan, WriteBackRequest};
use serde_json::Value;

use super::kafkas::{application_rights, write_back_rights};
use crate::cleaning::cleaning_node;
use crate::failover_support::QUICK_GROUPS;
pub use crate::switchover::support::*;
use crate::verification::support::verified;

pub const WRITING: &str = "WRITING_BACK";
pub const BLOCKED: &str = "WRITE_BACK_BLOCKED";
pub const FAILED: &str = "WRITE_BACK_FAILED";

/// After a lost reply, write-back waits this out.
pub const SHORT_REQUESTS: &str = "request.timeout.ms=5000";

/// The mirror selects the topics and groups whose names begin with `topic`, as the broker is shared.
pub struct Pair<'a> {
    pub kafka: &'a KafkaCluster,
    pub node: Standby,
    pub topic: String,
    has_authorizer: bool,
}

/// What write-back may change at Kafka, of the pair's own names.
#[derive(Debug, PartialEq)]
pub struct KafkaState {
    pub acls: BTreeSet<Acl>,
    pub topics: BTreeMap<String, KafkaTopic>,
    pub commits: Offsets,
}

#[derive(Debug, PartialEq)]
pub struct KafkaTopic {
    pub id: Option<String>,
    pub ends: Vec<i64>,
}

impl<'a> Pair<'a> {
    /// For a Kafka without an authorizer.
    #[track_caller]
    pub fn unguarded(kafka: &'a KafkaCluster, topic: &str, settings: &[&str]) -> Self {
        Self::start(kafka, &kafka.bootstrap(), topic, settings, false)
    }

    /// For a guarded Kafka, where the mirror's user gets all that write-back needs and no more.
    #[track_caller]
    pub fn as_user(kafka: &'a KafkaCluster, topic: &str, user: &str) -> Self {
        let rights = [mirror_rights(user), write_back_rights(kafka.release(), user, topic)].concat();
        grant(&kafka.direct_bootstrap(), &rights);
        let login = login(user).map(|(key, value)| format!("{key}={value}"));
        Self::start(kafka, &kafka.listener(LISTENER), topic, &login.each_ref().map(String::as_str), true)
    }

    /// For a guarded Kafka, which the mirror reaches through the proxy.
    #[track_caller]
    pub fn as_super_user(kafka: &'a KafkaCluster, topic: &str) -> Self {
        Self::start(kafka, &kafka.bootstrap(), topic, &[SHORT_REQUESTS], true)
    }

    #[track_caller]
    fn start(
        kafka: &'a KafkaCluster,
        source: &str,
        topic: &str,
        more: &[&str],
        has_authorizer: bool,
    ) -> Self {
        if has_authorizer {
            grant(&kafka.direct_bootstrap(), &application_rights(topic));
        }
        let (pattern, groups) = (format!("{topic}.*"), format!("groups.include={topic}.*"));
        let settings = [&[QUICK_GROUPS, "sync.acls.interval.ms=200", &groups], more].concat();
        let node = Standby::on(cleaning_node(&[]), source, &pattern, &settings);
        node.catch_up(&pattern);
        Self { kafka, node, topic: topic.to_owned(), has_authorizer }
    }

    pub fn here(&self) -> String {
        self.node.bootstrap()
    }

    /// Where Kafka lets a test do anything.
    pub fn there(&self) -> String {
        self.kafka.direct_bootstrap()
    }

    pub fn pattern(&self) -> String {
        format!("{}.*", self.topic)
    }

    /// The group whose offsets a [`KafkaState`] holds.
    pub fn group(&self) -> String {
        format!("{}-billing", self.topic)
    }

    /// Runs `mirror COMMAND` on all the pair's topics.
    pub fn run(&self, command: &str, flags: &[&str]) -> Output {
        self.node.cli(&[&["mirror", command, MIRROR, "--topics", &self.pattern()], flags].concat())
    }

    #[track_caller]
    pub fn switch_over(&self) {
        self.run("switchover", if self.has_authorizer { &[] } else { &["--producers-stopped"] }).success();
    }

    #[track_caller]
    pub fn write_back(&self) {
        self.run("write-back", &[]).success();
    }

    #[track_caller]
    pub fn switch_back(&self) {
        self.run("switchover", &["--back"]).success();
    }

    /// What a dry run answers for each topic.
    #[track_caller]
    pub fn plans(&self) -> BTreeMap<String, WriteBackPlan> {
        let request = WriteBackRequest {
            mirror_name: MIRROR.to_owned(),
            action: WriteBackAction::DryRun,
            topic_patterns: vec![self.pattern()],
            may_recreate: false,
        };
        let response = RawConnection::connect(&self.here()).call(&request, 0);
        assert!(!response.topics.is_empty(), "{response:?}");
        response.topics.into_iter().map(|plan| (plan.topic_name.clone(), plan)).collect()
    }

    /// Sends generated records here, and returns their offsets.
    #[track_caller]
    pub fn write_here(&self, topic: &str, partition: i32, numbers: Range<usize>) -> Vec<i64> {
        java().producer(&self.here(), &[]).send(topic, &Record::generate(partition, numbers, 100)).unwrap()
    }

    /// Sends one record to Kafka as an application does, which a fence stops.
    pub fn write_as_application(&self, topic: &str) -> ClientResult<Vec<i64>> {
        let app = login("app");
        let producer = match self.has_authorizer {
            true => java().producer(&self.kafka.listener(LISTENER), &borrowed(&app)),
            false => java().producer(&self.there(), &[]),
        };
        producer.send(topic, &[Record::new("from the application").key(unique_name("key"))])
    }

    #[track_caller]
    pub fn assert_application_is_fenced(&self, topic: &str) {
        assert_mentions(&self.write_as_application(topic).unwrap_err().0, &["authoriz"]);
    }

    /// The pair's topics in a cluster, with their partition counts.
    #[track_caller]
    fn topics_of(&self, admin: &Admin) -> Vec<(String, i32)> {
        let own = admin.list_topics().unwrap().into_iter().filter(|name| name.starts_with(&self.topic));
        own.map(|name| (name.clone(), admin.describe_topic(&name).unwrap().partitions.len() as i32)).collect()
    }

    #[track_caller]
    pub fn kafka_state(&self) -> KafkaState {
        let admin = self.kafka.admin();
        let mut acls = if self.has_authorizer { listed(&self.there()) } else { BTreeSet::new() };
        acls.retain(|acl| acl.resource_name.starts_with(&self.topic));
        let describe = |(name, partitions): (String, i32)| {
            let (id, ends) = (admin.describe_topic(&name).unwrap().id, admin.end_offsets(&name, partitions));
            (name, KafkaTopic { id, ends: ends.unwrap() })
        };
        KafkaState {
            acls,
            topics: self.topics_of(admin).into_iter().map(describe).collect(),
            commits: admin.group_offsets(&self.group()).unwrap(),
        }
    }

    #[track_caller]
    pub fn kafka_end(&self, topic: &str) -> i64 {
        self.kafka.admin().end_offsets(topic, 1).unwrap()[0]
    }

    /// The rows of `mirror describe --json`, whose exit code tells of failed partitions.
    #[track_caller]
    fn rows(&self) -> Vec<Value> {
        let output = self.node.cli(&["mirror", "describe", MIRROR, "--json"]);
        serde_json::from_str(&output.stdout).unwrap_or_else(|_| panic!("{output:#?}"))
    }

    /// The topics that `mirror describe` shows as written back.
    #[track_caller]
    pub fn written_back(&self) -> BTreeSet<String> {
        let rows = self.rows().into_iter().filter(|row| !row["writeBack"].is_null());
        rows.map(|row| row["topic"].as_str().unwrap().to_owned()).collect()
    }

    /// Waits until a partition's `writeBack` object meets `condition`, and returns it.
    #[track_caller]
    pub fn await_status(&self, (topic, partition): (&str, i32), condition: impl Fn(&Value) -> bool) -> Value {
        let mut last_seen = None;
        wait_until(&format!("the awaited write-back status of {topic}-{partition}"), || {
            let row =
                self.rows().into_iter().find(|row| row["topic"] == topic && row["partition"] == partition)?;
            let status = &row["writeBack"];
            let summary = Some(["state", "lag", "errorMessage"].map(|key| status[key].to_string()));
            if summary != last_seen {
                eprintln!("{topic}-{partition} (state, lag, error): {summary:?}");
                last_seen = summary;
            }
            condition(status).then(|| {
                assert_eq!(row["state"], "STOPPED", "{row:#}");
                status.clone()
            })
        })
    }

    /// Waits until Kafka holds all of a partition. Unlike `mirror wait`, it sits out a block.
    #[track_caller]
    pub fn await_no_lag(&self, topic: &str, partition: i32) {
        self.await_status((topic, partition), |status| status["state"] == WRITING && status["lag"] == 0);
    }

    /// Waits until partition 0 is blocked or has failed. Its status and `mirror wait` must both tell why.
    #[track_caller]
    pub fn assert_halts(&self, topic: &str, state: &str, words: &[&str]) {
        let status = self.await_status((topic, 0), |status| status["state"] == state);
        assert_names(status["errorMessage"].as_str().unwrap_or_else(|| panic!("{status:#}")), words);
        let waited = self.run("wait", &["--timeout", "100s"]);
        assert_refused(&waited, words);
        assert!(!waited.stderr.contains("timed out after"), "{waited:#?}");
    }

    /// Asserts that `mirror write-back` is refused in these words, and changes nothing on either side.
    #[track_caller]
    pub fn assert_start_is_refused(&self, words: &[&str]) {
        let before = (self.kafka_state(), self.written_back());
        assert_refused(&self.run("write-back", &[]), words);
        assert_eq!((self.kafka_state(), self.written_back()), before);
    }

    /// Runs `mirror wait`. Both sides must then have the same topics, ends and committed records.
    #[track_caller]
    pub fn assert_current(&self) {
        self.node.catch_up(&self.pattern());
        let (ours, theirs) = (self.node.admin(), self.kafka.admin());
        let topics = self.topics_of(&ours);
        assert_eq!(self.topics_of(theirs), topics);
        for (topic, partitions) in topics {
            let ends = [theirs, &ours].map(|admin| admin.end_offsets(&topic, partitions).unwrap());
            assert_eq!(ends[0], ends[1], "the ends of {topic} at Kafka, and here");
            let expected = committed_records(&self.here(), &topic, partitions);
            assert!(!expected.is_empty(), "{topic} is empty here");
            assert_same_records(&committed_records(&self.there(), &topic, partitions), &expected);
        }
    }

    /// The ACLs are left out, as other tests change them.
    #[track_caller]
    pub fn assert_verified(&self) {
        verified(&self.node, &["--topics", &self.pattern(), "--only", "records,groups"], "same");
    }

    /// After a switch back: every topic takes writes at Kafka and none here, and they are mirrored.
    #[track_caller]
    pub fn assert_mirrors_again(&self) {
        for (topic, _) in self.topics_of(self.kafka.admin()) {
            let refusal = java().producer(&self.here(), &[]).send(&topic, &[Record::new("late").key("late")]);
            assert!(refusal.is_err(), "{topic} took a write here");
            let end = self.kafka_end(&topic);
            assert_eq!(self.write_as_application(&topic).unwrap(), [end]);
            self.node.wait_for_state(&topic, "MIRRORING");
        }
        self.assert_current();
        assert_eq!(self.written_back(), [].into());
    }
}

/// What a `read_committed` consumer gets, without the leader epochs, which write-back does not keep.
#[track_caller]
pub fn committed_records(bootstrap: &str, topic: &str, partitions: i32) -> Vec<ConsumedRecord> {
    without_epochs(read_all(bootstrap, topic, partitions, "read_committed"))
}

pub fn without_epochs(records: Vec<ConsumedRecord>) -> Vec<ConsumedRecord> {
    records.into_iter().map(|record| ConsumedRecord { leader_epoch: None, ..record }).collect()
}

/// Shows only the first difference.
#[track_caller]
pub fn assert_same_records(found: &[ConsumedRecord], expected: &[ConsumedRecord]) {
    for index in 0..found.len().max(expected.len()) {
        assert_eq!(found.get(index), expected.get(index), "record {index}: found, expected");
    }
}

/// Letter case counts, or every mention of write-back would name the right Write.
#[track_caller]
fn assert_names(text: &str, words: &[&str]) {
    for word in words {
        assert!(text.contains(word), "`{word}` is missing from: {text}");
    }
}

/// Asserts exit code 1, and these words on either stream.
#[track_caller]
pub fn assert_refused(output: &Output, words: &[&str]) {
    assert_eq!(output.code(), 1, "{output:#?}");
    assert_names(&format!("{}{}", output.stdout, output.stderr), words);
}
