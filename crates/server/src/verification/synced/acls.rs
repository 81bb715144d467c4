//! The ACLs that the mirror selects, whichever topics are chosen.

use odraz_metadata::acls::check;
use odraz_metadata::switchover::acl_fence;
use odraz_metadata::topic_admin::has_ended;
use odraz_wire::verification::Omission;

use super::look::{Drift, Look, Scene};
use crate::mirror::acl_sync::{is_selected, list};
use crate::verification::Halt;

pub async fn look(scene: &Scene<'_>) -> Result<Look, Halt> {
    let Scene { image, settings, source, .. } = *scene;
    let (mirror, mut look) = (&source.name, Look::default());
    let left_out =
        |reason: &str| Ok(Look { omissions: vec![Omission::by_rule("", reason)], ..Look::default() });
    if has_ended(image, mirror) {
        return left_out("every topic has been failed over, so the ACLs are this cluster's own");
    }
    if let Some(fault) = &settings.acl_fault {
        return Err(Halt::Lasting(format!("{fault}; correct it with `odraz mirror alter {mirror}`")));
    }
    if settings.acls_include.is_empty() {
        return left_out("acls.include selects none");
    }
    let source_id = image.mirror(mirror)?.record.source_cluster_id.clone().unwrap_or_default();
    let Some(mut wanted) = list(source, &source_id, &image.cluster.cluster_id.to_string()).await? else {
        return left_out("the source has no authorizer");
    };
    let fences = acl_fence::parts(wanted.keys());
    wanted.retain(|acl, _| is_selected(settings, acl) && !fences.contains(acl));
    let drift = |kind, there: bool, message: &str| Drift {
        kind,
        there: there.to_string(),
        here: (!there).to_string(),
        message: message.to_owned(),
        remedy: scene.describe_command(),
        is_beyond_sync: false,
    };
    for acl in wanted.keys() {
        look.item_count += 1;
        if image.acls.get(acl).is_none() {
            let mut missing =
                drift("missing-acl", true, "the source has this ACL, and this cluster lacks it");
            if let Err(error) = check(acl) {
                missing.remedy =
                    format!("correct it at the source, or add it to acls.exclude: {}", error.message);
                missing.is_beyond_sync = true;
            }
            look.drifts.insert(acl.to_string(), missing);
        }
    }
    for (acl, _) in image.acls.of_mirror(mirror).filter(|(acl, _)| !wanted.contains_key(acl)) {
        look.item_count += 1;
        let message =
            "the source has revoked this ACL, or the mirror no longer selects it, and it is still here";
        look.drifts.insert(acl.to_string(), drift("extra-acl", false, message));
    }
    if !wanted.is_empty() && !scene.node.settings.access.has_authorizer {
        let reason = "the ACLs are stored and not enforced here; set authorizer.class.name";
        look.omissions.push(Omission::by_rule("their effect", reason));
    }
    Ok(look)
}
