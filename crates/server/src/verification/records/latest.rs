//! Decides whether the keys that a walk has left in its ledger really differ in their latest value.
//!
//! Both logs go on being written and cleaned, and the walk saw them at different moments. So a key counts only if no
//! later record of it is found beyond the compared offsets, and its stray value is still there afterwards.

use std::collections::BTreeMap;
use std::ops::Range;

use super::chunk::{Chunk, Side, Stored};
use super::ledger::{KeyHash, Ledger, Lone, hash};
use super::mismatch::{self, Kind, Names, Stop};
use crate::verification::Halt;

/// How often a log's end may have moved on by the time that it is reached.
const MAX_LAPS: u32 = 16;

#[derive(Clone, Copy)]
enum Stage {
    /// Looks for later records.
    Tail,
    /// Looks for values that a lone tombstone should have deleted.
    LookBack,
    /// Reads each witness again.
    Confirm,
}

/// The original's tail comes first: what it has dropped by then, the copy has been sent before.
const STAGES: [(Stage, Side); 6] = [
    (Stage::Tail, Side::Original),
    (Stage::Tail, Side::Copy),
    (Stage::LookBack, Side::Original),
    (Stage::LookBack, Side::Copy),
    (Stage::Confirm, Side::Original),
    (Stage::Confirm, Side::Copy),
];

pub struct LatestValues {
    pub ledger: Ledger,
    /// The producer of a transaction that is open in the copy and over at the source, until its marker is found.
    pub awaited_marker: Option<i64>,
    names: Names,
    windows: Vec<Range<i64>>,
    /// The higher of the two log starts.
    pub floor: i64,
    stage: usize,
    position: i64,
    /// Where the stage's reading ends, if that is known.
    goal: Option<i64>,
    laps: u32,
    witnesses: BTreeMap<i64, KeyHash>,
}

impl LatestValues {
    pub fn new(ledger: Ledger, names: Names, windows: Vec<Range<i64>>, floor: i64) -> Self {
        let (stage, position, goal, laps, witnesses) = Default::default();
        Self { ledger, awaited_marker: None, names, windows, floor, stage, position, goal, laps, witnesses }
    }

    /// What to read next. `None` once [`Self::verdict`] can be given.
    pub fn wanted(&mut self) -> Option<(Side, i64)> {
        loop {
            let (stage, side) = *STAGES.get(self.stage)?;
            let next = match stage {
                Stage::Tail if self.ledger.entries.is_empty() && self.awaited_marker.is_none() => None,
                Stage::Tail => self.windows.last().map(|last| last.end.max(self.position)),
                Stage::LookBack => (self.windows.iter().find(|window| window.end > self.position))
                    .map(|window| window.start.max(self.position))
                    .filter(|offset| Some(*offset) < self.goal),
                Stage::Confirm => self.witnesses.keys().next().copied(),
            };
            match next.filter(|offset| *offset < i64::MAX) {
                Some(offset) => return Some((side, offset)),
                None => self.begin_next_stage(),
            }
        }
    }

    fn begin_next_stage(&mut self) {
        (self.stage, self.position, self.goal, self.laps) = (self.stage + 1, 0, None, 0);
        let Some(&(stage, side)) = STAGES.get(self.stage) else { return };
        let own = self.ledger.entries.iter().filter(|(_, lone)| lone.witness_side() == side);
        match stage {
            Stage::Tail => {}
            Stage::LookBack => {
                self.goal = own.filter(|(_, lone)| lone.is_tombstone).map(|(_, lone)| lone.offset).max()
            }
            Stage::Confirm => {
                self.witnesses = own.filter_map(|(key, lone)| Some((lone.witness?, *key))).collect()
            }
        }
    }

