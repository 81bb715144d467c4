//! What a follower does when its log does not continue into its leader's: it cuts its own.

use odraz_client::{ClientError, Connection};
use odraz_metadata::PartitionId;
use odraz_metadata::mirror_topics::EARLIEST;
use odraz_replica::{Divergence, Step};

use super::fetcher::Fetcher;
use super::setback::Setback;
use super::write::Jump;

impl Fetcher {
    pub(super) async fn conform_to_leader(
        &mut self,
        steps: Vec<(PartitionId, Step)>,
        connection: &mut Connection,
    ) -> Result<(), ClientError> {
        let (mut out_of_range, mut jumps) = (Vec::new(), Vec::new());
        for (id, step) in steps {
            match step {
                Step::Diverged(Divergence::EpochEnds { epoch, end_offset }) => {
                    jumps.push((id, Jump::BackToEpochEnd { epoch, end_offset }))
                }
                Step::Diverged(Divergence::OtherBatch(offset)) => jumps.push((id, Jump::BackTo(offset))),
                Step::OutOfRange | Step::Diverged(Divergence::Shorter(_)) => {
                    out_of_range.push((id, EARLIEST))
                }
                Step::Refused(code) => self.set_back(id, Setback::Refused(code)),
                Step::Unreadable(error) => {
                    self.set_back(id, Setback::Trouble(format!("its leader sent a bad batch: {error}")))
                }
                Step::Unconfirmed | Step::Append(_) => self.set_back(id, Setback::Again),
            }
        }
        for (id, start) in self.list_offsets(out_of_range.into_iter(), connection).await? {
            // Ahead of the leader with no epoch to go by, the copy starts over.
            let is_behind = self.cursors.get(&id).is_some_and(|cursor| cursor.next_offset() < start);
            jumps.push((id, if is_behind { Jump::ToLeaderStart(start) } else { Jump::BackTo(start) }));
        }
        self.jump_and_restart(jumps).await;
        Ok(())
    }
}
