//! Judges what was written back: the records that a `read_committed` consumer gets, however they are batched.
//!
//! Kafka is still the [`Side::Original`], though these records went the other way.

use std::ops::Range;

use odraz_records::{Record, Records};
use ring::digest::Context;

use super::chunk::{Both, Side, Stored};
use super::mismatch::{self, Kind, Stop};
use super::rules::Rules;
use super::walk::Tally;

/// Judges some offsets, with at most one batch of each side decompressed at a time.
pub struct Stretch<'a> {
    pub rules: &'a mut Rules,
    pub tally: &'a mut Tally,
    pub offsets: Range<i64>,
    /// Each side's batches that reach into the offsets.
    pub batches: Both<&'a [Stored]>,
}

impl<'a> Stretch<'a> {
    /// The side `single` has at most one batch here.
    pub fn judge(mut self, single: Side) -> Result<(), Stop> {
        let (other, offsets) = (single.other(), self.offsets.clone());
        let opened =
            self.batches[single].first().map(|stored| self.open(single, stored)).transpose()?.flatten();
        let (mut waiting, mut has_lone) = (within(&opened, &offsets).peekable(), false);
        for stored in self.batches[other] {
            let opened = self.open(other, stored)?;
            for record in within(&opened, &offsets) {
                while let Some(lone) = waiting.next_if(|next| next.offset < record.offset) {
                    self.judge_lone(single, &lone)?;
                    has_lone = true;
                }
                match waiting.next_if(|next| next.offset == record.offset) {
                    Some(twin) => self.judge_pair(&record, &twin)?,
                    None => {
                        self.judge_lone(other, &record)?;
                        has_lone = true;
                    }
                }
            }
        }
        has_lone |= waiting.peek().is_some();
        waiting.try_for_each(|lone| self.judge_lone(single, &lone))?;
        self.tally.cleaned_batch_count += i64::from(has_lone);
        Ok(())
    }

    /// `None` for a batch of which a consumer gets nothing.
    fn open(&self, side: Side, stored: &'a Stored) -> Result<Option<Records<'a>>, Stop> {
        let names = &self.rules.names;
        mismatch::check_crc(names, side, stored, None)?;
        let opened = stored.decides_keys().then(|| stored.open()).transpose();
        opened.map_err(|error| mismatch::unopened(names, side, stored, &error))
    }

    fn judge_pair(&mut self, one: &Record<'_>, other: &Record<'_>) -> Result<(), Stop> {
        if let Some(message) = mismatch::in_record(one, other) {
            return Err(Kind::ChangedRecord.at(one.offset, message));
        }
        self.rules.ledger.iter_mut().for_each(|ledger| ledger.supersede(one));
        Side::BOTH.into_iter().for_each(|side| self.count(side, one));
        Ok(())
    }

    fn judge_lone(&mut self, holder: Side, record: &Record<'_>) -> Result<(), Stop> {
        let offset = record.offset;
        let may_be_cleaned = match holder {
            Side::Copy => self.rules.may_lack(Side::Original, offset),
            Side::Original => offset < self.rules.cleaned_below[Side::Copy] && !self.is_hidden_here(offset),
        };
        if !may_be_cleaned {
            let what = format!("the record at offset {offset}");
            return Err(mismatch::lacks_written(holder.other(), offset, &what));
        }
        self.rules.ledger.iter_mut().for_each(|ledger| ledger.note_lone(holder, record));
        self.count(holder, record);
        Ok(())
    }

    /// Whether the offset is a marker's or an aborted record's here, and so never had a record to write back.
    fn is_hidden_here(&self, offset: i64) -> bool {
        let own = self.batches[Side::Copy];
        let found = own.get(own.partition_point(|stored| stored.header.next_offset() <= offset));
        found.is_some_and(|stored| stored.header.base_offset <= offset && !stored.decides_keys())
    }

    fn count(&mut self, side: Side, record: &Record<'_>) {
        self.tally.record_count += i64::from(side == Side::Copy);
        add_to_digest(&mut self.tally.digests[side], record);
    }
}

fn within<'a>(opened: &'a Option<Records<'_>>, offsets: &'a Range<i64>) -> impl Iterator<Item = Record<'a>> {
    let records = opened.iter().flat_map(|records| records.iter().flatten());
    records.filter(|record| offsets.contains(&record.offset))
}

/// In the form that `docs/verify.md` gives, which no batching changes.
fn add_to_digest(digest: &mut Context, record: &Record<'_>) {
    for number in [record.offset, record.timestamp, record.headers.len() as i64] {
        digest.update(&number.to_be_bytes());
    }
    let headers = record.headers.iter().flat_map(|header| [Some(header.key), header.value]);
    for field in [record.key, record.value].into_iter().chain(headers) {
        digest.update(&field.map_or(-1, |bytes| bytes.len() as i64).to_be_bytes());
        digest.update(field.unwrap_or_default());
    }
}
