//! Notices that the source broker which informs this node is out of date. One that is cut off from its cluster goes
//! on answering, and may go on leading a log that no longer grows.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use odraz_wire::messages::metadata::MetadataResponse;
use tokio::time::{sleep, timeout};

use super::Source;

const INTERVAL: Duration = Duration::from_secs(2);
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Opinion {
    /// No other broker knows better, or there is none.
    Agrees,
    /// The source's calls go to a broker that knows better from now on.
    Overrules,
    Silent,
}

/// Asks the brokers in turn whether they still list the informant. That takes no topics, so it stays cheap.
pub(super) async fn run(source: Arc<Source>) {
    for turn in 0usize.. {
        sleep(INTERVAL).await;
        let others = others(&source);
        let chosen = turn.checked_rem(others.len()).map(|position| others[position]);
        if consult(&source, chosen.as_slice(), &MetadataResponse::default()).await == Opinion::Overrules {
            source.refresh_leaders();
        }
    }
}

/// What all other brokers say to the informant's answer.
pub(super) async fn on(source: &Source, answer: &MetadataResponse) -> Opinion {
    consult(source, &others(source), answer).await
}

fn others(source: &Source) -> Vec<i32> {
    let informant = source.cluster.informant();
    source.cluster.brokers().into_keys().filter(|id| Some(*id) != informant).collect()
}

async fn consult(source: &Source, brokers: &[i32], answer: &MetadataResponse) -> Opinion {
    let names: Vec<String> = answer.topics.iter().filter_map(|topic| topic.name.clone()).collect();
    let ask = |&broker: &i32| {
        let asked = timeout(PATIENCE, source.cluster.metadata_at(broker, names.clone()));
        // A broker that has just started knows no brokers.
        async move { Some((broker, asked.await.ok()?.ok().filter(|reply| !reply.brokers.is_empty())?)) }
    };
    let replies: Vec<_> = join_all(brokers.iter().map(ask)).await.into_iter().flatten().collect();
    let believed = source.cluster.brokers();
    let knows_better = |reply: &MetadataResponse| {
        let is_dropped = |id: &i32| reply.brokers.iter().all(|broker| broker.node_id != *id);
        // Behind a load balancer the informant is unknown, and it may be any broker that has been dropped.
        source.cluster.informant().map_or_else(|| believed.keys().any(is_dropped), |id| is_dropped(&id))
            || has_later_epoch(reply, answer)
    };
    match replies.iter().find(|(_, reply)| knows_better(reply)) {
        Some((broker, _)) => {
            source.cluster.prefer(*broker);
            Opinion::Overrules
        }
        None if replies.is_empty() && !brokers.is_empty() => Opinion::Silent,
        None => Opinion::Agrees,
    }
}

fn has_later_epoch(reply: &MetadataResponse, than: &MetadataResponse) -> bool {
    let epochs = |response: &MetadataResponse| -> BTreeMap<_, _> {
        let partitions = response.topics.iter().flat_map(|topic| {
            let key = |index| (topic.name.clone(), topic.topic_id, index);
            topic.partitions.iter().map(move |found| (key(found.partition_index), found.leader_epoch))
        });
        partitions.collect()
    };
    let known = epochs(than);
    epochs(reply).iter().any(|(partition, epoch)| known.get(partition).is_some_and(|known| known < epoch))
}
