//! Up to its last mirrored offset, the destination holds the source's batches, byte for byte.

use super::logs::{difference, end};
use super::{Logs, Verdict};
use crate::cluster::{PARTITIONS, Site};
use crate::history::History;

pub fn check(history: &History, logs: &Logs) -> Verdict {
    for partition in PARTITIONS {
        let [source, copy] = Site::BOTH.map(|site| logs.of((site, partition)));
        let mirror_end = history.mirror_ends.get(&partition).copied().unwrap_or(end(copy));
        if let Some(difference) = difference(source, copy, mirror_end) {
            return Err(format!("the source and its copy differ in {partition:?}: {difference}"));
        }
        if mirror_end > end(source) {
            return Err(format!("{partition:?} was mirrored up to {mirror_end}, past the source's end"));
        }
    }
    Ok(())
}
