//! Each acknowledged value is at the offset that its producer was told, and no value is stored twice.

use std::collections::BTreeMap;

use super::logs::values;
use super::{Logs, Verdict};
use crate::cluster::Site;
use crate::history::{History, Sighting};

pub fn none_lost(history: &History, logs: &Logs) -> Verdict {
    let stored: BTreeMap<_, _> = logs.replicas().map(|(place, _)| (place, values(logs.of(place)))).collect();
    for Sighting { place, offset, value, at_ms, .. } in &history.acknowledged {
        let found = stored[place].get(offset);
        if found != Some(value) {
            return Err(format!(
                "{place:?} acknowledged {value} at offset {offset} ({at_ms} ms), and holds {found:?} there"
            ));
        }
    }
    Ok(())
}

pub fn none_doubled(history: &History, logs: &Logs) -> Verdict {
    for (place @ (site, partition), _) in logs.replicas() {
        let mirror_end = history.mirror_ends.get(&partition).filter(|_| site == Site::DESTINATION);
        let mut offsets = BTreeMap::new();
        for (offset, value) in values(logs.of(place)) {
            let Some(earlier) = offsets.insert(value.clone(), offset) else { continue };
            // A failover may cost one repeat of a batch that was unanswered at the switch.
            let spans_failover = mirror_end.is_some_and(|end| earlier < *end && *end <= offset);
            if !(spans_failover && history.sent_across_failover.contains(&value)) {
                return Err(format!("{place:?} holds {value} at offsets {earlier} and {offset}"));
            }
        }
    }
    Ok(())
}
