//! `odraz acl add` and `remove`. Each may be repeated.

use odraz_settings::validate_name;
use odraz_wire::acl::{Acl, AclRecord, PatternType, ResourceType, WILDCARD};
use odraz_wire::messages::create_acls::{AclCreation, CreateAclsRequest};
use odraz_wire::messages::delete_acls::{DeleteAclsFilter, DeleteAclsRequest};
use serde::Serialize;

use super::list::{self, Fields};
use crate::admin::Admin;
use crate::failure::Failure;
use crate::output::{self, escaped};

#[derive(Debug, Serialize)]
struct Change {
    #[serde(flatten)]
    acl: Fields,
    changed: bool,
}

pub async fn add(admin: &Admin, acls: Vec<Acl>) -> Result<(), Failure> {
    if let Some(Acl { host, .. }) = acls.first().filter(|acl| !can_match(&acl.host)) {
        return Err(Failure::Usage(format!(
            "--host {host:?} would match no client; write an IPv4 address, or a range as in 10.1.0.0/16 or ::1/128"
        )));
    }
    acls.iter().try_for_each(check_name)?;
    let before = list::read(admin).await?.acls;
    let creations = acls.iter().cloned().map(AclCreation::from);
    for result in admin.call(&CreateAclsRequest { creations: creations.collect() }).await?.results {
        result.error_code.into_result(result.error_message)?;
    }
    let dotted =
        acls.iter().find(|acl| acl.pattern_type == PatternType::PREFIXED && acl.resource_name.ends_with('.'));
    if let Some(acl) = dotted {
        let prefix = escaped(&acl.resource_name);
        output::notices(&[format!(
            "an ACL has no patterns: {prefix}* is every name that begins with '{prefix}', dot included"
        )]);
    }
    let is_new = |acl: &Acl| !before.iter().any(|record| record.acl == *acl && record.is_local);
    report(admin, acls.iter().map(|acl| (acl, is_new(acl))), ["Added", "Already there"])
}

/// A denial that can match nothing would leave open what it was meant to close.
fn check_name(acl: &Acl) -> Result<(), Failure> {
    let (name, is_prefix) = (&acl.resource_name, acl.pattern_type == PatternType::PREFIXED);
    let has_plain_names = [ResourceType::TOPIC, ResourceType::CLUSTER_MIRROR].contains(&acl.resource_type);
    if has_plain_names && (is_prefix || name != WILDCARD) && validate_name("topic", name).is_err() {
        return Err(Failure::Usage(escaped(&format!(
            "nothing can be named {}; write one name, a prefix as in orders*, or *, and repeat it for more",
            acl.resource()
        ))));
    }
    Ok(())
}

/// An ACL compares its host with the client's address as Java writes that, and never looks up a name.
fn can_match(host: &str) -> bool {
    let is_full_ipv6 =
        |address: std::net::Ipv6Addr| address.segments().map(|group| format!("{group:x}")).join(":") == host;
    host == "*"
        || host.contains('/')
        || host.parse::<std::net::Ipv4Addr>().is_ok()
        || host.parse().is_ok_and(is_full_ipv6)
}

pub async fn remove(admin: &Admin, acls: Vec<Acl>) -> Result<(), Failure> {
    let before = list::read(admin).await?.acls;
    let filters = acls.iter().cloned().map(DeleteAclsFilter::from);
    let mut removed = Vec::new();
    for result in admin.call(&DeleteAclsRequest { filters: filters.collect() }).await?.filter_results {
        result.error_code.into_result(result.error_message)?;
        removed.push(!result.matching_acls.is_empty());
    }
    let returning = before.iter().filter(|record| acls.contains(&record.acl));
    let notice = |AclRecord { acl, claims, .. }: &AclRecord| {
        let mirror = &claims.first()?.mirror;
        Some(escaped(&format!(
            "mirror {mirror} will bring back {acl}; revoke it at the source, or cover it with acls.exclude"
        )))
    };
    output::notices(&returning.filter_map(notice).collect::<Vec<_>>());
    report(admin, acls.iter().zip(removed), ["Removed", "Not there"])
}

fn report<'a>(
    admin: &Admin,
    outcomes: impl Iterator<Item = (&'a Acl, bool)>,
    [done, needless]: [&str; 2],
) -> Result<(), Failure> {
    let describe = |(acl, changed): (&Acl, bool)| {
        (
            Change { acl: acl.into(), changed },
            escaped(&format!("{}: {acl}", if changed { done } else { needless })),
        )
    };
    let (changes, lines): (Vec<_>, Vec<_>) = outcomes.map(describe).unzip();
    admin.report(&changes, &lines.join("\n"))
}
