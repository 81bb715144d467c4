//! Damage at rest is found by the scrub, reported, and fetched again.

use std::path::Path;

use crate::cluster_faults_support::*;
use crate::support::*;
use crate::verification::support::{change_byte, clean_away, keyed, write_batches};

const EAGER_SCRUB: &str = "log.scrub.interval.ms=200";
const TOPIC: &str = "orders";

fn is_sound(dir: &Path) -> bool {
    let is_sound = |path| {
        let bytes = std::fs::read(path).unwrap_or_default();
        odraz_records::batches(&bytes).all(|batch| batch.is_ok_and(|batch| batch.check_crc().is_ok()))
    };
    segment_files(dir).into_iter().all(is_sound)
}

#[track_caller]
fn assert_counts_become(node: &OdrazNode, expected: [f64; 3]) {
    let names = ["odraz_damage_found_total", "odraz_damage_repaired_total", "odraz_damaged_replicas"];
    assert_becomes(expected.map(Some), || names.map(|name| metric(node, name, "")));
}

#[test]
fn leader_and_follower_are_repaired_from_a_replica_that_is_sound_there() -> Outcome {
    let cluster = three_nodes(&[EAGER_SCRUB]);
    create_replicated(&cluster, TOPIC, &[&[1, 2, 3]], "2");
    write_batches(&cluster.bootstrap(), TOPIC, 0..5);
    let good = cluster.assert_same_replicas(TOPIC, 0);
    // Each has lost a batch that another has lost too, and none is whole.
    for (id, batches) in [(1, [0, 1]), (2, [1, 4]), (3, [4, 0])] {
        for number in batches {
            change_byte(&cluster.partition_dir(id, TOPIC, 0).unwrap(), number, false)?;
        }
    }
    for id in cluster.ids() {
        assert_becomes(true, || is_sound(&cluster.partition_dir(id, TOPIC, 0).unwrap()));
        assert_becomes(Some(0.0), || metric(cluster.node(id), "odraz_damaged_replicas", ""));
        wait_until("the report of a repair", || {
            cluster.node(id).stderr().contains("damage_repaired").then_some(())
        });
        assert_mentions(
            &cluster.node(id).stderr(),
            &["damage_found", "check the disk", "repaired from node"],
        );
    }
    assert_same_batches(&good, &cluster.assert_same_replicas(TOPIC, 0));
    Ok(())
}

#[test]
fn lone_copy_is_repaired_from_the_source_and_stays_reported_until_then() -> Outcome {
    let kafka = kafka();
    let topic = kafka.unique_topic("scrubbed", 1, &[]);
    write_batches(&kafka.bootstrap(), &topic, 0..4);
    let standby =
        Standby::on(OdrazNode::start(ODRAZ, &["--set", EAGER_SCRUB]), &kafka.bootstrap(), &topic, &[]);
    standby.assert_exact(&topic, 1);
    let dir = standby.partition_dir(&topic, 0);
    change_byte(&dir, 1, false)?;
    assert_counts_become(&standby, [1.0, 1.0, 0.0]);
    assert!(is_sound(&dir));

    standby.pause_topic(&topic);
    change_byte(&dir, 2, false)?;
    assert_counts_become(&standby, [2.0, 1.0, 1.0]);
    assert_eq!(
        metric(&standby, "odraz_log_damaged_bytes", &topic),
        Some(fetch_all_batches(&kafka.bootstrap(), &topic, 0)[2].bytes.len() as f64)
    );
    let fetched = RawConnection::connect(&standby.bootstrap()).fetch(&topic, 0, 20, false)?;
    assert_eq!(fetched.error_code, ErrorCode::CORRUPT_MESSAGE);
    wait_until("the obstacle", || standby.stderr().contains("no other copy can be asked").then_some(()));

    standby.steer("resume", &topic);
    assert_counts_become(&standby, [2.0, 2.0, 0.0]);
    standby.assert_exact(&topic, 1);
    Ok(())
}

#[test]
fn leader_whose_batch_the_others_have_compacted_away_copies_the_partition_again() -> Outcome {
    let builder = OdrazCluster::builder(ODRAZ, 3).settings(&[EAGER_SCRUB, "log.cleaner.backoff.ms=100"]);
    let cluster = builder.node_settings(1, &["log.cleaner.backoff.ms=100000000"]).start();
    let configs = [
        ("cleanup.policy", "compact"),
        ("segment.ms", "100"),
        ("min.cleanable.dirty.ratio", "0"),
        ("min.insync.replicas", "2"),
    ];
    let (admin, bootstrap) = (admin_of(&cluster), cluster.bootstrap());
    admin.create_topic(&NewTopic::assigned(TOPIC, &[&[2, 3, 1]]).configs(&configs))?;
    cluster.wait_for_full_isr(TOPIC);
    let producer = java().producer(&bootstrap, &[]);
    for words in ["a=old", "b=kept", "a=new"] {
        producer.send(TOPIC, &keyed(words))?;
    }
    clean_away(&bootstrap, TOPIC, &[0]);
    let holds_old = |id| cluster.stored_batches(id, TOPIC, 0).map(|all| all[0].header.base_offset == 0);
    assert_becomes([Some(true), Some(false), Some(false)], || [1, 2, 3].map(holds_old));
    let lead = || {
        admin.elect_leader(TOPIC, 0, Election::Preferred).ok();
        cluster.leader(TOPIC, 0)
    };
    admin.reassign(TOPIC, 0, &[1, 2, 3])?;
    assert_becomes(1, lead);

    let dir = cluster.partition_dir(1, TOPIC, 0).unwrap();
    change_byte(&dir, 0, false)?;
    wait_until("a new copy", || {
        cluster.node(1).stderr().contains("copying the whole partition again").then_some(())
    });
    assert_becomes(Some(false), || {
        cluster.stored_batches(1, TOPIC, 0)?.first().map(|it| it.header.base_offset == 0)
    });
    cluster.wait_for_full_isr(TOPIC);
    assert_becomes(1, lead);
    let mut values = read(&java(), &bootstrap, TOPIC, "read_committed", Start::Earliest)?;
    values.retain(|record| record.key.as_deref() != Some(b"filler"));
    assert_eq!(Vec::from_iter(values.iter().map(ConsumedRecord::text)), ["kept", "new"]);
    assert_counts_become(cluster.node(1), [1.0, 1.0, 0.0]);
    Ok(())
}
