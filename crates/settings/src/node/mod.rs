//! The settings of a node, from a Kafka `server.properties` and the command line.

mod access;
mod cleaner;
mod cluster;
mod groups;
mod keys;
mod listeners;
mod memory;
mod refusals;
mod security;
mod share;
mod transactions;

use std::path::PathBuf;
use std::time::Duration;

pub use access::AccessSettings;
pub use cleaner::CleanerSettings;
pub use cluster::{ClusterSettings, parse_voter};
pub use groups::GroupSettings;
pub use keys::NODE_KEYS;
pub(crate) use keys::kafka_broker_keys;
pub use listeners::Listener;
pub use memory::MEMORY_LIMIT;
pub use security::{
    KeyPlace, KeySource, ListenerSasl, ListenerSecurity, ListenerTls, NodeSecurity, Offer, PrincipalRules,
    TokenRules,
};
pub use share::{ShareReset, ShareSettings};
pub use transactions::TransactionSettings;

use self::security::is_security_key;
use crate::describe::node_synonyms;
use crate::key::{find, list_items};
use crate::spelling::{Unused, names, nearest};
use crate::values::Values;
use crate::{Address, DescribedKey, KeyDef, Properties, SettingsError, TOPIC_KEYS, TopicSettings};

const MAX_DEFAULT_DISK_THREADS: usize = 4;
/// Stands for "never", and can still be added to an instant.
const A_CENTURY: Duration = Duration::from_secs(100 * 365 * 86_400);

/// The settings of a node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeSettings {
    /// The given values of the keys in [`NODE_KEYS`], a secret's as empty. Other keys may be secrets, and are not kept.
    pub raw: Properties,
    /// Lines to show the user about keys that have no effect.
    pub notices: Vec<String>,
    pub node_id: i32,
    pub rack: Option<String>,
    /// The listeners for clients. Empty only on a node that is no broker.
    pub listeners: Vec<Listener>,
    /// The listeners for the quorum. Empty unless this node is a listed voter.
    pub controller_listeners: Vec<Listener>,
    pub cluster: ClusterSettings,
    /// Where the metadata log is, if not in the first of `log_dirs`.
    pub metadata_log_dir: Option<PathBuf>,
    pub http: Option<Address>,
    /// Never empty.
    pub log_dirs: Vec<PathBuf>,
    pub auto_create_topics: bool,
    pub delete_topics: bool,
    pub num_partitions: i32,
    pub default_replication_factor: Option<i16>,
    pub socket_request_max_bytes: usize,
    pub request_memory_bytes: usize,
    /// What the memory limit leaves for one reply of a source, or one decompressed batch.
    pub largest_item_bytes: usize,
    pub connections_max_idle: Duration,
    pub max_connections: usize,
    pub fetch_max_bytes: i32,
    pub max_fetch_sessions: usize,
    pub disk_threads: usize,
    pub mirror_fetchers: usize,
    pub backlog_memory_bytes: usize,
    /// Bytes per second, unless the metadata has another rate.
    pub mirror_throttled_rate: u64,
    pub groups: GroupSettings,
    pub transactions: TransactionSettings,
    pub cleaner: CleanerSettings,
    pub access: AccessSettings,
    pub security: NodeSecurity,
    pub single_replica_sync: SingleReplicaSync,
}

/// Which topics sync before they answer `acks=all`, when no other replica covers a power cut.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SingleReplicaSync {
    All,
    Internal,
    None,
}

