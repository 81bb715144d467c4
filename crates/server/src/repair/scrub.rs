//! Reads every log slowly, so that damage is found while another copy still exists.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::time::{Instant, sleep, sleep_until};
use tracing::error;

use crate::node::Node;
use crate::replicas::Replica;

/// A node that has just started needs its disk to catch up.
const FIRST_ROUND_DELAY: Duration = Duration::from_secs(600);
/// A round can take days. Readers trust a check for no longer than this.
const CHECK_LIFETIME: Duration = Duration::from_secs(300);
const STEP_BYTES: u64 = 1 << 20;
/// What a read of a tiny log costs a disk, as bytes.
const SEEK_BYTES: u64 = 16 << 10;

pub(super) async fn read_all_logs(node: Arc<Node>) {
    let interval = node.settings.cleaner.scrub_interval;
    sleep(interval.min(FIRST_ROUND_DELAY)).await;
    // A node that is restarted more often than a round takes must not always read the same logs.
    let first = node.env.random() as usize;
    loop {
        let next_round = Instant::now() + interval;
        let mut ids: Vec<_> = node.view().replicas.keys().copied().collect();
        let turn = first.checked_rem(ids.len()).unwrap_or(0);
        ids.rotate_left(turn);
        for id in ids {
            let replica = node.view().replicas.get(&id).cloned();
            if let Some(replica) = replica {
                read_log(&node, &replica).await;
            }
        }
        node.scrub.rounds.fetch_add(1, Ordering::Relaxed);
        sleep_until(next_round).await;
    }
}

async fn read_log(node: &Node, replica: &Arc<Replica>) {
    let (mut offset, end) = (0, replica.reader.offsets().end);
    loop {
        offset = offset.max(replica.reader.offsets().start);
        let is_here = node.view().replicas.get(&replica.id).is_some_and(|open| Arc::ptr_eq(open, replica));
        if offset >= end || !is_here {
            return;
        }
        let reader = replica.reader.clone();
        let (next_offset, bytes) = match node.workers.aside(move || reader.scrub(offset, STEP_BYTES)).await {
            Ok(Some(step)) => (step.next_offset, step.bytes),
            Ok(None) => return,
            Err(cause) => {
                error!("{replica}: the scrub passes over the rest of a segment: {cause}; check the disk");
                let mut ends = replica.reader.segments().into_iter().map(|segment| segment.end_offset);
                (ends.find(|segment_end| *segment_end > offset).unwrap_or(end), 0)
            }
        };
        offset = next_offset.max(offset + 1);
        node.scrub.scrubbed_bytes.fetch_add(bytes, Ordering::Relaxed);
        let rate = node.settings.cleaner.scrub_bytes_per_second as f64;
        sleep(Duration::from_secs_f64(bytes.max(SEEK_BYTES) as f64 / rate)).await;
    }
}

pub(super) async fn forget_checks(node: Arc<Node>) {
    loop {
        node.env.tick(CHECK_LIFETIME).await;
        node.view().replicas.values().for_each(|replica| replica.reader.forget_checks());
    }
}
