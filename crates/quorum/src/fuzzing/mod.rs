//! The parsers of messages and of the journal, for `tools/fuzz`, with no Raft running behind them.
//!
//! Each function parses its input as a node does, and encodes again what it has accepted.

mod samples;

use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use odraz_disk::Disk;
use odraz_wire::Wire;
use openraft::raft::{AppendEntriesRequest, AppendEntriesResponse, TransferLeaderRequest};
use openraft::raft::{VoteRequest, VoteResponse};

pub use self::samples::{sample_answers, sample_payloads, sample_requests};
use crate::journal::Journal;
use crate::message::{self, Install, Reply, Request};
use crate::stored::Stored;
use crate::types::{Snapshot, Types};

pub fn request(message: Bytes) -> Option<Bytes> {
    let (header, request) = message::decode_request(message).ok()?;
    let request = match request {
        Request::Append(append) => {
            Request::Append(AppendEntriesRequest::<Types>::try_from(append).ok()?.into())
        }
        Request::Vote(candidacy) => Request::Vote(VoteRequest::<Types>::from(candidacy).into()),
        Request::Snapshot(Install { vote, snapshot }) => {
            Request::Snapshot(Install { vote, snapshot: Snapshot::try_from(snapshot).ok()?.into() })
        }
        Request::TakeOver(order) => Request::TakeOver(TransferLeaderRequest::<Types>::from(order).into()),
        other => other,
    };
    Some(message::encode_request(&header, &request))
}

pub fn answer(message: Bytes) -> Option<Bytes> {
    let reply = match message::decode_answer(message).ok()? {
        Reply::Append(appended) => Reply::Append(AppendEntriesResponse::<Types>::from(appended).into()),
        Reply::Vote(ballot) => Reply::Vote(VoteResponse::<Types>::from(ballot).into()),
        other => other,
    };
    Some(message::encode_answer(Ok(reply)))
}

/// The payloads of the shortest journal that stands for the one in `dir`.
pub fn journal(disk: Arc<dyn Disk>, dir: &Path) -> Option<Vec<Vec<u8>>> {
    let (mut journal, payloads) = Journal::read(disk, dir).ok()?;
    let stored = Stored::replay(payloads).ok()?;
    journal.recover().ok()?;
    Some(stored.to_records().iter().map(Wire::to_bytes).collect())
}
