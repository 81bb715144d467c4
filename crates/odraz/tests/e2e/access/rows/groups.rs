//! Groups of every kind, and their offsets.

use super::*;

/// Of the consumer protocol. Their one member reads the topic that their name ends in.
const LIVE_GROUPS: [&str; 3] = ["live-open", "live-shut", "shut-open"];

fn commit(group: &str, id_of: impl Fn(&str) -> Uuid) -> OffsetCommitRequest {
    let partitions = vec![with!(offset_commit::OffsetCommitRequestPartition { committed_offset: 3 })];
    let topics = both(|name| offset_commit::OffsetCommitRequestTopic {
        topic_id: id_of(&name),
        name,
        partitions: partitions.clone(),
    });
    with!(OffsetCommitRequest { group_id: group.into(), topics })
}

fn joining(group: &str, member: &str) -> ConsumerGroupHeartbeatRequest {
    with!(ConsumerGroupHeartbeatRequest {
        group_id: group.into(),
        member_id: member.into(),
        rebalance_timeout_ms: 600_000,
        topic_partitions: Some(Vec::new()),
    })
}

pub fn prepare(admin: &mut RawConnection) {
    for group in BOTH {
        wait_until("a commit", || {
            admin.call(&with!(FindCoordinatorRequest { key: group.into() }), 1);
            let reply = admin.call(&commit(group, |_| Uuid::ZERO), 8);
            (!reply.topics[0].partitions[0].error_code.is_error()).then_some(())
        });
    }
    let subscribed_topic_names = Some(vec!["absent".to_owned()]);
    let sharing = with!(ShareGroupHeartbeatRequest {
        group_id: "shared".into(),
        member_id: "member".into(),
        subscribed_topic_names
    });
    assert_eq!(admin.call(&sharing, 1).error_code, ErrorCode::NONE);
    for group in LIVE_GROUPS {
        let subscribed_topic_names = Some(vec![group[5..].to_owned()]);
        let request = ConsumerGroupHeartbeatRequest { subscribed_topic_names, ..joining(group, "member") };
        wait_until("an assignment", || {
            admin.call(&request, 1).assignment.filter(|own| !own.topic_partitions.is_empty())
        });
    }
}

pub fn ask(caller: &mut Caller) {
    for key_type in [0, 1] {
        caller.ask_in(
            4..=6,
            "many",
            &with!(FindCoordinatorRequest { key_type, coordinator_keys: both(|key| key) }),
        );
        caller.ask_in(1..=3, "one", &with!(FindCoordinatorRequest { key_type, key: "open".into() }));
    }
    members(caller);
    offsets(caller);
    shares(caller);
    caller.view(0..=5, "", &ListGroupsRequest::default(), |reply| {
        reply.groups.retain(|group| BOTH.contains(&&*group.group_id))
    });
    caller.ask("", &DescribeGroupsRequest { groups: both(|id| id), include_authorized_operations: true });
    let group_ids = LIVE_GROUPS.map(str::to_owned).into();
    caller.ask("", &ConsumerGroupDescribeRequest { group_ids, include_authorized_operations: true });
    caller.ask("", &DeleteGroupsRequest { groups_names: both(|id| format!("{id}-absent")) });
}

fn members(caller: &mut Caller) {
    let (group_id, member_id) = (|| "open".to_owned(), || "stranger".to_owned());
    let protocols = vec![with!(join_group::JoinGroupRequestProtocol { name: "range".into() })];
    let join = with!(JoinGroupRequest {
        group_id: group_id(),
        member_id: member_id(),
        session_timeout_ms: 30_000,
        protocol_type: "consumer".into(),
        protocols,
    });
    caller.ask("", &join);
    let (protocol_type, protocol_name) = (Some("consumer".to_owned()), Some("range".to_owned()));
    caller.ask(
        "",
        &with!(SyncGroupRequest {
            group_id: group_id(),
            member_id: member_id(),
            protocol_type,
            protocol_name
        }),
    );
    caller.ask("", &with!(HeartbeatRequest { group_id: group_id(), member_id: member_id() }));
    let members = vec![with!(leave_group::MemberIdentity { member_id: member_id() })];
    caller.ask("", &LeaveGroupRequest { group_id: group_id(), member_id: member_id(), members });
    for topic in BOTH {
        let subscribed_topic_names = Some(vec![topic.to_owned()]);
        let request = ConsumerGroupHeartbeatRequest {
            member_epoch: 5,
            subscribed_topic_names,
            ..joining("live-open", "stranger")
        };
        caller.ask(topic, &request);
    }
}

