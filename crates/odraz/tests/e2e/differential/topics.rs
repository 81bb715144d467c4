//! Scripts that create, grow, trim, describe and delete topics.

use odraz_wire::Uuid;
use odraz_wire::messages::create_partitions::*;
use odraz_wire::messages::create_topics::*;
use odraz_wire::messages::delete_records::*;
use odraz_wire::messages::delete_topics::*;
use odraz_wire::messages::describe_log_dirs::*;
use odraz_wire::messages::describe_topic_partitions::*;
use odraz_wire::messages::metadata::*;

use super::side::*;

pub fn create(side: &mut Side) {
    let (broker, existing) = (side.broker, side.topic("a.b", 1, &[]));
    let plain = |suffix: &str, partitions| new_topic(&side.name(suffix), partitions, &[]);
    let replicated = |replication_factor| CreatableTopic { replication_factor, ..plain("bad", 1) };
    let configured = |key, value| new_topic(&side.name("bad"), 1, &[(key, value)]);
    let assigned = |suffix, replicas: &[(i32, &[i32])]| {
        let assignment = |&(partition_index, ids): &(i32, &[i32])| CreatableReplicaAssignment {
            partition_index,
            broker_ids: ids.to_vec(),
        };
        CreatableTopic { assignments: replicas.iter().map(assignment).collect(), ..plain(suffix, -1) }
    };
    let null_config = vec![CreatableTopicConfig { name: "retention.ms".into(), value: None }];
    let rows = [
        ("defaults", vec![plain("defaults", -1)]),
        ("configs", vec![new_topic(&side.name("configs"), 3, &[("cleanup.policy", "compact, delete")])]),
        ("existing", vec![new_topic(&existing, 1, &[])]),
        ("existing and bad", vec![new_topic(&existing, 0, &[("no", "no")])]),
        ("colliding", vec![plain("a_b", 1)]),
        ("named twice", vec![plain("twice", 1), plain("once", 1), plain("twice", 2)]),
        (
            "bad names",
            ["", ".", "..", "a b", "č", &"x".repeat(250)].map(|name| new_topic(name, 1, &[])).into(),
        ),
        ("metadata log", vec![new_topic("__cluster_metadata", 1, &[])]),
        ("bad counts", vec![plain("zero", 0), plain("negative", -2)]),
        ("too many partitions", vec![plain("huge", 10_001), plain("small", 1)]),
        ("no replicas", vec![replicated(0)]),
        ("negative replicas", vec![replicated(-2)]),
        ("too many replicas", vec![replicated(2)]),
        ("unknown config", vec![configured("retention", "1")]),
        ("config of the wrong type", vec![configured("retention.ms", "soon")]),
        ("config out of range", vec![configured("segment.bytes", "5")]),
        ("null config", vec![CreatableTopic { configs: null_config, ..plain("bad", 1) }]),
        ("assigned", vec![assigned("assigned", &[(1, &[broker]), (0, &[broker])])]),
        (
            "assigned with a count",
            vec![CreatableTopic { num_partitions: 1, ..assigned("bad", &[(0, &[broker])]) }],
        ),
        ("assigned with a gap", vec![assigned("bad", &[(0, &[broker]), (2, &[broker])])]),
        ("assigned twice", vec![assigned("bad", &[(0, &[broker]), (0, &[broker])])]),
        ("assigned to nobody", vec![assigned("bad", &[(0, &[])])]),
        ("assigned to a stranger", vec![assigned("bad", &[(0, &[77])])]),
        ("assigned to one broker twice", vec![assigned("bad", &[(0, &[broker, broker])])]),
        ("nothing", vec![]),
    ];
    for (label, topics) in rows {
        for (validate_only, version) in [(true, 2), (true, 5), (false, 7)] {
            let request = CreateTopicsRequest { topics: topics.clone(), validate_only, ..Default::default() };
            side.ask(&format!("create: {label}"), &request, version);
        }
    }
    let topics = vec![new_topic("__share_group_state", 1, &[])];
    side.ask(
        "create: reserved name",
        &CreateTopicsRequest { topics, validate_only: true, ..Default::default() },
        4,
    );
    note_topics(side, "create", &["defaults", "configs", "twice", "once", "small", "bad", "assigned"]);
}

