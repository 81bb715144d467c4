use odraz_metadata::topic_admin::{self, Builder, Defaults, MAX_PARTITIONS_PER_CLUSTER};
use odraz_metadata::{BrokerRecord, Draft, Image, Record, TopicRecord, topics};
use odraz_wire::messages::create_topics::CreatableTopic;
use odraz_wire::{ErrorCode, Uuid};

fn draft_with(topics: &[(&str, usize)]) -> Draft {
    let mut draft = Draft::new(&Image::default());
    draft.put(Record::Broker(BrokerRecord { id: 1, ..Default::default() }));
    for (&(name, partitions), number) in topics.iter().zip(1..) {
        let id = Uuid([number; 16]);
        topics::add_topic(&mut draft, TopicRecord { id, name: name.into(), ..Default::default() }).unwrap();
        topics::add_partitions(&mut draft, id, vec![vec![1]; partitions], |_| {});
    }
    draft
}

#[test]
fn cluster_takes_partitions_up_to_its_limit() {
    let mut draft = draft_with(&[("large", MAX_PARTITIONS_PER_CLUSTER - 2)]);
    let mut builder = Builder::new(&mut draft);
    let mut create = |name: &str, num_partitions| {
        let wanted =
            CreatableTopic { name: name.into(), num_partitions, replication_factor: 1, ..Default::default() };
        let defaults = Defaults { partitions: 1, replication_factor: None };
        builder.create(&wanted, defaults, Uuid([9; 16])).err().map(|error| error.code)
    };
    assert_eq!(create("a", 3), Some(ErrorCode::POLICY_VIOLATION));
    assert_eq!(create("a", 2), None);
    assert_eq!(create("b", 1), Some(ErrorCode::POLICY_VIOLATION));
}

#[test]
fn internal_topic_is_neither_deleted_nor_created_unasked() {
    let mut draft = draft_with(&[("__consumer_offsets", 1)]);
    let topic = draft.image().topic("__consumer_offsets").unwrap().clone();
    assert_eq!(topic_admin::delete(&mut draft, &topic).unwrap_err().code, ErrorCode::INVALID_TOPIC_EXCEPTION);
    assert!(!topic_admin::may_create_automatically(draft.image(), "__transaction_state"));
}

#[test]
fn deleted_topics_folders_stay_listed_in_a_snapshot_until_their_removal_is_confirmed() {
    let mut draft = draft_with(&[("orders", 3)]);
    let topic = draft.image().topic("orders").unwrap().clone();
    topic_admin::delete(&mut draft, &topic).unwrap();
    let mut restored = Image::default();
    restored.replay(1, &draft.image().snapshot()).unwrap();
    let remains = restored.remains.values().next().unwrap();
    assert_eq!((&*remains.name, remains.partition_count, &remains.brokers[..]), ("orders", 3, &[1][..]));
    topic_admin::confirm_removal(&mut draft, remains, 1);
    assert!(draft.image().remains.is_empty() && draft.image().topics.is_empty());
}
