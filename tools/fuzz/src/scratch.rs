//! Real files, for the parsers that open a path themselves.

use std::io::Write;

use tempfile::NamedTempFile;

/// It is removed when it is dropped.
pub fn file_with(bytes: &[u8]) -> NamedTempFile {
    let mut file = NamedTempFile::with_prefix("odraz-fuzz-").unwrap();
    file.write_all(bytes).unwrap();
    file
}
