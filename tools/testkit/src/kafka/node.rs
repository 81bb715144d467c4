//! One JVM of a Kafka cluster: its settings, its folder and its process.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use super::{Jvm, KafkaBuilder, Release};
use crate::cache::{cached, run_step, write_files};
use crate::{Port, Process, Proxy, temp_dir};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Broker,
    BrokerAndController,
    Controller,
    ZooKeeper,
}

/// What every node of a cluster agrees on.
pub(super) struct Plan {
    pub options: KafkaBuilder,
    pub cluster_id: String,
    pub controller_id: i32,
    /// Where the controller, or ZooKeeper, listens.
    pub controller_port: Port,
    pub controller_proxy: Option<Proxy>,
}

pub(super) struct Node {
    pub id: i32,
    pub port: Port,
    /// A proxy, and the port of the listener that advertises it.
    pub proxied: Option<(Proxy, Port)>,
    /// The ports of the added listeners, by name.
    added: BTreeMap<String, Port>,
    // Declared before the folder, so that it is dropped while its log is still there.
    pub process: Option<Process>,
    role: Role,
    dir: TempDir,
}

const COMMON_PROPERTIES: &str = "auto.create.topics.enable=false group.initial.rebalance.delay.ms=0 \
    offsets.topic.num.partitions=2 transaction.state.log.num.partitions=2 transaction.state.log.min.isr=1 \
    share.coordinator.state.topic.num.partitions=1 share.coordinator.state.topic.min.isr=1";

/// Few threads, small buffers, and background work that happens within a test's patience.
const TEST_PROPERTIES: &str = "num.network.threads=2 num.io.threads=4 background.threads=2 \
    log.cleaner.backoff.ms=100 log.cleaner.dedupe.buffer.size=8388608 log.index.size.max.bytes=1048576 \
    log.retention.check.interval.ms=500 log.initial.task.delay.ms=500 replica.fetch.backoff.ms=100 \
    broker.heartbeat.interval.ms=500 broker.session.timeout.ms=6000 \
    zookeeper.session.timeout.ms=6000 zookeeper.connection.timeout.ms=60000 \
    group.consumer.heartbeat.interval.ms=500 group.consumer.min.heartbeat.interval.ms=500";

impl Node {
    pub fn new(id: i32, role: Role, plan: &Plan) -> Node {
        let proxied = (plan.options.behind_proxies && role.is_broker()).then(|| {
            let port = Port::reserve();
            (Proxy::start(&port.address()), port)
        });
        let added = plan.options.listeners.iter().filter(|_| role.is_broker());
        let added = added.map(|(name, _)| (name.clone(), Port::reserve())).collect();
        Node { id, port: Port::reserve(), proxied, added, process: None, role, dir: temp_dir("kafka") }
    }

    pub fn data_dir(&self) -> PathBuf {
        self.dir.path().join("data")
    }

    pub fn log_path(&self) -> PathBuf {
        self.dir.path().join(format!("{:?}-{}.log", self.role, self.id))
    }

    /// The address that this broker gives to clients.
    pub fn advertised_address(&self) -> String {
        self.proxied.as_ref().map_or_else(|| self.port.address(), |(proxy, _)| proxy.address())
    }

    pub fn listener_address(&self, name: &str) -> String {
        let port = self.added.get(name).unwrap_or_else(|| panic!("there is no listener {name}"));
        format!("localhost:{}", port.number())
    }

    pub fn wipe(&mut self) {
        self.process = None;
        fs::remove_dir_all(self.data_dir()).expect("cannot remove a data folder");
    }

    pub fn launch(&mut self, plan: &Plan) {
        let KafkaBuilder { release, jvm, .. } = plan.options;
        if !self.data_dir().exists() {
            self.format(plan).unwrap_or_else(|error| panic!("cannot format Kafka's data folder: {error:#}"));
        }
        let (class, properties) = match self.role {
            Role::ZooKeeper => {
                ("org.apache.zookeeper.server.ZooKeeperServerMain", self.zookeeper_properties(plan))
            }
            _ => ("kafka.Kafka", self.kafka_properties(plan)),
        };
        let file = self.dir.path().join("server.properties");
        fs::write(&file, properties).expect("cannot write server.properties");
        let mut command = jvm.command(&release.classpath());
        command.args(&plan.options.jvm_flags);
        self.process = Some(Process::spawn(command.arg(class).arg(file), &self.log_path()));
    }

    pub fn wait_until_started(&mut self, release: Release) {
        let line = match self.role {
            Role::ZooKeeper => "binding to port",
            _ if release.uses_zookeeper() => "] started",
            _ => "Kafka Server started",
        };
        self.process.as_mut().expect("the node was launched").wait_for_log(line);
    }

    /// Does what Kafka's storage tool does, without the seconds that its JVM takes.
    fn format(&self, plan: &Plan) -> anyhow::Result<()> {
        let (release, data_dir) = (plan.options.release, self.data_dir());
        fs::create_dir(&data_dir)?;
        if release.uses_zookeeper() {
            return Ok(());
        }
        if self.role != Role::Broker {
            run_step(Command::new("cp").arg("-R").arg(formatted_folder(release).join(".")).arg(&data_dir))?;
        }
        let identity = format!("version=1\ncluster.id={}\nnode.id={}\n", plan.cluster_id, self.id);
        write_files(&data_dir, &[("meta.properties", &identity)])
    }

