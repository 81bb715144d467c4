//! Thousands of partitions and groups under a low limit on open files, and their failover.

mod groups;

use std::fs::File;
use std::io::Write;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use odraz_testkit::{KafkaCluster, OdrazNode, temp_dir, wait_until};

use self::groups::Groups;
use crate::events::EVENT_BYTES;
use crate::load::{ACKS_ALL, write_to_all};
use crate::meter::{Reading, cpu_percent, open_files, peak_mebibytes, settle_disk};
use crate::options::Options;
use crate::peers::{MIRROR, odraz_node, start_kafka};
use crate::report::{Column, ODRAZ, Table};
use crate::topic::{LEADER_ID, Topic};

const PARTITIONS_PER_TOPIC: i32 = 100;
const TOPICS_PER_GIGABYTE: [f64; 2] = [10.0, 100.0];
const GROUPS_PER_TOPIC: usize = 50;
const OPEN_FILE_LIMIT: u32 = 4096;
/// Syncs take their lasting pace only after a minute.
const SYNC_WARM_UP: Duration = Duration::from_secs(65);
const SETTLING_TIME: Duration = Duration::from_secs(3);
const RESTING_TIME: Duration = Duration::from_secs(5);
/// As many as a failover runs at once.
const SYNC_THREADS: usize = 32;
const SCALE_COLUMNS: &[Column] = &[
    Column::new("First copy, s", 1),
    Column::new("All synced, s", 1),
    Column::new("Oldest offsets, s", 2),
    Column::new("Own % of a core at rest", 1),
    Column::new("Source's % of a core at rest", 1),
    Column::new("With the syncs alone", 1),
    Column::new("With no mirror", 1),
    Column::new("Peak MiB", 0),
    Column::new("Open files", 0),
];
const FAILOVER_COLUMNS: &[Column] = &[Column::new("Seconds", 2).compared()];

pub fn run(options: &Options) -> Result<Vec<Table>> {
    let (source, mut topics) = (start_kafka(), Vec::new());
    let (mut scale, mut failover) =
        (Table::new("Scale", SCALE_COLUMNS), Table::new("Failover", FAILOVER_COLUMNS));
    for topic_count in TOPICS_PER_GIGABYTE.map(|count| options.scaled(count)) {
        while topics.len() < topic_count {
            let topic = topics.push_mut(Topic::create(&source.bootstrap(), PARTITIONS_PER_TOPIC)?);
            write_to_all(std::slice::from_ref(topic), ACKS_ALL)?;
        }
        let groups = Groups::create(&topics, GROUPS_PER_TOPIC)?;
        let partition_count = topic_count * PARTITIONS_PER_TOPIC as usize;
        let case = format!("{partition_count} partitions");
        for round in options.warmed_once(true) {
            let (node, figures) = stand_by(options, &source, &topics, &groups)?;
            scale.record(round, &format!("{case}, {} groups", groups.count()), ODRAZ, &figures);
            failover.record(round, &case, ODRAZ, &[fail_over(&node, &topics)?.as_secs_f64()]);
            drop(node);
            failover.record(
                round,
                &case,
                "Syncing as many files",
                &[sync_files(partition_count)?.as_secs_f64()],
            );
        }
    }
    Ok(vec![scale, failover])
}

