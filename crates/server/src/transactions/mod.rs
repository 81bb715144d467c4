//! The transaction coordinator, and the two things that it has partitions do: clear writes, and take markers.

mod clearance;
mod endings;
mod markers;

use std::sync::Arc;
use std::time::Duration;

use odraz_coordinator::{TransactionShard, Turn};
use odraz_metadata::{Image, LocalEpoch, Topic};
use odraz_settings::{TopicSettings, TransactionSettings};
use odraz_wire::ErrorCode;
use tokio::time::timeout;

use crate::coordination::{Coordinator, StateTopic};
use crate::node::Node;
pub use clearance::{Claim, clear, join};
pub use markers::write_markers;

pub type Transactions = Coordinator<TransactionShard>;

const COMMIT_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a request waits for the markers of the transaction before it.
const COMPLETION_PATIENCE: Duration = Duration::from_secs(1);

pub fn coordinator(settings: &TransactionSettings) -> Transactions {
    let configs = [
        ("cleanup.policy", "compact".to_owned()),
        ("compression.type", "uncompressed".to_owned()),
        ("min.insync.replicas", settings.topic_min_isr.to_string()),
        ("segment.bytes", settings.topic_segment_bytes.to_string()),
        ("unclean.leader.election.enable", "false".to_owned()),
    ];
    let topic = StateTopic {
        name: "__transaction_state",
        partition_count: settings.topic_partitions,
        configs: configs.into_iter().map(|(key, value)| (key.to_owned(), value)).collect(),
        commit_timeout: COMMIT_TIMEOUT,
    };
    Coordinator::new(topic, new_shard)
}

/// The writer of a shard's markers ends when the shard is dropped.
fn new_shard(node: &Arc<Node>, epoch: LocalEpoch) -> TransactionShard {
    let (sender, endings) = tokio::sync::mpsc::unbounded_channel();
    node.tasks.spawn_vital("transaction marker", endings::finish_all(node.clone(), epoch, endings)).detach();
    TransactionShard::new(
        node.settings.transactions.clone(),
        Arc::new(move |ending| drop(sender.send(ending))),
    )
}

pub async fn run(node: Arc<Node>) {
    node.transactions.follow_leadership(&node).await;
}

/// Runs an operation, and again after a moment's wait if the previous transaction was still ending. That spares
/// the client a backoff.
pub async fn ask<T: Send + 'static>(
    node: &Arc<Node>,
    id: &str,
    operation: impl Fn(&mut TransactionShard, &str, &mut Turn<'_>) -> Result<T, ErrorCode>
    + Clone
    + Send
    + 'static,
) -> Result<T, ErrorCode> {
    if id.is_empty() {
        return Err(ErrorCode::INVALID_REQUEST);
    }
    let attempt = || {
        let (operation, own_id) = (operation.clone(), id.to_owned());
        node.transactions.ask(node, id, move |shard, turn| operation(shard, &own_id, turn))
    };
    match attempt().await {
        Err(ErrorCode::CONCURRENT_TRANSACTIONS) if await_completion(node, id).await => attempt().await,
        Err(
            ErrorCode::PRODUCER_FENCED
            | ErrorCode::INVALID_PRODUCER_ID_MAPPING
            | ErrorCode::INVALID_TXN_STATE
            | ErrorCode::TRANSACTION_ABORTABLE,
        ) => {
            if node.catch_up().await {
                attempt().await
            } else {
                Err(ErrorCode::COORDINATOR_NOT_AVAILABLE)
            }
        }
        first => first,
    }
}

fn requires_mirrors(node: &Node, topic: &Topic) -> bool {
    let configs = &topic.record.configs.0;
    configs.contains_key("min.insync.mirrors")
        && TopicSettings::resolve(configs, &node.settings.raw).min_insync_mirrors > 0
}

fn waits_for_mirrors(node: &Node, image: &Image, topic: &str, index: i32) -> bool {
    image.topic(topic).is_some_and(|topic| {
        topic.partition(index).is_some_and(|partition| !partition.insync_mirrors.members.is_empty())
            || requires_mirrors(node, topic)
    })
}

/// Whether a partition that required a mirror has become one. Its source may then have aborted what commits here.
pub fn is_handed_over(node: &Node, image: &Image, topic: &str, index: i32) -> bool {
    image.topic(topic).is_some_and(|topic| {
        topic.partition(index).is_some_and(|partition| partition.is_read_only())
            && requires_mirrors(node, topic)
    })
}

/// Whether the commit that is ending must not be confirmed before its markers are written. A failover aborts a
/// transaction whose marker the mirror lacks. Doubt counts as yes.
pub async fn awaits_mirrors(node: &Arc<Node>, id: &str) -> bool {
    let Ok(ending) = ask(node, id, |shard, id, _| shard.describe(id)).await else { return true };
    let is_awaited = || {
        let image = &node.view().image;
        (ending.topics.iter()).any(|part| {
            part.partitions.iter().any(|index| waits_for_mirrors(node, image, &part.topic, *index))
        })
    };
    is_awaited() || !node.catch_up().await || is_awaited()
}

/// Says whether the markers of the transaction that is ending, if one is, were written in time.
pub async fn await_completion(node: &Arc<Node>, id: &str) -> bool {
    let own_id = id.to_owned();
    let completion = node
        .transactions
        .ask_later(node, id, move |shard, responder, turn| shard.await_completion(&own_id, responder, turn));
    timeout(COMPLETION_PATIENCE, completion).await == Ok(Ok(()))
}
