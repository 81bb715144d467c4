//! A real client's consumer.

use std::time::{Duration, Instant};

use serde::Deserialize;

use super::record::PartitionOffset;
use super::{ClientError, ClientResult, ConsumedRecord, Handle, Offsets, Reader};
use crate::DEADLINE;

const EARLIEST: i64 = -2;
const LATEST: i64 = -1;

/// Where an assigned partition is read from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Start {
    Earliest,
    Latest,
    Offset(i64),
    /// The first record at or after this time, or else the end.
    TimestampMs(i64),
}

/// Reads return records sorted by topic and partition, and within those in the order of delivery.
/// They fail on the first error that the client reports.
pub struct Consumer {
    handle: Handle,
    deadline: Duration,
    assignment: Vec<(String, i32)>,
    positions: Offsets,
}

#[derive(Deserialize)]
struct Polled {
    records: Vec<ConsumedRecord>,
    errors: Vec<ClientError>,
    positions: Vec<PartitionOffset>,
}

impl Consumer {
    pub(super) fn new(handle: Handle) -> Consumer {
        Consumer { handle, deadline: DEADLINE, assignment: Vec::new(), positions: Offsets::new() }
    }

    /// Sets how long a read may take. The default is [`DEADLINE`].
    pub fn set_deadline(&mut self, deadline: Duration) {
        self.deadline = deadline;
    }

    /// Reads these partitions of a topic from now on, in place of any others.
    pub fn assign(
        &mut self,
        topic: &str,
        partitions: impl IntoIterator<Item = i32>,
        start: Start,
    ) -> ClientResult<()> {
        let starts: Vec<_> = partitions.into_iter().map(|partition| (topic, partition, start)).collect();
        self.assign_each(&starts)
    }

    /// Like [`Consumer::assign`], with a topic and a start for each partition.
    pub fn assign_each(&mut self, starts: &[(&str, i32, Start)]) -> ClientResult<()> {
        let mut offsets = Vec::new();
        for &(topic, partition, start) in starts {
            let offset = match start {
                Start::Earliest => EARLIEST,
                // Looked up now, so that no record sent after this call is missed.
                Start::Latest => self.end_offset(topic, partition)?,
                Start::Offset(offset) => offset,
                Start::TimestampMs(time_ms) => match self.offset_for_time(topic, partition, time_ms)? {
                    Some(offset) => offset,
                    None => self.end_offset(topic, partition)?,
                },
            };
            offsets.push(PartitionOffset::new(topic, partition, offset));
        }
        self.handle.call::<()>("assign", &offsets)?;
        self.assignment = offsets.into_iter().map(|item| (item.topic, item.partition)).collect();
        self.positions.clear();
        Ok(())
    }

    /// Joins the `group.id` of the properties, by their `group.protocol` (`classic` or `consumer`).
    pub fn subscribe(&mut self, topics: &[&str]) -> ClientResult<()> {
        self.assignment.clear();
        self.positions.clear();
        self.handle.call("subscribe", topics)
    }

    /// Polls once, for a tenth of a second at most.
    pub fn poll(&mut self) -> ClientResult<Vec<ConsumedRecord>> {
        let polled = self.poll_with_errors()?;
        polled.errors.into_iter().next().map_or(Ok(polled.records), Err)
    }

    /// Like [`Consumer::poll`], but errors hide no records that came with them.
    pub fn poll_through_errors(&mut self) -> (Vec<ConsumedRecord>, Vec<ClientError>) {
        self.poll_with_errors().map_or_else(|error| (vec![], vec![error]), |ok| (ok.records, ok.errors))
    }

    fn poll_with_errors(&mut self) -> ClientResult<Polled> {
        let mut polled: Polled = self.handle.call("poll", ())?;
        self.assignment = polled.positions.iter().map(|item| (item.topic.clone(), item.partition)).collect();
        self.assignment.sort();
        self.positions = PartitionOffset::known(std::mem::take(&mut polled.positions));
        Ok(polled)
    }

