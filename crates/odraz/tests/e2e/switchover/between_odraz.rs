//! Between two Odraz clusters, where the mirror is reversed.

use odraz_wire::messages::EndTxnRequest;
use odraz_wire::messages::txn_offset_commit::*;

use super::support::*;
use crate::share_support;

#[test]
fn topics_move_back_and_forth_under_traffic() -> Outcome {
    let first = OdrazNode::start(ODRAZ, &[]);
    create_topic(&first.bootstrap(), &NewTopic::new(TOPIC, 3), TOPIC, 3);
    let second =
        Standby::start(&first.bootstrap(), ".*", &[&RARE_SYNCS[..], &["groups.exclude=x.*"]].concat());
    for (round, (from, to)) in (0..).zip([(&first, &*second), (&*second, &first), (&first, &*second)]) {
        let (old, new) = (from.bootstrap(), to.bootstrap());
        let (load, admin) = (Load::start(&old, &[], TOPIC, 3), java().admin(&old, &[]));
        let end = admin.end_offsets(TOPIC, 1)?[0];
        commit(&admin, "billing", TOPIC, end);
        let retention = (HOUR_MS + round).to_string();
        admin.alter_topic_configs(TOPIC, &[("retention.ms", Some(&retention))])?;

        let report = switch(to, &["--all"]);
        assert_eq!((&report["fence"], &report["reverseMirror"]), (&"read-only".into(), &MIRROR.into()));
        assert!(
            report["fenceToWritableMs"].is_i64() && report["notices"] == serde_json::json!([]),
            "{report}"
        );
        load.assert_all_moved(&new, TOPIC);
        let admin = java().admin(&new, &[]);
        assert_eq!(committed(&admin, "billing", TOPIC), Some(end));
        assert_eq!(admin.topic_configs(TOPIC)?["retention.ms"].value, Some(retention));
        assert!(write(&old, &[], TOPIC).is_err());
        write(&new, &[], TOPIC)?;
        catch_up(from, MIRROR, TOPIC);
        assert_same_topic(&new, &old, TOPIC, 3);
        assert_eq!(switch(to, &["--all"])["changed"], false);
    }
    // The reverse mirror has the filters of the first.
    commit(&second.admin(), "x1", TOPIC, 1);
    create_topic(&second.bootstrap(), &NewTopic::new("later", 1), "later", 1);
    write(&second.bootstrap(), &[], "later")?;
    catch_up(&first, MIRROR, ".*");
    assert_same_topic(&second.bootstrap(), &first.bootstrap(), "later", 1);
    assert_eq!(committed(&java().admin(&first.bootstrap(), &[]), "x1", TOPIC), None);
    Ok(())
}

#[test]
fn some_topics_move_while_the_others_stay() -> Outcome {
    let first = OdrazNode::start(ODRAZ, &[]);
    let (old, admin) = (first.bootstrap(), java().admin(&first.bootstrap(), &[]));
    for topic in ["a.b", "a-b"] {
        create_topic(&old, &NewTopic::new(topic, 1), topic, 1);
        write(&old, &[], topic)?;
    }
    let second = Standby::start(&old, ".*", &RARE_SYNCS);
    let (new, only) = (second.bootstrap(), ["--topics", "a\\.b"]);
    let plan = switchover(&second, &[&only[..], &["--dry-run", "--reverse-name", "back"]].concat()).success();
    assert_mentions(&plan, &["nothing was changed", "1 topic of mirror dr here: a.b", "mirror back"]);
    assert_eq!(first.cli(&["mirror", "list", "--json"]).success().trim(), "[]");
    assert_fails(&switchover(&second, &["--topics", "none"]), 1, &["no topic of mirror dr matches"]);

    admin.grow_topic("a.b", 2)?;
    java().producer(&old, &[]).send("a.b", &[Record::new("new").partition(1)])?;
    let mut reader = member(&java(), &old, "running", "a.b", &[]);
    reader.read_until(|consumer, _| !consumer.assignment().is_empty())?;
    reader.commit_offsets(&[("a.b", 0, 1)])?;
    let output = switchover(&second, &[&only[..], &["--reverse-name", "back"]].concat());
    assert_mentions(&output.stderr, &["still have members at the source: running"]);
    assert_mentions(&output.success(), &["Switched over 1 topic", "after the fence", "LAST-COPIED"]);
    assert_eq!(read_all(&new, "a.b", 2, "read_committed").len(), 2);
    drop(reader);

    write(&new, &[], "a.b")?;
    write(&old, &[], "a-b")?;
    second.assert_exact("a-b", 1);
    first.cli(&["mirror", "switchover", "back", "--all"]).success();
    assert_eq!(read_all(&old, "a.b", 2, "read_committed").len(), 3);
    write(&old, &[], "a.b")?;
    second.assert_exact("a.b", 2);
    assert!(!second.cli(&["mirror", "list"]).success().contains("back"));
    Ok(())
}

#[test]
fn transaction_without_records_leaves_no_marker_behind_the_fence() -> Outcome {
    let (source, standby, open) = blocked_pair();
    let mut raw = RawConnection::connect(&source.bootstrap());
    let abort = begin_without_records(&mut raw, TOPIC);

    let held = Held::begin(&standby);
    assert_eq!(raw.call(&abort, 3).error_code, ErrorCode::NONE);
    // This waits until the abort is complete.
    init_producer(&mut raw, TOPIC);
    open.commit()?;
    held.assert_ends(0, &["Switched over"]);
    assert_eq!(standby.wait_for_state(TOPIC, "STOPPED").last_mirror_offset, Some(2));
    Ok(())
}

