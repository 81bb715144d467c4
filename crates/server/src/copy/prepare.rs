//! The calls around the fetches: finding where a partition begins, and why a fetch brought no batches.

use std::collections::BTreeMap;

use odraz_client::{ClientError, Connection};
use odraz_metadata::cluster::require_failback_level;
use odraz_metadata::mirror_topics::EARLIEST;
use odraz_metadata::progress::Event;
use odraz_metadata::{MirrorState, PartitionId};
use odraz_records::BatchError;
use odraz_replica::{Cursor, Divergence, Step};
use odraz_wire::ErrorCode;
use odraz_wire::mirror::OffsetRange;
use tracing::warn;

use super::fetcher::{Assignment, Fetcher, LAST_VERSION_WITH_NAMES};
use super::lookups::{self, LATEST};
use super::setback::{Setback, note_problem};
use super::write::{self, Jump};
use crate::mirror::{Source, recreated_topic};
use crate::replicas::Replica;

const FIRST_VERSION_WITH_DIVERGENCE: i16 = 12;

impl Fetcher {
    /// Brings the partitions whose wait is over into the session.
    pub(super) async fn prepare_due(&mut self, connection: &mut Connection) -> Result<(), ClientError> {
        let now_ms = self.node.env.uptime_ms();
        let due: Vec<PartitionId> =
            self.waiting.extract_if(.., |_, due_ms| *due_ms <= now_ms).map(|(id, _)| id).collect();
        if due.is_empty() {
            return Ok(());
        }
        match self.origin.source().cloned() {
            Some(source) => self.place_at_source(&source, &due, connection).await?,
            None => self.place_cursors(&due),
        }
        due.into_iter().for_each(|id| self.request_next(id));
        Ok(())
    }

    fn place_cursors(&mut self, ids: &[PartitionId]) {
        let cursors: Vec<_> = self
            .going(ids)
            .map(|(id, assignment)| (id, cursor_at_end(assignment, self.origin.is_leader())))
            .collect();
        self.cursors.extend(cursors);
    }

    fn diverge(&mut self, source: &Source, id: PartitionId, divergence: &Divergence) {
        let Some(Assignment { replica, .. }) = self.assignments.get(&id) else { return };
        let may_follow = replica.role().rules.settings.mirror_unclean_leader_election
            && require_failback_level(&self.node.view().image).is_ok();
        if may_follow {
            warn!("{replica} follows a source whose log has diverged: {divergence}");
            self.set_back(id, Setback::Realign);
        } else {
            self.set_back(id, Setback::diverged(divergence, &source.name, &replica.topic));
        }
    }

    async fn place_at_source(
        &mut self,
        source: &Source,
        due: &[PartitionId],
        connection: &mut Connection,
    ) -> Result<(), ClientError> {
        if self.version <= LAST_VERSION_WITH_NAMES {
            self.check_topic_ids(due, connection).await?;
        }
        self.align(due, connection).await?;
        let below_start = self.going(due).filter_map(|(id, Assignment { replica, .. })| {
            let start_offset = replica.role().partition.progress.as_ref()?.start_offset;
            (replica.reader.offsets().end < start_offset).then_some((id, Jump::ToStart(start_offset)))
        });
        self.jump(below_start.collect()).await;
        self.place_cursors(due);
        if self.version < FIRST_VERSION_WITH_DIVERGENCE {
            self.check_epoch_ends(source, due, connection).await?;
        }
        Ok(())
    }

