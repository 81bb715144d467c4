//! The rescue topics say truly where each record stood, and how its transaction ended.

use crate::checks::logs::parse;
use crate::checks::{Logs, Verdict};
use crate::cluster::{Partition, Site, TOPICS};
use crate::history::{Ending, History};
use crate::world::World;

const RESCUE_TOPICS: [&str; TOPICS.len()] = ["__rescue.orders", "__rescue.payments"];

#[derive(Debug)]
pub struct Rescued {
    pub site: Site,
    pub partition: Partition,
    pub offset: i64,
    pub value: String,
    transaction: String,
}

pub fn read(world: &World) -> Logs {
    Logs::read_some(world, world.sites, &RESCUE_TOPICS.map(|topic| Partition { topic, index: 0 }))
}

pub fn records(logs: &Logs) -> Result<Vec<Rescued>, String> {
    let mut rescued = Vec::new();
    for (place @ (site, Partition { topic, .. }), _) in logs.replicas() {
        let topic = topic.trim_start_matches("__rescue.");
        for batch in logs.of(place).values().map(|bytes| parse(bytes)) {
            let records = batch.records(1 << 20).map_err(|error| format!("{place:?} is damaged: {error}"))?;
            for record in records.iter().flatten() {
                let text = |bytes: Option<&[u8]>| String::from_utf8(bytes?.to_vec()).ok();
                let header =
                    |key: &str| text(record.headers.iter().find(|found| found.key == key.as_bytes())?.value);
                let read = || {
                    Some(Rescued {
                        site,
                        partition: Partition { topic, index: header("odraz.partition")?.parse().ok()? },
                        offset: header("odraz.offset")?.parse().ok()?,
                        value: text(record.value)?,
                        transaction: header("odraz.transaction")?,
                    })
                };
                rescued.push(read().ok_or_else(|| format!("{place:?} is incomplete at {}", record.offset))?);
            }
        }
    }
    Ok(rescued)
}

pub fn check(history: &History, rescued: &[Rescued]) -> Verdict {
    for Rescued { site, partition, offset, value, transaction } in rescued {
        let ending =
            history.transactions.iter().find(|found| found.value == *value).map(|found| found.ending);
        // A failover may have aborted what was committed elsewhere.
        let possible: &[&str] = match ending {
            None => &["none"],
            Some(Ending::NeverCommitted) => &["aborted", "open"],
            Some(_) => &["committed", "aborted", "open"],
        };
        if !possible.contains(&transaction.as_str()) {
            return Err(format!(
                "{site:?} has rescued {value} from {offset} of {partition:?} as {transaction}, and it is {ending:?}"
            ));
        }
    }
    Ok(())
}
