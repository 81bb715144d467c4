//! Raises and lifts the fence at an Apache Kafka source.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering;
use std::time::Duration;

use odraz_client::ClientError;
use odraz_metadata::switchover::acl_fence::*;
use odraz_wire::acl::*;
use odraz_wire::messages::create_acls::{AclCreation, CreateAclsRequest};
use odraz_wire::messages::delete_acls::{DeleteAclsFilter, DeleteAclsRequest};
use odraz_wire::messages::describe_acls::{DescribeAclsRequest, DescribeAclsResponse};
use odraz_wire::switchover::Phase;
use odraz_wire::{ApiError, ErrorCode};
use tokio::time::{Instant, sleep};

use super::driver::Driver;
use super::remote::Remote;
use super::some_of;

/// Kafka's controller takes 10,000 records in one change.
const ACLS_PER_CALL: usize = 2000;
const SPREAD_PATIENCE: Duration = Duration::from_secs(2);
/// How long a request for the fence whose answer never came is given to arrive.
const LATE_FENCE_PATIENCE: Duration = Duration::from_secs(3);
const WITHOUT_FENCE: &str = "or stop the producers yourself and add --producers-stopped";

/// The ACLs that the fence may need and that are not there yet. Changes nothing.
pub(super) async fn plan(remote: &Remote, topics: &[String], cluster_id: &str) -> Result<Vec<Acl>, ApiError> {
    let listed = match remote.source.cluster.call_any(&listing(Permission::ANY)).await {
        Err(ClientError::Unsupported { .. }) => return Err(refusal(ErrorCode::SECURITY_DISABLED, None)),
        response => read(response.map_err(|error| remote.unreachable(&error))?)?,
    };
    // Removing what nobody has takes the same right.
    delete(remote, &[denial_marker("no topic", cluster_id)]).await?;
    refuse_foreign(&listed, &topics.iter().map(String::as_str).collect(), cluster_id)?;
    let is_bare = without_acls(listed.iter());
    // The mirror reads these without an ACL. If it can also see a name that nobody has granted, it is a super user
    // or all such names are open to everyone.
    let bare: Vec<&str> = topics.iter().map(String::as_str).filter(|topic| is_bare(topic)).collect();
    let hidden = with_hidden_marker(remote, &bare).await?;
    let is_open = |topic: &&str| !hidden.contains(*topic) || listed.contains(&opening_marker(topic));
    let openings = bare.into_iter().filter(is_open).flat_map(|topic| [opening_marker(topic), opening(topic)]);
    // A denial that is there already stays as it is, and whose it is.
    let unfenced = topics.iter().filter(|topic| !listed.contains(&denial(topic)));
    Ok(openings.chain(unfenced.flat_map(|topic| [denial_marker(topic, cluster_id), denial(topic)])).collect())
}

/// Tells whether none of these ACLs covers a topic.
fn without_acls<'a>(acls: impl Iterator<Item = &'a Acl>) -> impl Fn(&str) -> bool {
    let (prefixes, literals): (Vec<_>, Vec<_>) =
        acls.partition(|acl| acl.pattern_type == PatternType::PREFIXED);
    let literals: BTreeSet<&str> = literals.iter().map(|acl| acl.resource_name.as_str()).collect();
    move |topic| {
        !literals.contains(topic)
            && !literals.contains(WILDCARD)
            && !prefixes.iter().any(|acl| topic.starts_with(&acl.resource_name))
    }
}

pub fn foreign_markers<'a>(listed: &'a BTreeSet<Acl>, cluster_id: &str) -> impl Iterator<Item = &'a Acl> {
    listed.iter().filter(move |acl| {
        marked_by(acl) == Some(denial(topic_of(acl))) && **acl != denial_marker(topic_of(acl), cluster_id)
    })
}

fn refuse_foreign(listed: &BTreeSet<Acl>, topics: &BTreeSet<&str>, cluster_id: &str) -> Result<(), ApiError> {
    let Some(marker) = foreign_markers(listed, cluster_id).find(|it| topics.contains(topic_of(it))) else {
        return Ok(());
    };
    let (topic, cluster) = (topic_of(marker), marker.principal.trim_start_matches("User:").escape_debug());
    Err(ErrorCode::INVALID_CLUSTER_MIRROR_STATE.because(format!(
        "a switchover to cluster {cluster} has fenced {topic} at the source. {}",
        how_to_lift(&[denial(topic), marker.clone()])
    )))
}

