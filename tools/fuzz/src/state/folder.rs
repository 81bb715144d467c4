//! The files that say whose a data folder is.

use std::path::Path;

use odraz_disk::{Disk, MemoryDisk, write_atomically};
use odraz_wire::Uuid;

// By its path, as all of the server would take many times longer to instrument.
#[allow(dead_code)]
#[path = "../../../../crates/server/src/data_dirs/folder.rs"]
mod product;

pub fn open(input: &[u8]) {
    let (disk, dir) = (MemoryDisk::new(), Path::new("/data"));
    disk.create_dir_all(dir).unwrap();
    for (name, bytes) in
        ["odraz.properties", "clean-stop"].into_iter().zip(input.splitn(2, |byte| *byte == 0))
    {
        write_atomically(&disk, &dir.join(name), bytes).unwrap();
    }
    let open = || product::Folder::open(&disk, dir, 1, Uuid::ZERO);
    let claimed = open().and_then(|folder| folder.claim(&disk, Uuid::ZERO).map(|()| folder.id));
    if let Ok(id) = claimed {
        assert_eq!(open().unwrap().id, id);
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    let identity = format!("format.version=1\nnode.id=1\ndirectory.id={}\n", Uuid([7; 16]));
    vec![format!("{identity}cluster.id={}\n\x0012\n", Uuid::ZERO).into(), identity.into()]
}
