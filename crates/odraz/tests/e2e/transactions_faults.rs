//! Transactions on three nodes that die, freeze and fall behind.

use std::sync::atomic::{AtomicUsize, Ordering};

use crate::failover_support::{committed, read_all};
use crate::support::*;
use crate::transactions_support::*;

fn cluster_with(topics: &[&str], partitions: i32, configs: &[(&str, &str)]) -> OdrazCluster {
    let settings = ["min.insync.replicas=2", "default.replication.factor=3", "log.cleaner.backoff.ms=50"];
    let cluster = OdrazCluster::start(ODRAZ, 3, &settings);
    for topic in topics {
        create(&cluster.bootstrap(), topic, partitions, configs);
        cluster.wait_for_full_isr(topic);
    }
    cluster
}

/// The input grows with each round, so every kill finds the copier at work.
fn copy_while_killing(victims: &[i32], options: &[&str]) -> Outcome {
    let mut cluster = cluster_with(&["in", "out"], 1, &[]);
    let (bootstrap, dir) = (cluster.bootstrap(), temp_dir("copier"));
    let start = || {
        let mut command = java_application("org.apache.kafka.tools.TransactionalMessageCopier");
        // It asks for its position before it fences its killed self, so it waits that transaction's timeout out.
        let line = "--input-topic in --input-partition 0 --output-topic out --consumer-group copier \
                    --transactional-id copier --transaction-size 20 --transaction-timeout 12000 \
                    --enable-random-aborts --broker-list";
        command.args(line.split(' ')).arg(&bootstrap).args(options);
        Process::spawn(&mut command, &dir.path().join("copier.log"))
    };
    let (feeder, admin) = (java().producer(&bootstrap, &[]), java().admin(&bootstrap, &[]));
    let position = || committed(&admin, "copier", "in").unwrap_or(0);
    // It gives up on some errors that a supervisor would restart it for.
    let supervised_position = |copier: &mut Process| {
        if copier.exit_status().is_some() {
            *copier = start();
        }
        position()
    };
    let mut count = 0;
    for &victim in victims {
        feeder.send("in", &Record::generate(0, count..count + 600, 100))?;
        count += 600;
        let (before, mut copier) = (position(), start());
        wait_until("a commit", || (supervised_position(&mut copier) > before).then_some(()));
        cluster.kill(victim);
        let before = position();
        wait_until("a commit without the node", || {
            (supervised_position(&mut copier) > before || before == count as i64).then_some(())
        });
        copier.kill();
        cluster.restart(victim);
        cluster.wait_for_full_isr("out");
    }
    let mut copier = start();
    assert_becomes(count as i64, || supervised_position(&mut copier));
    let input = settled_values(&bootstrap, "in", 1);
    assert_eq!(input.len(), count);
    assert!(settled_values(&bootstrap, "out", 1) == input, "the output is not the input");
    assert!(read_all(&bootstrap, "out", 1, "read_uncommitted").len() > count, "nothing was aborted");
    cluster.assert_same_replicas("out", 0);
    Ok(())
}

#[test]
#[ignore = "slow"]
fn copier_copies_exactly_once_while_it_and_each_node_are_killed() -> Outcome {
    copy_while_killing(&[1, 2, 3], &[])
}

#[test]
#[ignore = "full matrix"]
fn copier_in_a_group_copies_exactly_once_too() -> Outcome {
    copy_while_killing(&[1, 2, 3], &["--group-mode", "--use-group-metadata"])
}

