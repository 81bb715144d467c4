//! What is stored of a share group, beside its start offsets.

use odraz_wire::prelude::*;

use crate::records::Partitions;

wire_struct! {
    pub struct ShareValue {
        epoch: i32,
    }
}

wire_struct! {
    pub struct ShareMemberValue {
        rack_id: Option<String>,
        client_id: String,
        client_host: String,
        topics: Vec<String>,
        epoch: i32,
        previous_epoch: i32,
        /// In the group's epoch. The member learns it with its next heartbeat.
        assigned: Partitions,
    }
}

wire_struct! {
    /// How far a share group has come in one partition. Locks are not part of it.
    pub struct ShareProgress {
        /// Every record below it is finished. -1 until the group has begun.
        start_offset: i64 = -1,
        /// In order. An offset from the start on that is in no run has never been delivered.
        runs: Vec<StoredRun>,
    }
}

wire_struct! {
    pub struct StoredRun {
        first_offset: i64,
        end_offset: i64,
        is_finished: bool,
        delivery_count: i16,
    }
}

wire_struct! {
    /// The right of one partition leader to store a group's progress. Whatever else moves the start offset ends it.
    pub struct Claim {
        token: Uuid,
        leader_epoch: i32,
        /// That of the last write, so that one that was held up cannot undo a later one.
        sequence: i64,
        runs: Vec<StoredRun>,
    }
}

impl ShareProgress {
    /// How many offsets below `end_offset` are not finished.
    pub fn lag(&self, end_offset: i64) -> i64 {
        let finished = self.runs.iter().filter(|run| run.is_finished);
        let within =
            |run: &StoredRun| run.end_offset.min(end_offset) - run.first_offset.max(self.start_offset);
        (end_offset - self.start_offset - finished.map(|run| within(run).max(0)).sum::<i64>()).max(0)
    }
}
