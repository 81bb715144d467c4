//! A difference between two logs, in words that give no key or value away.

use odraz_records::{BatchHeader, CRC_START, HEADER_BYTES, Record};

use super::chunk::{Both, Side, Stored};
use crate::verification::Halt;

/// The length and the CRC follow from other bytes, so they are not where a difference begins.
const LENGTH_BYTES: std::ops::Range<usize> = 8..12;
const CRC_BYTES: std::ops::Range<usize> = CRC_START - 4..CRC_START;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Changed,
    /// This side lacks what the other holds.
    Missing(Side),
    Damaged(Side),
    /// A key's latest value, or the end of a transaction, is not the same after compaction.
    LatestValue,
    OpenTransaction,
    /// These three are of offsets that were written back.
    ChangedRecord,
    /// Kafka lacks it.
    MissingRecord,
    /// Only Kafka has it.
    StrayRecord,
}

#[derive(Debug, PartialEq)]
pub struct Mismatch {
    pub kind: Kind,
    pub offset: i64,
    pub message: String,
}

/// What ends a comparison early.
#[derive(Debug, PartialEq)]
pub enum Stop {
    Differs(Mismatch),
    Halt(Halt),
}

impl From<Halt> for Stop {
    fn from(halt: Halt) -> Self {
        Self::Halt(halt)
    }
}

/// What the two sides are called.
pub type Names = Both<String>;

impl Kind {
    pub fn at(self, offset: i64, message: String) -> Stop {
        Stop::Differs(Mismatch { kind: self, offset, message })
    }

    pub fn code(self) -> &'static str {
        match self {
            Self::Changed => "changed-batch",
            Self::Missing(Side::Copy) => "missing-batch",
            Self::Missing(Side::Original) => "extra-batch",
            Self::Damaged(_) => "damaged-batch",
            Self::LatestValue => "latest-value",
            Self::OpenTransaction => "open-transaction",
            Self::ChangedRecord => "changed-record",
            Self::MissingRecord => "missing-record",
            Self::StrayRecord => "stray-record",
        }
    }
}

pub fn span(header: &BatchHeader) -> String {
    format!("the batch of offsets {} to {}", header.base_offset, header.last_offset())
}

pub fn unopened(names: &Names, side: Side, stored: &Stored, cause: &dyn std::fmt::Display) -> Stop {
    Halt::Lasting(format!(
        "{} of {} cannot be compared by record: {cause}",
        span(&stored.header),
        names[side]
    ))
    .into()
}

pub fn lacks(names: &Names, side: Side, offset: i64, what: &str) -> Stop {
    Kind::Missing(side)
        .at(offset, format!("{} lacks {what}, which {} holds", names[side], names[side.other()]))
}

/// As [`lacks`], for offsets that were written back.
pub fn lacks_written(side: Side, offset: i64, what: &str) -> Stop {
    match side {
        Side::Original => {
            Kind::MissingRecord.at(offset, format!("Kafka lacks {what}, which this cluster holds"))
        }
        Side::Copy => Kind::StrayRecord.at(
            offset,
            format!("only Kafka holds {what}, so it seems that another writer has written there"),
        ),
    }
}

pub fn check_crc(names: &Names, side: Side, stored: &Stored, twin: Option<&Stored>) -> Result<(), Stop> {
    stored.batch().check_crc().map_err(|_| {
        let place = twin.filter(|twin| twin.bytes != stored.bytes).map_or(String::new(), |twin| {
            format!(", and differs from that of {} at byte {}", names[side.other()], first_byte(stored, twin))
        });
        let message =
            format!("{} of {} is damaged: it fails its CRC{place}", span(&stored.header), names[side]);
        Kind::Damaged(side).at(stored.header.base_offset, message)
    })
}

/// For two intact batches that should be the same bytes.
pub fn changed(names: &Names, original: &Stored, copy: &Stored) -> Stop {
    let byte = first_byte(original, copy);
    let field =
        header_fields(&original.header).into_iter().zip(header_fields(&copy.header)).find(|(a, b)| a != b);
    let detail = match field {
        Some(((field, theirs), (_, ours))) => {
            format!(
                ": its {field} is {theirs} at {} and {ours} at {}",
                names[Side::Original],
                names[Side::Copy]
            )
        }
        None if byte >= HEADER_BYTES => {
            first_record(original, copy).map_or(String::new(), |it| format!(": {it}"))
        }
        None => String::new(),
    };
    let message =
        format!("{} differs at byte {byte} of {}{detail}", span(&original.header), original.bytes.len());
    Kind::Changed.at(original.header.base_offset.min(copy.header.base_offset), message)
}

/// `None` for equal records.
pub fn in_record(original: &Record<'_>, copy: &Record<'_>) -> Option<String> {
    let parts = [
        ("offset", original.offset == copy.offset),
        ("timestamp", original.timestamp == copy.timestamp),
        ("key", original.key == copy.key),
        ("value", original.value == copy.value),
        ("headers", original.headers == copy.headers),
    ];
    let (part, _) = parts.into_iter().find(|(_, is_same)| !is_same)?;
    Some(format!("the record at offset {} differs in its {part}", original.offset))
}

fn first_record(original: &Stored, copy: &Stored) -> Option<String> {
    let (original, copy) = (original.open().ok()?, copy.open().ok()?);
    original.iter().flatten().zip(copy.iter().flatten()).find_map(|(theirs, ours)| in_record(&theirs, &ours))
}

fn first_byte(left: &Stored, right: &Stored) -> usize {
    let differing =
        || (0..).zip(left.bytes.iter().zip(&right.bytes)).filter(|(_, (a, b))| a != b).map(|(at, _)| at);
    let own = differing().find(|at| !LENGTH_BYTES.contains(at) && !CRC_BYTES.contains(at));
    own.or_else(|| differing().next()).unwrap_or(left.bytes.len().min(right.bytes.len()))
}

fn header_fields(header: &BatchHeader) -> [(&'static str, i64); 10] {
    [
        ("base offset", header.base_offset),
        ("leader epoch", header.partition_leader_epoch.into()),
        ("attributes field", header.attributes.into()),
        ("last offset", header.last_offset()),
        ("base timestamp", header.base_timestamp),
        ("max timestamp", header.max_timestamp),
        ("producer ID", header.producer_id),
        ("producer epoch", header.producer_epoch.into()),
        ("base sequence", header.base_sequence.into()),
        ("record count", header.record_count.into()),
    ]
}
