//! The replicas of a partition hold the same batches, byte for byte.

use super::logs::difference;
use super::{Logs, Verdict};

pub fn check(logs: &Logs) -> Verdict {
    for (place, replicas) in logs.replicas() {
        for [(left_host, left), (right_host, right)] in replicas.array_windows() {
            if let Some(difference) = difference(left, right, i64::MAX) {
                return Err(format!("{left_host} and {right_host} differ in {place:?}: {difference}"));
            }
        }
    }
    Ok(())
}
