//! What the tests of transactions share, above all a producer that takes one step at a time.

use odraz_records::BatchBuilder;
use odraz_wire::messages::add_partitions_to_txn::AddPartitionsToTxnTopic;
use odraz_wire::messages::describe_transactions::TransactionState;
use odraz_wire::messages::offset_fetch::OffsetFetchRequestTopic;
use odraz_wire::messages::produce::{PartitionProduceData, TopicProduceData};
use odraz_wire::messages::txn_offset_commit::{TxnOffsetCommitRequestPartition, TxnOffsetCommitRequestTopic};
use odraz_wire::messages::*;
use odraz_wire::{Records, Request};

use crate::failover_support::read_all;
use crate::support::*;

pub const OK: ErrorCode = ErrorCode::NONE;

const PASSING: [ErrorCode; 8] = [
    ErrorCode::CONCURRENT_TRANSACTIONS,
    ErrorCode::COORDINATOR_LOAD_IN_PROGRESS,
    ErrorCode::COORDINATOR_NOT_AVAILABLE,
    ErrorCode::NOT_COORDINATOR,
    ErrorCode::NOT_ENOUGH_REPLICAS,
    ErrorCode::NOT_LEADER_OR_FOLLOWER,
    ErrorCode::REQUEST_TIMED_OUT,
    ErrorCode::NOT_ENOUGH_REPLICAS_AFTER_APPEND,
];

/// In version 2 brokers add the partitions, and each transaction has an epoch of its own.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Protocol {
    V1,
    V2,
}

#[derive(Clone, Copy)]
enum Target<'a> {
    Coordinator,
    Group,
    Leader(&'a str, i32),
}

/// Each step is repeated until the answer is definite. A clone sends what the original would have sent then.
#[derive(Clone)]
pub struct Transactor {
    pub protocol: Protocol,
    /// The transactional ID, and the name of its group.
    pub name: String,
    pub id: i64,
    pub epoch: i16,
    bootstrap: String,
}

impl Transactor {
    pub fn new(bootstrap: &str, protocol: Protocol, name: &str) -> Self {
        Self { protocol, name: name.into(), id: -1, epoch: -1, bootstrap: bootstrap.into() }
    }

    #[track_caller]
    pub fn start(bootstrap: &str, protocol: Protocol, name: &str) -> Self {
        let mut transactor = Self::new(bootstrap, protocol, name);
        assert_eq!(transactor.init(600_000), OK);
        transactor
    }

    fn version(&self, in_version_2: i16) -> i16 {
        in_version_2 - i16::from(self.protocol == Protocol::V1)
    }

    fn find(&self, key_type: i8) -> Option<FindCoordinatorResponse> {
        let request = FindCoordinatorRequest { key: self.name.clone(), key_type, ..Default::default() };
        let found = RawConnection::try_connect(&self.bootstrap).ok()?.try_call(&request, 3).ok()?;
        (found.error_code == OK).then_some(found)
    }

    pub fn coordinator(&self) -> i32 {
        wait_until("a transaction coordinator", || self.find(1)).node_id
    }

    #[track_caller]
    fn ask<R: Request>(
        &self,
        target: Target<'_>,
        request: &R,
        version: i16,
        code: impl Fn(&R::Response) -> ErrorCode,
    ) -> (ErrorCode, R::Response) {
        let to_coordinator = |key_type| {
            let found = self.find(key_type)?;
            RawConnection::try_connect(&format!("{}:{}", found.host, found.port)).ok()
        };
        wait_until(&format!("a definite answer to {} for {}", R::API.name, self.name), || {
            let mut connection = match target {
                Target::Coordinator => to_coordinator(1)?,
                Target::Group => to_coordinator(0)?,
                Target::Leader(topic, index) => {
                    RawConnection::to_leader(&self.bootstrap, topic, index).ok()?
                }
            };
            let reply = connection.try_call(request, version).ok()?;
            Some((code(&reply), reply)).filter(|(code, _)| !PASSING.contains(code))
        })
    }