fn note_topics(side: &mut Side, label: &str, suffixes: &[&str]) {
    side.settle();
    let names: Vec<_> = suffixes.iter().map(|suffix| side.name(suffix)).collect();
    let request = metadata_request(&names.iter().map(String::as_str).collect::<Vec<_>>(), false);
    side.ask(&format!("{label}: afterwards"), &request, 12);
}

pub fn grow(side: &mut Side) {
    let (broker, topic) = (side.broker, side.topic("grown", 2, &[]));
    let to = |count| CreatePartitionsTopic { name: topic.clone(), count, assignments: None };
    let assigned = |count, replicas: &[&[i32]]| {
        let assignments = replicas.iter().map(|ids| CreatePartitionsAssignment { broker_ids: ids.to_vec() });
        CreatePartitionsTopic { assignments: Some(assignments.collect()), ..to(count) }
    };
    let rows = [
        ("same", vec![to(2)]),
        ("fewer", vec![to(1)]),
        ("negative", vec![to(-1)]),
        (
            "unknown",
            ["absent", "a b"].map(|name| CreatePartitionsTopic { name: side.name(name), ..to(3) }).into(),
        ),
        ("named twice", vec![to(3), to(4)]),
        ("no assignments", vec![assigned(3, &[])]),
        ("too few assignments", vec![assigned(4, &[&[broker]])]),
        ("assigned to a stranger", vec![assigned(3, &[&[77]])]),
        ("assigned to nobody", vec![assigned(3, &[&[]])]),
        ("assigned", vec![assigned(3, &[&[broker]])]),
        ("more", vec![to(5)]),
    ];
    for (label, topics) in rows {
        for (validate_only, version) in [(true, 0), (false, 3)] {
            let request =
                CreatePartitionsRequest { topics: topics.clone(), validate_only, timeout_ms: 30_000 };
            side.ask(&format!("grow: {label}"), &request, version);
        }
    }
    note_topics(side, "grow", &["grown"]);
}

pub fn delete(side: &mut Side) {
    let suffixes = ["kept", "by-name", "by-id", "old-1", "old-5"];
    let [kept, named, identified, old_1, old_5] = suffixes.map(|suffix| side.topic(suffix, 1, &[]));
    let (kept_id, id) = (side.topic_id(&kept), side.topic_id(&identified));
    let by_name = |name: &str| DeleteTopicState { name: Some(name.into()), topic_id: Uuid::ZERO };
    let by_id = |topic_id| DeleteTopicState { name: None, topic_id };
    let rows = [
        ("unknown", vec![by_name(&side.name("absent")), by_name("a b"), by_id(UNKNOWN_ID)]),
        ("neither name nor ID", vec![by_id(Uuid::ZERO)]),
        ("both name and ID", vec![DeleteTopicState { topic_id: kept_id, ..by_name(&kept) }]),
        ("name twice", vec![by_name(&kept), by_name(&kept)]),
        ("ID twice", vec![by_id(kept_id), by_id(kept_id)]),
        ("once by name and once by ID", vec![by_name(&kept), by_id(kept_id)]),
        ("two topics", vec![by_name(&named), by_id(id)]),
        ("again", vec![by_name(&named), by_id(id)]),
    ];
    for (label, topics) in rows {
        let request = DeleteTopicsRequest { topics, timeout_ms: 30_000, ..Default::default() };
        side.ask(&format!("delete: {label}"), &request, 6);
    }
    for (topic, version) in [(old_1, 1), (old_5, 5)] {
        let topic_names = vec![topic, side.name("absent")];
        side.ask(
            "delete: names",
            &DeleteTopicsRequest { topic_names, timeout_ms: 30_000, topics: vec![] },
            version,
        );
    }
    note_topics(side, "delete", &suffixes);
}

