//! From Apache Kafka, which is fenced with ACLs or not at all.

use super::support::*;

const APPLICATION_RIGHTS: [&str; 4] = [
    "ALLOW app ALL Topic:orders*",
    "ALLOW app ALL Group:*",
    "ALLOW app ALL TransactionalId:*",
    "ALLOW app IDEMPOTENT_WRITE Cluster",
];

fn acls_fence_it_and_are_never_copied(release: Release) -> Outcome {
    let (kafka, node) = (guarded_kafka(release, &["mirror", "app"], &[]), guarded_node(&["app"], &[]));
    let (source, secured, here) = (kafka.bootstrap(), kafka.listener(LISTENER), node.bootstrap());
    let (topic, closed) = (kafka.unique_topic("orders", 3, &[]), filled_topic(&kafka, "orders", 1));
    let (app, topics) = (login("app"), "orders.*");
    let app = borrowed(&app);
    grant(&source, &mirror_rights("mirror"));
    grant(&source, &APPLICATION_RIGHTS);
    grant(&source, &[format!("DENY * WRITE Topic:{closed}")]);
    create_mirror_as(&node, &secured, "mirror", topics, &RARE_SYNCS).success();
    assert_fails(&switchover(&node, &["--all"]), 1, &["ALTER on the cluster", "--producers-stopped"]);
    grant(&source, &["ALLOW mirror ALTER Cluster", "ALLOW mirror DESCRIBE TransactionalId:*"]);
    let before = listed(&source);
    assert_eq!(switch(&node, &["--all", "--dry-run"])["fence"], "acls");
    assert_eq!(listed(&source), before);

    let (open, mut held) = (hold_open(&secured, &app, &topic), Held::begin(&node));
    assert_mentions(&write(&secured, &app, &topic).unwrap_err().0, &["authoriz"]);
    let bystander = guarded_node(&["app"], &[]);
    create_mirror_as(&bystander, &secured, "mirror", &topic, &[]).success();
    catch_up(&bystander, MIRROR, &topic);
    assert_eq!(listed(&bystander.bootstrap()), before);
    held.command.terminate();
    held.assert_ends(1, &["nothing has changed"]);
    assert_eq!(listed(&source), before);
    open.commit()?;

    let load = Load::start(&secured, &app, &topic, 3);
    commit(kafka.admin(), "billing", &topic, 9);
    grant(&source, &["ALLOW late READ Group:late"]);
    let (before, report) = (listed(&source), switch(&node, &["--all"]));
    load.assert_all_moved(&here, &topic);
    assert_eq!(committed(&java().admin(&here, &[]), "billing", &topic), Some(9));
    assert_eq!(listed(&here), before);
    write(&node.address(LISTENER), &app, &topic)?;
    assert!(write(&secured, &app, &topic).is_err());
    assert_fails(&switchover(&bystander, &["--all"]), 1, &["has fenced", "kafka-acls.sh"]);

    // The command that it prints takes all of the fence away.
    let advice = report["notices"][0].as_str().unwrap().split('`').nth(1).unwrap().replace("TOPIC", &topic);
    let args = advice.split(' ').skip(1).map(|word| word.trim_matches('\''));
    kafka_tool("AclCommand", &Vec::from_iter(args.chain(["--force", "--bootstrap-server", &source])))
        .success();
    assert_becomes(before, || listed(&source));
    Ok(())
}
for_releases!(acls_fence_it_and_are_never_copied: V4_4; V2_1);

#[test]
#[ignore = "full matrix"]
fn topic_without_acls_stays_open_to_readers_and_super_users_are_noticed() -> Outcome {
    let kafka = guarded_kafka(Release::V4_4, &["mirror", "app"], &["allow.everyone.if.no.acl.found=true"]);
    let (source, secured, node) = (kafka.bootstrap(), kafka.listener(LISTENER), OdrazNode::start(ODRAZ, &[]));
    let (topic, app) = (filled_topic(&kafka, "orders", 3), login("app"));
    let app = borrowed(&app);
    create_mirror_as(&node, &secured, "mirror", &topic, &[]).success();

    let super_user = java().producer(&source, &[]).start_traffic(&topic, 1);
    super_user.wait_for_more(50);
    assert_fails(&switchover(&node, &["--all", "--timeout", "3s"]), 1, &["nothing has changed"]);
    assert_eq!(listed(&source), [].into());
    let written = super_user.stop();

    switch(&node, &["--all"]);
    written.assert_all_in(&read_all(&node.bootstrap(), &topic, 1, "read_committed"));
    assert!(write(&secured, &app, &topic).is_err());
    let mut consumer = java().consumer(&secured, &app);
    consumer.assign(&topic, [0], Start::Earliest)?;
    consumer.read_at_least(3)?;
    assert!(!node.cli(&["acl", "list"]).success().contains(&topic));
    Ok(())
}

