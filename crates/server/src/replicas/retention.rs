//! Deletes old segments by time and size, in the topics whose log start does not follow a source's.

use std::sync::Arc;
use std::time::Duration;

use odraz_log::SegmentInfo;
use odraz_metadata::{Image, Topic};
use odraz_replica::config_sync::follows_source_retention;
use odraz_settings::TopicSettings;
use tracing::{info, warn};

use super::{Replica, WriteError};
use crate::node::Node;

const CHECK_INTERVAL: Duration = Duration::from_secs(5);

pub async fn run_retention(node: Arc<Node>) {
    loop {
        tokio::time::sleep(CHECK_INTERVAL).await;
        let (view, now_ms) = (node.view(), node.env.wall_ms());
        let topics = view.image.topics.values().filter(|topic| has_own_retention(topic, &view.image));
        let replicas: Vec<Arc<Replica>> = topics.flat_map(|topic| view.replicas_of(topic)).cloned().collect();
        node.workers.aside(move || replicas.iter().for_each(|replica| expire(replica, now_ms))).await;
    }
}

/// A mirror whose settings cannot be read deletes nothing.
fn has_own_retention(topic: &Topic, image: &Image) -> bool {
    topic.active_link().is_none_or(|link| {
        let settings = image.mirrors.get(&link.mirror).and_then(|mirror| mirror.settings.as_ref().ok());
        settings.is_some_and(|settings| !follows_source_retention(settings))
    })
}

fn expire(replica: &Replica, now_ms: i64) {
    let result = replica.write(|log, role| {
        let offsets = log.offsets();
        let end = expired_end(&log.reader().segments(), offsets.high_watermark, &role.rules.settings, now_ms);
        // The mirror's settings may have changed since the topic was chosen.
        let follows_source = role.copies() && role.rules.follow_start_delay_ms.is_some();
        if let Some(end) = end.filter(|&end| end > offsets.start && !follows_source) {
            log.advance_start(end)?;
            info!("{replica}: retention has deleted the offsets below {end}");
        }
        Ok(())
    });
    if let Err(WriteError::Log(error)) = result {
        warn!("{replica}: cannot apply retention: {error}");
    }
}

/// Where the run of oldest segments ends that are too old, or that the log can do without and still hold its size.
fn expired_end(
    segments: &[SegmentInfo],
    high_watermark: i64,
    settings: &TopicSettings,
    now_ms: i64,
) -> Option<i64> {
    let mut kept_bytes: u64 = segments.iter().map(|segment| segment.size_bytes).sum();
    let is_expired = |segment: &&SegmentInfo| {
        kept_bytes -= segment.size_bytes;
        // Records without a time have no age.
        let is_old = settings.retention_ms >= 0
            && (0..now_ms.saturating_sub(settings.retention_ms)).contains(&segment.max_timestamp);
        let is_surplus = u64::try_from(settings.retention_bytes).is_ok_and(|limit| kept_bytes >= limit);
        settings.delete
            && segment.end_offset <= high_watermark
            && (is_old || is_surplus || segment.size_bytes == 0)
    };
    let expired = segments.iter().take_while(is_expired).filter(|segment| segment.size_bytes > 0);
    expired.last().map(|segment| segment.end_offset)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn end(delete: bool, retention_ms: i64, retention_bytes: i64, high_watermark: i64) -> Option<i64> {
        let segments = [(0, 100), (10, 900), (20, 200)].map(|(base_offset, max_timestamp)| SegmentInfo {
            base_offset,
            end_offset: base_offset + 10,
            size_bytes: 50,
            max_timestamp,
        });
        let settings = TopicSettings { delete, retention_ms, retention_bytes, ..Default::default() };
        expired_end(&segments, high_watermark, &settings, 1000)
    }

    #[test]
    fn young_segment_protects_the_later_ones() {
        assert_eq!(
            [900, 500, 50].map(|retention_ms| end(true, retention_ms, -1, 30)),
            [None, Some(10), Some(30)]
        );
    }

    #[test]
    fn size_limit_never_leaves_less_than_the_limit() {
        assert_eq!(
            [101, 100, 50].map(|limit_bytes| end(true, -1, limit_bytes, 30)),
            [None, Some(10), Some(20)]
        );
    }

    #[test]
    fn unreplicated_and_compacted_segments_stay() {
        assert_eq!([end(true, 0, 0, 25), end(false, 0, 0, 30)], [Some(20), None]);
    }
}
