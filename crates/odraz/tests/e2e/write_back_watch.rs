//! A write-back to real Kafka, as `mirror check`, the metrics and the status page show it.

use crate::monitoring::{WRITE_BACK_METRICS, assert_promtool_accepts, sampled_names, used_metrics};
use crate::readiness::support::*;
use crate::status_page::support::{VERDICT, assert_fits_a_phone, url};

#[test]
fn check_metrics_and_page_follow_a_write_back_until_a_stray_write_ends_it() -> Outcome {
    let (kafka, browser) = (kafka(), Browser::start());
    let topic = filled_topic(&kafka, "watched", 10);
    let standby = Standby::with_copy(&kafka.bootstrap(), &topic, &SHARED);
    standby.cli(&["mirror", "switchover", MIRROR, "--topics", &topic, "--producers-stopped"]).success();
    Answer::of(&standby, &[]).assert_verdict("failed-over", 1);
    assert_eq!(metric(&standby, "odraz_write_back_partitions", ""), None);

    standby.steer("write-back", &topic);
    let producer = java().producer(&standby.bootstrap(), &[]);
    let end = producer.send(&topic, &Record::generate(0, 10..30, 100))?[19] + 1;
    standby.catch_up(&topic);
    let figures = &await_ready(&standby).json["writeBack"];
    assert_eq!(json!([figures["canSwitchBack"], figures["partitions"], figures["lag"]]), json!([true, 1, 0]));
    assert_mentions(&check(&standby, &[]).success(), &["A switchover back would work now", "Written back"]);

    let value = |name: &str, label: &str| metric(&standby, &format!("{WRITE_BACK_METRICS}{name}"), label);
    // Whatever lies between the two clusters' records is the failover's own, and was filled.
    let expected = [end, 0, 20, end - 30].map(|count| Some(count as f64));
    let names = ["kafka_offset", "lag_records", "written_records_total", "filled_offsets_total"];
    assert_becomes(expected, || names.map(|name| value(name, &topic)));
    assert_eq!(value("partitions", "WRITING_BACK"), Some(1.0));
    let sampled = sampled_names(&assert_promtool_accepts(&standby));
    let mut used = used_metrics().into_iter().filter(|name| name.starts_with(WRITE_BACK_METRICS));
    assert_eq!(used.find(|name| !sampled.contains(name)), None);

    browser.open(&format!("{}#topic={topic}", url(&standby)));
    browser.wait_for(VERDICT, &["Ready to switch back"]);
    browser.wait_for(".partition", &["0 Writing back", &format!("{end} {end} 0 s 0")]);
    assert_fits_a_phone(&browser);

    produce(&kafka, &topic, 0, 0..1);
    producer.send(&topic, &Record::generate(0, 30..32, 100))?;
    let answer = answer_with(&standby, &[], &[Code::WriteBackFailed]);
    answer.assert_verdict("not-ready", 1);
    answer.assert_says(Code::WriteBackFailed, &[&topic, "another writer"]);
    assert_eq!(answer.json["writeBack"]["canSwitchBack"], false);
    assert_eq!([value("partitions", "WRITE_BACK_FAILED"), value("lag_records", &topic)], [Some(1.0), None]);
    browser.wait_for("#topics", &["Failed", "another writer"]);
    browser.wait_for("#events", &["Write-back failed: 1 partition"]);
    assert_eq!(browser.errors(), [""; 0]);
    Ok(())
}
