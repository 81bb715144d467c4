mod common;

use std::time::Duration;

use common::{assert_refused, properties};
use odraz_settings::*;

#[test]
fn addresses_round_trip() {
    for text in ["localhost:9092", "10.0.0.1:0", "[::1]:9092", "[fe80::1%eth0]:1", "kafka_1:65535"] {
        assert_eq!(text.parse::<Address>().unwrap().to_string(), text);
    }
    let list = parse_address_list(" PLAINTEXT://a:1, b:2 [::1]:3,").unwrap();
    assert_eq!(list, [Address::new("a", 1), Address::new("b", 2), Address::new("::1", 3)]);
}

#[test]
fn a_bad_address_names_the_fix() {
    for (text, fix) in [
        ("kafka", "HOST:PORT"),
        ("::1:9092", "in brackets"),
        ("[::1]", "add the port"),
        ("a:65536", "up to 65535"),
        ("a:0", "port 0"),
        (":9092", "host name"),
        ("a:1;b:2", "with commas"),
        ("sasl_ssl://a:1", "security.protocol is PLAINTEXT"),
        ("me:hunter2@a:1", "only HOST:PORT"),
        (" , ", "no address"),
        ("a\u{1b}[2J:1", "a\\u{1b}[2J"),
    ] {
        assert_refused(parse_address_list(text), fix);
    }
}

#[test]
fn durations_need_a_unit() {
    for (text, ms) in
        [("90s", 90_000), ("5M", 300_000), ("1h30m", 5_400_000), ("2d", 172_800_000), ("7 ms", 7), ("0", 0)]
    {
        assert_eq!(parse_duration(text).unwrap(), Duration::from_millis(ms));
    }
    for text in ["90", "", "-5s", "soon", "99999999999999999999h"] {
        assert_refused(parse_duration(text), "a number and a unit");
    }
}

#[test]
fn patterns_match_whole_names_and_round_trip() {
    let patterns =
        Patterns::parse(r" orders , a|b, x{1,3},[],]y,[^],]z,[[:digit:],]q,(m,n),k\,,v\w{1,249},").unwrap();
    assert_eq!(patterns.items().len(), 9);
    for name in ["orders", "b", "xxx", ",y", "az", "7q", "m,n", "k,", "v_1"] {
        assert!(patterns.matches(name), "{name}");
    }
    for name in ["orders-eu", "my-orders", "ab", "xxxx", "orders\n", "vé", ""] {
        assert!(!patterns.matches(name), "{name}");
    }
    assert_eq!(Patterns::parse(&patterns.to_string()).unwrap(), patterns);
    assert_eq!(Patterns::from_list(patterns.items()).unwrap(), patterns);
    assert!(Patterns::parse(" ").unwrap().is_empty() && !Patterns::default().matches(""));
}

#[test]
fn a_bad_pattern_names_itself_and_the_fix() {
    for (text, fix) in [
        ("ok,*", "'*' is not a valid pattern: patterns are regular expressions, so write '.*'"),
        ("(?!tmp).*", "lookaround"),
        (r"\Qa.b\E", "backslash"),
        ("a)|(b", "unopened group"),
        ("\"a,b\"", "quotes"),
        ("orders # ours", "comment"),
        ("(a{1000}){1000}", "too complex"),
    ] {
        assert_refused(Patterns::parse(text), fix);
    }
}

#[test]
fn a_list_of_patterns_is_bounded() {
    let mut names: Vec<String> = (0..5_000).map(|n| format!("com.example.orders.{n}")).collect();
    assert!(Patterns::from_list(&names).unwrap().matches("com.example.orders.4999"));
    assert!(Patterns::from_list(&names).unwrap().matches("com_example_orders_7"));
    names.push("more".to_owned());
    assert_refused(Patterns::from_list(&names), "too large");
}

#[test]
fn names_follow_kafkas_rules() {
    assert_eq!(validate_name("topic", &"a._-9".repeat(50)[..249]), Ok(()));
    for name in ["", ".", "..", "a/b", "é", &"a".repeat(250)] {
        assert_refused(validate_name("mirror", name), "not a valid mirror name");
    }
}

#[test]
fn secrets_are_known_by_name() {
    for key in [
        "ssl.keystore.key",
        "SSL_KEY_PASSWORD",
        "listener.name.a.plain.sasl.jaas.config",
        "basic.auth.user.info",
    ] {
        assert!(is_secret(key), "{key}");
    }
    for def in NODE_KEYS.iter().chain(TOPIC_KEYS).chain(MIRROR_KEYS).chain(CLIENT_KEYS) {
        assert_eq!(is_secret(def.name), def.sensitive, "{}", def.name);
    }
}

#[test]
fn only_near_keys_are_suggested() {
    assert_eq!(suggest("BOOTSTRAP_SERVER"), Some("bootstrap.servers"));
    assert_eq!(suggest("retnetion.ms"), Some("retention.ms"));
    assert_eq!(suggest("confluent.license"), None);
    assert_refused(
        validate_topic_configs(&properties("log.retention.hours=1")),
        "did you mean 'retention.ms'",
    );
}
