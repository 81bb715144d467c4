//! Fresh Odraz nodes for each copy.

use anyhow::Result;
use odraz_testkit::pki::text;
use odraz_testkit::{KafkaCluster, RawConnection, temp_dir};

use super::{Backlog, Copier, Transport};
use crate::meter::Sample;
use crate::options::Options;
use crate::peers::{MIRROR, odraz_cluster, odraz_node};
use crate::report::ODRAZ;

pub struct Odraz<'a>(pub &'a Options, pub &'a Transport);

impl Copier for Odraz<'_> {
    fn name(&self) -> &'static str {
        ODRAZ
    }

    fn copy(&self, source: &KafkaCluster, backlog: &Backlog) -> Result<Sample> {
        let (address, name, dir) = (self.1.address(source), &backlog.topic.name, temp_dir("mirror"));
        let config = dir.path().join("source.properties");
        let lines: String =
            self.1.client_properties().iter().map(|(key, value)| format!("{key}={value}\n")).collect();
        std::fs::write(&config, lines)?;
        let mut node =
            odraz_node(self.0, &["--mirror", &address, "--mirror-config", text(&config), "--topics", name])?;
        // Waiting for the node to be ready could miss the first part of the copy.
        node.launch(node.serve_command());
        let is_served = || backlog.topic.at(&node.bootstrap()).serves(backlog.record_count);
        let outcome = backlog.watch_exact_copy(&[node.pid()], &[node.data_dir()], is_served);
        outcome.inspect_err(|_| eprintln!("{}", node.stderr()))
    }
}

/// A cluster in which each node has a replica of every partition.
pub struct ThreeNodes<'a>(pub &'a Options);

impl Copier for ThreeNodes<'_> {
    fn name(&self) -> &'static str {
        ODRAZ
    }

    fn copy_count(&self) -> u64 {
        3
    }

    fn copy(&self, source: &KafkaCluster, backlog: &Backlog) -> Result<Sample> {
        let (cluster, topic) = (odraz_cluster(self.0, 3, &[])?, &backlog.topic);
        let nodes = cluster.ids().into_iter().map(|id| cluster.node(id));
        let (pids, data_dirs): (Vec<_>, Vec<_>) = nodes.map(|node| (node.pid(), node.data_dir())).unzip();
        let served = |partition| {
            let mut leader = RawConnection::to_leader(&cluster.bootstrap(), &topic.name, partition).ok()?;
            u64::try_from(leader.list_offset(&topic.name, partition, -1).ok()?).ok()
        };
        let is_served =
            || (0..topic.partitions).map(served).sum::<Option<u64>>() == Some(backlog.record_count);
        let address = Transport::direct(source);
        let create = ["mirror", "create", MIRROR, "--source", &address, "--topics", &topic.name];
        // The command may return only after much is copied.
        std::thread::scope(|scope| {
            scope.spawn(|| cluster.healthy_node().cli(&create).success());
            backlog.watch_exact_copy(&pids, &data_dirs, is_served)
        })
    }
}
