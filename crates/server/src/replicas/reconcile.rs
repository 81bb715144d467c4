//! Brings this node's replicas in line with each new metadata image, then publishes both as a view.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use odraz_log::Log;
use odraz_metadata::elections::{self, Rules};
use odraz_metadata::{Draft, Image, PartitionId, Topic};
use tracing::{error, warn};

use super::opening::{self, Opened};
use super::{Replica, Role, TopicRules, View, changes, remains};
use crate::cluster::membership::own_record;
use crate::mirror::alignment::discard_unused;
use crate::node::Node;

const RETRY_INTERVAL: Duration = Duration::from_secs(2);

/// Must start after the node has registered: an image from before could make it lead, or have it remove a folder
/// that a later topic owns.
pub async fn reconcile(node: Arc<Node>) {
    let mut images = node.metadata.images();
    let (first_image, sweeper) = (images.borrow().clone(), node.clone());
    node.workers.aside(move || opening::remove_moved(&sweeper, &first_image)).await;
    let mut reconciler = Reconciler {
        node: node.clone(),
        view: View::default(),
        on_failed_disk: BTreeSet::new(),
        incomplete: Vec::new(),
    };
    loop {
        let image = images.borrow_and_update().clone();
        let own_epoch = own_record(&node, &image).map(|broker| broker.epoch);
        if own_epoch.is_none() && node.settings.cluster.is_broker {
            return node.tasks.fail(format!("node {} has been registered by another process, or unregistered; give each node its own node.id", node.id()));
        }
        reconciler.remove_departed(&image).await;
        if remains::clear(&node, &image).await {
            continue;
        }
        changes::log_cluster(&node, &reconciler.view.image, &image);
        reconciler.update_present(&image, own_epoch.unwrap_or(0)).await;
        reconciler.view.image = image.clone();
        if reconciler.confess_incomplete().await {
            continue;
        }
        node.views.send_replace(Arc::new(reconciler.view.clone()));
        let must_retry = reconciler.view.offline.len() > reconciler.on_failed_disk.len()
            || remains::pending(&node, &image).next().is_some();
        tokio::select! {
            biased;
            changed = images.changed() => if changed.is_err() { return },
            () = node.data_dirs.failures.notified() => {}
            () = tokio::time::sleep(RETRY_INTERVAL), if must_retry => {}
        }
    }
}

struct Reconciler {
    node: Arc<Node>,
    view: View,
    /// These stay offline until the next start, so that no leader takes an empty log for the one that it knew.
    on_failed_disk: BTreeSet<PartitionId>,
    /// Replicas that the metadata must stop trusting before they serve.
    incomplete: Vec<PartitionId>,
}

impl Reconciler {
    async fn remove_departed(&mut self, image: &Image) {
        let (node_id, view) = (self.node.id(), &mut self.view);
        let stays = |id: &PartitionId| {
            image.partition(*id).is_some_and(|partition| partition.replicas.contains(&node_id))
        };
        view.offline =
            view.offline.iter().filter(|(id, _)| stays(id)).map(|(id, why)| (*id, why.clone())).collect();
        self.on_failed_disk.retain(stays);
        let is_current = |replica: &Replica| {
            stays(&replica.id) && image.topics[&replica.id.topic_id].record.incarnation == replica.incarnation
        };
        let departed: Vec<Arc<Replica>> = view
            .replicas
            .values()
            .filter(|replica| !is_current(replica) || replica.dir.failure().is_some())
            .cloned()
            .collect();
        if departed.is_empty() {
            return;
        }
        for replica in &departed {
            view.replicas.remove(&replica.id);
            if let Some(failure) = replica.dir.failure().filter(|_| is_current(replica)) {
                view.offline.insert(replica.id, format!("{replica} is offline: {failure}"));
                self.on_failed_disk.insert(replica.id);
            }
        }
        let close = move || {
            for replica in departed {
                if let Some(Err(error)) =
                    replica.close().filter(|_| replica.dir.failure().is_none()).map(Log::delete)
                {
                    warn!("{replica}: {error}; remove the folder by hand");
                }
            }
        };
        // This is waited for, as a new topic may need the folder's name.
        self.node.workers.aside(close).await;
    }

