//! Ten thousand partitions.

use std::collections::BTreeSet;

use super::support::*;

#[test]
#[ignore = "full matrix"]
fn ten_thousand_partitions_come_in_small_pages_with_the_worst_first() -> Outcome {
    let kafka = KafkaCluster::builder(Release::V4_4).jvm_flag("-Xmx2g").start();
    let topics = (0..90).map(|number| (format!("topic-{number:02}"), 100));
    for (topic, partitions) in topics.chain([("wide".to_owned(), 1000)]) {
        kafka.create_topic(&topic, partitions, &[]);
    }
    let node = OdrazNode::start(ODRAZ, &[]);
    node.cli(&["mirror", "create", MIRROR, "--source", &kafka.bootstrap(), "--all"]).success();
    wait_within(DEADLINE * 5, "the copy of all partitions", || {
        let status = status(&node, "", |_| true);
        (status["mirror"]["totals"]["conditions"]["healthy"] == 10_000).then_some(())
    });
    node.cli(&["mirror", "pause", MIRROR, "--topics", "topic-77"]).success();

    let browser = Browser::start();
    browser.open(&url(&node));
    browser.wait_for(".shares", &["100 paused", "9,900 healthy"]);
    browser.wait_for(".topic:first-child", &["topic-77 Paused"]);
    browser.wait_for("#events li", &["Paused: 100 partitions of topic-77"]);
    browser.wait_for("#lag", &["unknown", "0 s in the 9,900 partitions being copied"]);
    browser.click("[aria-label='Next page of topics']");
    browser.wait_for("#topics .pager", &["13–24 of 91"]);
    browser.press("[name=topicFilter]", "WID");
    assert_becomes(vec!["wide".to_owned()], || browser.texts(".topic button"));
    browser.click(".topic button");
    browser.wait_for(".partitions .pager", &["1–16 of 1,000"]);
    browser.click("[aria-label='Last page of partitions']");
    browser.wait_for(".partition", &["999 Healthy"]);
    assert_fits_a_phone(&browser);
    assert!(browser.evaluate("document.querySelectorAll('*').length").as_i64() < Some(1500));

    let reply_bytes = status(&node, "topic=wide", |_| true).to_string().len();
    eprintln!("a reply has {reply_bytes} bytes");
    assert!(reply_bytes < 40_000);
    // Many tabs share few samples, however slow the machine is.
    let times: Vec<_> = (0..300).map(|_| status(&node, "", |_| true)["atMs"].as_i64().unwrap()).collect();
    let samples = Vec::from_iter(BTreeSet::from_iter(times));
    assert!(samples.windows(2).all(|pair| pair[1] - pair[0] >= 5000), "{samples:?}");
    Ok(())
}
