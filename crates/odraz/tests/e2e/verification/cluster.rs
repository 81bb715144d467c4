//! A destination of three nodes.

use std::process::Command;

use super::support::*;
use crate::failover_support::commit;

fn mirrored_cluster(kafka: &KafkaCluster, topic: &str) -> OdrazCluster {
    let cluster = OdrazCluster::start(ODRAZ, 3, &[]);
    create_mirror(cluster.node(1), MIRROR, &kafka.bootstrap(), topic, &[]).success();
    catch_up(cluster.node(1), MIRROR, topic);
    cluster.wait_for_full_isr(topic);
    cluster
}

#[test]
fn each_replica_is_compared_through_any_node() -> Outcome {
    let kafka = kafka();
    let topic = kafka.unique_topic("replicated", 3, &[]);
    write_batches(&kafka.bootstrap(), &topic, 0..4);
    (0..6).for_each(|_| commit(kafka.admin(), &unique_name("spread"), &topic, 7));
    let mut cluster = mirrored_cluster(&kafka, &topic);
    cluster.assert_same_replicas(&topic, 0);
    for id in cluster.ids() {
        let report = verified(cluster.node(id), &[], "same");
        assert_eq!([&report["records"]["followers"], &report["synced"]["groups"]["compared"]], [6, 6]);
        let replicas = report["partitions"][0]["replicas"].as_array().unwrap();
        assert!(replicas.iter().all(|replica| replica["sha256"] == replicas[0]["otherSha256"]), "{report:#}");
    }

    let leader = cluster.leader(&topic, 0);
    let follower = leader % 3 + 1;
    let dir = cluster.partition_dir(follower, &topic, 0).unwrap();
    change_byte(&dir, 1, true)?;
    assert_mentions(&verify(cluster.node(leader), &["--leaders-only"]).success(), &["leaders only"]);
    let report = verified(cluster.node(leader), &[], "different");
    let (place, words) = first_difference_in(&report);
    assert_eq!(place, ("changed-batch", 10));
    assert_mentions(&words, &[&format!("on node {follower}"), &format!("stop node {follower}")]);

    // What it says to type.
    assert!(cluster.terminate(follower).success());
    assert_becomes(2, || cluster.isr(&topic, 0).len());
    assert_mentions(&verify(cluster.node(leader), &[]).success(), &["replica is not in sync"]);
    std::fs::remove_dir_all(dir)?;
    cluster.restart(follower);
    cluster.assert_same_replicas(&topic, 0);
    cluster.wait_for_full_isr(&topic);
    assert_eq!(verified(cluster.node(leader), &[], "same")["records"]["followers"], 6);
    Ok(())
}

#[test]
#[ignore = "full matrix"]
fn a_run_outlives_the_leader_that_it_talks_to_and_an_outage_of_the_source() -> Outcome {
    let kafka = KafkaCluster::builder(Release::V4_4).behind_proxies().start();
    let topic = filled_topic(&kafka, "long", 20_000);
    let mut cluster = mirrored_cluster(&kafka, &topic);
    let (leader, folder) = (cluster.leader(&topic, 0), temp_dir("verify"));
    let (file, address) = (folder.path().join("report.json"), cluster.node(leader).bootstrap());
    let mut command = Command::new(ODRAZ);
    command.args([
        "mirror",
        "verify",
        MIRROR,
        "-b",
        &address,
        "--rate",
        "300KiB",
        "--patience",
        "100s",
        "--report",
    ]);
    let wait_for_reading = |kafka: &KafkaCluster| {
        let before = kafka.proxy(1).reply_bytes();
        wait_until("reads of the source", || (kafka.proxy(1).reply_bytes() > before + 300_000).then_some(()));
    };
    let mut running = Process::spawn(command.arg(&file), &folder.path().join("log"));
    wait_for_reading(&kafka);
    cluster.kill(leader);
    wait_for_reading(&kafka);
    kafka.proxy(1).cut();
    running.wait_for_log("waiting: the source cannot be reached");
    kafka.proxy(1).heal();
    assert!(running.wait().success());
    let report: Value = serde_json::from_slice(&std::fs::read(file)?)?;
    assert_eq!((ranges(&report), &report["records"]["followers"]), (&json!([[0, 19_999]]), &json!(1)));
    assert_ne!(report["partitions"][0]["replicas"][0]["node"], leader);
    Ok(())
}
