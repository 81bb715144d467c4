//! Sets the comparison of one partition up.

use std::ops::Range;
use std::sync::Arc;

use odraz_metadata::write_back::{Stage, WrittenPartition};
use odraz_metadata::{Link, LocalEpoch, MirrorState, PartitionId, PartitionRecord, Progress};
use odraz_replica::RemotePartition;
use odraz_wire::verification::{Omission, VerifyMirrorRequest};

use super::chunk::Both;
use super::comparison::{Comparison, Log};
use super::mismatch::Stop;
use super::replica_log::ReplicaLog;
use super::scope::{Extent, sample, written_window};
use super::source_log::SourceLog;
use crate::node::Node;
use crate::replicas::Replica;
use crate::verification::Halt;

/// The partition as it was when its job began.
pub struct Subject {
    pub id: PartitionId,
    pub replica: Arc<Replica>,
    last_cut: Option<LocalEpoch>,
    pub warning: Option<String>,
    pub source_start: i64,
    /// Kafka is kept current, so it misses no tombstone that is written here.
    pub writes_back: bool,
    /// Neither side is known to be compacted, and the source may be.
    pub has_unknown_policy: bool,
    pub follower_windows: Vec<Range<i64>>,
    /// No in-sync replica is left out.
    pub covers_replicas: bool,
}

impl Subject {
    /// Its present record, unless this node's log may no longer be the one that was being compared.
    pub fn still_held(&self, node: &Node) -> Option<Arc<PartitionRecord>> {
        let view = node.view();
        let partition = view.image.partition(self.id)?;
        let is_same = view.replicas.get(&self.id).is_some_and(|replica| Arc::ptr_eq(replica, &self.replica))
            && partition.alignment().is_none()
            && partition.cuts.last().map(|cut| cut.epoch) == self.last_cut;
        is_same.then(|| partition.clone())
    }
}

pub fn out_of_sync(node_id: i32) -> Omission {
    Omission::by_rule(format!("node {node_id}"), "its replica is not in sync; see `odraz cluster status`")
}

fn passing(obstacle: &str) -> Stop {
    Halt::Passing(obstacle.to_owned()).into()
}

/// Also once write-back is stopped, as Kafka keeps what it has written.
fn find_written(link: &Link, index: i32) -> Result<Option<&WrittenPartition>, Stop> {
    let Some(write_back) = &link.write_back else { return Ok(None) };
    let is_stopped = write_back.stopped_at_ms >= 0;
    match write_back.partition(index) {
        found @ Some(_) if write_back.stage == Stage::Writing => Ok(found),
        None if is_stopped && write_back.stage == Stage::Writing => Ok(None),
        _ if is_stopped => {
            let reason =
                "its write-back was stopped before Kafka's topic was made; `odraz mirror write-back` goes on";
            Err(Halt::Lasting(reason.to_owned()).into())
        }
        _ => Err(passing("write-back is still preparing it at Kafka")),
    }
}

fn require_aligned(progress: &Progress, mirror: &str) -> Result<(), Stop> {
    match (progress.state.is_copying(), &progress.alignment) {
        (true, None) if progress.start_offset < 0 => Err(passing("the copy has not begun yet")),
        (_, None) => Ok(()),
        (true, Some(_)) => Err(passing("it is being aligned with the source")),
        (false, Some(_)) => {
            let reason =
                format!("it has not been aligned with the source; see `odraz mirror describe {mirror}`");
            Err(Halt::Lasting(reason).into())
        }
    }
}

