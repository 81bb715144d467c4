//! The start of a session: where Kafka's log ends, and whether it may be continued.

use tokio::time::{Instant, sleep};

use super::{LATE_WRITE_PATIENCE, Session};
use crate::write_back::kafka::LogState;
use crate::write_back::partition::Duty;
use crate::write_back::partition::inspection::{Ending, inspect};
use crate::write_back::setback::Setback;

impl Session<'_, '_> {
    /// Returns Kafka's log start.
    pub(super) async fn find_position(&mut self) -> Result<i64, Setback> {
        let (shared, Duty { producer_id, written, .. }) = (self.writer.shared, self.writer.duty);
        let asked_at = Instant::now();
        let state = self.call(self.broker.states.ask((self.place.spot.clone(), *producer_id))).await??;
        let is_known = self.writer.confirmed == Some(state.end);
        let mut ending = Ending::default();
        // This comes first, as a log with a busy stray writer is never settled.
        if !is_known || state.landed.is_none() {
            let (_turn, log) = (shared.inspections.acquire().await, state.start..state.end);
            ending = self
                .call(inspect(&shared.kafka.source, &self.place.spot, *producer_id, written, log))
                .await?;
        }
        if !state.is_settled {
            return Err(Setback::Passing("Kafka's followers lack the latest write".to_owned()));
        }
        if state.end < written.from_offset {
            return Err(Setback::Diverged(format!(
                "Kafka's log has shrunk to offset {}, below where the write-back began, as after an unclean election there",
                state.end
            )));
        }
        (self.position, self.checked_at) = (state.end, asked_at);
        self.landed = state.landed.unwrap_or_else(|| ending.landed());
        if !is_known {
            self.compare(state, ending).await?;
        }
        let follows_a_leader = self.position > written.from_offset || written.producer_epoch > 0;
        if self.writer.confirmed.is_none() && follows_a_leader && self.may_have_other_holes() {
            sleep(LATE_WRITE_PATIENCE).await;
            self.check_end().await?;
        }
        self.confirm();
        Ok(state.start)
    }

    async fn compare(&self, state: LogState, ending: Ending) -> Result<(), Setback> {
        let Duty { replica, written, .. } = self.writer.duty;
        let log = replica.reader.offsets();
        if state.end > log.end {
            return Err(Setback::LostHere(format!(
                "Kafka's log ends at offset {}, and the one here at {}, as after an unclean election",
                state.end, log.end
            )));
        }
        if state.end > log.last_stable.max(written.first_offset) {
            return Err(Setback::Passing("the replicas here are catching up".to_owned()));
        }
        let ending = if replica.role().rules.settings.compact { ending.without_markers() } else { ending };
        let (reader, first_offset, limits) = (replica.reader.clone(), written.first_offset, self.limits());
        self.writer.shared.node.workers.aside(move || ending.compare(&reader, first_offset, limits)).await
    }

    /// Whether the leader before may have compacted what comes next in another way. A marker of one and a batch of the
    /// other do not shut each other out.
    fn may_have_other_holes(&self) -> bool {
        let (reader, role) = (&self.writer.duty.replica.reader, self.writer.duty.replica.role());
        let active_base = reader.segments().last().map_or(0, |active| active.base_offset);
        role.rules.settings.compact && role.partition.replicas.len() > 1 && self.position < active_base
    }
}
