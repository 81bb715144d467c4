//! How a node connects to the others. As in Kafka, it uses the stores and the login of its listener of the same name.

use super::listener::mechanism;
use super::scope::Scope;
use crate::key::find;
use crate::key::list_items;
use crate::node::ClusterSettings;
use crate::node::listeners::Listeners;
use crate::security::SecurityProtocol;
use crate::security::sasl::{Mechanism, SASL_CLIENT_KEYS};
use crate::security::tls::TLS_KEYS;
use crate::values::Values;
use crate::{ClientSettings, Properties, SettingsError};

/// A listener of the other nodes.
#[derive(Clone)]
pub(super) struct Link {
    pub listener: String,
    pub protocol: SecurityProtocol,
    pub mechanism: Option<Mechanism>,
}

impl Link {
    /// `None` if the node has no others, or names no such listener.
    pub fn to_voters(
        values: &Values,
        listeners: &Listeners,
        cluster: &ClusterSettings,
    ) -> Result<Option<Self>, SettingsError> {
        let name = list_items(values.text("controller.listener.names")).next();
        let link = |name| Self::new(values, listeners, name, "sasl.mechanism.controller.protocol");
        name.filter(|_| !cluster.voters.is_empty()).map(link).transpose()
    }

    /// A node that only votes needs it too, as it sends the metadata to the brokers.
    pub fn to_brokers(
        values: &Values,
        listeners: &Listeners,
        cluster: &ClusterSettings,
    ) -> Result<Option<Self>, SettingsError> {
        let named = ["inter.broker.listener.name", "security.inter.broker.protocol"]
            .into_iter()
            .find(|key| values.is_set(key) && !values.text(key).is_empty());
        let name = cluster.inter_broker_listener.as_deref().or(named.map(|key| values.text(key)));
        let link = |name| Self::new(values, listeners, name, "sasl.mechanism.inter.broker.protocol");
        name.filter(|_| !cluster.voters.is_empty()).map(link).transpose()
    }

    fn new(values: &Values, listeners: &Listeners, name: &str, key: &str) -> Result<Self, SettingsError> {
        let listener = name.to_ascii_uppercase();
        let protocol = listeners.protocols.of_others(&listener)?;
        let mechanism = protocol.uses_sasl().then(|| mechanism(key, values.text(key))).transpose()?;
        Ok(Self { listener, protocol, mechanism })
    }

    pub fn client_settings(&self, properties: &Properties) -> Result<ClientSettings, SettingsError> {
        let scope = Scope::new(properties, &self.listener, self.mechanism);
        let mut client = scope.properties.clone();
        client.retain(|key, _| self.reads(key));
        client.insert("security.protocol".to_owned(), self.protocol.name().to_owned());
        client.extend(
            self.mechanism.map(|mechanism| ("sasl.mechanism".to_owned(), mechanism.name().to_owned())),
        );
        scope.read(|_| ClientSettings::parse(&client))
    }

    pub fn reads(&self, key: &str) -> bool {
        let is_for_tokens = key.starts_with("sasl.login.") || key.starts_with("sasl.oauthbearer.");
        match self.mechanism {
            _ if find(TLS_KEYS, key).is_some() => self.protocol.uses_tls(),
            // The validator that a broker's file names is the listener's.
            Some(Mechanism::OAuthBearer) if is_for_tokens && !key.ends_with("validator.class") => {
                find(SASL_CLIENT_KEYS, key).is_some() || key.starts_with("sasl.oauthbearer.assertion.")
            }
            Some(_) => key == super::JAAS,
            None => false,
        }
    }
}
