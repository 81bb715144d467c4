//! Disks that are too small, nearly full or damaged.

use std::fs;
use std::process::Command;

use super::support::*;
use crate::damage::SmallDisk;

for_releases!(room_is_checked_before_and_after_a_start: V4_4; V2_1, V2_8, V3_9);

fn room_is_checked_before_and_after_a_start(release: Release) -> Outcome {
    let kafka = KafkaCluster::shared(release);
    let (small, large) = (filled_topic(&kafka, "small", 100), kafka.unique_topic("large", 2, &[]));
    for partition in 0..2 {
        send(&kafka, &large, &Record::generate(partition, 0..50, 100_000));
    }
    let mut node = OdrazNode::new(ODRAZ, &[]);
    let disk = SmallDisk::mount(node.data_dir())?;
    disk.start(&mut node);
    let standby = Standby::on(node, &kafka.bootstrap(), "", &["check.ignore=topics-not-covered,quotas"]);
    let dry_run = |topics: &str, more: &[&str]| {
        standby.cli(&[&["mirror", "start", MIRROR, "--topics", topics, "--dry-run"], more].concat())
    };
    let space = |topics: &str| {
        serde_json::from_str::<Value>(&dry_run(topics, &["--json"]).stdout).unwrap()["space"].clone()
    };

    let stored: u64 = (0..2)
        .flat_map(|partition| segment_files(&kafka.log_dir(1).join(format!("{large}-{partition}"))))
        .map(|path| fs::metadata(path).unwrap().len())
        .sum();
    let too_large = space(&large);
    assert_eq!((&too_large["sourceBytes"], &too_large["fits"]), (&json!(stored), &json!(false)));
    assert_eq!(too_large["nodes"][0]["neededBytes"], stored);
    assert_eq!(too_large["nodes"][0]["oversizedPartition"], false);
    disk.fill(4 << 20)?;
    assert_eq!(space(&large)["nodes"][0]["oversizedPartition"], true);
    fs::remove_file(disk.ballast_path())?;
    let refusal = dry_run(&large, &[]);
    eprintln!("{}", refusal.stdout);
    assert_fails(&refusal, 1, &["do not fit", "start.from"]);
    assert_mentions(&dry_run(&small, &[]).success(), &["Would start 1 topic", "They fit here"]);
    standby.alter("start.from=latest");
    assert_mentions(&dry_run(&large, &[]).success(), &["unknown", "needs at most"]);
    standby.alter("start.from=earliest");

    let empty = kafka.unique_topic("empty", 1, &[]);
    standby.steer("start", &format!("{small},{empty}"));
    standby.catch_up(&format!("{small},{empty}"));
    await_ready(&standby);
    assert_eq!(space(&small)["nodes"][0]["neededBytes"], 0);

    standby.pause_topic(&small);
    send(&kafka, &small, &Record::generate(0, 0..100, 100_000));
    answer_with(&standby, &[], &[Code::Paused, Code::DiskLow])
        .assert_says(Code::DiskLow, &["yet to be copied"]);
    standby.steer("failover", &small);

    disk.fill(2 << 20)?;
    let low = answer_with(&standby, &["--min-disk-free", "30%"], &[Code::DiskLow, Code::Stopped]);
    low.assert_says(Code::DiskLow, &["node 1", "of 8.0 MiB free"]);
    disk.fill(0)?;
    assert_eq!(answer_with(&standby, &[], &[Code::DiskFull, Code::Stopped]).json["canFailOver"], false);
    // The closing record of an empty partition needs a first block of the disk.
    let (dir, mut line) = (temp_dir("failover"), Command::new(ODRAZ));
    line.args(["mirror", "failover", MIRROR, "--all", "-b", &standby.bootstrap()]);
    let mut failover = Process::spawn(&mut line, &dir.path().join("log"));
    answer_with(&standby, &[], &[Code::DiskFull, Code::Stopping, Code::Stopped]);
    fs::remove_file(disk.ballast_path())?;
    assert!(failover.wait().success());
    Ok(())
}
