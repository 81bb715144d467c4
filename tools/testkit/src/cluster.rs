//! Several `odraz serve` processes that form one cluster, and the faults that befall them.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::time::Instant;

use odraz_wire::messages::metadata::MetadataResponsePartition;

use crate::{
    DEADLINE, OdrazNode, Port, Proxy, RawConnection, StoredBatch, first_difference, segment_files,
    split_batches, try_fetch_all_batches, wait_until, wait_within,
};

/// Describes a cluster. Its nodes are numbered from 1, and each votes unless its `process.roles` says otherwise.
pub struct OdrazClusterBuilder {
    binary: PathBuf,
    size: i32,
    settings: Vec<String>,
    node_settings: Vec<(i32, String)>,
    environments: Vec<(i32, String, OsString)>,
    listeners: Vec<String>,
    log_dir_count: usize,
    is_proxied: bool,
}

impl OdrazClusterBuilder {
    /// `KEY=VALUE` settings of every node.
    pub fn settings(mut self, settings: &[&str]) -> Self {
        self.settings.extend(settings.iter().map(|&setting| setting.to_owned()));
        self
    }

    /// `KEY=VALUE` settings of one node, such as `broker.rack` or `process.roles`.
    pub fn node_settings(mut self, id: i32, settings: &[&str]) -> Self {
        self.node_settings.extend(settings.iter().map(|&setting| (id, setting.to_owned())));
        self
    }

    /// Sets a variable in the environment of one node.
    pub fn environment(mut self, id: i32, name: &str, value: impl Into<OsString>) -> Self {
        self.environments.push((id, name.to_owned(), value.into()));
        self
    }

    /// Gives each broker a further listener of each of these names, at [`OdrazNode::address`]. The kit's own
    /// look-ups stay on the one named PLAINTEXT.
    pub fn listeners(self, names: &[&str]) -> Self {
        Self { listeners: names.iter().map(|&name| name.to_owned()).collect(), ..self }
    }

    /// Gives each node this many `log.dirs`. The first holds the metadata.
    pub fn log_dirs(self, log_dir_count: usize) -> Self {
        Self { log_dir_count, ..self }
    }

    /// Advertises a [`Proxy`] for every listener, which [`OdrazCluster::cut_off`] needs.
    pub fn proxied(self) -> Self {
        Self { is_proxied: true, ..self }
    }

    /// Starts all nodes, and waits until each knows every broker.
    pub fn start(self) -> OdrazCluster {
        let members: BTreeMap<_, _> = (1..=self.size).map(|id| (id, self.member(id))).collect();
        let voters = members.iter().filter(|(_, member)| member.has_role("controller"));
        let voters: Vec<_> = voters.map(|(id, member)| format!("{id}@{}", member.voter_address())).collect();
        let mut cluster = OdrazCluster { plan: self, members, voters: voters.join(",") };
        cluster.restart_all(&cluster.ids());
        cluster.wait_for_brokers();
        cluster
    }

    fn member(&self, id: i32) -> Member {
        let (mut node, controller_port) = (OdrazNode::new(&self.binary, &[]), Port::reserve());
        node.reserve_listeners(&self.listeners);
        let own = self.node_settings.iter().filter(|(owner, _)| *owner == id).map(|(_, setting)| setting);
        Member {
            links: self.is_proxied.then(|| Links {
                broker: Proxy::start(&node.bootstrap()),
                controller: Proxy::start(&controller_port.address()),
            }),
            settings: self.settings.iter().chain(own).cloned().collect(),
            node,
            controller_port,
            is_running: false,
            is_paused: false,
            is_cut_off: false,
        }
    }
}

struct Links {
    broker: Proxy,
    controller: Proxy,
}

struct Member {
    node: OdrazNode,
    controller_port: Port,
    links: Option<Links>,
    settings: Vec<String>,
    is_running: bool,
    is_paused: bool,
    is_cut_off: bool,
}

impl Member {
    fn has_role(&self, role: &str) -> bool {
        let roles = self.settings.iter().rev().find_map(|setting| setting.strip_prefix("process.roles="));
        roles.is_none_or(|roles| roles.contains(role))
    }

    fn go_down(&mut self) {
        self.is_running = false;
        self.links.iter_mut().for_each(|links| links.broker.stop_listening());
    }

    fn is_healthy(&self) -> bool {
        self.is_running && !self.is_paused && !self.is_cut_off
    }

    fn voter_address(&self) -> String {
        self.links.as_ref().map_or_else(|| self.controller_port.address(), |links| links.controller.address())
    }

