//! Removes the folders of deleted topics.
//!
//! The metadata lists them until this node confirms that they are gone, so a crash only delays the removal. A
//! folder that is merely unknown is never touched.

use std::io;
use std::path::Path;
use std::sync::Arc;

use odraz_disk::Disk;
use odraz_log::stored_topic_id;
use odraz_metadata::{Image, RemainsRecord, topic_admin};
use tracing::warn;

use crate::node::Node;

/// The deleted topics whose folders this node may still have.
pub fn pending<'a>(node: &'a Node, image: &'a Image) -> impl Iterator<Item = &'a RemainsRecord> {
    image.remains.values().filter(|remains| remains.brokers.contains(&node.id()))
}

/// Says whether it changed the metadata. The logs in these folders must be closed.
pub async fn clear(node: &Arc<Node>, image: &Image) -> bool {
    let mut due: Vec<RemainsRecord> = pending(node, image).cloned().collect();
    if due.is_empty() {
        return false;
    }
    let remover = node.clone();
    let removed = node.workers.aside(move || {
        due.retain(|remains| {
            let failure = remove_folders(&remover, remains).err();
            failure
                .inspect(|error| warn!("cannot remove the deleted topic {}: {error}", remains.name))
                .is_none()
        });
        due
    });
    let removed = removed.await;
    if removed.is_empty() {
        return false;
    }
    let confirmed = node.metadata.update(|draft| {
        removed.iter().for_each(|remains| topic_admin::confirm_removal(draft, remains, node.id()));
        Ok(())
    });
    confirmed.await.inspect_err(|error| warn!("cannot note that deleted topics are gone: {error}")).is_ok()
}

fn remove_folders(node: &Node, remains: &RemainsRecord) -> io::Result<()> {
    let disk = &*node.env.disk;
    for log_dir in node.data_dirs.working() {
        for index in 0..remains.partition_count {
            let dir = log_dir.partition_dir(&remains.name, index);
            if disk.exists(&dir)? && belongs_to(disk, &dir, remains) {
                disk.remove_dir_all(&dir)?;
            }
        }
        disk.sync_dir(&log_dir.path)?;
    }
    Ok(())
}

fn belongs_to(disk: &dyn Disk, dir: &Path, remains: &RemainsRecord) -> bool {
    let reason = match stored_topic_id(disk, dir) {
        // An interrupted removal may have taken the files that say whose folder it is.
        Ok(None) => return true,
        Ok(Some(id)) if id == remains.topic_id.0 => return true,
        Ok(Some(_)) => "it holds another topic".to_owned(),
        Err(error) => error.to_string(),
    };
    warn!("{} stays although {} is deleted: {reason}; move it away by hand", dir.display(), remains.name);
    false
}
