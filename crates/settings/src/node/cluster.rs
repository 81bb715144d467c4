//! The settings that make several nodes one cluster.

use std::time::Duration;

use super::listeners::{Listener, Listeners};
use crate::error::quoted;
use crate::key::list_items;
use crate::values::Values;
use crate::{Address, SettingsError, parse_address_list};

const VOTERS: &str = "controller.quorum.voters";
const ROLES: &str = "process.roles";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClusterSettings {
    /// False for a node that only votes.
    pub is_broker: bool,
    /// By node ID. Empty for a cluster of one that names no voters.
    pub voters: Vec<(i32, Address)>,
    /// The listener on which brokers reach each other. `None` on a node that only votes.
    pub inter_broker_listener: Option<String>,
    pub election_timeout: Duration,
    pub heartbeat_interval: Duration,
    pub session_timeout: Duration,
    pub replica_lag_max: Duration,
    pub replica_fetch_wait_max: Duration,
    pub replica_fetch_max_bytes: i32,
    pub replica_fetch_response_max_bytes: i32,
    pub replica_fetchers: usize,
    /// `None` if leaders do not return to their preferred replicas by themselves.
    pub leader_rebalance_interval: Option<Duration>,
    pub reads_from_followers: bool,
}

impl ClusterSettings {
    pub(super) fn parse(values: &Values, node_id: i32, listeners: &Listeners) -> Result<Self, SettingsError> {
        let roles = values.text(ROLES).to_ascii_lowercase();
        let is_broker = roles.contains("broker");
        let voters = voters(values)?;
        check_own_place(values, node_id, &voters, listeners)?;
        check_bootstrap_servers(values, &voters, listeners)?;
        if is_broker && listeners.clients.is_empty() {
            return Err(SettingsError::invalid(
                "listeners",
                "none is for clients; add one such as PLAINTEXT://:9092",
            ));
        }
        let (heartbeat_interval, session_timeout) =
            (values.millis("broker.heartbeat.interval.ms")?, values.millis("broker.session.timeout.ms")?);
        if session_timeout < heartbeat_interval * 2 {
            return Err(SettingsError::invalid(
                "broker.session.timeout.ms",
                "it must be at least twice broker.heartbeat.interval.ms",
            ));
        }
        let rebalances = values.text("auto.leader.rebalance.enable").eq_ignore_ascii_case("true");
        let rebalance_interval = Duration::from_secs(values.get("leader.imbalance.check.interval.seconds")?);
        Ok(Self {
            is_broker,
            voters,
            inter_broker_listener: inter_broker_listener(values, listeners)?.filter(|_| is_broker),
            election_timeout: values.millis("controller.quorum.election.timeout.ms")?,
            heartbeat_interval,
            session_timeout,
            replica_lag_max: values.millis("replica.lag.time.max.ms")?,
            replica_fetch_wait_max: values.millis("replica.fetch.wait.max.ms")?,
            replica_fetch_max_bytes: values.get("replica.fetch.max.bytes")?,
            replica_fetch_response_max_bytes: values.get("replica.fetch.response.max.bytes")?,
            replica_fetchers: values.get("num.replica.fetchers")?,
            leader_rebalance_interval: rebalances.then_some(rebalance_interval),
            reads_from_followers: reads_from_followers(values)?,
        })
    }
}

/// Reads `ID@HOST:PORT`.
pub fn parse_voter(text: &str) -> Result<(i32, Address), String> {
    let parsed = text
        .split_once('@')
        .and_then(|(id, address)| Some((id.trim().parse::<i32>().ok()?, address.parse::<Address>().ok()?)));
    parsed.filter(|(id, address)| *id >= 0 && !address.is_wildcard()).ok_or_else(|| {
        format!(
            "{} is not a voter; write ID@HOST:PORT, with a host that the other nodes can reach",
            quoted(text)
        )
    })
}

fn voters(values: &Values) -> Result<Vec<(i32, Address)>, SettingsError> {
    let mut voters: Vec<(i32, Address)> = Vec::new();
    for voter in list_items(values.text(VOTERS)) {
        let (id, address) = parse_voter(voter).map_err(|problem| SettingsError::invalid(VOTERS, problem))?;
        if voters.iter().any(|(other_id, other)| *other_id == id || *other == address) {
            return Err(SettingsError::invalid(
                VOTERS,
                format!("{} repeats an ID or an address; give each voter its own", quoted(voter)),
            ));
        }
        voters.push((id, address));
    }
    voters.sort();
    Ok(voters)
}

