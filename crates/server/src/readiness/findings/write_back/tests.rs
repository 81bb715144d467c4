use std::collections::BTreeSet;
use std::sync::Arc;

use odraz_metadata::mirrors::parse_settings;
use odraz_metadata::write_back::WriteBack;
use odraz_metadata::{
    DesiredState, Image, Link, Mirror, MirrorRecord, MirrorState, PartitionRecord, Progress, Topic,
    TopicRecord,
};
use odraz_settings::Properties;
use odraz_wire::Uuid;
use odraz_wire::mirror::{DescribedPartition, DescribedSync, SkippedItem};
use odraz_wire::readiness::*;
use odraz_wire::write_back::{GROUPS_SYNC, TOPICS_SYNC, WriteBackState, WriteBackStatus};
use tokio::time::Instant;

use crate::readiness::facts::{Facts, Partition, WrittenBack};
use crate::readiness::findings::{Audience, judge};

const TOO_OLD_MS: i64 = 600_000;

fn add_topic(facts: &mut Facts, name: &str, state: Option<MirrorState>, is_written_back: bool) -> Arc<Topic> {
    let image = Arc::make_mut(&mut facts.image);
    let id = Uuid([image.topics.len() as u8 + 1; 16]);
    let mut link = Link {
        mirror: "dr".to_owned(),
        write_back: is_written_back.then(WriteBack::default),
        ..Default::default()
    };
    if state != Some(MirrorState::Mirroring) {
        link.desired = DesiredState::Stopped;
    }
    let partition = PartitionRecord {
        topic_id: id,
        replicas: vec![1],
        isr: vec![1],
        leader: 1,
        progress: state.map(|state| Progress { state, ..Default::default() }),
        ..Default::default()
    };
    let record = TopicRecord { id, name: name.to_owned(), link: Some(link), ..Default::default() };
    let topic = Arc::new(Topic { record, partitions: vec![Arc::new(partition)] });
    image.topic_ids.insert(name.to_owned(), id);
    image.topics.insert(id, topic.clone());
    topic
}

fn add_copy(facts: &mut Facts, name: &str, state: MirrorState) {
    let topic = add_topic(facts, name, Some(state), false);
    let status = DescribedPartition {
        source_offset: 5,
        destination_offset: 5,
        lag_ms: 0,
        last_contact_ms: 0,
        ..Default::default()
    };
    let record = topic.partitions[0].clone();
    facts.partitions.push(Partition {
        topic,
        record,
        state,
        status,
        leader_answers: true,
        past: Default::default(),
    });
}

fn sync<'a>(facts: &'a mut Facts, name: &str) -> &'a mut DescribedSync {
    let fresh = DescribedSync { name: name.to_owned(), age_ms: 100, ..Default::default() };
    facts.syncs.entry(name.to_owned()).or_insert(fresh)
}

fn skip(facts: &mut Facts, name: &str, is_fault: bool) {
    sync(facts, name).skipped.push(SkippedItem { name: "billing".into(), reason: "secret".into(), is_fault });
}

fn without_topics() -> Facts {
    let record = MirrorRecord { name: "dr".to_owned(), ..Default::default() };
    let configs = Properties::from_iter([("bootstrap.servers".to_owned(), "127.0.0.1:9092".to_owned())]);
    Facts {
        image: Arc::new(Image::default()),
        mirror: Arc::new(Mirror { record, settings: Ok(parse_settings(&configs).unwrap()) }),
        asked: Instant::now(),
        now_ms: 0,
        has_quorum: true,
        partitions: Vec::new(),
        written_back: Vec::new(),
        syncs: Default::default(),
        nodes: Default::default(),
    }
}

/// `state` is `None` for a topic that was never mirrored.
fn writing_back(state: Option<MirrorState>) -> Facts {
    let mut facts = without_topics();
    let topic = add_topic(&mut facts, "orders", state, true);
    let status = WriteBackStatus {
        state: WriteBackState::Writing,
        local_offset: 10,
        kafka_offset: 7,
        lag_ms: 20,
        last_contact_ms: 5,
        ..Default::default()
    };
    let record = topic.partitions[0].clone();
    facts.written_back.push(WrittenBack { topic, record, status, leader_answers: true });
    sync(&mut facts, TOPICS_SYNC);
    sync(&mut facts, GROUPS_SYNC);
    facts
}

fn check(facts: &Facts, audience: Audience) -> CheckMirrorResponse {
    judge(facts, None, &CheckMirrorRequest::default(), audience).unwrap()
}

fn codes(answer: &CheckMirrorResponse) -> Vec<&str> {
    answer.findings.iter().map(|finding| finding.code.as_str()).collect()
}

/// Asserts the only finding after a change, and that its cause is not for the public.
#[track_caller]
fn assert_finds(code: Code, can_switch_back: bool, change: impl FnOnce(&mut Facts)) -> Finding {
    let mut facts = writing_back(Some(MirrorState::Stopped));
    change(&mut facts);
    assert!(!format!("{:?}", check(&facts, Audience::Public)).contains("secret"));
    let mut answer = check(&facts, Audience::Operator);
    assert_eq!(codes(&answer), [code.name()]);
    assert_eq!(answer.write_back.unwrap().can_switch_back, can_switch_back);
    answer.findings.remove(0)
}