    pub fn init(&mut self, transaction_timeout_ms: i32) -> ErrorCode {
        let request = InitProducerIdRequest {
            transactional_id: Some(self.name.clone()),
            transaction_timeout_ms,
            producer_id: self.id,
            producer_epoch: self.epoch,
            ..Default::default()
        };
        let (code, reply) = self.ask(Target::Coordinator, &request, 5, |reply| reply.error_code);
        if code == OK {
            (self.id, self.epoch) = (reply.producer_id, reply.producer_epoch);
        }
        code
    }

    /// The code for each partition, in order.
    pub fn add_partitions(&self, topic: &str, partitions: &[i32]) -> Vec<ErrorCode> {
        let request = AddPartitionsToTxnRequest {
            v3_and_below_transactional_id: self.name.clone(),
            v3_and_below_producer_id: self.id,
            v3_and_below_producer_epoch: self.epoch,
            v3_and_below_topics: vec![AddPartitionsToTxnTopic {
                name: topic.into(),
                partitions: partitions.into(),
            }],
            ..Default::default()
        };
        let codes = |reply: &AddPartitionsToTxnResponse| {
            let mut results = reply.results_by_topic_v3_and_below[0].results_by_partition.clone();
            results.sort_by_key(|result| result.partition_index);
            Vec::from_iter(results.iter().map(|result| result.partition_error_code))
        };
        codes(&self.ask(Target::Coordinator, &request, 3, |reply| codes(reply)[0]).1)
    }

    pub fn add_offsets(&self) -> ErrorCode {
        let request = AddOffsetsToTxnRequest {
            transactional_id: self.name.clone(),
            producer_id: self.id,
            producer_epoch: self.epoch,
            group_id: self.name.clone(),
        };
        self.ask(Target::Coordinator, &request, 3, |reply| reply.error_code).0
    }

    /// Sends one record, whose key is its value, and nothing else.
    pub fn produce(&self, topic: &str, index: i32, sequence: i32, value: &str) -> ErrorCode {
        let mut batch = BatchBuilder::new(0).producer(self.id, self.epoch, sequence).transactional();
        batch.push(now_ms(), Some(value.as_bytes()), Some(value.as_bytes()));
        let records = Some(Records::Inline(batch.build().unwrap().into()));
        let partition_data = vec![PartitionProduceData { index, records }];
        let request = ProduceRequest {
            transactional_id: Some(self.name.clone()),
            acks: -1,
            timeout_ms: 30_000,
            topic_data: vec![TopicProduceData { name: topic.into(), partition_data, ..Default::default() }],
        };
        let code = |reply: &ProduceResponse| reply.responses[0].partition_responses[0].error_code;
        self.ask(Target::Leader(topic, index), &request, self.version(12), code).0
    }

    /// Sends an offset for partition 0, and nothing else.
    pub fn commit_offset(&self, topic: &str, committed_offset: i64) -> ErrorCode {
        let partitions = vec![TxnOffsetCommitRequestPartition { committed_offset, ..Default::default() }];
        let request = TxnOffsetCommitRequest {
            transactional_id: self.name.clone(),
            group_id: self.name.clone(),
            producer_id: self.id,
            producer_epoch: self.epoch,
            topics: vec![TxnOffsetCommitRequestTopic {
                name: topic.into(),
                partitions,
                ..Default::default()
            }],
            ..Default::default()
        };
        self.ask(Target::Group, &request, self.version(5), |reply| reply.topics[0].partitions[0].error_code).0
    }

    /// Writes a record as a client of this protocol does.
    #[track_caller]
    pub fn write(&self, topic: &str, index: i32, sequence: i32, value: &str) {
        if self.protocol == Protocol::V1 {
            assert_eq!(self.add_partitions(topic, &[index]), [OK]);
        }
        assert_eq!(self.produce(topic, index, sequence, value), OK);
    }

    /// Writes an offset as a client of this protocol does.
    #[track_caller]
    pub fn write_offset(&self, topic: &str, offset: i64) {
        if self.protocol == Protocol::V1 {
            assert_eq!(self.add_offsets(), OK);
        }
        assert_eq!(self.commit_offset(topic, offset), OK);
    }

