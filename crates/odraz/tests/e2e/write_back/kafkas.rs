//! The Kafka brokers with an authorizer that these tests share, and the rights on them.

use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use crate::switchover::support::*;

/// A test that changes rights on the cluster has a user of its own.
const USERS: [&str; 4] = ["app", "mirror", "newcomer", "demoted"];

/// Only the holder of [`proxy_turn`] may use its `bootstrap()`, which leads through the proxy.
pub fn guarded(release: Release) -> &'static KafkaCluster {
    static CLUSTERS: [OnceLock<KafkaCluster>; Release::ALL.len()] = [const { OnceLock::new() }; _];
    CLUSTERS[release as usize]
        .get_or_init(|| guarded_kafka_builder(release, &USERS, &[]).behind_proxies().start())
}

/// The sole use of the proxy in front of a [`guarded`] broker.
pub fn proxy_turn(kafka: &KafkaCluster) -> (&Proxy, MutexGuard<'static, ()>) {
    static TURN: Mutex<()> = Mutex::new(());
    let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    // A test that has failed may have left it cut.
    kafka.proxy(1).heal();
    (kafka.proxy(1), turn)
}

/// Lets `app` use the topics and groups whose names begin with `prefix`.
pub fn application_rights(prefix: &str) -> [String; 3] {
    [&format!("ALL Topic:{prefix}*"), &format!("ALL Group:{prefix}*"), "IDEMPOTENT_WRITE Cluster"]
        .map(|right| format!("ALLOW app {right}"))
}

/// What the manual lists for write-back, beyond the rights of any mirror.
pub fn write_back_rights(release: Release, user: &str, prefix: &str) -> Vec<String> {
    let mut rights = vec![write_right(user, prefix), format!("ALLOW {user} READ Group:{prefix}*")];
    rights.extend(["CREATE", "ALTER", "DELETE"].map(|right| format!("ALLOW {user} {right} Topic:{prefix}*")));
    rights.extend(marker_rights(user));
    rights.extend((release == Release::V2_8).then(|| format!("ALLOW {user} IDEMPOTENT_WRITE Cluster")));
    rights
}

pub fn write_right(user: &str, prefix: &str) -> String {
    format!("ALLOW {user} WRITE Topic:{prefix}*")
}

/// The second is for the fence, but newer releases take markers under it too.
pub fn marker_rights(user: &str) -> [String; 2] {
    ["CLUSTER_ACTION", "ALTER"].map(|right| format!("ALLOW {user} {right} Cluster"))
}