fn stand_by(
    options: &Options,
    source: &KafkaCluster,
    topics: &[Topic],
    groups: &Groups,
) -> Result<(OdrazNode, [f64; 9])> {
    let source_pid = [source.pid(LEADER_ID)];
    settle_disk()?;
    let mut node = odraz_node(options, &["--mirror", &source.bootstrap()])?;
    let (serve, mut limited) = (node.serve_command(), Command::new("sh"));
    limited.arg("-c").arg(format!("ulimit -n {OPEN_FILE_LIMIT} && exec \"$0\" \"$@\""));
    limited.arg(serve.get_program()).args(serve.get_args());

    let start = Instant::now();
    node.launch(limited);
    wait_for_copies(&node, topics)?;
    groups.wait_for_offsets(&node.bootstrap());
    let first_copy = start.elapsed().as_secs_f64();
    wait_until_flushed(&node, topics);
    let first_flush = start.elapsed().as_secs_f64();
    std::thread::sleep(SYNC_WARM_UP.saturating_sub(start.elapsed()));
    let oldest = groups.oldest_offsets(&node.bootstrap())?.as_secs_f64();

    std::thread::sleep(SETTLING_TIME);
    let own_pid = [node.pid()];
    let own_start = Reading::take(&own_pid)?;
    let mirrored = cpu_percent(&source_pid, RESTING_TIME)?;
    let own = own_start.finish(0.0)?.cpu_percent();
    // The syncs go on for paused topics.
    node.cli(&["mirror", "pause", MIRROR, "--all"]).success();
    std::thread::sleep(SETTLING_TIME);
    let synced = cpu_percent(&source_pid, RESTING_TIME)?;
    node.pause();
    let unmirrored = cpu_percent(&source_pid, RESTING_TIME)?;
    node.resume();
    node.cli(&["mirror", "resume", MIRROR, "--all"]).success();
    let figures = [
        first_copy,
        first_flush,
        oldest,
        own,
        mirrored,
        synced,
        unmirrored,
        peak_mebibytes(&own_pid)?,
        open_files(node.pid())?,
    ];
    Ok((node, figures))
}

fn wait_for_copies(node: &OdrazNode, topics: &[Topic]) -> Result<()> {
    let mut connection = topics[0].connect()?;
    for topic in topics {
        let record_count = topic.record_count(&mut connection)?;
        wait_until("the copy to catch up", || topic.at(&node.bootstrap()).serves(record_count).then_some(()));
    }
    Ok(())
}

/// A new partition's first flush makes all its files, which is no part of resting.
fn wait_until_flushed(node: &OdrazNode, topics: &[Topic]) {
    for (topic, partition) in
        topics.iter().flat_map(|topic| (0..topic.partitions).map(move |index| (topic, index)))
    {
        let file = node.partition_dir(&topic.name, partition).join("leader-epoch-checkpoint");
        wait_until("a partition's first flush", || file.exists().then_some(()));
    }
}

/// From the start of the command until it has returned, just after each partition has copied a record.
fn fail_over(node: &OdrazNode, topics: &[Topic]) -> Result<Duration> {
    write_to_all(topics, ACKS_ALL)?;
    wait_for_copies(node, topics)?;
    let start = Instant::now();
    node.cli(&["mirror", "failover", MIRROR, "--all"]).success();
    let elapsed = start.elapsed();
    let copies: Vec<_> = topics.iter().map(|topic| topic.at(&node.bootstrap())).collect();
    write_to_all(&copies, 1).context("a partition is not writable after the failover")?;
    Ok(elapsed)
}

/// The time to append a little to each of `count` files that exist, and to sync it.
fn sync_files(count: usize) -> Result<Duration> {
    let dir = temp_dir("files");
    let paths: Vec<_> = (0..count).map(|number| dir.path().join(number.to_string())).collect();
    paths.iter().try_for_each(|path| std::fs::write(path, [0; EVENT_BYTES]))?;
    settle_disk()?;
    let sync = |path| {
        let mut file = File::options().append(true).open(path)?;
        file.write_all(&[0; EVENT_BYTES])?;
        file.sync_data()
    };
    let start = Instant::now();
    std::thread::scope(|scope| {
        let shares = paths.chunks(count.div_ceil(SYNC_THREADS));
        let threads: Vec<_> =
            shares.map(|share| scope.spawn(move || share.iter().try_for_each(sync))).collect();
        threads.into_iter().flat_map(|thread| thread.join()).collect::<std::io::Result<()>>()
    })?;
    Ok(start.elapsed())
}