pub fn delete_records(side: &mut Side) {
    let topic = side.filled_topic("trimmed", &[]);
    let compacted = side.filled_topic("compacted", &[("cleanup.policy", "compact")]);
    let both = side.filled_topic("both", &[("cleanup.policy", "compact,delete")]);
    let neither = side.filled_topic("neither", &[("cleanup.policy", "")]);
    let rows = [
        ("inside a batch", &topic, 0, 3),
        ("below the start", &topic, 0, 1),
        ("beyond the end", &topic, 0, 7),
        ("negative", &topic, 0, -2),
        ("everything", &topic, 0, -1),
        ("empty partition", &topic, 1, 0),
        ("unknown partition", &topic, 9, 0),
        ("unknown topic", &side.name("absent"), 0, 0),
        ("compacted", &compacted, 0, 1),
        ("compacted and deleted", &both, 0, 1),
        ("no cleanup policy", &neither, 0, 1),
    ];
    for (label, name, partition_index, offset) in rows {
        let partitions = vec![DeleteRecordsPartition { partition_index, offset }];
        let topics = vec![DeleteRecordsTopic { name: name.clone(), partitions }];
        side.ask(&format!("trim: {label}"), &DeleteRecordsRequest { topics, timeout_ms: 30_000 }, 2);
        let start = side.connection.list_offset(name, partition_index, -2).ok();
        side.note(&format!("trim: start after {label}"), &start);
    }
}

pub fn metadata(side: &mut Side) {
    let (topic, absent) = (side.topic("known", 2, &[]), side.name("absent"));
    for version in 0..=13 {
        let request = MetadataRequest {
            include_topic_authorized_operations: version >= 8,
            include_cluster_authorized_operations: (8..=10).contains(&version),
            ..metadata_request(&[&topic, &absent, "a b", "", &topic], true)
        };
        side.ask("metadata: names", &request, version);
    }
    let id = side.topic_id(&topic);
    let wanted =
        |topic_id, name: Option<&str>| MetadataRequestTopic { topic_id, name: name.map(str::to_owned) };
    let rows = [
        ("IDs", vec![wanted(id, None), wanted(UNKNOWN_ID, None)]),
        ("an ID with another name", vec![wanted(id, Some(&absent))]),
        ("an ID and a name", vec![wanted(id, None), wanted(Uuid::ZERO, Some(&absent))]),
        ("nothing", vec![]),
    ];
    for (label, topics) in rows {
        for version in [11, 12] {
            let request = MetadataRequest { topics: Some(topics.clone()), ..Default::default() };
            side.ask(&format!("metadata: {label}"), &request, version);
        }
    }
}

pub fn automatic(side: &mut Side) {
    side.topic("a.b", 1, &[]);
    let [wanted, unwanted, colliding] = ["wanted", "unwanted", "a_b"].map(|suffix| side.name(suffix));
    side.ask("automatic: not allowed", &metadata_request(&[&unwanted], false), 12);
    side.ask("automatic: bad names", &metadata_request(&["a b", &colliding], true), 12);
    side.ask("automatic: first reply", &metadata_request(&[&wanted], true), 12);
    crate::support::wait_until("the topic", || side.connection.list_offset(&wanted, 0, -1).ok());
    note_topics(side, "automatic", &["wanted", "unwanted", "a_b"]);
}

pub fn pages(side: &mut Side) {
    let names = [side.topic("a", 3, &[]), side.name("absent"), side.topic("b", 2, &[]), "z z".to_owned()];
    let topics: Vec<_> = names.iter().map(|name| TopicRequest { name: name.clone() }).collect();
    let at = |name: &str, partition_index| Some(Cursor { topic_name: name.into(), partition_index });
    let cursors =
        [None, at(&names[0], 2), at(&names[0], 9), at(&names[2], 0), at(&names[0], -1), at("other", 0)];
    for (row, cursor) in cursors.into_iter().enumerate() {
        for limit in [0, 2, 3, 100] {
            let request = DescribeTopicPartitionsRequest {
                topics: topics.clone(),
                response_partition_limit: limit,
                cursor: cursor.clone(),
            };
            side.ask(&format!("pages: cursor {row}, limit {limit}"), &request, 0);
        }
    }
}

pub fn log_dirs(side: &mut Side) {
    let topic = side.filled_topic("sized", &[]);
    let wanted = |topic: &str, partitions: &[i32]| DescribableLogDirTopic {
        topic: topic.into(),
        partitions: partitions.into(),
    };
    let rows = [
        ("some", vec![wanted(&topic, &[0, 1, 9]), wanted(&side.name("absent"), &[0])]),
        ("no partitions", vec![wanted(&topic, &[])]),
        ("no topics", vec![]),
    ];
    for (label, topics) in rows {
        for version in [1, 5] {
            side.ask(
                &format!("log dirs: {label}"),
                &DescribeLogDirsRequest { topics: Some(topics.clone()) },
                version,
            );
        }
    }
}
