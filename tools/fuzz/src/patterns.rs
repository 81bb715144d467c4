//! The settings that compile regular expressions. They are so much slower that they would starve the others.

use odraz_settings::*;
use odraz_wire::acl::Acl;

use crate::input::{Part, first_fields, run_part, seeds_of, texts};
use crate::settings::{lines_of, with_properties};

const PARTS: &[Part] = &[
    (patterns, || texts(&[&[r"orders-\d{1,3},a.b,[^],]+|(x,y)\w*", "orders-1"]])),
    (acl_rules, || texts(&[&["TOPIC;orders.*;READ;ALLOW;User:a;.*||GROUP;g", "orders"]])),
    (principal_rules, || texts(&[&[r"RULE:^CN=([^,]+),OU=(.*)$/$1@${2}\//L,DEFAULT", "CN=a,OU=b"]])),
    (|input| with_properties(input, mirror), mirror_seeds),
];

pub fn run(input: &[u8]) {
    run_part(PARTS, input);
}

pub fn seeds() -> Vec<Vec<u8>> {
    seeds_of(PARTS)
}

/// A text to parse, and a name to try it on.
fn text_and_name(input: &[u8]) -> [String; 2] {
    first_fields(input).map(|field| String::from_utf8_lossy(field).into_owned())
}

fn patterns(input: &[u8]) {
    let [text, name] = text_and_name(input);
    if let Ok(patterns) = Patterns::parse(&text) {
        patterns.matches(&name);
        // This is how a mirror stores them.
        assert!(
            split_list(&patterns.to_string()).eq(patterns.items()),
            "{patterns:?} reads back differently"
        );
    }
}

fn acl_rules(input: &[u8]) {
    let [text, name] = text_and_name(input);
    if let Ok(rules) = text.parse::<AclRules>() {
        rules.matches(&Acl { resource_name: name.clone(), host: name, ..Default::default() });
    }
}

fn principal_rules(input: &[u8]) {
    let [text, subject] = text_and_name(input);
    if let Ok(rules) = text.parse::<PrincipalRules>() {
        rules.user(&subject);
    }
}

fn mirror(properties: &Properties) {
    let _ = (describe_mirror(properties), parts::join_long_values(properties));
    let (given, stored) = (MirrorSettings::parse(properties), MirrorSettings::parse_stored(properties));
    assert!(given.is_err() || stored.is_ok(), "a mirror that was accepted cannot be loaded");
}

fn mirror_seeds() -> Vec<Vec<u8>> {
    let seed = |line| format!("bootstrap.servers=source.invalid:9092\n{line}").into_bytes();
    lines_of(MIRROR_KEYS).map(seed).collect()
}
