//! Writes a folder with every kind of stored record. With `UPDATE_FIXTURE=1` it becomes a fixture.

use std::fs;
use std::path::Path;
use std::process::Command;

use super::view::view;
use super::{FIXTURES, ONE_SHARD, SETTINGS, files, kinds, reader, start_with, stop};
use super::{write_backs, write_groups, write_logs, write_metadata, write_mirrors};
use crate::support::*;

/// A release that stores anything new saves a fixture under another name.
const NAME: &str = "format-2";
const MAX_ARCHIVE_BYTES: u64 = 100_000;

const WRITER_SETTINGS: [&str; 4] = [
    "default.replication.factor=1",
    "group.initial.rebalance.delay.ms=0",
    "log.cleaner.backoff.ms=100",
    // This check also notes that the mirror of a synced offset has ended.
    "offsets.retention.check.interval.ms=100",
];

/// `more` overrides the usual settings.
pub fn start(node: &mut OdrazNode, more: &[&str]) {
    start_with(node, &[&SETTINGS[..], &ONE_SHARD[..], &WRITER_SETTINGS[..], more].concat());
}

#[test]
#[ignore = "full matrix"]
fn a_folder_is_written_with_every_kind_of_record() -> Outcome {
    let saved = ["tar.gz", "json"].map(|extension| Path::new(FIXTURES).join(format!("{NAME}.{extension}")));
    let saves = std::env::var_os("UPDATE_FIXTURE").is_some();
    assert!(
        !(saves && saved.iter().any(|path| path.exists())),
        "the fixture {NAME} exists, and must stay as its release wrote it; change NAME to add another"
    );

    let [mut node, mut source] = [(); 2].map(|()| OdrazNode::new(ODRAZ, &[]));
    start(&mut source, &[]);
    write_metadata::up_to_the_snapshot(&mut node, &source);
    write_groups::expire_a_transactional_id(&mut node);
    start(&mut node, &[]);
    write_metadata::after_the_snapshot(&node);
    write_logs::write_all(&node);
    write_groups::write_all(&node);
    write_mirrors::write_all(&node, &source);
    write_backs::write_all(&node);
    stop(&mut source);
    let seen = view(&node);
    stop(&mut node);
    kinds::assert_all_are_stored(&node);

    let dir = temp_dir("fixture");
    let archive = dir.path().join("folder.tar.gz");
    pack(&node.data_dir(), &archive);
    reader::assert_opens_whole(&archive, &seen);
    reader::assert_logs_are_rebuilt(&archive, &seen);
    if saves {
        fs::create_dir_all(FIXTURES)?;
        fs::copy(&archive, &saved[0])?;
        fs::write(&saved[1], format!("{seen:#}\n"))?;
    }
    Ok(())
}

fn pack(data_dir: &Path, archive: &Path) {
    let own_path = data_dir.parent().unwrap().to_str().unwrap();
    for (path, contents) in files(data_dir) {
        assert!(!String::from_utf8_lossy(&contents).contains(own_path), "{} names its place", path.display());
    }
    let mut tar = Command::new("tar");
    tar.args(["--sort=name", "--owner=0", "--group=0", "--numeric-owner", "-czf"]).arg(archive);
    run(tar.arg("-C").arg(data_dir).arg(".")).success();
    let size_bytes = fs::metadata(archive).unwrap().len();
    assert!(size_bytes <= MAX_ARCHIVE_BYTES, "the archive has {size_bytes} bytes");
}