    fn listener_settings(&self) -> Vec<String> {
        let broker = self.has_role("broker").then(|| self.node.broker_listeners());
        let voter =
            self.has_role("controller").then(|| format!("CONTROLLER://{}", self.controller_port.address()));
        let link = self.links.as_ref().filter(|_| broker.is_some());
        let listeners: Vec<_> = broker.into_iter().chain(voter).collect();
        [format!("listeners={}", listeners.join(",")), "controller.listener.names=CONTROLLER".to_owned()]
            .into_iter()
            .chain(link.map(|links| format!("advertised.listeners=PLAINTEXT://{}", links.broker.address())))
            .collect()
    }
}

/// A running cluster, which ends when this value is dropped.
pub struct OdrazCluster {
    plan: OdrazClusterBuilder,
    members: BTreeMap<i32, Member>,
    voters: String,
}

impl OdrazCluster {
    /// Starts `size` nodes that are both brokers and voters, each with these `KEY=VALUE` settings.
    pub fn start(binary: impl AsRef<Path>, size: i32, settings: &[&str]) -> OdrazCluster {
        OdrazCluster::builder(binary, size).settings(settings).start()
    }

    pub fn builder(binary: impl AsRef<Path>, size: i32) -> OdrazClusterBuilder {
        OdrazClusterBuilder {
            binary: binary.as_ref().to_owned(),
            size,
            settings: Vec::new(),
            node_settings: Vec::new(),
            environments: Vec::new(),
            listeners: Vec::new(),
            log_dir_count: 1,
            is_proxied: false,
        }
    }

    pub fn ids(&self) -> Vec<i32> {
        self.members.keys().copied().collect()
    }

    pub fn node(&self, id: i32) -> &OdrazNode {
        &self.members[&id].node
    }

    /// The brokers that run, and are neither paused nor cut off.
    pub fn healthy_brokers(&self) -> Vec<i32> {
        let healthy =
            self.members.iter().filter(|(_, member)| member.is_healthy() && member.has_role("broker"));
        healthy.map(|(id, _)| *id).collect()
    }

    /// The first of [`OdrazCluster::healthy_brokers`].
    pub fn healthy_node(&self) -> &OdrazNode {
        self.node(*self.healthy_brokers().first().expect("no broker is healthy"))
    }

    /// The `HOST:PORT,...` of every broker, the healthy ones first.
    pub fn bootstrap(&self) -> String {
        let mut brokers: Vec<_> = self.members.values().filter(|member| member.has_role("broker")).collect();
        brokers.sort_by_key(|member| !member.is_healthy());
        brokers.iter().map(|member| member.node.bootstrap()).collect::<Vec<_>>().join(",")
    }

    /// The value of `controller.quorum.voters`.
    pub fn voters(&self) -> &str {
        &self.voters
    }

    /// Where other nodes reach a node's controller listener.
    pub fn voter_address(&self, id: i32) -> String {
        self.members[&id].voter_address()
    }

    /// Adds a `KEY=VALUE` setting to a node's later starts. It overrides those of the kit.
    pub fn set(&mut self, id: i32, setting: &str) {
        self.member(id).settings.push(setting.to_owned());
    }

    pub fn log_dirs(&self, id: i32) -> Vec<PathBuf> {
        let first = self.node(id).data_dir();
        let others = (1..self.plan.log_dir_count).map(|index| first.with_extension(index.to_string()));
        [first.clone()].into_iter().chain(others).collect()
    }

    /// The folder of a node's replica, if it has one.
    pub fn partition_dir(&self, id: i32, topic: &str, partition: i32) -> Option<PathBuf> {
        self.log_dirs(id).iter().map(|dir| dir.join(format!("{topic}-{partition}"))).find(|dir| dir.exists())
    }

    /// A node's command line, to [`crate::run`] when a start must fail.
    pub fn serve_command(&self, id: i32) -> Command {
        let member = &self.members[&id];
        let log_dirs: Vec<_> = self.log_dirs(id).iter().map(|dir| dir.display().to_string()).collect();
        let own = [
            format!("node.id={id}"),
            format!("log.dirs={}", log_dirs.join(",")),
            format!("controller.quorum.voters={}", self.voters),
        ];
        let mut command = Command::new(&self.plan.binary);
        command.args(["serve", "--http", &member.node.http_address()]);
        let variables = self.plan.environments.iter().filter(|(owner, ..)| *owner == id);
        command.envs(variables.map(|(_, name, value)| (name, value)));
        for setting in own.iter().chain(&member.listener_settings()).chain(&member.settings) {
            command.args(["--set", setting]);
        }
        command
    }

