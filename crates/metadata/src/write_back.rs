//! The stored state of a topic that is written back to its Apache Kafka source, and the decisions that change it.
//!
//! How far the copy has come is not stored: Kafka's log is the record of that.

use std::sync::Arc;

use odraz_settings::Patterns;
use odraz_wire::ApiError;
use odraz_wire::prelude::*;

use crate::cluster::require_write_back_level;
use crate::mirror_topics::edit_link;
use crate::topics::is_internal;
use crate::{Configs, DesiredState, Draft, Image, Link, Topic, mirrors, switchover};

wire_struct! {
    pub struct WriteBack {
        /// The image version that last started it. Work that was begun under another number is void.
        number: u64,
        stage: Stage,
        /// Issued by Kafka. All batches and markers carry it.
        producer_id: i64 = -1,
        /// By index. A partition that is not listed has yet to be added at Kafka.
        partitions: Vec<WrittenPartition>,
        /// For a topic that has yet to be created at Kafka.
        replication_factor: i16,
        configs: Configs,
        /// When an operator stopped it.
        stopped_at_ms: i64 = -1,
    }
}

wire_choices! {
    Stage {
        Writing = 0,
        /// The tails are saved, and then Kafka's topic is deleted.
        Replacing = 1,
        Creating = 2,
    }
}

wire_struct! {
    pub struct WrittenPartition {
        /// Below it, Kafka's log is the one that was mirrored. From it on, only write-back may have written.
        from_offset: i64,
        /// Between `from_offset` and this, the log here had nothing left to copy.
        first_offset: i64,
        failure: Option<Failure>,
    }
}

wire_struct! {
    pub struct Failure {
        message: String,
        /// Kafka's log differs for good, so the topic has to be recreated.
        has_diverged: bool,
    }
}

impl WriteBack {
    pub fn partition(&self, index: i32) -> Option<&WrittenPartition> {
        self.partitions.get(usize::try_from(index).ok()?)
    }

    /// Present if the partition's leader is to write now.
    pub fn writable(&self, index: i32) -> Option<&WrittenPartition> {
        self.partition(index).filter(|partition| self.stage == Stage::Writing && partition.failure.is_none())
    }
}

impl Topic {
    /// Present unless it was never started, or has been stopped.
    pub fn write_back(&self) -> Option<&WriteBack> {
        self.record.link.as_ref()?.write_back.as_ref().filter(|found| found.stopped_at_ms < 0)
    }
}

/// The topics that the mirror writes back, by name.
pub fn topics<'a>(image: &'a Image, mirror: &'a str) -> impl Iterator<Item = &'a Arc<Topic>> {
    image.topics_of(mirror).filter(|topic| topic.write_back().is_some())
}

/// Whether the mirror writes back, or would if a topic were created.
pub fn is_on(image: &Image, mirror: &str) -> bool {
    image.mirrors.get(mirror).is_some_and(|mirror| !mirror.record.write_back_patterns.is_empty())
}

/// The topics of this cluster's own that the patterns select.
pub fn unlinked<'a>(
    image: &'a Image,
    mirror: &str,
    chosen: &Patterns,
) -> Result<Vec<&'a Arc<Topic>>, ApiError> {
    let excluded = &image.mirror(mirror)?.valid_settings()?.topics_exclude;
    let is_chosen = |name: &str| chosen.matches(name) && !excluded.matches(name) && !is_internal(name);
    Ok(image
        .topics_by_name()
        .filter(|topic| topic.record.link.is_none() && is_chosen(topic.name()))
        .collect())
}

/// A switchover has fixed its topics and its ACLs, which must not change under it.
pub fn require_no_switchover(image: &Image, mirror: &str) -> Result<(), ApiError> {
    switchover::running(image, mirror).map_or(Ok(()), |running| Err(switchover::busy(mirror, running)))
}

/// `seen` is the topic as it was when `planned` was worked out. `kafka_id` is zero if Kafka lacks the topic.
pub fn start(
    draft: &mut Draft,
    mirror: &str,
    seen: &Topic,
    kafka_id: Uuid,
    planned: &WriteBack,
) -> Result<(), ApiError> {
    let (image, name) = (draft.image(), seen.name());
    require_write_back_level(image)?;
    let upstream_cluster_ids = Vec::from_iter(image.mirror(mirror)?.record.source_cluster_id.clone());
    let is_as_seen = |now: &&Arc<Topic>| {
        (now.record.incarnation, &now.record.link) == (seen.record.incarnation, &seen.record.link)
            && now.record.fence.holder.is_none()
    };
    image.topic(name).filter(is_as_seen).ok_or_else(|| {
        ErrorCode::LEADER_NOT_AVAILABLE.because(format!("{name} has just changed here; repeat the command"))
    })?;
    let write_back = Some(WriteBack { number: draft.next_version(), stopped_at_ms: -1, ..planned.clone() });
    draft.edit_topic(seen.record.id, |topic| {
        let link = topic.link.get_or_insert(Link {
            mirror: mirror.to_owned(),
            desired: DesiredState::Stopped,
            upstream_cluster_ids,
            ..Default::default()
        });
        (link.source_topic_id, link.write_back) = (kafka_id, write_back);
    });
    Ok(())
}

pub fn add_patterns(draft: &mut Draft, mirror: &str, patterns: &Patterns) -> Result<(), ApiError> {
    require_write_back_level(draft.image())?;
    let mut all = draft.image().mirror(mirror)?.record.write_back_patterns.clone();
    all.extend(Vec::from_iter(patterns.items().iter().filter(|item| !all.contains(item)).cloned()));
    mirrors::parse_patterns(&all)?;
    mirrors::edit(draft, mirror, |record| record.write_back_patterns = all)
}

/// Returns the topics that were stopped by this.
pub fn stop(
    draft: &mut Draft,
    mirror: &str,
    chosen: &Patterns,
    now_ms: i64,
) -> Result<Vec<String>, ApiError> {
    let image = draft.image().clone();
    require_no_switchover(&image, mirror)?;
    let stopped: Vec<_> = topics(&image, mirror).filter(|topic| chosen.matches(topic.name())).collect();
    for topic in &stopped {
        edit_link(draft, topic, |link| link.write_back.iter_mut().for_each(|it| it.stopped_at_ms = now_ms));
    }
    forget_patterns_after_last(draft, mirror)?;
    Ok(stopped.iter().map(|topic| topic.name().to_owned()).collect())
}

pub(crate) fn forget_patterns_after_last(draft: &mut Draft, mirror: &str) -> Result<(), ApiError> {
    if topics(draft.image(), mirror).next().is_some() {
        return Ok(());
    }
    mirrors::edit(draft, mirror, |record| record.write_back_patterns.clear())
}

/// Changes the write-back of a topic and the ID of Kafka's topic, unless it has been stopped or started anew.
pub fn edit(draft: &mut Draft, topic_id: Uuid, number: u64, change: impl FnOnce(&mut WriteBack, &mut Uuid)) {
    let topic = draft.image().topics.get(&topic_id).cloned();
    if let Some(topic) = topic.filter(|topic| topic.write_back().is_some_and(|it| it.number == number)) {
        edit_link(draft, &topic, |link| {
            link.write_back.as_mut().map_or((), |found| change(found, &mut link.source_topic_id))
        });
    }
}