impl NodeSettings {
    pub fn parse(properties: &Properties) -> Result<Self, SettingsError> {
        refusals::refuse_security(properties)?;
        let mut notices = unused_keys(properties)?.notices();
        // Templates leave the security keys that they have no value for empty.
        let mut filled = properties.clone();
        filled.retain(|key, value| {
            !value.trim().is_empty() || !(is_security_key(key) || key == "security.inter.broker.protocol")
        });
        let memory_limit_bytes = Values::checked(&NODE_KEYS, &filled)?.optional(MEMORY_LIMIT)?;
        memory_limit_bytes.inspect(|limit_bytes| memory::fit_defaults(&mut filled, *limit_bytes));
        let values = Values::checked(&NODE_KEYS, &filled)?;
        let kept = |def: &KeyDef, value| if def.sensitive { String::new() } else { def.respelled(value) };
        let raw: Properties = NODE_KEYS
            .iter()
            .filter_map(|def| Some((def.name.to_owned(), kept(def, filled.get(def.name)?))))
            .collect();
        check_topic_defaults(&raw)?;
        let node_id = node_id(&values)?;
        let listeners = listeners::parse(&values)?;
        let cluster = ClusterSettings::parse(&values, node_id, &listeners)?;
        let access = AccessSettings::parse(&values, cluster.voters.iter().any(|(id, _)| *id != node_id))?;
        let is_voter = cluster.voters.iter().any(|(id, _)| *id == node_id);
        let clients = if cluster.is_broker { listeners.clients.clone() } else { Vec::new() };
        let controllers = if is_voter { listeners.controllers.clone() } else { Vec::new() };
        let opened = [clients.as_slice(), &controllers].concat();
        let security = NodeSecurity::parse(properties, &values, &listeners, &opened, &cluster, &mut notices)?;
        let idle_ms = u64::try_from(values.get::<i64>("connections.max.idle.ms")?);
        Ok(Self {
            raw,
            notices,
            node_id,
            rack: values.optional("broker.rack")?,
            listeners: clients,
            controller_listeners: controllers,
            cluster,
            security,
            metadata_log_dir: folders(&values, "metadata.log.dir")?.into_iter().next(),
            http: http_address(values.text("http.listen"))?,
            log_dirs: log_dirs(&values)?,
            auto_create_topics: values.text("auto.create.topics.enable").eq_ignore_ascii_case("true"),
            delete_topics: values.text("delete.topic.enable").eq_ignore_ascii_case("true"),
            num_partitions: values.get("num.partitions")?,
            default_replication_factor: values.optional("default.replication.factor")?,
            request_memory_bytes: match values.get::<i64>("queued.max.request.bytes")? {
                size_bytes @ 1.. => size_bytes.try_into().unwrap_or(usize::MAX),
                _ => usize::MAX,
            },
            largest_item_bytes: memory::largest_item_bytes(memory_limit_bytes),
            socket_request_max_bytes: values.get("socket.request.max.bytes")?,
            connections_max_idle: idle_ms.map_or(A_CENTURY, Duration::from_millis).min(A_CENTURY),
            max_connections: values.get("max.connections")?,
            fetch_max_bytes: values.get("fetch.max.bytes")?,
            max_fetch_sessions: values.get("max.incremental.fetch.session.cache.slots")?,
            disk_threads: values.optional("num.io.threads")?.unwrap_or_else(default_disk_threads),
            single_replica_sync: match values.text("single.replica.sync").to_ascii_lowercase().as_str() {
                "none" => SingleReplicaSync::None,
                "internal" => SingleReplicaSync::Internal,
                _ => SingleReplicaSync::All,
            },
            access,
            cleaner: CleanerSettings::parse(&values)?,
            mirror_fetchers: values.get("mirror.num.replica.fetchers")?,
            backlog_memory_bytes: values.get("mirror.backlog.memory.bytes")?,
            mirror_throttled_rate: values.get(crate::throttle::THROTTLED_RATE)?,
            transactions: TransactionSettings::parse(&values)?,
            groups: GroupSettings::parse(&values)?,
        })
    }
}

fn unused_keys(properties: &Properties) -> Result<Unused<'_>, SettingsError> {
    let mut unused = Unused::default();
    for key in properties.keys().filter(|key| find(&NODE_KEYS, key).is_none() && !is_security_key(key)) {
        let has_kafka_prefix =
            ["listener.name.", "config.providers."].iter().any(|start| key.starts_with(start));
        if has_kafka_prefix || kafka_broker_keys().any(|known| known == key) {
            unused.kafka.push(key);
        } else {
            let for_topic_key = find(TOPIC_KEYS, key).and_then(|def| def.broker_keys.first().copied());
            let near = || nearest(key, names(&NODE_KEYS).chain(kafka_broker_keys()));
            unused.add_unknown(key, for_topic_key.or_else(near))?;
        }
    }
    Ok(unused)
}

fn check_topic_defaults(raw: &Properties) -> Result<(), SettingsError> {
    let defaults = TopicSettings::resolve(&Properties::new(), raw);
    if defaults.retention_ms == 0 {
        let given =
            ["log.retention.ms", "log.retention.minutes"].into_iter().find(|key| raw.contains_key(*key));
        let problem = "0 would delete every record at once; write -1 for no limit";
        return Err(SettingsError::invalid(given.unwrap_or("log.retention.hours"), problem));
    }
    defaults.check_compaction_lags("log.cleaner.min.compaction.lag.ms", "log.cleaner.max.compaction.lag.ms")
}

