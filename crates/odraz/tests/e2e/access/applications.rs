//! Unchanged applications are allowed and denied after a failover as they were before it.

use super::support::*;

const USERS: [&str; 4] = ["mirror", "orders", "billing", "intern"];
const ACLS: [&str; 8] = [
    "ALLOW orders ALL Topic:orders*",
    "DENY orders WRITE Topic:orders-audit",
    "ALLOW orders WRITE TransactionalId:orders-*",
    "ALLOW billing READ Topic:*",
    "DENY billing READ Topic:orders-audit",
    "ALLOW billing READ Group:billing",
    "ALLOW intern WRITE Topic:orders-eu 10.9.9.9",
    "ALLOW intern READ Topic:orders-eu",
];

fn properties<'a>(login: &'a [(&'a str, String)], more: &[(&'a str, &'a str)]) -> Vec<(&'a str, &'a str)> {
    login.iter().map(|(key, value)| (*key, value.as_str())).chain(more.iter().copied()).collect()
}

fn write(address: &str, user: &str, topic: &str, transaction: Option<&str>) -> ClientResult<()> {
    let more: Vec<_> = transaction.map(|id| ("transactional.id", id)).into_iter().collect();
    let producer = java().try_producer(address, &properties(&login(user), &more))?;
    transaction.map_or(Ok(()), |_| producer.begin())?;
    producer.send(topic, &[Record::new(user)])?;
    transaction.map_or(Ok(()), |_| producer.commit())
}

fn consume(address: &str, user: &str, topic: &str, group: &str) -> ClientResult<()> {
    let mut consumer = java().consumer(address, &properties(&login(user), &[("group.id", group)]));
    consumer.assign(topic, [0], Start::Earliest)?;
    consumer.read_at_least(1)?;
    consumer.commit()
}

/// What each application is told: nothing, or the kind of right that it lacks.
fn outcomes(address: &str) -> Vec<&'static str> {
    let results = [
        write(address, "orders", "orders-eu", None),
        write(address, "orders", "orders-eu", Some("orders-1")),
        write(address, "orders", "orders-eu", Some("other")),
        write(address, "orders", "orders-audit", None),
        write(address, "intern", "orders-eu", None),
        consume(address, "billing", "orders-eu", "billing"),
        consume(address, "billing", "orders-audit", "billing"),
        consume(address, "intern", "orders-eu", "billing"),
    ];
    let kind = |error: ClientError| {
        let known = ["Topic", "Group", "TransactionalId", "Cluster"];
        known
            .into_iter()
            .find(|kind| error.0.contains(&format!("{kind}AuthorizationException")))
            .unwrap_or_else(|| panic!("{error}"))
    };
    results.into_iter().map(|result| result.map_or_else(kind, |()| "allowed")).collect()
}

#[test]
fn each_user_has_the_same_rights_after_a_failover() {
    let (mut kafka, node) = (guarded_kafka(Release::V4_4, &USERS, &[]), guarded_node(&USERS, &[]));
    for topic in ["orders-eu", "orders-audit"] {
        kafka.create_topic(topic, 1, &[]);
        produce(&kafka, topic, 0, 0..3);
    }
    grant(&kafka.bootstrap(), &[mirror_rights("mirror"), ACLS.map(str::to_owned).into()].concat());
    let before = outcomes(&kafka.listener(LISTENER));
    assert_eq!(
        before,
        ["allowed", "allowed", "TransactionalId", "Topic", "Cluster", "allowed", "Topic", "Group"]
    );

    create_mirror_as(&node, &kafka.listener(LISTENER), "mirror", "orders.*", &[]).success();
    catch_up(&node, MIRROR, "orders.*");
    assert_eq!(listed(&node.bootstrap()), listed(&kafka.bootstrap()));
    let refusal = write(&node.address(LISTENER), "orders", "orders-eu", None).unwrap_err();
    assert_mentions(&refusal.0, &["PolicyViolationException", "read-only"]);

    kafka.kill_broker(1);
    node.cli(&["mirror", "failover", MIRROR, "--all"]).success();
    assert_eq!(outcomes(&node.address(LISTENER)), before);
}
