use odraz_wire::switchover::Ticket;

use super::acl_fence::*;
use super::*;
use crate::{Record, TopicRecord, topic_admin};

fn ticket(cluster_id: &str, number: u64) -> Ticket {
    Ticket { cluster_id: cluster_id.into(), mirror: "dr".into(), number }
}

fn source() -> (Draft, Vec<String>) {
    let mut draft = Draft::new(&Image::default());
    draft.put(Record::Topic(TopicRecord { name: "t".into(), ..Default::default() }));
    (draft, vec!["t".into()])
}

fn is_fenced(draft: &Draft) -> bool {
    draft.image().topic("t").unwrap().record.fence.refusal("t").is_some()
}

#[test]
fn fence_that_comes_after_its_lift_is_refused() {
    let (mut draft, topics) = source();
    fence::lift(&mut draft, &topics, &ticket("b", 5)).unwrap();
    for late in [4, 5] {
        assert!(fence::raise(&mut draft, &topics, &ticket("b", late)).is_err() && !is_fenced(&draft));
    }
    fence::raise(&mut draft, &topics, &ticket("b", 6)).unwrap();
    fence::raise(&mut draft, &topics, &ticket("b", 6)).unwrap();
    fence::lift(&mut draft, &topics, &ticket("b", 5)).unwrap();
    assert!(is_fenced(&draft), "a late lift took the next fence away");
    assert_eq!(fence::release(&mut draft, &topics, "dr"), topics);
    assert!(fence::raise(&mut draft, &topics, &ticket("b", 6)).is_err() && !is_fenced(&draft));
}

#[test]
fn fenced_topic_belongs_to_one_destination_and_cannot_be_deleted() {
    let (mut draft, topics) = source();
    fence::raise(&mut draft, &topics, &ticket("b", 5)).unwrap();
    assert!(fence::raise(&mut draft, &topics, &ticket("c", 9)).unwrap_err().message.contains("--lift-fence"));
    fence::lift(&mut draft, &topics, &ticket("c", 9)).unwrap();
    assert!(fence::release(&mut draft, &topics, "other").is_empty() && is_fenced(&draft));
    let topic = draft.image().topic("t").unwrap().clone();
    assert_eq!(topic_admin::delete(&mut draft, &topic).unwrap_err().code, ErrorCode::POLICY_VIOLATION);
}

#[test]
fn only_marked_acls_count_as_a_fence() {
    let listed = [denial("ours"), denial_marker("ours", "b"), opening("ours"), denial("theirs")];
    assert_eq!(parts(listed.iter()), listed[..2].iter().cloned().collect());
    assert!(parts([opening_marker("ours")].iter()).contains(&opening("ours")));
}