    /// Starts one more node, which is only a broker unless `settings` say otherwise, and returns its ID.
    pub fn add_node(&mut self, settings: &[&str]) -> i32 {
        let id = self.members.keys().last().map_or(1, |last| last + 1);
        self.members.insert(id, self.plan.member(id));
        ["process.roles=broker"].iter().chain(settings).for_each(|setting| self.set(id, setting));
        self.restart(id);
        id
    }

    /// Starts a node without waiting, after killing it if it still runs.
    pub fn launch(&mut self, id: i32) {
        let command = self.serve_command(id);
        let member = self.member(id);
        member.go_down();
        member.node.launch(command);
        member.links.iter_mut().for_each(|links| links.broker.listen_with_target());
        (member.is_running, member.is_paused) = (true, false);
    }

    /// Launches a node and waits until it is ready, which takes a quorum.
    pub fn restart(&mut self, id: i32) {
        self.restart_all(&[id]);
    }

    /// Launches some nodes together, and waits until all of them are ready.
    pub fn restart_all(&mut self, ids: &[i32]) {
        ids.iter().for_each(|&id| self.launch(id));
        ids.iter().for_each(|&id| self.member(id).node.wait_until_ready());
    }

    /// Sends SIGKILL and waits for the end.
    pub fn kill(&mut self, id: i32) {
        self.member(id).go_down();
        self.member(id).node.kill();
    }

    /// Sends SIGTERM and waits for the end.
    pub fn terminate(&mut self, id: i32) -> ExitStatus {
        // It needs its links until it has handed over.
        let status = self.member(id).node.terminate();
        self.member(id).go_down();
        status
    }

    /// Whether its process is there, paused or not.
    pub fn is_running(&mut self, id: i32) -> bool {
        self.member(id).node.is_running()
    }

    /// Sends SIGSTOP.
    pub fn pause(&mut self, id: i32) {
        self.member(id).is_paused = true;
        self.member(id).node.pause();
    }

    /// Sends SIGCONT.
    pub fn resume(&mut self, id: i32) {
        self.member(id).is_paused = false;
        self.member(id).node.resume();
    }

    /// Kills a node and removes all its folders. It stays down until it is restarted.
    pub fn wipe(&mut self, id: i32) {
        self.kill(id);
        for dir in self.log_dirs(id).iter().filter(|dir| dir.exists()) {
            fs::remove_dir_all(dir).expect("cannot remove a data folder");
        }
    }

    /// Lets nothing pass between this node and the others, in either direction. Clients still reach it.
    pub fn cut_off(&mut self, id: i32) {
        self.member(id).is_cut_off = true;
        self.update_links();
    }

    /// Ends a cut. What was sent meanwhile arrives late.
    pub fn reconnect(&mut self, id: i32) {
        self.member(id).is_cut_off = false;
        self.update_links();
    }

    /// The proxy through which clients and other nodes reach a broker.
    pub fn broker_link(&self, id: i32) -> &Proxy {
        &self.links(id).broker
    }

    /// The proxy through which other nodes reach a voter.
    pub fn controller_link(&self, id: i32) -> &Proxy {
        &self.links(id).controller
    }

    /// The client ID under which a node calls the others.
    pub fn client_id(id: i32) -> String {
        format!("odraz-node-{id}")
    }

    fn update_links(&self) {
        for (&id, member) in &self.members {
            let parted = self
                .members
                .iter()
                .filter(|(other_id, other)| **other_id != id && (member.is_cut_off || other.is_cut_off));
            let callers: BTreeSet<_> = parted.map(|(&other_id, _)| Self::client_id(other_id)).collect();
            self.broker_link(id).hold_callers(callers.clone());
            self.controller_link(id).hold_callers(callers);
        }
    }

    fn links(&self, id: i32) -> &Links {
        self.members[&id].links.as_ref().expect("this needs a cluster that was built with `proxied()`")
    }

    fn member(&mut self, id: i32) -> &mut Member {
        self.members.get_mut(&id).unwrap_or_else(|| panic!("the cluster has no node {id}"))
    }
}

/// Look-ups, which ask only healthy brokers.
impl OdrazCluster {
    /// Waits until each healthy broker lists exactly the healthy brokers.
    #[track_caller]
    pub fn wait_for_brokers(&self) {
        let healthy = self.healthy_brokers();
        for &id in &healthy {
            wait_until(&format!("node {id} to list the brokers {healthy:?}"), || {
                let metadata =
                    RawConnection::try_connect(&self.node(id).bootstrap()).ok()?.metadata(&[]).ok()?;
                let listed: BTreeSet<_> = metadata.brokers.iter().map(|broker| broker.node_id).collect();
                listed.iter().eq(&healthy).then_some(())
            });
        }
    }

