//! Fetches and runs real Kafka, real clients and Odraz for tests and benchmarks.
//!
//! It needs `java`, `javac`, `mvn`, `go`, `python3` and `chromedriver`, and keeps what it fetches in [`cache_dir`].
//! Everything listens on loopback, and no process or temporary folder outlives the test process.
//! A failure to set something up is a panic. Calls that a broker may refuse return a `Result`.
//!
//! ```no_run
//! use odraz_testkit::*;
//!
//! # fn main() -> ClientResult<()> {
//! let kafka = KafkaCluster::shared(Release::V4_4);
//! let topic = kafka.unique_topic("orders", 1, &[]);
//! let client = Client::shared(ClientKind::Librdkafka);
//! let producer = client.producer(&kafka.bootstrap(), &[("compression.type", "lz4")]);
//! producer.send(&topic, &Record::generate(0, 0..100, 200))?;
//!
//! let odraz = OdrazNode::start("target/debug/odraz", &["--mirror", &kafka.bootstrap(), "--topics", &topic]);
//! odraz.cli(&["mirror", "wait", "default"]).success();
//! assert_same_batches(
//!     &fetch_all_batches(&kafka.bootstrap(), &topic, 0),
//!     &fetch_all_batches(&odraz.bootstrap(), &topic, 0),
//! );
//!
//! let mut consumer = client.consumer(&odraz.bootstrap(), &[]);
//! consumer.assign(&topic, [0], Start::Earliest)?;
//! assert_eq!(consumer.read_to_end()?.len(), 100);
//! # Ok(())
//! # }
//! ```

mod batches;
mod browser;
mod cache;
mod client;
mod cluster;
mod franz_go_suite;
mod kafka;
pub mod logins;
mod node;
pub mod pki;
mod port;
mod process;
mod proxy;
mod raw;
pub mod secured;
mod wait;
mod worker;

pub use batches::{
    StoredBatch, assert_same_batches, fetch_all_batches, first_difference, segment_batches, segment_files,
    split_batches, try_fetch_all_batches,
};
pub use browser::Browser;
pub use cache::{cache_dir, python};
pub use client::*;
pub use cluster::{OdrazCluster, OdrazClusterBuilder};
pub use franz_go_suite::{FranzGoSuite, SuiteRun, Verdict};
pub use kafka::{
    Jvm, KafkaBuilder, KafkaCluster, Release, SharedCluster, kafka_tool, mirror_maker_classpath, unique_name,
};
pub use node::{HttpReply, MirrorRow, OdrazNode, plain_settings};
pub use port::Port;
pub use process::{Output, Process, run, temp_dir};
pub use proxy::{Aim, Mishap, Proxy};
pub use raw::RawConnection;
pub use wait::{DEADLINE, wait_until, wait_within};
pub use worker::Worker;
