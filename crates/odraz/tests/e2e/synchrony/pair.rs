//! Two clusters, a topic, and a synchronous mirror across a slow link.

use std::time::Duration;

use odraz_records::BatchBuilder;
use odraz_wire::Records;
use odraz_wire::messages::produce::{PartitionProduceData, ProduceRequest, TopicProduceData};
use serde_json::Value;

pub use crate::failover_support::read_all;
pub use crate::support::*;

pub const TOPIC: &str = "orders";
pub const REQUIRED: (&str, &str) = ("min.insync.mirrors", "1");
pub const QUICK_DROP: (&str, &str) = ("mirror.lag.time.max.ms", "2000");
/// Longer than any wait of a test, so a mirror that leaves has said so itself.
pub const NO_DROP: (&str, &str) = ("mirror.lag.time.max.ms", "3600000");
/// An asynchronous copy would always lack the latest records.
const ROUND_TRIP: Duration = Duration::from_millis(40);

pub struct Pair {
    pub source: OdrazCluster,
    pub standby: OdrazCluster,
    pub partitions: i32,
}

impl Pair {
    /// Returns once the mirror is in sync.
    pub fn start(size: i32, partitions: i32, configs: &[(&str, &str)]) -> Pair {
        let source = OdrazCluster::builder(ODRAZ, size).proxied().start();
        for id in source.ids() {
            source.broker_link(id).delay_callers("odraz-mirror-", ROUND_TRIP);
        }
        let pair = Pair { source, standby: OdrazCluster::start(ODRAZ, size, &[]), partitions };
        let topic =
            NewTopic::new(TOPIC, partitions).replication(size).configs(&[("min.insync.replicas", "2")]);
        pair.admin().create_topic(&topic.configs(configs)).unwrap();
        pair.source.wait_for_full_isr(TOPIC);
        create_mirror(pair.standby.healthy_node(), MIRROR, &pair.source.bootstrap(), TOPIC, &["mode=sync"])
            .success();
        pair.wait_until_in_sync();
        pair
    }

    pub fn admin(&self) -> Admin {
        java().admin(&self.source.bootstrap(), &[])
    }

    /// Runs `odraz mirror COMMAND` on the mirror.
    pub fn steer(&self, command: &str, args: &[&str]) -> String {
        self.standby.healthy_node().cli(&[&["mirror", command, MIRROR], args].concat()).success()
    }

    pub fn source_status(&self) -> Value {
        serde_json::from_str(&self.source.healthy_node().cli(&["cluster", "status", "--json"]).stdout)
            .unwrap()
    }

    /// The partitions that have a mirror in sync, as the source says.
    pub fn covered_count(&self) -> usize {
        let status = self.source_status();
        let partitions = status["synchronousTopics"][0]["partitions"].as_array().cloned().unwrap_or_default();
        partitions.iter().filter(|partition| partition["insyncMirrors"][0].is_object()).count()
    }

    #[track_caller]
    pub fn wait_until_in_sync(&self) {
        let all = self.partitions as usize;
        assert_becomes((all, vec![Value::Bool(true); all]), || {
            let copies = standings(self.standby.healthy_node());
            (self.covered_count(), copies.iter().map(|standing| standing["isInSync"].clone()).collect())
        });
    }

    #[track_caller]
    pub fn wait_until_out_of_sync(&self) {
        assert_becomes(0, || self.covered_count());
    }

    /// Writes one record to partition 0, with no retry.
    pub fn write(&self, acks: i16, timeout_ms: i32) -> ErrorCode {
        let batch = BatchBuilder::new(0).push(now_ms(), None, Some(b"raw")).build().unwrap();
        let partition_data =
            vec![PartitionProduceData { index: 0, records: Some(Records::Inline(batch.into())) }];
        let topic_data =
            vec![TopicProduceData { name: TOPIC.to_owned(), partition_data, ..Default::default() }];
        let request = ProduceRequest { acks, timeout_ms, topic_data, transactional_id: None };
        let mut leader = RawConnection::to_leader(&self.source.bootstrap(), TOPIC, 0).unwrap();
        leader.call(&request, 9).responses[0].partition_responses[0].error_code
    }

    /// The high watermark of the source's partition 0.
    pub fn shown(&self) -> Option<i64> {
        bounds(&self.source.bootstrap(), TOPIC).map(|bounds| bounds.end)
    }

    /// The batches in the source's partition 0, shown or not.
    pub fn stored(&self) -> Vec<StoredBatch> {
        segment_batches(&self.source.partition_dir(self.source.leader(TOPIC, 0), TOPIC, 0).unwrap())
    }
}

/// The `synchrony` of each row of `mirror describe --json`.
pub fn standings(node: &OdrazNode) -> Vec<Value> {
    let rows = serde_json::from_str::<Vec<Value>>(&node.cli(&["mirror", "describe", "--json"]).stdout);
    rows.unwrap_or_default().iter().map(|row| row["synchrony"].clone()).collect()
}
