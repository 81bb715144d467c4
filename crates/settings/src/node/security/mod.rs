//! How a node's listeners, and its connections to the other nodes, are secured.

mod keys;
mod leftovers;
mod links;
mod listener;
mod principals;
mod scope;
mod tokens;

use std::collections::BTreeMap;
use std::time::Duration;

pub(super) use keys::{LISTENER_KEYS, NODE_WIDE_KEYS};
pub(super) use leftovers::is_security_key;
pub use listener::{ListenerSasl, ListenerSecurity, ListenerTls, Offer};
pub use principals::PrincipalRules;
pub use tokens::{KeyPlace, KeySource, TokenRules};

use self::leftovers::Readers;
use self::links::Link;
use super::listeners::Listeners;
use super::{ClusterSettings, Listener};
use crate::error::printable;
use crate::security::Secret;
use crate::values::Values;
use crate::{ClientSettings, Properties, SettingsError};

const JAAS: &str = "sasl.jaas.config";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeSecurity {
    /// By name, for each listener that the node opens.
    pub listeners: BTreeMap<String, ListenerSecurity>,
    /// For the controller listeners of the voters.
    pub to_voters: ClientSettings,
    /// For the listener on which brokers reach each other.
    pub to_brokers: ClientSettings,
    pub authentication_timeout: Duration,
    /// A SCRAM user and its password, for a cluster that has none.
    pub first_user: Option<(String, Secret)>,
}

impl NodeSecurity {
    pub(super) fn parse(
        properties: &Properties,
        values: &Values,
        listeners: &Listeners,
        opened: &[Listener],
        cluster: &ClusterSettings,
        notices: &mut Vec<String>,
    ) -> Result<Self, SettingsError> {
        let to_voters = Link::to_voters(values, listeners, cluster)?;
        let to_brokers = Link::to_brokers(values, listeners, cluster)?.or(to_voters.clone());
        let links: Vec<Link> = to_voters.iter().chain(&to_brokers).cloned().collect();
        let listener = |Listener { name, .. }: &Listener| {
            let own_mechanism =
                links.iter().find(|link| link.listener == *name).and_then(|link| link.mechanism);
            let protocol = listeners.protocols.of(name)?;
            Ok((name.clone(), ListenerSecurity::parse(properties, name, protocol, own_mechanism)?))
        };
        let client = |link: Option<Link>| {
            link.map_or(Ok(ClientSettings::default()), |link| link.client_settings(properties))
        };
        let security = Self {
            listeners: opened.iter().map(listener).collect::<Result<_, SettingsError>>()?,
            to_voters: client(to_voters)?,
            to_brokers: client(to_brokers)?,
            authentication_timeout: values.millis("connection.authentication.timeout.ms")?,
            first_user: first_user(values)?,
        };
        notices.extend(security.open_back_doors(&links));
        let unread =
            Readers { security: &security, links, protocols: &listeners.protocols }.unread(properties)?;
        if !unread.is_empty() {
            let keys = unread.into_iter().map(printable).collect::<Vec<_>>().join(", ");
            notices.push(format!(
                "no listener or connection of this node reads these security settings: {keys}"
            ));
        }
        Ok(security)
    }

    /// Whoever may speak as a node can do anything, whatever the other listeners ask for.
    fn open_back_doors(&self, links: &[Link]) -> Vec<String> {
        let is_guarded = self.listeners.values().any(ListenerSecurity::authenticates);
        let for_nodes =
            self.listeners.iter().filter(|(name, _)| links.iter().any(|link| link.listener == **name));
        let open = for_nodes.filter(|(_, listener)| is_guarded && !listener.authenticates());
        open.map(|(name, _)| {
            format!(
                "the nodes talk on listener {name}, which lets anyone in; give it SASL or ssl.client.auth=required, \
                 or let only the nodes reach it"
            )
        })
        .collect()
    }
}

fn first_user(values: &Values) -> Result<Option<(String, Secret)>, SettingsError> {
    const USER: &str = "sasl.scram.first.user";
    const PASSWORD: &str = "sasl.scram.first.password";
    match (values.text(USER), values.text(PASSWORD)) {
        ("", "") => Ok(None),
        ("", _) => Err(SettingsError::invalid(USER, format!("{PASSWORD} is set; name its user"))),
        (_, "") => Err(SettingsError::invalid(PASSWORD, "give the first user a password, as in ${env:NAME}")),
        (user, password) => Ok(Some((user.to_owned(), Secret::new(password)))),
    }
}
