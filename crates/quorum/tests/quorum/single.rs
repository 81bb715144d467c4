use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::join_all;
use odraz_disk::{MemoryDisk, OsDisk, read_file, write_atomically};
use odraz_quorum::{Blocking, Peer, Proposed, QuorumConfig, QuorumError};
use tokio::time::{Instant, sleep};

use crate::harness::{Cluster, peer};

fn log_path() -> &'static Path {
    Path::new("/quorum/quorum.log")
}

fn log_bytes(disk: &MemoryDisk) -> Vec<u8> {
    read_file(disk, log_path(), u64::MAX).unwrap()
}

async fn stopped_with_three_lines() -> Cluster {
    let mut cluster = Cluster::listing(&[1]);
    cluster.start(1).await.add_many(3).await;
    cluster.crash(1).await;
    cluster
}

async fn refusal(cluster: &mut Cluster, id: i32) -> String {
    let before = log_bytes(&cluster.disk(id));
    let error = cluster.try_start(peer(id)).await.err().unwrap();
    assert!(before == log_bytes(&cluster.disk(id)), "the file was changed");
    error.to_string()
}

#[tokio::test(start_paused = true)]
async fn a_sole_voter_leads_without_an_election_timeout_and_keeps_its_commands() {
    let mut cluster = Cluster::listing(&[1]);
    for round in 0..3 {
        let began = Instant::now();
        let node = cluster.start(1).await;
        // The clock is virtual, so only a timer can move it.
        assert!(began.elapsed() < Duration::from_millis(10));
        assert_eq!(*node.quorum.watch_leader().borrow(), Some(1));
        assert_eq!(node.lines.version(), round * 13);
        node.add_many(13).await;
        cluster.crash(1).await;
    }
}

#[tokio::test]
async fn commands_last_on_a_real_disk_with_threads() {
    let folder = tempfile::tempdir().unwrap();
    let mut cluster = Cluster::listing(&[1]);
    for round in 0..2 {
        let (dir, disk) = (folder.path().join("quorum"), Arc::new(OsDisk::new(16)));
        let config = QuorumConfig { dir, disk, blocking: Blocking::Threads, ..cluster.config(peer(1)) };
        let node = cluster.launch(config).await.unwrap();
        assert_eq!(node.lines.version(), round * 12);
        node.add_many(12).await;
        node.quorum.shutdown().await;
        assert_eq!(node.try_add("late").await, Err(QuorumError::Stopped));
    }
}

#[tokio::test(start_paused = true)]
async fn one_of_many_racing_proposals_wins() {
    let node = Cluster::listing(&[1]).start(1).await;
    let outcomes = join_all((0..10).map(|racer| node.quorum.propose(0, racer.to_string().into()))).await;
    let winner = outcomes.iter().position(|outcome| *outcome == Ok(Proposed::Applied)).unwrap();
    assert_eq!(outcomes.iter().filter(|outcome| **outcome == Ok(Proposed::Stale)).count(), 9);
    assert_eq!(node.quorum.propose(7, "from the future".into()).await, Ok(Proposed::Stale));
    assert_eq!(node.lines.all(), [winner.to_string()]);
}

#[tokio::test(start_paused = true)]
async fn an_idle_node_sleeps_and_a_check_writes_nothing() {
    let mut cluster = Cluster::listing(&[1]);
    let node = cluster.start(1).await;
    node.add("one").await;
    let syncs = cluster.disk(1).sync_count();
    let wake_ups = || tokio::runtime::Handle::current().metrics().worker_park_count(0);
    let before = wake_ups();
    sleep(Duration::from_secs(3600)).await;
    assert!(wake_ups() - before < 20, "{} wake-ups in an idle hour", wake_ups() - before);
    assert_eq!(node.quorum.propose(1, Bytes::new()).await, Ok(Proposed::Applied));
    assert_eq!(node.quorum.propose(0, Bytes::new()).await, Ok(Proposed::Stale));
    assert_eq!((cluster.disk(1).sync_count(), node.lines.version()), (syncs, 1));
    assert_eq!(node.try_add("two").await, Ok(Proposed::Applied));
}

