//! Wherever the group resumes, it has read all that lies before that offset there.

use std::collections::BTreeMap;

use crate::checks::Verdict;
use crate::checks::logs::values;
use crate::history::{History, Resume};

pub fn check(history: &History) -> Verdict {
    let first_reads: BTreeMap<_, _> =
        history.consumed.iter().rev().map(|read| (read.record(), read.at_ms)).collect();
    let mut logs = BTreeMap::new();
    for Resume { group, place, offset, at_ms, tenure, .. } in &history.resumes {
        let (Some(resumed), Some(id)) = (*offset, *tenure) else { continue };
        let log = logs.entry((id, *place)).or_insert_with(|| {
            let mut log = values(history.tenures[id].inherited.of(*place));
            let written =
                history.acknowledged.iter().filter(|write| (write.place, write.tenure) == (*place, *tenure));
            log.extend(written.map(|write| (write.offset, write.value.clone())));
            log
        });
        for (offset, value) in log.range(..resumed) {
            if first_reads.get(&(place.1, *offset, value)).is_none_or(|read_ms| read_ms > at_ms) {
                return Err(format!(
                    "{group} resumed {place:?} at {resumed} ({at_ms} ms), and had not read {value} at {offset}"
                ));
            }
        }
    }
    Ok(())
}
