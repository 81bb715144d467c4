//! Properties files, the settings that are read from them, and the small languages of their values.

use std::path::Path;
use std::sync::LazyLock;

use odraz_settings::security::sasl::{Jaas, file_of_url};
use odraz_settings::*;
use odraz_wire::Uuid;

use crate::input::{Part, run_part, seeds_of, texts};
use crate::scratch::file_with;

const PARTS: &[Part] = &[
    (file, file_seeds),
    (|input| with_properties(input, node), node_seeds),
    (|input| with_properties(input, |properties| drop(ClientSettings::parse(properties))), client_seeds),
    (|input| with_properties(input, topic_and_group), topic_and_group_seeds),
    (jaas, jaas_seeds),
    (values, value_seeds),
];

/// A mechanism, and a login for it.
const JAAS: [(&str, &str); 6] = [
    ("PLAIN", r#"a.PlainLoginModule required username="a" password="b" user_a="b";"#),
    ("SCRAM-SHA-256", r#"a.ScramLoginModule required username="a" password="b" tokenauth=true;"#),
    ("OAUTHBEARER", r#"a.OAuthBearerLoginModule required clientId="a" clientSecret="b" extension_c="d";"#),
    ("GSSAPI", r#"a.Krb5LoginModule required useKeyTab=true keyTab="a" principal="a@B" serviceName="c";"#),
    (
        "AWS_MSK_IAM",
        r#"a.IAMLoginModule required awsRoleArn="arn:aws:iam::1:role/a" awsStsRegion="eu-west-1";"#,
    ),
    ("AWS_MSK_IAM", r#"a.IAMLoginModule required awsProfileName="a";"#),
];
const SECURED_NODE: &str = include_str!("../../../examples/secured/node.properties");

pub fn run(input: &[u8]) {
    run_part(PARTS, input);
}

pub fn seeds() -> Vec<Vec<u8>> {
    seeds_of(PARTS)
}

fn entries(text: &str) -> Option<Vec<(String, String)>> {
    let entries = properties::parse_entries(Path::new("fuzz"), text).ok()?;
    Some(entries.into_iter().map(|entry| (entry.key, entry.value)).collect())
}

fn file(input: &[u8]) {
    let file = file_with(input);
    let Ok(text) = properties::read_text(file.path()) else { return };
    for (key, value) in entries(&text).unwrap_or_default() {
        assert_eq!(
            entries(&properties::line(&key, &value)),
            Some(vec![(key.clone(), value.trim().to_owned())])
        );
        // A placeholder may name only this file, and only variables that are not set.
        let confined = value.to_ascii_lowercase().replace('/', "_").replace("env:", "env:ODRAZ_FUZZ_");
        let confined = confined.replace("file:", &format!("file:{}", file.path().display()));
        let _ = properties::resolve_placeholders(&key, &confined);
    }
}

fn file_seeds() -> Vec<Vec<u8>> {
    let text = "\u{feff}# a\r\nkey : \\u00e9\\ud83d\\ude00\\\n  b\nc\\ d=${env:A}\ne=${file::key}\n";
    let utf16 = |unit: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(unit).collect();
    vec![text.into(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)]
}

pub(crate) fn with_properties(input: &[u8], parse: fn(&Properties)) {
    if let Some(entries) = entries(&String::from_utf8_lossy(input)) {
        parse(&entries.into_iter().collect());
    }
}

fn node(properties: &Properties) {
    if let Ok(node) = NodeSettings::parse(properties) {
        describe_node(&node);
        TopicSettings::resolve(&Properties::new(), &node.raw);
    }
}

fn topic_and_group(properties: &Properties) {
    static NODE: LazyLock<NodeSettings> = LazyLock::new(|| NodeSettings::parse(&Properties::new()).unwrap());
    let _ = (validate_topic_configs(properties), throttle::validate_dynamic_node_configs(properties));
    let _ = (TopicSettings::resolve(properties, &NODE.raw), describe_topic(properties, &NODE.raw));
    if validate_group_configs(properties, &NODE).is_ok() {
        let _ = (NODE.groups.with_configs(properties), describe_group(properties, &NODE.raw));
    }
}

/// One line for each key, so that the fuzzer need not guess their names.
pub(crate) fn lines_of(keys: &[KeyDef]) -> impl Iterator<Item = String> {
    keys.iter().map(|key| properties::line(key.name, key.default.unwrap_or("1")))
}

fn node_seeds() -> Vec<Vec<u8>> {
    let with_login = JAAS[..3].iter().map(|(mechanism, login)| {
        format!(
            "listeners=SASL_PLAINTEXT://127.0.0.1:9092\nsasl.enabled.mechanisms={mechanism}\n\
             listener.name.sasl_plaintext.{}.sasl.jaas.config={login}\n\
             sasl.oauthbearer.jwks.endpoint.url=https://keys.invalid/\n\
             sasl.oauthbearer.expected.issuer=a\nsasl.oauthbearer.expected.audience=b\n",
            mechanism.to_ascii_lowercase()
        )
    });
    let secured = SECURED_NODE.lines().filter(|line| !line.starts_with('#')).collect::<Vec<_>>().join("\n");
    lines_of(&NODE_KEYS).chain(with_login).chain([secured]).map(String::into_bytes).collect()
}

fn client_seeds() -> Vec<Vec<u8>> {
    let with_login = JAAS.iter().map(|(mechanism, login)| {
        format!(
            "security.protocol=SASL_SSL\nsasl.mechanism={mechanism}\nsasl.jaas.config={login}\n\
             sasl.oauthbearer.token.endpoint.url=https://tokens.invalid/\n"
        )
    });
    let with_tls = lines_of(CLIENT_KEYS).map(|line| format!("security.protocol=SSL\n{line}"));
    let rests = with_tls.chain(with_login);
    rests.map(|rest| format!("bootstrap.servers=source.invalid:9092\n{rest}").into_bytes()).collect()
}

fn topic_and_group_seeds() -> Vec<Vec<u8>> {
    let more =
        ["share.auto.offset.reset=by_duration:P1DT2H3M4.5S", "mirror.replication.throttled.replicas=0:1,1:2"];
    let lines = lines_of(TOPIC_KEYS).chain(lines_of(GROUP_CONFIG_KEYS));
    lines.chain(more.map(String::from)).map(String::into_bytes).collect()
}

fn jaas(input: &[u8]) {
    if let Ok(jaas) = Jaas::parse(&String::from_utf8_lossy(input)) {
        let _ = (jaas.is_module("B"), jaas.option("user"), jaas.prefixed("user_").count());
    }
}

fn jaas_seeds() -> Vec<Vec<u8>> {
    texts(&[&[r#"KafkaClient { a.B required /* c */ user="a\101\n" 'b'=c // d"#], &[JAAS[0].1]])
}

fn values(input: &[u8]) {
    let text = &String::from_utf8_lossy(input);
    let _ = (parse_duration(text), parse_voter(text), parse_assignment(text), validate_name("topic", text));
    let _ = (text.parse::<StartFrom>(), text.parse::<ShareReset>(), file_of_url(text), suggest(text));
    for address in parse_address_list(text).unwrap_or_default() {
        assert_eq!(address.to_string().parse::<Address>().ok(), Some(address));
    }
    if let Some(id) = Uuid::parse(text) {
        assert_eq!(id.to_string(), *text);
    }
}

fn value_seeds() -> Vec<Vec<u8>> {
    ["1h30m", "SSL://a:1,[::1%2]:2", "1@a:1", "2026-01-02T03:04:05Z", "file:///a"].map(Vec::from).into()
}
