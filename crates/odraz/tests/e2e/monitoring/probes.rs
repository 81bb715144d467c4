//! Liveness and readiness in a cluster.

use crate::support::*;

#[test]
fn a_node_without_its_cluster_is_alive_and_not_ready() -> Outcome {
    let mut cluster = OdrazCluster::start(ODRAZ, 3, &[]);
    let readiness = |cluster: &OdrazCluster| {
        let reply = cluster.node(1).http_get("/readyz");
        (reply.status, reply.body.split(';').next().unwrap_or_default().trim().to_owned())
    };
    assert_becomes((200, "ok".to_owned()), || readiness(&cluster));
    java().admin(&cluster.bootstrap(), &[]).create_topic(&NewTopic::assigned("orders", &[&[1, 2, 3]]))?;
    java().producer(&cluster.bootstrap(), &[]).send("orders", &Record::generate(0, 0..10, 100))?;
    // A busy machine may have moved the leader.
    let sum = |cluster: &OdrazCluster, ids: &[i32], name: &str| {
        ids.iter().filter_map(|id| metric(cluster.node(*id), name, "")).reduce(|a, b| a + b)
    };
    assert_becomes(Some(0.0), || sum(&cluster, &[1, 2, 3], "odraz_follower_lag_records"));
    assert!(sum(&cluster, &[1, 2, 3], "odraz_topic_replicated_bytes_total") >= Some(2000.0));

    cluster.kill(3);
    wait_until("a smaller ISR", || {
        sum(&cluster, &[1, 2], "odraz_isr_shrinks_total").filter(|count| *count > 0.0)
    });
    assert_becomes((200, "ok".to_owned()), || readiness(&cluster));
    cluster.kill(2);
    assert_becomes((503, "not ready: it reaches no majority of the voters".to_owned()), || {
        readiness(&cluster)
    });

    cluster.launch(1);
    wait_until("the HTTP port", || std::net::TcpStream::connect(cluster.node(1).http_address()).ok());
    assert_eq!(
        readiness(&cluster),
        (503, "not ready: it is joining its cluster, or opening its logs".to_owned())
    );
    assert_eq!(cluster.node(1).http_get("/healthz").status, 200);
    let gauges = ["odraz_ready", "odraz_cluster_leaderless_partitions", "odraz_groups"];
    assert_eq!(gauges.map(|name| metric(cluster.node(1), name, "")), [Some(0.0), None, None]);
    cluster.restart(2);
    assert_becomes((200, "ok".to_owned()), || readiness(&cluster));
    Ok(())
}
