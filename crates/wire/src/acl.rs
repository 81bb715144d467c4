//! An ACL, the codes in it, and Odraz's own call that lists ACLs with where they came from.

use std::fmt;
use std::str::FromStr;

use crate::messages::create_acls::AclCreation;
use crate::messages::delete_acls::DeleteAclsFilter;
use crate::prelude::*;
use crate::{DecodeError, Decoder, Encoder, Wire};

/// The name of every resource, and every host.
pub const WILDCARD: &str = "*";
pub const EVERY_USER: &str = "User:*";
/// The one name that a cluster has in an ACL.
pub const CLUSTER_NAME: &str = "kafka-cluster";

/// Defines a set of Kafka's codes. One that a later Kafka adds is kept as its number.
macro_rules! codes {
    ($name:ident $noun:literal { $($constant:ident = $code:literal $text:literal,)* }) => {
        #[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
        pub struct $name(pub i8);

        impl $name {
            /// Only for filters.
            pub const ANY: Self = Self(1);
            $(pub const $constant: Self = Self($code);)*
            pub const KNOWN: &[Self] = &[$(Self::$constant),*];

            pub fn is_known(self) -> bool {
                Self::KNOWN.contains(&self)
            }

            /// Whether this value, as part of a filter, lets `other` through.
            pub fn selects(self, other: Self) -> bool {
                self == Self::ANY || self == other
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                match self.0 {
                    1 => formatter.write_str("ANY"),
                    $($code => formatter.write_str($text),)*
                    other => write!(formatter, "{other}"),
                }
            }
        }

        /// Takes `DESCRIBE_CONFIGS`, `DescribeConfigs` and `describe-configs` alike.
        impl FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                let bare = |text: &str| text.trim().replace(['_', '-'], "").to_ascii_uppercase();
                let mut all = Self::KNOWN.iter().chain([&Self::ANY]);
                all.find(|code| bare(&code.to_string()) == bare(text)).copied().ok_or_else(|| {
                    let shown: String = text.trim().chars().take(40).collect();
                    format!("{shown:?} is no {}; write one of {}", $noun, [$($text),*].join(", "))
                })
            }
        }

        impl Wire for $name {
            fn encode(&self, encoder: &mut Encoder) {
                self.0.encode(encoder);
            }

            fn decode(decoder: &mut Decoder) -> Result<Self, DecodeError> {
                i8::decode(decoder).map(Self)
            }
        }
    };
}

codes! {
    ResourceType "resource type" {
        TOPIC = 2 "Topic",
        GROUP = 3 "Group",
        CLUSTER = 4 "Cluster",
        TRANSACTIONAL_ID = 5 "TransactionalId",
        DELEGATION_TOKEN = 6 "DelegationToken",
        USER = 7 "User",
        CLUSTER_MIRROR = 8 "ClusterMirror",
    }
}

codes! {
    PatternType "pattern type" {
        LITERAL = 3 "LITERAL",
        PREFIXED = 4 "PREFIXED",
    }
}

codes! {
    Operation "operation" {
        ALL = 2 "ALL",
        READ = 3 "READ",
        WRITE = 4 "WRITE",
        CREATE = 5 "CREATE",
        DELETE = 6 "DELETE",
        ALTER = 7 "ALTER",
        DESCRIBE = 8 "DESCRIBE",
        CLUSTER_ACTION = 9 "CLUSTER_ACTION",
        DESCRIBE_CONFIGS = 10 "DESCRIBE_CONFIGS",
        ALTER_CONFIGS = 11 "ALTER_CONFIGS",
        IDEMPOTENT_WRITE = 12 "IDEMPOTENT_WRITE",
        CREATE_TOKENS = 13 "CREATE_TOKENS",
        DESCRIBE_TOKENS = 14 "DESCRIBE_TOKENS",
        TWO_PHASE_COMMIT = 15 "TWO_PHASE_COMMIT",
    }
}

