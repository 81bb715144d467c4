//! Transactions on one node: real producers, both isolation levels, late requests, and Kafka's tool.

use crate::failover_support::read_all;
use crate::support::*;
use crate::transactions_support::*;

#[test]
fn every_client_commits_aborts_and_is_fenced_by_its_successor() -> Outcome {
    let mut node = OdrazNode::start(ODRAZ, &[]);
    let bootstrap = node.bootstrap();
    for kind in ClientKind::ALL {
        let topic = format!("{kind:?}");
        create(&bootstrap, &topic, 2, &[]);
        let old = transactional(kind, &bootstrap, &topic);
        begin_with(&old, &topic, 2, "first")?;
        old.commit()?;
        begin_with(&old, &topic, 2, "aborted")?;
        old.abort()?;
        begin_with(&old, &topic, 2, "fenced")?;
        let new = transactional(kind, &bootstrap, &topic);
        begin_with(&new, &topic, 2, "last")?;
        assert_mentions(&old.commit().unwrap_err().0, &["fenced"]);
        new.commit()?;
        assert_eq!(settled_values(&bootstrap, &topic, 2), ["first", "last", "first", "last"], "{kind:?}");

        // In version 2 a marker has the epoch of the next transaction.
        let batches = fetch_all_batches(&bootstrap, &topic, 0);
        let bump = batches[1].header.producer_epoch - batches[0].header.producer_epoch;
        assert_eq!(bump, i16::from(kind != ClientKind::Librdkafka), "{kind:?}");
    }
    node.restart();
    for kind in ClientKind::ALL {
        let committed = read(&Client::shared(kind), &bootstrap, "Java", "read_committed", Start::Earliest)?;
        assert_eq!(offsets(&committed), [0, 6], "{kind:?}");
    }
    Ok(())
}

#[test]
fn transaction_that_outlasts_its_timeout_is_aborted_also_across_a_restart() -> Outcome {
    let mut node = node_with("slow", 1);
    let bootstrap = node.bootstrap();
    let producers = ClientKind::ALL.map(|kind| {
        let name = format!("{kind:?}");
        let properties = [("transactional.id", &*name), ("transaction.timeout.ms", "3000")];
        let producer = Client::shared(kind).producer(&bootstrap, &properties);
        begin_with(&producer, "slow", 1, &name).unwrap();
        producer
    });
    node.restart();
    assert_becomes(Some((6, 6)), || watermarks(&bootstrap, "slow", 0));
    for producer in producers {
        producer.commit().unwrap_err();
    }
    assert_eq!(settled_values(&bootstrap, "slow", 1), [""; 0]);
    Ok(())
}

fn abort_under_waiting_readers(rounds: i64) -> Outcome {
    let node = node_with("aborts", 1);
    let bootstrap = node.bootstrap();
    let reader = |kind, isolation| {
        let mut consumer = Client::shared(kind).consumer(&bootstrap, &[("isolation.level", isolation)]);
        consumer.assign("aborts", [0], Start::Earliest).unwrap();
        consumer.start_reading()
    };
    let readers = ClientKind::ALL.map(|kind| ISOLATION_LEVELS.map(|isolation| reader(kind, isolation)));
    let producer = transactional(ClientKind::Java, &bootstrap, "aborter");
    for round in 0..rounds {
        begin_with(&producer, "aborts", 1, "aborted")?;
        producer.send("aborts", &[Record::new("aborted")])?;
        for [uncommitted, _] in &readers {
            uncommitted.wait_for_position("aborts", 0, 3 * round + 2);
        }
        producer.abort()?;
    }
    begin_with(&producer, "aborts", 1, "committed")?;
    producer.commit()?;

    let last = 3 * rounds;
    for pair in readers {
        let [uncommitted, committed] = pair.map(|reader| {
            reader.wait_for_position("aborts", 0, last + 1);
            offsets(&reader.stop().records)
        });
        assert_eq!(uncommitted, Vec::from_iter((0..=last).filter(|offset| offset % 3 != 2)));
        assert_eq!(committed, [last]);
    }
    for client in ClientKind::ALL.map(Client::shared) {
        assert_eq!(
            offsets(&read(&client, &bootstrap, "aborts", "read_committed", Start::Offset(1))?),
            [last]
        );
    }
    let fetched = RawConnection::connect(&bootstrap).fetch("aborts", 0, 0, false)?;
    assert_eq!(fetched.aborted_transactions.unwrap_or_default(), []);
    Ok(())
}

#[test]
fn waiting_readers_get_aborted_records_only_if_uncommitted() -> Outcome {
    abort_under_waiting_readers(5)
}

