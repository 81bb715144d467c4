//! Finds out whether Kafka's log is still the continuation of this one, before anything is added to it.
//!
//! A write is sent only once the batch before it is known to be in its place. So it is enough to look back as far as
//! the last batch but one.

use std::ops::Range;

use bytes::Bytes;
use odraz_log::LogReader;
use odraz_metadata::write_back::WrittenPartition;
use odraz_records::{Batch, BatchHeader, batches};
use odraz_replica::write_back::{Landed, Limits, MAX_MARKERS};

use super::local;
use crate::mirror::Source;
use crate::write_back::kafka::{Spot, fetch};
use crate::write_back::setback::Setback;

const FETCH_BYTES: i32 = 128 << 10;

/// How Kafka's log ends.
#[derive(Default)]
pub struct Ending {
    last_batch: Option<Bytes>,
    /// The markers that end it.
    markers: Range<i64>,
    /// That of the producer's last batch or marker.
    producer_epoch: Option<i16>,
}

/// Refuses a log whose last writes are not all the producer's.
pub async fn inspect(
    source: &Source,
    spot: &Spot,
    producer_id: i64,
    partition: &WrittenPartition,
    log: Range<i64>,
) -> Result<Ending, Setback> {
    let written = partition.from_offset.max(log.start)..log.end;
    let mut ending = Ending { markers: written.end..written.end, ..Default::default() };
    let (mut seen_from, mut step, mut batch_count, mut marker_count) = (written.end, 1, 0, 0);
    // A run of markers is checked as a whole, so two runs vouch as two batches do.
    while seen_from > written.start && batch_count < 2 && marker_count <= 2 * MAX_MARKERS {
        let from = (seen_from - step).max(written.start);
        let (headers, last_batch) = read(source, spot, from..seen_from).await?;
        for header in headers.iter().rev() {
            // Kafka may have aborted the transactions that a failover did.
            let is_accepted = header.producer_id != producer_id
                && header.is_control()
                && header.base_offset < partition.first_offset;
            if header.producer_id != producer_id && !is_accepted {
                let offset = header.base_offset;
                return Err(Setback::stray_write(format!(
                    "Kafka has a batch at offset {offset} that is not from here"
                )));
            }
            ending.producer_epoch = ending.producer_epoch.or((!is_accepted).then_some(header.producer_epoch));
            if header.is_control() && header.next_offset() == ending.markers.start {
                ending.markers.start = header.base_offset;
            }
            *(if header.is_control() { &mut marker_count } else { &mut batch_count }) += 1;
        }
        ending.last_batch = ending.last_batch.or(last_batch);
        seen_from = headers.first().map_or(from, |first| first.base_offset.min(from));
        step = if headers.is_empty() { step.saturating_mul(4) } else { (step * 4).min(MAX_MARKERS) };
    }
    Ok(ending)
}

/// The headers of the batches in these offsets, and the last that has records.
async fn read(
    source: &Source,
    spot: &Spot,
    mut offsets: Range<i64>,
) -> Result<(Vec<BatchHeader>, Option<Bytes>), Setback> {
    let (mut headers, mut last_batch) = (Vec::new(), None);
    while !offsets.is_empty() {
        let (stretch, from) =
            (fetch(source, spot, offsets.start, FETCH_BYTES, false).await?.batches, offsets.start);
        for batch in batches(&stretch) {
            let Batch { header, bytes } =
                batch.map_err(|it| Setback::Passing(format!("Kafka sent a bad batch: {it}")))?;
            if header.base_offset < offsets.end && header.next_offset() > offsets.start {
                headers.push(header);
                if !header.is_control() && !header.is_empty() {
                    last_batch = Some(stretch.slice_ref(bytes));
                }
            }
            offsets.start = offsets.start.max(header.next_offset());
        }
        if offsets.start == from {
            return Err(Setback::Passing(format!("Kafka does not show its log from offset {from} yet")));
        }
    }
    Ok((headers, last_batch))
}

impl Ending {
    /// For a producer that Kafka has forgotten, as it does by the age of the records. Going on from there shuts late
    /// requests out again.
    pub fn landed(&self) -> Landed {
        let (epoch, last) = (self.producer_epoch.unwrap_or(0).max(0), self.last_batch.as_ref());
        let last =
            last.and_then(|batch| BatchHeader::parse(batch).ok()).filter(|it| it.producer_epoch == epoch);
        Landed::new(epoch, last.map_or(-1, |batch| batch.last_sequence()), -1)
    }

    /// Another replica may have had holes where this one still has superseded records.
    pub fn without_markers(self) -> Self {
        Self { markers: 0..0, ..self }
    }

    /// Compares it with the log here, as far as that has not been cleaned. Blocks.
    pub fn compare(&self, reader: &LogReader, first_offset: i64, limits: Limits) -> Result<(), Setback> {
        let differs = |offset: i64| {
            Setback::LostHere(format!(
                "what was written back at offset {offset} is not what the log here has now, as after an unclean election"
            ))
        };
        let kept_from = reader.offsets().start.max(first_offset);
        if let Some((offset, sent)) = self.last_batch.as_ref().and_then(|batch| record(batch, None, limits))
            && offset >= kept_from.max(reader.cleaning_reach())
            && record(&local::read(reader, offset, 0, limits)?.0, Some(offset), limits)
                != Some((offset, sent))
        {
            return Err(differs(offset));
        }
        let mut offset = self.markers.start.max(kept_from);
        while offset < self.markers.end {
            let (flat, next_offset) = local::read(reader, offset, FETCH_BYTES as usize, limits)?;
            let first = BatchHeader::parse(&flat).ok();
            if let Some(hidden) = first.filter(|batch| batch.base_offset < self.markers.end) {
                return Err(differs(hidden.base_offset));
            }
            offset = next_offset;
        }
        Ok(())
    }
}

type Content = (i64, Option<Vec<u8>>, Option<Vec<u8>>);

/// The batch's record at this offset, or its last.
fn record(batch: &[u8], offset: Option<i64>, limits: Limits) -> Option<(i64, Content)> {
    let records = Batch::parse(batch).ok()?.records(limits.decompressed_bytes).ok()?;
    let found =
        records.iter().flatten().filter(|it| offset.is_none_or(|offset| it.offset == offset)).last()?;
    Some((found.offset, (found.timestamp, found.key.map(<[u8]>::to_vec), found.value.map(<[u8]>::to_vec))))
}