fn node_id(values: &Values) -> Result<i32, SettingsError> {
    match (values.get::<i32>("node.id")?, values.get::<i32>("broker.id")?) {
        (node_id, -1) => Ok(node_id),
        (node_id, broker_id) if node_id == broker_id || !values.is_set("node.id") => Ok(broker_id),
        (node_id, broker_id) => Err(SettingsError::invalid(
            "broker.id",
            format!("{broker_id} differs from node.id ({node_id}); keep only node.id"),
        )),
    }
}

fn http_address(text: &str) -> Result<Option<Address>, SettingsError> {
    if text.eq_ignore_ascii_case("off") {
        return Ok(None);
    }
    Address::parse_bind(text)
        .map(Some)
        .map_err(|error| SettingsError::invalid("http.listen", format!("{error}, or off")))
}

fn log_dirs(values: &Values) -> Result<Vec<PathBuf>, SettingsError> {
    let key = if values.is_set("log.dirs") { "log.dirs" } else { "log.dir" };
    Some(folders(values, key)?)
        .filter(|dirs| !dirs.is_empty())
        .ok_or_else(|| SettingsError::invalid(key, "it is empty; name the data folder"))
}

fn folders(values: &Values, key: &str) -> Result<Vec<PathBuf>, SettingsError> {
    let text = values.text(key);
    // Each of these would put the data into a folder that nobody meant.
    if text.starts_with(['"', '\'', '~']) || text.contains(" #") || text.contains(char::REPLACEMENT_CHARACTER)
    {
        return Err(SettingsError::invalid(
            key,
            "write the plain path in UTF-8, without quotes, ~ or a comment",
        ));
    }
    let dirs: Vec<PathBuf> = list_items(text).map(PathBuf::from).collect();
    if dirs.iter().enumerate().any(|(position, dir)| dirs[..position].contains(dir)) {
        return Err(SettingsError::invalid(key, "it names a folder twice"));
    }
    Ok(dirs)
}

fn default_disk_threads() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from).min(MAX_DEFAULT_DISK_THREADS)
}

/// The flags of `odraz serve` that stand for keys. [`NodeSettings::parse`] checks their values.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ServeOverrides {
    pub data_dir: Option<PathBuf>,
    /// `HOST:PORT` for the first client listener, which keeps its name and its advertised address.
    pub listen: Option<String>,
    /// `HOST:PORT` or `off`.
    pub http: Option<String>,
}

impl ServeOverrides {
    pub fn apply(&self, properties: &mut Properties) {
        if let Some(dir) = &self.data_dir {
            properties.insert("log.dirs".to_owned(), dir.to_string_lossy().into_owned());
        }
        if let Some(address) = &self.listen {
            properties.insert("listeners".to_owned(), with_client_address(properties, address));
        }
        if let Some(http) = &self.http {
            properties.insert("http.listen".to_owned(), http.clone());
        }
    }
}

fn with_client_address(properties: &Properties, address: &str) -> String {
    let text = |key: &str| properties.get(key).map_or("", String::as_str);
    let name_of = |item: &str| item.split_once("://").map_or("PLAINTEXT", |(name, _)| name).to_owned();
    let mut items: Vec<String> = list_items(text("listeners")).map(str::to_owned).collect();
    let controllers = text("controller.listener.names");
    let first_client = items.iter().position(|item| !listeners::is_controller(&name_of(item), controllers));
    let name = name_of(&first_client.map(|at| items.remove(at)).unwrap_or_default());
    items.insert(0, if address.contains("://") { address.to_owned() } else { format!("{name}://{address}") });
    items.join(",")
}

/// Every key that a node reads, for DescribeConfigs on the broker.
pub fn describe_node(node: &NodeSettings) -> Vec<DescribedKey> {
    let describe = |def: &'static KeyDef| {
        let value = match def.name {
            "node.id" | "broker.id" => Some(node.node_id.to_string()),
            "num.io.threads" => Some(node.disk_threads.to_string()),
            name => {
                node.raw.get(name).and_then(|value| def.understood(value)).or(def.default.map(str::to_owned))
            }
        };
        let spellings =
            TOPIC_KEYS.iter().map(|topic| topic.broker_keys).find(|keys| keys.contains(&def.name));
        DescribedKey::new(def, value, node_synonyms(def.name, spellings.unwrap_or(&[def.name]), &node.raw))
    };
    NODE_KEYS.iter().map(describe).collect()
}
