//! Notices a file that shows its secrets to every user of the machine.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use super::read_entries;
use crate::is_secret;

/// A warning if anyone may read the file, and it holds a secret in place of a placeholder.
pub fn privacy_warning(path: &Path) -> Option<String> {
    // A pipe cannot be read twice.
    std::fs::metadata(path).ok().filter(|file| file.is_file() && file.permissions().mode() & 0o004 != 0)?;
    let is_public = |key: &str| key.ends_with(".certificates") || key.ends_with(".certificate.chain");
    let holds_secret = read_entries(path).ok()?.iter().any(|entry| {
        is_secret(&entry.key)
            && !is_public(&entry.key)
            && !entry.value.is_empty()
            && !entry.value.contains("${")
    });
    holds_secret.then(|| format!("{path:?} holds secrets, and every user may read it; run chmod 600 on it"))
}
