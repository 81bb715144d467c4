use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use odraz_disk::{Disk, MemoryDisk, OsDisk, read_file, write_atomically};

fn on_both_disks(check: impl Fn(&dyn Disk, &Path)) {
    check(&OsDisk::new(1), tempfile::tempdir().unwrap().path());
    check(&MemoryDisk::new(), Path::new("/"));
}

#[test]
fn a_handle_follows_a_rename_and_never_reaches_another_file() {
    on_both_disks(|disk, root| {
        disk.create_dir_all(&root.join("a")).unwrap();
        let old = disk.create(&root.join("a/file")).unwrap();
        disk.rename(&root.join("a"), &root.join("b")).unwrap();
        disk.create(&root.join("evicts")).unwrap();
        old.write_all_at(b"old", 0).unwrap();
        let path = root.join("b/file");
        assert_eq!(read_file(disk, &path, 3).unwrap(), b"old");

        disk.remove_file(&path).unwrap();
        disk.create(&path).unwrap().write_all_at(b"new", 0).unwrap();
        let _ = old.write_all_at(b"bad", 0);
        assert_eq!(read_file(disk, &path, 3).unwrap(), b"new");
        assert_eq!(read_file(disk, &path, 2).unwrap_err().kind(), ErrorKind::FileTooLarge);
    });
}

#[test]
fn a_lock_excludes_others_until_it_is_dropped() {
    on_both_disks(|disk, root| {
        let guard = disk.lock(&root.join("lock")).unwrap();
        assert_eq!(disk.lock(&root.join("lock")).err().unwrap().kind(), ErrorKind::WouldBlock);
        drop(guard);
        assert!(disk.lock(&root.join("lock")).is_ok());
    });
}

#[test]
fn files_and_folders_are_private() {
    let (disk, root) = (OsDisk::new(4), tempfile::tempdir().unwrap());
    disk.create_dir_all(&root.path().join("a")).unwrap();
    disk.create(&root.path().join("a/file")).unwrap();
    let mode = |name| root.path().join(name).metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!((mode("a"), mode("a/file")), (0o700, 0o600));
}

#[test]
fn a_crash_in_an_atomic_write_leaves_the_old_or_the_new() {
    let path = Path::new("/file");
    let outcome = |seed| {
        let disk = MemoryDisk::new();
        write_atomically(&disk, path, b"old").unwrap();
        let handle = disk.open(path).unwrap();
        disk.stop_after(seed % 5);
        write_atomically(&disk, path, b"newer").unwrap_err();
        disk.crash(seed);
        assert!(handle.len().is_err());
        read_file(&disk, path, 9).unwrap()
    };
    assert_eq!((0..100).map(outcome).collect::<BTreeSet<_>>(), [b"old".to_vec(), b"newer".to_vec()].into());
}
