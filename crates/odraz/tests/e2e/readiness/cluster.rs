//! A standby of three nodes that loses them one by one.

use super::support::*;

#[test]
#[ignore = "slow"]
fn lost_nodes_end_in_a_cluster_that_cannot_fail_over() -> Outcome {
    let kafka = kafka();
    let topic = kafka.unique_topic("replicated", 12, &[]);
    produce(&kafka, &topic, 0, 0..10);
    let mut cluster = OdrazCluster::start(ODRAZ, 3, &[]);
    create_mirror(cluster.node(1), MIRROR, &kafka.bootstrap(), "", &SHARED).success();
    let start = ["mirror", "start", MIRROR, "--topics", &topic];
    let dry_run = cluster.node(2).cli(&[&start[..], &["--dry-run", "--json"]].concat()).success();
    let space = &serde_json::from_str::<Value>(&dry_run)?["space"];
    let needs: Vec<_> = space["nodes"].as_array().unwrap().iter().map(|node| &node["neededBytes"]).collect();
    assert_eq!(needs, [&space["sourceBytes"]; 3]);
    cluster.node(1).cli(&start).success();
    cluster.wait_for_full_isr(&topic);
    await_ready(cluster.node(2));

    cluster.kill(3);
    let thin = answer_with(cluster.node(1), &[], &[Code::UnderReplicated, Code::Unchecked]);
    thin.assert_says(Code::UnderReplicated, &["2 of 3 replicas"]);
    thin.assert_says(Code::Unchecked, &["node 3 is down"]);
    assert_eq!((&thin.json["canFailOver"], &thin.json["diskFreePercent"]), (&json!(true), &Value::Null));
    assert_eq!(check(cluster.node(1), &[]).stdout.matches("replicas are in sync").count(), 3);

    cluster.kill(2);
    let alone = answer_when(cluster.node(1), &[], |it| it.codes().starts_with(&["no-quorum", "unavailable"]));
    alone.assert_verdict("not-ready", 1);
    alone.assert_says(Code::NoQuorum, &["odraz cluster status"]);
    alone.assert_says(Code::Unavailable, &["node 2, does not answer"]);
    assert_eq!((&alone.json["canFailOver"], &alone.json["lagMs"]), (&json!(false), &Value::Null));
    Ok(())
}