fn halt(facts: &mut Facts, state: WriteBackState, last_contact_ms: i64, error: Option<&str>) {
    let error_message = error.map(str::to_owned);
    facts.written_back[0].status =
        WriteBackStatus { state, error_message, last_contact_ms, local_offset: 10, ..Default::default() };
}

#[test]
fn a_healthy_write_back_is_ready_whether_or_not_its_topic_was_mirrored() {
    for state in [Some(MirrorState::Stopped), None] {
        let answer = check(&writing_back(state), Audience::Operator);
        assert_eq!((answer.verdict.as_str(), codes(&answer), answer.can_fail_over), (READY, vec![], false));
        assert!(answer.outlook.starts_with("A switchover back would work now"), "{}", answer.outlook);
        let expected = WriteBackFigures {
            can_switch_back: true,
            topic_count: 1,
            partition_count: 1,
            lag: 3,
            lag_ms: 20,
            contact_age_ms: 5,
            group_age_ms: 100,
        };
        assert_eq!(answer.write_back, Some(expected));
    }
}

#[test]
fn each_state_has_its_finding_with_the_cause_and_the_way_out() {
    use WriteBackState::*;
    let failed = assert_finds(Code::WriteBackFailed, false, |it| halt(it, Failed, -1, Some("secret")));
    assert_eq!(failed.details, ["orders-0: secret"]);
    assert_eq!(failed.remedy, "odraz mirror write-back dr --topics orders --dry-run");
    assert_finds(Code::WriteBackBlocked, false, |it| halt(it, Blocked, 5, Some("secret")));
    assert_finds(Code::WriteBackPreparing, false, |it| halt(it, Preparing, -1, None));
}

#[test]
fn lag_and_silence_are_told_apart() {
    use WriteBackState::Writing;
    let behind = assert_finds(Code::WriteBackLag, true, |it| it.written_back[0].status.lag_ms = TOO_OLD_MS);
    assert_eq!(behind.details, ["orders-0: 10m00s and 3 offsets behind"]);
    assert_finds(Code::WriteBackContact, false, |it| halt(it, Writing, TOO_OLD_MS, None));
    assert_finds(Code::WriteBackContact, false, |it| halt(it, Writing, -1, Some("secret")));
    assert_finds(Code::WriteBackLagUnknown, false, |it| halt(it, Writing, 5, Some("secret")));
    assert_finds(Code::WriteBackLagUnknown, false, |it| halt(it, Writing, -1, None));
    assert_finds(Code::Unavailable, false, |it| {
        halt(it, Writing, -1, Some("its leader does not answer"));
        it.written_back[0].leader_answers = false;
    });
}

#[test]
fn syncs_that_are_old_fail_or_skip_are_found() {
    assert_finds(Code::WriteBackGroups, false, |it| sync(it, GROUPS_SYNC).age_ms = TOO_OLD_MS);
    assert_finds(Code::WriteBackGroups, false, |it| skip(it, GROUPS_SYNC, true));
    assert_finds(Code::WriteBackTopics, false, |it| sync(it, TOPICS_SYNC).age_ms = TOO_OLD_MS);
    assert_finds(Code::WriteBackTopics, false, |it| {
        let topics = sync(it, TOPICS_SYNC);
        (topics.age_ms, topics.error_message) = (-1, Some("secret".to_owned()));
    });
    let skipped = assert_finds(Code::WriteBackSkipped, true, |it| skip(it, GROUPS_SYNC, false));
    assert_eq!(skipped.message, "Write-back passes over 1 group.");
    assert_finds(Code::Unchecked, true, |it| it.syncs.clear());
}

#[test]
fn a_stopped_topic_is_left_behind_beside_a_write_back_and_failed_over_without_one() {
    let left = assert_finds(Code::NotWrittenBack, true, |it| add_copy(it, "audit", MirrorState::Stopped));
    assert_eq!(left.remedy, "odraz mirror write-back dr --topics audit --dry-run");

    let mut facts = without_topics();
    add_copy(&mut facts, "audit", MirrorState::Stopped);
    let answer = check(&facts, Audience::Operator);
    assert_eq!((answer.verdict.as_str(), answer.write_back), (FAILED_OVER, None));
}

#[test]
fn a_mirror_with_both_directions_answers_both_questions() {
    let mut facts = writing_back(Some(MirrorState::Stopped));
    add_copy(&mut facts, "audit", MirrorState::Mirroring);
    skip(&mut facts, GROUPS_SYNC, false);
    let answer = check(&facts, Audience::Operator);
    // The source has not been surveyed.
    assert_eq!(
        BTreeSet::from_iter(codes(&answer)),
        [Code::WriteBackSkipped, Code::Unchecked].map(Code::name).into()
    );
    assert_eq!((answer.can_fail_over, answer.figures.partition_count), (true, 1));
    assert!(
        ["A failover would work", "A switchover back would work"]
            .iter()
            .all(|it| answer.outlook.contains(it))
    );
}
