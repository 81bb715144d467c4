//! Turns stored batches into batches that a producer may send: committed records only, and no holes.

use std::collections::BTreeSet;

use odraz_records::{
    Batch, BatchBuilder, BatchError, BatchHeader, Compression, HEADER_BYTES, Record, Records, batches, join,
};

use crate::batch_identity::is_cleaned;

/// Each batch costs a round trip. Compressed ones are opened to be joined only if many that are this small wait.
const SMALL_BATCH_BYTES: usize = 8 << 10;
const MANY_SMALL_BATCHES: usize = 16;
/// What a record's offset, time and length can grow by in another batch.
const RECORD_GROWTH_BYTES: usize = 15;
/// The most that a record of padding takes.
const PADDING_RECORD_BYTES: usize = 10;

#[derive(Debug, Clone, Copy)]
pub struct Limits {
    /// What Kafka takes.
    pub batch_bytes: usize,
    pub decompressed_bytes: usize,
}

impl Limits {
    /// It leaves room for a codec that makes the records larger.
    fn built_bytes(&self) -> usize {
        (self.batch_bytes - self.batch_bytes / 4).saturating_sub(128).min(1 << 20)
    }
}

/// Follows a stretch of a log as a `read_committed` consumer does.
pub struct Aborts {
    /// First offsets and producers, the latest first.
    ahead: Vec<(i64, i64)>,
    aborting: BTreeSet<i64>,
}

impl Aborts {
    /// From the first offset and the producer of each aborted transaction in the stretch.
    pub fn new(aborted: impl Iterator<Item = (i64, i64)>) -> Self {
        let mut ahead = Vec::from_iter(aborted);
        ahead.sort_by(|a, b| b.cmp(a));
        Self { ahead, aborting: BTreeSet::new() }
    }

    /// Whether the consumer passes the batch over. It must be asked of each, in order.
    pub fn hides(&mut self, batch: &BatchHeader) -> bool {
        while let Some((_, producer_id)) = self.ahead.pop_if(|(first, _)| *first <= batch.last_offset()) {
            self.aborting.insert(producer_id);
        }
        if batch.is_control() {
            self.aborting.remove(&batch.producer_id);
        }
        batch.is_control() || (batch.is_transactional() && self.aborting.contains(&batch.producer_id))
    }
}

fn is_sendable(batch: &BatchHeader, from: i64) -> bool {
    batch.base_offset >= from && !is_cleaned(batch) && !batch.is_log_append_time()
}

fn is_compressed(batch: &BatchHeader) -> bool {
    batch.compression().ok() != Some(Compression::None)
}

/// Whether [`flatten`] may have to decompress, which is slow.
pub fn needs_codec(stored: &[u8], from: i64) -> bool {
    let mut compressed =
        batches(stored).flatten().map(|batch| batch.header).filter(is_compressed).enumerate();
    compressed.any(|(earlier, batch)| earlier + 1 >= MANY_SMALL_BATCHES || !is_sendable(&batch, from))
}

/// Adds the records from `from` on to `flat`, in batches that keep their offsets and need a new CRC. The offsets between
/// them are to be filled.
pub fn flatten(
    stored: &[u8],
    from: i64,
    mut aborts: Aborts,
    limits: Limits,
    flat: &mut Vec<u8>,
) -> Result<(), BatchError> {
    let mut visible = Vec::new();
    for batch in batches(stored) {
        let batch = batch?;
        // A new CRC must not hide damage.
        batch.check_crc()?;
        if !aborts.hides(&batch.header) && batch.header.next_offset() > from {
            visible.push(batch);
        }
    }
    flat.reserve(stored.len() + stored.len() / 16);
    let mut rest = &visible[..];
    while let [first, ..] = rest {
        let parts = joinable(rest, from, limits)?;
        rest = &rest[parts.len().max(1)..];
        match parts.len() {
            2.. => join(&parts, flat)?,
            _ if is_sendable(&first.header, from) => flat.extend_from_slice(first.bytes),
            _ => split(first, from, limits, flat)?,
        }
    }
    Ok(())
}

