//! Brings this node's replicas in line with each new metadata image, then publishes both as a view.

use std::sync::Arc;
use std::time::Duration;

use odraz_log::{Log, LogError};
use odraz_metadata::{Image, PartitionId, Topic};
use tracing::{error, info, warn};

use super::{Replica, Role, TopicRules, View, WriteError, remains};
use crate::node::Node;

const OFFLINE_RETRY_INTERVAL: Duration = Duration::from_secs(2);

pub async fn reconcile(node: Arc<Node>) {
    // An image that is still being replayed could have a folder removed that a later topic owns.
    while node.metadata.update(|_| Ok(())).await.is_err() {
        tokio::time::sleep(OFFLINE_RETRY_INTERVAL).await;
    }
    let mut images = node.metadata.images();
    let mut view = View::default();
    loop {
        let image = images.borrow_and_update().clone();
        remove_departed(&node, &mut view, &image).await;
        if remains::clear(&node, &image).await {
            continue;
        }
        update_present(&node, &mut view, &image).await;
        let must_retry = !view.offline.is_empty() || remains::pending(&node, &image).next().is_some();
        view.image = image;
        node.views.send_replace(Arc::new(view.clone()));
        tokio::select! {
            biased;
            changed = images.changed() => if changed.is_err() { return },
            () = tokio::time::sleep(OFFLINE_RETRY_INTERVAL), if must_retry => {}
        }
    }
}

async fn remove_departed(node: &Node, view: &mut View, image: &Image) {
    let stays = |id: PartitionId, incarnation: Option<u64>| {
        image.topics.get(&id.topic_id).is_some_and(|topic| {
            incarnation.is_none_or(|incarnation| incarnation == topic.record.incarnation)
                && topic.partition(id.index).is_some_and(|partition| partition.replicas.contains(&node.id()))
        })
    };
    view.offline =
        view.offline.iter().filter(|(id, _)| stays(**id, None)).map(|(id, why)| (*id, why.clone())).collect();
    let departed: Vec<Arc<Replica>> = view
        .replicas
        .values()
        .filter(|replica| !stays(replica.id, Some(replica.incarnation)))
        .cloned()
        .collect();
    if departed.is_empty() {
        return;
    }
    for replica in &departed {
        view.replicas.remove(&replica.id);
    }
    // This is waited for, as a new topic may need the folder's name.
    node.workers
        .aside(move || {
            for replica in departed {
                if let Some(Err(error)) = replica.close().map(Log::delete) {
                    warn!("{replica}: {error}; remove the folder by hand");
                }
            }
        })
        .await;
}

async fn update_present(node: &Arc<Node>, view: &mut View, image: &Image) {
    let same_mirrors = image.mirrors.ptr_eq(&view.image.mirrors);
    let (mut changed, mut missing) = (Vec::new(), Vec::new());
    for (topic_id, topic) in &image.topics {
        let same_topic = view.image.topics.get(topic_id).is_some_and(|old| Arc::ptr_eq(old, topic));
        if same_topic && same_mirrors && view.offline.is_empty() {
            continue;
        }
        let rules = Arc::new(TopicRules::new(topic, image, &node.settings.raw));
        for partition in topic.partitions.iter().filter(|partition| partition.replicas.contains(&node.id())) {
            let role = Role {
                partition: partition.clone(),
                rules: rules.clone(),
                leads: partition.leader == node.id(),
            };
            match view.replicas.get(&partition.id()) {
                Some(replica) => {
                    let old = replica.role();
                    if old.partition != role.partition || old.rules != role.rules {
                        log_state_change(replica, &old, &role);
                        changed.push((replica.lane, (replica.clone(), role)));
                    }
                }
                // A mirror topic can return with the same ID, so its new folder would look like the old one.
                None if remains::pending(node, image).any(|remains| remains.name == topic.name()) => {
                    let why = format!("{} waits for the removal of a deleted topic's folders", topic.name());
                    view.offline.insert(partition.id(), why);
                }
                None => {
                    let lane = usize::from(topic_id.0[15]) + partition.index as usize;
                    missing.push((lane, (topic.clone(), role, lane)));
                }
            }
        }
    }
    let assumed = node.workers.each_in_order(changed, |(replica, role)| replica.assume(role));
    let opener = node.clone();
    let opened = node.workers.each_in_order(missing, move |(topic, role, lane)| {
        let name = format!("{}-{}", topic.name(), role.partition.index);
        (
            role.partition.id(),
            open(&opener, &topic, role, lane)
                .map_err(|error| format!("{name} is offline: {}", WriteError::Log(error))),
        )
    });
    assumed.await;
    for (id, result) in opened.await {
        match result {
            Ok(replica) => {
                view.offline.remove(&id);
                view.replicas.insert(id, Arc::new(replica));
            }
            Err(why) if view.offline.insert(id, why.clone()).as_ref() != Some(&why) => error!("{why}"),
            Err(_) => {}
        }
    }
}

fn open(node: &Node, topic: &Topic, role: Role, lane: usize) -> Result<Replica, LogError> {
    let dir = node.data_dir.partition_dir(topic.name(), role.partition.index);
    let log = Log::open(
        node.env.disk.clone(),
        &dir,
        topic.record.id.0,
        role.rules.log_config(),
        node.env.wall_ms(),
    )?;
    let recovery = log.recovery();
    let replica = Replica::new(log, topic, role, lane);
    if recovery.truncated_bytes > 0 {
        warn!("{replica}: cut {} bytes of a torn write from the end of the log", recovery.truncated_bytes);
    }
    if recovery.lost_bytes > 0 {
        error!("{replica}: the log has lost {} bytes that were synced; check the disk", recovery.lost_bytes);
    }
    if recovery.rebuilt_indexes > 0 || recovery.rebuilt_checkpoint {
        info!("{replica}: rebuilt missing or damaged indexes from the log");
    }
    Ok(replica)
}

fn log_state_change(replica: &Replica, old: &Role, new: &Role) {
    let Some(progress) = new.partition.progress.as_ref().filter(|_| new.leads) else { return };
    match &progress.error {
        _ if old.partition.mirror_state() == Some(progress.state) => {}
        Some(cause) => error!("{replica} is {}: {cause}", progress.state.name()),
        None => info!("{replica} is {}", progress.state.name()),
    }
}
