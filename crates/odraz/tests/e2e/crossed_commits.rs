//! Commits that carry an old member epoch, because they crossed a heartbeat.

use odraz_wire::messages::create_topics::CreatableTopic;
use odraz_wire::messages::offset_commit::{OffsetCommitRequestPartition, OffsetCommitRequestTopic};
use odraz_wire::messages::*;

use crate::support::*;

struct Member {
    connection: RawConnection,
    group: String,
    epoch: i32,
    topics: Vec<String>,
}

impl Member {
    fn new(bootstrap: &str) -> Member {
        let (mut connection, group) = (RawConnection::connect(bootstrap), unique_name("crossed"));
        let find = FindCoordinatorRequest { key: group.clone(), ..Default::default() };
        assert_becomes(ErrorCode::NONE, || connection.call(&find, 3).error_code);
        Member { connection, group, epoch: 0, topics: Vec::new() }
    }

    /// Subscribes to one more topic, and returns it with the epoch in which it was assigned.
    fn gain_topic(&mut self) -> (String, i32) {
        let name = unique_name("crossed");
        let topic = CreatableTopic {
            name: name.clone(),
            num_partitions: 1,
            replication_factor: 1,
            ..Default::default()
        };
        let created =
            self.connection.call(&CreateTopicsRequest { topics: vec![topic], ..Default::default() }, 7);
        assert_eq!(created.topics[0].error_code, ErrorCode::NONE);
        self.topics.push(name.clone());
        assert_becomes(Some(self.topics.len()), || {
            let request = ConsumerGroupHeartbeatRequest {
                group_id: self.group.clone(),
                member_id: "member".into(),
                member_epoch: self.epoch,
                rebalance_timeout_ms: 60_000,
                subscribed_topic_names: Some(self.topics.clone()),
                topic_partitions: (self.epoch == 0).then(Vec::new),
                ..Default::default()
            };
            let response = self.connection.call(&request, 1);
            self.epoch = self.epoch.max(response.member_epoch);
            response.assignment.map(|assignment| assignment.topic_partitions.len())
        });
        (name, self.epoch)
    }

    fn commit(&mut self, topic: &str, epoch: i32) -> ErrorCode {
        let partitions = vec![OffsetCommitRequestPartition::default()];
        let request = OffsetCommitRequest {
            group_id: self.group.clone(),
            generation_id_or_member_epoch: epoch,
            member_id: "member".into(),
            topics: vec![OffsetCommitRequestTopic { name: topic.into(), partitions, ..Default::default() }],
            ..Default::default()
        };
        self.connection.call(&request, 9).topics[0].partitions[0].error_code
    }
}

#[test]
fn an_old_epoch_commits_only_the_partitions_held_since_then_as_in_kafka() {
    let (kafka, node) = (kafka(), OdrazNode::start(ODRAZ, &[]));
    for (broker, bootstrap) in [("Kafka", kafka.bootstrap()), ("Odraz", node.bootstrap())] {
        let mut member = Member::new(&bootstrap);
        let (old, old_epoch) = member.gain_topic();
        let (new, new_epoch) = member.gain_topic();
        assert_eq!(member.commit(&old, old_epoch), ErrorCode::NONE, "{broker}");
        assert_eq!(member.commit(&new, new_epoch), ErrorCode::NONE, "{broker}");
        for (topic, epoch) in [(&new, old_epoch), (&old, old_epoch - 1), (&old, new_epoch + 1)] {
            assert_eq!(member.commit(topic, epoch), ErrorCode::STALE_MEMBER_EPOCH, "{broker}, epoch {epoch}");
        }
    }
}
