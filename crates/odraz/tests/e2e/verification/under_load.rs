//! No false alarm while both sides are written, cleaned and trimmed, and a group commits.

use std::sync::atomic::{AtomicBool, Ordering};

use rand::Rng;

use super::support::*;
use crate::failover_support::{QUICK_GROUPS, commit};

/// Ends the writers also when an assertion fails.
struct StopOnDrop<'a>(&'a AtomicBool);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

/// Few keys, many tombstones, and transactions of which some abort.
fn churn(source: &str, topic: &str, stop: &AtomicBool) {
    let writer = java().producer(source, &[("transactional.id", topic), ("compression.type", "lz4")]);
    let mut random = rand::rng();
    while !stop.load(Ordering::Relaxed) {
        let mut word =
            |_| format!("k{}{}", random.random_range(0..60), if random.random_bool(0.7) { "=v" } else { "" });
        let text = (0..8).map(&mut word).collect::<Vec<_>>().join(" ");
        writer.begin().unwrap();
        writer.send(topic, &keyed(&text)).unwrap();
        if random.random_bool(0.7) { writer.commit() } else { writer.abort() }.unwrap();
    }
}

fn stays_the_same(release: Release, runs: usize) -> Outcome {
    let kafka = KafkaCluster::shared(release);
    let source = kafka.bootstrap();
    // Kafka and the copy clean at their own moments. A mirror that is kept waiting for a minute misses no tombstone.
    let configs = [("cleanup.policy", "compact"), ("min.cleanable.dirty.ratio", "0"), ("segment.ms", "200")];
    let table =
        kafka.unique_topic("churned", 1, &[&configs[..], &[("delete.retention.ms", "60000")]].concat());
    let stream = kafka.unique_topic("trimmed", 1, &[("segment.ms", "200"), ("retention.bytes", "20000")]);
    let quick = ["--set", "log.cleaner.backoff.ms=300", "--set", "log.cleaner.delete.retention.ms=0"];
    let (topics, group) = (format!("{table},{stream}"), unique_name("busy"));
    let settings = [QUICK_GROUPS, "topic.properties.exclude=delete.retention.ms"];
    let standby = Standby::on(OdrazNode::start(ODRAZ, &quick), &source, &topics, &settings);
    let traffic = java().producer(&source, &[("linger.ms", "5")]).start_traffic(&stream, 1);
    let stop = AtomicBool::new(false);
    std::thread::scope(|scope| {
        let _stop = StopOnDrop(&stop);
        scope.spawn(|| churn(&source, &table, &stop));
        scope.spawn(|| {
            while !stop.load(Ordering::Relaxed) {
                traffic.wait_for_more(20);
                commit(kafka.admin(), &group, &stream, traffic.acknowledged_count() as i64);
            }
        });
        assert_becomes(true, || bounds(&standby.bootstrap(), &table).is_some_and(|held| held.end > 20));
        let has_cleaned = |report: Value| report["records"]["cleanedBatches"].as_i64() > Some(0);
        assert_becomes(true, || has_cleaned(verified(&standby, &[], "same")));
        assert_becomes(true, || bounds(&standby.bootstrap(), &stream).is_some_and(|held| held.start > 0));
        for run in 0..runs {
            // A slow run gives both sides more time to change under it.
            verified(&standby, if run % 2 == 0 { &["--rate", "100KiB"] } else { &[] }, "same");
        }
    });
    Ok(())
}

#[test]
fn traffic_compaction_and_retention_raise_no_alarm() -> Outcome {
    stays_the_same(Release::V4_4, 3)
}

fn many_runs_raise_no_alarm(release: Release) -> Outcome {
    stays_the_same(release, 10)
}
for_releases!(many_runs_raise_no_alarm: ; V2_1, V2_8, V3_9, V4_4);
