//! Real Apache Kafka clusters on loopback.

mod node;
mod release;

use std::collections::BTreeMap;
use std::io::Write;
use std::net::TcpStream;
use std::ops::Deref;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering};

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;

use self::node::{Node, Plan, Role};
pub use self::release::{Jvm, Release, kafka_tool, mirror_maker_classpath};
use crate::{Admin, Client, ClientKind, NewTopic, Port, Process, Proxy, RawConnection, wait_until};

const SEPARATE_CONTROLLER_ID: i32 = 100;

/// `prefix` with a number that no other call in this process gets, for topics and groups on a shared cluster.
/// No such name is the beginning of another, so `NAME.*` selects one test's topics.
pub fn unique_name(prefix: &str) -> String {
    static NEXT: AtomicU32 = AtomicU32::new(1);
    format!("{prefix}-{:04}", NEXT.fetch_add(1, Ordering::Relaxed))
}

fn random_cluster_id() -> String {
    let mut bytes: [u8; 16] = rand::random();
    // An ID that begins with a dash would read as an option.
    bytes[0] &= 0x7f;
    BASE64_URL_SAFE_NO_PAD.encode(bytes)
}

/// The choices for a [`KafkaCluster`].
#[derive(Debug, Clone)]
pub struct KafkaBuilder {
    release: Release,
    brokers: i32,
    jvm: Jvm,
    jvm_flags: Vec<String>,
    behind_proxies: bool,
    behind_controller_proxy: bool,
    /// Names and protocols.
    listeners: Vec<(String, String)>,
    properties: BTreeMap<String, String>,
}

impl KafkaBuilder {
    /// Brokers get the IDs from 1 to `count`. With more than one, the controller is a process of its
    /// own, so that any broker may be killed.
    pub fn brokers(mut self, count: i32) -> Self {
        self.brokers = count;
        self
    }

    /// Sets a key of every broker's `server.properties`, over the kit's own.
    pub fn property(mut self, key: &str, value: &str) -> Self {
        self.properties.insert(key.to_owned(), value.to_owned());
        self
    }

    /// Gives each broker one more listener; see [`KafkaCluster::listener`].
    pub fn listener(mut self, name: &str, protocol: &str) -> Self {
        self.listeners.push((name.to_owned(), protocol.to_owned()));
        self
    }

    /// One more argument of each `java`, such as `-DNAME=VALUE`.
    pub fn jvm_flag(mut self, flag: &str) -> Self {
        self.jvm_flags.push(flag.to_owned());
        self
    }

    /// Uses Kafka's own JVM flags, thread counts and timers.
    pub fn benchmark(mut self) -> Self {
        self.jvm = Jvm::Benchmark;
        self
    }

    /// Gives each broker a [`Proxy`], and a listener that advertises it. [`KafkaCluster::bootstrap`] then
    /// leads through the proxies, and [`KafkaCluster::direct_bootstrap`] around them.
    pub fn behind_proxies(mut self) -> Self {
        self.behind_proxies = true;
        self
    }

    /// Leads the brokers to their controller through a [`Proxy`], which [`KafkaCluster::isolate`] needs.
    pub fn behind_controller_proxy(mut self) -> Self {
        self.behind_controller_proxy = true;
        self
    }

    /// Returns when every broker serves and knows the others.
    pub fn start(self) -> KafkaCluster {
        let (controller, controller_id, broker_role) = match (self.release.uses_zookeeper(), self.brokers) {
            (true, _) => (Some(Role::ZooKeeper), SEPARATE_CONTROLLER_ID, Role::Broker),
            (false, 1) => (None, 1, Role::BrokerAndController),
            (false, _) => (Some(Role::Controller), SEPARATE_CONTROLLER_ID, Role::Broker),
        };
        let controller_port = Port::reserve();
        let plan = Plan {
            controller_proxy: self.behind_controller_proxy.then(|| Proxy::start(&controller_port.address())),
            options: self,
            cluster_id: random_cluster_id(),
            controller_id,
            controller_port,
        };
        let mut cluster = KafkaCluster {
            admin: OnceLock::new(),
            brokers: (1..=plan.options.brokers).map(|id| Node::new(id, broker_role, &plan)).collect(),
            controller: controller.map(|role| Node::new(controller_id, role, &plan)),
            plan,
        };
        cluster.launch_all();
        cluster
    }
}

/// A running cluster, which ends when this value is dropped. Topics are not created automatically.
pub struct KafkaCluster {
    admin: OnceLock<Admin>,
    brokers: Vec<Node>,
    controller: Option<Node>,
    plan: Plan,
}

