//! Which ACLs a mirror brings, and which it takes away.

use super::support::*;

const COPIED: &str = "ALLOW alice READ Topic:orders*";
const DENIAL: &str = "DENY * DELETE Topic:* 10.0.0.1";
const LOCAL: &str = "ALLOW carol READ Topic:local";
const ON_BOTH: &str = "ALLOW bob READ Group:billing";

fn a_revoked_acl_goes_and_a_local_one_stays(release: Release) -> Outcome {
    let kafka = guarded_kafka(release, &["mirror"], &[]);
    let (mut node, topic) = (guarded_node(&["alice"], &[]), filled_topic(&kafka, "orders", 3));
    let (source, here) = (kafka.bootstrap(), node.bootstrap());
    let assert_holds = |texts: &[&str]| assert_becomes(acls(texts), || listed(&here));
    grant(&source, &mirror_rights("mirror"));
    grant(&source, &[COPIED, DENIAL, ON_BOTH]);
    grant(&here, &[LOCAL, ON_BOTH]);
    create_mirror_as(&node, &kafka.listener(LISTENER), "mirror", &topic, &["acls.exclude=;;;;User:mirror"])
        .success();
    catch_up(&node, MIRROR, &topic);
    assert_eq!(listed(&here), acls(&[COPIED, DENIAL, LOCAL, ON_BOTH]));
    assert_mentions(&node.cli(&["acl", "list", "--principal", "bob"]).success(), &["local, mirror dr"]);

    // What is deleted here comes back.
    let removal = node.cli(&["acl", "remove", "alice", "Topic:orders*:READ"]);
    assert_mentions(&removal.stderr, &["mirror dr will bring back", "acls.exclude"]);
    assert_holds(&[COPIED, DENIAL, LOCAL, ON_BOTH]);

    // A listing that is refused is no empty one, and holds up nothing else.
    revoke(&source, &["ALLOW mirror DESCRIBE Cluster"]);
    assert_status_comes_to_mention(&node, &["Sync of acls in mirror dr failed", "DESCRIBE on the cluster"]);
    revoke(&source, &[COPIED, ON_BOTH]);
    produce(&kafka, &topic, 0, 3..6);
    for line in [&["mirror", "wait", MIRROR][..], &["mirror", "failover", MIRROR, "--all", "--dry-run"]] {
        let output = node.cli(line);
        assert_mentions(&output.stderr, &["the ACLs are as the source had them", "refuses to list"]);
        output.success();
    }
    assert_eq!(listed(&here), acls(&[COPIED, DENIAL, LOCAL, ON_BOTH]));
    assert_eq!(metric(&node, "odraz_mirror_sync_error", "acls"), Some(1.0));
    grant(&source, &["ALLOW mirror DESCRIBE Cluster"]);
    assert_holds(&[DENIAL, LOCAL, ON_BOTH]);

    grant(&source, &[COPIED]);
    node.cli(&["mirror", "alter", MIRROR, "--set", "acls.include=TOPIC;orders.*;READ;ALLOW||GROUP;billing"])
        .success();
    assert_holds(&[COPIED, LOCAL, ON_BOTH]);

    // After a failover, a source that is restored from nothing revokes nothing.
    node.cli(&["mirror", "failover", MIRROR, "--all"]).success();
    assert!(!node.cli(&["acl", "list"]).success().contains("mirror dr"));
    revoke(&source, &[COPIED]);
    node.restart();
    wait_until("a round of the sync", || metric(&node, "odraz_mirror_sync_age_seconds", "acls"));
    assert_eq!(listed(&here), acls(&[COPIED, LOCAL, ON_BOTH]));
    Ok(())
}
for_releases!(a_revoked_acl_goes_and_a_local_one_stays: V4_4; V2_1, V2_8, V3_9);

