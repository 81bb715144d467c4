//! Record batches: a borrowed view, a builder, CRC and compression.
//!
//! Copying needs only [`batches`] and [`Batch::check_crc`], which neither allocate nor decompress.

mod batch;
mod builder;
mod compression;
mod control;
mod error;
mod header;
mod record;
mod varint;

pub use batch::{Batch, Batches, batches, join, reassign, stamp};
pub use builder::BatchBuilder;
pub use compression::{Compression, ORDINARY_RECORDS_BYTES};
pub use control::{Control, ControlType, pid_reset_batch, transaction_marker};
pub use error::BatchError;
pub use header::{BatchHeader, CRC_START, HEADER_BYTES, MAGIC, NO_PRODUCER_ID};
pub use record::{Header, Record, RecordIter, Records};
