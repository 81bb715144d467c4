//! Whether clients would have the same rights here as at the source.

use odraz_wire::ErrorCode;
use odraz_wire::readiness::Code;

use super::syncs::ACLS;
use super::{Case, grant_on_cluster};
use crate::readiness::rpc::Logins;
use crate::readiness::survey::AclDrift;
use crate::readiness::words::counted;

const AUTHORIZER: &str = "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer";

pub(super) fn is_refused(case: &Case<'_>) -> bool {
    let error = case.answers.and_then(|answers| answers.acls.as_ref().err());
    error.is_some_and(|error| error.code == ErrorCode::CLUSTER_AUTHORIZATION_FAILED)
}

/// Those of the brokers that have answered.
pub(super) fn logins<'a>(case: &Case<'a>) -> Vec<(i32, &'a Logins)> {
    let facts = case.facts;
    let brokers = facts.nodes.iter().filter(|(id, _)| facts.image.brokers.contains_key(*id));
    brokers.filter_map(|(id, report)| Some((*id, &report.as_ref().ok()?.logins))).collect()
}

pub(super) fn judge(case: &mut Case<'_>) {
    let held = case.facts.image.acls.of_mirror(case.facts.name()).count();
    let open = logins(case).into_iter().filter(|(_, logins)| held > 0 && !logins.has_authorizer);
    let message = |count| {
        format!(
            "The mirror has copied {}, but there is no authorizer on {}, so everyone may do everything.",
            counted(held, "ACL"),
            counted(count, "node")
        )
    };
    let remedy = format!("odraz serve --config FILE --set {AUTHORIZER} --set super.users=User:ADMIN");
    case.report(Code::AclsNotEnforced, open.map(|(id, _)| format!("node {id}")), message, remedy);

    match case.answers.map(|answers| &answers.acls) {
        Some(Ok(drift)) => differences(case, drift),
        Some(Err(error)) if is_refused(case) => {
            let message = |_| {
                "The source refuses to list its ACLs, so they are neither copied nor compared.".to_owned()
            };
            case.report(Code::AclsRefused, [error.message.clone()], message, grant_on_cluster("Describe"));
        }
        Some(Err(error)) => case.gap(Code::AclDrift, "the source's ACLs", vec![error.message.clone()], None),
        None => {}
    }
}

fn differences(case: &mut Case<'_>, drift: &AclDrift) {
    if !case.keeps_up(ACLS) {
        let missing = drift.missing.iter().map(|acl| format!("missing here: {acl}"));
        let revoked = drift.revoked.iter().map(|acl| format!("revoked at the source: {acl}"));
        let message =
            |count| format!("The sync has not brought {} in line with the source.", counted(count, "ACL"));
        case.report(Code::AclDrift, missing.chain(revoked), message, case.command("wait", ""));
    }
    let is_guarded = logins(case).iter().any(|(_, it)| it.has_authorizer && !it.allows_everyone_without_acl);
    if drift.source_has_no_authorizer && is_guarded {
        let message =
            "The source has no authorizer and this cluster has, so its clients need ACLs that are made here.";
        let things = ["the source allows everything".to_owned()];
        return case.report(Code::AclsOnlyHere, things, |_| message.to_owned(), "odraz acl list".to_owned());
    }
    let outlived = drift.outlived.iter().map(|acl| acl.to_string());
    let message = |count| {
        format!(
            "The source has revoked {} that became local in a failover. No sync removes such an ACL.",
            counted(count, "ACL")
        )
    };
    case.report(
        Code::AclsOnlyHere,
        outlived,
        message,
        "odraz acl remove PRINCIPAL RESOURCE:OPERATION".to_owned(),
    );
}
