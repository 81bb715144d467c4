//! Properties files and the settings of nodes, topics and mirrors.
//!
//! Every key is one row of a table ([`NODE_KEYS`], [`TOPIC_KEYS`], [`CLIENT_KEYS`], [`MIRROR_KEYS`]).
//! Validation, defaults, DescribeConfigs, spelling suggestions and the reference page all read those rows.

mod acl_rules;
mod address;
mod client;
mod describe;
mod duration;
mod error;
mod group;
mod key;
mod mirror;
mod names;
mod node;
pub mod parts;
mod patterns;
pub mod properties;
mod reference;
pub mod security;
mod spelling;
pub mod throttle;
mod topic;
mod values;

pub use acl_rules::AclRules;
pub use address::{Address, parse_address_list, parse_addresses_for};
pub use client::{CLIENT_KEYS, ClientSettings};
pub use describe::{ConfigSource, DescribedKey, Synonym};
pub use duration::{parse_duration, span};
pub use error::SettingsError;
pub use group::{GROUP_CONFIG_KEYS, describe_group, validate_group_configs};
pub use key::{KeyDef, Kind, Validator, is_secret};
pub use mirror::{MIRROR_KEYS, MirrorSettings, StartFrom, describe_mirror, is_same_mirror_value};
pub use names::validate_name;
pub use node::{
    AccessSettings, CleanerSettings, ClusterSettings, GroupSettings, KeyPlace, KeySource, Listener,
    ListenerSasl, ListenerSecurity, ListenerTls, MEMORY_LIMIT, NODE_KEYS, NodeSecurity, NodeSettings, Offer,
    PrincipalRules, ServeOverrides, ShareReset, ShareSettings, SingleReplicaSync, TokenRules,
    TransactionSettings, describe_node, parse_voter,
};
pub use patterns::{Patterns, split_list};
pub use properties::{parse_assignment, read_properties};
pub use reference::reference_tables;
pub use spelling::counted;
pub use spelling::suggest;
pub use topic::{
    Compression, TOPIC_KEYS, TopicSettings, decides_which_data_lives, describe_topic,
    is_storable_topic_config, validate_topic_configs,
};

/// Keys and their values as text, in key order.
pub type Properties = std::collections::BTreeMap<String, String>;
