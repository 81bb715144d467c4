//! The ACLs of a cluster, and the decisions that change them.

mod authorizer;
mod hosts;
mod set;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

pub use authorizer::Requester;
use odraz_wire::acl::*;
use odraz_wire::messages::describe_acls::{AclDescription, DescribeAclsResponse};
use odraz_wire::{ApiError, ErrorCode};
pub use set::Acls;

use crate::cluster::require_security_level;
use crate::topic_admin::has_ended;
use crate::{Draft, Image, MirrorName, Record};

/// Bounds the metadata, which every node holds in memory.
pub const MAX_ACLS: usize = 500_000;
const MAX_ROUTE_LENGTH: usize = 64;
/// Kafka's bound for each text, which its older layouts set.
const MAX_TEXT_BYTES: usize = i16::MAX as usize;

/// Selects ACLs as DescribeAcls and DeleteAcls do. `None` selects every value.
#[derive(Debug, Clone)]
pub struct Filter {
    pub resource_type: ResourceType,
    pub resource_name: Option<String>,
    pub pattern_type: PatternType,
    pub principal: Option<String>,
    pub host: Option<String>,
    pub operation: Operation,
    pub permission: Permission,
}

impl Filter {
    pub fn check(&self) -> Result<(), ApiError> {
        let codes = [self.resource_type.0, self.pattern_type.0, self.operation.0, self.permission.0];
        if codes.iter().any(|code| *code <= 0) {
            return Err(ErrorCode::INVALID_REQUEST.because("the filter has a part that is UNKNOWN"));
        }
        Ok(())
    }

    pub fn selects(&self, acl: &Acl) -> bool {
        let same = |wanted: &Option<String>, found: &String| wanted.as_ref().is_none_or(|text| text == found);
        let has_name = match (self.pattern_type, &self.resource_name) {
            (PatternType::MATCH, name) => name.as_ref().is_none_or(|name| covers(acl, name)),
            (pattern_type, name) => pattern_type.selects(acl.pattern_type) && same(name, &acl.resource_name),
        };
        // Kafka's tools cannot read the ACLs of mirrors, so they get them only by asking.
        let is_hidden =
            self.resource_type == ResourceType::ANY && acl.resource_type == ResourceType::CLUSTER_MIRROR;
        has_name
            && !is_hidden
            && self.resource_type.selects(acl.resource_type)
            && same(&self.principal, &acl.principal)
            && same(&self.host, &acl.host)
            && self.operation.selects(acl.operation)
            && self.permission.selects(acl.permission)
    }
}

fn covers(acl: &Acl, name: &str) -> bool {
    match acl.pattern_type {
        PatternType::PREFIXED => name.starts_with(&acl.resource_name),
        _ => [name, WILDCARD].contains(&acl.resource_name.as_str()),
    }
}

pub fn check(acl: &Acl) -> Result<(), ApiError> {
    let Acl { resource_type, resource_name: name, pattern_type, principal, host, operation, permission } =
        acl;
    let is_cluster = *resource_type == ResourceType::CLUSTER;
    let faults = [
        (!resource_type.is_known(), "an ACL needs one resource type, such as Topic"),
        (!pattern_type.is_known(), "an ACL's pattern type is LITERAL or PREFIXED"),
        (!operation.is_known(), "an ACL needs one operation, such as READ or ALL"),
        (!permission.is_known(), "an ACL's permission is ALLOW or DENY"),
        (name.is_empty(), "the resource's name is empty; write * for every name"),
        (is_cluster && name != CLUSTER_NAME, "the only name of a cluster is kafka-cluster"),
        (!principal.contains(':'), "write the principal with its type, as in User:alice"),
        (!hosts::is_valid(host), "the host is no valid range of addresses; write one as in 10.0.0.0/8"),
        (
            [name, principal, host].iter().any(|text| text.len() > MAX_TEXT_BYTES),
            "a name is over 32 KiB long",
        ),
    ];
    let fault = faults.iter().find(|(applies, _)| *applies);
    fault.map_or(Ok(()), |(_, fault)| Err(ErrorCode::INVALID_REQUEST.because(fault)))
}

/// Makes an ACL on this cluster. One that a mirror has brought then outlasts its revocation at the source.
pub fn create(draft: &mut Draft, acl: &Acl) -> Result<(), ApiError> {
    check(acl)?;
    edit(draft, acl, |record| record.is_local = true)
}