    /// Polls until `done` holds for this consumer and the records read so far.
    pub fn read_until(
        &mut self,
        mut done: impl FnMut(&Consumer, &[ConsumedRecord]) -> bool,
    ) -> ClientResult<Vec<ConsumedRecord>> {
        let start = Instant::now();
        let mut records = Vec::new();
        while !done(self, &records) {
            if start.elapsed() > self.deadline {
                let (deadline, count, positions) = (self.deadline, records.len(), &self.positions);
                return Err(ClientError(format!(
                    "after {deadline:?} and {count} records, still at {positions:?}"
                )));
            }
            records.extend(self.poll()?);
        }
        records.sort_by(|a, b| (&a.topic, a.partition).cmp(&(&b.topic, b.partition)));
        Ok(records)
    }

    pub fn read_at_least(&mut self, count: usize) -> ClientResult<Vec<ConsumedRecord>> {
        self.read_until(|_, records| records.len() >= count)
    }

    /// Reads until the position in one partition is at least `offset`.
    pub fn read_to(&mut self, topic: &str, partition: i32, offset: i64) -> ClientResult<Vec<ConsumedRecord>> {
        self.read_until(|consumer, _| consumer.position(topic, partition).is_some_and(|at| at >= offset))
    }

    /// Reads every assigned partition to its present end, which under `read_committed` is the last stable
    /// offset. A group member first waits for an assignment.
    ///
    /// franz-go does not tell its position, so it is not seen to pass batches without records at the very end.
    pub fn read_to_end(&mut self) -> ClientResult<Vec<ConsumedRecord>> {
        let mut records = self.read_until(|consumer, _| !consumer.assignment.is_empty())?;
        let mut ends = Offsets::new();
        for (topic, partition) in &self.assignment {
            let end = self.end_offset(topic, *partition)?;
            if self.begin_offset(topic, *partition)? < end {
                ends.insert((topic.clone(), *partition), end);
            }
        }
        records.extend(self.read_until(|consumer, _| has_reached(&consumer.positions, &ends))?);
        records.sort_by(|a, b| (&a.topic, a.partition).cmp(&(&b.topic, b.partition)));
        Ok(records)
    }

    /// Keeps polling in the background, through errors too.
    pub fn start_reading(self) -> Reader {
        Reader::start(self)
    }

    /// The assigned partitions, as of the last poll.
    pub fn assignment(&self) -> &[(String, i32)] {
        &self.assignment
    }

    /// The next offset to read, as of the last poll.
    pub fn position(&self, topic: &str, partition: i32) -> Option<i64> {
        self.positions.get(&(topic.to_owned(), partition)).copied()
    }

    pub(super) fn positions(&self) -> &Offsets {
        &self.positions
    }

    pub fn begin_offset(&self, topic: &str, partition: i32) -> ClientResult<i64> {
        self.bound(topic, partition, EARLIEST)
    }

    /// The high watermark or, under `read_committed`, the last stable offset.
    pub fn end_offset(&self, topic: &str, partition: i32) -> ClientResult<i64> {
        self.bound(topic, partition, LATEST)
    }

    /// The offset of the first record at or after a time.
    pub fn offset_for_time(&self, topic: &str, partition: i32, time_ms: i64) -> ClientResult<Option<i64>> {
        self.look_up("listOffsets", PartitionOffset::new(topic, partition, time_ms))
    }

    /// Commits what has been read, with leader epochs.
    pub fn commit(&self) -> ClientResult<()> {
        self.handle.call("commit", ())
    }

    /// Commits these `(topic, partition, offset)`. franz-go must be a member of the group.
    pub fn commit_offsets(&self, offsets: &[(&str, i32, i64)]) -> ClientResult<()> {
        self.handle.call("commit", PartitionOffset::list(offsets))
    }

    pub fn committed(&self, topic: &str, partition: i32) -> ClientResult<Option<i64>> {
        self.look_up("committed", PartitionOffset::new(topic, partition, 0))
    }

    fn bound(&self, topic: &str, partition: i32, which: i64) -> ClientResult<i64> {
        let found = self.offset_for_time(topic, partition, which)?;
        found.ok_or_else(|| ClientError(format!("{topic}-{partition} has no offset for the time {which}")))
    }

    fn look_up(&self, op: &str, asked: PartitionOffset) -> ClientResult<Option<i64>> {
        Ok(PartitionOffset::known(self.handle.call(op, [asked])?).into_values().next())
    }
}

fn has_reached(positions: &Offsets, ends: &Offsets) -> bool {
    ends.iter().all(|(partition, end)| positions.get(partition).is_some_and(|position| position >= end))
}
