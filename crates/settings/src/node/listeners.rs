//! `listeners` and the keys that qualify it.

use crate::error::quoted;
use crate::key::list_items;
use crate::names::is_name_char;
use crate::values::Values;
use crate::{Address, SettingsError};

const ADVERTISED: &str = "advertised.listeners";
const PROTOCOL_MAP: &str = "listener.security.protocol.map";

/// A plaintext listener.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Listener {
    /// In upper case.
    pub name: String,
    /// An empty host reads as `0.0.0.0`.
    pub bind: Address,
    /// `None` stands for the bound address, or the host name for a wildcard. Port 0 is the bound port.
    pub advertised: Option<Address>,
}

pub(super) struct Listeners {
    pub clients: Vec<Listener>,
    pub controllers: Vec<Listener>,
}

pub(super) fn is_controller(name: &str, controller_names: &str) -> bool {
    list_items(controller_names).any(|controller| controller.eq_ignore_ascii_case(name))
}

pub(super) fn parse(values: &Values) -> Result<Listeners, SettingsError> {
    let controller_names = values.text("controller.listener.names");
    let mut all: Vec<Listener> = Vec::new();
    for (name, text) in named_addresses(values, "listeners")? {
        let bind = Address::parse_bind(text).map_err(|error| SettingsError::invalid("listeners", error))?;
        require_plaintext(&name, values.text(PROTOCOL_MAP), is_controller(&name, controller_names))?;
        if bind.port != 0 && all.iter().any(|other| other.bind == bind) {
            return Err(SettingsError::invalid(
                "listeners",
                format!("{bind} is used twice; change one port"),
            ));
        }
        all.push(Listener { name, bind, advertised: None });
    }
    for (name, text) in named_addresses(values, ADVERTISED)? {
        match all.iter_mut().find(|listener| listener.name == name) {
            Some(listener) => listener.advertised = advertised_address(text, &listener.bind)?,
            None => {
                return Err(SettingsError::invalid(
                    ADVERTISED,
                    format!("{name} is not in listeners; add it there"),
                ));
            }
        }
    }
    let (controllers, clients): (Vec<_>, Vec<_>) =
        all.into_iter().partition(|listener| is_controller(&listener.name, controller_names));
    Ok(Listeners { clients, controllers })
}

fn named_addresses<'a>(values: &Values<'a>, key: &str) -> Result<Vec<(String, &'a str)>, SettingsError> {
    let mut named: Vec<(String, &str)> = Vec::new();
    for item in list_items(values.text(key)) {
        let parts =
            item.split_once("://").filter(|(name, _)| !name.is_empty() && name.chars().all(is_name_char));
        let Some((name, address)) = parts else {
            let problem = format!(
                "{} is not a listener; write NAME://HOST:PORT, as in PLAINTEXT://:9092",
                quoted(item)
            );
            return Err(SettingsError::invalid(key, problem));
        };
        let name = name.to_ascii_uppercase();
        if named.iter().any(|(other, _)| *other == name) {
            return Err(SettingsError::invalid(
                key,
                format!("{name} is named twice; give each listener its own name"),
            ));
        }
        named.push((name, address));
    }
    Ok(named)
}

fn advertised_address(text: &str, bind: &Address) -> Result<Option<Address>, SettingsError> {
    let address = Address::parse_bind(text).map_err(|error| SettingsError::invalid(ADVERTISED, error))?;
    if !address.is_wildcard() {
        Ok(Some(address))
    } else if text.starts_with(':') && address.port == bind.port {
        Ok(None)
    } else {
        let problem =
            format!("clients cannot connect to {}; give this machine's name or address", quoted(text));
        Err(SettingsError::invalid(ADVERTISED, problem))
    }
}

fn require_plaintext(name: &str, protocol_map: &str, is_controller: bool) -> Result<(), SettingsError> {
    let is_secure = |protocol: &str| matches!(protocol, "SSL" | "SASL_SSL" | "SASL_PLAINTEXT");
    let protocol_map = protocol_map.to_ascii_uppercase();
    let mut mapped = list_items(&protocol_map)
        .filter_map(|item| item.split_once(':'))
        .filter_map(|(listener, protocol)| (listener.trim() == name).then_some(protocol.trim()));
    // As in Kafka, a controller listener needs no entry while there is no map.
    let unmapped =
        if is_controller && protocol_map.is_empty() && !is_secure(name) { "PLAINTEXT" } else { name };
    match mapped.clone().find(|protocol| is_secure(protocol)).or(mapped.next()).unwrap_or(unmapped) {
        "PLAINTEXT" => Ok(()),
        protocol if is_secure(protocol) => Err(SettingsError::unsupported(
            "listeners",
            format!(
                "{name} uses {protocol}, but TLS and SASL are not supported yet; use PLAINTEXT on a trusted network"
            ),
        )),
        _ => Err(SettingsError::invalid(
            PROTOCOL_MAP,
            format!(
                "{name} has no known protocol; write {name}:PLAINTEXT, and put a controller's listener in controller.listener.names"
            ),
        )),
    }
}
