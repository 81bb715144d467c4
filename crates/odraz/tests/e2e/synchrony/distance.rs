//! A distant mirror keeps many fetches on their way.

use std::time::Duration;

use super::pair::*;

#[test]
fn copy_is_exact_and_not_bound_to_one_fetch_for_each_round_trip() -> Outcome {
    let source = OdrazCluster::builder(ODRAZ, 1).proxied().start();
    source.broker_link(1).delay_callers("odraz-mirror-", Duration::from_millis(200));
    java().admin(&source.bootstrap(), &[]).create_topic(&NewTopic::new(TOPIC, 2))?;
    let producer = java().producer(&source.bootstrap(), &[("batch.size", "1"), ("acks", "1")]);
    producer.send(TOPIC, &[Record::generate(0, 0..300, 10), Record::generate(1, 0..300, 10)].concat())?;

    // A reply has room for one batch. One at a time, they would take longer than the wait allows.
    let standby = Standby::start(&source.bootstrap(), TOPIC, &["mode=sync", "fetch.response.max.bytes=1"]);
    standby.row(TOPIC, |row| row.destination_offset > Some(20));
    source.broker_link(1).retarget(&source.node(1).bootstrap());
    standby.catch_up(TOPIC);
    standby.assert_exact(TOPIC, 2);
    assert_eq!(fetch_all_batches(&standby.bootstrap(), TOPIC, 0).len(), 300);
    Ok(())
}
