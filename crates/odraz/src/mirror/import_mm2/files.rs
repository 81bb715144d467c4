//! The files of `--output`. They hold secrets, so only their owner may read them.

use std::fs::{self, DirBuilder};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use odraz_settings::properties::line;

use super::mirror::Mirror;
use crate::failure::Failure;

pub fn path(folder: &Path, mirror: &Mirror) -> PathBuf {
    folder.join(format!("{}.properties", mirror.name))
}

/// Writes none if one is in the way. A file that has the content already is left alone.
pub fn write(folder: &Path, mirrors: &[Mirror]) -> Result<(), Failure> {
    let fault = |path: &Path, error: io::Error| {
        Failure::Work(format!("cannot write {}: {error}; name another folder with --output", path.display()))
    };
    let mut missing = Vec::new();
    for mirror in mirrors {
        let (path, content) = (path(folder, mirror), content(mirror));
        match fs::read(&path) {
            Ok(found) if found == content.as_bytes() => {}
            Ok(_) => {
                return Err(Failure::Work(format!(
                    "{} exists with other content, so nothing was written; move it away, or name another folder",
                    path.display()
                )));
            }
            Err(error) if error.kind() == ErrorKind::NotFound => missing.push((path, content)),
            Err(error) => return Err(fault(&path, error)),
        }
    }
    DirBuilder::new().recursive(true).mode(0o700).create(folder).map_err(|error| fault(folder, error))?;
    missing
        .iter()
        .try_for_each(|(path, content)| create(folder, path, content).map_err(|error| fault(path, error)))
}

fn content(mirror: &Mirror) -> String {
    let lines = mirror.properties.iter().map(|(key, value)| line(key, value) + "\n");
    format!("# The mirror {}, imported from MirrorMaker 2.\n{}", mirror.name, lines.collect::<String>())
}

/// The file is private from its first byte, and appears whole or not at all.
fn create(folder: &Path, path: &Path, content: &str) -> io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(content.as_bytes())?;
    file.as_file().sync_all()?;
    file.persist_noclobber(path).map(drop).map_err(|error| error.error)
}
