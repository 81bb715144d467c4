//! Mirrors and replicas hold the batches of their original.

use super::{Anomalies, Kind};
use crate::history::{Copy, History};

pub(super) fn check(history: &History, found: &mut Anomalies) {
    for copy in &history.copies {
        let is_same_log = |other: &&Copy| (&other.topic, other.partition) == (&copy.topic, copy.partition);
        let original = history.copies.iter().find(is_same_log).unwrap_or(copy);
        let shared = |of: &Copy| -> Vec<(i64, u32)> {
            let end = copy.shared_below.unwrap_or(i64::MAX);
            of.batches.iter().copied().take_while(|(offset, _)| *offset < end).collect()
        };
        let (ours, theirs) = (shared(copy), shared(original));
        if let Some(at) = (0..ours.len().max(theirs.len())).find(|at| ours.get(*at) != theirs.get(*at)) {
            let case = format!(
                "batch {at} of {}-{} (offset, checksum) is {:?} on {}, and {:?} on {}",
                copy.topic,
                copy.partition,
                ours.get(at),
                copy.holder,
                theirs.get(at),
                original.holder
            );
            found.add(Kind::CopyDiffers, case);
        }
    }
}
