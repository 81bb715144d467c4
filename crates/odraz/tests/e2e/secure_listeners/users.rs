//! The SCRAM APIs, and the commands that use them.

use std::process::Command;

use odraz_wire::messages::alter_user_scram_credentials::*;
use odraz_wire::messages::describe_configs::{DescribeConfigsRequest, DescribeConfigsResource};
use odraz_wire::messages::describe_user_scram_credentials::*;
use serde_json::{Value, json};

use super::talk::*;
use super::*;

type Described = Vec<(String, ErrorCode, Vec<(i8, i32)>)>;

fn describe(address: &str, names: Option<&[&str]>) -> Described {
    let users = names.map(|names| names.iter().map(|&name| UserName { name: name.to_owned() }).collect());
    let response = RawConnection::connect(address).call(&DescribeUserScramCredentialsRequest { users }, 0);
    assert_eq!(response.error_code, ErrorCode::NONE);
    let mut described: Described = Vec::new();
    for result in response.results {
        let mut infos: Vec<_> =
            result.credential_infos.iter().map(|info| (info.mechanism, info.iterations)).collect();
        infos.sort();
        described.push((result.user, result.error_code, infos));
    }
    described.sort_by(|a, b| a.0.cmp(&b.0));
    described
}

fn alter(address: &str, deleted: &[(&str, i8)], set: &[(&str, i8, i32)]) -> Vec<(String, ErrorCode)> {
    let deletion =
        |&(name, mechanism): &(&str, i8)| ScramCredentialDeletion { name: name.to_owned(), mechanism };
    let upsertion = |&(name, mechanism, iterations): &(&str, i8, i32)| ScramCredentialUpsertion {
        name: name.to_owned(),
        mechanism,
        iterations,
        salt: "salt".into(),
        salted_password: "salted".into(),
    };
    let request = AlterUserScramCredentialsRequest {
        deletions: deleted.iter().map(deletion).collect(),
        upsertions: set.iter().map(upsertion).collect(),
    };
    let results = RawConnection::connect(address).call(&request, 0).results;
    let mut results: Vec<_> = results.into_iter().map(|result| (result.user, result.error_code)).collect();
    results.sort_by(|a, b| a.0.cmp(&b.0));
    results
}

#[test]
fn the_scram_apis_answer_as_kafkas_do() {
    let (kafka, node) = (kafka(), OdrazNode::start(ODRAZ, &[]));
    let (theirs, ours) = (kafka.bootstrap(), node.bootstrap());
    let [a, b, c] = ["a", "b", "c ,=é"].map(unique_name);
    let (a, b, c) = (a.as_str(), b.as_str(), c.as_str());
    let steps: &[(&[_], &[_])] = &[
        (&[], &[]),
        (&[], &[(a, 1, 4096), (b, 2, 16384), (c, 1, 8192)]),
        (&[], &[(a, 2, 5000), (b, 2, 4097)]),
        (&[], &[(a, 1, 4095), (b, 1, 16385), (c, 2, -1), ("", 1, 4096)]),
        (&[], &[(a, 0, 4096), (b, 3, 1), (c, 2, 4096)]),
        (&[], &[(a, 1, 6000), (a, 1, 7000)]),
        (&[], &[(b, 1, 6000), (b, 2, 6000)]),
        (&[(a, 1)], &[(a, 2, 6000)]),
        (&[(a, 1), (a, 2)], &[]),
        (&[(b, 1)], &[(b, 2, 6000)]),
        (&[], &[(a, 1, 1), (a, 2, 6000), (c, 1, 6000), (c, 2, 1)]),
        (&[(a, 9), (b, 1), ("", 1)], &[]),
        (&[(a, 1), (b, 2), (c, 1)], &[]),
        (&[(a, 2), (b, 2), (c, 2)], &[]),
    ];
    for (deleted, set) in steps {
        assert_eq!(alter(&ours, deleted, set), alter(&theirs, deleted, set), "{deleted:?} {set:?}");
        for names in [Some(&[a, b, c][..]), Some(&[a, a, "", b]), Some(&[]), None] {
            // Kafka's broker learns of a change a moment later, and other tests may have users there.
            assert_becomes(describe(&ours, names), || {
                let mut described = describe(&theirs, names);
                described.retain(|(user, ..)| [a, b, c, ""].contains(&user.as_str()));
                described
            });
        }
    }
}