    /// Those of `ids` that have met no setback.
    fn going<'a>(&'a self, ids: &'a [PartitionId]) -> impl Iterator<Item = (PartitionId, &'a Assignment)> {
        ids.iter()
            .filter(|id| !self.waiting.contains_key(id))
            .filter_map(|id| Some((*id, self.assignments.get(id)?)))
    }

    /// A fetch by name would not notice that the topic is a new one.
    async fn check_topic_ids(
        &mut self,
        ids: &[PartitionId],
        connection: &mut Connection,
    ) -> Result<(), ClientError> {
        let with_id: Vec<_> = self
            .going(ids)
            .filter(|(_, one)| !one.remote.topic_id.is_zero())
            .map(|(id, one)| (id, one.remote.clone()))
            .collect();
        let found = lookups::topic_ids(connection, with_id.iter().map(|(_, remote)| &*remote.topic)).await?;
        for (id, remote) in with_id {
            if let Some(&found) =
                found.get(&*remote.topic).filter(|&&found| !found.is_zero() && found != remote.topic_id)
            {
                self.set_back(id, Setback::Fatal(recreated_topic(&remote.topic, found)));
            }
        }
        Ok(())
    }

    /// Stores where each new partition begins.
    async fn align(&mut self, ids: &[PartitionId], connection: &mut Connection) -> Result<(), ClientError> {
        let mut timestamps = BTreeMap::new();
        for (id, Assignment { replica, .. }) in self.going(ids) {
            let role = replica.role();
            let aligning = role
                .partition
                .progress
                .as_ref()
                .filter(|progress| progress.state == MirrorState::LogAlignment);
            timestamps.extend(aligning.map(|progress| (id, progress.start_timestamp)));
        }
        // The end is asked first, as it stands in for a time that no record has reached yet.
        let ends = self
            .list_offsets(
                timestamps.iter().filter(|(_, time)| **time >= 0).map(|(id, _)| (*id, LATEST)),
                connection,
            )
            .await?;
        for (id, found) in self.list_offsets(timestamps.into_iter(), connection).await? {
            let Some((_, assignment)) = self.going(std::slice::from_ref(&id)).next() else { continue };
            let reader = &assignment.replica.reader;
            let start_offset = match ends.get(&id) {
                // A folder from an earlier life of this node is kept. Its last batch is compared like any other.
                _ if reader.last_batch().is_some() => reader.offsets().start,
                Some(&end) if found < 0 => end,
                _ => found.max(0),
            };
            self.events.push((id, Event::Aligned { start_offset }));
        }
        self.store_events().await;
        Ok(())
    }

    /// The offsets that the source could give. The other partitions are set back.
    pub(super) async fn list_offsets(
        &mut self,
        wanted: impl Iterator<Item = (PartitionId, i64)>,
        connection: &mut Connection,
    ) -> Result<BTreeMap<PartitionId, i64>, ClientError> {
        let (ids, queries): (Vec<_>, Vec<_>) = wanted
            .filter_map(|(id, timestamp)| {
                let Assignment { remote, remote_epoch, .. } = self.assignments.get(&id)?;
                Some((id, (remote.clone(), *remote_epoch, timestamp)))
            })
            .unzip();
        let mut found = BTreeMap::new();
        for (id, answer) in ids.into_iter().zip(lookups::list_offsets(connection, &queries).await?) {
            match answer {
                Ok(offset) => drop(found.insert(id, offset)),
                Err(code) => self.set_back(id, Setback::Refused(code)),
            }
        }
        Ok(found)
    }

    async fn check_epoch_ends(
        &mut self,
        source: &Source,
        ids: &[PartitionId],
        connection: &mut Connection,
    ) -> Result<(), ClientError> {
        let (ids, queries): (Vec<_>, Vec<_>) = (self.going(ids))
            .filter_map(|(id, one)| {
                Some((id, (one.remote.clone(), one.remote_epoch, self.cursors.get(&id)?.last_epoch()?)))
            })
            .unzip();
        for (id, answer) in ids.into_iter().zip(lookups::epoch_ends(connection, &queries).await?) {
            match answer
                .map(|(epoch, end)| self.cursors.get(&id).map(|cursor| cursor.check_epoch_end(epoch, end)))
            {
                Ok(Some(Err(divergence))) => self.diverge(source, id, &divergence),
                // Kafka before 2.3 keeps this call for brokers. Comparing the last batch has to do.
                Ok(_) | Err(ErrorCode::CLUSTER_AUTHORIZATION_FAILED) => {}
                Err(code) => self.set_back(id, Setback::Refused(code)),
            }
        }
        Ok(())
    }

    /// Deals with the replies that had nothing to append.
    pub(super) async fn investigate(
        &mut self,
        source: &Source,
        steps: Vec<(PartitionId, Step)>,
        connection: &mut Connection,
    ) -> Result<(), ClientError> {
        let mut out_of_range = Vec::new();
        for (id, step) in steps {
            match step {
                Step::OutOfRange => out_of_range.push((id, EARLIEST)),
                Step::Diverged(divergence) => self.diverge(source, id, &divergence),
                Step::Refused(code) => self.set_back(id, Setback::Refused(code)),
                Step::Unreadable(BatchError::OldFormat { magic, offset }) => {
                    self.pass_old_format(source, id, magic, offset, connection).await?
                }
                Step::Unreadable(error) => {
                    self.set_back(id, Setback::Trouble(format!("the source sent a bad batch: {error}")))
                }
                Step::Unconfirmed | Step::Append(_) => {
                    let behind = self.cursors.get(&id).is_some_and(Cursor::remote_is_behind);
                    if let Some(assignment) = self.assignments.get(&id).filter(|_| behind) {
                        note_problem(
                            &assignment.replica,
                            "the source's high watermark is below the end of the copy",
                        );
                    }
                }
            }
        }
        let mut overtaken = Vec::new();
        for (id, start) in self.list_offsets(out_of_range.into_iter(), connection).await? {
            let Some(cursor) = self.cursors.get_mut(&id) else { continue };
            match cursor.check_log_start(start) {
                Err(divergence) => self.diverge(source, id, &divergence),
                Ok(()) if start > cursor.next_offset() => overtaken.push((id, Jump::AfterSourceStart(start))),
                Ok(()) => cursor.waive_comparison(),
            }
            self.request_next(id);
        }
        self.skip(overtaken).await;
        Ok(())
    }

    async fn pass_old_format(
        &mut self,
        source: &Source,
        id: PartitionId,
        magic: i8,
        offset: i64,
        connection: &mut Connection,
    ) -> Result<(), ClientError> {
        let Some(remote) = self.assignments.get(&id).map(|assignment| assignment.remote.clone()) else {
            return Ok(());
        };
        let (mirror, topic) = (source.name.clone(), &remote.topic);
        match lookups::end_of_old_format(connection, &remote, offset).await? {
            Err(code) => self.set_back(id, Setback::Refused(code)),
            Ok(end) if source.settings.skip_old_message_formats => self.skip(vec![(id, Jump::PastOldFormat(end))]).await,
            Ok(end) => self.set_back(
                id,
                Setback::Fatal(format!(
                    "offset {offset} is in message format {magic}, and Odraz stores only format 2. The mirror can \
                     start from offset {end} instead: run `odraz mirror alter {mirror} --set \
                     skip.old.message.formats=true`, then `odraz mirror recover {mirror} --topics {topic}`"
                )),
            ),
        }
        Ok(())
    }

    /// Records the offsets that will never be copied, and only then moves the logs past them.
    async fn skip(&mut self, jumps: Vec<(PartitionId, Jump)>) {
        for (id, jump) in &jumps {
            let (Some(cursor), Some(assignment)) = (self.cursors.get(id), self.assignments.get(id)) else {
                continue;
            };
            let (end, cause) = match *jump {
                Jump::AfterSourceStart(end) => (end, "the source has deleted them"),
                Jump::PastOldFormat(end) => (end, "they are in an old message format"),
                _ => continue,
            };
            let range = OffsetRange { first: cursor.next_offset(), last: end - 1 };
            warn!(
                "{}: offsets {} to {} will never be copied, as {}",
                assignment.replica, range.first, range.last, cause
            );
            self.events.push((*id, Event::Skipped(range)));
        }
        self.store_events().await;
        let recorded: Vec<_> = jumps.into_iter().filter(|(id, _)| self.cursors.contains_key(id)).collect();
        self.jump_and_restart(recorded).await;
    }

    pub(super) async fn jump_and_restart(&mut self, jumps: Vec<(PartitionId, Jump)>) {
        self.jump(jumps.clone()).await;
        for (id, _) in jumps {
            self.withdraw(id);
            self.waiting.entry(id).or_insert(0);
        }
    }

    async fn jump(&mut self, jumps: Vec<(PartitionId, Jump)>) {
        let jobs = jumps.into_iter().filter_map(|(id, jump)| {
            self.assignments.get(&id).map(|one| (one.replica.lane, (one.clone(), jump)))
        });
        let origin = self.origin.clone();
        let done = self
            .node
            .workers
            .each_in_order(jobs.collect(), move |(assignment, jump)| write::jump(&origin, &assignment, jump));
        for (id, setback) in done.await.into_iter().flatten() {
            self.set_back(id, setback);
        }
    }
}

fn cursor_at_end(assignment: &Assignment, is_follower: bool) -> Cursor {
    let Replica { reader, .. } = &*assignment.replica;
    // A write of the partition's previous fetcher may land in between.
    loop {
        let (log, last_batch) = (reader.offsets(), reader.last_batch());
        if reader.offsets().end != log.end {
            continue;
        }
        return match is_follower {
            true => Cursor::of_follower(log.start, log.end, last_batch, assignment.remote_epoch),
            false => Cursor::new(log.end, last_batch, assignment.remote_epoch),
        };
    }
}
