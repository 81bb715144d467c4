//! Groups, their offsets and transactions, as state machines free of I/O.
//!
//! A [`Shard`] holds the state of one partition of an internal topic. Its operations take a [`Turn`], into which
//! they put records and replies. The caller stores the records, and only then lets the replies go.

mod classic;
mod consumer;
mod group;
mod offsets;
mod records;
mod shard;
mod share;
mod transactions;
mod turn;

pub use offsets::{
    ExportedGroup, ExportedOffset, FetchedOffsets, Marker, SharePosition, SourceOffset, SyncOutcome,
};
pub use records::Identity;
pub use shard::GroupShard;
pub use shard::Stager;
pub use share::{Acknowledgement, BatchSpan, Deliveries, Demand, ShareProgress, StoredRun};
pub use transactions::{Ending, LAST_PRODUCER_EPOCH, Producer, TransactionShard};
pub use turn::{Client, FormatError, Output, Responder, Shard, StoredRecord, Turn, partition_for};
