//! Rights as they are typed: `TYPE:NAME:OPERATIONS`.

use std::str::FromStr;

use odraz_wire::acl::{CLUSTER_NAME, Operation, PatternType, ResourceType, WILDCARD};

#[derive(Debug, Clone, PartialEq)]
pub struct Grant {
    pub resource_type: ResourceType,
    name: String,
    pub operations: Vec<Operation>,
}

impl Grant {
    /// The name as an ACL holds it. A star at its end makes it a prefix, unless it is to be taken literally.
    pub fn pattern(&self, is_literal: bool) -> (PatternType, &str) {
        match self.name.strip_suffix(WILDCARD).filter(|prefix| !prefix.is_empty() && !is_literal) {
            Some(prefix) => (PatternType::PREFIXED, prefix),
            None => (PatternType::LITERAL, &self.name),
        }
    }
}

impl FromStr for Grant {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let layout =
            || "write TYPE:NAME:OPERATIONS, as in 'ClusterMirror:*:CREATE,ALTER,DESCRIBE'".to_owned();
        let (kind, rest) = text.split_once(':').ok_or_else(layout)?;
        let resource_type: ResourceType = kind.parse()?;
        // The name of a group or a transaction may hold colons.
        let (name, operations) = match rest.rsplit_once(':') {
            None if resource_type == ResourceType::CLUSTER => (CLUSTER_NAME, rest),
            found => found.ok_or_else(layout)?,
        };
        let operations: Vec<Operation> = operations.split(',').map(str::parse).collect::<Result<_, _>>()?;
        let name = name.trim();
        if name.is_empty() || !resource_type.is_known() || !operations.iter().all(|own| own.is_known()) {
            return Err(format!("{}; * is every name, and ALL every operation", layout()));
        }
        let is_cluster = resource_type == ResourceType::CLUSTER && name == WILDCARD;
        Ok(Self { resource_type, name: if is_cluster { CLUSTER_NAME } else { name }.to_owned(), operations })
    }
}

/// Takes `alice` and `user:alice` for `User:alice`.
pub fn parse_principal(text: &str) -> Result<String, String> {
    let (kind, name) = text.split_once(':').unwrap_or(("User", text));
    match (kind.trim(), name.trim()) {
        (_, "") | ("", _) => Err("write a principal as in User:alice".to_owned()),
        (kind, name) if kind.eq_ignore_ascii_case("User") => Ok(format!("User:{name}")),
        (kind, _) if kind.parse::<ResourceType>().is_ok_and(|kind| kind != ResourceType::GROUP) => {
            Err("the principal comes first, as in User:alice".to_owned())
        }
        (kind, name) => Ok(format!("{kind}:{name}")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn grants_read_as_people_type_them() {
        let grant: Grant = "cluster-mirror:prod*:create, Alter".parse().unwrap();
        assert_eq!(grant.resource_type, ResourceType::CLUSTER_MIRROR);
        assert_eq!(grant.operations, [Operation::CREATE, Operation::ALTER]);
        assert_eq!(grant.pattern(false), (PatternType::PREFIXED, "prod"));
        assert_eq!(grant.pattern(true), (PatternType::LITERAL, "prod*"));
        for (text, name) in
            [("Group:a:b:READ", "a:b"), ("Topic:*:ALL", "*"), ("Cluster:DESCRIBE", CLUSTER_NAME)]
        {
            assert_eq!(text.parse::<Grant>().unwrap().pattern(false), (PatternType::LITERAL, name));
        }
        for text in ["Topic:orders", "Topic::READ", "Any:a:READ", "Topic:a:ANY", "Topic:a:REED", "orders"] {
            assert!(text.parse::<Grant>().is_err(), "{text}");
        }
        assert_eq!(parse_principal("CN=a,O=b").unwrap(), "User:CN=a,O=b");
        assert!(parse_principal("Topic:a:READ").is_err());
    }
}
