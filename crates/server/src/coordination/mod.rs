//! Runs a coordinator: one task for each partition of its internal topic that this node leads.
//!
//! The task owns the partition's [`Shard`]. It runs operations in the order in which they came, stores their records
//! together, and holds back every reply until all that the reply could reveal is committed.

mod load;
mod task;

use std::collections::BTreeMap;
use std::sync::Arc;

use odraz_coordinator::{Responder, Shard, Turn, partition_for};
use odraz_metadata::{Configs, Image, LocalEpoch, PartitionRecord, TopicRecord, topics};
use odraz_settings::Properties;
use odraz_wire::{ApiError, ErrorCode};
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};

use crate::node::{Node, TaskGuard};
use crate::replicas::{Replica, TopicRef};

type Operation<S> = Box<dyn FnOnce(&mut S, &mut Turn<'_>) + Send>;
/// It needs no bound of its own, as each connection has only so many requests under way.
type Mailbox<S> = mpsc::UnboundedSender<Operation<S>>;

/// The internal topic of a coordinator.
pub struct StateTopic {
    pub name: &'static str,
    pub partition_count: usize,
    pub configs: Properties,
    pub commit_timeout: std::time::Duration,
}

pub struct Coordinator<S> {
    topic: StateTopic,
    new_shard: fn(&Arc<Node>, LocalEpoch) -> S,
    running: Mutex<BTreeMap<i32, Running<S>>>,
}

struct Running<S> {
    replica: Arc<Replica>,
    epoch: LocalEpoch,
    mailbox: Mailbox<S>,
    _task: TaskGuard,
}

impl<S: Shard> Coordinator<S> {
    pub fn new(topic: StateTopic, new_shard: fn(&Arc<Node>, LocalEpoch) -> S) -> Self {
        Self { topic, new_shard, running: Mutex::default() }
    }

    /// Creates the internal topic, unless it exists.
    pub async fn ensure_topic(&self, node: &Node) -> Result<(), ApiError> {
        let StateTopic { name, partition_count, configs, .. } = &self.topic;
        if node.view().image.topic(name).is_some() {
            return Ok(());
        }
        let id = node.env.random_id();
        node.update(|draft| {
            if draft.image().topic(name).is_some() {
                return Ok(());
            }
            let factor = topics::wanted_internal_replicas(draft.image());
            let assignments = topics::place(draft.image(), *partition_count, factor)?;
            let topic = TopicRecord {
                id,
                name: (*name).to_owned(),
                configs: Configs(configs.clone()),
                ..Default::default()
            };
            topics::add_topic(draft, topic)?;
            topics::add_partitions(draft, id, assignments, |_| {});
            Ok(())
        })
        .await
    }

    /// The partition that holds `key`. Its leader is the key's coordinator.
    pub fn partition_of<'a>(&self, image: &'a Image, key: &str) -> Option<&'a Arc<PartitionRecord>> {
        let topic = image.topic(self.topic.name)?;
        topic.partition(partition_for(key, topic.partitions.len()))
    }

    /// Loads the shards that this node comes to lead, so that their timers run, and drops those that it loses.
    pub async fn follow_leadership(&self, node: &Arc<Node>) {
        let mut views = node.views.subscribe();
        loop {
            self.mailboxes(node);
            if views.changed().await.is_err() {
                return;
            }
        }
    }

    /// One entry for each partition, with NOT_COORDINATOR for those led elsewhere.
    fn mailboxes(&self, node: &Arc<Node>) -> Vec<Result<Mailbox<S>, ErrorCode>> {
        let count = node.view().image.topic(self.topic.name).map_or(0, |topic| topic.partitions.len() as i32);
        self.running.lock().retain(|&index, _| index < count);
        (0..count).map(|index| self.mailbox(node, index)).collect()
    }

    fn mailbox(&self, node: &Arc<Node>, index: i32) -> Result<Mailbox<S>, ErrorCode> {
        let mut running = self.running.lock();
        // Read under the lock, so that an older view never undoes what a newer one started.
        let view = node.view();
        let replica = view.leader(TopicRef::Name(self.topic.name), index, -1).map_err(|code| {
            running.remove(&index);
            if code == ErrorCode::KAFKA_STORAGE_ERROR {
                ErrorCode::COORDINATOR_NOT_AVAILABLE
            } else {
                ErrorCode::NOT_COORDINATOR
            }
        })?;
        let epoch = replica.role().partition.leader_epoch;
        if let Some(current) =
            running.get(&index).filter(|shard| Arc::ptr_eq(&shard.replica, replica) && shard.epoch == epoch)
        {
            return Ok(current.mailbox.clone());
        }
        let (mailbox, operations) = mpsc::unbounded_channel();
        let term = task::Term {
            node: node.clone(),
            replica: replica.clone(),
            epoch,
            commit_timeout: self.topic.commit_timeout,
        };
        let _task = node.tasks.spawn_vital("coordinator", term.run(self.new_shard, operations));
        running.insert(index, Running { replica: replica.clone(), epoch, mailbox: mailbox.clone(), _task });
        Ok(mailbox)
    }

    /// Queues, at once, an operation on the shard of `key` that may reply in a later turn.
    pub fn ask_later<T: Send + 'static, F: FnOnce(&mut S, Responder<T>, &mut Turn<'_>) + Send + 'static>(
        &self,
        node: &Arc<Node>,
        key: &str,
        operation: F,
    ) -> impl Future<Output = Result<T, ErrorCode>> + Send + use<S, T, F> {
        let index = self.partition_of(&node.view().image, key).map(|partition| partition.index);
        send(index.ok_or(ErrorCode::NOT_COORDINATOR).and_then(|index| self.mailbox(node, index)), operation)
    }

    /// Queues, at once, an operation on the shard of `key`.
    pub fn ask<T, E, F>(
        &self,
        node: &Arc<Node>,
        key: &str,
        operation: F,
    ) -> impl Future<Output = Result<T, E>> + Send + use<S, T, E, F>
    where
        T: Send + 'static,
        E: From<ErrorCode> + Send + 'static,
        F: FnOnce(&mut S, &mut Turn<'_>) -> Result<T, E> + Send + 'static,
    {
        let reply = self.ask_later(node, key, |shard, responder, turn| {
            let result = operation(shard, turn);
            turn.reply(responder, result);
        });
        async { reply.await? }
    }

    /// Queues, at once, an operation on one partition's shard.
    pub fn ask_partition<F: FnOnce(&mut S, &mut Turn<'_>) + Send + 'static>(
        &self,
        node: &Arc<Node>,
        index: i32,
        operation: F,
    ) -> impl Future<Output = Result<(), ErrorCode>> + Send + use<S, F> {
        send(self.mailbox(node, index), |shard: &mut S, responder, turn: &mut Turn<'_>| {
            operation(shard, turn);
            turn.reply(responder, ());
        })
    }

    /// Reads from each shard that this node leads.
    pub async fn read_all<T: Send + 'static>(
        &self,
        node: &Arc<Node>,
        read: impl Fn(&S) -> T + Clone + Send + 'static,
    ) -> Vec<Result<T, ErrorCode>> {
        let led = self
            .mailboxes(node)
            .into_iter()
            .filter(|mailbox| !matches!(mailbox, Err(ErrorCode::NOT_COORDINATOR)));
        let ask = |mailbox| {
            let read = read.clone();
            send(mailbox, move |shard: &mut S, responder, turn: &mut Turn<'_>| {
                turn.reply(responder, read(shard))
            })
        };
        let replies: Vec<_> = led.map(ask).collect();
        futures_util::future::join_all(replies).await
    }
}

fn send<S, T: Send + 'static, F: FnOnce(&mut S, Responder<T>, &mut Turn<'_>) + Send + 'static>(
    mailbox: Result<Mailbox<S>, ErrorCode>,
    operation: F,
) -> impl Future<Output = Result<T, ErrorCode>> + Send + use<S, T, F> {
    let (sender, reply) = oneshot::channel();
    let responder: Responder<T> = Box::new(move |value| drop(sender.send(value)));
    // An operation that is dropped, here or later, closes `reply`. The client then looks for the coordinator again.
    let sent =
        mailbox.map(|mailbox| drop(mailbox.send(Box::new(|shard, turn| operation(shard, responder, turn)))));
    async move {
        sent?;
        reply.await.map_err(|_| ErrorCode::NOT_COORDINATOR)
    }
}