pub async fn list(remote: &Remote) -> Result<BTreeSet<Acl>, ApiError> {
    read(remote.call(&listing(Permission::ANY)).await?)
}

/// Those of the topics whose marker's name the mirror may not see.
async fn with_hidden_marker(remote: &Remote, topics: &[&str]) -> Result<BTreeSet<String>, ApiError> {
    if topics.is_empty() {
        return Ok(BTreeSet::new());
    }
    let listing =
        remote.source.cluster.metadata(Some(topics.iter().map(|it| marker_name(it)).collect())).await;
    let listing = listing.map_err(|error| remote.unreachable(&error))?;
    let refused =
        listing.topics.into_iter().filter(|it| it.error_code == ErrorCode::TOPIC_AUTHORIZATION_FAILED);
    let refused: BTreeSet<_> = refused.filter_map(|topic| topic.name).collect();
    Ok(topics.iter().filter(|it| refused.contains(&marker_name(it))).map(|it| (*it).to_owned()).collect())
}

fn markers_and_rest(planned: &[Acl]) -> (Vec<Acl>, Vec<Acl>) {
    planned.iter().cloned().partition(|acl| marked_by(acl).is_some())
}

/// Makes the markers, and returns the ACLs that are to follow, in their order.
pub(super) async fn prepare(
    remote: &Remote,
    planned: &[Acl],
    cluster_id: &str,
) -> Result<Vec<Acl>, ApiError> {
    let (mut markers, _) = markers_and_rest(planned);
    let (listed, topics) = (list(remote).await?, planned.iter().map(topic_of).collect());
    refuse_foreign(&listed, &topics, cluster_id)?;
    // An equal ACL that somebody has made since the plan is theirs.
    markers
        .retain(|marker| listed.contains(marker) || marked_by(marker).is_none_or(|it| !listed.contains(&it)));
    create(remote, &markers).await?;
    await_everywhere(remote, &markers, true).await?;
    // Of two clusters that get here at once, at least one sees the other.
    let listed = list(remote).await?;
    refuse_foreign(&listed, &topics, cluster_id)?;
    let own = parts(markers.iter());
    let is_bare = without_acls(listed.difference(&own));
    let mut rest: Vec<_> = markers.iter().filter_map(marked_by).collect();
    rest.retain(|acl| acl.permission == Permission::DENY || is_bare(topic_of(acl)));
    // A mirror that its marker now shuts out is no super user, so the topic is open to everyone. No other may be opened.
    let is_opening = |acl: &Acl| acl.permission == Permission::ALLOW;
    let bare: Vec<_> = rest.iter().filter(|acl| is_opening(acl)).map(topic_of).collect();
    let open = with_hidden_marker(remote, &bare).await?;
    rest.retain(|acl| !is_opening(acl) || open.contains(topic_of(acl)));
    Ok(rest)
}

/// Takes away only what still has this cluster's marker, and no other's.
pub(super) async fn lift(driver: &Driver, planned: &[Acl]) -> Result<(), ApiError> {
    let (remote, cluster_id) = (&driver.remote()?, driver.cluster_id());
    let listed = list(remote).await?;
    let shared: BTreeSet<_> = foreign_markers(&listed, &cluster_id).map(topic_of).collect();
    let is_unshared = |acl: &Acl| !shared.contains(topic_of(acl));
    let (mut markers, _) = markers_and_rest(planned);
    let placed = markers.iter().rev().filter(|marker| listed.contains(marker));
    let rest: Vec<_> = placed.filter_map(marked_by).filter(is_unshared).collect();
    markers.retain(|marker| marker.operation == Operation::WRITE || is_unshared(marker));
    // The next switchover makes equal ACLs, which a driver that was replaced must leave alone.
    let remove = |acls| async move {
        driver.confirm(Phase::Undoing).await?;
        delete(remote, acls).await
    };
    remove(&rest).await?;
    if driver.may_fence_late.load(Ordering::Relaxed) {
        sleep(LATE_FENCE_PATIENCE).await;
        remove(&rest).await?;
    }
    await_everywhere(remote, &rest, false).await?;
    remove(&markers).await?;
    await_everywhere(remote, &markers, false).await
}

/// Each broker judges writes by the ACLs that it lists.
pub(super) async fn require_in_force(remote: &Remote, topics: &[String]) -> Result<(), ApiError> {
    await_everywhere(remote, &Vec::from_iter(topics.iter().map(|topic| denial(topic))), true).await
}

