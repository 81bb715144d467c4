//! Keeps one set of tasks running for each mirror.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::acl_sync::AclSync;
use super::config_sync::ConfigSync;
use super::group_sync::{ConsumerGroupSync, ShareGroupSync};
use super::topic_sync::TopicSync;
use super::{Source, alignment, dispatch, leaders, second_opinion, sync};
use crate::node::{Node, TaskGuard};
use crate::write_back;

pub async fn supervise(node: Arc<Node>) {
    let mut views = node.views.subscribe();
    let mut running = BTreeMap::<String, (Arc<Source>, Vec<TaskGuard>)>::new();
    loop {
        let image = views.borrow_and_update().image.clone();
        for (name, _) in running.extract_if(.., |name, _| !image.mirrors.contains_key(name)) {
            node.sources.forget(&name);
        }
        for name in image.mirrors.keys() {
            match node.sources.get(&node, name) {
                Ok(source) if running.get(name).is_some_and(|(current, _)| Arc::ptr_eq(current, &source)) => {
                }
                Ok(source) => {
                    drop(running.insert(name.clone(), (source.clone(), spawn_tasks(&node, &source))))
                }
                // Status shows why.
                Err(_) => drop(running.remove(name)),
            }
        }
        if views.changed().await.is_err() {
            return;
        }
    }
}

fn spawn_tasks(node: &Arc<Node>, source: &Arc<Source>) -> Vec<TaskGuard> {
    let tasks = &node.tasks;
    vec![
        tasks.spawn_vital("source leader", leaders::track(node.clone(), source.clone())),
        tasks.spawn_vital("second opinion", second_opinion::run(source.clone())),
        tasks.spawn_vital("fetch dispatch", dispatch::run(node.clone(), source.clone())),
        tasks.spawn_vital("alignment", alignment::run(node.clone(), source.clone())),
        tasks.spawn_vital("topic sync", sync::run(node.clone(), source.clone(), TopicSync)),
        tasks.spawn_vital("ACL sync", sync::run(node.clone(), source.clone(), AclSync)),
        tasks.spawn_vital("config sync", sync::run(node.clone(), source.clone(), ConfigSync::default())),
        tasks
            .spawn_vital("group sync", sync::run(node.clone(), source.clone(), ConsumerGroupSync::default())),
        tasks.spawn_vital(
            "share group sync",
            sync::run(node.clone(), source.clone(), ShareGroupSync::default()),
        ),
        tasks.spawn_vital("write-back dispatch", write_back::supervise(node.clone(), source.clone())),
        tasks.spawn_vital("write-back ends", write_back::follow_ends(node.clone(), source.clone())),
        tasks.spawn_vital(
            "write-back topics",
            sync::run(node.clone(), source.clone(), write_back::TopicSync::default()),
        ),
        tasks
            .spawn_vital("write-back groups", sync::run(node.clone(), source.clone(), write_back::GroupSync)),
    ]
}
