//! What has become of the records and the transactions in the end.

use std::collections::{BTreeMap, BTreeSet};

use odraz_records::ControlType;

use super::rescue::Rescued;
use super::{final_log, final_logs};
use crate::checks::logs::{batch_values, parse, values};
use crate::checks::transactions::{Fate, fates, is_atomic};
use crate::checks::{Logs, Verdict};
use crate::cluster::partitions;
use crate::history::{Ending, History, Sighting, Transaction};
use crate::tenures::Opening;

/// What was acknowledged or read is at its offset. Only a forced failover or a drill may leave it in a rescue topic.
pub fn none_lost(history: &History, logs: &Logs, rescued: &[Rescued]) -> Verdict {
    let stored: BTreeMap<_, _> =
        final_logs(history, logs).map(|(partition, log)| (partition, values(log))).collect();
    let rescued: BTreeSet<_> =
        rescued.iter().map(|found| (found.partition, found.offset, &*found.value)).collect();
    for sighting @ Sighting { place, offset, value, at_ms, tenure } in
        history.acknowledged.iter().chain(&history.consumed)
    {
        let found = stored[&place.1].get(offset);
        let is_rescued = rescued.contains(&sighting.record());
        let must_stay = tenure.is_some_and(|id| history.tenures.reaches_the_end(id));
        if found != Some(value) && (must_stay || !is_rescued) {
            let rest = if is_rescued { "nothing excuses its rescue" } else { "it is in no rescue topic" };
            return Err(format!(
                "{place:?} had {value} at offset {offset} ({at_ms} ms). The final log holds {found:?} there, and {rest}"
            ));
        }
    }
    Ok(())
}

/// A failover may cost one repeat of a batch that was unanswered at the switch.
pub fn none_doubled(history: &History, logs: &Logs) -> Verdict {
    for (partition, log) in final_logs(history, logs) {
        let (mut offsets, mut last_reset) = (BTreeMap::new(), -1);
        for (first_offset, bytes) in log {
            if parse(bytes)
                .control()
                .ok()
                .flatten()
                .is_some_and(|control| control.kind == ControlType::PidReset)
            {
                last_reset = *first_offset;
            }
            for (offset, value) in batch_values(bytes) {
                let Some(earlier) = offsets.insert(value.clone(), offset) else { continue };
                if !(earlier < last_reset && history.sent_across_failover.contains(&value)) {
                    return Err(format!("{partition:?} holds {value} at offsets {earlier} and {offset}"));
                }
            }
        }
    }
    Ok(())
}

/// A forced failover may abort or tear a commit, and a synchronous one may tear one that was not confirmed.
pub fn all_or_nothing(history: &History, logs: &Logs) -> Verdict {
    let tenures = &history.tenures;
    let stored: BTreeMap<_, _> = logs
        .replicas()
        .map(|((_, partition), _)| (partition, fates(final_log(history, logs, partition))))
        .collect();
    for Transaction { site, topic, tenure, value, ending } in &history.transactions {
        let found = partitions(topic).map(|partition| stored[&partition].get(value).copied());
        let is_whole = |id| match ending {
            Ending::CommitUnanswered => {
                tenures.heirs(id).all(|heir| tenures[heir].opening == Opening::Switchover)
            }
            _ => true,
        };
        let is_sound = match tenure {
            Some(id) if tenures.reaches_the_end(*id) && is_whole(*id) => is_atomic(*ending, &found),
            _ => !matches!(ending, Ending::NeverCommitted) || !found.contains(&Some(Fate::Committed)),
        };
        if !is_sound {
            return Err(format!(
                "{value} of {site:?} is {ending:?}, and the final logs of {topic} hold {found:?}"
            ));
        }
    }
    Ok(())
}

/// A `read_committed` consumer gets nothing that its producer did not commit.
pub fn only_commits_were_read(history: &History) -> Verdict {
    let uncommitted =
        history.transactions.iter().filter(|found| matches!(found.ending, Ending::NeverCommitted));
    let uncommitted: BTreeSet<_> = uncommitted.map(|found| &found.value).collect();
    for (place, read) in history.committed_reads.iter().filter(|(_, read)| read.is_delivered) {
        if let Some((offset, value)) =
            batch_values(&read.batch).iter().find(|(_, value)| uncommitted.contains(value))
        {
            return Err(format!(
                "a consumer got {value} at {offset} of {place:?}, which was never committed"
            ));
        }
    }
    Ok(())
}
