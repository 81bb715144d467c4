//! Brings about what mirrors store: their states, synced offsets and ACLs, failovers, a cut and switchovers.

use odraz_wire::messages::alter_share_group_offsets::*;

use super::requests::*;
use super::write_groups::join_consumer;
use crate::failback::support::{BACK, start_and_cut};
use crate::failover_support::QUICK_GROUPS;
use crate::support::*;
use crate::transactions_support::{OK, Protocol, Transactor};

/// The source that the saved mirror names. Even a paused or stopped mirror calls its source, and any port may be
/// someone else's by then. This is loopback's broadcast address, for which Linux fails a TCP connection at once.
pub const NOWHERE: &str = "127.255.255.255:1";

/// The source has no group yet.
pub fn before_the_snapshot(node: &OdrazNode, source: &OdrazNode) {
    create_filled(source, "early-paused");
    create_filled(source, "early-stopped");
    odraz(source, "acl add User:copied Topic:early-paused:READ");
    mirror(node, MIRROR, source, "early-paused,early-stopped", &[]);
    pause(node, "early-paused");
    odraz(node, &format!("mirror failover {MIRROR} --topics early-stopped"));
}

pub fn write_all(node: &OdrazNode, source: &OdrazNode) {
    let topics = ["mirroring", "paused", "skipping", "failed", "stopped", "deleted", "drilled", "moved-here"];
    for topic in topics {
        create_filled(source, topic);
    }
    Transactor::start(&source.bootstrap(), Protocol::V2, "cut-off").write("stopped", 0, 0, "cut-off");
    commit_at_the_source(source);
    // The source's offset has to wait for this member to leave.
    join_consumer(node, "busy", "mirroring");
    let topics = topics.join(",");
    odraz(node, &format!("mirror start {MIRROR} --topics {topics}"));
    catch_up(node, MIRROR, &topics);

    pause(node, "paused");
    skip_a_record(node, source);
    fail_over(node, source);
    odraz(node, &format!("mirror switchover {MIRROR} --topics moved-here --no-reverse"));
    switch_away(node, source);
    delete_a_mirror(node, source);
    delete_topic(source, "failed");
    node.wait_for_row(MIRROR, ("failed", 0), |row| row.state == "FAILED");
    odraz(node, &format!("mirror alter {MIRROR} --set bootstrap.servers={NOWHERE}"));
}

fn mirror(node: &OdrazNode, name: &str, source: &OdrazNode, topics: &str, settings: &[&str]) {
    create_mirror(node, name, &source.bootstrap(), topics, &[&[QUICK_GROUPS], settings].concat()).success();
    catch_up(node, name, topics);
}

fn pause(node: &OdrazNode, topic: &str) {
    odraz(node, &format!("mirror pause {MIRROR} --topics {topic}"));
    node.wait_for_row(MIRROR, (topic, 0), |row| row.state == "PAUSED");
}

fn commit_at_the_source(source: &OdrazNode) {
    commit(source, "synced", "mirroring", 2);
    commit(source, "busy", "mirroring", 1);
    commit(source, "drilled", "drilled", 1);
    // The failover clamps it.
    commit(source, "ahead", "stopped", 100);
    let partitions = vec![AlterShareGroupOffsetsRequestPartition { partition_index: 0, start_offset: 1 }];
    let topics = vec![AlterShareGroupOffsetsRequestTopic { topic_name: "mirroring".into(), partitions }];
    let reply = call(source, &AlterShareGroupOffsetsRequest { group_id: "queue".into(), topics }, 0);
    assert_eq!(reply.responses[0].partitions[0].error_code, OK);
}

/// The source deletes a record that was never copied.
fn skip_a_record(node: &OdrazNode, source: &OdrazNode) {
    pause(node, "skipping");
    write(source, "skipping", &["d"]);
    move_log_start(source, "skipping", write(source, "skipping", &["e"]));
    odraz(node, &format!("mirror resume {MIRROR} --topics skipping"));
    catch_up(node, MIRROR, "skipping");
}

/// One topic stays stopped, one is deleted, and one is cut back to the source, which fills its rescue topic.
fn fail_over(node: &OdrazNode, source: &OdrazNode) {
    odraz(node, &format!("mirror failover {MIRROR} --topics stopped,deleted,drilled"));
    write(node, "stopped", &["d"]);
    write(node, "drilled", &["d", "e"]);
    commit(node, "drilled", "drilled", 5);
    start_and_cut(node, MIRROR, "drilled");
    // Otherwise the mirror would copy it again.
    delete_topic(source, "deleted");
    delete_topic(node, "deleted");
}

/// The node's own topic gets an in-sync mirror, and then that mirror's fence.
fn switch_away(node: &OdrazNode, source: &OdrazNode) {
    create_filled(node, "moved-away");
    mirror(source, BACK, node, "moved-away", &["mode=sync"]);
    let describe = format!("mirror describe {BACK}");
    assert_becomes(Some(true), || odraz_json(source, &describe)[0]["synchrony"]["isInSync"].as_bool());
    odraz(source, &format!("mirror switchover {BACK} --all --no-reverse"));
}

/// Its topic stays, and its ACLs become local.
fn delete_a_mirror(node: &OdrazNode, source: &OdrazNode) {
    create_filled(source, "released");
    mirror(node, "ended", source, "released", &[]);
    odraz(node, "mirror failover ended --all");
    odraz(node, "mirror delete ended");
}
