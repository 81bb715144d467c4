//! One node's disk and clock, which misbehave through the library in `tools/chaos-preload`.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::process::Command;

use odraz_testkit::{run, temp_dir};
use rand::Rng;
use tempfile::TempDir;

const PRELOAD_SOURCE: &str = include_str!("../../chaos-preload/src/lib.rs");
const CHANGE: u64 = 1;
const SYNCED: u64 = 2;
const ENTRY_BYTES: usize = 48;

/// Compiles the library into `dir`.
pub fn build_preload(dir: &Path) -> PathBuf {
    let (source, library) = (dir.join("preload.rs"), dir.join("libpreload.so"));
    fs::write(&source, PRELOAD_SOURCE).expect("cannot write to a temporary folder");
    let mut rustc = Command::new("rustc");
    run(rustc.args(["--edition=2024", "--crate-type=cdylib", "-O", "-o"]).arg(&library).arg(source))
        .success();
    library
}

#[derive(Clone, Copy)]
pub enum Switch {
    DiskIsFull = 0,
    SyncsFail = 1,
    ClockErrorSeconds = 2,
}

pub struct Machine(TempDir);

/// A write or a truncation, and what it replaced.
struct Change<'a> {
    journal_position: u64,
    position: u64,
    written_len: u64,
    old_file_len: u64,
    old_bytes: &'a [u8],
}

impl Machine {
    pub fn new() -> Self {
        let machine = Self(temp_dir("machine"));
        let created = fs::write(machine.dir().join("switches"), [0; 24]);
        created.and_then(|()| fs::write(machine.journal(), [])).expect("cannot write to a temporary folder");
        machine
    }

    pub fn dir(&self) -> &Path {
        self.0.path()
    }

    fn journal(&self) -> PathBuf {
        self.dir().join("journal")
    }

    pub fn set(&self, switch: Switch, value: i64) {
        let file = File::options().write(true).open(self.dir().join("switches"));
        file.and_then(|file| file.write_all_at(&value.to_ne_bytes(), switch as u64 * 8))
            .expect("cannot set a switch");
    }

    /// Takes back writes that were not synced, while the node is down: in most files all, and in the others the
    /// latest, with the oldest of those torn. Returns how many bytes that was.
    pub fn lose_unsynced(&self, data_dir: &Path, dice: &mut impl Rng) -> io::Result<u64> {
        let journal = fs::read(self.journal())?;
        let (unsynced, mut lost_bytes) = (unsynced_changes(&journal), 0);
        for path in files_under(data_dir) {
            let file = File::options().write(true).open(path)?;
            let Some(changes) = unsynced.get(&file.metadata()?.ino()).filter(|it| !it.is_empty()) else {
                continue;
            };
            let is_torn = dice.random_bool(0.4);
            let first = if is_torn { dice.random_range(0..changes.len()) } else { 0 };
            for (number, change) in changes.iter().enumerate().skip(first).rev() {
                let kept = if is_torn && number == first {
                    dice.random_range(0..change.written_len.max(1))
                } else {
                    0
                };
                file.write_all_at(
                    change.old_bytes.get(kept as usize..).unwrap_or_default(),
                    change.position + kept,
                )?;
                file.set_len(change.old_file_len.max(if kept > 0 { change.position + kept } else { 0 }))?;
                lost_bytes += change.written_len - kept;
            }
        }
        fs::write(self.journal(), [])?;
        Ok(lost_bytes)
    }
}

/// By inode, oldest first.
fn unsynced_changes(journal: &[u8]) -> BTreeMap<u64, Vec<Change<'_>>> {
    let (mut unsynced, mut at) = (BTreeMap::<u64, Vec<Change<'_>>>::new(), 0);
    while let Some(entry) = journal.get(at..at + ENTRY_BYTES) {
        let numbers = entry.as_chunks().0;
        let [kind, inode, position, written_len, old_file_len, old_len] =
            std::array::from_fn(|index| u64::from_le_bytes(numbers[index]));
        let end = at + ENTRY_BYTES + old_len as usize;
        let Some(old_bytes) = journal.get(at + ENTRY_BYTES..end) else { break };
        let changes = unsynced.entry(inode).or_default();
        match kind {
            CHANGE => changes.push(Change {
                journal_position: at as u64,
                position,
                written_len,
                old_file_len,
                old_bytes,
            }),
            SYNCED => changes.retain(|change| change.journal_position >= position),
            _ => changes.clear(),
        }
        at = end;
    }
    unsynced
}

/// In order of their names.
pub fn files_under(dir: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut files: Vec<_> =
        paths.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect();
    files.sort();
    files
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use rand::rngs::StdRng;

    use super::*;

    /// Runs a Python script, with a new file open as `f`, on this machine.
    fn script(machine: &Machine, library: &Path, file: &Path, lines: &str) -> odraz_testkit::Output {
        let text = format!(
            "import os, sys, time\nf = os.open(sys.argv[1], os.O_RDWR | os.O_CREAT | os.O_TRUNC)\n{lines}"
        );
        let mut python = Command::new(odraz_testkit::python());
        run(python
            .env("LD_PRELOAD", library)
            .env("ODRAZ_CHAOS_DIR", machine.dir())
            .args(["-c", &text])
            .arg(file))
    }

    #[test]
    fn a_process_meets_each_fault_of_its_machine() {
        let (machine, tools, data) = (Machine::new(), temp_dir("preload"), temp_dir("data"));
        let (library, file) = (build_preload(tools.path()), data.path().join("file"));
        let script = |lines| script(&machine, &library, &file, lines);
        let mut outcomes = std::collections::BTreeSet::new();
        for seed in 0..12 {
            script(
                "os.pwrite(f, b'synced', 0); os.fdatasync(f); os.pwrite(f, b'XXXX', 4); os.ftruncate(f, 2)",
            )
            .success();
            machine.lose_unsynced(data.path(), &mut StdRng::seed_from_u64(seed)).unwrap();
            outcomes.insert(fs::read_to_string(&file).unwrap());
        }
        let possible = ["synced", "syncXd", "syncXX", "syncXXX", "syncXXXX"];
        assert!(outcomes.contains("synced") && outcomes.len() > 1, "{outcomes:?}");
        assert!(outcomes.iter().all(|outcome| possible.contains(&outcome.as_str())), "{outcomes:?}");

        machine.set(Switch::SyncsFail, 1);
        assert!(script("os.fsync(f)").stderr.contains("Input/output error"));
        machine.set(Switch::DiskIsFull, 1);
        assert!(script("os.pwrite(f, b'more', 0)").stderr.contains("No space left"));
        machine.set(Switch::ClockErrorSeconds, -86_400);
        let then: u64 = script("print(int(time.time()))").success().trim().parse().unwrap();
        assert!(std::time::UNIX_EPOCH.elapsed().unwrap().as_secs() >= then + 86_400);
    }
}
