//! Topics, configs, ACLs and group offsets.

use super::support::*;
use crate::access::support::{
    LISTENER, create_mirror_as, grant, guarded_kafka, guarded_node, login_file, mirror_rights, revoke,
};
use crate::failover_support::commit;
use crate::share_support::{EARLIEST, accept, configured_group, position, share_tool};

const RARE_SYNCS: [&str; 4] = [
    "sync.topics.interval.ms=3600000",
    "sync.configs.interval.ms=3600000",
    "sync.groups.interval.ms=3600000",
    "sync.acls.interval.ms=3600000",
];

/// Each difference's kind and name.
fn drifts(report: &Value) -> Vec<String> {
    let syncs = report["synced"].as_object().unwrap().values();
    let found = syncs.flat_map(|sync| sync["differences"].as_array().unwrap());
    found.map(|it| format!("{} {}", it["kind"].as_str().unwrap(), it["name"].as_str().unwrap())).collect()
}

fn drift_is_found_and_a_change_on_its_way_is_not(release: Release) -> Outcome {
    let kafka = guarded_kafka(release, &["mirror"], &[]);
    let (source, node) = (kafka.bootstrap(), guarded_node(&["auditor"], &[]));
    kafka.create_topic("orders", 1, &[("retention.ms", "86400000"), ("flush.ms", "5000")]);
    produce(&kafka, "orders", 0, 0..50);
    grant(&source, &mirror_rights("mirror"));
    grant(&source, &["ALLOW alice READ Topic:orders", "ALLOW left-out READ Topic:orders"]);
    for group in ["billing", "it's $odd", "ignored"] {
        commit(kafka.admin(), group, "orders", 10);
    }
    let filters = ["groups.exclude=ignored", "acls.exclude=;;;;User:left-out"];
    create_mirror_as(&node, &kafka.listener(LISTENER), "mirror", "orders.*", &filters).success();

    // Each run begins before the syncs can have carried these over.
    let alter = |settings: &[String]| {
        let flags = settings.iter().flat_map(|setting| ["--set", setting]);
        node.cli(&["mirror", "alter", MIRROR].into_iter().chain(flags).collect::<Vec<_>>()).success();
        catch_up(&node, MIRROR, "orders.*");
    };
    alter(&RARE_SYNCS.map(|setting| setting.replace("3600000", "2000")));
    kafka.admin().alter_topic_configs("orders", &[("retention.ms", Some("90000000"))])?;
    commit(kafka.admin(), "billing", "orders", 20);
    grant(&source, &["ALLOW bob READ Topic:orders"]);
    let report = verified(&node, &[], "same");
    let compared = ["topics", "acls", "groups"].map(|sync| &report["synced"][sync]["compared"]);
    assert_eq!(compared, [1, 6, 2], "{report:#}");

    // No round of the sync undoes a commit that was made here.
    let admin = java().admin(&node.bootstrap(), &[]);
    commit(&admin, "it's $odd", "orders", 45);
    alter(&RARE_SYNCS.map(|setting| setting.replace("3600000", "200")));
    let output = verify(&node, &[]);
    let remedy = r"--delete-offsets --group 'it'\''s $odd' --topic orders:0";
    assert_mentions(&output.stdout, &["10 at the source, and 45 here", remedy, "1 difference"]);
    let undo = [
        "--bootstrap-server",
        &node.bootstrap(),
        "--delete-offsets",
        "--group",
        "it's $odd",
        "--topic",
        "orders:0",
    ];
    kafka_tool("consumer.group.ConsumerGroupCommand", &undo).success();
    verified(&node, &[], "same");

    alter(&RARE_SYNCS.map(str::to_owned));
    kafka.admin().alter_topic_configs("orders", &[("retention.ms", Some("99000000")), ("flush.ms", None)])?;
    kafka.admin().grow_topic("orders", 2)?;
    kafka.create_topic("orders-new", 1, &[]);
    commit(kafka.admin(), "billing", "orders", 30);
    revoke(&node.bootstrap(), &["ALLOW alice READ Topic:orders"]);
    revoke(&source, &["ALLOW bob READ Topic:orders"]);
    let expected = [
        "missing-acl ALLOW User:alice READ on Topic:orders from *",
        "extra-acl ALLOW User:bob READ on Topic:orders from *",
        "config orders: flush.ms",
        "config orders: retention.ms",
        "group-offset billing in orders-0",
        "partition-count orders",
        "missing-topic orders-new",
    ];
    assert_eq!(drifts(&verified(&node, &[], "different")), expected);

    // The right to describe the mirror is all that it takes.
    let folder = temp_dir("auditor");
    let (login, listener) = (login_file(folder.path(), "auditor"), node.address(LISTENER));
    let line = ["mirror", "verify", MIRROR, "-b", &listener, "--command-config", login.to_str().unwrap()];
    let as_auditor = || run(std::process::Command::new(ODRAZ).args(line));
    assert_fails(&as_auditor(), 1, &["DESCRIBE"]);
    node.cli(&["acl", "add", "auditor", "ClusterMirror:dr:DESCRIBE"]).success();
    let phrases = ["\"99000000\" at the source, and \"90000000\" here", "odraz mirror wait dr", "50 records"];
    assert_mentions(&as_auditor().stdout, &phrases);
    alter(&RARE_SYNCS.map(|setting| setting.replace("3600000", "200")));
    as_auditor().success();

    // A listing that is refused is no empty one.
    revoke(&source, &["ALLOW mirror DESCRIBE Cluster", "ALLOW mirror READ Topic:*"]);
    grant(&source, &["ALLOW mirror DESCRIBE Topic:*"]);
    let output = verify(&node, &["--only", "acls,records"]);
    assert_mentions(&output.stdout, &["NOT VERIFIED", "DESCRIBE on the cluster", "READ on topic orders"]);
    Ok(())
}
for_releases!(drift_is_found_and_a_change_on_its_way_is_not: V4_4; V2_1, V2_8, V3_9);

#[test]
#[ignore = "full matrix"]
fn the_start_offset_of_a_share_group_is_compared() -> Outcome {
    let kafka = kafka();
    let source = &kafka.bootstrap();
    let (topic, group) = (filled_topic(&kafka, "queue", 10), configured_group(source, &[EARLIEST]));
    accept(source, &group, &topic, 10);
    produce(&kafka, &topic, 0, 10..11);
    accept(source, &group, &topic, 1);
    assert_becomes(true, || position(source, &group).is_some_and(|(start, _)| start >= 10));
    let standby = Standby::with_copy(source, &topic, &["sync.groups.interval.ms=200"]);
    assert_eq!(verified(&standby, &[], "same")["synced"]["share-groups"]["compared"], 1);

    let reset = ["--reset-offsets", "--group", &group, "--topic", &topic, "--to-earliest", "--execute"];
    share_tool(&standby.bootstrap(), &reset);
    assert_eq!(drifts(&verified(&standby, &[], "different")), [format!("group-offset {group} in {topic}-0")]);
    share_tool(&standby.bootstrap(), &["--delete-offsets", "--group", &group, "--topic", &topic]);
    verified(&standby, &[], "same");
    Ok(())
}
