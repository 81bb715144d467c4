//! A producer and a consumer group, which note what they sent and read.

use std::time::Duration;

use odraz_records::{BatchBuilder, Compression};
use odraz_settings::Address;
use odraz_wire::messages::offset_commit::{OffsetCommitRequestPartition, OffsetCommitRequestTopic};
use odraz_wire::messages::*;
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::sleep;

use super::broker::{Broker, PARTITIONS, TOPIC, bad_batch, first};
use super::tally::{Order, orders_in};
use crate::failure::Failure;

pub const GROUP: &str = "billing";
pub const ORDERS_PER_BATCH: usize = 10;

const MEMBER: &str = "demo-consumer";
const SEND_PAUSE: Duration = Duration::from_millis(5);
const POLL_PAUSE: Duration = Duration::from_millis(50);
const REBALANCE_TIMEOUT_MS: i32 = 60_000;

const INIT_PRODUCER_ID_VERSION: i16 = 4;
const FIND_COORDINATOR_VERSION: i16 = 3;
const HEARTBEAT_VERSION: i16 = 1;
const OFFSET_COMMIT_VERSION: i16 = 9;
const OFFSET_FETCH_VERSION: i16 = 7;

/// An idempotent producer.
pub struct Producer {
    broker: Broker,
    id: i64,
    epoch: i16,
    sequences: [i32; PARTITIONS],
    next_number: usize,
}

impl Producer {
    pub async fn connect(address: &Address, next_number: usize) -> Result<Self, Failure> {
        let mut broker = Broker::connect(address).await?;
        let read = |response: InitProducerIdResponse| {
            response.error_code.into_result(None)?;
            Ok((response.producer_id, response.producer_epoch))
        };
        let (id, epoch) =
            broker.ask(&InitProducerIdRequest::default(), INIT_PRODUCER_ID_VERSION, read).await?;
        Ok(Self { broker, id, epoch, sequences: [0; PARTITIONS], next_number })
    }

    /// Sends a batch to the partition whose turn it is, and returns its orders once they are acknowledged.
    pub async fn send(&mut self) -> Result<Vec<Order>, Failure> {
        let numbers = self.next_number..self.next_number + ORDERS_PER_BATCH;
        let partition = numbers.start / ORDERS_PER_BATCH % PARTITIONS;
        let mut batch = BatchBuilder::new(0).compression(Compression::Zstd).producer(
            self.id,
            self.epoch,
            self.sequences[partition],
        );
        let now_ms = jiff::Timestamp::now().as_millisecond();
        for number in numbers.clone() {
            let value = format!(r#"{{"order":{number},"item":"book","quantity":{}}}"#, number % 5 + 1);
            batch.push(now_ms, Some(number.to_string().as_bytes()), Some(value.as_bytes()));
        }
        let first_offset = self.broker.produce(partition, batch.build().map_err(bad_batch)?).await?;
        self.sequences[partition] += ORDERS_PER_BATCH as i32;
        self.next_number = numbers.end;
        Ok(numbers.zip(first_offset..).map(|(number, offset)| Order { number, partition, offset }).collect())
    }

    /// Sends this many batches in the background.
    pub fn run(mut self, batches: usize) -> Running {
        let (notes, orders) = watch::channel(Vec::new());
        let task = tokio::spawn(async move {
            for _ in 0..batches {
                let acknowledged = self.send().await?;
                notes.send_modify(|orders| orders.extend(acknowledged));
                sleep(SEND_PAUSE).await;
            }
            Ok(())
        });
        Running { task, orders }
    }
}

/// The only member of its group.
pub struct Consumer {
    broker: Broker,
    member_epoch: i32,
    /// Where the group's commits had it start. A partition without one is read from its beginning.
    pub commits: [Option<i64>; PARTITIONS],
}

impl Consumer {
    pub async fn join(address: &Address) -> Result<Self, Failure> {
        let mut broker = Broker::connect(address).await?;
        let find = FindCoordinatorRequest { key: GROUP.to_owned(), ..Default::default() };
        let found = |found: FindCoordinatorResponse| Ok(found.error_code.into_result(found.error_message)?);
        broker.ask(&find, FIND_COORDINATOR_VERSION, found).await?;
        let mut consumer = Self { broker, member_epoch: 0, commits: [None; PARTITIONS] };
        while consumer.heartbeat().await? < PARTITIONS {
            sleep(POLL_PAUSE).await;
        }
        consumer.read_commits().await?;
        Ok(consumer)
    }

