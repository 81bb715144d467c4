//! Hands each partition to the fetcher of the source broker that leads it.

use std::sync::Arc;
use std::time::Duration;

use odraz_metadata::Topic;
use odraz_replica::RemotePartition;
use odraz_wire::ErrorCode;
use tokio::time::Instant;

use super::Source;
use super::leaders::{Leaders, copying, is_same_topic};
use crate::copy::{Assignment, Fetchers, Origin, explain, note_problem};
use crate::node::Node;
use crate::replicas::Replica;

/// The leaders are read every few seconds, and seldom change. This often the partitions are handed out all the same.
const REVIEW_INTERVAL: Duration = Duration::from_secs(30);

pub(super) async fn run(node: Arc<Node>, source: Arc<Source>) {
    let (mut views, mut leaders) = (node.views.subscribe(), source.leaders.subscribe());
    let mut fetchers = Fetchers::new(Origin::Source(source.clone()), node.settings.mirror_fetchers);
    loop {
        let (view, known) = (views.borrow_and_update().clone(), leaders.borrow_and_update().clone());
        let mut is_settled = true;
        let assignments = copying(&view, &source.name).filter_map(|(topic, replica)| {
            let assigned = assign(topic, replica, &known);
            if let Err(Some(problem)) = &assigned {
                is_settled = false;
                note_problem(replica, problem);
                source.refresh_leaders();
            }
            assigned.ok()
        });
        fetchers.assign(&node, assignments);
        let assigned = Instant::now();
        let news = async {
            while leaders.changed().await.is_ok()
                && is_settled
                && *leaders.borrow() == known
                && assigned.elapsed() < REVIEW_INTERVAL
            {}
        };
        tokio::select! {
            biased;
            changed = views.changed() => if changed.is_err() { return },
            () = news => {}
        }
    }
}

/// The source broker to fetch from. Otherwise the problem, or `None` if an answer is on its way.
fn assign(
    topic: &Topic,
    replica: &Arc<Replica>,
    leaders: &Leaders,
) -> Result<(i32, Assignment), Option<String>> {
    // Read once: an assignment under the epoch of an alignment would let batches in before its cut.
    let role = replica.role();
    let link = topic.record.link.as_ref().filter(|_| role.partition.alignment().is_none()).ok_or(None)?;
    let found = leaders
        .topics
        .get(topic.name())
        .ok_or_else(|| leaders.problem.clone())?
        .as_ref()
        .map_err(|problem| problem.clone())?;
    if !is_same_topic(link.source_topic_id, found.id) {
        return Err(Some("the source's topic has another ID".to_owned()));
    }
    if found.is_older_than(replica) && !found.is_confirmed {
        return Err(Some("the source's leader is older than the copy's last record".to_owned()));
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
    let local_epoch = role.partition.leader_epoch;
    Ok((broker, Assignment { replica: replica.clone(), remote, remote_epoch, local_epoch }))
}
