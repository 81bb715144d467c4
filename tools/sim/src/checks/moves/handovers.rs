//! A switchover, or a failover to a synchronous mirror, passes on all that clients were or will be told is safe.

use crate::checks::Verdict;
use crate::checks::logs::values;
use crate::checks::transactions::{Fate, fates};
use crate::cluster::partitions;
use crate::history::{Ending, History, Sighting};
use crate::tenures::{Opening, TenureId};

/// Looks at each tenure that began with `opening`.
pub fn check(history: &History, opening: Opening) -> Verdict {
    let tenures = &history.tenures;
    for (id, heir) in tenures.iter().filter(|(_, tenure)| tenure.opening == opening) {
        let is_owed =
            |tenure: Option<TenureId>| tenure.is_some_and(|old| tenures.heirs(old).any(|new| new == id));
        for partition in partitions(heir.topic) {
            let log = heir.inherited.of((heir.site, partition));
            let (stored, fates) = (values(log), fates(log));
            let sightings = history.acknowledged.iter().chain(&history.consumed);
            for Sighting { place, offset, value, at_ms, tenure } in sightings {
                if place.1 == partition && is_owed(*tenure) && stored.get(offset) != Some(value) {
                    return Err(format!(
                        "{place:?} had {value} at offset {offset} ({at_ms} ms), and tenure {id} began without it in {:?}",
                        heir.site
                    ));
                }
            }
            for transaction in history.transactions.iter().filter(|found| is_owed(found.tenure)) {
                let (value, fate) = (&transaction.value, fates.get(&transaction.value));
                if let (Ending::Committed { at_ms }, false) =
                    (transaction.ending, fate == Some(&Fate::Committed))
                {
                    return Err(format!(
                        "{value} was committed at {at_ms} ms, and tenure {id} began with it {fate:?} in {partition:?}"
                    ));
                }
            }
        }
    }
    Ok(())
}
