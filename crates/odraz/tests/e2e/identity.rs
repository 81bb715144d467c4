//! A name or an address is never taken for an identity.

use crate::support::*;

for_releases!(recreated_topic_fails_and_keeps_its_records: V4_4, V2_1; V2_8, V3_9);

fn delete_topic(kafka: &KafkaCluster, topic: &str) -> Outcome {
    kafka.admin().delete_topic(topic)?;
    assert_becomes(false, || kafka.admin().list_topics().unwrap().contains(topic));
    Ok(())
}

fn recreated_topic_fails_and_keeps_its_records(release: Release) -> Outcome {
    let kafka = KafkaCluster::shared(release);
    for new_count in [150, 50] {
        let topic = filled_topic(&kafka, "recreated", 100);
        let standby = Standby::with_copy(&kafka.bootstrap(), &topic, &[]);
        let copied = standby.batches(&topic);
        standby.pause_topic(&topic);
        delete_topic(&kafka, &topic)?;
        // With ZooKeeper, the name stays taken for a moment.
        wait_until("a free name", || kafka.admin().create_topic(&NewTopic::new(&topic, 1)).ok());
        kafka.admin().wait_for_leaders(&topic, 1);
        produce(&kafka, &topic, 0, 1000..1000 + new_count);

        standby.steer("resume", &topic);
        assert_mentions(&standby.failure(&topic), &["recreated"]);
        standby.steer("recover", &topic);
        assert_mentions(&standby.failure(&topic), &["recreated"]);
        assert_same_batches(&copied, &standby.batches(&topic));
    }
    Ok(())
}

#[test]
fn deleted_topic_fails_alone_and_keeps_its_records() -> Outcome {
    let kafka = kafka();
    let (deleted, other) = (filled_topic(&kafka, "deleted", 10), filled_topic(&kafka, "survivor", 10));
    let mut standby = Standby::start(&kafka.bootstrap(), &format!("{deleted},{other}"), &[]);
    standby.assert_exact(&deleted, 1);
    let copied = standby.batches(&deleted);
    delete_topic(&kafka, &deleted)?;
    assert_mentions(&standby.failure(&deleted), &["deleted"]);

    standby.restart();
    produce(&kafka, &other, 0, 10..20);
    standby.assert_exact(&other, 1);
    let failed = standby.cli(&["mirror", "describe", "--failed"]).stdout;
    assert!(failed.contains(&deleted) && !failed.contains(&other), "{failed}");
    assert_same_batches(&copied, &standby.batches(&deleted));
    Ok(())
}

#[test]
fn another_cluster_at_the_address_fails_the_copy_until_the_right_one_is_back() -> Outcome {
    let kafka = kafka();
    let topic = filled_topic(&kafka, "impostor", 100);
    let mut source = Standby::with_copy(&kafka.bootstrap(), &topic, &[]);
    let standby = Standby::with_copy(&source.bootstrap(), &topic, &[]);
    let copied = standby.batches(&topic);

    // The impostor gets the same topic, ID and all, so that only its cluster ID gives it away.
    source.kill();
    let (dir, aside) = (source.data_dir(), source.data_dir().with_extension("aside"));
    std::fs::rename(&dir, &aside)?;
    produce(&kafka, &topic, 0, 100..150);
    source.restart();
    create_mirror(&source, MIRROR, &kafka.bootstrap(), &topic, &[]).success();
    assert_mentions(&standby.failure(&topic), &["cluster", &source.admin().cluster_id()?]);
    assert_same_batches(&copied, &standby.batches(&topic));

    source.kill();
    std::fs::remove_dir_all(&dir)?;
    std::fs::rename(&aside, &dir)?;
    source.restart();
    source.assert_exact(&topic, 1);
    standby.steer("recover", &topic);
    standby.assert_exact(&topic, 1);
    Ok(())
}

#[test]
#[ignore = "full matrix"]
fn rebuilt_kafka_at_the_address_fails_the_copy() -> Outcome {
    for release in [Release::V2_1, Release::V4_4] {
        let mut kafka = KafkaCluster::start(release);
        let topic = filled_topic(&kafka, "rebuilt", 100);
        let standby = Standby::with_copy(&kafka.bootstrap(), &topic, &[]);
        let copied = standby.batches(&topic);
        kafka.replace_with_new_cluster();
        kafka.create_topic(&topic, 1, &[]);
        produce(&kafka, &topic, 0, 0..150);
        assert_mentions(&standby.failure(&topic), &["cluster", &kafka.admin().cluster_id()?]);
        assert_same_batches(&copied, &standby.batches(&topic));
    }
    Ok(())
}
