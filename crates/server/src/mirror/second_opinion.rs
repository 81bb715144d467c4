//! Notices that the source broker which tells this node about leaders is out of date. One that is cut off from its
//! cluster goes on answering, and may go on leading a log that no longer grows.

use std::sync::Arc;
use std::time::Duration;

use odraz_wire::messages::metadata::MetadataResponseTopic;
use tokio::time::{sleep, timeout};

use super::Source;
use super::leaders::{Leaders, REFRESH_INTERVAL};

/// Short enough for several brokers to be asked before a missing topic counts as deleted.
const SHORTEST_PAUSE: Duration = Duration::from_millis(500);

/// Asks each broker in turn, and turns to one that knows more.
pub(super) async fn run(source: Arc<Source>) {
    let mut leaders = source.leaders.subscribe();
    for turn in 0usize.. {
        sleep(SHORTEST_PAUSE).await;
        let lacks_a_topic = leaders.wait_for(|leaders| leaders.topics.values().any(Result::is_err));
        let _ = timeout(REFRESH_INTERVAL - SHORTEST_PAUSE, lacks_a_topic).await;
        let brokers: Vec<i32> = source.cluster.brokers().into_keys().collect();
        let names: Vec<String> = leaders.borrow().topics.keys().cloned().collect();
        if brokers.len() < 2 || names.is_empty() {
            continue;
        }
        let broker = brokers[turn % brokers.len()];
        if let Ok(Ok(response)) = timeout(REFRESH_INTERVAL, source.cluster.metadata_at(broker, names)).await
            && response.topics.iter().any(|topic| is_news(topic, &leaders.borrow()))
        {
            source.cluster.prefer(broker);
            source.refresh_leaders();
        }
    }
}

fn is_news(topic: &MetadataResponseTopic, leaders: &Leaders) -> bool {
    match topic.name.as_ref().and_then(|name| leaders.topics.get(name)) {
        Some(Ok(known)) if known.id == topic.topic_id => topic.partitions.iter().any(|found| {
            known.partitions.get(&found.partition_index).is_none_or(|(_, epoch)| epoch.0 < found.leader_epoch)
        }),
        Some(Err(_)) => !topic.error_code.is_error(),
        _ => false,
    }
}