#[test]
fn offsets_that_a_transaction_has_staged_are_waited_for() -> Outcome {
    let source = OdrazNode::start(ODRAZ, &[]);
    create_topic(&source.bootstrap(), &NewTopic::new(TOPIC, 1), TOPIC, 1);
    write(&source.bootstrap(), &[], TOPIC)?;
    commit(&java().admin(&source.bootstrap(), &[]), "other", TOPIC, 0);
    let (standby, mut raw) = (
        Standby::start(&source.bootstrap(), TOPIC, &RARE_SYNCS),
        RawConnection::connect(&source.bootstrap()),
    );
    let id = || "processor".to_owned();
    let (producer_id, producer_epoch) = init_producer(&mut raw, &id());
    let partitions = vec![TxnOffsetCommitRequestPartition { committed_offset: 1, ..Default::default() }];
    let stage = TxnOffsetCommitRequest {
        transactional_id: id(),
        group_id: "billing".into(),
        producer_id,
        producer_epoch,
        topics: vec![TxnOffsetCommitRequestTopic { name: TOPIC.into(), partitions, ..Default::default() }],
        ..Default::default()
    };
    assert_becomes(ErrorCode::NONE, || raw.call(&stage, 5).topics[0].partitions[0].error_code);

    let held = Held::begin(&standby);
    let end = EndTxnRequest { transactional_id: id(), producer_id, producer_epoch, committed: true };
    assert_eq!(raw.call(&end, 5).error_code, ErrorCode::NONE);
    held.assert_ends(0, &["holds offsets of billing", "Switched over"]);
    assert_eq!(committed(&standby.admin(), "billing", TOPIC), Some(1));
    Ok(())
}

#[test]
fn crash_after_the_stop_is_survived_and_a_stray_write_is_named() -> Outcome {
    let (source, mut node) = (OdrazNode::start(ODRAZ, &[]), OdrazNode::new(ODRAZ, &[]));
    let mut doomed = node.serve_command();
    doomed.env("ODRAZ_CRASH_AT", "fenced");
    node.launch(doomed);
    node.wait_until_ready();
    create_topic(&source.bootstrap(), &NewTopic::new(TOPIC, 1), TOPIC, 1);
    let (mut standby, old) = (Standby::on(node, &source.bootstrap(), TOPIC, &RARE_SYNCS), source.bootstrap());
    let queue = share_support::configured_group(&old, &[share_support::EARLIEST]);
    write(&old, &[], TOPIC)?;
    share_support::accept(&old, &queue, TOPIC, 1);
    assert_becomes(Some((1, 0)), || share_support::position(&old, &queue));

    let held = Held::spawn(&standby, &["--producers-stopped"]);
    wait_until("the crash", || (!standby.is_running()).then_some(()));
    write(&old, &[], TOPIC)?;
    standby.restart();
    held.assert_ends(1, &["Switched over", "not here: orders-0 from offset 1"]);
    assert_fails(&switchover(&standby, &["--all"]), 1, &["not here: orders-0 from offset 1"]);
    assert_becomes(Some(1), || share_support::position(&standby.bootstrap(), &queue).map(|(start, _)| start));
    write(&standby.bootstrap(), &[], TOPIC)?;
    Ok(())
}

#[test]
fn synchronous_mirror_is_reversed_as_one() -> Outcome {
    let first = OdrazNode::start(ODRAZ, &[]);
    let (old, needs_mirror) = (first.bootstrap(), [("min.insync.mirrors", Some("1"))]);
    create_topic(&old, &NewTopic::new(TOPIC, 2), TOPIC, 2);
    let second = Standby::start(&old, TOPIC, &["mode=sync"]);
    java().admin(&old, &[]).alter_topic_configs(TOPIC, &needs_mirror)?;
    let load = Load::start(&old, &[], TOPIC, 2);
    switch(&second, &["--all"]);
    load.assert_all_moved(&second.bootstrap(), TOPIC);
    second.admin().alter_topic_configs(TOPIC, &needs_mirror)?;
    write(&second.bootstrap(), &[], TOPIC)?;
    catch_up(&first, MIRROR, TOPIC);
    assert_same_topic(&second.bootstrap(), &old, TOPIC, 2);
    Ok(())
}

#[test]
#[ignore = "six nodes"]
fn another_broker_carries_on_when_one_dies_on_each_side() -> Outcome {
    let [mut first, mut second] = [(); 2].map(|()| OdrazCluster::start(ODRAZ, 3, &[]));
    create_topic(&first.bootstrap(), &NewTopic::new(TOPIC, 3).replication(3), TOPIC, 3);
    create_mirror(second.node(1), MIRROR, &first.bootstrap(), TOPIC, &[]).success();
    let (load, open) =
        (Load::start(&first.bootstrap(), &[], TOPIC, 3), hold_open(&first.bootstrap(), &[], TOPIC));
    commit(&java().admin(&first.bootstrap(), &[]), "billing", TOPIC, 7);
    second.wait_for_full_isr(TOPIC);

    let held = Held::begin(second.node(1));
    second.kill(1);
    first.kill(first.leader(TOPIC, 0));
    open.commit()?;
    held.assert_ends(0, &["Switched over"]);
    load.assert_all_moved(&second.bootstrap(), TOPIC);
    let records = read_all(&second.bootstrap(), TOPIC, 1, "read_committed");
    assert!(records.iter().any(|record| record.text().starts_with("open")));
    assert_eq!(committed(&java().admin(&second.bootstrap(), &[]), "billing", TOPIC), Some(7));

    let load = Load::start(&second.bootstrap(), &[], TOPIC, 3);
    switch(first.healthy_node(), &["--all"]);
    load.assert_all_moved(&first.bootstrap(), TOPIC);
    catch_up(second.healthy_node(), MIRROR, TOPIC);
    assert_same_topic(&first.bootstrap(), &second.bootstrap(), TOPIC, 3);
    Ok(())
}