#[test]
#[ignore = "full matrix"]
fn waiting_readers_sit_through_a_hundred_aborts() -> Outcome {
    abort_under_waiting_readers(100)
}

#[test]
fn fetches_and_offset_look_ups_respect_an_open_transaction() -> Outcome {
    let node = node_with("open", 1);
    let (bootstrap, start_ms) = (node.bootstrap(), now_ms());
    let timed = |numbers: std::ops::Range<i64>| {
        Vec::from_iter(numbers.map(|number| Record::new("value").timestamp_ms(start_ms + number)))
    };
    java().producer(&bootstrap, &[]).send("open", &timed(0..10))?;
    let producer = transactional(ClientKind::Java, &bootstrap, "opener");
    producer.begin()?;
    producer.send("open", &timed(10..15))?;
    for (isolation, end, found) in [("read_uncommitted", 15, Some(12)), ("read_committed", 10, None)] {
        let fetched = RawConnection::connect(&bootstrap).fetch("open", 0, 10, found.is_none())?;
        assert_eq!((fetched.high_watermark, fetched.last_stable_offset), (15, 10));
        assert_eq!(odraz_wire::Records::bytes(fetched.records).is_empty(), found.is_none());
        let consumer = java().consumer(&bootstrap, &[("isolation.level", isolation)]);
        assert_eq!(consumer.end_offset("open", 0)?, end);
        assert_eq!(consumer.offset_for_time("open", 0, start_ms + 12)?, found);
    }
    Ok(())
}

#[test]
fn write_that_arrives_after_its_abort_is_refused() {
    let node = node_with("late", 2);
    let bootstrap = node.bootstrap();
    for (protocol, refusal) in
        [(Protocol::V1, ErrorCode::TRANSACTION_ABORTABLE), (Protocol::V2, ErrorCode::INVALID_PRODUCER_EPOCH)]
    {
        let mut producer = Transactor::start(&bootstrap, protocol, &format!("{protocol:?}"));
        producer.write("late", 0, 0, "aborted");
        let delayed = producer.clone();
        assert_eq!(producer.end(false), OK);
        producer.settled();
        assert_eq!(delayed.produce("late", 0, 1, "late"), refusal, "{protocol:?}");
        assert_eq!(delayed.produce("late", 1, 0, "late"), refusal, "{protocol:?}");
        assert_ne!(delayed.commit_offset("late", 5), OK, "{protocol:?}");
        assert_eq!(delayed.stable_offset("late"), (OK, -1));
    }
    assert_eq!([0, 1].map(|index| watermarks(&bootstrap, "late", index)), [Some((4, 4)), Some((0, 0))]);
}

#[test]
fn late_end_touches_the_next_transaction_only_in_version_1() {
    let node = node_with("late", 1);
    for (protocol, sequence, state) in [(Protocol::V1, 1, "CompleteCommit"), (Protocol::V2, 0, "Ongoing")] {
        let mut producer = Transactor::start(&node.bootstrap(), protocol, &format!("{protocol:?}"));
        producer.write("late", 0, 0, "first");
        let mut delayed = producer.clone();
        assert_eq!(producer.end(true), OK);
        producer.write("late", 0, sequence, &format!("second in {protocol:?}"));
        assert_eq!(delayed.end(true) == OK, protocol == Protocol::V1);
        assert_eq!(producer.settled().transaction_state, state);
        assert_eq!(producer.end(false) == OK, protocol == Protocol::V2);
    }
    assert_eq!(settled_values(&node.bootstrap(), "late", 1), ["first", "second in V1", "first"]);
}

#[test]
fn kafkas_tool_lists_describes_and_aborts() -> Outcome {
    let node = node_with("orders", 1);
    let bootstrap = node.bootstrap();
    let tool = |line: &str| transactions_tool(&bootstrap, line).success();
    let producer = Transactor::start(&bootstrap, Protocol::V2, "billing");
    producer.write("orders", 0, 0, "open");
    let id = producer.id.to_string();
    assert_mentions(&tool("list"), &["billing", &id, "Ongoing"]);
    assert_mentions(&tool("describe --transactional-id billing"), &[&id, "Ongoing", "600000", "orders-0"]);
    assert_mentions(&tool("describe-producers --topic orders --partition 0"), &[&id]);
    // Old enough to be looked into, but its coordinator knows it.
    let hanging = tool("find-hanging --topic orders --max-transaction-timeout 0");
    assert_eq!(hanging.lines().count(), 1, "{hanging}");

    tool("abort --topic orders --partition 0 --start-offset 0");
    assert_eq!(watermarks(&bootstrap, "orders", 0), Some((2, 2)));
    assert_eq!(read_all(&bootstrap, "orders", 1, "read_committed"), []);
    Ok(())
}
