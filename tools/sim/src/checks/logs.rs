//! The logs as they are on the disks, read without the product's log code.

use std::collections::BTreeMap;
use std::path::Path;

use bytes::Bytes;
use odraz_disk::{Disk, MemoryDisk, read_file};
use odraz_records::{Batch, batches};

use crate::cluster::{DATA_DIR, Partition, Site};
use crate::history::Place;
use crate::network::Host;
use crate::world::World;

/// Each batch by its first offset.
pub type Log = BTreeMap<i64, Bytes>;

pub struct Logs(BTreeMap<Place, Vec<(Host, Log)>>);

impl Logs {
    pub fn read(world: &World) -> Self {
        Self::read_some(world, world.sites, &world.partitions())
    }

    pub fn read_some(world: &World, sites: &[Site], partitions: &[Partition]) -> Self {
        let places = sites.iter().flat_map(|site| partitions.iter().map(|partition| (*site, *partition)));
        let replicas = |(site, partition): Place| {
            let machines = world.machines_of(site);
            machines
                .map(|machine| (site.host(machine.broker), read_log(&machine.disk.lock(), partition)))
                .collect()
        };
        Self(places.map(|place| (place, replicas(place))).collect())
    }

    pub fn replicas(&self) -> impl Iterator<Item = (Place, &[(Host, Log)])> {
        self.0.iter().map(|(place, replicas)| (*place, &replicas[..]))
    }

    /// The replica that an election by logs would choose. In a sound run they are all the same.
    pub fn of(&self, place: Place) -> &Log {
        let reach = |log: &&Log| {
            log.values().last().map(|last| (parse(last).header.partition_leader_epoch, end(log)))
        };
        self.0[&place].iter().map(|(_, log)| log).max_by_key(reach).expect("a partition has replicas")
    }
}

fn read_log(disk: &MemoryDisk, partition: Partition) -> Log {
    let dir = Path::new(DATA_DIR).join(format!("{partition:?}"));
    let mut log = Log::new();
    for name in disk.list(&dir).unwrap_or_default().iter().filter(|name| name.ends_with(".log")) {
        let bytes = Bytes::from(read_file(disk, &dir.join(name), u64::MAX).expect("the file was listed"));
        let sound = batches(&bytes).map_while(Result::ok).take_while(|batch| batch.check_crc().is_ok());
        log.extend(sound.map(|batch| (batch.header.base_offset, bytes.slice_ref(batch.bytes))));
    }
    log
}

pub fn parse(bytes: &[u8]) -> Batch<'_> {
    Batch::parse(bytes).expect("only whole batches are kept")
}

pub fn end(log: &Log) -> i64 {
    log.values().last().map_or(0, |last| parse(last).header.next_offset())
}

/// The applications' values by offset. Control batches have none.
pub fn values(log: &Log) -> BTreeMap<i64, String> {
    log.values().flat_map(|bytes| batch_values(bytes)).collect()
}

pub fn batch_values(bytes: &[u8]) -> Vec<(i64, String)> {
    let batch = parse(bytes);
    let Some(records) = batch.records(1 << 20).ok().filter(|_| !batch.header.is_control()) else {
        return Vec::new();
    };
    let text = |value: Option<&[u8]>| String::from_utf8_lossy(value.unwrap_or_default()).into_owned();
    records.iter().flatten().map(|record| (record.offset, text(record.value))).collect()
}

pub fn describe(batch: Option<&Bytes>) -> String {
    batch.map_or("nothing".to_owned(), |bytes| {
        format!("{:?} of epoch {}", batch_values(bytes), parse(bytes).header.partition_leader_epoch)
    })
}

/// Says how two logs differ at the first offset where they do, if that is below `end`.
pub fn difference(left: &Log, right: &Log, end: i64) -> Option<String> {
    let offsets = left.keys().chain(right.keys());
    let offset = offsets.filter(|offset| **offset < end && left.get(offset) != right.get(offset)).min()?;
    Some(format!(
        "at offset {offset}, {} against {}",
        describe(left.get(offset)),
        describe(right.get(offset))
    ))
}