    /// Takes what [`Self::wanted`] asked for. Blocks.
    pub fn take(&mut self, offset: i64, chunk: &Chunk) -> Result<(), Stop> {
        let Some(&(stage, side)) = STAGES.get(self.stage) else { return Ok(()) };
        self.floor = self.floor.max(chunk.bounds.start);
        self.position = if chunk.next_offset > offset { chunk.next_offset } else { i64::MAX };
        for stored in &chunk.batches {
            mismatch::check_crc(&self.names, side, stored, None)?;
            if stored.header.is_control() {
                self.awaited_marker.take_if(|producer| *producer == stored.header.producer_id);
            } else if stored.is_committed {
                self.take_batch(stage, side, stored)?;
            }
        }
        match stage {
            Stage::Tail => {
                self.follow_end(chunk);
                if side == Side::Copy && self.position == i64::MAX {
                    // The copy was sent these, and may have cleaned them away as well.
                    self.ledger
                        .entries
                        .retain(|_, lone| lone.successor.is_none_or(|it| it >= chunk.bounds.end));
                }
            }
            Stage::LookBack => {}
            Stage::Confirm => {
                while let Some(gone) = self.witnesses.first_entry().filter(|it| *it.key() < self.position) {
                    self.ledger.entries.remove(&gone.remove());
                }
            }
        }
        Ok(())
    }

    fn take_batch(&mut self, stage: Stage, side: Side, stored: &Stored) -> Result<(), Stop> {
        let open = || stored.open().map_err(|error| mismatch::unopened(&self.names, side, stored, &error));
        match stage {
            Stage::Tail if side == Side::Copy => self.ledger.for_each_record(stored, Ledger::supersede),
            Stage::Tail => self.ledger.for_each_record(stored, Ledger::supersede_in_original),
            Stage::LookBack => {
                for record in open()?.iter().flatten() {
                    let lone = record.key.and_then(|key| self.ledger.entries.get_mut(&hash(key)));
                    let deletes = |lone: &&mut Lone| {
                        lone.is_tombstone && lone.holder != side && record.offset < lone.offset
                    };
                    if let Some(lone) = lone.filter(deletes) {
                        lone.witness = record.value.map(|_| record.offset);
                    }
                }
            }
            Stage::Confirm => {
                let offsets = stored.header.base_offset..stored.header.next_offset();
                if self.witnesses.range(offsets).next().is_some() {
                    for record in open()?.iter().flatten() {
                        self.witnesses.remove(&record.offset);
                    }
                }
            }
        }
        Ok(())
    }

    /// A later record may itself be cleaned away for a still later one, so the reading must catch up with the log.
    fn follow_end(&mut self, chunk: &Chunk) {
        if self.position < *self.goal.get_or_insert(chunk.bounds.end) {
            return;
        }
        if self.position >= chunk.bounds.last_stable {
            self.position = i64::MAX;
        } else if self.laps == MAX_LAPS {
            self.position = i64::MAX;
            self.ledger.blind_spot =
                Some("the log grows faster than it is read; set a higher --rate".to_owned());
        } else {
            (self.goal, self.laps) = (Some(chunk.bounds.last_stable), self.laps + 1);
        }
    }

    /// The lowest offset at which the latest values part. Below a log's start, a later record may have gone unseen.
    pub fn verdict(&self) -> Result<(), Stop> {
        let strays = self.ledger.entries.values().filter_map(|lone| Some((lone, lone.witness?)));
        let strays = strays.filter(|(_, witness)| *witness >= self.floor);
        let Some((lone, witness)) = strays.min_by_key(|(lone, _)| (lone.successor.is_some(), lone.offset))
        else {
            return Ok(());
        };
        let (offset, holder, other) =
            (lone.offset, &self.names[lone.holder], &self.names[lone.holder.other()]);
        let message = if lone.is_tombstone {
            format!(
                "{other} lacks the tombstone at offset {offset}, and still holds its key's value at offset {witness}"
            )
        } else {
            format!(
                "the record at offset {offset} is its key's latest at {holder}, and {other} holds neither it nor a later one"
            )
        };
        // Another of the source's replicas may have cleaned it away before it was copied.
        let uncopied = lone.successor.map(|later| {
            format!("{holder} has a later one at offset {later}; let the copy reach that, and verify again")
        });
        Err(match self.ledger.blind_spot.as_ref().or(uncopied.as_ref()) {
            Some(cause) => Halt::Lasting(format!("it seems that {message}, but {cause}")).into(),
            None => Kind::LatestValue.at(offset, message),
        })
    }
}
