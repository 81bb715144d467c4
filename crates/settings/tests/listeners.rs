mod common;

use std::time::Duration;

use common::assert_refused;
use odraz_settings::security::sasl::Mechanism;
use odraz_settings::security::tls::ClientAuth;
use odraz_settings::*;

/// In the manner of Kafka's documentation.
const KAFKA_FILE: &str = r#"
node.id=1
process.roles=broker,controller
controller.quorum.voters=1@a:9093,2@b:9093
controller.listener.names=CONTROLLER
listeners=INTERNAL://:9091,EXTERNAL://:9092,CONTROLLER://:9093
listener.security.protocol.map=INTERNAL:SASL_PLAINTEXT, external:sasl_ssl,CONTROLLER:SSL,OTHER:SSL
inter.broker.listener.name=INTERNAL
sasl.mechanism.inter.broker.protocol=SCRAM-SHA-512
sasl.enabled.mechanisms=SCRAM-SHA-512
ssl.keystore.location=/all.jks
ssl.keystore.password=hunter2
ssl.keystore.type=
ssl.truststore.location=/trust.jks
ssl.client.auth=required
connections.max.reauth.ms=1000
principal.builder.class=org.apache.kafka.common.security.authenticator.DefaultKafkaPrincipalBuilder
listener.name.internal.scram-sha-512.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required \
    username="node" password="hunter2" node_next="hunter2";
listener.name.EXTERNAL.ssl.keystore.location=/external.jks
listener.name.external.sasl.enabled.mechanisms=plain, SCRAM-SHA-512
listener.name.external.plain.connections.max.reauth.ms=0
listener.name.external.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required \
    user_Ann="hunter2" user_bob="hunter2";
listener.name.external.scram-sha-512.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required \
    username="dummy" password="dummy";
"#;

/// `changes` are lines after those of the file, with `|` between them.
fn node(changes: &str) -> Result<NodeSettings, SettingsError> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, format!("{KAFKA_FILE}{}", changes.replace('|', "\n"))).unwrap();
    NodeSettings::parse(&read_properties(&file)?)
}

#[test]
fn each_listener_gets_what_kafka_would_give_it() {
    let settings = node("").unwrap();
    assert_eq!(settings.notices, ["these Kafka settings have no effect here: principal.builder.class"]);
    assert!(!format!("{settings:?}").contains("hunter2"));
    let tls = |name: &str| {
        let tls = settings.security.listeners[name].tls.as_ref()?;
        Some((tls.settings.files().next()?.1.to_str()?, tls.client_auth))
    };
    assert_eq!(tls("CONTROLLER"), Some(("/all.jks", ClientAuth::Required)));
    assert_eq!(tls("EXTERNAL"), Some(("/external.jks", ClientAuth::None)));
    assert_eq!(tls("INTERNAL"), None);
    let offers = |name: &str| -> Vec<_> {
        let offers = &settings.security.listeners[name].sasl.as_ref().unwrap().offers;
        let users = |offer: &Offer| offer.passwords.keys().cloned().collect::<Vec<_>>().join(" ");
        offers.iter().map(|offer| (offer.mechanism, offer.max_session, users(offer))).collect()
    };
    let second = Some(Duration::from_secs(1));
    assert_eq!(offers("INTERNAL"), [(Mechanism::ScramSha512, second, "next node".into())]);
    assert_eq!(
        offers("EXTERNAL"),
        [(Mechanism::Plain, None, "Ann bob".into()), (Mechanism::ScramSha512, second, "".into())]
    );
    let (to_voters, to_brokers) =
        (&settings.security.to_voters.security, &settings.security.to_brokers.security);
    assert!(to_voters.tls.is_some() && to_voters.login.is_none());
    assert!(to_brokers.tls.is_none() && to_brokers.login.is_some());
}

#[test]
fn what_has_no_effect_or_leaves_a_gap_is_named() {
    for (changes, words) in [
        (
            "listener.name.other.ssl.key.password=hunter2",
            "reads these security settings: listener.name.other",
        ),
        ("sasl.kerberos.service.name=kafka", "reads these security settings: sasl.kerberos"),
        ("sasl.oauthbearer.expected.issuer=a", "reads these security settings: sasl.oauthbearer"),
        ("listener.name.controller.ssl.client.auth=requested", "CONTROLLER, which lets anyone in"),
        ("listener.name.external.max.connections=5", "no effect here: listener.name.external.max"),
    ] {
        let notices = node(changes).unwrap().notices.join("\n");
        assert!(notices.contains(words) && !notices.contains("hunter2"), "{changes}: {notices}");
    }
}

