//! Any node shows the whole cluster, and each of its mirrors.

use super::support::*;

#[test]
#[ignore = "full matrix"]
fn every_node_shows_all_partitions_groups_and_mirrors() -> Outcome {
    let kafka = kafka();
    let (spread, other) = (kafka.unique_topic("spread", 6, &[]), filled_topic(&kafka, "other", 1));
    produce(&kafka, &spread, 4, 0..10);
    for number in 0..10 {
        kafka.admin().alter_group_offsets(&format!("{spread}-{number}"), &[(&spread, 4, number)])?;
    }
    let mut cluster = OdrazCluster::start(ODRAZ, 3, &[]);
    for (mirror, topic) in [("east", &spread), ("west", &other)] {
        create_mirror(cluster.node(1), mirror, &kafka.bootstrap(), topic, &[]).success();
    }
    for id in cluster.ids() {
        let is_whole = |status: &Value| {
            let (mirror, groups) = (&status["mirror"], &status["mirror"]["groups"]);
            let unread: Vec<_> = rows(groups).iter().map(|group| &group["unread"]).collect();
            mirror["totals"]["conditions"] == json!({ "healthy": 6 })
                && json!([groups["total"], unread, mirror["lacksGroups"]]) == json!([10, [2, 1], false])
        };
        // A page beyond the last gives the last.
        status(cluster.node(id), "mirror=east&groupPage=99", is_whole);
    }

    // The report of a drill outlasts the drill.
    let steer = |command| cluster.node(1).cli(&["mirror", command, "west", "--topics", &other]).success();
    let reports_drill = |writable_count: i64| {
        status(cluster.node(3), "mirror=west", |it| {
            it["failovers"]["rows"][0]["writableCount"] == writable_count
        })
    };
    catch_up(cluster.node(1), "west", &other);
    steer("failover");
    reports_drill(1);
    steer("start");
    reports_drill(0);
    assert_eq!(status(cluster.node(3), "mirror=east", |_| true)["failovers"]["total"], 0);

    let browser = Browser::start();
    browser.open(&format!("{}#mirror=west", url(cluster.node(3))));
    browser.wait_for("#topics", &[&other]);
    browser.click("nav [data-key=east]");
    browser.wait_for("#topics", &[&spread]);
    cluster.kill(2);
    browser.wait_for("#events", &["Node 2 is down"]);
    browser.wait_for(".end", &["Node 2 down"]);
    cluster.kill(1);
    browser.wait_for("main", &["Node 3 is cut off"]);
    browser.wait_for("#lag .now", &["unknown"]);
    Ok(())
}

#[test]
#[ignore = "waits for the page's timeout"]
fn a_node_that_hangs_is_not_shown_as_healthy() {
    let kafka = kafka();
    let topic = filled_topic(&kafka, "hanging", 1);
    let (mut standby, browser) = (Standby::with_copy(&kafka.bootstrap(), &topic, &[]), Browser::start());
    browser.open(&url(&standby));
    browser.wait_for("#topics", &["Healthy"]);
    standby.pause();
    browser.wait_for("#no-answer", &["does not answer"]);
    assert_eq!(browser.texts("#overview, #topics"), [""; 0]);
    standby.resume();
    browser.wait_for("#topics", &["Healthy"]);
}