/// Removes what the filter selects of `image`, which is the draft's before the request, and returns that.
pub fn delete(draft: &mut Draft, image: &Image, filter: &Filter) -> Result<Vec<AclRecord>, ApiError> {
    filter.check()?;
    let selected = Vec::from_iter(image.acls.iter().filter(|record| filter.selects(&record.acl)).cloned());
    for record in &selected {
        edit(draft, &record.acl, |own| *own = AclRecord { acl: record.acl.clone(), ..Default::default() })?;
    }
    Ok(selected)
}

/// The ACLs in another cluster's listing.
pub fn described(response: &DescribeAclsResponse) -> impl Iterator<Item = Acl> {
    response.resources.iter().flat_map(|resource| {
        resource.acls.iter().map(|AclDescription { principal, host, operation, permission_type }| Acl {
            resource_type: ResourceType(resource.resource_type),
            resource_name: resource.resource_name.clone(),
            pattern_type: PatternType(resource.pattern_type),
            principal: principal.clone(),
            host: host.clone(),
            operation: Operation(*operation),
            permission: Permission(*permission_type),
        })
    })
}

/// ACLs, each with the clusters that it passes on its way here, nearest first.
pub type Routed = BTreeMap<Acl, Vec<String>>;
/// An ACL with its route, or `None` if the mirror no longer holds it.
pub type Change = (Acl, Option<Vec<String>>);

/// The route of an ACL that the Odraz cluster `source` lists. `None` if that has it only from this cluster.
pub fn route(record: &AclRecord, source: &str, this_cluster: &str) -> Option<Vec<String>> {
    let routes =
        record.claims.iter().map(|claim| &claim.cluster_ids[..]).chain(record.is_own().then_some(&[][..]));
    let usable =
        routes.filter(|route| route.len() < MAX_ROUTE_LENGTH && !route.iter().any(|id| id == this_cluster));
    Some([&[source.to_owned()], usable.min_by_key(|route| route.len())?].concat())
}

/// What a mirror must change here, so that the ACLs that it holds are those `wanted`.
///
/// Changes that narrow access come first, so that a sync in several steps never allows what neither the old nor the
/// new ACLs do.
pub fn differences(image: &Image, mirror: &str, wanted: &Routed) -> Vec<Change> {
    let held: BTreeMap<_, _> = image.acls.of_mirror(mirror).collect();
    let added = wanted.iter().filter(|(acl, route)| held.get(acl) != Some(route));
    let revoked = held.keys().filter(|acl| !wanted.contains_key(acl)).map(|&acl| (acl.clone(), None));
    let mut changes: Vec<_> =
        added.map(|(acl, route)| (acl.clone(), Some(route.clone()))).chain(revoked).collect();
    changes.sort_by_key(|(acl, route)| route.is_some() != (acl.permission == Permission::DENY));
    changes
}

/// Applies some [`differences`], unless the mirror has ended since they were found.
pub fn sync(draft: &mut Draft, mirror: &str, changes: &[Change]) -> Result<(), ApiError> {
    if !draft.image().mirrors.contains_key(mirror) || has_ended(draft.image(), mirror) {
        return Ok(());
    }
    changes.iter().try_for_each(|(acl, route)| {
        edit(draft, acl, |record| {
            record.claims.retain(|claim| claim.mirror != mirror);
            if let Some(route) = route {
                record.adopted_from.retain(|source| Some(source) != route.first());
                record.claims.push(Claim { mirror: mirror.to_owned(), cluster_ids: route.clone() });
            }
        })
    })
}

/// Makes the ACLs that a mirror holds this cluster's own, so that its source can no longer revoke them.
pub fn adopt(draft: &mut Draft, mirror: &str) {
    if draft.image().acls.of_mirror(mirror).next().is_some() {
        draft.put(Record::AdoptAcls(MirrorName { name: mirror.to_owned() }));
    }
}

fn edit(draft: &mut Draft, acl: &Acl, change: impl FnOnce(&mut AclRecord)) -> Result<(), ApiError> {
    let acls = &draft.image().acls;
    let absent = AclRecord { acl: acl.clone(), ..Default::default() };
    let Some(record) = crate::draft::edited(acls.get(acl).unwrap_or(&absent), change) else { return Ok(()) };
    if acls.len() >= MAX_ACLS && acls.get(acl).is_none() {
        return Err(ErrorCode::POLICY_VIOLATION
            .because(format!("a cluster holds at most {MAX_ACLS} ACLs; cover many names with a prefix")));
    }
    require_security_level(draft.image())?;
    draft.put(Record::Acl(record));
    Ok(())
}
