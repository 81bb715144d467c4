//! `partition.metadata`, which ties a folder to a topic ID.

use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use odraz_disk::Disk;

use crate::checkpoint;
use crate::error::Result;
use crate::folder::read_side_file;

pub(crate) const IDENTITY_FILE: &str = "partition.metadata";

pub(crate) fn topic_id_text(topic_id: &[u8; 16]) -> String {
    URL_SAFE_NO_PAD.encode(topic_id)
}

pub(crate) fn identity_text(topic_id: &[u8; 16]) -> String {
    format!("version: 0\ntopic_id: {}", topic_id_text(topic_id))
}

pub(crate) fn read_identity(disk: &dyn Disk, dir: &Path) -> Result<Option<[u8; 16]>> {
    let bytes = read_side_file(disk, &dir.join(IDENTITY_FILE))?.unwrap_or_default();
    let text = String::from_utf8_lossy(&bytes);
    let id = text.lines().find_map(|line| line.trim().strip_prefix("topic_id:"));
    Ok(id.and_then(|id| URL_SAFE_NO_PAD.decode(id.trim()).ok()?.try_into().ok()))
}

/// The ID of the topic whose log is in `dir`. `None` if the folder is absent or does not say.
pub fn stored_topic_id(disk: &dyn Disk, dir: &Path) -> Result<Option<[u8; 16]>> {
    // The checkpoint has a CRC, so it outranks the text file.
    match checkpoint::load(disk, dir)? {
        Some(loaded) => Ok(Some(loaded.checkpoint.topic_id.to_be_bytes())),
        None => read_identity(disk, dir),
    }
}
