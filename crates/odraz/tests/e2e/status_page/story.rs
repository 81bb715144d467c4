//! One tab stays open while a mirror goes through all that can happen to it.

use std::time::Duration;

use super::support::*;

const MARKUP: &str = "<img/src=x/onerror=alert(1)><b>bold</b>&amp;";
const ORDERS: &str = "tr[data-key=orders]";

#[test]
fn page_follows_a_mirror_from_its_creation_to_its_failover() -> Outcome {
    let mut kafka = KafkaCluster::builder(Release::V4_4).behind_proxies().start();
    let (node, browser) = (OdrazNode::start(ODRAZ, &[]), Browser::start());
    let url = behind_a_path(&node)?;
    browser.open(&url);
    browser.wait_for("#empty", &["No mirror yet", "odraz mirror create", &node.bootstrap()]);
    assert_fits_a_phone(&browser);

    let long_name = "a".repeat(200);
    for (topic, partitions) in [("orders", 2), (&long_name, 1)] {
        kafka.create_topic(topic, partitions, &[]);
    }
    produce(&kafka, "orders", 0, 0..10);
    kafka.admin().alter_group_offsets(MARKUP, &[("orders", 0, 3)])?;
    kafka.admin().alter_group_offsets("eager", &[("orders", 0, 15)])?;
    let mut standby = Standby::on(
        node,
        &kafka.bootstrap(),
        ".*",
        &["fetch.max.bytes=1", ANY_DISK, "check.max.contact.age.ms=3000"],
    );
    shows_health(&browser, &kafka, &standby)?;
    keeps_the_readers_place(&browser);
    shows_lag(&browser, &kafka, &standby)?;
    shows_failure(&browser, &standby);

    let _open_transaction = write_open_transaction(&kafka, &standby)?;
    kafka.kill_broker(1);
    shows_dead_source(&browser, &standby);
    standby.steer("failover", ".*");
    shows_failover(&browser, &standby);
    assert_eq!(browser.errors(), [""; 0]);

    standby.kill();
    browser.wait_for("#no-answer", &["No status from node 1", "unknown", "502"]);
    assert_eq!(browser.texts("#overview, .chart, nav button"), [""; 0]);
    assert_eq!(browser.evaluate("document.title"), "No status · Odraz");
    assert_fits_a_phone(&browser);
    standby.restart();
    browser.wait_for(VERDICT, &["Failed over"]);
    browser.wait_for("#events", &["Node 1 has started", "Failed over earlier: 3 partitions"]);
    standby.cli(&["mirror", "delete", MIRROR]).success();
    browser.wait_for("main", &["No mirror yet", "deleted mirror", "Transactions aborted 1"]);

    let requested = browser.requested_urls();
    assert!(requested.contains(&format!("{url}page/main.js")), "{requested:?}");
    assert!(requested.iter().all(|it| it.starts_with(&url) || it == "data:,"), "{requested:?}");
    let refusal = browser
        .evaluate("(() => { try { document.body.innerHTML = 'x' } catch (error) { return error.name } })()");
    assert_eq!(refusal, "TypeError", "the policy lets a string become markup");
    Ok(())
}

fn shows_health(browser: &Browser, kafka: &KafkaCluster, standby: &Standby) -> Outcome {
    browser.wait_for(ORDERS, &["orders Healthy 2 0 s 0"]);
    browser.wait_for("#lag .now", &["0 s"]);
    browser.wait_for(VERDICT, &["Ready to fail over"]);
    browser.wait_for(".end", &["Source", &kafka.bootstrap(), &kafka.admin().cluster_id()?]);
    browser.wait_for(".end", &["Destination", &standby.bootstrap(), &standby.admin().cluster_id()?]);
    browser.wait_for("#groups tr", &[&format!("{MARKUP} Synced orders 7 0")]);
    browser.wait_for("#groups tr", &["eager Synced orders 0 5"]);
    browser.wait_for("#syncs", &["Group offsets", "Topic configs"]);
    browser.wait_for("#events", &["Mirror dr was created", "Copying"]);
    assert_fits_a_phone(browser);

    let background = || browser.evaluate("getComputedStyle(document.body).backgroundColor");
    let [dark, light] = ["dark", "light"].map(|scheme| {
        browser.prefer(scheme);
        background()
    });
    browser.click(".theme");
    assert!(dark != light && background() == dark);
    Ok(())
}

