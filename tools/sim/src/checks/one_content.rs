//! Whatever a consumer has read at an offset is what the log holds there in the end.

use super::logs::describe;
use super::{Logs, Verdict};
use crate::history::History;

pub fn check(history: &History, logs: &Logs) -> Verdict {
    for ((place, offset), contents) in &history.seen {
        let stored = logs.of(*place).get(offset);
        if let Some(other) = contents.iter().find(|seen| Some(*seen) != stored) {
            let (seen, stored) = (describe(Some(other)), describe(stored));
            return Err(format!(
                "a consumer of {place:?} read {seen} at offset {offset}, and the log holds {stored}"
            ));
        }
    }
    Ok(())
}