#[test]
fn kafkas_config_command_manages_users() {
    let node = Secured::start(&[]);
    let tool = |arguments: &str| {
        let line = format!("--bootstrap-server {} --entity-type users {arguments}", node.bootstrap());
        kafka_tool("ConfigCommand", &line.split(' ').collect::<Vec<_>>()).success()
    };
    let logs_in = || Talk::new(&node.sasl(), 1).log_in(SCRAM_512, "ann", "ann-secret").is_ok();
    tool("--alter --entity-name ann --add-config SCRAM-SHA-512=[iterations=8192,password=ann-secret]");
    assert!(logs_in());
    assert_mentions(&tool("--describe"), &["'ann' are SCRAM-SHA-512=iterations=8192", "'alice'"]);
    tool("--alter --entity-name ann --delete-config SCRAM-SHA-512");
    assert!(!logs_in());
}

#[test]
fn the_user_commands_add_list_and_remove() -> Outcome {
    let mut node = Secured::start(&[]);
    let logs_in = |node: &Secured, mechanism, user, password| {
        Talk::new(&node.sasl(), 1).log_in(mechanism, user, password).is_ok()
    };
    let printed = |output: Output| serde_json::from_str::<Value>(&output.success()).unwrap();
    let piped = |input: &str| {
        let script = format!("printf \"$1\" | \"$0\" user add ann -b {}", node.bootstrap());
        run(Command::new("sh").args(["-c", &script, ODRAZ, input]))
    };
    piped("\u{feff}pä ss\r\n").success();
    assert!(logs_in(&node, SCRAM_256, "ann", "pä ss") && logs_in(&node, SCRAM_512, "ann", "pä ss"));
    assert_fails(&piped("\n"), 2, &["one line"]);
    assert_fails(&piped("one\ntwo\n"), 2, &["one line"]);
    let literal = node.cli(&["user", "add", "ann", "--password", "--typed-secret"]);
    assert_fails(&literal, 2, &["${env:NAME}"]);
    assert!(!literal.stderr.contains("typed-secret"));
    assert_fails(&node.cli(&["user", "add", "User:ann"]), 2, &["without User:"]);

    let file = tempfile::NamedTempFile::new()?;
    std::fs::write(&file, "new=changed\n")?;
    let placeholder = format!("${{file:{}:new}}", text(file.path()));
    let change = [
        "user",
        "add",
        USER,
        "--password",
        &placeholder,
        "--mechanism",
        "scram-sha-512",
        "--iterations",
        "5000",
    ];
    node.cli(&change).success();
    for changed in [true, false] {
        assert_eq!(printed(node.cli(&["user", "remove", "ann", "--json"]))["changed"], changed);
    }
    // The first user of the node's settings undoes no change.
    node.restart();
    assert!(logs_in(&node, SCRAM_512, USER, "changed") && !logs_in(&node, SCRAM_512, USER, PASSWORD));
    assert!(!logs_in(&node, SCRAM_512, "ann", "pä ss"));
    let row = |mechanism, iterations| json!({"user": USER, "mechanism": mechanism, "iterations": iterations});
    assert_eq!(
        printed(node.cli(&["user", "list", "--json"])),
        json!([row(SCRAM_256, 4096), row(SCRAM_512, 5000)])
    );
    assert_mentions(&node.cli(&["user", "list"]).success(), &["alice  SCRAM-SHA-512  5000"]);
    Ok(())
}

#[test]
fn no_password_of_the_settings_comes_back() {
    let node = Secured::start(&["ssl.keystore.password=store-secret"]);
    let broker =
        DescribeConfigsResource { resource_type: 4, resource_name: "1".to_owned(), configuration_keys: None };
    let request =
        DescribeConfigsRequest { resources: vec![broker], include_synonyms: true, ..Default::default() };
    let described = format!("{:?}", RawConnection::connect(&node.bootstrap()).call(&request, 4));
    assert_mentions(&described, &["sasl.scram.first.password", SCRAM_512]);
    for shown in [described, node.stderr(), node.http_get("/metrics").body] {
        assert!(!shown.contains("-secret"), "{shown}");
    }
}