fn kill_the_coordinator_after_each_step(protocol: Protocol, commits: bool) {
    let mut cluster = cluster_with(&["both"], 2, &[]);
    let bootstrap = cluster.bootstrap();
    let mut producer = Transactor::start(&bootstrap, protocol, "survivor");
    // An end whose reply is lost leaves the producer as it was.
    let end_unheard = |producer: &Transactor| assert_eq!(producer.clone().end(commits), OK);
    let steps: [&dyn Fn(&Transactor); 4] = [
        &|producer| producer.write("both", 0, 0, "left"),
        &|producer| producer.write("both", 1, 0, "right"),
        &|producer| producer.write_offset("both", 7),
        &end_unheard,
    ];
    let mut dead = None;
    for step in steps {
        step(&producer);
        if let Some(dead) = dead {
            cluster.restart(dead);
            for topic in ["both", "__transaction_state"] {
                cluster.wait_for_full_isr(topic);
            }
        }
        let coordinator = producer.coordinator();
        cluster.kill(coordinator);
        dead = Some(coordinator);
    }
    assert_eq!(producer.end(commits), OK);
    producer.settled();
    let expected: (&[&str], _) = if commits { (&["left", "right"], 7) } else { (&[], -1) };
    assert_eq!(settled_values(&bootstrap, "both", 2), expected.0);
    assert_eq!(producer.stable_offset("both"), (OK, expected.1));
}

#[test]
fn commit_survives_the_death_of_its_coordinator_after_each_step() {
    kill_the_coordinator_after_each_step(Protocol::V2, true);
}

#[test]
#[ignore = "full matrix"]
fn aborts_and_version_1_survive_the_death_of_the_coordinator_too() {
    for (protocol, commits) in [(Protocol::V2, false), (Protocol::V1, true), (Protocol::V1, false)] {
        kill_the_coordinator_after_each_step(protocol, commits);
    }
}

/// Commits to both partitions while `goes_on`, with one producer throughout. Gives the places it was promised.
fn keep_committing(
    kind: ClientKind,
    bootstrap: &str,
    done: &AtomicUsize,
    goes_on: &dyn Fn() -> bool,
) -> Vec<(i32, i64, String)> {
    let (producer, mut promised) = (transactional(kind, bootstrap, &format!("{kind:?}")), Vec::new());
    for value in (0..).map(|number| format!("{kind:?}-{number}")).take_while(|_| goes_on()) {
        match begin_with(&producer, "frozen", 2, &value).and_then(|sent| producer.commit().map(|()| sent)) {
            Ok(sent) => {
                let place = |(offset, partition)| (partition, offset, value.clone());
                promised.extend(sent.into_iter().zip(0..).map(place));
                done.fetch_add(1, Ordering::Relaxed);
            }
            Err(error) => producer.abort().unwrap_or_else(|next| panic!("{kind:?}: {error}; then {next}")),
        }
    }
    promised
}

#[test]
#[ignore = "full matrix"]
fn clients_lose_nothing_and_recover_when_each_node_freezes() -> Outcome {
    let mut cluster = cluster_with(&["frozen"], 2, &[]);
    let bootstrap = cluster.bootstrap();
    let small = [("isolation.level", "read_committed"), ("max.partition.fetch.bytes", "100")];
    let mut consumer = java().consumer(&bootstrap, &small);
    consumer.assign("frozen", 0..2, Start::Earliest)?;
    let (reader, plain) =
        (consumer.start_reading(), java().producer(&bootstrap, &[]).start_traffic("frozen", 2));
    let (counts, running) = (ClientKind::ALL.map(|_| AtomicUsize::new(0)), std::sync::Arc::new(()));
    let mut promised = std::thread::scope(|scope| {
        let threads = ClientKind::ALL.map(|kind| {
            let (running, bootstrap, done) =
                (std::sync::Arc::downgrade(&running), &bootstrap, &counts[kind as usize]);
            scope.spawn(move || keep_committing(kind, bootstrap, done, &|| running.strong_count() > 0))
        });
        let wait_for_commits = || {
            for count in &counts {
                let goal = count.load(Ordering::Relaxed) + 3;
                wait_until("more commits", || (count.load(Ordering::Relaxed) >= goal).then_some(()));
            }
        };
        wait_for_commits();
        for id in cluster.ids() {
            cluster.pause(id);
            cluster.wait_for_brokers();
            cluster.resume(id);
            cluster.wait_for_full_isr("frozen");
            wait_for_commits();
        }
        drop(running);
        threads.map(|thread| thread.join().unwrap()).concat()
    });
    let (report, count) = (plain.stop(), settled_values(&bootstrap, "frozen", 2).len());
    reader.wait_for("every record", |reading| reading.records.len() >= count);
    let records = reader.stop().records;
    report.assert_all_in(&records);
    let transactional = records.iter().filter(|record| !record.text().starts_with("traffic"));
    let mut read =
        Vec::from_iter(transactional.map(|record| (record.partition, record.offset, record.text())));
    read.sort();
    promised.sort();
    assert_eq!(read, promised);
    Ok(())
}

