//! The entries of a DescribeConfigs reply.

use crate::key::find;
use crate::{KeyDef, NODE_KEYS, Properties};

/// Where a value comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ConfigSource {
    /// Set on the topic or mirror itself.
    Topic = 1,
    DynamicBroker = 2,
    /// Set for all brokers while they run.
    DynamicDefaultBroker = 3,
    StaticBroker = 4,
    Default = 5,
    Group = 8,
}

impl ConfigSource {
    /// The `config_source` of a DescribeConfigs reply.
    pub fn code(self) -> i8 {
        self as i8
    }
}

/// One of the places that give a key a value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Synonym {
    pub name: &'static str,
    pub value: Option<String>,
    pub source: ConfigSource,
}

/// A key with the value in force, which is `None` when it is unset or sensitive.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DescribedKey {
    pub def: &'static KeyDef,
    pub value: Option<String>,
    pub source: ConfigSource,
    /// In order of precedence.
    pub synonyms: Vec<Synonym>,
}

impl DescribedKey {
    pub(crate) fn new(def: &'static KeyDef, value: Option<String>, mut synonyms: Vec<Synonym>) -> Self {
        if def.sensitive {
            synonyms.iter_mut().for_each(|synonym| synonym.value = None);
        }
        let source = synonyms.first().map_or(ConfigSource::Default, |synonym| synonym.source);
        Self { def, value: value.filter(|_| !def.sensitive), source, synonyms }
    }
}

/// The synonyms of the node key `name`, given every spelling of its setting in order of precedence.
///
/// Kafka's list starts at the first entry of that very name. So a topic that inherits `log.retention.hours`
/// shows the value, yet no synonym and the default as its source.
pub(crate) fn node_synonyms(name: &str, spellings: &[&'static str], node: &Properties) -> Vec<Synonym> {
    let given = spellings.iter().map(|&name| (name, node.get(name).cloned(), ConfigSource::StaticBroker));
    let defaults = spellings.iter().map(|&name| {
        (name, find(&NODE_KEYS, name).and_then(|def| def.default).map(str::to_owned), ConfigSource::Default)
    });
    given
        .chain(defaults)
        .filter(|(_, value, _)| value.is_some())
        .map(|(name, value, source)| Synonym { name, value, source })
        .skip_while(|synonym| synonym.name != name)
        .collect()
}