    /// A topic's partitions in order, as one node sees them now; `None` if it does not know the topic.
    pub fn partitions_on(&self, id: i32, topic: &str) -> Option<Vec<MetadataResponsePartition>> {
        let metadata =
            RawConnection::try_connect(&self.node(id).bootstrap()).ok()?.metadata(&[topic]).ok()?;
        let mut partitions = metadata.topics.into_iter().next()?.partitions;
        partitions.sort_by_key(|partition| partition.partition_index);
        Some(partitions).filter(|partitions| !partitions.is_empty())
    }

    /// Waits until a topic's partitions meet `condition` on every healthy broker, and returns them.
    #[track_caller]
    pub fn wait_for_partitions(
        &self,
        topic: &str,
        description: &str,
        condition: impl Fn(&[MetadataResponsePartition]) -> bool,
    ) -> Vec<MetadataResponsePartition> {
        let start = Instant::now();
        wait_within(DEADLINE * 2, description, || {
            let mut agreed = None;
            for id in self.healthy_brokers() {
                let seen = self.partitions_on(id, topic);
                assert!(
                    start.elapsed() < DEADLINE,
                    "{topic} never had {description}; node {id} sees {seen:#?}"
                );
                agreed = Some(seen.filter(|partitions| condition(partitions))?);
            }
            agreed
        })
    }

    /// Waits until a healthy broker leads the partition, and returns its ID.
    #[track_caller]
    pub fn leader(&self, topic: &str, partition: i32) -> i32 {
        let (healthy, index) = (self.healthy_brokers(), partition as usize);
        let is_led = |all: &[MetadataResponsePartition]| {
            all.get(index).is_some_and(|found| healthy.contains(&found.leader_id))
        };
        self.wait_for_partitions(topic, "a healthy leader", is_led)[index].leader_id
    }

    /// The in-sync replicas, in order of ID.
    #[track_caller]
    pub fn isr(&self, topic: &str, partition: i32) -> Vec<i32> {
        let mut isr = self.partition(topic, partition).isr_nodes;
        isr.sort_unstable();
        isr
    }

    /// The replicas, the preferred leader first.
    #[track_caller]
    pub fn replicas(&self, topic: &str, partition: i32) -> Vec<i32> {
        self.partition(topic, partition).replica_nodes
    }

    #[track_caller]
    fn partition(&self, topic: &str, partition: i32) -> MetadataResponsePartition {
        let index = partition as usize;
        self.wait_for_partitions(topic, "the partition", |all| all.len() > index).swap_remove(index)
    }

    /// Waits until every partition of a topic has a leader, and all its replicas in sync.
    #[track_caller]
    pub fn wait_for_full_isr(&self, topic: &str) {
        self.wait_for_partitions(topic, "a full ISR", |all| {
            all.iter().all(|one| one.leader_id >= 0 && one.isr_nodes.len() == one.replica_nodes.len())
        });
    }

    /// The whole batches in a replica's files now, also those below the log start; `None` if they cannot be read.
    pub fn stored_batches(&self, id: i32, topic: &str, partition: i32) -> Option<Vec<StoredBatch>> {
        let mut all = Vec::new();
        for path in segment_files(&self.partition_dir(id, topic, partition)?) {
            all.extend(split_batches(&fs::read(path).ok()?.into()).ok()?.0);
        }
        Some(all)
    }

    /// Asserts that, from the log start on, the files of each healthy replica come to hold exactly the batches
    /// that the leader serves, and returns those. Nothing may be writing to the partition.
    #[track_caller]
    pub fn assert_same_replicas(&self, topic: &str, partition: i32) -> Vec<StoredBatch> {
        let mut replicas = self.replicas(topic, partition);
        replicas.retain(|id| self.members[id].is_healthy());
        let compare = || {
            let served = try_fetch_all_batches(&self.bootstrap(), topic, partition)
                .map_err(|error| format!("{error:#}"))?;
            let first_offset = served.first().map_or(0, |batch| batch.header.base_offset);
            for &id in &replicas {
                let mut stored = self
                    .stored_batches(id, topic, partition)
                    .ok_or(format!("node {id} has no readable log"))?;
                stored.retain(|batch| batch.header.base_offset >= first_offset);
                if let Some(difference) = first_difference(&served, &stored) {
                    return Err(format!("between the leader and node {id}, {difference}"));
                }
            }
            Ok(served)
        };
        let start = Instant::now();
        wait_within(DEADLINE * 2, "equal replicas", || {
            Some(compare()).filter(|outcome| outcome.is_ok() || start.elapsed() > DEADLINE)
        })
        .unwrap_or_else(|problem: String| panic!("the replicas of {topic}-{partition} differ: {problem}"))
    }
}
