//! MirrorMaker 2's own classes judge the import: the same flows, the same connection, the same topics and groups.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;

use odraz_settings::security::is_access_key;
use odraz_settings::{MirrorSettings, read_properties};

use super::Desk;
use super::dedicated::SAMPLE;
use crate::support::*;

const NAMES: &str = "orders orders.eu orders.tmp audit-1 logs-22 logs-x billing connect-sink console-consumer-7 __own \
    .hidden a.replica a.internal a-internal mm2-offsets.east.internal mm2-status_east_internal east.checkpoints.internal \
    east_checkpoints_internal dr.orders orders.dr.eu orders.dr dr_orders B.orders x.B.orders A-orders B-orders";

/// Enabled from the top, with aliases that are also prefixes of connectors, and a separator of its own.
const UNUSUAL: &str = "clusters=source,B,C\nenabled=true\nC->B.enabled=false\nB->C.emit.heartbeats.enabled=false\n\
    bootstrap.servers=all:1\nsource.bootstrap.servers=own:1\nsource->B.source.cluster.bootstrap.servers=loses:1\n\
    C->source.source.consumer.bootstrap.servers=wins:1\nsource.consumer.fetch.min.bytes=9\ntopics.exclude=\n\
    groups.exclude=billing\nreplication.policy.separator=-\nreplication.policy.internal.topic.separator.enabled=false";

#[test]
#[ignore = "fetches MirrorMaker 2"]
fn mirror_maker_reads_the_files_the_same_way() -> Outcome {
    for file in [SAMPLE, UNUSUAL] {
        let desk = Desk::with(&[("file", file), ("Flows.java", include_str!("Flows.java"))]);
        let classpath = format!(".:{}", mirror_maker_classpath());
        run(Command::new("javac").args(["-cp", &classpath, "-d", ".", "Flows.java"]).current_dir(&desk.0))
            .success();
        let mut java = Jvm::FastStart.command(&classpath);
        java.args(["org.apache.kafka.connect.mirror.Flows", "file"])
            .args(NAMES.split(' '))
            .current_dir(&desk.0);
        let facts = run(&mut java).success();

        let mut mirrors = BTreeMap::new();
        for mirror in desk.report(&["file", "--output", "."])["mirrors"].as_array().unwrap() {
            let name = mirror["name"].as_str().unwrap().to_owned();
            let properties = read_properties(desk.0.path().join(format!("{name}.properties")))?;
            mirrors.insert(name, (MirrorSettings::parse(&properties)?, properties));
        }
        let flows = BTreeSet::from_iter(facts.lines().filter_map(|fact| fact.split('\t').next()));
        assert_eq!(flows, mirrors.keys().map(String::as_str).collect());
        for fact in facts.lines() {
            let [flow, kind, name, value] = Vec::from_iter(fact.split('\t'))[..] else { panic!("{fact}") };
            let (settings, properties) = &mirrors[flow];
            let ours = match (kind, name) {
                ("topic", _) => (settings.topics_include.matches(name)
                    && !settings.topics_exclude.matches(name))
                .to_string(),
                ("group", _) => (settings.groups_include.matches(name)
                    && !settings.groups_exclude.matches(name))
                .to_string(),
                (_, "fetch.max.bytes") => settings.fetch_response_max_bytes.to_string(),
                (_, "max.partition.fetch.bytes") => settings.fetch_partition_max_bytes.to_string(),
                (_, "fetch.min.bytes" | "request.timeout.ms") => properties[name].clone(),
                _ if name.starts_with("ssl.") && settings.client.security.tls.is_none() => continue,
                _ if is_access_key(name) => properties[name].clone(),
                _ => continue,
            };
            assert_eq!(ours, value, "{fact}");
        }
    }
    Ok(())
}