codes! {
    Permission "permission" {
        DENY = 2 "DENY",
        ALLOW = 3 "ALLOW",
    }
}

impl PatternType {
    /// Only for filters: every pattern that covers the name.
    pub const MATCH: Self = Self(2);
}

wire_struct! {
    /// Part of the metadata log, and so a stored format.
    #[derive(Eq, PartialOrd, Ord)]
    pub struct Acl {
        resource_type: ResourceType,
        resource_name: String,
        pattern_type: PatternType,
        principal: String,
        host: String,
        operation: Operation,
        permission: Permission,
    }
}

impl Acl {
    /// As in `Topic:orders`, or `Topic:orders*` for a prefix.
    pub fn resource(&self) -> String {
        let suffix = if self.pattern_type == PatternType::PREFIXED { WILDCARD } else { "" };
        format!("{}:{}{suffix}", self.resource_type, self.resource_name)
    }
}

impl From<Acl> for AclCreation {
    fn from(acl: Acl) -> Self {
        Self {
            resource_type: acl.resource_type.0,
            resource_name: acl.resource_name,
            resource_pattern_type: acl.pattern_type.0,
            principal: acl.principal,
            host: acl.host,
            operation: acl.operation.0,
            permission_type: acl.permission.0,
        }
    }
}

impl From<Acl> for DeleteAclsFilter {
    fn from(acl: Acl) -> Self {
        Self {
            resource_type_filter: acl.resource_type.0,
            resource_name_filter: Some(acl.resource_name),
            pattern_type_filter: acl.pattern_type.0,
            principal_filter: Some(acl.principal),
            host_filter: Some(acl.host),
            operation: acl.operation.0,
            permission_type: acl.permission.0,
        }
    }
}

impl fmt::Display for Acl {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { permission, principal, operation, host, .. } = self;
        write!(formatter, "{permission} {principal} {operation} on {} from {host}", self.resource())
    }
}

wire_struct! {
    /// An ACL lasts as long as someone wants it. Part of the metadata log too.
    pub struct AclRecord {
        acl: Acl,
        /// It was made on this cluster.
        is_local: bool,
        claims: Vec<Claim>,
        /// The sources, by cluster ID, of mirrors that held it when they ended. It stays until such a source is seen
        /// to have it again, and from then on follows that source.
        adopted_from: Vec<String>,
    }
}

wire_struct! {
    /// A mirror whose source has the ACL.
    pub struct Claim {
        mirror: String,
        /// The source, then the clusters that the ACL passed before. Without them, two clusters that mirror each
        /// other would keep a revoked ACL alive.
        cluster_ids: Vec<String>,
    }
}

impl AclRecord {
    /// Whether no source can revoke it.
    pub fn is_own(&self) -> bool {
        self.is_local || !self.adopted_from.is_empty()
    }

    pub fn claim_of(&self, mirror: &str) -> Option<&Claim> {
        self.claims.iter().find(|claim| claim.mirror == mirror)
    }
}

wire_api! { ListAcls: ListAclsRequest => ListAclsResponse, key 21012, versions 0..=0, flexible 0 }

wire_struct! {
    pub struct ListAclsRequest {}
}

wire_struct! {
    pub struct ListAclsResponse {
        error_code: ErrorCode,
        error_message: Option<String>,
        /// Whether the node that answers has an authorizer.
        are_enforced: bool,
        acls: Vec<AclRecord>,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_read_in_any_spelling() {
        for text in ["DESCRIBE_CONFIGS", " DescribeConfigs ", "describe-configs"] {
            assert_eq!(text.parse(), Ok(Operation::DESCRIBE_CONFIGS));
        }
        assert_eq!("TRANSACTIONAL_ID".parse(), Ok(ResourceType::TRANSACTIONAL_ID));
        let refusal = "permit".parse::<Permission>().unwrap_err();
        assert_eq!(refusal, "\"permit\" is no permission; write one of DENY, ALLOW");
    }
}
