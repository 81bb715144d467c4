//! Keys of TLS and SASL that nothing reads. One that shows a wrong belief about a listener is refused, and the others
//! are named in a notice, since the nodes of a cluster often share one file.

use super::keys::{LISTENER_KEYS, NODE_WIDE_KEYS};
use super::links::Link;
use super::listener::MECHANISMS;
use super::scope::{listener_prefix, mechanism_prefix};
use super::{JAAS, NodeSecurity};
use crate::key::find;
use crate::node::kafka_broker_keys;
use crate::node::listeners::Protocols;
use crate::security::SecurityProtocol;
use crate::security::sasl::{Mechanism, SASL_CLIENT_KEYS};
use crate::security::tls::TLS_KEYS;
use crate::spelling::{is_tls_or_sasl, names, nearest};
use crate::{Properties, SettingsError};

/// Whether this module answers for a key.
pub(in crate::node) fn is_security_key(key: &str) -> bool {
    let is_about_logins = key.contains("reauth") || key.contains("authentication");
    (is_tls_or_sasl(key) && !key.starts_with("zookeeper."))
        || (is_about_logins && key.starts_with("listener.name."))
}

const LISTENER_WIDE_KEYS: [&str; 3] =
    ["sasl.enabled.mechanisms", "sasl.server.max.receive.size", "connection.failed.authentication.delay.ms"];

pub(super) struct Readers<'a> {
    pub security: &'a NodeSecurity,
    pub links: Vec<Link>,
    pub protocols: &'a Protocols,
}

struct Key<'a> {
    listener: Option<&'a str>,
    mechanism: Option<Mechanism>,
    name: &'a str,
}

impl<'a> Readers<'a> {
    pub fn unread<'p>(&self, properties: &'p Properties) -> Result<Vec<&'p str>, SettingsError> {
        let mut unread = Vec::new();
        for (written, _) in
            properties.iter().filter(|(key, value)| is_security_key(key) && !value.trim().is_empty())
        {
            let Some(key) = self.split(written)? else { continue };
            self.check(&key).map_err(|problem| SettingsError::invalid(written, problem))?;
            if !self.is_read(&key) {
                unread.push(written.as_str());
            }
        }
        Ok(unread)
    }

    /// `None` for a key that is not about security after all, like `listener.name.ssl.max.connections`.
    fn split<'k>(&'k self, written: &'k str) -> Result<Option<Key<'k>>, SettingsError> {
        let mut key = Key { listener: None, mechanism: None, name: written };
        if written.starts_with("listener.name.") {
            let fitting = self.protocols.names().filter(|name| written.starts_with(&listener_prefix(name)));
            let listener = fitting.max_by_key(|name| name.len()).ok_or_else(|| {
                SettingsError::invalid(
                    written,
                    "no listener has this name; write one of listeners, in lower case",
                )
            })?;
            let rest = &written[listener_prefix(listener).len()..];
            let behind =
                |mechanism| Some((Some(mechanism), rest.strip_prefix(&mechanism_prefix(mechanism))?));
            let (mechanism, name) = MECHANISMS.into_iter().find_map(behind).unwrap_or((None, rest));
            key = Key { listener: Some(listener), mechanism, name };
        }
        let tables = [LISTENER_KEYS, NODE_WIDE_KEYS, TLS_KEYS, SASL_CLIENT_KEYS];
        let known = tables.into_iter().flat_map(names).chain(kafka_broker_keys());
        if !known.clone().any(|name| name == key.name) {
            return Err(SettingsError::UnknownKey {
                key: written.to_owned(),
                suggestion: nearest(key.name, known),
            });
        }
        Ok((is_tls_or_sasl(key.name) || find(LISTENER_KEYS, key.name).is_some()).then_some(key))
    }

    fn check(&self, key: &Key) -> Result<(), String> {
        let is_tls = key.name.starts_with("ssl.");
        let part = if is_tls { "TLS" } else { "SASL" };
        let is_plain = |protocol| protocol == SecurityProtocol::Plaintext;
        match key.listener.map(|listener| (listener, self.protocols.of_others(listener).unwrap_or_default()))
        {
            Some((listener, protocol))
                if !(if is_tls { protocol.uses_tls() } else { protocol.uses_sasl() }) =>
            {
                Err(format!(
                    "{listener} uses {}, which has no {part}; change it in listener.security.protocol.map, or remove the key",
                    protocol.name()
                ))
            }
            None if !self.protocols.is_any_own_secured()
                && self.links.iter().all(|link| is_plain(link.protocol)) =>
            {
                Err(format!(
                    "every listener is PLAINTEXT; give one a protocol with {part}, or remove the key"
                ))
            }
            _ if key.name == JAAS && key.mechanism.is_none() => {
                Err(format!("name its listener and its mechanism, as in listener.name.NAME.plain.{JAAS}"))
            }
            Some(_) if is_tls && key.mechanism.is_some() => {
                Err("TLS is the same for every mechanism; leave that out".into())
            }
            Some(_) if key.mechanism.is_some() && LISTENER_WIDE_KEYS.contains(&key.name) => {
                Err("it is the same for every mechanism; leave that out".into())
            }
            Some(_) if find(NODE_WIDE_KEYS, key.name).is_some() => {
                Err(format!("it is for the whole node; write {}", key.name))
            }
            _ => Ok(()),
        }
    }

    fn is_read(&self, key: &Key) -> bool {
        let is_meant = |listener: &str| key.listener.is_none_or(|named| named == listener);
        let is_about = |mechanism: Mechanism| {
            key.mechanism.is_none_or(|named| named == mechanism)
                && (mechanism == Mechanism::OAuthBearer || !key.name.starts_with("sasl.oauthbearer."))
        };
        let by_link = |link: &Link| {
            is_meant(&link.listener) && link.reads(key.name) && link.mechanism.is_none_or(is_about)
        };
        let mut meant =
            self.security.listeners.iter().filter(|(name, _)| is_meant(name)).map(|(_, listener)| listener);
        let by_listener = meant.any(|listener| match key.name {
            "ssl.client.auth" if key.listener.is_some() => listener.tls.is_some(),
            "ssl.client.auth" | "ssl.principal.mapping.rules" => {
                listener.tls.is_some() && listener.sasl.is_none()
            }
            name if find(TLS_KEYS, name).is_some() => listener.tls.is_some(),
            name => {
                let mut offers = listener.sasl.iter().flat_map(|sasl| &sasl.offers);
                find(LISTENER_KEYS, name).is_some() && offers.any(|offer| is_about(offer.mechanism))
            }
        });
        by_listener || self.links.iter().any(by_link) || find(NODE_WIDE_KEYS, key.name).is_some()
    }
}
