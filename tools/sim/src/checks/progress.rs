//! What must come true once the faults have ended.

use super::logs::end;
use super::{Logs, Verdict, replicas, transactions};
use crate::cluster::{PARTITIONS, Site};
use crate::history::{Ending, History};
use crate::world::World;

pub fn nodes_serve(world: &World) -> Verdict {
    let down = world.machines.iter().find(|machine| !machine.is_up());
    down.map_or(Ok(()), |machine| Err(format!("{} does not serve", machine.site.host(machine.broker))))
}

/// Every writable partition takes writes and transactions, and every group commits.
pub fn clients_are_served(history: &History, since_ms: u64) -> Verdict {
    let failed_over = history.mirror_ends.keys().map(|partition| (Site::DESTINATION, *partition));
    for place in PARTITIONS.map(|partition| (Site::SOURCE, partition)).into_iter().chain(failed_over) {
        if !history.acknowledged.iter().any(|write| write.place == place && write.at_ms > since_ms) {
            return Err(format!("{place:?} takes no writes"));
        }
        let mut endings =
            history.transactions.iter().filter(|found| found.site == place.0).map(|found| found.ending);
        if !endings.any(|ending| matches!(ending, Ending::Committed { at_ms } if at_ms > since_ms)) {
            return Err(format!("the {:?} commits no transaction", place.0));
        }
    }
    let stuck = history.commits.iter().find(|(_, commits)| commits.last_acknowledged_ms <= Some(since_ms));
    stuck.map_or(Ok(()), |((group, place), _)| Err(format!("{group} cannot commit in {place:?}")))
}

/// With the producers gone, the replicas, the mirror and the consumers reach the end.
pub fn data_has_arrived(history: &History, logs: &Logs) -> Verdict {
    replicas::check(logs)?;
    transactions::none_open(logs)?;
    for (place @ (_, partition), _) in logs.replicas() {
        let log = logs.of(place);
        if history.mirror_ends.is_empty() && end(log) < end(logs.of((Site::SOURCE, partition))) {
            return Err(format!("the mirror of {partition:?} stays at offset {}", end(log)));
        }
        if let Some(offset) = log.keys().find(|offset| !history.seen.contains_key(&(place, **offset))) {
            return Err(format!("no consumer of {place:?} has got offset {offset}"));
        }
    }
    Ok(())
}
