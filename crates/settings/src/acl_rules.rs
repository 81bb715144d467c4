//! The rules by which a mirror selects ACLs.

use std::str::FromStr;

use odraz_wire::acl::{Acl, Operation, Permission, ResourceType};

use crate::error::quoted;
use crate::{Patterns, SettingsError};

const EVERYTHING: &str = ".*";
const LAYOUT: &str = "resourceType;resourceName;operation;permissionType;principal;host";
const MAX_RULES: usize = 500;

/// Rules joined by `||`, each as in [`LAYOUT`]. The empty list matches nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct AclRules(Vec<Rule>);

/// `None` matches everything.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Rule {
    resource_type: ResourceType,
    resource_name: Option<Patterns>,
    operation: Operation,
    permission: Permission,
    principal: Option<String>,
    host: Option<Patterns>,
}

impl AclRules {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn matches(&self, acl: &Acl) -> bool {
        let fits = |patterns: &Option<Patterns>, text| patterns.as_ref().is_none_or(|own| own.matches(text));
        self.0.iter().any(|rule| {
            rule.resource_type.selects(acl.resource_type)
                && rule.operation.selects(acl.operation)
                && rule.permission.selects(acl.permission)
                && rule.principal.as_ref().is_none_or(|principal| *principal == acl.principal)
                && fits(&rule.resource_name, &acl.resource_name)
                && fits(&rule.host, &acl.host)
        })
    }
}

impl FromStr for AclRules {
    type Err = SettingsError;

    fn from_str(text: &str) -> Result<Self, SettingsError> {
        let rules = || text.split("||").map(str::trim).filter(|rule| !rule.is_empty());
        if rules().count() > MAX_RULES {
            return Err(SettingsError::Malformed(format!("at most {MAX_RULES} rules are allowed")));
        }
        let explained = |rule: &str| {
            parse_rule(rule)
                .map_err(|fault| SettingsError::Malformed(format!("in {}, {fault}", quoted(rule))))
        };
        rules().map(explained).collect::<Result<_, _>>().map(Self)
    }
}

fn parse_rule(rule: &str) -> Result<Rule, String> {
    let fields: Vec<&str> = rule.split(';').map(str::trim).collect();
    if fields.iter().skip(LAYOUT.split(';').count()).any(|field| !field.is_empty()) {
        return Err(format!("there are too many fields; write {LAYOUT}, with || between two rules"));
    }
    let is_open = |field: &str| field.is_empty() || field == EVERYTHING || field == "ANY";
    let field = |position: usize| fields.get(position).copied().filter(|field| !is_open(field));
    let patterns =
        |position| field(position).map(Patterns::parse).transpose().map_err(|error| error.to_string());
    // Before the principal, as a comma in place of || shows here first.
    let permission = field(3).map_or(Ok(Permission::ANY), str::parse)?;
    let principal = field(4).filter(|field| !field.eq_ignore_ascii_case("ANY"));
    if principal.is_some_and(|principal| !principal.contains(':')) {
        return Err("the principal needs its type, as in User:alice".to_owned());
    }
    Ok(Rule {
        resource_type: field(0).map_or(Ok(ResourceType::ANY), str::parse)?,
        resource_name: patterns(1)?,
        operation: field(2).map_or(Ok(Operation::ANY), str::parse)?,
        permission,
        principal: principal.map(str::to_owned),
        host: patterns(5)?,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rule_matches_by_each_field_that_it_has() {
        let acl = Acl {
            resource_type: ResourceType::TOPIC,
            resource_name: "orders-eu".to_owned(),
            principal: "User:CN=a,O=b".to_owned(),
            host: "10.0.0.1".to_owned(),
            operation: Operation::READ,
            permission: Permission::ALLOW,
            ..Default::default()
        };
        for (rules, expected) in [
            (".*", true),
            ("", false),
            ("TOPIC;orders.*;READ;ALLOW||GROUP;billing", true),
            (" group ; billing || topic ; ; any ; allow ; User:CN=a,O=b ; 10\\..* ; ", true),
            ("ANY;ANY;ANY;ANY;ANY;ANY", true),
            ("TOPIC;orders", false),
            ("TOPIC;;WRITE", false),
            (";;;DENY", false),
            (";;;;User:.*", false),
            (";;;;;\\*", false),
        ] {
            assert_eq!(rules.parse::<AclRules>().unwrap().matches(&acl), expected, "{rules}");
        }
    }

    #[test]
    fn a_rule_that_could_match_nothing_is_refused() {
        for (rules, hint) in [
            ("orders.*", "is no resource type"),
            ("TOPIC;*", "write '.*'"),
            ("TOPIC;a;READ;ALLOW,GROUP;b", "is no permission"),
            (";;;;alice", "User:alice"),
            (";;;;;;x", "too many fields"),
        ] {
            let error = rules.parse::<AclRules>().unwrap_err().to_string();
            assert!(error.contains(hint), "{error}");
        }
    }
}
