//! Carries the source's ACLs over, and takes back those that it revokes.

use std::time::Duration;

use odraz_client::ClientError;
use odraz_metadata::acls::{self, Routed};
use odraz_metadata::switchover::acl_fence;
use odraz_metadata::topic_admin::has_ended;
use odraz_settings::MirrorSettings;
use odraz_wire::acl::*;
use odraz_wire::messages::describe_acls::DescribeAclsRequest;
use odraz_wire::mirror::SkippedItem;
use odraz_wire::{ApiError, ErrorCode};
use tracing::info;

use super::Source;
use super::sync::{Round, SyncTask};

/// Keeps each change of the metadata small.
const CHANGES_PER_STEP: usize = 2000;

pub(super) struct AclSync;

impl SyncTask for AclSync {
    const NAME: &str = "acls";

    fn interval(settings: &MirrorSettings) -> Duration {
        settings.acl_sync_interval
    }

    async fn round(&mut self, round: Round<'_>) -> Result<Vec<SkippedItem>, ApiError> {
        let Round { node, source, settings, mirror } = round;
        let image = node.view().image.clone();
        if has_ended(&image, &source.name) {
            return Ok(Vec::new());
        }
        if let Some(fault) = &settings.acl_fault {
            let message = format!("{fault}; correct it with `odraz mirror alter {}`", source.name);
            return Err(ErrorCode::INVALID_CONFIG.because(message));
        }
        // A change of the rules needs no source.
        let held = image.acls.of_mirror(&source.name).filter(|(acl, _)| is_selected(settings, acl));
        let wanted = held.map(|(acl, route)| (acl.clone(), route.clone())).collect();
        follow(&round, &wanted).await?;
        if settings.acls_include.is_empty() {
            return Ok(Vec::new());
        }
        let source_id = mirror
            .record
            .source_cluster_id
            .as_deref()
            .ok_or_else(|| ErrorCode::BROKER_NOT_AVAILABLE.because("the source has not answered yet"))?;
        let own_id = image.cluster.cluster_id.to_string();
        let Some(mut wanted) = selected_acls(source, settings, source_id, &own_id).await? else {
            return Ok(vec![about_all("the source has no authorizer, so no ACL is copied or removed")]);
        };
        let mut skipped = Vec::new();
        wanted.retain(|acl, _| {
            let reason = acls::check(acl).err().map(|error| error.message);
            let item = |reason| SkippedItem { name: acl.to_string(), reason, is_fault: true };
            reason.map(|reason| skipped.push(item(reason))).is_none()
        });
        follow(&round, &wanted).await?;
        if !wanted.is_empty() && !node.settings.access.has_authorizer {
            skipped.push(about_all(
                "they are stored and not enforced, so everyone may do everything here; set authorizer.class.name",
            ));
        }
        Ok(skipped)
    }
}

fn about_all(reason: &str) -> SkippedItem {
    SkippedItem { name: "all ACLs".to_owned(), reason: reason.to_owned(), is_fault: false }
}

/// Who may manage the source's mirrors has no say about those here.
pub fn is_selected(settings: &MirrorSettings, acl: &Acl) -> bool {
    acl.resource_type != ResourceType::CLUSTER_MIRROR
        && settings.acls_include.matches(acl)
        && !settings.acls_exclude.matches(acl)
}

async fn follow(Round { node, source, .. }: &Round<'_>, wanted: &Routed) -> Result<(), ApiError> {
    let changes = acls::differences(&node.view().image, &source.name, wanted);
    for step in changes.chunks(CHANGES_PER_STEP) {
        node.update(|draft| acls::sync(draft, &source.name, step)).await?;
    }
    if !changes.is_empty() {
        let added = changes.iter().filter(|(_, route)| route.is_some()).count();
        info!("mirror {} has copied {added} ACL(s) and revoked {}", source.name, changes.len() - added);
    }
    Ok(())
}

/// The source's ACLs that the mirror is to copy. `None` if the source has no authorizer.
pub async fn selected_acls(
    source: &Source,
    settings: &MirrorSettings,
    source_id: &str,
    own_id: &str,
) -> Result<Option<Routed>, ApiError> {
    let Some(mut listed) = list(source, source_id, own_id).await? else { return Ok(None) };
    let fences = acl_fence::parts(listed.keys());
    listed.retain(|acl, _| is_selected(settings, acl) && !fences.contains(acl));
    Ok(Some(listed))
}

/// `None` if the source has no authorizer.
pub async fn list(source: &Source, source_id: &str, own_id: &str) -> Result<Option<Routed>, ApiError> {
    // Only an Odraz cluster can have an ACL from here, and it says where each of its own came from.
    match source.cluster.call_any(&ListAclsRequest {}).await {
        Ok(response) => {
            let routed =
                |record: &AclRecord| Some((record.acl.clone(), acls::route(record, source_id, own_id)?));
            let listed = response.are_enforced.then(|| response.acls.iter().filter_map(routed).collect());
            return judge(response.error_code, listed);
        }
        Err(ClientError::Unsupported { .. }) => {}
        Err(error) => return Err(source.refusal(&error)),
    }
    let request = DescribeAclsRequest {
        resource_type_filter: ResourceType::ANY.0,
        pattern_type_filter: PatternType::ANY.0,
        operation: Operation::ANY.0,
        permission_type: Permission::ANY.0,
        ..Default::default()
    };
    let response = match source.cluster.call_any(&request).await {
        Ok(response) => response,
        // Such as a release of Odraz that had no ACLs.
        Err(ClientError::Unsupported { .. }) => return Ok(None),
        Err(error) => return Err(source.refusal(&error)),
    };
    let listed = acls::described(&response).map(|acl| (acl, vec![source_id.to_owned()]));
    judge(response.error_code, Some(listed.collect()))
}

fn judge(code: ErrorCode, listed: Option<Routed>) -> Result<Option<Routed>, ApiError> {
    match code {
        ErrorCode::NONE => Ok(listed),
        ErrorCode::SECURITY_DISABLED => Ok(None),
        ErrorCode::CLUSTER_AUTHORIZATION_FAILED => Err(code.because(format!(
            "the source refuses to list its ACLs ({code}), so none is copied or removed; grant the mirror's principal \
             DESCRIBE on the cluster, or set acls.include to nothing"
        ))),
        _ => Err(code.because(format!("the source cannot list its ACLs ({code}), so none is copied or removed"))),
    }
}