#[tokio::test(start_paused = true)]
async fn a_crash_at_any_write_loses_no_acknowledged_command() {
    let wanted: Vec<String> = (0..20).map(|number| format!("line {number}")).collect();
    for changes in 0.. {
        let mut cluster = Cluster::new(vec![peer(1)], changes);
        cluster.disk(1).stop_after(changes);
        let mut acknowledged = 0;
        if let Ok(node) = cluster.try_start(peer(1)).await {
            while acknowledged < wanted.len() && node.try_add(&wanted[acknowledged]).await.is_ok() {
                acknowledged += 1;
            }
        }
        cluster.crash(1).await;
        // The recovery is cut short too.
        cluster.disk(1).stop_after(changes % 11);
        let _ = cluster.try_start(peer(1)).await;
        cluster.crash(1).await;
        let node = cluster.start(1).await;
        let kept = node.lines.all();
        assert!(kept.len() >= acknowledged && wanted.starts_with(&kept), "after {changes} changes: {kept:?}");
        node.add("more").await;
        cluster.crash(1).await;
        if acknowledged == wanted.len() {
            break;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn snapshots_drop_old_entries_from_the_file() {
    let mut cluster = Cluster::listing(&[1]);
    cluster.start(1).await.add_many(100).await;
    let bytes = log_bytes(&cluster.disk(1));
    assert_eq!(bytes.windows(7).filter(|window| window == b"line 42").count(), 1);
    assert!(bytes.iter().rposition(|byte| *byte != 0).unwrap() < 3000);
}

#[tokio::test(start_paused = true)]
async fn a_full_disk_still_allows_a_start_and_small_commands() {
    let mut cluster = stopped_with_three_lines().await;
    let disk = cluster.disk(1);
    disk.set_capacity(disk.used_bytes());
    let node = cluster.start(1).await;
    let large = "x".repeat(200_000);
    assert!(matches!(node.try_add(&large).await, Err(QuorumError::DiskFull(_))));
    node.add_many(30).await;
    while node.try_add(&large[..8000]).await.is_ok() {}
    let error = node.try_add(&large[..8000]).await.unwrap_err();
    assert!(error.to_string().contains("is full; free some space"), "{error}");
    let before = node.lines.all();
    cluster.crash(1).await;
    let node = cluster.start(1).await;
    assert!(node.lines.all() == before);

    disk.set_capacity(u64::MAX);
    node.add(&large).await;
    disk.set_capacity(disk.used_bytes());
    node.add_many(30).await;
    cluster.crash(1).await;
    assert_eq!(cluster.start(1).await.lines.all().len(), before.len() + 31);
}

#[tokio::test(start_paused = true)]
async fn damage_before_the_tail_is_refused_untouched() {
    let mut cluster = stopped_with_three_lines().await;
    let disk = cluster.disk(1);
    let last_command = log_bytes(&disk).windows(6).position(|window| window == b"line 2").unwrap() as u64;
    for position in (0..8).chain((12..last_command).step_by(5)).chain([last_command]) {
        disk.flip_byte(log_path(), position).unwrap();
        let message = refusal(&mut cluster, 1).await;
        assert!(message.contains("quorum.log: it is damaged"), "byte {position}: {message}");
        disk.flip_byte(log_path(), position).unwrap();
    }
    assert_eq!(cluster.start(1).await.lines.version(), 3);
}

#[tokio::test(start_paused = true)]
async fn a_newer_format_is_refused_untouched() {
    let mut cluster = stopped_with_three_lines().await;
    let mut bytes = log_bytes(&cluster.disk(1));
    bytes[11] = 2;
    write_atomically(&*cluster.disk(1), log_path(), &bytes).unwrap();
    assert!(refusal(&mut cluster, 1).await.contains("run the newer release"));
}

#[tokio::test(start_paused = true)]
async fn the_folder_of_another_node_is_refused_untouched() {
    let mut cluster = stopped_with_three_lines().await;
    let disk = cluster.disk(1);
    cluster.disks.insert(2, disk);
    assert!(refusal(&mut cluster, 2).await.contains("belongs to node 1 and this is node 2"));
}

#[tokio::test(start_paused = true)]
async fn a_bad_voter_list_is_refused() {
    for voters in [vec![], vec![peer(1), peer(1)], vec![peer(1), Peer { id: 2, ..peer(1) }]] {
        let started = Cluster::new(voters, 0).try_start(peer(1)).await;
        assert!(matches!(started, Err(QuorumError::Config(why)) if why.contains("voter list")));
    }
}

#[tokio::test(start_paused = true)]
async fn an_error_of_the_machine_stops_the_quorum_with_its_reason() {
    let mut cluster = Cluster::listing(&[1]);
    let node = cluster.start(1).await;
    let reason = QuorumError::Machine("poisoned".into());
    assert_eq!(node.try_add("poison").await, Err(reason.clone()));
    assert_eq!(node.quorum.failure().await, reason);
    cluster.crash(1).await;
    assert_eq!(cluster.try_start(peer(1)).await.err(), Some(reason));
}

#[tokio::test(start_paused = true)]
async fn a_failed_sync_stops_the_quorum() {
    let mut cluster = Cluster::listing(&[1]);
    let node = cluster.start(1).await;
    cluster.disk(1).fail_syncs(true);
    assert!(matches!(node.try_add("one").await, Err(QuorumError::Storage(_))));
    assert!(matches!(node.quorum.failure().await, QuorumError::Storage(_)));
    assert_eq!(node.lines.version(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_malformed_message_is_refused_and_harms_nothing() {
    let node = Cluster::listing(&[1]).start(1).await;
    for message in [&[][..], &[1], &[2, 0, 0], &[1; 9], &[[1].as_slice(), &[0xff; 64]].concat()] {
        let answer = node.quorum.handle(Bytes::copy_from_slice(message)).await;
        assert!(matches!(answer, Err(QuorumError::BadMessage(_))), "{message:?}");
    }
    assert_eq!(node.try_add("one").await, Ok(Proposed::Applied));
}
