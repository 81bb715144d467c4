//! The ACLs that fence a topic of Apache Kafka, and how any mirror of any cluster tells them from the operator's.
//!
//! Each has a marker: an ACL that is made before it and removed after it. Markers are on the name
//! `<topic>:odraz-fence`, which no topic can have. On the topic itself, one would end
//! `allow.everyone.if.no.acl.found` for it.

use std::collections::BTreeSet;

use odraz_wire::acl::*;

const MARKER_SUFFIX: &str = ":odraz-fence";

fn on_topic(name: &str, principal: &str, operation: Operation, permission: Permission) -> Acl {
    Acl {
        resource_type: ResourceType::TOPIC,
        resource_name: name.to_owned(),
        pattern_type: PatternType::LITERAL,
        principal: principal.to_owned(),
        host: WILDCARD.to_owned(),
        operation,
        permission,
    }
}

pub fn marker_name(topic: &str) -> String {
    format!("{topic}{MARKER_SUFFIX}")
}

/// The fence itself.
pub fn denial(topic: &str) -> Acl {
    on_topic(topic, EVERY_USER, Operation::WRITE, Permission::DENY)
}

/// It names the destination.
pub fn denial_marker(topic: &str, cluster_id: &str) -> Acl {
    on_topic(&marker_name(topic), &format!("User:{cluster_id}"), Operation::WRITE, Permission::DENY)
}

/// Keeps a topic open that was so only because it had no ACL.
pub fn opening(topic: &str) -> Acl {
    on_topic(topic, EVERY_USER, Operation::ALL, Permission::ALLOW)
}

/// Only a super user gets past it, which shows whether the mirror is one.
pub fn opening_marker(topic: &str) -> Acl {
    on_topic(&marker_name(topic), EVERY_USER, Operation::ALL, Permission::DENY)
}

/// The fence while write-back has to get past it.
pub fn single_denial(topic: &str, principal: &str) -> Acl {
    on_topic(topic, principal, Operation::WRITE, Permission::DENY)
}

pub fn single_denial_marker(topic: &str, principal: &str) -> Acl {
    on_topic(&marker_name(topic), principal, Operation::ALTER, Permission::DENY)
}

/// The ACL that this one marks, if it is a marker.
pub fn marked_by(marker: &Acl) -> Option<Acl> {
    let topic = marker.resource_name.strip_suffix(MARKER_SUFFIX)?;
    match (marker.resource_type, marker.operation) {
        (ResourceType::TOPIC, Operation::WRITE) => Some(denial(topic)),
        (ResourceType::TOPIC, Operation::ALL) => Some(opening(topic)),
        (ResourceType::TOPIC, Operation::ALTER) => Some(single_denial(topic, &marker.principal)),
        _ => None,
    }
}

/// The topic that a part of a fence belongs to.
pub fn topic_of(acl: &Acl) -> &str {
    acl.resource_name.strip_suffix(MARKER_SUFFIX).unwrap_or(&acl.resource_name)
}

/// The markers among a cluster's ACLs, and all that they mark.
pub fn parts<'a>(listed: impl Iterator<Item = &'a Acl>) -> BTreeSet<Acl> {
    listed.filter_map(|acl| Some([marked_by(acl)?, acl.clone()])).flatten().collect()
}
