use std::path::Path;

use odraz_testkit::logins::{Kdc, REALM};
use odraz_testkit::secured::SecuredKafka;

use super::*;

const LISTENER: &str = "KERBEROS";
const MODULE: &str = "com.sun.security.auth.module.Krb5LoginModule required";

/// Its sessions last two seconds.
fn kerberized(release: Release, kdc: &Kdc) -> SecuredKafka {
    let keytab = kdc.add_principal("kafka/localhost", "1h");
    let login = format!(
        "{MODULE} useKeyTab=true storeKey=true keyTab={keytab:?} principal=\"kafka/localhost@{REALM}\";"
    );
    let authorizer = match release.uses_zookeeper() {
        true => "kafka.security.authorizer.AclAuthorizer",
        false => "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    };
    SecuredKafka::builder(release)
        .jvm_flag(&format!("-Djava.security.krb5.conf={}", kdc.config_file().display()))
        .jvm_flag(LOG_LOGINS)
        .listener(LISTENER, "SASL_PLAINTEXT")
        .on_listener(LISTENER, "sasl.enabled.mechanisms", "GSSAPI")
        .on_listener(LISTENER, "gssapi.sasl.jaas.config", &login)
        .property("sasl.kerberos.service.name", "kafka")
        .property("connections.max.reauth.ms", "2000")
        .property("authorizer.class.name", authorizer)
        .property("allow.everyone.if.no.acl.found", "true")
        .property("super.users", "User:ANONYMOUS")
        .start()
}

/// A new topic that only this user may read.
fn topic_of(kafka: &KafkaCluster, user: &str) -> String {
    let topic = filled_topic(kafka, user, 10);
    let (address, principal) = (kafka.bootstrap(), format!("User:{user}"));
    let rule = ["--add", "--allow-principal", &principal, "--operation", "All", "--topic", &topic];
    kafka_tool("AclCommand", &[&["--bootstrap-server", &address], &rule[..]].concat()).success();
    topic
}

fn node_in(kdc: &Kdc) -> OdrazNode {
    let paths = format!("mirror.allowed.paths={}", kdc.dir().display());
    let mut node = OdrazNode::new(ODRAZ, &["--set", &paths, "--set", "mirror.allow.node.identity=true"]);
    let mut command = node.serve_command();
    kdc.configure(&mut command);
    node.launch(command);
    node.wait_until_ready();
    node
}

fn settings(service: &str, options: &str) -> [String; 3] {
    [
        "security.protocol=SASL_PLAINTEXT".to_owned(),
        format!("sasl.kerberos.service.name={service}"),
        format!("sasl.jaas.config={MODULE} {options};"),
    ]
}

fn with_keytab(user: &str, keytab: &Path) -> String {
    format!("useKeyTab=true storeKey=true keyTab={keytab:?} principal=\"{user}@{REALM}\"")
}

for_releases!(mirrors_keep_their_own_principals_and_tickets: V4_4; V2_8);

fn mirrors_keep_their_own_principals_and_tickets(release: Release) -> Outcome {
    let mut kdc = Kdc::start();
    let (kafka, node) = (kerberized(release, &kdc), node_in(&kdc));
    let users = [("ann", "6s"), ("bob", "1h"), ("cat", "10s")];
    let topics = users.map(|(user, _)| topic_of(&kafka, user));
    let [ann, bob, cat] = users.map(|(user, ticket_life)| kdc.add_principal(user, ticket_life));
    let start = |name, topic: &str, options: &str| {
        create(&node, name, &kafka.listener(LISTENER), topic, &settings("kafka", options)).success();
    };
    start("ann", &topics[0], &with_keytab("ann", &ann));
    start("bob", &topics[1], &with_keytab("bob", &bob));
    let cache = kdc.kinit("cat", &cat);
    start("cat", &topics[2], &format!("useTicketCache=true ticketCache={cache:?} renewTGT=true"));

    // By then the first tickets of both have expired.
    produce_until(&kafka, &topics[0], "new tickets on old connections", || {
        let has_renewed = ["ann", "cat"].iter().all(|user| kdc.tickets_issued(user, "krbtgt") >= 4);
        has_renewed && count_in_log(&kafka, "Successfully re-authenticated") >= 6
    });
    for ((user, _), topic) in users.iter().zip(&topics) {
        produce(&kafka, topic, 0, 0..10);
        assert_copied(&kafka, &node, user, topic);
    }
    assert_eq!([kdc.tickets_issued("bob", "krbtgt"), kdc.tickets_issued("bob", "kafka")], [1, 1]);

    kdc.stop();
    wait_for_error(&node, "ann", &topics[0], "check the KDC");
    topics[..2].iter().for_each(|topic| produce(&kafka, topic, 0, 0..10));
    assert_copied(&kafka, &node, "bob", &topics[1]);
    kdc.restart();
    assert_copied(&kafka, &node, "ann", &topics[0]);
    Ok(())
}

#[test]
fn each_mistake_has_its_own_message() {
    let kdc = Kdc::start();
    let (kafka, node) = (kerberized(Release::V4_4, &kdc), node_in(&kdc));
    let topic = topic_of(&kafka, "ann");
    let (ann, bob) = (kdc.add_principal("ann", "1h"), kdc.add_principal("bob", "1h"));
    let create = |service, options: &str| {
        create(&node, MIRROR, &kafka.listener(LISTENER), &topic, &settings(service, options))
    };
    kdc.add_principal("other/localhost", "1h");
    for (service, options, phrases) in [
        ("kafka", with_keytab("ann", &bob), ["ann@", "check that the keytab holds"]),
        ("kafka", with_keytab("ann", &kdc.config_file()), ["ann@", "check that the keytab holds"]),
        ("kafka", "useTicketCache=true".to_owned(), ["no Kerberos credentials", "run kinit"]),
        ("kafak", with_keytab("ann", &ann), ["not found in Kerberos database", "sasl.kerberos.service.name"]),
        ("other", with_keytab("ann", &ann), ["refused the GSSAPI login", "sasl.kerberos.service.name"]),
    ] {
        assert_fails(&create(service, &options), 1, &phrases);
    }
    kdc.kinit("ann", &ann);
    assert_fails(&create("kafka", "useTicketCache=true principal=bob"), 1, &["\"bob\"", "run kinit"]);
    create("kafka", "useTicketCache=true").success();
    assert_copied(&kafka, &node, MIRROR, &topic);
}
