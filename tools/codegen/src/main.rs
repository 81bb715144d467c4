//! Generates the wire messages from Kafka's schemas.
//!
//! Unpack `common/message/*.json` from the `kafka-clients` jar, then run `cargo codegen DIR`.

mod render;
mod schema;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use schema::Message;

/// The APIs that Odraz serves or calls. Each one costs compile time, so the rest are left out.
const APIS: &[&str] = &[
    "AddOffsetsToTxn",
    "AddPartitionsToTxn",
    "AddRaftVoter",
    "AlterConfigs",
    "AlterPartitionReassignments",
    "AlterShareGroupOffsets",
    "AlterUserScramCredentials",
    "ApiVersions",
    "ConsumerGroupDescribe",
    "ConsumerGroupHeartbeat",
    "CreateAcls",
    "CreatePartitions",
    "CreateTopics",
    "DeleteAcls",
    "DeleteGroups",
    "DeleteRecords",
    "DeleteShareGroupOffsets",
    "DeleteTopics",
    "DescribeAcls",
    "DescribeClientQuotas",
    "DescribeCluster",
    "DescribeConfigs",
    "DescribeGroups",
    "DescribeLogDirs",
    "DescribeProducers",
    "DescribeQuorum",
    "DescribeShareGroupOffsets",
    "DescribeTopicPartitions",
    "DescribeTransactions",
    "DescribeUserScramCredentials",
    "ElectLeaders",
    "EndTxn",
    "Fetch",
    "FindCoordinator",
    "Heartbeat",
    "IncrementalAlterConfigs",
    "InitProducerId",
    "JoinGroup",
    "LeaveGroup",
    "ListConfigResources",
    "ListGroups",
    "ListOffsets",
    "ListPartitionReassignments",
    "ListTransactions",
    "Metadata",
    "OffsetCommit",
    "OffsetDelete",
    "OffsetFetch",
    "OffsetForLeaderEpoch",
    "Produce",
    "RemoveRaftVoter",
    "SaslAuthenticate",
    "SaslHandshake",
    "ShareAcknowledge",
    "ShareFetch",
    "ShareGroupDescribe",
    "ShareGroupHeartbeat",
    "SyncGroup",
    "TxnOffsetCommit",
    "UnregisterBroker",
    "WriteTxnMarkers",
];

/// Structures that travel inside the byte fields of other messages.
const EMBEDDED: &[&str] = &["ConsumerProtocolAssignment", "ConsumerProtocolSubscription"];

fn main() -> Result<()> {
    let schemas = PathBuf::from(std::env::args().nth(1).context("usage: cargo codegen SCHEMA_DIR")?);
    let output = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../crates/wire/src/messages");
    fs::create_dir_all(&output)?;
    let write =
        |name: &str, text: String| fs::write(output.join(format!("{}.rs", render::snake(name))), text);
    for api in APIS {
        let request = Message::load(&schemas, &format!("{api}Request"))?;
        let response = Message::load(&schemas, &format!("{api}Response"))?;
        write(api, render::api(api, &request, &response)?)?;
    }
    for name in EMBEDDED {
        write(name, render::embedded(&Message::load(&schemas, name)?)?)?;
    }
    Ok(write("mod", render::index(APIS, EMBEDDED))?)
}