#[test]
fn mirrors_leave_each_others_acls_alone() {
    let [first, mut second, node] = [(); 3].map(|()| guarded_node(&["alice"], &[]));
    grant(&first.bootstrap(), &[COPIED, ON_BOTH]);
    grant(&second.bootstrap(), &[DENIAL, ON_BOTH]);
    first.cli(&["acl", "add", "alice", "ClusterMirror:*:ALL"]).success();
    for (name, source) in [("first", &first), ("second", &second)] {
        create_mirror(&node, name, &source.bootstrap(), "", &["sync.acls.interval.ms=100"]).success();
    }
    assert_becomes(true, || node.cli(&["acl", "list"]).success().matches("mirror ").count() == 4);
    assert!(!node.cli(&["acl", "list"]).success().contains("ClusterMirror"));
    revoke(&first.bootstrap(), &[COPIED, ON_BOTH]);
    assert_becomes(acls(&[DENIAL, ON_BOTH]), || listed(&node.bootstrap()));

    // A source that has lost its authorizer has revoked nothing.
    second.set_args(&[]);
    second.restart();
    assert_status_comes_to_mention(&node, &["mirror second skipped all ACLs: the source has no authorizer"]);
    assert_eq!(listed(&node.bootstrap()), acls(&[DENIAL, ON_BOTH]));
}

#[test]
fn a_standby_without_an_authorizer_says_so_and_keeps_the_acls_for_later() {
    let source = guarded_node(&["alice"], &[]);
    grant(&source.bootstrap(), &[COPIED]);
    let mut standby = Standby::start(&source.bootstrap(), "", &[]);
    assert_status_comes_to_mention(&standby, &["not enforced", "authorizer.class.name"]);
    drop(source);
    standby.set_args(&["--set", AUTHORIZER, "--set", "super.users=User:ANONYMOUS"]);
    standby.restart();
    assert_eq!(listed(&standby.bootstrap()), acls(&[COPIED]));
}

#[test]
#[ignore = "full matrix"]
fn any_node_of_a_cluster_carries_on_a_secured_mirror() {
    let kafka = guarded_kafka(Release::V4_4, &["mirror"], &[]);
    let (topic, source) = (filled_topic(&kafka, "orders", 3), kafka.bootstrap());
    grant(&source, &mirror_rights("mirror"));
    let mut cluster = OdrazCluster::start(ODRAZ, 3, &[AUTHORIZER, "super.users=User:ANONYMOUS"]);
    create_mirror_as(cluster.node(1), &kafka.listener(LISTENER), "mirror", &topic, &[]).success();
    // One of them leads the copy, and one syncs the ACLs.
    for id in cluster.ids() {
        catch_up(cluster.node(id), MIRROR, &topic);
        cluster.wait_for_full_isr(&topic);
        cluster.kill(id);
        if id % 2 == 1 {
            grant(&source, &[COPIED])
        } else {
            revoke(&source, &[COPIED])
        }
        produce(&kafka, &topic, 0, 0..3);
        catch_up(cluster.healthy_node(), MIRROR, &topic);
        assert_becomes(listed(&source), || listed(&cluster.healthy_node().bootstrap()));
        cluster.restart(id);
        assert_eq!(listed(&cluster.node(id).bootstrap()), listed(&source));
    }
    assert_same_topic(&source, &cluster.bootstrap(), &topic, 1);
}

#[test]
fn clusters_that_mirror_each_other_let_a_revoked_acl_go() {
    let [first, second] = [(); 2].map(|()| guarded_node(&["alice"], &[]));
    grant(&first.bootstrap(), &[COPIED]);
    grant(&second.bootstrap(), &[LOCAL]);
    for (node, source) in [(&second, &first), (&first, &second)] {
        create_mirror(node, MIRROR, &source.bootstrap(), "", &["sync.acls.interval.ms=100"]).success();
        assert_becomes(acls(&[COPIED, LOCAL]), || listed(&node.bootstrap()));
    }
    // The first has now read a listing that holds its own ACL.
    let shown = first.cli(&["acl", "list", "--principal", "alice"]).success();
    assert!(!shown.contains("mirror"), "{shown}");
    revoke(&first.bootstrap(), &[COPIED]);
    assert_becomes(acls(&[LOCAL]), || listed(&second.bootstrap()));
}
