//! A shard with its log. After every step, a replay of the log, whole and compacted, must give the same state.

use std::cell::Cell;
use std::sync::mpsc::{Receiver, channel};

use odraz_coordinator::{GroupShard, Output, Responder, Shard, StoredRecord, Turn};
use odraz_metadata::{Draft, Image, Link, TopicRecord, topics};
use odraz_settings::{GroupSettings, NodeSettings};
use odraz_wire::messages::offset_commit::*;
use odraz_wire::messages::offset_fetch::OffsetFetchRequestGroup;
use odraz_wire::{ErrorCode, Uuid};

pub const GROUP: &str = "g";
pub const DAY_MS: i64 = 86_400_000;

pub struct Story {
    pub shard: GroupShard,
    pub image: Image,
    pub log: Vec<StoredRecord>,
    pub now_ms: i64,
    settings: GroupSettings,
    ids: Cell<u128>,
}

pub fn responder<T: Send + 'static>() -> (Responder<T>, Receiver<T>) {
    let (sender, receiver) = channel();
    (Box::new(move |reply| drop(sender.send(reply))), receiver)
}

impl Story {
    /// Starts with the mirrored topic `t` of six partitions.
    pub fn new(settings: &[(&str, &str)]) -> Self {
        let properties = settings.iter().map(|&(key, value)| (key.to_owned(), value.to_owned())).collect();
        let settings = NodeSettings::parse(&properties).unwrap().groups;
        let shard = GroupShard::new(settings.clone());
        let mut story =
            Self { shard, image: Image::default(), log: Vec::new(), now_ms: 1, settings, ids: Cell::new(0) };
        story.reload();
        story.add_topic("t", 6);
        story
    }

    pub fn edit(&mut self, edit: impl FnOnce(&mut Draft)) {
        let (previous, mut draft) = (self.image.clone(), Draft::new(&self.image));
        edit(&mut draft);
        self.image.replay(draft.next_version(), &draft.into_command()).unwrap();
        self.step(|shard, turn| shard.image_changed(&previous, turn));
    }

    pub fn add_topic(&mut self, name: &str, partitions: usize) {
        let id = Uuid([name.as_bytes()[0]; 16]);
        let topic = TopicRecord { id, name: name.into(), link: Some(Link::default()), ..Default::default() };
        self.edit(|draft| {
            topics::add_topic(draft, topic).unwrap();
            topics::add_partitions(draft, id, vec![vec![1]; partitions], |_| {});
        });
    }

    pub fn topic_id(&self) -> Uuid {
        self.image.topic_ids["t"]
    }

    pub fn step<T>(&mut self, step: impl FnOnce(&mut GroupShard, &mut Turn<'_>) -> T) -> T {
        let random_id = &|| Uuid(self.ids.replace(self.ids.get() + 1).to_be_bytes());
        let now_ms = self.now_ms;
        let mut turn =
            Turn { image: &self.image, now_ms, wall_ms: now_ms, random_id, output: Output::default() };
        let result = step(&mut self.shard, &mut turn);
        self.log.extend(turn.output.records);
        turn.output.replies.into_iter().for_each(|reply| reply());
        let durable = |shard: &GroupShard| {
            let share = (shard.describe_share(GROUP, &self.image).ok(), shard.share_positions(GROUP));
            (
                share,
                shard.describe_consumer(GROUP, &self.image).ok(),
                shard.fetch(&everything(), 9, &self.image),
            )
        };
        assert_eq!(durable(&self.replayed(false)), durable(&self.shard));
        assert_eq!(durable(&self.replayed(true)), durable(&self.shard));
        result
    }

    fn replayed(&self, is_compacted: bool) -> GroupShard {
        let mut shard = GroupShard::new(self.settings.clone());
        for (at, record) in self.log.iter().enumerate() {
            if !is_compacted || self.log[at + 1..].iter().all(|later| later.key != record.key) {
                shard.replay(&record.key, record.value.as_deref()).unwrap();
            }
        }
        shard
    }

    /// The coordinator moves.
    pub fn reload(&mut self) {
        self.shard = self.replayed(true);
        self.step(|shard, turn| shard.resume(turn));
    }

    pub fn wait(&mut self, duration_ms: i64) {
        let until_ms = self.now_ms + duration_ms;
        while self.shard.next_deadline_ms() <= until_ms {
            self.now_ms = self.shard.next_deadline_ms();
            self.step(|shard, turn| shard.tick(turn));
            assert!(self.shard.next_deadline_ms() > self.now_ms, "a timer stays due");
        }
        self.now_ms = until_ms;
    }

    /// Commits for partition 0 of `t`.
    pub fn commit(&mut self, member_id: &str, epoch: i32, offset: i64) -> ErrorCode {
        let partitions =
            vec![OffsetCommitRequestPartition { committed_offset: offset, ..Default::default() }];
        let request = OffsetCommitRequest {
            group_id: GROUP.into(),
            member_id: member_id.into(),
            generation_id_or_member_epoch: epoch,
            topics: vec![OffsetCommitRequestTopic { name: "t".into(), partitions, ..Default::default() }],
            ..Default::default()
        };
        self.step(|shard, turn| shard.commit(&request, 9, turn))
            .map_or_else(|code| code, |topics| topics[0].partitions[0].error_code)
    }

    pub fn offset(&self) -> Option<i64> {
        let fetched = self.shard.fetch(&everything(), 9, &self.image).unwrap();
        fetched.topics.first().map(|topic| topic.partitions[0].committed_offset)
    }

    pub fn state(&self) -> Option<String> {
        self.shard.list(&Default::default()).pop().map(|group| group.group_state)
    }
}

fn everything() -> OffsetFetchRequestGroup {
    OffsetFetchRequestGroup { group_id: GROUP.into(), ..Default::default() }
}