fn keeps_the_readers_place(browser: &Browser) {
    browser.press("[name=groupFilter]", "<IMG");
    assert_becomes(vec![MARKUP.to_owned()], || browser.texts("#groups tbody th"));
    browser.press("[name=topicFilter]", "ord");
    assert_becomes(vec!["orders".to_owned()], || browser.texts(".topic button"));
    browser.press("[name=topicFilter]", Browser::TAB);
    assert_eq!(browser.evaluate("document.activeElement.innerText"), "orders");
    browser.press(":focus", Browser::ENTER);
    browser.wait_for(".partition", &["0 Healthy 1 10 10 0 s 0"]);
    assert_fits_a_phone(browser);

    browser.evaluate(
        "getSelection().selectAllChildren(document.querySelector('#groups tbody th')), scrollTo(0, 150)",
    );
    let updated = browser.texts(".updated");
    wait_until("a refresh", || (browser.texts(".updated") != updated).then_some(()));
    let place =
        browser.evaluate("[scrollY, document.activeElement.innerText, getSelection().toString().trim()]");
    assert_eq!(place, json!([150, "orders", MARKUP]));

    browser.evaluate("location.reload()");
    browser.wait_for(".partition", &["1 Healthy"]);
    assert_eq!(browser.evaluate("document.querySelector('[name=topicFilter]').value"), "ord");
    browser.press("[name=topicFilter]", &Browser::BACKSPACE.repeat(3));
    browser.press("#lag .plot", Browser::LEFT);
    browser.wait_for("#lag .reading", &[" at "]);
    browser.click(".ranges button");
}

fn shows_lag(browser: &Browser, kafka: &KafkaCluster, standby: &Standby) -> Outcome {
    standby.alter("check.max.lag.ms=1000");
    fall_behind(kafka, "orders", 1)?;
    browser.wait_for(".topic:first-child", &["orders Behind 1 of 2"]);
    browser.wait_for(".partition:first-child", &["1 Behind"]);
    browser.wait_for(VERDICT, &["Not ready"]);
    browser.wait_for("#events", &["The copy is behind"]);
    browser.wait_for("#throughput .remark", &["records/s"]);
    let mirror = &status(standby, "", |status| {
        status["mirror"]["totals"]["rate"]["bytes"].as_f64() > Some(0.0)
    })["mirror"];
    assert!(mirror["totals"]["lag"]["records"].as_i64() > Some(0), "{mirror}");
    assert_ne!(browser.texts("#backlog .now"), ["0"]);

    kafka.proxy(1).delay_callers(MIRROR_CLIENTS, Duration::ZERO);
    standby.alter("fetch.max.bytes=1000000");
    standby.catch_up(".*");
    Ok(())
}

fn shows_failure(browser: &Browser, standby: &Standby) {
    standby.alter(&format!("source.cluster.id={MARKUP}"));
    browser.wait_for(VERDICT, &["Not ready"]);
    browser.wait_for("#events li", &["Failed: ", "another cluster answers", MARKUP]);
    browser.wait_for(".why", &[MARKUP]);
    browser.wait_for(".findings li", &["Problem", "odraz mirror recover dr"]);
    browser.wait_for("#lag .now", &["unknown"]);
    assert_eq!(browser.evaluate("document.querySelectorAll('main img, .cause b, th b, .id b').length"), 0);
    assert_fits_a_phone(browser);
    standby.cli(&["mirror", "alter", MIRROR, "--unset", "source.cluster.id"]).success();
    standby.steer("recover", ".*");
}

fn write_open_transaction(kafka: &KafkaCluster, standby: &Standby) -> Outcome<Producer> {
    let producer = java().producer(&kafka.direct_bootstrap(), &[("transactional.id", "open")]);
    producer.begin()?;
    producer.send("orders", &Record::generate(0, 10..12, 100))?;
    standby.catch_up(".*");
    status(standby, "", |status| status["mirror"]["totals"]["lag"]["records"] == 0);
    Ok(producer)
}

fn shows_dead_source(browser: &Browser, standby: &Standby) {
    browser.wait_for(".link", &["Interrupted"]);
    browser.wait_for(".outlook", &["does not need the source"]);
    browser.wait_for(VERDICT, &["Not ready"]);
    assert_eq!(browser.texts("#lag .now, #backlog .now"), ["unknown"; 2]);
    browser.wait_for(ORDERS, &["orders Error 2 unknown unknown"]);
    browser.wait_for("#events li", &["Error: "]);
    let gap_end = "[...document.querySelectorAll('#lag .gap')].at(-1).getBoundingClientRect().right";
    let plot_end = "document.querySelector('#lag .plot').getBoundingClientRect().right";
    assert_eq!(browser.evaluate(&format!("Math.abs({gap_end} - {plot_end}) < 1")), true);
    for range in ["15m", "2h", "24h"] {
        let status = status(standby, &format!("range={range}"), |_| true);
        let newest = status["mirror"]["history"].as_array().unwrap().last().unwrap();
        assert!(newest[1].is_null() && newest[2].is_null(), "{newest}");
    }
}

fn shows_failover(browser: &Browser, standby: &Standby) {
    browser.wait_for(VERDICT, &["Failed over"]);
    let costs =
        ["Records not copied 0", "Transactions aborted 1", "May be torn 0", "Groups clamped 1", "eager"];
    browser.wait_for(".report", &[&["2 topics, 3 partitions"][..], &costs].concat());
    assert_eq!(browser.texts("#lag .now"), ["–"]);
    browser.click(".report summary");
    assert_fits_a_phone(browser);
    assert_eq!(standby.http_get("/page/absent.js").status, 404);
}