/// The comparison with the source, and the followers to compare after it. `None` if nothing was ever copied.
pub async fn open(
    node: &Arc<Node>,
    request: &VerifyMirrorRequest,
    omissions: &mut Vec<Omission>,
) -> Result<Option<(Subject, Comparison, Vec<i32>)>, Stop> {
    let (view, mirror) = (node.view(), &request.mirror_name);
    let gone = || Halt::Lasting(format!("it is no partition of mirror {mirror} now"));
    let topic = view.image.topic(&request.topic_name).ok_or_else(gone)?;
    let link = topic.record.link.as_ref().filter(|link| link.mirror == *mirror).ok_or_else(gone)?;
    let id = topic.partition(request.partition_index).ok_or_else(gone)?.id();
    let replica = view.replicas.get(&id).filter(|replica| replica.role().leads && !replica.is_catching_up());
    let replica =
        replica.ok_or_else(|| passing("its leader here is not ready; see `odraz cluster status`"))?;
    // In this order, the metadata explains each jump that the offsets show.
    let (offsets, role) = (replica.reader.offsets(), replica.role());
    let partition = &role.partition;
    let progress =
        partition.progress.as_ref().filter(|it| it.state != MirrorState::Stopped || it.stop.is_some());
    let written = find_written(link, id.index)?;
    if let Some(progress) = progress {
        require_aligned(progress, mirror)?;
        if let Some(error) = progress.error.as_ref().filter(|_| progress.state == MirrorState::Failed) {
            omissions.push(Omission::by_rule(
                "",
                format!("the partition has failed, and copies no more: {error}"),
            ));
        }
    } else if written.is_none() {
        omissions.push(Omission::by_rule("", "it has never been mirrored"));
        return Ok(None);
    }
    if let Some(failure) = written.and_then(|written| written.failure.as_ref()) {
        let reason = format!("its write-back has failed: {}", failure.message);
        // A log that is known to have parted must not pass because the offsets in common happen to agree.
        omissions.push(Omission { is_failure: failure.has_diverged, ..Omission::by_rule("", reason) });
    }

    let remote =
        RemotePartition { topic: replica.topic.clone(), topic_id: link.source_topic_id, index: id.index };
    let mut source = SourceLog::new(node.sources.get(node, mirror).map_err(Halt::from)?, remote);
    let ((source_start, source_end), is_compacted) = (source.offsets().await?, role.rules.settings.compact);
    let policy = source.has_compact_policy().await?;
    source.is_compacted = policy.unwrap_or(true) || is_compacted;
    let (mut windows, mut follower_windows) = (Vec::new(), Vec::new());
    let mirrored_below = written.map_or(i64::MAX, |written| written.from_offset);
    if let Some(progress) = progress.filter(|_| mirrored_below > 0) {
        let end = progress.stop.as_ref().map_or(offsets.high_watermark, |stop| stop.last_mirror_offset);
        let end = end.min(mirrored_below);
        let copy = offsets.start.min(end)..end;
        let source = source_start.min(mirrored_below)..source_end.min(mirrored_below);
        let follows_source_start = role.rules.follow_start_delay_ms.is_some();
        windows = Extent { progress, copy: copy.clone(), source, follows_source_start }.windows(omissions)?;
        follower_windows = Vec::from([copy]);
    }
    if let Some(written) = written {
        let here = offsets.start..offsets.high_watermark;
        windows.extend(written_window(written, &here, &(source_start..source_end), omissions));
        follower_windows = Vec::from([here]);
    }
    let is_sample = request.sample < 1.0;
    if is_sample {
        windows = sample(&windows, request.sample, || node.env.random());
        follower_windows.clone_from(&windows);
    }

    let others = partition.replicas.iter().rev().copied().filter(|id| *id != node.id());
    let (mut followers, absent): (Vec<i32>, Vec<i32>) = others.partition(|id| partition.isr.contains(id));
    let covers_replicas = followers.is_empty() || !request.leaders_only;
    if request.leaders_only {
        followers.clear();
    } else {
        omissions.extend(absent.into_iter().map(out_of_sync));
    }
    let subject = Subject {
        id,
        replica: replica.clone(),
        last_cut: partition.cuts.last().map(|cut| cut.epoch),
        // What Kafka got from here cannot show that this log has missed nothing.
        warning: progress.filter(|_| written.is_none()).and_then(|progress| progress.warning.clone()),
        source_start,
        writes_back: topic.write_back().is_some(),
        has_unknown_policy: policy.is_none() && !is_compacted,
        follower_windows,
        covers_replicas,
    };
    let logs =
        [Log::Source(Box::new(source)), Log::Replica(ReplicaLog { node_id: node.id(), partition: id })];
    let written_from = written.map(|written| written.first_offset);
    Ok(Some((
        subject,
        Comparison::new(Both(logs), windows, written_from, is_sample, is_compacted),
        followers,
    )))
}
