//! Reports the damage that the scrub or any reader has found, and repairs it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use odraz_log::{Damage, LogError};
use odraz_metadata::{Draft, PartitionId, recopy};
use odraz_replica::backoff_ms;
use tracing::{error, info, warn};

use super::donor::Donor;
use crate::node::Node;
use crate::replicas::{Replica, WriteError};

const INTERVAL: Duration = Duration::from_secs(2);
/// The others may have deleted or cleaned the batches for good.
const MAX_RETRY_MS: u64 = 30_000;
/// Reading a whole partition in vain takes at most one part in this many of the time.
const REST_AFTER_READING: i64 = 20;
/// The replacement is held in memory, twice.
const MAX_REPAIR_BYTES: usize = 256 << 20;

#[derive(Default)]
struct Attempts {
    failures: u32,
    next_ms: i64,
    last_obstacle: String,
}

pub(super) async fn run(node: Arc<Node>) {
    let mut known = BTreeMap::<(PartitionId, i64), Attempts>::new();
    loop {
        node.env.tick(INTERVAL).await;
        let mut earlier = std::mem::take(&mut known);
        let found: Vec<(Arc<Replica>, Damage)> = (node.view().replicas.values())
            .flat_map(|replica| {
                replica.reader.all_damage().into_iter().map(|damage| (replica.clone(), damage))
            })
            .collect();
        for (replica, damage) in found {
            let key = (replica.id, damage.first_offset);
            let mut attempts = earlier.remove(&key).unwrap_or_else(|| {
                report(&node, &replica, &damage);
                Attempts::default()
            });
            let is_due = attempts.next_ms <= node.env.uptime_ms() && !replica.role().owes_cut;
            if !is_due || !attempt(&node, &replica, &damage, &mut attempts).await {
                known.insert(key, attempts);
            }
        }
    }
}

fn report(node: &Node, replica: &Replica, damage: &Damage) {
    node.scrub.findings.fetch_add(1, Ordering::Relaxed);
    let (topic, partition) = (&*replica.topic, replica.id.index);
    error!(
        event = "damage_found",
        topic,
        partition,
        offset = damage.first_offset,
        "{damage}; check the disk"
    );
}

/// Says whether the damage is gone.
async fn attempt(node: &Node, replica: &Arc<Replica>, damage: &Damage, attempts: &mut Attempts) -> bool {
    let (topic, partition, offset) = (&*replica.topic, replica.id.index, damage.first_offset);
    match repair(node, replica, damage, attempts).await {
        Ok(remedy) => {
            node.scrub.repairs.fetch_add(1, Ordering::Relaxed);
            info!(event = "damage_repaired", topic, partition, offset, "{replica}: {remedy}");
        }
        Err(obstacle) => {
            attempts.failures += 1;
            let pause_ms = backoff_ms(attempts.failures, MAX_RETRY_MS, node.env.random()) as i64;
            attempts.next_ms = attempts.next_ms.max(node.env.uptime_ms() + pause_ms);
            if obstacle != attempts.last_obstacle {
                warn!("{replica}: cannot repair offset {offset} yet, and will try again: {obstacle}");
                attempts.last_obstacle = obstacle;
            }
        }
    }
    !replica.reader.all_damage().contains(damage)
}

/// Says what it did, or what stood in the way.
async fn repair(
    node: &Node,
    replica: &Arc<Replica>,
    damage: &Damage,
    attempts: &mut Attempts,
) -> Result<String, String> {
    let is_small = damage.len <= MAX_REPAIR_BYTES.min(node.settings.largest_item_bytes) as u64;
    let (mut obstacles, mut differing) = (Vec::new(), Vec::new());
    for donor in Donor::all(node, replica) {
        match if is_small { patch(node, replica, damage, &donor).await } else { Ok(false) } {
            Ok(true) => return Ok(format!("repaired from {donor}: {damage}")),
            Ok(false) => differing.push(donor),
            Err(why) => obstacles.push(format!("{donor}: {why}")),
        }
    }
    // Each replica compacts by itself. Elsewhere, other batches at these offsets mean that something else is wrong.
    let may_start_over =
        !is_small || replica.reader.cleaning_reach() > 0 || replica.role().rules.settings.compact;
    for donor in differing {
        let outcome = match donor {
            Donor::Replica(id) if may_start_over => start_over(node, replica, id, attempts).await,
            _ if is_small => Err("it no longer has the same batches".to_owned()),
            _ => Err("too much is damaged to fetch from there; copy the topic afresh".to_owned()),
        };
        match outcome {
            Ok(()) => return Ok(format!("copying the whole partition again, as {donor} has it whole")),
            Err(why) => obstacles.push(format!("{donor}: {why}")),
        }
    }
    Err(if obstacles.is_empty() { "no other copy can be asked".to_owned() } else { obstacles.join("; ") })
}

/// Writes the donor's batches over the damage. False if they are not the ones that were there.
async fn patch(node: &Node, replica: &Arc<Replica>, damage: &Damage, donor: &Donor) -> Result<bool, String> {
    let epoch = replica.role().partition.leader_epoch;
    let fetched = donor.fetch(node, replica, damage).await?;
    let (replica, damage) = (replica.clone(), damage.clone());
    let write = move || {
        replica.write(|log, role| match role.partition.leader_epoch == epoch {
            true => Ok(log.repair(&damage, &fetched)?),
            // The donor may have been cut meanwhile.
            false => Err(WriteError::Fenced),
        })
    };
    match node.workers.aside(write).await {
        Ok(()) => Ok(true),
        Err(WriteError::Log(LogError::RepairMismatch(_))) => Ok(false),
        Err(error) => Err(error.to_string()),
    }
}

/// Gives this replica's log up, once `whole` has shown that its own can take its place.
async fn start_over(
    node: &Node,
    replica: &Replica,
    whole: i32,
    attempts: &mut Attempts,
) -> Result<(), String> {
    const NEEDED: &str =
        "it has other batches there, and the partition cannot spare this replica to copy it again";
    let view = node.view();
    let could_begin = recopy::begin(&mut Draft::new(&view.image), replica.id, node.id(), whole);
    if !could_begin.map_err(|error| error.message)? {
        return Err(NEEDED.to_owned());
    }
    let began_ms = node.env.uptime_ms();
    let checked =
        Donor::Replica(whole).check_whole(node, replica, replica.reader.offsets().high_watermark).await;
    attempts.next_ms = began_ms + (node.env.uptime_ms() - began_ms) * REST_AFTER_READING;
    checked?;
    let has_begun = node.update(|draft| recopy::begin(draft, replica.id, node.id(), whole)).await;
    if has_begun.map_err(|error| error.message)? { Ok(()) } else { Err(NEEDED.to_owned()) }
}
