//! Real producers whose IDs are already in the log that they come to write to.
//!
//! Odraz draws its IDs so that this never happens by chance. So the producers get their IDs first, and hand-made
//! batches then use the same IDs, epochs and sequences at the source.

use std::sync::OnceLock;

use odraz_records::BatchBuilder;
use odraz_wire::Records;
use odraz_wire::messages::ProduceRequest;
use odraz_wire::messages::produce::{PartitionProduceData, TopicProduceData};

use crate::support::*;
use crate::transactions_support::*;

/// As many as a partition remembers of each producer.
const BATCHES: i32 = 5;

/// A Kafka that lets any producer ID open a transaction, as all did before 3.6.
pub fn trusting_kafka() -> &'static KafkaCluster {
    static KAFKA: OnceLock<KafkaCluster> = OnceLock::new();
    KAFKA.get_or_init(|| {
        let builder = KafkaCluster::builder(Release::V4_4);
        builder.property("transaction.partition.verification.enable", "false").start()
    })
}

/// The two values of each of [`BATCHES`] batches. No other call gives them.
fn new_values(prefix: &str) -> Vec<[String; 2]> {
    let name = unique_name(prefix);
    (0..BATCHES).map(|batch| [0, 1].map(|record| format!("{name}-{batch}-{record}"))).collect()
}

/// A producer ID with its epoch.
#[derive(Clone, Copy)]
struct Identity(i64, i16);

impl Identity {
    /// Writes the first batches of this producer to partition 0, and returns their values.
    #[track_caller]
    fn forge(self, bootstrap: &str, topic: &str, in_transaction: bool) -> Vec<String> {
        let mut leader = RawConnection::to_leader(bootstrap, topic, 0).unwrap();
        let values = new_values("forged");
        for (pair, sequence) in values.iter().zip((0..).step_by(2)) {
            let plain = BatchBuilder::new(0).producer(self.0, self.1, sequence);
            let mut batch = if in_transaction { plain.transactional() } else { plain };
            for value in pair {
                batch.push(now_ms(), None, Some(value.as_bytes()));
            }
            let records = Some(Records::Inline(batch.build().unwrap().into()));
            let partition_data = vec![PartitionProduceData { index: 0, records }];
            let request = ProduceRequest {
                transactional_id: in_transaction.then(|| "forged".to_owned()),
                acks: -1,
                timeout_ms: 30_000,
                topic_data: vec![TopicProduceData {
                    name: topic.into(),
                    partition_data,
                    ..Default::default()
                }],
            };
            assert_eq!(leader.call(&request, 7).responses[0].partition_responses[0].error_code, OK);
        }
        values.concat()
    }
}

/// An idempotent and a transactional producer of one cluster.
pub struct Applications {
    bootstrap: String,
    idempotent: (Producer, Identity),
    transactional: (Producer, Identity),
}

impl Applications {
    /// Lets both write to a topic of their own, which shows their IDs.
    pub fn start(kind: ClientKind, bootstrap: &str) -> Outcome<Applications> {
        let name = unique_name("applications");
        create(bootstrap, &name, 1, &[]);
        let idempotent = Client::shared(kind).producer(bootstrap, &[("linger.ms", "5")]);
        idempotent.send(&name, &[Record::new("first")])?;
        let first = fetch_all_batches(bootstrap, &name, 0)[0].header;
        let producer = transactional(kind, bootstrap, &name);
        begin_with(&producer, &name, 1, "first")?;
        producer.commit()?;
        let state = Transactor::new(bootstrap, Protocol::V2, &name).settled();
        Ok(Applications {
            bootstrap: bootstrap.into(),
            idempotent: (idempotent, Identity(first.producer_id, first.producer_epoch)),
            transactional: (producer, Identity(state.producer_id, state.producer_epoch)),
        })
    }

    /// Uses both IDs at a Kafka that verifies no transaction, and leaves one open there, which a commit of the
    /// real producer must not commit. Returns the values outside it.
    #[track_caller]
    pub fn forge_at_kafka(&self, kafka: &KafkaCluster, topic: &str) -> Vec<String> {
        let values = self.idempotent.1.forge(&kafka.bootstrap(), topic, false);
        self.transactional.1.forge(&kafka.bootstrap(), topic, true);
        values
    }

    /// Uses both IDs at a node, the transactional one with an epoch that would fence it. Returns the values.
    #[track_caller]
    pub fn forge_at_odraz(&self, node: &OdrazNode, topic: &str) -> Vec<String> {
        let Identity(id, epoch) = self.transactional.1;
        let identities = [self.idempotent.1, Identity(id, epoch + 100)];
        identities.iter().flat_map(|identity| identity.forge(&node.bootstrap(), topic, false)).collect()
    }

    /// Each writes batches like the forged ones, which must land at the end of the log under the same IDs. One
    /// more transaction is aborted. Returns the values that count.
    pub fn write(&self, topic: &str) -> Outcome<Vec<String>> {
        let end = wait_until("a leader", || bounds(&self.bootstrap, topic)).end;
        let (mut written, mut landed) = (Vec::new(), Vec::new());
        let mut send = |producer: &Producer| -> Outcome {
            for pair in new_values("real") {
                landed.extend(producer.send(topic, &pair.each_ref().map(|value| Record::new(&**value)))?);
                written.extend(pair);
            }
            Ok(())
        };
        let producer = &self.transactional.0;
        send(&self.idempotent.0)?;
        producer.begin()?;
        send(producer)?;
        producer.commit()?;
        let aborted_at = begin_with(producer, topic, 1, "aborted")?[0];
        producer.abort()?;
        assert_eq!(landed, Vec::from_iter(end..end + 4 * i64::from(BATCHES)));
        assert_becomes(Some((aborted_at + 2, aborted_at + 2)), || watermarks(&self.bootstrap, topic, 0));

        let headers = fetch_all_batches(&self.bootstrap, topic, 0).into_iter().map(|batch| batch.header);
        let new = headers.filter(|header| header.base_offset >= end);
        let mut ids = Vec::from_iter(new.map(|header| header.producer_id));
        ids.dedup();
        assert_eq!(ids, [self.idempotent.1.0, self.transactional.1.0], "the IDs did not collide");
        Ok(written)
    }
}
