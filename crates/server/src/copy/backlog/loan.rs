//! One partition that a fetcher has lent out, as each side holds it. It ends when either side drops its half.

use std::collections::VecDeque;
use std::sync::Arc;

use odraz_replica::{Contact, Cursor, ReadAhead, Stretch};

use super::Memory;
use super::calls::Fetched;
use crate::copy::Origin;
use crate::copy::fetcher::{Assignment, PATIENCE};
use crate::copy::write::{Write, doubt_about_gaps};
use crate::mirror::Source;
use crate::node::Node;

pub struct Loan {
    /// What vouches for the partition's status meanwhile.
    pub contact: Arc<Contact>,
    bond: Arc<()>,
}

impl Loan {
    pub(super) fn new(
        assignment: Assignment,
        cursor: Cursor,
        plan: ReadAhead,
        now_ms: i64,
    ) -> (Self, Borrowed) {
        let (contact, bond) = (Arc::new(Contact::unordered(PATIENCE.as_millis() as i64)), Arc::new(()));
        contact.replied(now_ms);
        assignment.replica.copy_status.lock().hand_over(&contact);
        let loan = Self { contact: contact.clone(), bond: bond.clone() };
        let stretches = VecDeque::new();
        (loan, Borrowed { assignment, plan, is_in_line: false, writes: 0, cursor, contact, bond, stretches })
    }

    pub fn has_ended(&self) -> bool {
        Arc::strong_count(&self.bond) == 1
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        self.contact.close();
    }
}

pub(super) struct Borrowed {
    pub assignment: Assignment,
    pub plan: ReadAhead,
    pub is_in_line: bool,
    /// Pieces that are not written yet.
    pub writes: usize,
    cursor: Cursor,
    contact: Arc<Contact>,
    bond: Arc<()>,
    /// By number, in the order of their offsets, with what has arrived.
    stretches: VecDeque<(u64, Option<(Fetched, Memory)>)>,
}

/// What one stretch adds to the log.
pub(super) struct Piece {
    pub writes: Vec<Write>,
    pub memory: Memory,
}

impl Borrowed {
    pub fn is_over(&self) -> bool {
        Arc::strong_count(&self.bond) == 1 || (self.plan.is_finished() && self.writes == 0)
    }

    pub fn silence_ms(&self, now_ms: i64) -> i64 {
        now_ms - self.contact.last_reply_ms()
    }

    /// For when something is wrong, and it is not known what.
    pub fn disown_status(&self) {
        let replica = &self.assignment.replica;
        self.contact.close();
        replica.copy_status.lock().leave(&self.contact, replica.reader.offsets().end);
    }

    /// Says whether that end is plausible.
    pub fn observe_end(&self, source_end: i64, now_ms: i64) -> bool {
        let replica = &self.assignment.replica;
        let local_end = replica.reader.offsets().end;
        if source_end >= local_end {
            let previous_reply_ms = self.contact.replied(now_ms);
            replica.copy_status.lock().observe_end(&self.contact, source_end, local_end, previous_reply_ms);
        }
        source_end >= local_end
    }

    pub fn plan_next(&mut self, number: u64, max_bytes: usize) -> Option<Stretch> {
        self.is_in_line = false;
        let stretch = (!self.is_over()).then(|| self.plan.plan(max_bytes))??;
        self.stretches.push_back((number, None));
        Some(stretch)
    }

    pub fn receive(&mut self, number: u64, fetched: Fetched, memory: Memory, now_ms: i64) {
        let Some(place) = self.stretches.iter().position(|(known, _)| *known == number) else { return };
        if let Some((_, data)) = fetched.replies.last().filter(|(_, data)| !data.error_code.is_error()) {
            self.plan.observe(data.high_watermark, fetched.density);
            self.observe_end(self.plan.source_end(), now_ms);
        }
        self.stretches[place].1 = Some((fetched, memory));
    }

    /// Takes the stretches that have arrived and continue the copy. `None` if the fetcher has to take over.
    pub fn splice(&mut self, node: &Node, source: &Arc<Source>, broker: i32) -> Option<Vec<Piece>> {
        let mut pieces = Vec::new();
        while let Some((_, Some((fetched, memory)))) = self.stretches.pop_front_if(|(_, slot)| slot.is_some())
        {
            let (before, first_offset) = (self.cursor.next_offset(), fetched.replies.first()?.0);
            let mut writes = Vec::new();
            for (from, data) in fetched.replies {
                let source_start = data.log_start_offset;
                let copied = self.cursor.splice(from, data)?;
                let Assignment { replica, local_epoch, remote_epoch, .. } = &self.assignment;
                // Both have to be stored in the metadata first.
                if !local_epoch.covers(copied.highest_epoch)
                    || (copied.has_gaps && doubt_about_gaps(replica, node).is_some())
                {
                    return None;
                }
                writes.extend((!copied.batches.is_empty()).then(|| Write {
                    origin: Origin::Source(source.clone()),
                    replica: replica.clone(),
                    local_epoch: *local_epoch,
                    broker,
                    remote_epoch: *remote_epoch,
                    copied,
                    source_start,
                    source_end: self.plan.source_end(),
                    contact: self.contact.clone(),
                    previous_reply_ms: self.contact.last_reply_ms(),
                }));
            }
            let next_offset = self.cursor.next_offset();
            // The next batch is larger than a stretch, or there is none.
            if next_offset == before && first_offset == before - 1 {
                return None;
            }
            pieces.push(Piece { writes, memory });
            if !self.plan.spliced(next_offset, fetched.density) {
                self.stretches.clear();
            }
        }
        Some(pieces)
    }
}
