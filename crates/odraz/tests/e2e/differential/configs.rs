//! Scripts that describe and change configs.

use odraz_wire::messages::describe_configs::*;
use odraz_wire::messages::incremental_alter_configs::*;
use odraz_wire::messages::{ListConfigResourcesRequest, alter_configs as whole};

use super::side::Side;

const TOPIC: i8 = 2;
const BROKER: i8 = 4;
const SET: i8 = 0;
const DELETE: i8 = 1;
const APPEND: i8 = 2;
const SUBTRACT: i8 = 3;

type Change<'a> = (&'a str, i8, Option<&'a str>);

fn description(resource_type: i8, name: &str, keys: Option<&[&str]>) -> DescribeConfigsRequest {
    let configuration_keys = keys.map(|keys| keys.iter().map(|key| (*key).to_owned()).collect());
    let resources =
        vec![DescribeConfigsResource { resource_type, resource_name: name.into(), configuration_keys }];
    DescribeConfigsRequest { resources, include_synonyms: true, include_documentation: false }
}

pub fn describe(side: &mut Side) {
    let plain = side.topic("plain", 1, &[]);
    let compacted =
        side.topic("compacted", 1, &[("cleanup.policy", "compact"), ("retention.ms", "604800000")]);
    let rows = [
        ("defaults", description(TOPIC, &plain, None)),
        ("overrides", description(TOPIC, &compacted, Some(&["cleanup.policy", "retention.ms", "nothing"]))),
        (
            "no synonyms",
            DescribeConfigsRequest { include_synonyms: false, ..description(TOPIC, &compacted, Some(&[])) },
        ),
        ("unknown topic", description(TOPIC, &side.name("absent"), None)),
        ("bad name", description(TOPIC, "a b", None)),
        ("other broker", description(BROKER, "77", None)),
        ("broker that is no number", description(BROKER, "one", None)),
        ("unknown type", description(77, "x", None)),
    ];
    for (label, request) in rows {
        side.ask(&format!("describe: {label}"), &request, 4);
    }
    side.ask("describe: oldest version", &description(TOPIC, &compacted, Some(&["cleanup.policy"])), 1);
}

fn resource(resource_type: i8, name: &str, changes: &[Change<'_>]) -> AlterConfigsResource {
    let change = |&(name, config_operation, value): &Change<'_>| AlterableConfig {
        name: name.into(),
        config_operation,
        value: value.map(str::to_owned),
    };
    AlterConfigsResource {
        resource_type,
        resource_name: name.into(),
        configs: changes.iter().map(change).collect(),
    }
}

pub fn alter(side: &mut Side) {
    let topic = side.topic("altered", 1, &[("segment.ms", "700000")]);
    let of_topic = |changes: &[Change<'_>]| vec![resource(TOPIC, &topic, changes)];
    let (retention, policy) = (("retention.ms", SET, Some("900000")), "cleanup.policy");
    let rows = [
        ("set", of_topic(&[retention])),
        ("append to the default", of_topic(&[(policy, APPEND, Some("compact"))])),
        ("append what is there", of_topic(&[(policy, APPEND, Some("compact,delete"))])),
        ("append a bad word", of_topic(&[(policy, APPEND, Some("shred"))])),
        ("append to a number", of_topic(&[("retention.ms", APPEND, Some("1"))])),
        ("subtract", of_topic(&[(policy, SUBTRACT, Some("delete,shred"))])),
        ("subtract the last", of_topic(&[(policy, SUBTRACT, Some("compact"))])),
        ("delete", of_topic(&[(policy, DELETE, None), ("flush.ms", DELETE, Some("1"))])),
        ("delete an unknown key", of_topic(&[("nothing", DELETE, None)])),
        ("unknown key", of_topic(&[("nothing", SET, Some("1"))])),
        (
            "one bad value of two",
            of_topic(&[(policy, SET, Some("compact")), ("retention.ms", SET, Some("-2"))]),
        ),
        (
            "lags at odds",
            of_topic(&[("min.compaction.lag.ms", SET, Some("9")), ("max.compaction.lag.ms", SET, Some("5"))]),
        ),
        ("null", of_topic(&[("retention.ms", SET, None)])),
        ("key twice", of_topic(&[retention, retention])),
        ("topic twice", [of_topic(&[retention]), of_topic(&[])].concat()),
        ("no changes", of_topic(&[])),
        ("unknown topic", vec![resource(TOPIC, &side.name("absent"), &[retention])]),
        ("bad name", vec![resource(TOPIC, "a b", &[retention])]),
        ("empty name", vec![resource(TOPIC, "", &[retention])]),
        ("unknown type", vec![resource(77, "x", &[retention])]),
    ];
    let keys = description(TOPIC, &topic, Some(&["retention.ms", "segment.ms", policy]));
    for (label, resources) in &rows {
        for (validate_only, version) in [(true, 0), (false, 1)] {
            let request = IncrementalAlterConfigsRequest { resources: resources.clone(), validate_only };
            side.ask(&format!("alter: {label}"), &request, version);
        }
        side.settle();
        side.ask(&format!("alter: after {label}"), &keys, 4);
    }
    let only_sets = |resources: &[AlterConfigsResource]| {
        resources.iter().flat_map(|resource| &resource.configs).all(|config| config.config_operation == SET)
    };
    // Kafka never answers an AlterConfigs that names a topic twice.
    for (label, resources) in
        rows.into_iter().filter(|(_, resources)| resources.len() == 1 && only_sets(resources))
    {
        side.ask(&format!("replace: {label}"), &replacement(resources), 2);
        side.settle();
        side.ask(&format!("replace: after {label}"), &keys, 4);
    }
    let resources = vec![resource(BROKER, "", &[("log.retention.ms", SET, Some("900000"))])];
    side.ask("alter: broker", &IncrementalAlterConfigsRequest { resources, validate_only: true }, 1);
}

fn replacement(resources: Vec<AlterConfigsResource>) -> whole::AlterConfigsRequest {
    let config = |AlterableConfig { name, value, .. }| whole::AlterableConfig { name, value };
    let resources =
        resources.into_iter().map(|AlterConfigsResource { resource_type, resource_name, configs }| {
            whole::AlterConfigsResource {
                resource_type,
                resource_name,
                configs: configs.into_iter().map(config).collect(),
            }
        });
    whole::AlterConfigsRequest { resources: resources.collect(), validate_only: false }
}

pub fn list(side: &mut Side) {
    let topic = side.topic("listed", 1, &[]);
    for (types, version) in [(&[][..], 0), (&[TOPIC, BROKER], 1), (&[16], 1), (&[TOPIC, 77], 1)] {
        let mut reply =
            side.connection.call(&ListConfigResourcesRequest { resource_types: types.into() }, version);
        // Other tests have topics in the same Kafka.
        reply
            .config_resources
            .retain(|resource| resource.resource_type != TOPIC || resource.resource_name == topic);
        side.note(&format!("list: types {types:?}"), &reply);
    }
}
