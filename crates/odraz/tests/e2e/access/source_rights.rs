//! The rights that a mirror needs at its source. Each that is missing is named.

use super::support::*;

fn read_and_describe_rights_are_enough(release: Release) -> Outcome {
    let (kafka, node) = (guarded_kafka(release, &["mirror"], &[]), guarded_node(&["alice"], &[]));
    let (topic, source) = (filled_topic(&kafka, "orders", 5), kafka.bootstrap());
    let consumer = java().consumer(&source, &[("group.id", "billing")]);
    consumer.commit_offsets(&[(&topic, 0, 3)])?;
    let allow = |right: &str| grant(&source, &[format!("ALLOW mirror {right}")]);
    let start = || node.cli(&["mirror", "start", MIRROR, "--topics", &topic]);
    let assert_lacks = |output: Output, rights: &str| {
        assert_eq!(output.code(), 1, "{output:#?}");
        assert_mentions(
            &(output.stdout + &output.stderr),
            &[&format!("principal {rights} on topic {topic}")],
        );
    };

    let created =
        create_mirror_as(&node, &kafka.listener(LISTENER), "mirror", &topic, &["groups.include=billing"]);
    assert_lacks(created, "READ, DESCRIBE, DESCRIBE_CONFIGS");
    assert_status_comes_to_mention(
        &node,
        &[&format!("DESCRIBE_CONFIGS on topic {topic}"), "DESCRIBE on the cluster"],
    );
    allow("DESCRIBE Topic:orders*");
    // Older releases do not tell which rights a principal has.
    assert_lacks(
        start(),
        if release == Release::V2_1 { "DESCRIBE_CONFIGS" } else { "READ, DESCRIBE_CONFIGS" },
    );
    allow("DESCRIBE_CONFIGS Topic:orders*");
    assert_status_comes_to_mention(&node, &[&format!("principal READ on topic {topic}")]);
    allow("READ Topic:orders*");
    assert_status_comes_to_mention(&node, &["skipped billing", "DESCRIBE on this group"]);
    allow("DESCRIBE Group:billing");
    allow("DESCRIBE Cluster");

    assert_becomes(None, || {
        let output = node.cli(&["mirror", "describe"]);
        Some(output.stdout + &output.stderr).filter(|text| text.contains("grant the mirror"))
    });
    catch_up(&node, MIRROR, &topic);
    assert_same_topic(&source, &node.bootstrap(), &topic, 1);
    assert_eq!(java().consumer(&node.bootstrap(), &[("group.id", "billing")]).committed(&topic, 0)?, Some(3));
    assert_eq!(listed(&node.bootstrap()), listed(&source));
    Ok(())
}
for_releases!(read_and_describe_rights_are_enough: V4_4; V2_1, V2_8, V3_9);
