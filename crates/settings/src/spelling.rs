//! Keys that no table has: Kafka's own, misspelt ones and foreign ones.

use crate::client::kafka_client_keys;
use crate::error::printable;
use crate::names::is_name_char;
use crate::node::kafka_broker_keys;
use crate::{CLIENT_KEYS, KeyDef, MIRROR_KEYS, NODE_KEYS, SettingsError, TOPIC_KEYS};

/// Longer than any key, and so not worth comparing.
const MAX_KEY_BYTES: usize = 128;

/// The key of a node, topic, mirror or client that `key` is probably a misspelling of.
pub fn suggest(key: &str) -> Option<&'static str> {
    let ours = [NODE_KEYS.as_slice(), TOPIC_KEYS, MIRROR_KEYS, CLIENT_KEYS].into_iter().flat_map(names);
    nearest(key, ours.chain(kafka_broker_keys()).chain(kafka_client_keys()))
}

pub(crate) fn names(table: &'static [KeyDef]) -> impl Iterator<Item = &'static str> + Clone {
    table.iter().map(|def| def.name)
}

pub(crate) fn normalised(key: &str) -> String {
    key.trim().to_ascii_lowercase().replace(['_', '-'], ".")
}

/// `1 topic`, `2 topics`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Of equally near candidates, the first wins.
pub(crate) fn nearest(key: &str, candidates: impl Iterator<Item = &'static str>) -> Option<&'static str> {
    if key.len() > MAX_KEY_BYTES {
        return None;
    }
    let key = normalised(key);
    let max_edits = if key.len() < 10 { 1 } else { 2 };
    candidates
        .filter(|candidate| candidate.len().abs_diff(key.chars().count()) <= max_edits)
        .map(|candidate| (strsim::osa_distance(&key, candidate), candidate))
        .filter(|(edits, _)| *edits <= max_edits)
        .min_by_key(|(edits, _)| *edits)
        .map(|(_, candidate)| candidate)
}

/// Whether a key configures TLS or SASL, also behind a prefix such as `listener.name.internal.`.
pub(crate) fn is_tls_or_sasl(key: &str) -> bool {
    normalised(key).split('.').any(|word| matches!(word, "ssl" | "sasl"))
}

/// Collects the keys that have no effect, to report them in few lines.
#[derive(Default)]
pub(crate) struct Unused<'a> {
    pub kafka: Vec<&'a str>,
    foreign: Vec<&'a str>,
}

impl<'a> Unused<'a> {
    /// A key that is near a known one is a mistake. Any other belongs to some other program.
    pub fn add_unknown(
        &mut self,
        key: &'a str,
        suggestion: Option<&'static str>,
    ) -> Result<(), SettingsError> {
        if suggestion.is_some() {
            return Err(SettingsError::UnknownKey { key: key.to_owned(), suggestion });
        }
        // A stray line, such as a piece of a private key, also reads as a key. It must not be shown.
        let looks_like_a_key = key.contains('.') && key.chars().all(is_name_char);
        self.foreign.push(if looks_like_a_key { key } else { "(a line that is not a setting)" });
        Ok(())
    }

    pub fn notices(self) -> Vec<String> {
        [
            ("these Kafka settings have no effect here", self.kafka),
            ("these unknown keys are ignored", self.foreign),
        ]
        .into_iter()
        .filter(|(_, keys)| !keys.is_empty())
        .map(|(what, keys)| {
            format!("{what}: {}", keys.into_iter().map(printable).collect::<Vec<_>>().join(", "))
        })
        .collect()
    }
}
