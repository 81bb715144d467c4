//! Compares the source's ACLs with those here.

use odraz_metadata::Mirror;
use odraz_settings::MirrorSettings;
use odraz_wire::acl::{Acl, AclRecord};
use odraz_wire::{ApiError, ErrorCode};

use crate::mirror::Source;
use crate::mirror::acl_sync::{is_selected, selected_acls};
use crate::node::Node;

#[derive(Default)]
pub struct AclDrift {
    pub source_has_no_authorizer: bool,
    pub missing: Vec<Acl>,
    /// The mirror still holds them.
    pub revoked: Vec<Acl>,
    /// They became local in a failover, and the source has revoked them since. No sync removes them.
    pub outlived: Vec<Acl>,
}

pub(super) async fn compare(
    node: &Node,
    source: &Source,
    mirror: &Mirror,
    settings: &MirrorSettings,
) -> Result<AclDrift, ApiError> {
    if let Some(fault) = &settings.acl_fault {
        return Err(ErrorCode::INVALID_CONFIG.because(fault));
    }
    if settings.acls_include.is_empty() {
        return Ok(AclDrift::default());
    }
    let source_id = mirror.record.source_cluster_id.clone().unwrap_or_default();
    let own_id = node.view().image.cluster.cluster_id.to_string();
    let Some(wanted) = selected_acls(source, settings, &source_id, &own_id).await? else {
        return Ok(AclDrift { source_has_no_authorizer: true, ..Default::default() });
    };
    let here = &node.view().image.acls;
    let missing = wanted.keys().filter(|acl| here.get(acl).is_none()).cloned().collect();
    let mut drift = AclDrift { missing, ..Default::default() };
    let is_extra =
        |record: &&AclRecord| is_selected(settings, &record.acl) && !wanted.contains_key(&record.acl);
    // Those that were made here are here on purpose.
    for record in here.iter().filter(|record| !record.is_local).filter(is_extra) {
        if record.adopted_from.contains(&source_id) {
            drift.outlived.push(record.acl.clone());
        } else if record.claim_of(&source.name).is_some() {
            drift.revoked.push(record.acl.clone());
        }
    }
    Ok(drift)
}
