//! All that was seen of one topic.

use std::collections::BTreeSet;

use serde::Serialize;

pub const PARTITIONS: usize = 3;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub enum Site {
    Kafka,
    /// 0 or 1.
    Odraz(usize),
}

/// A time in which the clients use one cluster.
#[derive(Debug, Clone, Serialize)]
pub struct Era {
    pub home: Site,
    /// `None` if a switchover ended it, or nothing has.
    pub failover: Option<Failover>,
}

/// By partition.
#[derive(Debug, Clone, Serialize)]
pub struct Failover {
    /// What the copy had shown to readers beforehand.
    pub shown_ends: [i64; PARTITIONS],
    /// The first offsets that were not copied, as the report has them.
    pub copy_ends: [i64; PARTITIONS],
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub enum Ending {
    Committed,
    /// The client never asked for a commit.
    Aborted,
    /// It asked, and got an error.
    Unknown,
}

/// No value is sent twice, other than by a client's own retries.
#[derive(Debug, Clone, Serialize)]
pub struct Write {
    pub value: String,
    pub partition: usize,
    pub is_acknowledged: bool,
    /// librdkafka does not always learn it.
    pub offset: Option<i64>,
}

/// What a producer sent at once.
#[derive(Debug, Clone, Serialize)]
pub struct Round {
    pub era: usize,
    pub writes: Vec<Write>,
    /// `None` outside a transaction.
    pub ending: Option<Ending>,
    /// All through it, the topic had `min.insync.mirrors=1`. No failover may then cost what was acknowledged.
    pub is_guarded: bool,
}

/// The offsets of a group without members, which were committed and synced before a scene, and looked up after it.
#[derive(Debug, Clone, Serialize)]
pub struct Bookmark {
    pub scene: String,
    pub committed: [i64; PARTITIONS],
    pub found: [Option<i64>; PARTITIONS],
}

#[derive(Debug, Clone, Serialize)]
pub struct Read {
    pub partition: usize,
    pub offset: i64,
    pub value: String,
}

/// One consumer's life. Without a group, it reads every partition from offset 0.
#[derive(Debug, Clone, Serialize)]
pub struct Reader {
    pub name: String,
    pub era: usize,
    pub group: Option<String>,
    pub reads_committed: bool,
    pub polls: Vec<Vec<Read>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub enum Fate {
    Plain,
    Open,
    Committed,
    Aborted { marker_offset: i64 },
}

#[derive(Debug, Clone, Serialize)]
pub struct Stored {
    pub offset: i64,
    pub value: String,
    pub fate: Fate,
}

/// One partition, as some cluster serves it or some node stores it.
#[derive(Debug, Clone, Serialize)]
pub struct Copy {
    pub holder: String,
    pub topic: String,
    pub partition: usize,
    /// Each batch's base offset, and a checksum of all its bytes.
    pub batches: Vec<(i64, u32)>,
    /// It has to equal the others only below this offset.
    pub shared_below: Option<i64>,
}

#[derive(Debug, Clone, Default, Serialize)]
pub struct History {
    pub eras: Vec<Era>,
    pub rounds: Vec<Round>,
    pub readers: Vec<Reader>,
    pub bookmarks: Vec<Bookmark>,
    /// The records of the last home in the end. `None` if the act did not get that far.
    pub logs: Option<[Vec<Stored>; PARTITIONS]>,
    /// The values in the rescue topics.
    pub rescued: BTreeSet<String>,
    /// The first of each partition is the original.
    pub copies: Vec<Copy>,
    /// What did not happen after the faults were healed.
    pub stalls: Vec<String>,
    pub crashes: Vec<String>,
    pub pauses: usize,
}

impl Stored {
    pub fn is_visible(&self, reads_committed: bool) -> bool {
        !reads_committed || matches!(self.fate, Fate::Plain | Fate::Committed)
    }
}

impl Reader {
    pub fn reads(&self) -> impl Iterator<Item = &Read> {
        self.polls.iter().flatten()
    }
}

impl History {
    /// Each forced failover from `era` on, as the era that it ended and where its copy of the partition did.
    pub fn cuts(&self, era: usize, partition: usize) -> impl Iterator<Item = (usize, i64)> {
        let later = self.eras.iter().enumerate().skip(era);
        later.filter_map(move |(number, era)| Some((number, era.failover.as_ref()?.copy_ends[partition])))
    }

    /// The era whose failover left behind what was seen at this offset in `era`. `None` if it has to be there still.
    pub fn left_behind(&self, era: usize, partition: usize, offset: i64) -> Option<usize> {
        self.cuts(era, partition).find(|(_, end)| *end <= offset).map(|(number, _)| number)
    }

    /// Whether a failover from `era` on came between this record and its marker, and so had to abort it.
    pub fn is_aborted_by_failover(&self, era: usize, partition: usize, stored: &Stored) -> bool {
        let Fate::Aborted { marker_offset } = stored.fate else { return false };
        self.cuts(era, partition).any(|(_, end)| stored.offset < end && end <= marker_offset)
    }
}