#[test]
fn what_cannot_be_honoured_is_refused() {
    let (plain, oauth) =
        ("listener.name.external.plain", "listener.name.external.sasl.enabled.mechanisms=OAUTHBEARER");
    let jwks = format!("{oauth}|sasl.oauthbearer.jwks.endpoint.url");
    for (changes, words) in [
        (
            "listener.security.protocol.map=INTERNAL:SSL,EXTERNAL:SSL".into(),
            "CONTROLLER has no known protocol",
        ),
        ("listener.security.protocol.map=INTERNAL:SSL,INTERNAL:PLAINTEXT".into(), "two protocols"),
        (format!("{plain}.sasl.server.max.receive.size=1"), "the same for every mechanism"),
        ("listener.security.protocol.map=INTERNAL:TLS".into(), "'TLS' is no protocol"),
        ("security.inter.broker.protocol=SSL".into(), "INTERNAL, which uses SASL_PLAINTEXT"),
        ("sasl.enabled.mechanisms=SCRAM-SHA-512,GSSAPI".into(), "no listener offers 'GSSAPI'"),
        ("sasl.enabled.mechanisms=".into(), "a listener with SASL needs it"),
        ("sasl.mechanism.inter.broker.protocol=".into(), "sasl.mechanism.inter.broker.protocol: a listener"),
        ("sasl.mechanism.inter.broker.protocol=PLAIN".into(), "the nodes log in with PLAIN"),
        (
            "listener.name.internal.scram-sha-512.sasl.jaas.config=".into(),
            "scram-sha-512.sasl.jaas.config: SCRAM-SHA-512 needs",
        ),
        (
            "sasl.jaas.config=ScramLoginModule required password=hunter2".into(),
            "name its listener and its mechanism",
        ),
        (format!("{plain}.sasl.jaas.config="), "list the users here"),
        (
            format!("{plain}.sasl.jaas.config=PlainLoginModule required users_a=hunter2"),
            "option 1 is not user_NAME",
        ),
        (format!("{plain}.sasl.jaas.config=PlainLoginModule required user_a=\"hunter2"), "closing quote"),
        (
            format!("{plain}.sasl.jaas.config=LdapLoginModule required user_a=hunter2"),
            "takes Kafka's PlainLoginModule",
        ),
        (format!("{plain}.sasl.server.callback.handler.class=a.Ldap"), "'a.Ldap' cannot run here"),
        (format!("{plain}.connections.max.reauth=1"), "unknown key"),
        (format!("{plain}.ssl.client.auth=required"), "the same for every mechanism"),
        ("listener.name.external.ssl.client.auht=required".into(), "did you mean 'ssl.client.auth'"),
        (
            "listener.name.external.ssl.client.auth=true".into(),
            "listener.name.external.ssl.client.auth: 'true'",
        ),
        ("listener.name.extrenal.ssl.client.auth=required".into(), "no listener has this name"),
        ("listner.name.external.ssl.client.auth=required".into(), "unknown key"),
        ("listener.name.internal.ssl.client.auth=required".into(), "which has no TLS"),
        ("listener.name.external.principal.builder.class=a.B".into(), "Java classes"),
        ("ssl.engine.factory.class=a.B".into(), "cannot run here"),
        ("ssl.principal.mapping.rules=RULE:a/b".into(), "is no rule"),
        ("ssl.principal.mapping.rules=RULE:(?=a)/b/".into(), "no lookaround"),
        (oauth.into(), "no unsigned token is accepted"),
        (format!("{jwks}=https://a:hunter2@b/keys"), "without a user"),
        (format!("{jwks}=https://b/keys"), "allow.unverified.issuer=true"),
        (format!("{jwks}=file:keys|sasl.oauthbearer.allow.unverified.issuer=true"), "name the audience"),
        ("sasl.scram.first.password=hunter2".into(), "name its user"),
    ] {
        assert_refused(node(&changes), words);
    }
    assert_refused(
        NodeSettings::parse(&common::properties("ssl.client.auth=required")),
        "every listener is PLAINTEXT",
    );
}

#[test]
fn principal_rules_mean_what_they_mean_in_java() {
    for (rules, subject, user) in [
        ("DEFAULT", "CN=a,O=b", Some("CN=a,O=b")),
        ("RULE:^CN=(.*?),OU=Apps.*$/$1/ , DEFAULT", "CN=a,OU=Apps,O=b", Some("a")),
        ("RULE:^CN=(.*?),OU=Apps.*$/$1/,\n DEFAULT", "CN=a,OU=Other", Some("CN=a,OU=Other")),
        ("RULE:^CN=(.*?),OU=(.*?)$/$1_x@$2/U", "CN=a,OU=b", Some("A_X@B")),
        (r"RULE:^CN=a\/(?<rest>.{1,2})$/x\/${rest}\$$10$7/L", "CN=a/B", Some("x/b$b0$7")),
        ("RULE:CN=a/b/", "CN=a,O=c", None),
    ] {
        assert_eq!(rules.parse::<PrincipalRules>().unwrap().user(subject).as_deref(), user, "{rules}");
    }
}

#[test]
fn an_empty_line_for_one_listener_does_not_undo_the_bare_key() {
    let blank =
        node("listener.name.controller.ssl.client.auth=|listener.name.internal.connections.max.reauth.ms= ");
    assert_eq!(blank.unwrap().security.listeners, node("").unwrap().security.listeners);
}
