//! Lends the partitions that are far behind to their broker's backlog task, and takes them back.

use std::time::Duration;

use odraz_metadata::PartitionId;
use odraz_replica::{Copied, FetchSizes, ReadAhead};

use super::Fetcher;

/// The longest that a partition waits for its fetcher after a loan: during a long poll, and without one.
pub(super) const RETURN_WAIT: Duration = Duration::from_millis(100);
pub(super) const IDLE_RETURN_WAIT: Duration = Duration::from_millis(10);

impl Fetcher {
    /// Notes a partition whose reply ends well before the source's log does.
    pub(super) fn consider_loan(&mut self, id: PartitionId, copied: &Copied, source_end: i64) {
        let is_behind = self.cursors.get(&id).is_some_and(|cursor| cursor.next_offset() < source_end);
        if is_behind && self.lender.is_some() {
            let [partition, response] = [self.tuning.partition_max_bytes, self.tuning.response_max_bytes]
                .map(|size| size.max(1) as usize);
            let plan = ReadAhead::begin(&copied.batches, source_end, FetchSizes { partition, response });
            self.far_behind.extend(plan.map(|plan| (id, plan)));
        }
    }

    /// Lends what the last reply has shown to be far behind. Under a throttle more connections would gain nothing.
    pub(super) async fn lend(&mut self) {
        let (far_behind, now_ms) = (std::mem::take(&mut self.far_behind), self.node.env.uptime_ms());
        let may_lend = !far_behind.is_empty() && !self.is_rate_set();
        let Some(lender) = self.lender.clone().filter(|lender| may_lend && lender.is_open(now_ms)) else {
            return;
        };
        self.finish_writing().await;
        for (id, plan) in far_behind {
            if let Some((assignment, cursor)) = self.assignments.get(&id).zip(self.cursors.remove(&id)) {
                self.session.remove(&assignment.remote);
                self.loans.insert(id, lender.lend(assignment.clone(), cursor, plan, now_ms));
            }
        }
    }

    pub(super) fn take_back_ended_loans(&mut self) {
        self.waiting.extend(self.loans.extract_if(.., |_, loan| loan.has_ended()).map(|(id, _)| (id, 0)));
    }

    /// `wait`, unless a loan may end meanwhile.
    pub(super) fn until_loans_are_due(&self, wait: Duration) -> Duration {
        if self.loans.is_empty() { Duration::MAX } else { wait }
    }
}
