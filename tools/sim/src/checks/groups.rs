//! A group resumes at or before what it has committed, so it skips nothing. Nor does a cluster forget it.

use super::Verdict;
use crate::history::{History, Resume};

pub fn check(history: &History) -> Verdict {
    for Resume { group, place, offset, here, at_source, .. } in &history.resumes {
        // Past the last mirrored offset, the source's offsets stand for other records.
        let synced = at_source.highest_sent.min(history.mirror_ends.get(&place.1).copied());
        let limit = here.highest_sent.max(synced);
        if *offset > limit {
            return Err(format!("{group} resumed {place:?} at {offset:?}, and had only reached {limit:?}"));
        }
        if let (None, Some(at_ms)) = (offset, here.last_acknowledged_ms) {
            return Err(format!("{group} has no offset in {place:?} after its commit at {at_ms} ms"));
        }
    }
    Ok(())
}
