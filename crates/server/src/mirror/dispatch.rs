//! Hands each partition to the fetcher of the source broker that leads it.

use std::collections::BTreeMap;
use std::sync::Arc;

use odraz_metadata::Topic;
use odraz_replica::RemotePartition;
use odraz_wire::ErrorCode;
use tokio::sync::watch;

use super::Source;
use super::leaders::{Leaders, copying, is_same_topic};
use crate::copy::{Assignment, Assignments, explain, note_problem, run_fetcher};
use crate::node::{Node, TaskGuard};
use crate::replicas::Replica;

pub(super) async fn run(node: Arc<Node>, source: Arc<Source>) {
    let (mut views, mut leaders) = (node.views.subscribe(), source.leaders.subscribe());
    // By source broker and fetcher number.
    let mut fetchers = BTreeMap::<(i32, usize), (watch::Sender<Assignments>, TaskGuard)>::new();
    loop {
        let (view, known) = (views.borrow_and_update().clone(), leaders.borrow_and_update().clone());
        let mut planned = BTreeMap::<(i32, usize), Assignments>::new();
        for (topic, replica) in copying(&view, &source.name) {
            match assign(topic, replica, &known) {
                Ok((broker, assignment)) => {
                    let number = replica.lane % node.settings.mirror_fetchers.max(1);
                    planned.entry((broker, number)).or_default().insert(replica.id, assignment);
                }
                Err(Some(problem)) => {
                    note_problem(replica, &problem);
                    source.refresh_leaders();
                }
                Err(None) => {}
            }
        }
        fetchers.retain(|key, _| planned.contains_key(key));
        for ((broker, number), assignments) in planned {
            let (sender, _) = fetchers.entry((broker, number)).or_insert_with(|| {
                let (sender, updates) = watch::channel(Assignments::new());
                (
                    sender,
                    node.tasks
                        .spawn_vital("fetcher", run_fetcher(node.clone(), source.clone(), broker, updates)),
                )
            });
            if *sender.borrow() != assignments {
                sender.send_replace(assignments);
            }
        }
        tokio::select! {
            biased;
            changed = views.changed() => if changed.is_err() { return },
            _ = leaders.changed() => {}
        }
    }
}

/// The source broker to fetch from. Otherwise the problem, or `None` if an answer is on its way.
fn assign(
    topic: &Topic,
    replica: &Arc<Replica>,
    leaders: &Leaders,
) -> Result<(i32, Assignment), Option<String>> {
    let link = topic.record.link.as_ref().ok_or(None)?;
    let found = leaders
        .topics
        .get(topic.name())
        .ok_or_else(|| leaders.problem.clone())?
        .as_ref()
        .map_err(|problem| problem.clone())?;
    if !is_same_topic(link.source_topic_id, found.id) {
        return Err(Some("the source's topic has another ID".to_owned()));
    }
    let (broker, epoch) = match found.partitions.get(&replica.id.index) {
        Some(&(broker, epoch)) if broker >= 0 => (broker, epoch),
        Some(_) => return Err(Some(explain(ErrorCode::LEADER_NOT_AVAILABLE, topic.name(), "READ"))),
        None => return Err(Some("the source does not list this partition".to_owned())),
    };
    let remote = RemotePartition {
        topic: replica.topic.clone(),
        topic_id: link.source_topic_id,
        index: replica.id.index,
    };
    // Brokers before 2.4 can list a stale epoch, and would then refuse it for ever. Topic IDs mark a newer one.
    let remote_epoch = if found.id.is_zero() { -1 } else { epoch.0 };
    let local_epoch = replica.role().partition.leader_epoch;
    Ok((broker, Assignment { replica: replica.clone(), remote, remote_epoch, local_epoch }))
}
