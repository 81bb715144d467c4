//! Clusters start, are administered and suffer faults.

use odraz_testkit::*;

fn administer(release: Release) -> ClientResult<()> {
    let kafka = KafkaCluster::shared(release);
    let (admin, topic) =
        (kafka.admin(), kafka.unique_topic("admin", 1, &[("segment.ms", "7000"), ("flush.ms", "9")]));
    assert_eq!(admin.describe_topic(&topic)?.id.is_some(), release.has_topic_ids());

    admin.alter_topic_configs(&topic, &[("retention.ms", Some("5000000")), ("flush.ms", None)])?;
    wait_until("the new configs", || {
        let configs = admin.topic_configs(&topic).ok()?.into_iter();
        let own = configs.filter(|(_, entry)| entry.source == "DYNAMIC_TOPIC_CONFIG").map(|(key, _)| key);
        own.eq(["retention.ms", "segment.ms"]).then_some(())
    });

    admin.grow_topic(&topic, 2)?;
    admin.wait_for_leaders(&topic, 2);
    let producer = Client::shared(ClientKind::Java).producer(&kafka.bootstrap(), &[]);
    producer.send(&topic, &Record::generate(1, 0..3, 10))?;
    producer.send(&topic, &Record::generate(1, 3..6, 10))?;
    let stored = segment_batches(&kafka.log_dir(1).join(format!("{topic}-1")));
    assert_same_batches(&fetch_all_batches(&kafka.bootstrap(), &topic, 1), &stored);

    admin.delete_records(&topic, 1, 3)?;
    let rest = fetch_all_batches(&kafka.bootstrap(), &topic, 1);
    assert_eq!(rest[0].header.base_offset, 3);
    assert!(first_difference(&stored, &rest).unwrap().starts_with("batch 0 differs at byte 7"));

    admin.alter_group_offsets(&topic, &[(&topic, 1, 4)])?;
    assert_eq!(admin.group_offsets(&topic)?, Offsets::from([((topic.clone(), 1), 4)]));
    admin.delete_topic(&topic)?;
    wait_until("the topic to go", || (!admin.list_topics().ok()?.contains(&topic)).then_some(()));
    Ok(())
}

#[test]
fn the_latest_release_is_administered() -> ClientResult<()> {
    administer(Release::V4_4)
}

#[test]
#[ignore = "full matrix"]
fn older_releases_are_administered() -> ClientResult<()> {
    [Release::V2_1, Release::V2_8, Release::V3_9].into_iter().try_for_each(administer)
}

#[test]
#[ignore = "full matrix"]
fn tools_run_by_name() {
    let kafka = KafkaCluster::shared(Release::V4_4);
    let topic = kafka.unique_topic("tools", 1, &[]);
    let listed = kafka_tool("GetOffsetShell", &["--bootstrap-server", &kafka.bootstrap(), "--topic", &topic]);
    assert_eq!(listed.success(), format!("{topic}:0:0\n"));
    let mut mirror_maker = Jvm::FastStart.command(&mirror_maker_classpath());
    let help = run(mirror_maker.args(["org.apache.kafka.connect.mirror.MirrorMaker", "--help"]));
    assert!(help.stdout.contains("mm2.properties"), "{help:?}");
}

fn survive_faults(release: Release) -> ClientResult<()> {
    let mut kafka = KafkaCluster::builder(release).brokers(3).start();
    kafka.create_topic("events", 3, &[("min.insync.replicas", "2")]);
    let client = Client::shared(ClientKind::Java);
    let traffic = client.producer(&kafka.bootstrap(), &[]).start_traffic("events", 3);
    let mut consumer = client.consumer(&kafka.bootstrap(), &[]);
    consumer.assign("events", 0..3, Start::Earliest)?;
    let reader = consumer.start_reading();

    traffic.wait_for_more(100);
    kafka.kill_broker(1);
    kafka.restart_broker(1);
    traffic.wait_for_more(100);
    if release != Release::V2_1 {
        kafka.admin().move_leader("events", 0, 1)?;
    }
    assert_eq!(kafka.add_broker(), 4);
    kafka.stop_broker(2);
    traffic.wait_for_more(100);

    let report = traffic.stop();
    reader.wait_for("all traffic", |reading| reading.records.len() >= report.acknowledged.len());
    let reading = reader.stop();
    report.assert_all_in(&reading.records);
    assert_eq!(reading.rewinds(), [] as [&ConsumedRecord; 0]);
    Ok(())
}

#[test]
#[ignore = "full matrix"]
fn traffic_survives_faults_with_a_controller() -> ClientResult<()> {
    survive_faults(Release::V4_4)
}

#[test]
#[ignore = "full matrix"]
fn traffic_survives_faults_with_zookeeper() -> ClientResult<()> {
    survive_faults(Release::V2_1)
}

#[test]
#[ignore = "full matrix"]
fn another_cluster_takes_the_same_address() -> ClientResult<()> {
    let mut kafka = KafkaCluster::builder(Release::V4_4).benchmark().behind_proxies().start();
    let (bootstrap, first_id) = (kafka.bootstrap(), kafka.admin().cluster_id()?);
    kafka.proxy(1).cut();
    kafka.create_topic("old", 1, &[]);
    kafka.proxy(1).heal();
    kafka.replace_with_new_cluster();

    let metadata = RawConnection::connect(&bootstrap).metadata(&["old"]).unwrap();
    assert_ne!(metadata.cluster_id, Some(first_id));
    assert_eq!(metadata.topics[0].partitions, []);
    assert_eq!(format!("127.0.0.1:{}", metadata.brokers[0].port), kafka.proxy(1).address());
    Ok(())
}

#[test]
fn a_proxy_is_held_cut_and_retargeted() {
    let kafka = KafkaCluster::shared(Release::V4_4);
    let proxy = Proxy::start(&kafka.bootstrap());
    let works = |connection: &mut RawConnection| connection.metadata(&[]).is_ok();
    let mut connection = RawConnection::connect(&proxy.address());

    proxy.hold();
    std::thread::scope(|scope| {
        let held = scope.spawn(|| works(&mut connection));
        assert!(works(&mut RawConnection::connect(&kafka.bootstrap())));
        assert_eq!(proxy.reply_bytes(), 0);
        proxy.heal();
        assert!(held.join().unwrap());
    });

    proxy.cut();
    assert!(!works(&mut connection));
    assert!(!works(&mut RawConnection::connect(&proxy.address())));
    proxy.heal();

    let detour = Proxy::start(&kafka.bootstrap());
    proxy.retarget(&detour.address());
    assert!(works(&mut RawConnection::connect(&proxy.address())));
    assert_eq!(detour.accepted_connections(), 1);
}