    fn zookeeper_properties(&self, plan: &Plan) -> String {
        format!(
            "dataDir={}\nclientPort={}\nclientPortAddress=127.0.0.1\nadmin.enableServer=false\n\
             tickTime=500\nmaxSessionTimeout=60000\nforceSync=no\npreAllocSize=1024\n4lw.commands.whitelist=dump\n",
            self.data_dir().display(),
            plan.controller_port.number()
        )
    }

    fn kafka_properties(&self, plan: &Plan) -> String {
        let options = &plan.options;
        let mut properties = BTreeMap::new();
        let mut set = |key: &str, value: &str| properties.insert(key.to_owned(), value.to_owned());
        let tuning = if options.jvm == Jvm::FastStart { TEST_PROPERTIES } else { "" };
        for (key, value) in [COMMON_PROPERTIES, tuning].iter().flat_map(|text| pairs(text)) {
            set(key, value);
        }
        for topic in ["offsets.topic", "transaction.state.log", "share.coordinator.state.topic"] {
            set(&format!("{topic}.replication.factor"), &options.brokers.min(3).to_string());
        }
        set("log.dirs", &self.data_dir().to_string_lossy());
        let added: String =
            options.listeners.iter().map(|(name, protocol)| format!(",{name}:{protocol}")).collect();
        set(
            "listener.security.protocol.map",
            &format!("PLAINTEXT:PLAINTEXT,PROXIED:PLAINTEXT,CONTROLLER:PLAINTEXT{added}"),
        );
        let (listeners, advertised) = self.listeners(plan);
        set("listeners", &listeners.join(","));
        if self.role.is_broker() {
            set("advertised.listeners", &advertised.join(","));
        } else if let Some(proxy) = &plan.controller_proxy {
            set("advertised.listeners", &format!("CONTROLLER://{}", proxy.address()));
        }
        let controller =
            plan.controller_proxy.as_ref().map_or_else(|| plan.controller_port.address(), Proxy::address);
        if options.release.uses_zookeeper() {
            set("broker.id", &self.id.to_string());
            set("zookeeper.connect", &controller);
        } else {
            set("node.id", &self.id.to_string());
            set("process.roles", self.role.process_roles());
            set("controller.listener.names", "CONTROLLER");
            set("controller.quorum.voters", &format!("{}@{controller}", plan.controller_id));
        }
        properties.extend(options.properties.clone());
        properties.iter().map(|(key, value)| format!("{key}={}\n", value.replace('\\', r"\\"))).collect()
    }

    /// The listeners as they are bound, and as they are advertised.
    fn listeners(&self, plan: &Plan) -> (Vec<String>, Vec<String>) {
        let mut bound = Vec::new();
        if self.role.is_broker() {
            bound.push(format!("PLAINTEXT://{}", self.port.address()));
        }
        let mut advertised = bound.clone();
        if let Some((proxy, port)) = &self.proxied {
            bound.push(format!("PROXIED://{}", port.address()));
            advertised.push(format!("PROXIED://{}", proxy.address()));
        }
        for (name, port) in &self.added {
            bound.push(format!("{name}://{}", port.address()));
            advertised.push(format!("{name}://{}", self.listener_address(name)));
        }
        if self.role != Role::Broker {
            bound.push(format!("CONTROLLER://{}", plan.controller_port.address()));
        }
        (bound, advertised)
    }
}

impl Role {
    fn is_broker(self) -> bool {
        matches!(self, Role::Broker | Role::BrokerAndController)
    }

    fn process_roles(self) -> &'static str {
        match self {
            Role::Broker => "broker",
            Role::BrokerAndController => "broker,controller",
            Role::Controller | Role::ZooKeeper => "controller",
        }
    }
}

fn pairs(text: &str) -> impl Iterator<Item = (&str, &str)> {
    text.split_whitespace().filter_map(|pair| pair.split_once('='))
}

/// A controller's folder as the release's own storage tool leaves it. The tool opens no socket.
fn formatted_folder(release: Release) -> PathBuf {
    const PROPERTIES: &str = "process.roles=controller\nnode.id=1\nlog.dirs=data\n\
        listeners=CONTROLLER://127.0.0.1:1\ncontroller.listener.names=CONTROLLER\n\
        controller.quorum.voters=1@127.0.0.1:1\n";
    let build = |dir: &Path| {
        write_files(dir, &[("server.properties", PROPERTIES)])?;
        let mut tool = Jvm::FastStart.command(&release.classpath());
        tool.args(["kafka.tools.StorageTool", "format", "--config", "server.properties"]);
        run_step(tool.args(["--cluster-id", &super::random_cluster_id()]).current_dir(dir))
    };
    cached(&format!("formatted-{release}"), PROPERTIES, build).join("data")
}
