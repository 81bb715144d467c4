//! Brings about a snapshot with every kind of entity, and the records of brokers, users, ACLs and configs after it.

use std::process::Command;

use super::journal::Journal;
use super::requests::*;
use super::writer::start;
use super::{PASSWORD, stop, write_mirrors};
use crate::share_support::{EARLIEST, GROUP_RESOURCE};
use crate::support::*;

/// Starts the node for the first time, and leaves it stopped.
///
/// A second broker comes and goes. No coordinator's topic may exist by then, as it would spread to that broker.
pub fn up_to_the_snapshot(node: &mut OdrazNode, source: &OdrazNode) {
    let controller = Port::reserve();
    let voters = format!("controller.quorum.voters=1@{}", controller.address());
    let listeners =
        format!("listeners=PLAINTEXT://{},CONTROLLER://{}", node.bootstrap(), controller.address());
    let names = "controller.listener.names=CONTROLLER";
    start(node, &[names, &voters, &listeners, "broker.rack=east"]);
    add_user_and_configs(node, "early", "1");
    write_mirrors::before_the_snapshot(node, source);

    // A deleted topic remains in the metadata for as long as a broker that has it is away.
    let mut second = OdrazNode::new(ODRAZ, &[]);
    start(&mut second, &[names, &voters, "node.id=2", "process.roles=broker"]);
    create_topic(node, "replicated", 1, 2);
    stop(&mut second);
    delete_topic(node, "replicated");

    fill_the_log(node);
    odraz(node, "cluster forget 2");
    stop(node);
}

pub fn after_the_snapshot(node: &OdrazNode) {
    add_user_and_configs(node, "late", "");
    odraz(node, "acl add User:late Cluster:kafka-cluster:ALTER --deny --host 192.0.2.0/24");
    add_user(node, "removed");
    odraz(node, "user remove removed");
    odraz(node, "acl add User:removed Group:removed:READ");
    odraz(node, "acl remove User:removed Group:removed:READ");
}

/// A user, its ACL and a group's config have this name. An empty `broker` stands for all.
fn add_user_and_configs(node: &OdrazNode, name: &str, broker: &str) {
    add_user(node, name);
    odraz(node, &format!("acl add User:{name} Topic:{name}-*:READ"));
    configure(node, GROUP_RESOURCE, name, EARLIEST.0, EARLIEST.1);
    configure(node, BROKER_RESOURCE, broker, "mirror.replication.throttled.rate", "1000000000");
}

fn add_user(node: &OdrazNode, name: &str) {
    let mut command = Command::new(ODRAZ);
    command.args(["user", "add", name, "--password", "${env:PASSWORD}", "-b", &node.bootstrap()]);
    run(command.env("PASSWORD", PASSWORD)).success();
}

/// Makes changes until the journal has a snapshot so recent that the next is far off. One is taken every 1,000.
fn fill_the_log(node: &OdrazNode) {
    for _ in 0..400 {
        for limit in ["2", "3"].repeat(25) {
            configure(node, GROUP_RESOURCE, "filler", "share.delivery.count.limit", limit);
        }
        let journal = Journal::read(node);
        if journal.snapshot().is_some() && journal.commands().len() < 500 {
            return;
        }
    }
    panic!("the journal got no snapshot");
}
