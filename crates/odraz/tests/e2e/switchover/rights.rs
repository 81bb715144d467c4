//! What a switchover needs at an Odraz source, and what the reverse mirror needs here. Each lack is named first.

use super::support::*;

#[test]
fn each_missing_right_is_named_before_anything_changes() -> Outcome {
    let (source, node) = (guarded_node(&["mirror"], &[]), guarded_node(&["back"], &[]));
    let (old, new, dir) = (source.bootstrap(), node.bootstrap(), temp_dir("logins"));
    create_topic(&old, &NewTopic::new(TOPIC, 1), TOPIC, 1);
    grant(&old, &mirror_rights("mirror"));
    create_mirror_as(&node, &source.address(LISTENER), "mirror", TOPIC, &[]).success();
    let (file, address) = (login_file(dir.path(), "back"), node.address(LISTENER));
    let line = ["--all", "--reverse-source", &address, "--reverse-config", file.to_str().unwrap()];
    let assert_refused = |args: &[&str], phrases: &[&str]| {
        assert_fails(&switchover(&node, args), 1, phrases);
        write(&old, &[], TOPIC).unwrap();
        assert_eq!(source.cli(&["mirror", "list", "--json"]).success().trim(), "[]");
    };

    assert_refused(
        &line,
        &["CREATE on ClusterMirror:dr", "ALTER on ClusterMirror:dr", "ALTER on Topic:orders"],
    );
    source.cli(&["acl", "add", "mirror", "ClusterMirror:dr:CREATE,ALTER", "Topic:orders:ALTER"]).success();
    assert_refused(&line[..3], &["expects a SASL login", "--reverse-config"]);
    assert_refused(&["--all", "--reverse-source", &old], &["belongs to cluster"]);
    assert_refused(&line, &["READ, DESCRIBE, DESCRIBE_CONFIGS on topic orders"]);
    grant(&new, &mirror_rights("back"));

    let printed = switchover(&node, &line).success();
    write(&new, &[], TOPIC)?;
    catch_up(&source, MIRROR, TOPIC);
    assert_same_topic(&new, &old, TOPIC, 1);
    assert!(![printed, node.stderr(), source.stderr()].concat().contains(&password("back")));
    Ok(())
}