fn offsets(caller: &mut Caller) {
    use offset_fetch::*;
    caller.ask("", &commit("open", |name| caller.id(name)));
    let topics = Some(both(|name| OffsetFetchRequestTopic { name, partition_indexes: vec![0] }));
    caller.ask_in(1..=7, "by name", &with!(OffsetFetchRequest { group_id: "open".into(), topics }));
    caller.ask_in(2..=7, "of all", &with!(OffsetFetchRequest { group_id: "open".into(), topics: None }));
    let named = both(|name| OffsetFetchRequestTopics {
        topic_id: caller.id(&name),
        name,
        partition_indexes: vec![0],
    });
    for (label, topics) in [("by name", Some(named)), ("of all", None)] {
        let groups = both(|group_id| with!(OffsetFetchRequestGroup { group_id, topics: topics.clone() }));
        caller.ask_in(8..=10, label, &with!(OffsetFetchRequest { groups }));
    }
    let partitions = vec![offset_delete::OffsetDeleteRequestPartition { partition_index: 7 }];
    let topics =
        both(|name| offset_delete::OffsetDeleteRequestTopic { name, partitions: partitions.clone() });
    caller.ask("", &OffsetDeleteRequest { group_id: "open".into(), topics });
}

/// These name a partition that does not exist, as Kafka sets up the state of one that does in its own time.
fn shares(caller: &mut Caller) {
    let group_id = || "shared".to_owned();
    for topic in BOTH {
        let subscribed_topic_names = Some(vec![topic.to_owned()]);
        let member_id = "stranger".to_owned();
        caller.ask(
            topic,
            &with!(ShareGroupHeartbeatRequest {
                group_id: group_id(),
                member_id,
                member_epoch: 5,
                subscribed_topic_names
            }),
        );
    }
    let group_ids = both(|id| format!("{id}-absent"));
    caller.ask("", &ShareGroupDescribeRequest { group_ids, include_authorized_operations: true });

    for version in [1, 2] {
        let member_id = Some(Uuid([version as u8; 16]).to_string());
        let partitions = vec![with!(share_fetch::FetchPartition { partition_index: 7 })];
        let topics = both(|name| share_fetch::FetchTopic {
            topic_id: caller.id(&name),
            partitions: partitions.clone(),
        });
        let group_id = Some(format!("shared-{}", caller.user));
        let fetch = with!(ShareFetchRequest {
            group_id: group_id.clone(),
            member_id: member_id.clone(),
            topics,
            max_records: 1,
            batch_size: 1
        });
        caller.ask_in(version..=version, "", &fetch);
        let acknowledgement_batches =
            vec![with!(share_acknowledge::AcknowledgementBatch { acknowledge_types: vec![1] })];
        let partitions =
            vec![share_acknowledge::AcknowledgePartition { partition_index: 7, acknowledgement_batches }];
        let topics = both(|name| share_acknowledge::AcknowledgeTopic {
            topic_id: caller.id(&name),
            partitions: partitions.clone(),
        });
        caller.ask_in(
            version..=version,
            "",
            &with!(ShareAcknowledgeRequest { group_id, member_id, share_session_epoch: -1, topics }),
        );
    }

    let topic_name = || "shut".to_owned();
    let topics = Some(vec![describe_share_group_offsets::DescribeShareGroupOffsetsRequestTopic {
        topic_name: topic_name(),
        partitions: vec![0],
    }]);
    let groups = both(|id| describe_share_group_offsets::DescribeShareGroupOffsetsRequestGroup {
        group_id: format!("{id}-shared"),
        topics: topics.clone(),
    });
    caller.ask("", &DescribeShareGroupOffsetsRequest { groups });
    let topics = vec![alter_share_group_offsets::AlterShareGroupOffsetsRequestTopic {
        topic_name: topic_name(),
        partitions: vec![Default::default()],
    }];
    let own_group = format!("altered-{}", caller.user);
    caller.ask("", &AlterShareGroupOffsetsRequest { group_id: own_group.clone(), topics });
    let topics =
        vec![delete_share_group_offsets::DeleteShareGroupOffsetsRequestTopic { topic_name: topic_name() }];
    caller.ask("", &DeleteShareGroupOffsetsRequest { group_id: own_group, topics });
}
