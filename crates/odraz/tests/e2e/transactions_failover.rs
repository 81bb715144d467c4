//! What a failover makes of the source's transactions, and what it reports about them.

use serde_json::{Value, json};

use crate::support::*;
use crate::transactions_support::*;

#[test]
fn commit_that_was_not_copied_is_aborted_like_an_open_transaction() -> Outcome {
    let kafka = kafka();
    let topic = kafka.unique_topic("uncopied", 1, &[]);
    let [late, open] = ["late", "open"].map(unique_name);
    let producer = transactional(ClientKind::Java, &kafka.bootstrap(), &late);
    begin_with(&producer, &topic, 1, "earlier")?;
    producer.commit()?;
    begin_with(&producer, &topic, 1, "committed too late")?;
    let still_open = transactional(ClientKind::Java, &kafka.bootstrap(), &open);
    begin_with(&still_open, &topic, 1, "open")?;
    let standby = Standby::with_copy(&kafka.bootstrap(), &topic, &[]);
    standby.pause_topic(&topic);
    producer.commit()?;
    assert_becomes(Some((3, 5)), || watermarks(&kafka.bootstrap(), &topic, 0));

    let here = standby.bootstrap();
    let refused = transactions_tool(&here, &format!("abort --topic {topic} --partition 0 --start-offset 2"));
    assert_ne!(refused.code(), 0);
    assert_mentions(&(refused.stdout + &refused.stderr), &["policy"]);
    let logged = standby.stderr();
    let reason = logged.lines().find(|line| line.contains("abort")).expect("the log does not say why");
    assert_mentions(reason, &[&topic, "mirror"]);
    assert_eq!(watermarks(&here, &topic, 0), Some((2, 4)));

    let report = standby.fail_over();
    assert_eq!(report["partitions"][0]["abortedTransactions"].as_array().map(Vec::len), Some(2));
    assert_eq!(report["tornTransactions"], json!([]));
    assert_eq!(watermarks(&here, &topic, 0), Some((7, 7)));
    let resumed = transactional(ClientKind::Java, &here, &late);
    begin_with(&resumed, &topic, 1, "after")?;
    resumed.commit()?;
    assert_eq!(settled_values(&here, &topic, 1), ["earlier", "after"]);
    Ok(())
}

/// A producer that has committed one transaction over both topics, and has the next open at these offsets.
fn second_transaction(kind: ClientKind, bootstrap: &str, topics: [&str; 2]) -> (Producer, [i64; 2]) {
    let producer = transactional(kind, bootstrap, &unique_name("torn"));
    let write = || {
        producer.begin().unwrap();
        topics.map(|topic| producer.send(topic, &[Record::new("value")]).unwrap()[0])
    };
    write();
    producer.commit().unwrap();
    let offsets = write();
    (producer, offsets)
}

#[test]
fn report_lists_torn_transactions_but_not_those_that_were_open_everywhere() -> Outcome {
    let kafka = kafka();
    let [behind, ahead] = ["behind", "ahead"].map(|name| kafka.unique_topic(name, 1, &[]));
    let start = |kind| second_transaction(kind, &kafka.bootstrap(), [&behind, &ahead]);
    let (torn, _open_everywhere) = (ClientKind::ALL.map(start), ClientKind::ALL.map(start));
    let both = format!("{behind},{ahead}");
    let mut standby = Standby::start(&kafka.bootstrap(), &both, &[]);
    standby.catch_up(&both);
    assert_eq!(standby.json("failover", &["--all", "--dry-run"])["tornTransactions"], json!([]));

    standby.pause_topic(&behind);
    let (batches, mut expected) = (standby.batches(&behind), Vec::new());
    for ((producer, [aborted_at, committed_at]), marker) in torn.iter().zip(18..) {
        producer.commit()?;
        standby.assert_bounds_become(&ahead, 0..marker + 1);
        let header = batches.iter().find(|batch| batch.header.base_offset == *aborted_at).unwrap().header;
        let span = |topic: &str, first: i64, last: i64| {
            let epoch = header.producer_epoch;
            json!([{"topic": topic, "partition": 0, "producerEpoch": epoch, "firstOffset": first, "lastOffset": last}])
        };
        expected.push(json!({
            "producerId": header.producer_id,
            "aborted": span(&behind, *aborted_at, *aborted_at),
            "committed": span(&ahead, *committed_at, marker),
        }));
    }
    let assert_listed = |report: Value| {
        assert_eq!(report["tornTransactions"], json!(expected));
        assert_eq!(report["tornTransactionsIncomplete"], false);
    };
    standby.restart();
    assert_listed(standby.json("failover", &["--all", "--dry-run"]));
    assert_listed(standby.json("failover", &["--topics", &behind]));
    assert_listed(standby.fail_over());
    standby.restart();
    assert_listed(standby.json("report", &[]));

    let text = standby.cli(&["mirror", "report", MIRROR]).success();
    let words = text.split_whitespace().collect::<Vec<_>>().join(" ");
    let id = &expected[0]["producerId"];
    assert_mentions(&words, &["torn", &format!("{id} aborted {behind} 0 2 2 {id} committed {ahead} 0 2 18")]);
    Ok(())
}