/// The cluster of [`KafkaCluster::shared`]. A drop during a panic prints the end of the broker's log.
pub struct SharedCluster(&'static KafkaCluster);

impl Deref for SharedCluster {
    type Target = KafkaCluster;

    fn deref(&self) -> &KafkaCluster {
        self.0
    }
}

impl Drop for SharedCluster {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.0.brokers.iter().filter_map(|node| node.process.as_ref()).for_each(Process::print_log_tail);
        }
    }
}

impl KafkaCluster {
    pub fn builder(release: Release) -> KafkaBuilder {
        KafkaBuilder {
            release,
            brokers: 1,
            jvm: Jvm::FastStart,
            jvm_flags: Vec::new(),
            behind_proxies: false,
            behind_controller_proxy: false,
            listeners: Vec::new(),
            properties: BTreeMap::new(),
        }
    }

    /// A single broker of the caller's own.
    pub fn start(release: Release) -> KafkaCluster {
        KafkaCluster::builder(release).start()
    }

    /// A single broker that all tests of this process share. Name things on it with [`unique_name`].
    pub fn shared(release: Release) -> SharedCluster {
        static CLUSTERS: [OnceLock<KafkaCluster>; Release::ALL.len()] = [const { OnceLock::new() }; _];
        SharedCluster(CLUSTERS[release as usize].get_or_init(|| KafkaCluster::start(release)))
    }

    pub fn release(&self) -> Release {
        self.plan.options.release
    }

    /// Every broker's advertised `HOST:PORT`, joined by commas.
    pub fn bootstrap(&self) -> String {
        self.brokers.iter().map(Node::advertised_address).collect::<Vec<_>>().join(",")
    }

    /// Like [`KafkaCluster::bootstrap`], but clients that start here never use a proxy.
    pub fn direct_bootstrap(&self) -> String {
        self.brokers.iter().map(|node| node.port.address()).collect::<Vec<_>>().join(",")
    }

    /// Like [`KafkaCluster::bootstrap`], for a listener that [`KafkaBuilder::listener`] added. Its host is
    /// `localhost`.
    pub fn listener(&self, name: &str) -> String {
        self.brokers.iter().map(|node| node.listener_address(name)).collect::<Vec<_>>().join(",")
    }

    /// One broker's advertised `HOST:PORT`.
    pub fn broker_address(&self, id: i32) -> String {
        self.brokers[self.index_of(id)].advertised_address()
    }

    /// ZooKeeper's `HOST:PORT`, for the tools of the releases that use it.
    pub fn zookeeper_address(&self) -> String {
        assert!(self.release().uses_zookeeper(), "Kafka {} runs without ZooKeeper", self.release());
        self.plan.controller_port.address()
    }

    /// The proxy in front of a broker; see [`KafkaBuilder::behind_proxies`].
    pub fn proxy(&self, id: i32) -> &Proxy {
        &self.brokers[self.index_of(id)].proxied.as_ref().expect("the cluster is not behind proxies").0
    }

    /// The process ID of a running broker.
    pub fn pid(&self, id: i32) -> u32 {
        self.brokers[self.index_of(id)].process.as_ref().expect("the broker is not running").pid()
    }

    /// A broker's `log.dirs`, which holds a folder `TOPIC-PARTITION` for each replica.
    pub fn log_dir(&self, id: i32) -> PathBuf {
        self.brokers[self.index_of(id)].data_dir()
    }

    /// All that a broker has logged.
    pub fn log(&self, id: i32) -> String {
        crate::process::read_from(&self.brokers[self.index_of(id)].log_path(), 0)
    }

    /// A Java admin client that is connected around any proxy.
    pub fn admin(&self) -> &Admin {
        self.admin.get_or_init(|| Client::shared(ClientKind::Java).admin(&self.direct_bootstrap(), &[]))
    }

    /// Creates a topic with a replica on each of the cluster's first brokers (three at most), and waits
    /// until its leaders serve. [`Admin::create_topic`] offers more choices.
    pub fn create_topic(&self, name: &str, partitions: i32, configs: &[(&str, &str)]) {
        let topic =
            NewTopic::new(name, partitions).replication(self.plan.options.brokers.min(3)).configs(configs);
        self.admin().create_topic(&topic).unwrap_or_else(|error| panic!("cannot create {name}: {error}"));
        self.admin().wait_for_leaders(name, partitions);
    }

