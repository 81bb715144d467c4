//! Nodes that join, leave, or must be kept out.

use std::fs;
use std::path::Path;
use std::process::Command;

use odraz_settings::{NodeSettings, read_properties};
use serde_json::json;

use crate::cluster_admin_support::*;
use crate::support::*;

/// The command line of a node that is both broker and voter, on the node's own port and folder.
fn as_voter(node: &OdrazNode, id: i32, controller: &Port, voters: &str) -> Command {
    let mut command = Command::new(ODRAZ);
    command.args(["serve", "--http", "off", "--data-dir"]).arg(node.data_dir());
    for setting in [
        format!("node.id={id}"),
        format!("listeners=PLAINTEXT://{},CONTROLLER://{}", node.bootstrap(), controller.address()),
        "controller.listener.names=CONTROLLER".to_owned(),
        format!("controller.quorum.voters={voters}"),
    ] {
        command.args(["--set", &setting]);
    }
    command
}

#[test]
fn one_node_grows_into_three_that_keep_its_records_and_groups() -> Outcome {
    let mut nodes = [(); 3].map(|()| OdrazNode::new(ODRAZ, &[]));
    let ports = [(); 3].map(|()| Port::reserve());
    nodes[0].restart();
    fill_topic(&nodes[0].bootstrap(), &[1])?;
    let admin = java().admin(&nodes[0].bootstrap(), &[]);
    admin.alter_group_offsets("billing", &[(TOPIC, 0, 42)])?;
    let cluster_id = admin.cluster_id()?;
    nodes[0].terminate();

    let voters: Vec<_> = (1..).zip(&ports).map(|(id, port)| format!("{id}@{}", port.address())).collect();
    for ((id, node), port) in (1..).zip(&mut nodes).zip(&ports) {
        node.launch(as_voter(node, id, port, &voters.join(",")));
        node.wait_until_ready();
    }
    assert_voters_become(&nodes[1], &[1, 2, 3]);
    let admin = java().admin(&nodes[1].bootstrap(), &[]);
    admin.reassign(TOPIC, 0, &[1, 2, 3])?;
    assert_becomes(true, || {
        let status = status(&nodes[1]);
        let everything = &status["partitionCount"];
        column(&status["nodes"], "replicas") == json!([everything, everything, everything])
    });
    assert_becomes_healthy(&nodes[1]);

    nodes[0].kill();
    write(&nodes[1].bootstrap(), 100..110)?;
    assert_holds(&nodes[1].bootstrap(), 110)?;
    assert_eq!(admin.group_offsets("billing")?, [((TOPIC.to_owned(), 0), 42)].into());
    assert_eq!(admin.cluster_id()?, cluster_id);
    Ok(())
}

#[test]
fn a_new_voter_replaces_a_dead_one_and_carries_the_quorum() -> Outcome {
    let mut cluster = OdrazCluster::start(ODRAZ, 3, &[]);
    fill_topic(&cluster.bootstrap(), &[1, 3])?;
    let (mut fourth, port) = (OdrazNode::new(ODRAZ, &[]), Port::reserve());
    let voter = format!("4@{}", port.address());
    assert_fails(&cluster.node(1).cli(&["cluster", "add-voter", &voter]), 1, &["cannot become a voter"]);
    fourth.launch(as_voter(&fourth, 4, &port, &format!("{},{voter}", cluster.voters())));
    fourth.wait_until_ready();
    assert_voters_become(&fourth, &[1, 2, 3]);
    assert_mentions(&cluster.node(2).cli(&["cluster", "add-voter", &voter]).success(), &["is a voter."]);
    assert_mentions(&fourth.cli(&["cluster", "add-voter", &voter]).success(), &["already"]);
    assert_fails(&fourth.cli(&["cluster", "forget", "3"]), 1, &["is running"]);

    cluster.kill(3);
    assert_becomes(json!("FENCED"), || status(&fourth)["nodes"][2]["state"].clone());
    assert_fails(&fourth.cli(&["cluster", "forget", "3"]), 1, &["still has replicas", TOPIC]);
    java().admin(&cluster.bootstrap(), &[]).reassign(TOPIC, 0, &[1, 4])?;
    assert_becomes(vec![1, 4], || cluster.replicas(TOPIC, 0));
    assert_mentions(&fourth.cli(&["cluster", "forget", "3"]).success(), &["forgotten"]);
    assert_mentions(&fourth.cli(&["cluster", "forget", "3"]).success(), &["no node 3"]);
    assert_eq!(column(&status(&fourth)["nodes"], "id"), json!([1, 2, 4]));

    cluster.kill(1);
    write(&fourth.bootstrap(), 100..110)?;
    assert_holds(&fourth.bootstrap(), 110)
}

#[test]
#[ignore = "full matrix"]
fn the_quorums_leader_gives_up_its_vote_and_stays_a_broker() -> Outcome {
    let cluster = OdrazCluster::start(ODRAZ, 3, &[]);
    let leader = status(cluster.node(1))["quorum"]["leader"].as_i64().ok_or("no leader")? as i32;
    cluster.node(leader).cli(&["cluster", "remove-voter", &leader.to_string()]).success();
    let others: Vec<i32> = cluster.ids().into_iter().filter(|id| *id != leader).collect();
    assert_voters_become(cluster.node(leader), &others);
    assert_becomes_healthy(cluster.node(leader));
    fill_topic(&cluster.bootstrap(), &[leader])?;
    let voter = format!("{leader}@{}", cluster.voter_address(leader));
    cluster.node(leader).cli(&["cluster", "add-voter", &voter]).success();
    assert_voters_become(cluster.node(leader), &[1, 2, 3]);
    Ok(())
}

