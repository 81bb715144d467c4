//! The keys that limit how fast mirrors copy. The rate is the one node key that can change while the node runs.

use crate::key::{find, list_items};
use crate::spelling::nearest;
use crate::{ConfigSource, DescribedKey, KeyDef, NODE_KEYS, Properties, SettingsError, Synonym};

/// A key of nodes and of mirrors.
pub const THROTTLED_RATE: &str = "mirror.replication.throttled.rate";
/// A key of topics.
pub const THROTTLED_REPLICAS: &str = "mirror.replication.throttled.replicas";

/// The replicas of a topic that the rates apply to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ThrottledReplicas {
    All,
    /// By partition and broker.
    Listed(Vec<(i32, i32)>),
}

impl ThrottledReplicas {
    pub(crate) fn parse(text: &str) -> Self {
        let pair = |item: &str| {
            let (partition, broker) = item.split_once(':')?;
            Some((partition.parse().ok()?, broker.parse().ok()?))
        };
        if text == "*" { Self::All } else { Self::Listed(list_items(text).filter_map(pair).collect()) }
    }

    pub fn contains(&self, partition: i32, broker: i32) -> bool {
        match self {
            Self::All => true,
            Self::Listed(pairs) => pairs.contains(&(partition, broker)),
        }
    }
}

/// The row of a node key, if the key can change while the node runs.
pub fn dynamic_node_key(name: &str) -> Option<&'static KeyDef> {
    find(&NODE_KEYS, name).filter(|def| def.name == THROTTLED_RATE)
}

/// The key that can change which `name` may be a misspelling of.
pub fn nearest_dynamic_node_key(name: &str) -> Option<&'static str> {
    nearest(name, [THROTTLED_RATE].into_iter())
}

/// Checks the values of the keys that can change.
pub fn validate_dynamic_node_configs(configs: &Properties) -> Result<(), SettingsError> {
    configs
        .iter()
        .try_for_each(|(name, value)| dynamic_node_key(name).map_or(Ok(()), |def| def.validate(value)))
}

/// Lays stored configs over what [`describe_node`](crate::describe_node) gives. They then take precedence.
pub fn describe_dynamic(described: &mut Vec<DescribedKey>, configs: &Properties, source: ConfigSource) {
    for (def, value) in configs.iter().filter_map(|(name, value)| Some((dynamic_node_key(name)?, value))) {
        let value = def.understood(value);
        let mut synonyms = vec![Synonym { name: def.name, value: value.clone(), source }];
        synonyms.extend(described.extract_if(.., |key| key.def == def).flat_map(|key| key.synonyms));
        described.push(DescribedKey::new(def, value, synonyms));
    }
}