pub async fn await_everywhere(remote: &Remote, acls: &[Acl], is_wanted: bool) -> Result<(), ApiError> {
    let are_denials = acls.iter().all(|acl| acl.permission == Permission::DENY);
    let request = &listing(if are_denials { Permission::DENY } else { Permission::ANY });
    let began = Instant::now();
    let agrees = |broker| async move {
        loop {
            let listed = read(remote.call_broker(broker, request).await?)?;
            let Some(acl) = acls.iter().find(|acl| listed.contains(acl) != is_wanted) else { return Ok(()) };
            if began.elapsed() > SPREAD_PATIENCE {
                let fault = if is_wanted { "lacks" } else { "still has" };
                return Err(
                    ErrorCode::REQUEST_TIMED_OUT.because(format!("source broker {broker} {fault} {acl}"))
                );
            }
            sleep((began.elapsed() / 4).max(Duration::from_millis(5))).await;
        }
    };
    remote.at_each_broker(agrees).await.map(drop)
}

pub(super) fn how_to_lift(acls: &[Acl]) -> String {
    let topics = Vec::from_iter(BTreeSet::from_iter(acls.iter().map(topic_of)));
    let marker = acls.iter().find(|acl| marked_by(acl).is_some() && acl.operation == Operation::WRITE);
    let Some(marker) = marker else {
        return "The source denied writes before, and goes on doing so".to_owned();
    };
    let mut advice = format!(
        "To let the source take writes again, run for each TOPIC of {}: `kafka-acls.sh --remove --operation Write \
         --deny-principal 'User:*' --deny-principal '{}' --topic TOPIC --topic {}`",
        some_of(&topics),
        marker.principal.escape_debug(),
        marker_name("TOPIC"),
    );
    let bare: Vec<_> = acls.iter().filter(|acl| acl.permission == Permission::ALLOW).map(topic_of).collect();
    if !bare.is_empty() {
        advice += &format!(
            ". {} had no ACL before; for those, leave out the operation and the principals",
            some_of(&bare)
        );
    }
    advice
}

fn listing(permission: Permission) -> DescribeAclsRequest {
    DescribeAclsRequest {
        resource_type_filter: ResourceType::TOPIC.0,
        pattern_type_filter: PatternType::ANY.0,
        operation: Operation::ANY.0,
        permission_type: permission.0,
        ..Default::default()
    }
}

fn read(response: DescribeAclsResponse) -> Result<BTreeSet<Acl>, ApiError> {
    judge(response.error_code, response.error_message.as_ref())?;
    Ok(odraz_metadata::acls::described(&response).collect())
}

pub async fn create(remote: &Remote, acls: &[Acl]) -> Result<(), ApiError> {
    for step in acls.chunks(ACLS_PER_CALL) {
        let creations = step.iter().cloned().map(AclCreation::from);
        let response = remote.call(&CreateAclsRequest { creations: creations.collect() }).await?;
        response.results.iter().try_for_each(|it| judge(it.error_code, it.error_message.as_ref()))?;
    }
    Ok(())
}

pub async fn delete(remote: &Remote, acls: &[Acl]) -> Result<(), ApiError> {
    for step in acls.chunks(ACLS_PER_CALL) {
        let filters = step.iter().cloned().map(DeleteAclsFilter::from);
        let response = remote.call(&DeleteAclsRequest { filters: filters.collect() }).await?;
        response.filter_results.iter().try_for_each(|it| judge(it.error_code, it.error_message.as_ref()))?;
    }
    Ok(())
}

fn judge(code: ErrorCode, message: Option<&String>) -> Result<(), ApiError> {
    if code.is_error() { Err(refusal(code, message)) } else { Ok(()) }
}

fn refusal(code: ErrorCode, message: Option<&String>) -> ApiError {
    code.because(match code {
        ErrorCode::SECURITY_DISABLED => format!(
            "the source has no authorizer, so nothing can keep its producers out; give it one, {WITHOUT_FENCE}"
        ),
        ErrorCode::CLUSTER_AUTHORIZATION_FAILED => format!(
            "the mirror may not change the source's ACLs ({code}); grant its principal ALTER on the cluster, \
             {WITHOUT_FENCE}"
        ),
        _ => format!("the source cannot change its ACLs ({code}): {}", message.map_or("", String::as_str)),
    })
}
