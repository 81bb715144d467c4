//! Finds or makes a partition's folder, and opens its log.

use std::path::Path;

use odraz_log::Log;
use odraz_metadata::Topic;
use tracing::{error, info, warn};

use super::{Replica, Role, WriteError};
use crate::data_dirs::LogDir;
use crate::node::Node;

pub struct Opened {
    pub replica: Replica,
    /// The folder was gone or had lost synced bytes, so it may lack committed records.
    pub is_incomplete: bool,
}

/// `is_old` says that the partition existed before this start of the node. Blocks.
pub fn open(node: &Node, topic: &Topic, role: Role, lane: usize, is_old: bool) -> Result<Opened, String> {
    let (dirs, index) = (&node.data_dirs, role.partition.index);
    let offline = |why: &dyn std::fmt::Display| format!("{}-{index} is offline: {why}", topic.name());
    let open_in = |dir: &LogDir| {
        let (path, config) = (dir.partition_dir(topic.name(), index), role.rules.log_config());
        Log::open(node.env.disk.clone(), &path, topic.record.id.0, config, node.env.wall_ms())
            .map_err(|error| offline(&WriteError::Log(error)))
    };
    let mut copies = dirs.locate(topic.name(), index);
    let had_one_copy = copies.len() == 1;
    if copies.len() > 1 {
        let reach = |log: Log| {
            (log.reader().last_batch().map(|batch| batch.partition_leader_epoch), log.offsets().end)
        };
        let mut ranked =
            copies.iter().map(|dir| Ok((reach(open_in(dir)?), *dir))).collect::<Result<Vec<_>, String>>()?;
        ranked.sort_by_key(|(reach, _)| *reach);
        copies = ranked.pop().map(|(_, dir)| dir).into_iter().collect();
        for (_, older) in ranked {
            set_aside(node, &older.partition_dir(topic.name(), index)).map_err(|error| offline(&error))?;
        }
    }
    let found = copies.pop();
    // The only copy may be on the failed disk. An empty log must not take its place.
    let may_create = !is_old || role.partition.replicas.len() > 1;
    let failure = dirs.log_dirs.iter().find_map(|dir| dir.failure());
    let dir = found.or_else(|| dirs.emptiest().filter(|_| may_create || failure.is_none()));
    let dir = dir.ok_or_else(|| offline(&failure.cloned().unwrap_or_default()))?;
    let log = open_in(dir)?;
    let recovery = log.recovery();
    let replica = Replica::new(log, dir.clone(), topic, role, lane, node.traffic.of_topic(topic.name()));
    crate::mirror::alignment::discard_unused(node, &replica);
    if recovery.truncated_bytes > 0 {
        warn!("{replica}: cut {} bytes of a torn write from the end of the log", recovery.truncated_bytes);
    }
    if recovery.lost_bytes > 0 {
        error!("{replica}: the log has lost {} bytes that were synced; check the disk", recovery.lost_bytes);
    }
    if recovery.rebuilt_indexes > 0 || recovery.rebuilt_checkpoint {
        info!("{replica}: rebuilt missing or damaged indexes from the log");
    }
    let is_incomplete = is_old && (!had_one_copy || recovery.lost_bytes > 0 || recovery.truncated_bytes > 0);
    Ok(Opened { replica, is_incomplete })
}

fn set_aside(node: &Node, stale: &Path) -> std::io::Result<()> {
    let aside = stale.with_added_extension(format!("stale-{}", node.env.wall_ms()));
    node.env.disk.rename(stale, &aside)?;
    warn!(
        "another data folder has a newer copy than {}; it is now {}, and can be deleted",
        stale.display(),
        aside.display()
    );
    Ok(())
}

/// Removes the folders of partitions that were moved to other brokers while this one was away. Blocks.
pub fn remove_moved(node: &Node, image: &odraz_metadata::Image) {
    let disk = &*node.env.disk;
    for dir in node.data_dirs.working() {
        for name in disk.list(&dir.path).unwrap_or_default() {
            let known = name
                .rsplit_once('-')
                .and_then(|(topic, index)| image.topic(topic)?.partition(index.parse().ok()?));
            let Some(moved) = known.filter(|partition| !partition.replicas.contains(&node.id())) else {
                continue;
            };
            let path = dir.path.join(&name);
            if odraz_log::stored_topic_id(disk, &path).is_ok_and(|id| id == Some(moved.topic_id.0))
                && let Err(error) = disk.remove_dir_all(&path)
            {
                warn!("cannot remove {}, which has moved to other brokers: {error}", path.display());
            }
        }
    }
}
