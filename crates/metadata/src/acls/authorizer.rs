//! Whether a principal may do something, with the meaning of Kafka's `StandardAuthorizer`.

use std::net::IpAddr;

use odraz_wire::acl::*;

use super::set::Section;
use super::{Acls, hosts};

/// Someone who is no super user.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Requester<'a> {
    pub principal: &'a str,
    pub address: IpAddr,
    /// Whether a resource that no ACL covers is open.
    pub is_allowed_by_default: bool,
}

impl Requester<'_> {
    fn acls_in<'s>(&self, section: &'s Section) -> impl Iterator<Item = &'s Acl> {
        let own = [self.principal, EVERY_USER].map(|principal| section.get(principal));
        let acls = own.into_iter().flatten().flatten().map(|record| &record.acl);
        acls.filter(|acl| hosts::matches(&acl.host, self.address))
    }

    /// Whether the section has this permission for just this operation, or for all.
    fn has(&self, section: &Section, permission: Permission, operation: Operation) -> bool {
        self.acls_in(section).any(|acl| acl.permission == permission && names(acl, operation))
    }
}

fn names(acl: &Acl, operation: Operation) -> bool {
    [operation, Operation::ALL].contains(&acl.operation)
}

/// Whoever may use or change something may also look at it. A denial implies nothing.
fn implies(granted: Operation, wanted: Operation) -> bool {
    match granted {
        Operation::READ | Operation::WRITE | Operation::DELETE | Operation::ALTER => {
            wanted == Operation::DESCRIBE
        }
        Operation::ALTER_CONFIGS => wanted == Operation::DESCRIBE_CONFIGS,
        _ => false,
    }
}

impl Acls {
    pub fn allows(&self, who: Requester<'_>, operation: Operation, kind: ResourceType, name: &str) -> bool {
        let literal = [name, WILDCARD].into_iter().filter_map(|name| self.literal(kind, name));
        let (mut is_covered, mut is_allowed) = (false, false);
        for section in literal.chain(self.prefixed(kind, name)) {
            is_covered = true;
            for acl in who.acls_in(section) {
                match acl.permission {
                    Permission::ALLOW => {
                        is_allowed |= names(acl, operation) || implies(acl.operation, operation)
                    }
                    _ if names(acl, operation) => return false,
                    _ => {}
                }
            }
        }
        if is_covered { is_allowed } else { who.is_allowed_by_default }
    }

    /// Whether there is any name of this type on which the operation is allowed.
    pub fn allows_on_some(&self, who: Requester<'_>, operation: Operation, kind: ResourceType) -> bool {
        /// Kafka tries this name first, which finds out whether names without an ACL are open.
        const PROBE: &str = "hardcode";
        let denies = |section: &Section| who.has(section, Permission::DENY, operation);
        let is_overruled = |pattern_type: PatternType, name: &str| match (pattern_type, name) {
            (PatternType::LITERAL, WILDCARD) => false,
            (PatternType::LITERAL, _) => {
                self.literal(kind, name).into_iter().chain(self.prefixed(kind, name)).any(denies)
            }
            _ => self.prefixed(kind, name).any(denies),
        };
        self.allows(who, operation, kind, PROBE)
            || (!self.literal(kind, WILDCARD).is_some_and(denies)
                && self.of_type(kind).any(|(pattern_type, name, section)| {
                    who.has(section, Permission::ALLOW, operation) && !is_overruled(pattern_type, name)
                }))
    }
}