    pub fn end(&mut self, committed: bool) -> ErrorCode {
        let request = EndTxnRequest {
            transactional_id: self.name.clone(),
            producer_id: self.id,
            producer_epoch: self.epoch,
            committed,
        };
        let (code, reply) =
            self.ask(Target::Coordinator, &request, self.version(5), |reply| reply.error_code);
        if code == OK && self.protocol == Protocol::V2 {
            (self.id, self.epoch) = (reply.producer_id, reply.producer_epoch);
        }
        code
    }

    /// The coordinator's view, once no marker is on its way.
    pub fn settled(&self) -> TransactionState {
        let request = DescribeTransactionsRequest { transactional_ids: vec![self.name.clone()] };
        let code = |reply: &DescribeTransactionsResponse| match &reply.transaction_states[0] {
            state if state.transaction_state.starts_with("Prepare") => ErrorCode::CONCURRENT_TRANSACTIONS,
            state => state.error_code,
        };
        self.ask(Target::Coordinator, &request, 0, code).1.transaction_states.remove(0)
    }

    /// The group's offset in partition 0, which is refused while a transaction holds another.
    pub fn stable_offset(&self, topic: &str) -> (ErrorCode, i64) {
        let request = OffsetFetchRequest {
            group_id: self.name.clone(),
            topics: Some(vec![OffsetFetchRequestTopic { name: topic.into(), partition_indexes: vec![0] }]),
            require_stable: true,
            ..Default::default()
        };
        let reply = self.ask(Target::Group, &request, 7, |reply| reply.error_code).1;
        (reply.topics[0].partitions[0].error_code, reply.topics[0].partitions[0].committed_offset)
    }
}

/// Creates a topic with the default replication factor, and waits for its leaders.
#[track_caller]
pub fn create(bootstrap: &str, topic: &str, partitions: i32, configs: &[(&str, &str)]) {
    let admin = java().admin(bootstrap, &[]);
    admin.create_topic(&NewTopic::new(topic, partitions).replication(-1).configs(configs)).unwrap();
    admin.wait_for_leaders(topic, partitions);
}

/// One node with a topic.
pub fn node_with(topic: &str, partitions: i32) -> OdrazNode {
    let node = OdrazNode::start(ODRAZ, &[]);
    create(&node.bootstrap(), topic, partitions, &[]);
    node
}

/// The last stable offset and the high watermark, if the leader answers.
pub fn watermarks(bootstrap: &str, topic: &str, partition: i32) -> Option<(i64, i64)> {
    let mut leader = RawConnection::to_leader(bootstrap, topic, partition).ok()?;
    let end = leader.list_offset(topic, partition, -1).ok()?;
    let fetched =
        leader.fetch(topic, partition, end, true).ok().filter(|fetched| fetched.error_code == OK)?;
    Some((fetched.last_stable_offset, fetched.high_watermark))
}

/// The committed values, partition by partition, once no transaction is open.
#[track_caller]
pub fn settled_values(bootstrap: &str, topic: &str, partitions: i32) -> Vec<String> {
    for partition in 0..partitions {
        wait_until("the end of every transaction", || {
            watermarks(bootstrap, topic, partition).filter(|(stable, end)| stable == end)
        });
    }
    read_all(bootstrap, topic, partitions, "read_committed").iter().map(ConsumedRecord::text).collect()
}

/// Begins a transaction, and sends a value to each of the first `partitions` partitions.
pub fn begin_with(producer: &Producer, topic: &str, partitions: i32, value: &str) -> ClientResult<Vec<i64>> {
    producer.begin()?;
    let record = |partition| Record::new(value).key(value).partition(partition);
    producer.send(topic, &Vec::from_iter((0..partitions).map(record)))
}

pub fn transactional(kind: ClientKind, bootstrap: &str, name: &str) -> Producer {
    Client::shared(kind).producer(bootstrap, &[("transactional.id", name), ("linger.ms", "0")])
}

/// Runs Kafka's transaction tool.
pub fn transactions_tool(bootstrap: &str, line: &str) -> Output {
    kafka_tool(
        "TransactionsCommand",
        &Vec::from_iter(["--bootstrap-server", bootstrap].into_iter().chain(line.split(' '))),
    )
}
