//! ACLs, logins and quotas, at a source that checks rights.

use std::process::Command;

use odraz_testkit::pki::{Authority, text};

use super::support::*;

const ALICE: &str = "ALLOW alice READ Topic:orders*";
const STRANGER: &str = "ALLOW o'neil;x READ Topic:orders*";
const CERTIFIED: &str = "ALLOW CN=billing READ Topic:orders*";

for_releases!(rights_logins_and_quotas_are_compared: V4_4; V2_1, V2_8, V3_9);

fn rights_logins_and_quotas_are_compared(release: Release) -> Outcome {
    let mut kafka = guarded_kafka(release, &["mirror"], &[]);
    let (topic, source) = (filled_topic(&kafka, "orders", 5), kafka.bootstrap());
    kafka.create_topic("forgotten.topic", 1, &[]);
    grant(&source, &mirror_rights("mirror"));
    grant(&source, &[ALICE, "DENY mallory ALL Topic:*"]);
    let scram = "listener.name.sasl_plaintext.sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256";
    let node = guarded_node(&["alice"], &[scram]);
    create_mirror_as(&node, &kafka.listener(LISTENER), "mirror", &topic, &[ANY_DISK]).success();
    catch_up(&node, MIRROR, &topic);

    // What cannot be found out is no "ready".
    let first = answer_with(&node, &[], &[Code::TopicsNotCovered, Code::Unchecked]);
    first.assert_verdict("at-risk", 0);
    first.assert_says(Code::TopicsNotCovered, &["forgotten.topic"]);
    first.follow(Code::TopicsNotCovered);
    if release == Release::V2_1 {
        first.assert_says(Code::Unchecked, &["quotas", "2.6"]);
        first.follow(Code::Unchecked);
    } else {
        first.assert_says(Code::Unchecked, &["quotas", "DESCRIBE_CONFIGS on the cluster"]);
        grant(&source, &["ALLOW mirror DESCRIBE_CONFIGS Cluster"]);
        await_ready(&node);
        let quota = ["--alter", "--add-config", "producer_byte_rate=1024", "--user", "alice"];
        let arguments = [&["--bootstrap-server", &source][..], &quota].concat();
        kafka_tool("ConfigCommand", &arguments).success();
        let limited = answer_with(&node, &[], &[Code::Quotas]);
        limited.assert_says(Code::Quotas, &["user alice: producer_byte_rate=1024"]);
        limited.follow(Code::Quotas);
    }
    await_ready(&node);

    grant(&source, &[STRANGER]);
    let locked_out = answer_with(&node, &[], &[Code::Principals]);
    assert_eq!(locked_out.finding(Code::Principals)["details"], json!(["User:o'neil;x"]));
    let public = public_status_with(&node, "cannot log in here");
    assert!(!public.contains("neil") && !public.contains("producer_byte_rate"), "{public}");
    let add =
        locked_out.finding(Code::Principals)["remedy"].as_str().unwrap().strip_prefix("odraz ").unwrap();
    run(Command::new("sh").args(["-c", &format!("echo secret | \"$0\" {add}"), ODRAZ])).success();
    await_ready(&node);

    // The round that an alteration brings must be over before the source changes.
    alter(&node, &["sync.acls.interval.ms=3600000"]);
    catch_up(&node, MIRROR, &topic);
    revoke(&source, &[STRANGER]);
    grant(&source, &["ALLOW alice WRITE Topic:orders*"]);
    let drifted = answer_with(&node, &[], &[Code::AclDrift]);
    drifted.assert_says(
        Code::AclDrift,
        &["missing here: ALLOW User:alice WRITE", "revoked at the source: ALLOW User:o'neil"],
    );
    answer_with(&node, &["--max-sync-age", "2h"], &[]);
    drifted.follow(Code::AclDrift);
    await_ready(&node);
    alter(&node, &["sync.acls.interval.ms=200"]);

    let withdrawn = ["ALLOW mirror DESCRIBE Cluster", "ALLOW mirror DESCRIBE_CONFIGS Topic:*"];
    revoke(&source, &withdrawn[..1]);
    let dry_run = node.cli(&["mirror", "start", MIRROR, "--all", "--dry-run"]).success();
    assert_mentions(&dry_run, &["Whether they fit here is unknown", "DESCRIBE on the cluster"]);
    revoke(&source, &withdrawn[1..]);
    let refused = answer_with(&node, &[], &[Code::SyncFailing, Code::AclsRefused, Code::Unchecked]);
    refused.assert_says(Code::AclsRefused, &["DESCRIBE on the cluster", "--cluster --operation Describe"]);
    refused.assert_says(Code::SyncFailing, &["DESCRIBE_CONFIGS on topic"]);
    grant(&source, &withdrawn);
    await_ready(&node);

    // A drill makes the ACLs local, so one that is revoked meanwhile stays.
    node.cli(&["mirror", "failover", MIRROR, "--all"]).success();
    revoke(&source, &[ALICE]);
    node.cli(&["mirror", "start", MIRROR, "--all", "--yes"]).success();
    answer_with(&node, &[], &[Code::AclsOnlyHere])
        .assert_says(Code::AclsOnlyHere, &["ALLOW User:alice READ"]);

    kafka.kill_broker(1);
    let dead = Answer::of(&node, &[]);
    dead.assert_verdict("not-ready", 1);
    dead.assert_says(Code::Contact, &["cannot be reached", "failover dr --all --dry-run"]);
    assert_eq!((&dead.json["lagMs"], &dead.json["canFailOver"]), (&Value::Null, &json!(true)));
    Ok(())
}

#[test]
fn a_standby_that_checks_less_or_more_than_its_source_is_told() {
    let source = guarded_node(&["alice"], &[]);
    grant(&source.bootstrap(), &[CERTIFIED, "ALLOW ANONYMOUS READ Topic:*", "ALLOW * READ Group:*"]);
    java().admin(&source.bootstrap(), &[]).create_topic(&NewTopic::new("orders", 1)).unwrap();
    let authority = Authority::new("The clients' authority");
    let identity = authority.server();
    let tls = [
        format!("ssl.keystore.location={}", text(&identity.pem_file)),
        format!("ssl.truststore.location={}", text(&authority.certificate_file)),
        "ssl.client.auth=required".to_owned(),
    ];
    let node = OdrazNode::start_with_listeners(ODRAZ, &["SSL"], &tls);
    let open = Standby::on(node, &source.bootstrap(), "orders", &[ANY_DISK]);
    let answer = answer_with(&open, &[], &[Code::AclsNotEnforced, Code::PrincipalsUnverified]);
    answer.assert_says(Code::AclsNotEnforced, &["3 ACLs", "authorizer.class.name"]);
    assert_eq!(answer.finding(Code::PrincipalsUnverified)["details"], json!(["User:CN=billing"]));

    let guarded = Standby::on(guarded_node(&["alice"], &[]), &open.bootstrap(), "orders", &[ANY_DISK]);
    answer_with(&guarded, &[], &[Code::AclsOnlyHere]).assert_says(Code::AclsOnlyHere, &["no authorizer"]);
}