/// The records of the first few batches, if they are worth joining.
fn joinable<'a>(waiting: &[Batch<'a>], from: i64, limits: Limits) -> Result<Vec<Records<'a>>, BatchError> {
    let first = &waiting[0].header;
    let (compression, mut next_offset) = (first.compression()?, first.base_offset);
    let most_bytes = if is_compressed(first) { SMALL_BATCH_BYTES } else { limits.built_bytes() / 2 };
    let mut run = waiting.iter().take_while(|Batch { header, bytes }| {
        let follows = std::mem::replace(&mut next_offset, header.next_offset()) == header.base_offset;
        follows
            && is_sendable(header, from)
            && header.compression().ok() == Some(compression)
            && bytes.len() < most_bytes
    });
    let least = if is_compressed(first) { MANY_SMALL_BATCHES } else { 2 };
    let head = Vec::from_iter(run.by_ref().take(least));
    let (mut parts, mut size_bytes) = (Vec::new(), HEADER_BYTES);
    if head.len() < least {
        return Ok(parts);
    }
    for batch in head.into_iter().chain(run) {
        let records = batch.records(limits.decompressed_bytes)?;
        let growth_bytes = RECORD_GROWTH_BYTES.saturating_mul(batch.header.record_count as usize);
        size_bytes = (size_bytes + records.size_bytes()).saturating_add(growth_bytes);
        if size_bytes > limits.built_bytes() {
            break;
        }
        parts.push(records);
    }
    Ok(parts)
}

/// Adds a batch for each run of neighbours. A time that the log has stamped becomes their create time.
fn split(batch: &Batch<'_>, from: i64, limits: Limits, flat: &mut Vec<u8>) -> Result<(), BatchError> {
    let (records, compression) = (batch.records(limits.decompressed_bytes)?, batch.header.compression()?);
    let mut run: Option<(BatchBuilder, i64)> = None;
    for record in &records {
        let record = record?;
        if record.offset < from {
            continue;
        }
        let has_ended = |(builder, next_offset): &mut (BatchBuilder, i64)| {
            *next_offset != record.offset
                || builder.uncompressed_bytes() + size_bytes(&record) > limits.built_bytes()
        };
        flat.extend(
            run.take_if(has_ended).map(|(builder, _)| builder.build()).transpose()?.unwrap_or_default(),
        );
        let (builder, next_offset) =
            run.get_or_insert_with(|| (BatchBuilder::new(record.offset).compression(compression), 0));
        builder.push_record(&record);
        *next_offset = record.offset + 1;
    }
    flat.extend(run.map(|(builder, _)| builder.build()).transpose()?.unwrap_or_default());
    Ok(())
}

/// No less than it takes in a batch.
fn size_bytes(record: &Record<'_>) -> usize {
    const LENGTH_BYTES: usize = 5;
    let field = |bytes: Option<&[u8]>| LENGTH_BYTES + bytes.map_or(0, <[u8]>::len);
    let headers = record.headers.iter().map(|header| field(Some(header.key)) + field(header.value));
    2 * RECORD_GROWTH_BYTES + field(record.key) + field(record.value) + headers.sum::<usize>()
}

/// A batch that takes up some of the offsets from `from` to `until`. Its keys are empty, since a compacted topic
/// refuses null ones.
pub fn padding(from: i64, until: i64, now_ms: i64, limits: Limits) -> Result<Vec<u8>, BatchError> {
    let mut builder = BatchBuilder::new(from).compression(Compression::Zstd);
    for _ in (from..until).take((limits.built_bytes() / PADDING_RECORD_BYTES).max(1)) {
        builder.push(now_ms, Some(&[]), None);
    }
    builder.build()
}

#[cfg(test)]
mod tests {
    use odraz_records::{Control, ControlType, Header, reassign, transaction_marker};

    use super::*;

    const LIMITS: Limits = Limits { batch_bytes: 1 << 20, decompressed_bytes: 1 << 24 };

    fn filled(mut builder: BatchBuilder, offsets: impl IntoIterator<Item = i64>) -> Vec<u8> {
        for offset in offsets {
            let (text, headers) = (format!("{offset:0100}"), vec![Header { key: b"h", value: None }]);
            let (key, value) = (Some(&text.as_bytes()[95..]), Some(text.as_bytes()));
            builder.push_record(&Record { offset, timestamp: 5000 - offset, key, value, headers });
        }
        builder.build().unwrap()
    }

    fn marker(offset: i64, producer_id: i64, kind: ControlType) -> Vec<u8> {
        transaction_marker(offset, 0, 0, producer_id, 0, Control { kind, coordinator_epoch: 0 }).unwrap()
    }

    fn spans(flat: &[Vec<u8>]) -> Vec<(i64, i64)> {
        let headers = flat.iter().map(|bytes| BatchHeader::parse(bytes).unwrap());
        headers
            .inspect(|it| assert!(is_sendable(it, 0)))
            .map(|it| (it.base_offset, it.next_offset()))
            .collect()
    }

