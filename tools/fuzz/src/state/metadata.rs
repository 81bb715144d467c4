//! A command of the metadata log, or a snapshot.

use std::sync::LazyLock;

use bytes::Bytes;
use odraz_metadata::acls::Requester;
use odraz_metadata::*;
use odraz_wire::acl::{Acl, AclRecord, Operation, PatternType, Permission, ResourceType};
use odraz_wire::{Uuid, Wire};

use crate::codec::{check_round_trip, filled};

pub const TOPIC_ID: Uuid = Uuid([1; 16]);

/// One broker, and the topic `t` with two partitions.
pub static IMAGE: LazyLock<Image> = LazyLock::new(|| {
    let mut draft = Draft::new(&Image::default());
    draft.put(Record::Broker(BrokerRecord { id: 1, ..Default::default() }));
    topics::add_topic(&mut draft, TopicRecord { id: TOPIC_ID, name: "t".into(), ..Default::default() })
        .unwrap();
    topics::add_partitions(&mut draft, TOPIC_ID, vec![vec![1]; 2], |_| {});
    draft.image().clone()
});

pub fn command(input: &[u8]) {
    let mut image = IMAGE.clone();
    if image.replay(1, input).is_err() {
        return;
    }
    for address in ["10.0.0.1", "::1"] {
        let who = Requester {
            principal: "User:a",
            address: address.parse().unwrap(),
            is_allowed_by_default: false,
        };
        image.acls.allows(who, Operation::READ, ResourceType::TOPIC, "t");
    }
    Image::default().replay(1, &image.snapshot()).expect("a snapshot can be read");
    check_round_trip(&Bytes::copy_from_slice(&input[2..]), &|records| {
        Some(Vec::<Record>::from_bytes(records.clone()).ok()?.to_bytes().into())
    });
}

pub fn seeds() -> Vec<Vec<u8>> {
    fn full<T: Wire + Default>() -> T {
        filled(0).unwrap_or_default()
    }
    let configs = || Configs([("bootstrap.servers".into(), "source.invalid:9092".into())].into());
    let progress = Progress { stop: Some(full()), alignment: Some(full()), ..full() };
    let acl = Acl {
        resource_type: ResourceType::TOPIC,
        resource_name: "t".into(),
        pattern_type: PatternType::PREFIXED,
        principal: "User:a".into(),
        host: "10.0.0.0/8".into(),
        operation: Operation::READ,
        permission: Permission::ALLOW,
    };
    let records = [
        Record::Cluster(full()),
        Record::Broker(full()),
        Record::Topic(TopicRecord { link: Some(full()), fence: full(), ..full() }),
        Record::Partition(PartitionRecord {
            topic_id: TOPIC_ID,
            progress: Some(progress),
            cuts: vec![full()],
            owed_cuts: vec![full()],
            insync_mirrors: full(),
            ..full()
        }),
        Record::RemoveTopic(RemoveTopicRecord { id: TOPIC_ID }),
        Record::Mirror(MirrorRecord { configs: configs(), switchover: Some(full()), ..full() }),
        Record::RemoveMirror(full()),
        Record::Remains(full()),
        Record::Restart(BrokerId { id: 1 }),
        Record::RemoveBroker(BrokerId { id: 1 }),
        Record::GroupConfigs(full()),
        Record::Scram(full()),
        Record::Acl(AclRecord { acl, ..full() }),
        Record::AdoptAcls(full()),
        Record::BrokerConfigs(full()),
    ];
    let command = |record| {
        let mut draft = Draft::new(&IMAGE);
        draft.put(record);
        draft.into_command()
    };
    records.into_iter().map(command).chain([IMAGE.snapshot()]).collect()
}