pub const COMPACT_AT_ONCE: [(&str, &str); 4] = [
    ("cleanup.policy", "compact"),
    ("min.cleanable.dirty.ratio", "0"),
    ("max.compaction.lag.ms", "100"),
    ("delete.retention.ms", "0"),
];

/// Leaves the key `doomed` at offset 0, and an open transaction at 1.
pub fn write_before_absence(bootstrap: &str) -> Outcome<Producer> {
    java().producer(bootstrap, &[]).send("table", &[Record::new("doomed").key("doomed")])?;
    let producer = transactional(ClientKind::Java, bootstrap, "writer");
    begin_with(&producer, "table", 1, "aborted")?;
    Ok(producer)
}

/// Adds the tombstone at 2, the abort marker at 3, and a committed record at 4.
pub fn write_during_absence(bootstrap: &str, producer: &Producer) -> Outcome {
    java().producer(bootstrap, &[]).send("table", &[Record::tombstone("doomed")])?;
    producer.abort()?;
    begin_with(producer, "table", 1, "committed")?;
    Ok(producer.commit()?)
}

/// Makes the leader clean four times, one more than a marker needs to go. Gives the offsets below 5 that hold a record.
pub fn clean(bootstrap: &str) -> Vec<i64> {
    let filler = java().producer(bootstrap, &[]);
    let stored = || {
        let headers = fetch_all_batches(bootstrap, "table", 0).into_iter().map(|batch| batch.header);
        Vec::from_iter(headers.filter(|header| !header.is_empty()).map(|header| header.base_offset))
    };
    let fill = || filler.send("table", &[Record::new("filler").key("filler")]).unwrap()[0];
    for _ in 0..4 {
        let superseded = fill();
        fill();
        assert_becomes(false, || stored().contains(&superseded));
    }
    stored().into_iter().filter(|offset| *offset < 5).collect()
}

#[test]
fn tombstones_and_markers_wait_for_an_absent_replica() -> Outcome {
    let mut cluster = cluster_with(&["table"], 1, &COMPACT_AT_ONCE);
    let producer = write_before_absence(&cluster.bootstrap())?;
    let absent = cluster.leader("table", 0);
    assert!(cluster.terminate(absent).success());
    write_during_absence(&cluster.bootstrap(), &producer)?;
    assert_eq!(clean(&cluster.bootstrap()), [2, 3, 4]);

    cluster.restart(absent);
    cluster.wait_for_full_isr("table");
    assert_eq!(clean(&cluster.bootstrap()), [4]);
    while let leader = cluster.leader("table", 0)
        && leader != absent
    {
        assert!(cluster.terminate(leader).success());
        cluster.restart(leader);
        cluster.wait_for_full_isr("table");
    }
    assert_becomes(["committed", "filler"].map(String::from).to_vec(), || {
        settled_values(&cluster.bootstrap(), "table", 1)
    });
    Ok(())
}

#[test]
fn paused_mirror_says_that_it_may_have_missed_tombstones_and_markers() -> Outcome {
    let source = OdrazNode::start(ODRAZ, &["--set", "log.cleaner.backoff.ms=50"]);
    let bootstrap = source.bootstrap();
    create(&bootstrap, "table", 1, &COMPACT_AT_ONCE);
    let producer = write_before_absence(&bootstrap)?;
    let standby = Standby::with_copy(&bootstrap, "table", &[]);
    standby.pause_topic("table");
    write_during_absence(&bootstrap, &producer)?;
    assert_eq!(clean(&bootstrap), [4]);
    standby.steer("resume", "table");
    assert_becomes(true, || {
        standby.cli(&["mirror", "describe", MIRROR, "--json"]).stdout.contains("may have missed tombstones")
    });
    Ok(())
}