    fn contents(stored: &[u8]) -> Vec<String> {
        let of_batch = |batch: Batch<'_>| {
            batch.check_crc().unwrap();
            batch.records(1 << 24).unwrap().iter().map(|it| format!("{:?}", it.unwrap())).collect::<Vec<_>>()
        };
        batches(stored).map(Result::unwrap).flat_map(of_batch).collect()
    }

    /// The batches, with their CRCs.
    fn flatten(stored: &[u8], from: i64, aborts: Aborts, limits: Limits) -> Result<Vec<Vec<u8>>, BatchError> {
        let mut flat = Vec::new();
        super::flatten(stored, from, aborts, limits, &mut flat)?;
        let sealed = |Batch { mut header, bytes }: Batch<'_>| {
            header.crc = crc32c::crc32c(&bytes[odraz_records::CRC_START..]);
            [&header.to_bytes(), &bytes[HEADER_BYTES..]].concat()
        };
        batches(&flat).map(|batch| batch.map(sealed)).collect()
    }

    fn no_aborts() -> Aborts {
        Aborts::new(std::iter::empty())
    }

    #[test]
    fn only_what_a_committed_reader_gets_is_kept() {
        let of = |producer, offset| {
            filled(BatchBuilder::new(offset).producer(producer, 0, 0).transactional(), [offset])
        };
        let (abort, commit) = (ControlType::Abort, ControlType::Commit);
        let stored = [
            of(1, 0),
            of(2, 1),
            of(1, 2),
            marker(3, 1, abort),
            of(1, 4),
            marker(5, 2, commit),
            marker(6, 1, commit),
        ];
        let flat = flatten(&stored.concat(), 0, Aborts::new([(0, 1)].into_iter()), LIMITS).unwrap();
        assert_eq!(flat, [stored[1].clone(), stored[4].clone()]);
    }

    #[test]
    fn a_batch_is_split_at_its_holes_and_at_the_start() {
        for compression in Compression::ALL {
            let stored =
                filled(BatchBuilder::new(10).compression(compression).last_offset(19), [11, 12, 13, 16]);
            let flat = flatten(&stored, 12, no_aborts(), LIMITS).unwrap();
            assert_eq!(spans(&flat), [(12, 14), (16, 17)]);
            assert_eq!(contents(&flat.concat()), contents(&stored)[1..]);
            assert_eq!(needs_codec(&stored, 12), compression != Compression::None);
        }
    }

    #[test]
    fn stamped_times_become_create_times() {
        let stored = filled(BatchBuilder::new(0).log_append_time(77), 0..3);
        let flat = flatten(&stored, 0, no_aborts(), LIMITS).unwrap();
        assert_eq!((spans(&flat), contents(&flat.concat())), (vec![(0, 3)], contents(&stored)));
    }

    #[test]
    fn waiting_batches_are_joined_within_the_limit_and_few_compressed_ones_stay_shut() {
        for compression in Compression::ALL {
            let stored: Vec<_> = (0..100)
                .map(|n| filled(BatchBuilder::new(2 * n).compression(compression), 2 * n..2 * n + 2))
                .collect();
            let flat =
                flatten(&stored.concat(), 0, no_aborts(), Limits { batch_bytes: 10_000, ..LIMITS }).unwrap();
            assert!(flat.len() < 20 && flat.iter().all(|batch| batch.len() <= 10_000));
            assert_eq!(contents(&flat.concat()), contents(&stored.concat()));
            let few = flatten(&stored[..3].concat(), 0, no_aborts(), LIMITS).unwrap();
            assert_eq!(few == stored[..3], compression != Compression::None);
        }
    }

    #[test]
    fn damage_is_not_given_a_new_crc() {
        let mut stored = filled(BatchBuilder::new(0), 0..2);
        *stored.last_mut().unwrap() ^= 1;
        assert!(matches!(flatten(&stored, 0, no_aborts(), LIMITS), Err(BatchError::Crc { .. })));
    }

    #[test]
    fn reassigning_changes_only_the_header() {
        let stored = filled(
            BatchBuilder::new(0).compression(Compression::Lz4).producer(1, 2, 3).transactional(),
            0..4,
        );
        let mut sent = stored.clone();
        reassign(&mut sent, 9, 8, 7).unwrap();
        let header = BatchHeader::parse(&sent).unwrap();
        assert_eq!((header.producer_id, header.producer_epoch, header.base_sequence), (9, 8, 7));
        assert!(!header.is_transactional() && contents(&sent) == contents(&stored));
    }

    #[test]
    fn padding_stays_within_its_offsets_and_the_limit() {
        assert_eq!(spans(&[padding(5, 9, 0, LIMITS).unwrap()]), [(5, 9)]);
        let long = padding(0, 1 << 40, 0, LIMITS).unwrap();
        assert!(Batch::parse(&long).unwrap().records(LIMITS.batch_bytes).is_ok());
    }
}