    /// Reads and commits in the background.
    pub fn run(mut self) -> Running {
        let (notes, orders) = watch::channel(Vec::new());
        let task = tokio::spawn(async move {
            let mut positions = self.commits.map(Option::unwrap_or_default);
            loop {
                for (partition, position) in positions.iter_mut().enumerate() {
                    let fetched = self.broker.fetch(partition, *position).await?;
                    let mut read = orders_in(partition, &fetched.bytes)?;
                    read.retain(|order| order.offset >= *position);
                    notes.send_modify(|orders| orders.extend(read));
                    *position = fetched.next_offset;
                }
                self.commit(positions).await?;
                self.heartbeat().await?;
                sleep(POLL_PAUSE).await;
            }
        });
        Running { task, orders }
    }

    /// Returns how many partitions the reply assigns.
    async fn heartbeat(&mut self) -> Result<usize, Failure> {
        let request = ConsumerGroupHeartbeatRequest {
            group_id: GROUP.to_owned(),
            member_id: MEMBER.to_owned(),
            member_epoch: self.member_epoch,
            rebalance_timeout_ms: REBALANCE_TIMEOUT_MS,
            subscribed_topic_names: Some(vec![TOPIC.to_owned()]),
            topic_partitions: (self.member_epoch == 0).then(Vec::new),
            ..Default::default()
        };
        let read = |response: ConsumerGroupHeartbeatResponse| {
            response.error_code.into_result(response.error_message)?;
            let topics = response.assignment.into_iter().flat_map(|assignment| assignment.topic_partitions);
            Ok((response.member_epoch, topics.map(|topic| topic.partitions.len()).sum()))
        };
        let (member_epoch, assigned) = self.broker.ask(&request, HEARTBEAT_VERSION, read).await?;
        self.member_epoch = member_epoch;
        Ok(assigned)
    }

    async fn read_commits(&mut self) -> Result<(), Failure> {
        let request = OffsetFetchRequest { group_id: GROUP.to_owned(), topics: None, ..Default::default() };
        let read = |response: OffsetFetchResponse| {
            response.error_code.into_result(None)?;
            Ok(std::array::from_fn(|partition| {
                let mut commits = response.topics.iter().flat_map(|topic| &topic.partitions);
                let commit = commits.find(|commit| commit.partition_index == partition as i32)?;
                Some(commit.committed_offset).filter(|offset| *offset >= 0)
            }))
        };
        self.commits = self.broker.ask(&request, OFFSET_FETCH_VERSION, read).await?;
        Ok(())
    }

    async fn commit(&mut self, positions: [i64; PARTITIONS]) -> Result<(), Failure> {
        let partitions = (0..).zip(positions).map(|(partition_index, committed_offset)| {
            OffsetCommitRequestPartition { partition_index, committed_offset, ..Default::default() }
        });
        let request = OffsetCommitRequest {
            group_id: GROUP.to_owned(),
            generation_id_or_member_epoch: self.member_epoch,
            member_id: MEMBER.to_owned(),
            topics: vec![OffsetCommitRequestTopic {
                name: TOPIC.to_owned(),
                partitions: partitions.collect(),
                ..Default::default()
            }],
            ..Default::default()
        };
        let read = |response: OffsetCommitResponse| {
            let results = first(response.topics)?.partitions;
            Ok(results.iter().try_for_each(|result| result.error_code.into_result(None))?)
        };
        self.broker.ask(&request, OFFSET_COMMIT_VERSION, read).await
    }
}

/// An application at work, which stops when this is dropped.
pub struct Running {
    task: JoinHandle<Result<(), Failure>>,
    orders: watch::Receiver<Vec<Order>>,
}

impl Running {
    /// What it has had acknowledged, or has read, so far.
    pub fn orders(&self) -> Vec<Order> {
        self.orders.borrow().clone()
    }

    pub async fn wait_for(&mut self, condition: impl Fn(&[Order]) -> bool) -> Result<Vec<Order>, Failure> {
        if self.orders.wait_for(|orders| condition(orders)).await.is_ok() {
            return Ok(self.orders());
        }
        self.finish().await?;
        Err(Failure::Work("an application ended early".to_owned()))
    }

    /// Waits for it to end by itself.
    pub async fn finish(&mut self) -> Result<Vec<Order>, Failure> {
        (&mut self.task).await.map_err(|error| Failure::Work(format!("an application broke: {error}")))??;
        Ok(self.orders())
    }

    /// Waits for it to find its broker gone.
    pub async fn lose_broker(mut self) -> Result<Vec<Order>, Failure> {
        match self.finish().await {
            Err(Failure::Unreachable(_)) => Ok(self.orders()),
            other => other,
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.task.abort();
    }
}