#[test]
#[ignore = "full matrix"]
fn kafkas_quorum_tool_removes_a_voter_and_adds_it_again() -> Outcome {
    let cluster = OdrazCluster::start(ODRAZ, 3, &[]);
    let tool = |arguments: &str| run_tool(cluster.node(1), "MetadataQuorumCommand", arguments).success();
    let members = tool("describe --replication");
    let row = members.lines().find(|line| line.starts_with('3')).ok_or("node 3 is not listed")?;
    let directory_id = row.split_whitespace().nth(1).ok_or("no directory ID")?;
    tool(&format!("remove-controller --controller-id 3 --controller-directory-id={directory_id}"));
    assert_voters_become(cluster.node(1), &[1, 2]);

    // The tool reads the voter's identity from files in Kafka's layout.
    let dir = temp_dir("voter");
    fs::write(
        dir.path().join("meta.properties"),
        format!("version=1\nnode.id=3\ncluster.id=unread\ndirectory.id={directory_id}\n"),
    )?;
    let (config, address) = (dir.path().join("server.properties"), cluster.voter_address(3));
    let settings = format!(
        "node.id=3\nprocess.roles=controller\nlog.dirs={}\nlisteners=CONTROLLER://{address}\n\
         controller.listener.names=CONTROLLER\n",
        dir.path().display()
    );
    fs::write(&config, settings)?;
    tool(&format!("--command-config {} add-controller", config.display()));
    assert_voters_become(cluster.node(1), &[1, 2, 3]);
    Ok(())
}

#[test]
fn a_wiped_founder_waits_for_its_cluster_and_never_founds_another() -> Outcome {
    let mut cluster = OdrazCluster::start(ODRAZ, 3, &[]);
    fill_topic(&cluster.bootstrap(), &[1, 2, 3])?;
    let cluster_id = status(cluster.node(1))["clusterId"].clone();
    cluster.kill(2);
    cluster.kill(3);
    cluster.wipe(1);
    cluster.launch(1);
    // The problem shows that it has looked for the others, and so has had its chance to found.
    wait_until("the node to miss the others", || {
        let text = cluster.node(1).cli(&["cluster", "status"]).stdout;
        (text.contains("Problem:") && text.contains("not joined yet")).then_some(())
    });
    cluster.restart_all(&[2, 3]);
    assert_voters_become(cluster.node(1), &[1, 2, 3]);
    assert_becomes_healthy(cluster.node(1));
    assert_eq!(status(cluster.node(1))["clusterId"], cluster_id);
    assert_holds(&cluster.bootstrap(), 100)
}

#[test]
fn a_bad_voter_list_is_refused_with_its_cause() {
    let (node, port) = (OdrazNode::new(ODRAZ, &[]), Port::reserve());
    let own = port.address();
    for (voters, cause) in [
        (own.clone(), "write ID@HOST:PORT"),
        (format!("1@{own},2@{own}"), "repeats an ID or an address"),
        (format!("2@{own}"), "lacks this node (1)"),
    ] {
        assert_fails(&run(&mut as_voter(&node, 1, &port, &voters)), 2, &["controller.quorum.voters", cause]);
    }
}

#[test]
fn a_duplicate_id_and_another_clusters_folder_are_refused_with_their_cause() {
    let mut cluster = OdrazCluster::start(ODRAZ, 3, &[]);
    let (twin, port) = (OdrazNode::new(ODRAZ, &[]), Port::reserve());
    assert_fails(&run(&mut as_voter(&twin, 2, &port, cluster.voters())), 1, &["same ID", "node.id"]);

    let mut stranger = OdrazNode::start(ODRAZ, &["--set", "node.id=3"]);
    stranger.terminate();
    cluster.terminate(3);
    let misplaced = run(cluster.serve_command(3).arg("--data-dir").arg(stranger.data_dir()));
    assert_fails(&misplaced, 1, &["belongs to another cluster", "empty data folder"]);
    assert_eq!(misplaced.stdout, "", "it must not have served the other cluster's data");
    cluster.restart(3);
    assert_becomes_healthy(cluster.node(1));
}

#[test]
fn the_example_files_describe_one_cluster() -> Outcome {
    let mut nodes = Vec::new();
    for entry in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples"))? {
        let path = entry?.path();
        if path.extension().is_some_and(|extension| extension == "properties") {
            nodes.push(NodeSettings::parse(&read_properties(path)?)?);
        }
    }
    nodes.sort_by_key(|node| node.node_id);
    assert_eq!(nodes.iter().map(|node| node.node_id).collect::<Vec<_>>(), [1, 2, 3, 4, 5]);
    for node in &nodes {
        assert!(node.notices.is_empty(), "{:?}", node.notices);
        assert_eq!(node.cluster.voters[..3], nodes[0].cluster.voters);
    }
    Ok(())
}
