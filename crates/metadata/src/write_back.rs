//! The stored state of a topic that is written back to its Apache Kafka source, and the decisions that change it.
//!
//! How far the copy has come is not stored: Kafka's log is the record of that.

use std::collections::BTreeMap;
use std::sync::Arc;

use odraz_settings::{Patterns, validate_name};
use odraz_wire::ApiError;
use odraz_wire::prelude::*;

use crate::cluster::require_write_back_level;
use crate::mirror_topics::edit_link;
use crate::rescue::is_rescue_topic;
use crate::topics::is_internal;
use crate::{Configs, DesiredState, Draft, Image, Link, LocalEpoch, PartitionId, Topic, mirrors, switchover};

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
        /// Those offsets are filled with records, which are then deleted. Otherwise they get markers.
        deletes_padding: bool,
        /// The highest that a leader has claimed for its markers.
        producer_epoch: i16,
        /// Kafka has records that were written back, and then lost here.
        has_lost_records: bool,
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

impl Failure {
    const BEFORE_WAY_OUT: &str = ". The way out: ";

    pub fn new(cause: &str, way_out: &str, has_diverged: bool) -> Self {
        Self { message: format!("{cause}{}{way_out}", Self::BEFORE_WAY_OUT), has_diverged }
    }

    pub fn cause(&self) -> &str {
        self.message.split(Self::BEFORE_WAY_OUT).next().unwrap_or_default()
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
    /// Also if that has been stopped, until the topic is mirrored again.
    pub fn was_written_back(&self) -> bool {
        self.record.link.as_ref().is_some_and(|link| link.write_back.is_some())
    }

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
    let is_chosen = |name: &str| {
        chosen.matches(name) && !excluded.matches(name) && !is_internal(name) && !is_rescue_topic(name)
    };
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
    require_no_switchover(image, mirror)?;
    // The leaders of partitions that are running go on changing those.
    let essence = |topic: &Topic| {
        let mut link = topic.record.link.clone();
        link.iter_mut().flat_map(|link| &mut link.write_back).for_each(|it| it.partitions.clear());
        (topic.record.incarnation, link)
    };
    let is_as_seen = |now: &&Arc<Topic>| essence(now) == essence(seen) && now.record.fence.holder.is_none();
    image.topic(name).filter(is_as_seen).ok_or_else(|| {
        ErrorCode::LEADER_NOT_AVAILABLE.because(format!("{name} has just changed here; repeat the command"))
    })?;
    let mut write_back = WriteBack { number: draft.next_version(), stopped_at_ms: -1, ..planned.clone() };
    draft.edit_topic(seen.record.id, |topic| {
        let link = topic.link.get_or_insert(Link {
            mirror: mirror.to_owned(),
            desired: DesiredState::Stopped,
            upstream_cluster_ids,
            ..Default::default()
        });
        if let Some(old) = link.write_back.take().filter(|old| old.producer_id == write_back.producer_id) {
            for (new, old) in write_back.partitions.iter_mut().zip(&old.partitions) {
                new.producer_epoch = old.producer_epoch;
            }
            write_back.partitions.extend(old.partitions.into_iter().skip(planned.partitions.len()));
        }
        (link.source_topic_id, link.write_back) = (kafka_id, Some(write_back));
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
    let names = Vec::from_iter(stopped.iter().map(|topic| topic.name().to_owned()));
    forget_idle_patterns(draft, mirror, &names).map(|()| names)
}

/// A pattern goes with the last topic that it matches, and all go with the last topic. `ended` have just left.
pub(crate) fn forget_idle_patterns(
    draft: &mut Draft,
    mirror: &str,
    ended: &[String],
) -> Result<(), ApiError> {
    let image = draft.image().clone();
    let left = Vec::from_iter(topics(&image, mirror).map(|topic| topic.name()));
    let stays = |item: &&String| {
        mirrors::parse_patterns(std::slice::from_ref(item)).is_ok_and(|pattern| {
            left.iter().any(|name| pattern.matches(name)) || !ended.iter().any(|name| pattern.matches(name))
        })
    };
    let all = &image.mirror(mirror)?.record.write_back_patterns;
    let kept = Vec::from_iter(all.iter().filter(|_| !left.is_empty()).filter(stays).cloned());
    mirrors::edit(draft, mirror, |record| record.write_back_patterns = kept)
}

/// The topics of this cluster's own that write-back is to take on. A plain name stands only for itself here, although
/// its dots match anything: its right was checked for that name alone.
pub fn followed<'a>(image: &'a Image, mirror: &str) -> Result<Vec<&'a Arc<Topic>>, ApiError> {
    let items = &image.mirror(mirror)?.record.write_back_patterns;
    let open = Vec::from_iter(items.iter().filter(|item| validate_name("topic", item).is_err()).cloned());
    let (mut topics, open) =
        (unlinked(image, mirror, &mirrors::parse_patterns(items)?)?, mirrors::parse_patterns(&open)?);
    topics.retain(|topic| open.matches(topic.name()) || items.iter().any(|item| item == topic.name()));
    Ok(topics)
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

/// One leader's turn at writing one partition back.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Term {
    pub partition: PartitionId,
    pub number: u64,
    pub leader_epoch: LocalEpoch,
}

/// What a partition's leader stores.
#[derive(Debug, Clone)]
pub enum Note {
    /// Takes a producer epoch above the one that has landed at Kafka, and above all that were claimed before.
    Claim {
        landed: i16,
    },
    Failed {
        failure: Failure,
        has_lost_records: bool,
    },
}

/// Gives each partition's producer epoch, or `None` where the term is over. It writes each topic only once, as that
/// record has all of its partitions.
pub fn note_all(draft: &mut Draft, notes: &[(Term, Note)]) -> Vec<Option<i16>> {
    let mut by_topic = BTreeMap::<(Uuid, u64), Vec<usize>>::new();
    for (position, (term, _)) in notes.iter().enumerate() {
        if draft.image().partition(term.partition).is_some_and(|it| it.leader_epoch == term.leader_epoch) {
            by_topic.entry((term.partition.topic_id, term.number)).or_default().push(position);
        }
    }
    let mut epochs = vec![None; notes.len()];
    for ((topic_id, number), positions) in by_topic {
        edit(draft, topic_id, number, |write_back, _| {
            for position in positions {
                let (term, note) = &notes[position];
                epochs[position] =
                    write_back.partitions.get_mut(term.partition.index as usize).map(|it| it.note(note));
            }
        });
    }
    epochs
}

impl WrittenPartition {
    fn note(&mut self, note: &Note) -> i16 {
        match note {
            Note::Claim { landed } => {
                self.producer_epoch = self.producer_epoch.max(*landed).saturating_add(1)
            }
            Note::Failed { failure, has_lost_records } => {
                (self.failure, self.has_lost_records) = (Some(failure.clone()), *has_lost_records)
            }
        }
        self.producer_epoch
    }
}

/// The topics, unless one of them is not written back, or will not catch up by itself.
pub fn running_topics<'a>(
    image: &'a Image,
    mirror: &str,
    names: &[String],
) -> Result<Vec<&'a Arc<Topic>>, ApiError> {
    let running = |name: &String| {
        let is_of_mirror =
            |topic: &&Arc<Topic>| topic.record.link.as_ref().is_some_and(|it| it.mirror == mirror);
        let found =
            image.topic(name).filter(is_of_mirror).and_then(|topic| Some((topic, topic.write_back()?)));
        let (topic, write_back) = found.ok_or_else(|| {
            format!(
                "{name} is not written back; run `odraz mirror write-back {mirror} --topics {name}` first"
            )
        })?;
        let mut failures = write_back.partitions.iter().enumerate();
        match failures.find_map(|(index, partition)| Some((index, partition.failure.as_ref()?))) {
            Some((index, failure)) => {
                Err(format!("the write-back of {name}-{index} has failed: {}", failure.message))
            }
            None => Ok(topic),
        }
    };
    let topics = names.iter().map(running).collect::<Result<_, _>>();
    topics.map_err(|problem| ErrorCode::INVALID_CLUSTER_MIRROR_STATE.because(problem))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{MirrorRecord, PartitionRecord, Record, TopicRecord, decode_command};

    #[test]
    fn patterns_go_with_their_topics_and_a_name_takes_no_other_topic_on() {
        let mut draft = Draft::new(&Image::default());
        let configs = Configs([("bootstrap.servers".to_owned(), "kafka:9092".to_owned())].into());
        let write_back_patterns = ["a.*", "b.c", "new.*"].map(str::to_owned).into();
        draft.put(Record::Mirror(MirrorRecord {
            name: "dr".into(),
            configs,
            write_back_patterns,
            ..Default::default()
        }));
        for (number, name) in (1..).zip(["a1", "b.c", "a2", "b-c", "new1"]) {
            let link =
                Link { mirror: "dr".into(), write_back: Some(WriteBack::default()), ..Default::default() };
            let link = Some(link).filter(|_| number <= 2);
            draft.put(Record::Topic(TopicRecord {
                id: Uuid([number; 16]),
                name: name.into(),
                link,
                ..Default::default()
            }));
        }
        for (stopped, expected) in [("none", &["a2", "new1"][..]), ("a1", &["new1"]), ("b.c", &[])] {
            stop(&mut draft, "dr", &Patterns::parse(stopped).unwrap(), 0).unwrap();
            assert_eq!(
                Vec::from_iter(followed(draft.image(), "dr").unwrap().iter().map(|it| it.name())),
                expected
            );
            assert_eq!(is_on(draft.image(), "dr"), !expected.is_empty());
        }
    }

    #[test]
    fn claims_are_new_each_time_count_only_in_their_term_and_share_a_record() {
        let (topic_id, mut draft) = (Uuid([1; 16]), Draft::new(&Image::default()));
        let write_back =
            Some(WriteBack { number: 7, partitions: vec![Default::default(); 3], ..Default::default() });
        let link = Some(Link { write_back, ..Default::default() });
        draft.put(Record::Topic(TopicRecord { id: topic_id, name: "t".into(), link, ..Default::default() }));
        (0..3).for_each(|index| {
            draft.put(Record::Partition(PartitionRecord { topic_id, index, ..Default::default() }))
        });
        let claim = |index, number, epoch, landed| {
            (
                Term { partition: PartitionId { topic_id, index }, number, leader_epoch: LocalEpoch(epoch) },
                Note::Claim { landed },
            )
        };
        let notes =
            [claim(0, 7, 0, 0), claim(0, 7, 0, 0), claim(1, 7, 0, 5), claim(2, 7, 1, 0), claim(2, 6, 0, 0)];
        let mut draft = Draft::new(draft.image());
        assert_eq!(note_all(&mut draft, &notes), [Some(1), Some(2), Some(6), None, None]);
        assert_eq!(decode_command(&draft.into_command()).unwrap().len(), 1);
    }
}
