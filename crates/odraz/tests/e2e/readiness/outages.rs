//! A source that hangs, dies or is being left.

use std::process::Command;

use super::support::*;

const TOPIC: &str = "orders";

fn pair(settings: &[&str]) -> Outcome<(OdrazNode, Standby)> {
    let source = OdrazNode::start(ODRAZ, &[]);
    java().admin(&source.bootstrap(), &[]).create_topic(&NewTopic::new(TOPIC, 1))?;
    java().producer(&source.bootstrap(), &[]).send(TOPIC, &Record::generate(0, 0..10, 100))?;
    let standby = Standby::with_copy(&source.bootstrap(), TOPIC, &[settings, &[ANY_DISK]].concat());
    await_ready(&standby);
    Ok((source, standby))
}

#[test]
fn a_lost_source_has_no_lag_and_leaves_failover_possible() -> Outcome {
    let (mut source, mut standby) = pair(&["request.timeout.ms=2000"])?;
    public_status_with(&standby, "\"ready\"");
    for lose in [OdrazNode::pause as fn(&mut _), OdrazNode::kill] {
        lose(&mut source);
        let lost = Answer::of(&standby, &[]);
        public_status_with(&standby, "not-ready");
        lost.assert_verdict("not-ready", 1);
        lost.assert_says(Code::Contact, &["cannot be reached", "last answer"]);
        lost.assert_says(Code::Unchecked, &["configs, ACLs, quotas"]);
        assert_eq!(lost.json["lagMs"], Value::Null);
        assert!(lost.json["exposureMs"].as_i64() >= lost.json["lastContactMs"].as_i64().max(Some(1)));
    }
    let text = check(&standby, &[]).stdout;
    assert_mentions(
        &text,
        &["NOT READY", "failover still works", "would lose what the source took in the last"],
    );
    assert!(text.lines().any(|line| line.split_whitespace().take(2).eq(["Lag", "unknown"])), "{text}");
    eprintln!("{text}");

    standby.restart();
    let forgetful = answer_when(&standby, &[], |answer| answer.codes().contains(&Code::GroupOffsets.name()));
    assert_eq!((&forgetful.json["lagMs"], &forgetful.json["lastContactMs"]), (&Value::Null, &Value::Null));
    forgetful.follow(Code::Contact);
    source.restart();
    await_ready(&standby);
    Ok(())
}

#[test]
fn a_partition_that_the_source_withholds_has_no_lag() -> Outcome {
    let source = guarded_node(&["mirror"], &[]);
    java().admin(&source.bootstrap(), &[]).create_topic(&NewTopic::new(TOPIC, 1))?;
    grant(
        &source.bootstrap(),
        &["ALLOW mirror ALL Topic:*", "ALLOW mirror ALL Group:*", "ALLOW mirror ALL Cluster"],
    );
    let node = guarded_node(&["alice"], &[]);
    create_mirror_as(&node, &source.address(LISTENER), "mirror", TOPIC, &[ANY_DISK]).success();
    await_ready(&node);

    grant(&source.bootstrap(), &["DENY mirror READ Topic:*"]);
    let unknown = answer_with(&node, &["--max-contact-age", "1h", "--max-lag", "1h"], &[Code::LagUnknown]);
    // The lag's limit still applies to what is known.
    answer_with(&node, &["--max-contact-age", "1h", "--max-lag", "200ms"], &[Code::Lag]);
    unknown.assert_says(Code::LagUnknown, &["READ on topic orders"]);
    assert_eq!(unknown.json["lagMs"], Value::Null);
    let silent = answer_with(&node, &["--max-contact-age", "500ms"], &[Code::Contact]);
    silent.assert_says(Code::Contact, &["Nothing has come", "READ on topic orders"]);
    Ok(())
}

#[test]
fn a_switchover_that_waits_is_shown() -> Outcome {
    let (source, standby) = pair(&[])?;
    let open = java().producer(&source.bootstrap(), &[("transactional.id", "open")]);
    open.begin()?;
    open.send(TOPIC, &[Record::new("held")])?;
    let (dir, mut line) = (temp_dir("switchover"), Command::new(ODRAZ));
    line.args(["mirror", "switchover", MIRROR, "--all", "--timeout", "110s", "-b", &standby.bootstrap()]);
    let mut switchover = Process::spawn(&mut line, &dir.path().join("log"));
    answer_with(&standby, &[], &[Code::Switchover]);
    switchover.terminate();
    await_ready(&standby);
    Ok(())
}

#[test]
fn a_partition_whose_leader_cannot_be_reached_stays_aligning() -> Outcome {
    let source = OdrazCluster::builder(ODRAZ, 1).proxied().start();
    java().admin(&source.bootstrap(), &[]).create_topic(&NewTopic::new(TOPIC, 1))?;
    let standby = Standby::start(&source.node(1).bootstrap(), "", &[ANY_DISK]);
    // The bootstrap address still answers, and the advertised one does not.
    source.broker_link(1).cut();
    standby.steer("start", TOPIC);
    let stuck = answer_when(&standby, &["--max-lag", "0"], |answer| answer.codes().contains(&"aligning"));
    stuck.assert_says(Code::Aligning, &["orders-0"]);
    assert_eq!(stuck.json["lagMs"], Value::Null);
    source.broker_link(1).heal();
    await_ready(&standby);
    Ok(())
}
