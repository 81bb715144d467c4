//! What the clients did and were told. Clients only write it, and checkers only read it.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;

use crate::cluster::{Partition, Site, Topic};
use crate::tenures::{TenureId, Tenures};

/// A partition, in one of the clusters.
pub type Place = (Site, Partition);

#[derive(Default)]
pub struct History {
    pub acknowledged: Vec<Sighting>,
    /// The values that a producer had sent without an answer, and then sent again after a failover.
    pub sent_across_failover: BTreeSet<String>,
    /// Each batch that a consumer has read, by its first offset.
    pub seen: BTreeMap<(Place, i64), BTreeSet<Bytes>>,
    pub committed_reads: BTreeSet<(Place, CommittedRead)>,
    pub commits: BTreeMap<(&'static str, Place), Commits>,
    pub resumes: Vec<Resume>,
    pub transactions: Vec<Transaction>,
    /// The last mirrored offset of each partition, once a failover has ended.
    pub mirror_ends: BTreeMap<Partition, i64>,
    pub tenures: Tenures,
    /// What consumers have read in a tenure.
    pub consumed: Vec<Sighting>,
    pub moves: BTreeMap<&'static str, u64>,
    pub node_failures: Vec<String>,
    /// Errors that no fault excuses.
    pub refusals: Vec<String>,
}

/// A cluster has told a client that a value is at an offset.
pub struct Sighting {
    pub place: Place,
    pub offset: i64,
    pub value: String,
    pub at_ms: u64,
    pub tenure: Option<TenureId>,
}

/// A transactional batch in a reply to a `read_committed` consumer.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct CommittedRead {
    pub batch: Bytes,
    /// False if the reply marked it as aborted.
    pub is_delivered: bool,
}

/// It writes its value to every partition of its topic.
pub struct Transaction {
    pub site: Site,
    pub topic: Topic,
    /// The one that it began and ended in.
    pub tenure: Option<TenureId>,
    pub value: String,
    pub ending: Ending,
}

/// What its producer knows.
#[derive(Clone, Copy, Debug)]
pub enum Ending {
    NeverCommitted,
    CommitUnanswered,
    Committed { at_ms: u64 },
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Commits {
    /// Answered or not.
    pub highest_sent: Option<i64>,
    pub last_acknowledged_ms: Option<u64>,
}

/// A group asked where to go on.
#[derive(Debug)]
pub struct Resume {
    pub group: &'static str,
    pub place: Place,
    pub offset: Option<i64>,
    pub at_ms: u64,
    pub tenure: Option<TenureId>,
    /// The group's commits by then.
    pub here: Commits,
    pub at_source: Commits,
}

/// A value at an offset, in whichever cluster.
pub type Record<'a> = (Partition, i64, &'a str);

impl Sighting {
    pub fn record(&self) -> Record<'_> {
        (self.place.1, self.offset, &self.value)
    }
}
