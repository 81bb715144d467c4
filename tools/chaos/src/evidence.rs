//! Reads what the clusters hold. The fate of a transaction is taken from its markers, and not from a broker's word.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};
use odraz_records::{Batch, ControlType};
use odraz_testkit::{RawConnection, StoredBatch, try_fetch_all_batches};

use crate::history::{Copy, Fate, History, PARTITIONS, Site, Stored};
use crate::operator::Standby;
use crate::persist;
use crate::stage::{ARCHIVE, NODES, Stage};

const MAX_RECORDS_BYTES: usize = 64 << 20;
const LATEST: i64 = -1;

fn fetch(stage: &Stage, site: Site, topic: &str, partition: usize) -> Result<Vec<StoredBatch>> {
    try_fetch_all_batches(&stage.direct_bootstrap(site), topic, partition as i32)
        .with_context(|| format!("{site:?} does not serve {topic}-{partition}"))
}

fn records(batches: &[StoredBatch]) -> Result<Vec<Stored>> {
    let (mut all, mut open) = (Vec::<Stored>::new(), BTreeMap::<i64, Vec<usize>>::new());
    for StoredBatch { header, bytes } in batches {
        let batch = Batch::parse(bytes)?;
        batch.check_crc()?;
        if header.is_control() {
            let fate = match batch.control()?.map(|control| control.kind) {
                Some(ControlType::Commit) => Fate::Committed,
                Some(ControlType::Abort) => Fate::Aborted { marker_offset: header.base_offset },
                _ => continue,
            };
            open.remove(&header.producer_id).into_iter().flatten().for_each(|place| all[place].fate = fate);
            continue;
        }
        for record in &batch.records(MAX_RECORDS_BYTES)? {
            let record = record?;
            let value = String::from_utf8_lossy(record.value.unwrap_or_default()).trim_end().to_owned();
            if header.is_transactional() {
                open.entry(header.producer_id).or_default().push(all.len());
            }
            let fate = if header.is_transactional() { Fate::Open } else { Fate::Plain };
            all.push(Stored { offset: record.offset, value, fate });
        }
    }
    Ok(all)
}

/// The high watermarks of a copy, or 0 where it does not tell now.
pub fn shown_ends(stage: &Stage, standby: Standby<'_>) -> [i64; PARTITIONS] {
    let bootstrap = stage.direct_bootstrap(Site::Odraz(standby.side));
    std::array::from_fn(|partition| {
        let leader = RawConnection::to_leader(&bootstrap, standby.topic, partition as i32);
        leader.and_then(|mut leader| leader.list_offset(standby.topic, partition as i32, LATEST)).unwrap_or(0)
    })
}

/// Fails while a transaction is open.
pub fn settled_logs(stage: &Stage, home: Site, topic: &str) -> Result<[Vec<Stored>; PARTITIONS]> {
    let mut logs: [Vec<Stored>; PARTITIONS] = Default::default();
    for (partition, log) in logs.iter_mut().enumerate() {
        *log = records(&fetch(stage, home, topic, partition)?)?;
        let open = log.iter().find(|stored| stored.fate == Fate::Open);
        ensure!(open.is_none(), "a transaction hangs in partition {partition}: {open:?}");
    }
    Ok(logs)
}

pub fn rescued_values(stage: &Stage, topic: &str) -> Result<BTreeSet<String>> {
    let (rescue, mut values) = (format!("__rescue.{topic}"), BTreeSet::new());
    for site in [Site::Odraz(0), Site::Odraz(1)] {
        let metadata = RawConnection::try_connect(&stage.direct_bootstrap(site))?.metadata(&[&rescue])?;
        if metadata.topics.iter().any(|topic| !topic.partitions.is_empty()) {
            values.extend(records(&fetch(stage, site, &rescue, 0)?)?.into_iter().map(|stored| stored.value));
        }
    }
    Ok(values)
}

/// Every copy of the topic and of the archive, and the replicas of each log in which a bit was flipped, once they agree
/// or patience has run out. Kafka shares the topic up to the first failover's end, or else all that it has.
pub fn copies(
    stage: &Stage,
    home: Site,
    topic: &str,
    kafka_shares: [Option<i64>; PARTITIONS],
    flipped_logs: &BTreeSet<(usize, String, usize)>,
) -> Result<Vec<Copy>> {
    let mut last = None;
    let agreed = persist(stage.console.patience, || {
        let mut copies = Vec::new();
        for (partition, kafka_share) in kafka_shares.into_iter().enumerate() {
            let on_kafka = fetch(stage, Site::Kafka, topic, partition)?;
            let end = on_kafka.last().map_or(0, |batch| batch.header.next_offset());
            let shared_below = Some(kafka_share.map_or(end, |share| share.min(end)));
            copies.extend(copies_of(stage, home, topic, partition)?);
            copies.push(Copy { shared_below, ..digest("Kafka".to_owned(), topic, partition, &on_kafka) });
            copies.extend(copies_of(stage, Site::Kafka, ARCHIVE, partition)?);
        }
        for (side, topic, partition) in flipped_logs {
            let name = format!("{topic} of cluster {side}");
            copies.extend(
                on_disks(stage, *side, topic, *partition).map(|copy| Copy { topic: name.clone(), ..copy }),
            );
        }
        let history = last.insert(History { copies, ..History::default() });
        ensure!(crate::check::check(history).is_empty(), "the copies differ");
        Ok(())
    });
    last.map(|history| history.copies).ok_or(()).or_else(|()| agreed.map(|()| Vec::new()))
}

fn copies_of(stage: &Stage, original: Site, topic: &str, partition: usize) -> Result<Vec<Copy>> {
    let served = |site| {
        Ok::<_, anyhow::Error>(digest(
            format!("{site:?}"),
            topic,
            partition,
            &fetch(stage, site, topic, partition)?,
        ))
    };
    let mut copies = vec![served(original)?];
    for side in 0..stage.sides.len() {
        if original != Site::Odraz(side) {
            copies.push(served(Site::Odraz(side))?);
        }
        copies.extend(on_disks(stage, side, topic, partition));
    }
    Ok(copies)
}

fn on_disks(stage: &Stage, side: usize, topic: &str, partition: usize) -> impl Iterator<Item = Copy> {
    NODES.into_iter().map(move |id| {
        let stored =
            stage.sides[side].cluster.stored_batches(id, topic, partition as i32).unwrap_or_default();
        digest(format!("the disk of node {id} of cluster {side}"), topic, partition, &stored)
    })
}

fn digest(holder: String, topic: &str, partition: usize, batches: &[StoredBatch]) -> Copy {
    let batches = batches.iter().map(|batch| (batch.header.base_offset, crc32c::crc32c(&batch.bytes)));
    Copy { holder, topic: topic.to_owned(), partition, batches: batches.collect(), shared_below: None }
}

/// Also those that a node has survived.
pub fn panics(stage: &Stage) -> Vec<String> {
    let mut panics = Vec::new();
    for (number, side) in stage.sides.iter().enumerate() {
        for id in NODES {
            let log = side.cluster.node(id).stderr();
            let first = log.lines().find(|line| line.contains("panicked at"));
            panics.extend(first.map(|line| format!("node {id} of cluster {number}: {line}")));
        }
    }
    panics
}
