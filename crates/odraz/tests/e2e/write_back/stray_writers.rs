//! Somebody else writes to Kafka, which shifts its log for good.

use super::pair::*;
use crate::failback::support::{has_rescue_topic, rescued, tail};

for_releases!(before_the_start: V4_4; V2_8, V3_9);
for_releases!(while_it_runs: V4_4; V2_8, V3_9);

fn before_the_start(release: Release) -> Outcome {
    let kafka = KafkaCluster::shared(release);
    let topic = filled_topic(&kafka, "strayed", 10);
    let pair = Pair::unguarded(&kafka, &topic, &[]);
    pair.switch_over();
    // With the failover's own record, both logs then have the same end.
    pair.write_here(&topic, 0, 10..12);
    produce(&kafka, &topic, 0, 100..103);
    let strays = tail(&pair.there(), &topic, 1, 10);
    pair.assert_start_is_refused(&[&topic, "--yes"]);
    assert!(!has_rescue_topic(&pair.here(), &topic));

    pair.run("write-back", &["--yes"]).success();
    pair.assert_current();
    assert_eq!(rescued(&pair.here(), &topic), strays);
    Ok(())
}

fn while_it_runs(release: Release) -> Outcome {
    let kafka = KafkaCluster::shared(release);
    let topic = kafka.unique_topic("strayed", 2, &[]);
    produce(&kafka, &topic, 0, 0..10);
    let pair = Pair::unguarded(&kafka, &topic, &[]);
    pair.switch_over();
    pair.write_back();
    pair.write_here(&topic, 0, 10..20);
    pair.assert_current();

    let offset = pair.write_as_application(&topic)?[0];
    let stray = tail(&pair.there(), &topic, 1, offset).remove(0);
    pair.write_here(&topic, 0, 20..30);
    pair.assert_halts(&topic, FAILED, &["another writer", "--yes"]);
    let shifted_end = pair.kafka_end(&topic);
    pair.write_here(&topic, 0, 30..40);
    pair.write_here(&topic, 1, 0..10);
    pair.await_no_lag(&topic, 1);
    assert_eq!(pair.kafka_end(&topic), shifted_end, "a partition that has failed writes nothing");

    assert_refused(&pair.run("verify", &["--only", "records"]), &[&topic]);
    assert_refused(&pair.run("switchover", &["--back", "--timeout", "10s"]), &[&topic]);
    pair.write_here(&topic, 0, 40..50);
    pair.assert_start_is_refused(&[&topic, "--yes"]);

    pair.run("write-back", &["--yes"]).success();
    pair.assert_current();
    let saved = rescued(&pair.here(), &topic);
    assert!(saved.contains(&stray), "{saved:?}");
    pair.assert_verified();
    Ok(())
}
