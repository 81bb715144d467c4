//! How to reach a Kafka cluster: a mirror's source, or the cluster that a command talks to.

use std::time::Duration;

use crate::Kind::{Int, List, Long, String as Text};
use crate::Validator::{Any, AtLeast, OneOf};
use crate::key::{find, joined, key, optional};
use crate::security::sasl::SASL_CLIENT_KEYS;
use crate::security::tls::TLS_KEYS;
use crate::security::{ClientSecurity, SecurityProtocol};
use crate::spelling::{Unused, is_tls_or_sasl, names, nearest};
use crate::values::Values;
use crate::{Address, KeyDef, MIRROR_KEYS, Properties, SettingsError, parse_addresses_for};

/// The request header gives the client ID a length of 16 bits.
const MAX_CLIENT_ID_BYTES: usize = i16::MAX as usize;

/// The keys of a connection.
pub static CLIENT_KEYS: &[KeyDef] =
    &joined::<{ OWN_KEYS.len() + TLS_KEYS.len() + SASL_CLIENT_KEYS.len() }>(&[
        OWN_KEYS,
        TLS_KEYS,
        SASL_CLIENT_KEYS,
    ]);

#[rustfmt::skip]
const OWN_KEYS: &[KeyDef] = &[
    optional("bootstrap.servers", List, Any, "Addresses of the cluster, as `HOST:PORT`. A mirror needs it."),
    optional("client.id", Text, Any, "The name under which the cluster's logs and quotas see the requests."),
    key("request.timeout.ms", Int, "30000", AtLeast(1), "How long to wait for a reply."),
    key("socket.connection.setup.timeout.ms", Long, "10000", AtLeast(1), "How long to wait for a connection."),
    key("socket.receive.buffer.bytes", Int, "-1", AtLeast(-1), "The socket's receive buffer; -1 leaves it to the system."),
    optional("receive.buffer.bytes", Int, AtLeast(-1), "Counts when `socket.receive.buffer.bytes` is not set."),
    key("security.protocol", Text, "PLAINTEXT", OneOf(SecurityProtocol::NAMES), "Whether to use TLS (`SSL`), a SASL login, or both."),
];

/// The keys of Kafka 4.4's Java clients, and a few more that client files commonly hold.
pub(crate) fn kafka_client_keys() -> impl Iterator<Item = &'static str> + Clone {
    include_str!("kafka_client_keys.txt").split_whitespace()
}

/// The settings of a connection to a cluster.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClientSettings {
    /// Empty when the properties name no address.
    pub bootstrap: Vec<Address>,
    pub client_id: Option<String>,
    pub request_timeout: Duration,
    pub connect_timeout: Duration,
    /// `None` leaves the size to the system, which then tunes it by itself.
    pub receive_buffer_bytes: Option<u32>,
    pub security: ClientSecurity,
    /// Lines to show the user about keys that have no effect.
    pub notices: Vec<String>,
}

impl Default for ClientSettings {
    fn default() -> Self {
        Self::parse(&Properties::new()).expect("the defaults in the table are valid")
    }
}

impl ClientSettings {
    /// Reads Kafka client properties.
    pub fn parse(properties: &Properties) -> Result<Self, SettingsError> {
        Self::parse_beside(properties, &[])
    }

    /// Whether connections made with `other` would be the same.
    pub fn connects_like(&self, other: &Self) -> bool {
        let Self {
            bootstrap,
            client_id,
            request_timeout,
            connect_timeout,
            receive_buffer_bytes,
            security,
            notices: _,
        } = self;
        (bootstrap, client_id, security) == (&other.bootstrap, &other.client_id, &other.security)
            && (*request_timeout, *connect_timeout) == (other.request_timeout, other.connect_timeout)
            && *receive_buffer_bytes == other.receive_buffer_bytes
    }

    /// Reads properties that also hold the keys of `others`, which the caller reads.
    pub(crate) fn parse_beside(
        properties: &Properties,
        others: &'static [KeyDef],
    ) -> Result<Self, SettingsError> {
        // A misspelt key explains more than what follows from its absence.
        let mut unused = unused_keys(properties, others)?;
        let security = ClientSecurity::parse(properties)?;
        let known = properties.keys().filter(|key| find(CLIENT_KEYS, key).is_some());
        unused.kafka.extend(known.filter(|key| security.leaves_out(key)).map(String::as_str));
        unused.kafka.sort();
        let values = Values::checked(OWN_KEYS, properties)?;
        let bootstrap = match values.text("bootstrap.servers") {
            "" => Vec::new(),
            list => parse_addresses_for(list, security.protocol())
                .map_err(|error| SettingsError::invalid("bootstrap.servers", error))?,
        };
        if values.text("client.id").len() > MAX_CLIENT_ID_BYTES {
            return Err(SettingsError::invalid(
                "client.id",
                format!("use at most {MAX_CLIENT_ID_BYTES} bytes"),
            ));
        }
        let buffer_key = ["socket.receive.buffer.bytes", "receive.buffer.bytes"]
            .into_iter()
            .find(|key| properties.contains_key(*key));
        let buffer_bytes = buffer_key.map(|key| values.get::<i32>(key)).transpose()?;
        Ok(Self {
            bootstrap,
            client_id: values.optional("client.id")?,
            request_timeout: values.millis("request.timeout.ms")?,
            connect_timeout: values.millis("socket.connection.setup.timeout.ms")?,
            receive_buffer_bytes: buffer_bytes.filter(|bytes| *bytes > 0).map(i32::unsigned_abs),
            security,
            notices: unused.notices(),
        })
    }
}

fn unused_keys<'a>(
    properties: &'a Properties,
    others: &'static [KeyDef],
) -> Result<Unused<'a>, SettingsError> {
    let known = names(CLIENT_KEYS).chain(names(MIRROR_KEYS)).chain(kafka_client_keys());
    let is_plaintext = properties
        .get("security.protocol")
        .is_some_and(|name| name.parse() == Ok(SecurityProtocol::Plaintext));
    let mut unused = Unused::default();
    for key in properties.keys().filter(|key| find(CLIENT_KEYS, key).or(find(others, key)).is_none()) {
        // Kafka's tools need these for the placeholders that always work here.
        let is_built_in = |name: &str| ["env", "file"].contains(&name.trim());
        if (key == "config.providers" && properties[key].split(',').all(is_built_in))
            || key
                .strip_prefix("config.providers.")
                .and_then(|rest| rest.strip_suffix(".class"))
                .is_some_and(is_built_in)
        {
            continue;
        }
        // Java and librdkafka have more such keys than any list here. One that is near a known one is a mistake.
        let is_leftover = is_tls_or_sasl(key) && (is_plaintext || nearest(key, known.clone()).is_none());
        if known.clone().any(|name| name == key) || is_leftover || key.starts_with("config.providers.") {
            unused.kafka.push(key);
        } else {
            // Drafts of the KIP put `mirror.` before the filters. Ignoring one would copy the wrong topics.
            unused.add_unknown(key, nearest(key.strip_prefix("mirror.").unwrap_or(key), known.clone()))?;
        }
    }
    Ok(unused)
}
