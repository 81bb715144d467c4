//! What a failover must know about a mirror's ACLs. They decide whether applications get in at all.

use std::time::Duration;

use odraz_wire::mirror::{DescribeClusterMirrorsRequest, DescribedSync};

use crate::admin::Admin;
use crate::output::{escaped, span};

pub const ACL_SYNC: &str = "acls";
/// A notice must not hold up a failover.
const PATIENCE: Duration = Duration::from_secs(3);

pub async fn read(admin: &Admin, mirror: &str) -> Vec<String> {
    let request = DescribeClusterMirrorsRequest {
        mirror_names: Some(vec![mirror.to_owned()]),
        topics: Some(Vec::new()),
        ..Default::default()
    };
    let Ok(Ok(response)) = tokio::time::timeout(PATIENCE, admin.call(&request)).await else {
        return Vec::new();
    };
    let syncs = response.mirrors.iter().flat_map(|mirror| &mirror.syncs);
    syncs.filter(|sync| sync.name == ACL_SYNC).flat_map(notices).map(|line| escaped(&line)).collect()
}

fn notices(sync: &DescribedSync) -> Vec<String> {
    let failure = sync.error_message.iter().map(|error| match sync.age_ms {
        ..0 => {
            format!("the ACLs may be missing or old, as no sync has worked since the node started: {error}")
        }
        age_ms => format!("the ACLs are as the source had them {} ago: {error}", span(age_ms)),
    });
    let faults = sync.skipped.iter().filter(|item| item.is_fault).take(1);
    failure
        .chain(faults.map(|item| format!("the ACL {} was not copied: {}", item.name, item.reason)))
        .collect()
}
