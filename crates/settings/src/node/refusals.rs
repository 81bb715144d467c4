//! Settings that a node cannot honour and must not ignore.

use super::Listener;
use crate::error::quoted;
use crate::key::list_items;
use crate::spelling::{is_tls_or_sasl, normalised};
use crate::values::Values;
use crate::{Address, Properties, SettingsError, parse_address_list};

const ACCESS_CONTROL_KEYS: &[&str] = &[
    "allow.everyone.if.no.acl.found",
    "alter.config.policy.class.name",
    "authorizer.class.name",
    "create.topic.policy.class.name",
    "delegation.token.master.key",
    "delegation.token.secret.key",
    "principal.builder.class",
    "security.inter.broker.protocol",
    "security.providers",
    "super.users",
];

pub(super) fn refuse_security(properties: &Properties) -> Result<(), SettingsError> {
    for (key, value) in properties {
        let name = normalised(key);
        let is_security =
            is_tls_or_sasl(key) || ACCESS_CONTROL_KEYS.iter().any(|known| name.ends_with(known));
        let is_off = match (name.as_str(), value.trim().to_ascii_lowercase().as_str()) {
            (_, "") | ("security.inter.broker.protocol", "plaintext") => true,
            (name, value) => (name, value) == ("allow.everyone.if.no.acl.found", "true"),
        };
        if is_security && !is_off {
            return Err(SettingsError::unsupported(
                key,
                "TLS, SASL and access control are not supported yet; remove the setting to run without them",
            ));
        }
    }
    Ok(())
}

/// Starting alone with the file of a larger cluster would found a second cluster.
pub(super) fn refuse_other_nodes(
    values: &Values,
    node_id: i32,
    controllers: &[Listener],
) -> Result<(), SettingsError> {
    const VOTERS: &str = "controller.quorum.voters";
    const SERVERS: &str = "controller.quorum.bootstrap.servers";
    let alone = |key: &str, fix: &str| {
        Err(SettingsError::unsupported(
            key,
            format!("clusters of several nodes are not supported yet; {fix}"),
        ))
    };
    let roles = values.text("process.roles").to_ascii_lowercase();
    if roles.contains("broker") != roles.contains("controller") {
        return alone("process.roles", "write broker,controller");
    }
    for voter in list_items(values.text(VOTERS)) {
        let id = voter.split_once('@').filter(|(_, address)| address.parse::<Address>().is_ok());
        match id.and_then(|(id, _)| id.trim().parse::<i32>().ok()) {
            Some(id) if id == node_id => {}
            Some(id) => {
                return alone(VOTERS, &format!("it names node {id}, so list only this node ({node_id})"));
            }
            None => {
                return Err(SettingsError::invalid(
                    VOTERS,
                    format!("{} is not a voter; write ID@HOST:PORT", quoted(voter)),
                ));
            }
        }
    }
    if values.text(SERVERS).is_empty() {
        return Ok(());
    }
    let own = controllers.iter().flat_map(|listener| listener.advertised.iter().chain([&listener.bind]));
    match parse_address_list(values.text(SERVERS))
        .map_err(|error| SettingsError::invalid(SERVERS, error))?
        .as_slice()
    {
        // Host names cannot be compared without resolving them, so the port decides.
        [server] if own.into_iter().any(|address| address.port == server.port) => Ok(()),
        _ => alone(SERVERS, "list only this node's controller listener"),
    }
}
