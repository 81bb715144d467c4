//! What only each node knows: its disks, its listeners, and the past of the copies that it leads.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::Duration;

use futures_util::future::join_all;
use odraz_client::ClientError;
use odraz_metadata::Image;
use odraz_sasl::scram::Hash;
use odraz_sasl::server::code_of;
use odraz_settings::security::tls::ClientAuth;
use odraz_settings::{Address, NodeSettings, PrincipalRules};
use tokio::time::timeout;

use super::rpc::*;
use crate::cluster::rpc::PartitionKey;
use crate::node::Node;
use crate::replicas::Replica;

/// A verdict must come even while a node or a disk hangs.
const PATIENCE: Duration = Duration::from_secs(2);

/// By node. An error completes the sentence "node 1 ...".
pub(super) type Reports = BTreeMap<i32, Result<NodeReadiness, &'static str>>;

/// Asks every broker, and the voters that are no brokers.
pub(super) async fn ask_all(node: &Node, image: &Image, request: &ReadNodeReadiness) -> Reports {
    let voters = node.metadata.quorum.status().voters.into_iter();
    let voters: &BTreeMap<i32, Address> =
        &voters.filter_map(|voter| Some((voter.peer.id, voter.peer.address.parse().ok()?))).collect();
    let ask = |id: i32| async move {
        let call = async {
            let answer = match voters.get(&id) {
                _ if id == node.id() => Ok(own_report(node, request).await),
                _ if image.is_active(id) => node.peers.call_broker(image, id, request).await,
                Some(address) if !image.brokers.contains_key(&id) => node.peers.call(address, request).await,
                _ => return Err("is down"),
            };
            answer.map_err(|error| match error {
                ClientError::Unsupported { .. } => "runs a release that cannot say",
                _ => "does not answer",
            })
        };
        (id, timeout(PATIENCE, call).await.unwrap_or(Err("does not answer")))
    };
    let ids: BTreeSet<i32> = image.brokers.keys().chain(voters.keys()).copied().collect();
    join_all(ids.into_iter().map(ask)).await.into_iter().collect()
}

pub async fn own_report(node: &Node, request: &ReadNodeReadiness) -> NodeReadiness {
    let folders = folders(node).await;
    let view = node.view();
    let named = request.topics.iter().filter_map(|name| view.image.topic(name));
    let held: u64 = named.flat_map(|topic| view.replicas_of(topic)).map(|it| it.reader.size_bytes()).sum();
    let mirrored = view.image.topics_of(&request.mirror_name).flat_map(|topic| view.replicas_of(topic));
    let copies =
        mirrored.filter(|replica| replica.role().leads).map(|replica| describe(node, replica)).collect();
    NodeReadiness { folders, held_bytes: signed(held), copies, logins: logins(&node.settings) }
}

fn signed(bytes: u64) -> i64 {
    bytes.try_into().unwrap_or(i64::MAX)
}

fn describe(node: &Node, replica: &Replica) -> LedCopy {
    let offsets = replica.reader.offsets();
    let health = replica.copy_status.lock().health(offsets.end, node.env.uptime_ms());
    let (span, size_bytes) = (offsets.end - offsets.start, signed(replica.reader.size_bytes()));
    LedCopy {
        partition: PartitionKey { topic_id: replica.id.topic_id, index: replica.id.index },
        last_source_end: health.last_source_end.unwrap_or(-1),
        behind_ms: health.behind_ms.unwrap_or(-1),
        newest_timestamp: replica.reader.last_batch().map_or(-1, |batch| batch.max_timestamp),
        log_start: offsets.start,
        size_bytes,
        bytes_per_offset: if span > 0 { size_bytes as f64 / span as f64 } else { -1.0 },
    }
}

async fn folders(node: &Node) -> Vec<Folder> {
    let is_broker = !node.settings.listeners.is_empty();
    let log_dirs = node.data_dirs.log_dirs.iter();
    let mut all: Vec<_> = log_dirs.map(|dir| (dir.path.clone(), is_broker, dir.failure().cloned())).collect();
    let apart = node.settings.metadata_log_dir.iter().filter(|dir| !node.settings.log_dirs.contains(dir));
    all.extend(apart.map(|dir| (dir.clone(), false, None)));
    let measure = |(path, holds_partitions, failure): (PathBuf, bool, Option<String>)| {
        let folder =
            Folder { path: path.display().to_string(), holds_partitions, failure, ..Default::default() };
        let disk = node.env.disk.clone();
        node.workers.aside(move || match folder.failure.is_none().then(|| disk.space(&path)) {
            Some(Ok(space)) => Folder {
                volume_id: space.volume_id,
                total_bytes: signed(space.total_bytes),
                free_bytes: signed(space.free_bytes),
                ..folder
            },
            Some(Err(error)) => Folder { failure: Some(error.to_string()), ..folder },
            None => folder,
        })
    };
    join_all(all.into_iter().map(measure)).await
}

impl NodeReadiness {
    /// What its partitions can still take. Folders on one volume count once.
    pub(super) fn free_bytes(&self) -> i64 {
        let usable = self.folders.iter().filter(|folder| folder.holds_partitions && folder.free_bytes >= 0);
        let volumes: BTreeMap<_, _> = usable.map(|folder| (folder.volume_id, folder.free_bytes)).collect();
        volumes.into_values().fold(0, i64::saturating_add)
    }

    /// What one partition can take, as it lives in one folder.
    pub(super) fn most_free_bytes(&self) -> i64 {
        let usable = self.folders.iter().filter(|folder| folder.holds_partitions);
        usable.map(|folder| folder.free_bytes).max().unwrap_or(0).max(0)
    }
}

fn logins(settings: &NodeSettings) -> Logins {
    let mut logins = Logins {
        has_authorizer: settings.access.has_authorizer,
        allows_everyone_without_acl: settings.access.allows_everyone_without_acl,
        ..Default::default()
    };
    let whole_subject = "DEFAULT".parse::<PrincipalRules>().ok();
    for security in settings.listeners.iter().filter_map(|it| settings.security.listeners.get(&it.name)) {
        logins.takes_anonymous |= !security.authenticates();
        for offer in security.sasl.iter().flat_map(|sasl| &sasl.offers) {
            logins.users.extend(offer.passwords.keys().cloned());
            logins.scram_mechanisms.extend(Hash::of(offer.mechanism).map(code_of));
            logins.takes_any_name |= offer.tokens.is_some();
        }
        let asking = security.tls.as_ref().filter(|tls| tls.client_auth != ClientAuth::None);
        match asking.and_then(|tls| tls.principal_rules.as_ref()) {
            Some(rules) if Some(rules) == whole_subject.as_ref() => logins.takes_subjects = true,
            Some(_) => logins.takes_any_name = true,
            None => {}
        }
    }
    logins
}