    async fn update_present(&mut self, image: &Image, own_epoch: i64) {
        let (node, view) = (&self.node, &mut self.view);
        let same_rules = image.mirrors.ptr_eq(&view.image.mirrors)
            && image.cluster.default_min_isr == view.image.cluster.default_min_isr;
        let (mut changed, mut missing) = (Vec::new(), Vec::new());
        for (topic_id, topic) in &image.topics {
            if same_rules
                && view.offline.is_empty()
                && view.image.topics.get(topic_id).is_some_and(|old| Arc::ptr_eq(old, topic))
            {
                continue;
            }
            for role in
                roles(node, image, topic).filter(|role| !self.on_failed_disk.contains(&role.partition.id()))
            {
                match view.replicas.get(&role.partition.id()) {
                    Some(replica) if *replica.role() == role => {}
                    Some(replica) => {
                        changes::log_partition(node, image, topic, Some(&replica.role()), &role);
                        changed.push((replica.lane, (replica.clone(), role)));
                    }
                    // A mirror topic can return with the same ID, so its new folder would look like the old one.
                    None if remains::pending(node, image).any(|remains| remains.name == topic.name()) => {
                        let why =
                            format!("{} waits for the removal of a deleted topic's folders", topic.name());
                        view.offline.insert(role.partition.id(), why);
                    }
                    None => {
                        let lane = usize::from(topic_id.0[15]) + role.partition.index as usize;
                        let is_new_here =
                            view.image.version > 0 && !view.offline.contains_key(&role.partition.id());
                        if is_new_here {
                            changes::log_partition(node, image, topic, None, &role);
                        }
                        missing.push((
                            lane,
                            (
                                topic.clone(),
                                role,
                                lane,
                                !is_new_here && (topic.record.incarnation as i64) < own_epoch,
                            ),
                        ));
                    }
                }
            }
        }
        let with_fresh_copy = |replica: &Arc<Replica>| {
            let old = &replica.role().partition;
            let has_it = old.owed_cut(node.id()).is_some_and(|owed| owed.has_fresh_copy);
            (has_it || (old.leader == node.id() && old.alignment().is_some())).then(|| replica.clone())
        };
        let aligned: Vec<_> =
            changed.iter().filter_map(|(_, (replica, _))| with_fresh_copy(replica)).collect();
        let assumed = node.workers.each_in_order(changed, |(replica, role)| replica.assume(role));
        let opener = node.clone();
        let opened = node.workers.each_in_order(
            missing,
            move |(topic, role, lane, is_old): (Arc<Topic>, Role, _, _)| {
                (role.partition.id(), opening::open(&opener, &topic, role, lane, is_old))
            },
        );
        assumed.await;
        if !aligned.is_empty() {
            let node_there = node.clone();
            // Nothing has to wait for the room that this frees.
            drop(node.workers.aside(move || aligned.iter().for_each(|it| discard_unused(&node_there, it))));
        }
        for (id, result) in opened.await {
            match result {
                Ok(Opened { replica, is_incomplete }) => {
                    let partition = replica.role().partition.clone();
                    self.incomplete.extend(
                        (is_incomplete && partition.replicas.len() > 1 && partition.is_trusted(node.id()))
                            .then_some(id),
                    );
                    view.offline.remove(&id);
                    view.replicas.insert(id, Arc::new(replica));
                }
                Err(why) if view.offline.insert(id, why.clone()).as_ref() != Some(&why) => error!("{why}"),
                Err(_) => {}
            }
        }
    }

    /// Says whether there was anything to confess, which makes the image stale.
    async fn confess_incomplete(&mut self) -> bool {
        if self.incomplete.is_empty() {
            return false;
        }
        let confess = |draft: &mut Draft| {
            for id in &self.incomplete {
                elections::edit_partition(draft, *id, |partition, rules| {
                    elections::lose(partition, self.node.id(), rules)
                });
            }
            Ok(())
        };
        match self.node.metadata.update(confess).await {
            Ok(_) => self.incomplete.clear(),
            Err(_) => tokio::time::sleep(RETRY_INTERVAL).await,
        }
        true
    }
}

fn roles<'a>(node: &'a Node, image: &'a Image, topic: &'a Topic) -> impl Iterator<Item = Role> + 'a {
    let (rules, elections) =
        (Arc::new(TopicRules::new(topic, image, &node.settings.raw)), Rules::of(image, topic));
    topic.partitions.iter().filter(|partition| partition.replicas.contains(&node.id())).map(
        move |partition| Role {
            partition: partition.clone(),
            rules: rules.clone(),
            leads: partition.leader == node.id() && partition.owed_cut(node.id()).is_none(),
            owes_cut: partition.owed_cut(node.id()).is_some(),
            min_isr: elections.min_isr(partition),
        },
    )
}