/// Starting with a file that was meant otherwise could found a second cluster, or leave the first without a voter.
fn check_own_place(
    values: &Values,
    node_id: i32,
    voters: &[(i32, Address)],
    listeners: &Listeners,
) -> Result<(), SettingsError> {
    let roles = values.text(ROLES).to_ascii_lowercase();
    let is_listed = voters.iter().any(|(id, _)| *id == node_id);
    let (key, problem) = match (roles.contains("broker"), roles.contains("controller")) {
        (false, false) => (ROLES, "name broker, controller or both".to_owned()),
        (true, true) if voters.is_empty() => return Ok(()),
        _ if voters.is_empty() => (VOTERS, "a node with one role needs the list of voters, as ID@HOST:PORT".to_owned()),
        (_, false) if is_listed => (VOTERS, format!("it names this node ({node_id}), whose process.roles lacks controller")),
        (_, true) if !is_listed => (VOTERS, format!("it lacks this node ({node_id}); add it, correct node.id, or set process.roles=broker")),
        (_, true) if listeners.controllers.is_empty() => (
            "controller.listener.names",
            "a voter needs a listener of its own, and this key names none of listeners; write them as in listeners=PLAINTEXT://:9092,CONTROLLER://:9093 with controller.listener.names=CONTROLLER".to_owned(),
        ),
        _ => return Ok(()),
    };
    Err(SettingsError::invalid(key, problem))
}

/// Kafka's single-node file names only its own controller this way. A list without IDs cannot found a cluster safely.
fn check_bootstrap_servers(
    values: &Values,
    voters: &[(i32, Address)],
    listeners: &Listeners,
) -> Result<(), SettingsError> {
    const SERVERS: &str = "controller.quorum.bootstrap.servers";
    if !voters.is_empty() || values.text(SERVERS).is_empty() {
        return Ok(());
    }
    let mut own =
        listeners.controllers.iter().flat_map(|listener| listener.advertised.iter().chain([&listener.bind]));
    match parse_address_list(values.text(SERVERS))
        .map_err(|error| SettingsError::invalid(SERVERS, error))?
        .as_slice()
    {
        // Host names cannot be compared without resolving them, so the port decides.
        [server] if own.any(|address| address.port == server.port) => Ok(()),
        _ => Err(SettingsError::unsupported(
            SERVERS,
            "list a cluster's voters in controller.quorum.voters instead, as ID@HOST:PORT",
        )),
    }
}

fn inter_broker_listener(values: &Values, listeners: &Listeners) -> Result<Option<String>, SettingsError> {
    const KEY: &str = "inter.broker.listener.name";
    const PROTOCOL: &str = "security.inter.broker.protocol";
    let named =
        |name: &str| listeners.clients.iter().find(|listener| listener.name.eq_ignore_ascii_case(name));
    let listener = match values.text(KEY) {
        "" => named(values.text(PROTOCOL)).or(listeners.clients.first()),
        _ if listeners.clients.is_empty() => None,
        name => Some(named(name).ok_or_else(|| {
            SettingsError::invalid(KEY, "name one of listeners that is not a controller's")
        })?),
    };
    let Some(Listener { name, .. }) = listener else { return Ok(None) };
    let protocol = listeners.protocols.of(name)?;
    if values.is_set(PROTOCOL) && protocol != values.get(PROTOCOL)? {
        let problem =
            format!("brokers would talk on {name}, which uses {}; set {KEY} instead", protocol.name());
        return Err(SettingsError::invalid(PROTOCOL, problem));
    }
    Ok(Some(name.clone()))
}

fn reads_from_followers(values: &Values) -> Result<bool, SettingsError> {
    const KEY: &str = "replica.selector.class";
    match values.text(KEY).rsplit(['.', '$']).next().unwrap_or_default() {
        "" | "RackAwareReplicaSelector" => Ok(true),
        "LeaderSelector" => Ok(false),
        _ => Err(SettingsError::unsupported(
            KEY,
            "Java classes cannot be loaded; write RackAwareReplicaSelector or LeaderSelector",
        )),
    }
}