#[test]
#[ignore = "full matrix"]
fn mirror_that_is_a_super_user_opens_no_topic() {
    let kafka = guarded_kafka(Release::V4_4, &["app"], &[]);
    let topic = filled_topic(&kafka, "orders", 3);
    switch(&Standby::start(&kafka.bootstrap(), &topic, &[]), &["--all"]);
    let fence = listed(&kafka.bootstrap());
    assert!(fence.contains(&acl(&format!("DENY * WRITE Topic:{topic}"))));
    assert!(fence.iter().all(|acl| acl.permission == odraz_wire::acl::Permission::DENY), "{fence:?}");
}

#[test]
#[ignore = "full matrix"]
fn transaction_without_records_is_waited_for() {
    let kafka = kafka();
    let (topic, mut raw) = (filled_topic(&kafka, "orders", 3), RawConnection::connect(&kafka.bootstrap()));
    let standby = Standby::start(&kafka.bootstrap(), &topic, &["groups.include="]);
    let abort = begin_without_records(&mut raw, &topic);
    let mut held = Held::spawn(&standby, &["--producers-stopped"]);
    held.command.wait_for_log("is open at the source");
    assert_eq!(raw.call(&abort, 3).error_code, ErrorCode::NONE);
    held.assert_ends(0, &["Switched over"]);
    assert_eq!(standby.wait_for_state(&topic, "STOPPED").last_mirror_offset, Some(4));
}

#[test]
#[ignore = "six brokers"]
fn every_broker_of_a_cluster_is_fenced() {
    let builder = KafkaCluster::builder(Release::V2_8).brokers(3).listener(LISTENER, LISTENER);
    let settings = settings(&["app"]);
    let kafka = (settings.iter().filter_map(|setting| setting.split_once('=')))
        .fold(builder, |builder, (key, value)| builder.property(key, value))
        .property("authorizer.class.name", "kafka.security.authorizer.AclAuthorizer")
        .start();
    let (topic, here, app) =
        (kafka.unique_topic("orders", 6, &[]), OdrazCluster::start(ODRAZ, 3, &[]), login("app"));
    grant(&kafka.bootstrap(), &APPLICATION_RIGHTS);
    create_mirror(here.node(1), MIRROR, &kafka.bootstrap(), &topic, &RARE_SYNCS).success();
    catch_up(here.node(1), MIRROR, &topic);
    let load = Load::start(&kafka.listener(LISTENER), &borrowed(&app), &topic, 6);
    let groups = ["a", "b", "c", "d", "e", "f"];
    groups.iter().for_each(|group| commit(kafka.admin(), group, &topic, 5));
    switch(here.node(2), &["--all"]);
    load.assert_all_moved(&here.bootstrap(), &topic);
    let admin = java().admin(&here.bootstrap(), &[]);
    assert_eq!(groups.map(|group| committed(&admin, group, &topic)), [Some(5); 6]);
}

fn without_an_authorizer_the_producers_must_be_stopped(release: Release) -> Outcome {
    let kafka = KafkaCluster::shared(release);
    let (topic, group, source) =
        (kafka.unique_topic("orders", 2, &[]), unique_name("group"), kafka.bootstrap());
    let own_group = format!("groups.include={group}");
    let standby = Standby::start(&source, &topic, &[&RARE_SYNCS[..], &[&own_group]].concat());
    assert_fails(&switchover(&standby, &["--all"]), 1, &["no authorizer", "--producers-stopped"]);

    let traffic = java().producer(&source, &[]).start_traffic(&topic, 2);
    traffic.wait_for_more(50);
    let early = switchover(&standby, &["--all", "--producers-stopped", "--timeout", "3s"]);
    assert_fails(&early, 1, &["nothing has changed"]);
    let written = traffic.stop();
    let mut reader = member(&java(), &source, &group, &topic, &[("auto.offset.reset", "earliest")]);
    reader.read_at_least(1)?;
    reader.commit_offsets(&[(&topic, 0, 11)])?;

    let report = switch(&standby, &["--all", "--producers-stopped"]);
    assert_mentions(&report["notices"].to_string(), &["still have members", &group]);
    written.assert_all_in(&read_all(&standby.bootstrap(), &topic, 2, "read_committed"));
    assert_eq!(committed(&standby.admin(), &group, &topic), Some(11));
    write(&standby.bootstrap(), &[], &topic)?;
    Ok(())
}
for_releases!(without_an_authorizer_the_producers_must_be_stopped: ; V2_1, V4_4);