    /// [`KafkaCluster::create_topic`] under a [`unique_name`], which is returned.
    pub fn unique_topic(&self, prefix: &str, partitions: i32, configs: &[(&str, &str)]) -> String {
        let name = unique_name(prefix);
        self.create_topic(&name, partitions, configs);
        name
    }

    /// Cuts a broker off from the controller. It goes on serving by the metadata that it has.
    pub fn isolate(&self, id: i32) {
        let proxy = self.plan.controller_proxy.as_ref().expect("the controller is not behind a proxy");
        proxy.hold_callers([id.to_string(), format!("raft-client-{id}")].into());
    }

    /// Sends SIGKILL to a broker and waits for its end.
    pub fn kill_broker(&mut self, id: i32) {
        self.take_process(id).kill();
    }

    /// Sends SIGTERM to a broker, which hands over its partitions, and waits for its end.
    pub fn stop_broker(&mut self, id: i32) {
        self.take_process(id).terminate();
    }

    /// Sends SIGSTOP to a broker.
    pub fn pause_broker(&mut self, id: i32) {
        self.process(id).pause();
    }

    /// Sends SIGCONT to a broker.
    pub fn resume_broker(&mut self, id: i32) {
        self.process(id).resume();
    }

    /// Starts a broker on its old ports and folder, after killing it if it still runs.
    pub fn restart_broker(&mut self, id: i32) {
        let (index, release) = (self.index_of(id), self.release());
        self.brokers[index].process = None;
        if release.uses_zookeeper() {
            self.wait_for_session_end(id);
        }
        self.brokers[index].launch(&self.plan);
        self.brokers[index].wait_until_started(release);
        self.wait_for_membership();
    }

    /// Starts a broker that has ended, without waiting for it. A folder that is gone is formatted anew.
    pub fn launch_broker(&mut self, id: i32) {
        let index = self.index_of(id);
        self.brokers[index].launch(&self.plan);
    }

    /// Starts one more broker, and returns its ID.
    pub fn add_broker(&mut self) -> i32 {
        let id = self.brokers.last().map_or(1, |node| node.id + 1);
        let mut node = Node::new(id, Role::Broker, &self.plan);
        node.launch(&self.plan);
        node.wait_until_started(self.release());
        self.brokers.push(node);
        self.wait_for_membership();
        id
    }

    /// Kills the cluster, and starts an empty one with another cluster ID on the same ports.
    pub fn replace_with_new_cluster(&mut self) {
        self.admin.take();
        self.brokers.iter_mut().chain(&mut self.controller).for_each(Node::wipe);
        self.plan.cluster_id = random_cluster_id();
        self.launch_all();
    }

    fn launch_all(&mut self) {
        let release = self.release();
        self.controller.iter_mut().chain(&mut self.brokers).for_each(|node| node.launch(&self.plan));
        self.controller.iter_mut().chain(&mut self.brokers).for_each(|node| node.wait_until_started(release));
        self.wait_for_membership();
    }

    fn wait_for_membership(&self) {
        let running: Vec<_> = self.brokers.iter().filter(|node| node.process.is_some()).collect();
        for asked in &running {
            wait_until(&format!("broker {} to know every running broker", asked.id), || {
                let known =
                    RawConnection::try_connect(&asked.port.address()).ok()?.metadata(&[]).ok()?.brokers;
                running.iter().all(|node| known.iter().any(|broker| broker.node_id == node.id)).then_some(())
            });
        }
    }

    /// A broker refuses to start while ZooKeeper holds the registration of its killed predecessor.
    fn wait_for_session_end(&self, id: i32) {
        wait_until(&format!("ZooKeeper to forget broker {id}"), || {
            let mut zookeeper = TcpStream::connect(self.zookeeper_address()).ok()?;
            zookeeper.write_all(b"dump").ok()?;
            let ephemeral_nodes = std::io::read_to_string(zookeeper).ok()?;
            let registered = ephemeral_nodes.contains(&format!("/brokers/ids/{id}\n"));
            (ephemeral_nodes.contains("Ephemerals") && !registered).then_some(())
        });
    }

    fn process(&mut self, id: i32) -> &mut Process {
        let index = self.index_of(id);
        self.brokers[index].process.as_mut().expect("the broker is not running")
    }

    fn take_process(&mut self, id: i32) -> Process {
        let index = self.index_of(id);
        self.brokers[index].process.take().expect("the broker is not running")
    }

    fn index_of(&self, id: i32) -> usize {
        self.brokers
            .iter()
            .position(|node| node.id == id)
            .unwrap_or_else(|| panic!("there is no broker {id}"))
    }
}
