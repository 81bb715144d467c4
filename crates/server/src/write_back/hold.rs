//! Keeps retention and compaction away from what Kafka does not have yet.

use std::sync::Arc;
use std::time::Duration;

use odraz_log::CompactionPolicy;
use odraz_metadata::{Image, Topic, write_back};
use odraz_replica::write_back::{may_compaction_wait, retention_limit};

use crate::mirror::Source;
use crate::node::Node;
use crate::replicas::Replica;
use crate::switchover::ends;
use crate::switchover::remote::Remote;

const FOLLOW_INTERVAL: Duration = Duration::from_secs(5);

pub struct Hold<'a> {
    replica: &'a Replica,
    unwritten: i64,
    /// Without a word from Kafka, `unwritten` can be far too low.
    is_known: bool,
    max_bytes: u64,
}

impl<'a> Hold<'a> {
    /// `None` unless the partition is written back.
    pub fn of(image: &Image, replica: &'a Replica) -> Option<Self> {
        let topic = image.topics.get(&replica.id.topic_id)?;
        let (write_back, mirror) = (topic.write_back()?, &topic.record.link.as_ref()?.mirror);
        let written =
            write_back.partition(replica.id.index).filter(|_| write_back.stage == write_back::Stage::Writing);
        let kafka_end = replica.write_back.lock().kafka_end(write_back);
        let unwritten = written.map_or(0, |written| kafka_end.unwrap_or(0).max(written.first_offset));
        let settings = image.mirrors.get(mirror).and_then(|mirror| mirror.settings.as_ref().ok());
        Some(Self {
            replica,
            unwritten,
            is_known: kafka_end.is_some(),
            max_bytes: settings.map_or(u64::MAX, |it| it.write_back_hold_bytes),
        })
    }

    pub fn limit_start(&self, wanted: i64) -> i64 {
        retention_limit(&self.replica.reader.segments(), self.unwritten, wanted, self.max_bytes)
    }

    /// Past the bound, Kafka can do without superseded records, but not without the tombstones.
    pub fn limit_compaction(&self, policy: CompactionPolicy) -> CompactionPolicy {
        let reader = &self.replica.reader;
        let waiting_from =
            if self.is_known { self.unwritten } else { self.unwritten.max(reader.cleaning_reach()) };
        match may_compaction_wait(&reader.segments(), waiting_from, self.max_bytes) {
            true => CompactionPolicy { cleanable_below: self.unwritten, ..policy },
            false => CompactionPolicy { keeps_tombstones_and_markers: true, ..policy },
        }
    }
}

/// A follower compacts its log by itself, so it too has to learn how far Kafka is.
pub async fn follow_ends(node: Arc<Node>, source: Arc<Source>) {
    let (mut views, remote) = (node.views.subscribe(), Remote { source });
    let mirror = &remote.source.name;
    while views.wait_for(|view| write_back::is_on(&view.image, mirror)).await.is_ok() {
        let view = node.view();
        let is_followed = |replica: &&Arc<Replica>| {
            Some(replica.role()).is_some_and(|it| !it.leads && it.rules.settings.compact)
        };
        let followed = |topic: &Topic| Vec::from_iter(view.replicas_of(topic).filter(is_followed).cloned());
        for topic in write_back::topics(&view.image, mirror).filter(|topic| !followed(topic).is_empty()) {
            // The partitions' leaders report what is wrong with Kafka.
            let Ok(found) = ends::visible(&remote, &[topic.name().to_owned()]).await else { continue };
            let kafka_id = topic.record.link.as_ref().map(|link| link.source_topic_id);
            let found =
                found.first().filter(|found| Some(found.topic_id) == kafka_id).zip(topic.write_back());
            for (replica, (found, write_back)) in followed(topic).iter().filter_map(|it| Some((it, found?))) {
                let end = found.offsets.get(replica.id.index as usize);
                let is_sound = write_back.writable(replica.id.index).is_some();
                end.filter(|_| is_sound)
                    .inspect(|end| replica.write_back.lock().note_end(write_back.number, **end));
            }
        }
        drop(view);
        node.env.tick(FOLLOW_INTERVAL).await;
    }
}
