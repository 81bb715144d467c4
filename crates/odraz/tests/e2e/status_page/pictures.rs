//! Takes the manual's pictures. They go to `docs/images` with `UPDATE_DOCS=1`, and always to `target/tmp`.

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::support::*;

/// Each with its partitions, and its share of the traffic.
const TOPICS: [(&str, i32, usize); 6] = [
    ("clickstream", 12, 30),
    ("customers.changelog", 3, 1),
    ("inventory.updates", 6, 4),
    ("orders", 12, 10),
    ("payments.authorized", 6, 6),
    ("shipments", 3, 2),
];
const GROUPS: [(&str, &str); 4] = [
    ("billing", "payments.authorized"),
    ("fraud-detection", "payments.authorized"),
    ("order-fulfilment", "orders"),
    ("warehouse-sync", "inventory.updates"),
];
/// The name of each look, its colour scheme, and its size.
const LOOKS: [(&str, &str, u32, u32); 3] =
    [("light", "light", 1440, 1160), ("dark", "dark", 1440, 1160), ("phone", "light", 390, 1500)];
const IN_THE_MANUAL: [(&str, &str); 2] =
    [("healthy-light", "status-page"), ("failed-dark", "status-page-failed")];

fn shoot(browser: &Browser, state: &str) -> Outcome {
    for (look, scheme, width, height) in LOOKS {
        browser.prefer(scheme);
        browser.resize(width, height);
        let (name, picture) = (format!("{state}-{look}"), browser.screenshot());
        std::fs::write(
            Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("status-page-{name}.png")),
            &picture,
        )?;
        let used = IN_THE_MANUAL.iter().find(|(taken, _)| *taken == name);
        if let Some((_, file)) = used.filter(|_| std::env::var_os("UPDATE_DOCS").is_some()) {
            std::fs::write(format!("{}/../../docs/images/{file}.png", env!("CARGO_MANIFEST_DIR")), &picture)?;
        }
    }
    assert_fits_a_phone(browser);
    Ok(())
}

/// Writes in slow waves until it is told to stop.
fn write_traffic(kafka: &KafkaCluster, is_over: &AtomicBool) {
    let producer = java().producer(&kafka.direct_bootstrap(), &[]);
    for round in (0..).take_while(|_| !is_over.load(Ordering::Relaxed)) {
        let swell = 3.0 + (now_ms() as f64 / 17_000.0).sin();
        for (topic, partitions, share) in TOPICS {
            let count = (share as f64 * swell) as usize;
            let _ = producer.send(topic, &Record::generate(round % partitions, 0..count, 1200));
        }
        std::thread::sleep(Duration::from_millis(200));
    }
}

struct Ending<'a>(&'a AtomicBool);

impl Drop for Ending<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

#[test]
#[ignore = "takes minutes, to fill the charts"]
fn healthy_lagging_and_failed() -> Outcome {
    let kafka = KafkaCluster::builder(Release::V4_4).behind_proxies().start();
    for (topic, partitions, _) in TOPICS {
        kafka.create_topic(topic, partitions, &[]);
    }
    kafka.create_topic("returns", 2, &[]);
    for (group, topic) in GROUPS {
        kafka.admin().alter_group_offsets(group, &[(topic, 0, 0)])?;
    }
    let (browser, is_over) = (Browser::start(), AtomicBool::new(false));
    std::thread::scope(|scope| {
        let _ending = Ending(&is_over);
        scope.spawn(|| write_traffic(&kafka, &is_over));
        let standby = Standby::start(
            &kafka.bootstrap(),
            ".*",
            &["sync.topics.interval.ms=3000", "fetch.response.max.bytes=40000", ANY_DISK],
        );
        browser.open(&url(&standby));
        let fill_charts = |age_ms: i64| {
            status(&standby, "", |status| status["mirror"]["history"][0][0].as_i64() > Some(age_ms))
        };
        fill_charts(50_000);
        kafka.proxy(1).delay_callers(MIRROR_CLIENTS, Duration::from_millis(600));
        browser.wait_for(".shares", &["behind"]);
        browser.wait_for(VERDICT, &["Not ready"]);
        shoot(&browser, "lagging")?;

        kafka.proxy(1).delay_callers(MIRROR_CLIENTS, Duration::ZERO);
        fill_charts(165_000);
        browser.wait_for(VERDICT, &["Ready to fail over"]);
        shoot(&browser, "healthy")?;

        kafka.admin().delete_topic("returns")?;
        browser.wait_for(".topic:first-child", &["returns", "Failed"]);
        browser.wait_for(".findings", &["recover"]);
        fill_charts(200_000);
        shoot(&browser, "failed")?;

        kafka.proxy(1).cut();
        browser.wait_for(".link", &["Interrupted", "s ago"]);
        shoot(&browser, "cut-off")?;

        standby.steer("failover", ".*");
        browser.wait_for(VERDICT, &["Failed over"]);
        browser.wait_for(".report", &["7 topics"]);
        shoot(&browser, "failed-over")?;
        drop(standby);
        browser.wait_for("#no-answer", &["unknown"]);
        shoot(&browser, "silent")
    })
}
