//! `listeners` and the keys that qualify it.

use crate::error::quoted;
use crate::key::list_items;
use crate::names::is_name_char;
use crate::security::SecurityProtocol;
use crate::values::Values;
use crate::{Address, SettingsError};

const ADVERTISED: &str = "advertised.listeners";
const PROTOCOL_MAP: &str = "listener.security.protocol.map";

/// Where a listener is. What it asks of clients is in [`super::NodeSecurity`].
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
    pub protocols: Protocols,
}

pub(super) fn is_controller(name: &str, controller_names: &str) -> bool {
    list_items(controller_names).any(|controller| controller.eq_ignore_ascii_case(name))
}

pub(super) fn parse(values: &Values) -> Result<Listeners, SettingsError> {
    let controller_names = values.text("controller.listener.names");
    let mut all: Vec<Listener> = Vec::new();
    for (name, text) in named_addresses(values, "listeners")? {
        let bind = Address::parse_bind(text).map_err(|error| SettingsError::invalid("listeners", error))?;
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
    let protocols = Protocols::new(values, &all);
    all.iter().try_for_each(|listener| protocols.of(&listener.name).map(drop))?;
    let (controllers, clients): (Vec<_>, Vec<_>) =
        all.into_iter().partition(|listener| is_controller(&listener.name, controller_names));
    Ok(Listeners { clients, controllers, protocols })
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

/// Which protocol each listener's name stands for.
pub(super) struct Protocols {
    /// In upper case, as are the names below. The protocols stay text, so that an unused entry is no error.
    mapped: Vec<(String, String)>,
    own: Vec<String>,
    controllers: Vec<String>,
}

impl Protocols {
    fn new(values: &Values, own: &[Listener]) -> Self {
        let upper = |text: &str| text.trim().to_ascii_uppercase();
        let pairs = list_items(values.text(PROTOCOL_MAP)).filter_map(|item| item.split_once(':'));
        Self {
            mapped: pairs.map(|(name, protocol)| (upper(name), upper(protocol))).collect(),
            own: own.iter().map(|listener| listener.name.clone()).collect(),
            controllers: list_items(values.text("controller.listener.names")).map(upper).collect(),
        }
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        let given = self.mapped.iter().map(|(name, _)| name).chain(&self.own).chain(&self.controllers);
        given.map(String::as_str).chain(SecurityProtocol::NAMES.iter().copied())
    }

    pub fn of(&self, name: &str) -> Result<SecurityProtocol, SettingsError> {
        // As in Kafka, a controller listener needs no entry while there is no map and nothing is secured.
        let is_implied = self.mapped.is_empty() && self.controllers.iter().any(|other| other == name);
        self.stated_or_plaintext(name, is_implied)
    }

    /// For a listener that only other nodes may have.
    pub fn of_others(&self, name: &str) -> Result<SecurityProtocol, SettingsError> {
        self.stated_or_plaintext(name, true)
    }

    pub fn is_any_own_secured(&self) -> bool {
        self.own
            .iter()
            .flat_map(|name| self.stated(name))
            .any(|protocol| protocol.contains("SSL") || protocol.contains("SASL"))
    }

    fn stated_or_plaintext(&self, name: &str, is_implied: bool) -> Result<SecurityProtocol, SettingsError> {
        let problem = match self.stated(name)[..] {
            [] if is_implied && !self.is_any_own_secured() => return Ok(SecurityProtocol::Plaintext),
            [] => format!(
                "{name} has no known protocol; write {name}:PLAINTEXT, or SSL, SASL_PLAINTEXT or SASL_SSL, and put \
                 a controller's listener in controller.listener.names"
            ),
            [protocol] => {
                return protocol.parse().map_err(|error| SettingsError::invalid(PROTOCOL_MAP, error));
            }
            _ => format!("it gives {name} two protocols; keep one"),
        };
        Err(SettingsError::invalid(PROTOCOL_MAP, problem))
    }

    /// By the map, or else by a name that is a protocol's.
    fn stated(&self, name: &str) -> Vec<&str> {
        let entries = self.mapped.iter().filter(|(other, _)| other == name);
        let mut stated: Vec<&str> = entries.map(|(_, protocol)| protocol.as_str()).collect();
        stated.dedup();
        if stated.is_empty() {
            stated.extend(SecurityProtocol::NAMES.iter().filter(|protocol| **protocol == name));
        }
        stated
    }
}
