use std::collections::BTreeSet;

use super::*;
use crate::mirrors;

/// From `ALLOW User:a READ orders* 10.0.0.1`. The host may be left out.
fn acl(text: &str) -> Acl {
    let words: Vec<&str> = text.split(' ').collect();
    let prefix = words[3].strip_suffix('*').filter(|prefix| !prefix.is_empty());
    Acl {
        resource_type: ResourceType::TOPIC,
        resource_name: prefix.unwrap_or(words[3]).to_owned(),
        pattern_type: if prefix.is_some() { PatternType::PREFIXED } else { PatternType::LITERAL },
        principal: words[1].to_owned(),
        host: words.get(4).unwrap_or(&"*").to_string(),
        operation: words[2].parse().unwrap(),
        permission: words[0].parse().unwrap(),
    }
}

fn set(texts: &[&str]) -> Acls {
    let mut draft = Draft::new(&Image::default());
    texts.iter().for_each(|text| create(&mut draft, &acl(text)).unwrap());
    draft.image().acls.clone()
}

fn alice(address: &str) -> Requester<'static> {
    Requester { principal: "User:a", address: address.parse().unwrap(), is_allowed_by_default: false }
}

fn may(texts: &[&str], operation: Operation, topic: &str) -> bool {
    set(texts).allows(alice("10.0.0.1"), operation, ResourceType::TOPIC, topic)
}

#[test]
fn a_denial_wins_and_implies_nothing() {
    let acls = ["ALLOW User:* ALL *", "DENY User:a READ orders*"];
    assert!(!may(&acls, Operation::READ, "orders-eu"));
    assert!(may(&acls, Operation::DESCRIBE, "orders-eu") && may(&acls, Operation::READ, "order"));
    assert!(may(&["ALLOW User:a WRITE t"], Operation::DESCRIBE, "t"));
    assert!(!may(&["ALLOW User:a CREATE t"], Operation::DESCRIBE, "t"));
    assert!(may(&["ALLOW User:a ALTER_CONFIGS t"], Operation::DESCRIBE_CONFIGS, "t"));
}

#[test]
fn the_default_holds_only_where_no_acl_of_anyone_applies() {
    let who = Requester { is_allowed_by_default: true, ..alice("::1") };
    let acls = set(&["DENY User:b WRITE or*"]);
    assert!(!acls.allows(who, Operation::READ, ResourceType::TOPIC, "orders"));
    assert!(acls.allows(who, Operation::READ, ResourceType::TOPIC, "other"));
    assert!(acls.allows(who, Operation::READ, ResourceType::GROUP, "orders"));
}

#[test]
fn every_prefix_of_a_name_is_found_among_its_neighbours() {
    let letters = ["", "a", "b", "é", "è"];
    let words =
        letters.iter().flat_map(|a| letters.iter().flat_map(move |b| letters.map(|c| [a, b, c].concat())));
    let words = Vec::from_iter(words.filter(|word| !word.is_empty()).collect::<BTreeSet<_>>());
    for step in 1..8 {
        let prefixes: Vec<_> = words.iter().step_by(step).collect();
        let texts: Vec<_> = prefixes.iter().map(|prefix| format!("ALLOW User:a READ {prefix}*")).collect();
        let acls = set(&texts.iter().map(String::as_str).collect::<Vec<_>>());
        for name in &words {
            let expected = prefixes.iter().filter(|prefix| name.starts_with(**prefix)).count();
            assert_eq!(acls.prefixed(ResourceType::TOPIC, name).count(), expected, "{name}, step {step}");
        }
    }
}

#[test]
fn hosts_are_addresses_or_ranges() {
    for (host, address, expected) in [
        ("10.0.0.1", "10.0.0.1", true),
        ("10.0.0.1", "::ffff:10.0.0.1", true),
        ("10.0.0.1", "10.0.0.2", false),
        ("10.0.0.0/30", "10.0.0.3", true),
        ("10.0.0.0/30", "10.0.0.4", false),
        ("0.0.0.0/0", "::1", false),
        ("2001:db8::/32", "2001:db8::7", true),
        ("0:0:0:0:0:0:0:1", "::1", true),
        ("::1", "::1", false),
        ("localhost", "127.0.0.1", false),
    ] {
        assert_eq!(hosts::matches(host, address.parse().unwrap()), expected, "{host} and {address}");
    }
    assert!(!hosts::is_valid("10.0.0.0/33") && !hosts::is_valid("a/8"));
}

#[test]
fn writing_anywhere_needs_a_grant_that_no_denial_covers() {
    let somewhere = |texts| set(texts).allows_on_some(alice("::1"), Operation::WRITE, ResourceType::TOPIC);
    assert!(somewhere(&["ALLOW User:a WRITE orders*", "DENY User:a ALL orders"]));
    assert!(somewhere(&["ALLOW User:a WRITE *", "DENY User:a ALL h*"]));
    assert!(!somewhere(&["ALLOW User:a WRITE orders", "DENY User:* WRITE o*"]));
    assert!(!somewhere(&["ALLOW User:a WRITE orders", "DENY User:a WRITE *"]));
    assert!(!somewhere(&["ALLOW User:a READ orders"]));
}

#[test]
fn an_acl_lasts_while_anyone_wants_it_and_survives_a_snapshot() {
    let mut draft = Draft::new(&Image::default());
    let configs = [("bootstrap.servers".to_owned(), "source:9092".to_owned())].into();
    let follow = |draft: &mut Draft, mirror: &str, texts: &[&str]| {
        mirrors::create(draft, mirror, &configs).unwrap();
        let changes = differences(
            draft.image(),
            mirror,
            &texts.iter().map(|text| (acl(text), vec![mirror.to_owned()])).collect(),
        );
        sync(draft, mirror, &changes).unwrap();
        changes
    };
    let [shared, own, denial] = ["ALLOW User:a READ t", "ALLOW User:b READ t", "DENY User:c READ t"];
    create(&mut draft, &acl(own)).unwrap();
    assert_eq!(
        follow(&mut draft, "one", &[shared, own, denial])[0],
        (acl(denial), Some(vec!["one".to_owned()]))
    );
    follow(&mut draft, "two", &[shared]);
    assert_eq!(follow(&mut draft, "one", &[])[2], (acl(denial), None));
    let left = |image: &Image| image.acls.iter().map(|record| record.acl.clone()).collect::<Vec<_>>();
    assert_eq!(left(draft.image()), [acl(shared), acl(own)]);

    crate::failover::delete_mirror(&mut draft, "two").unwrap();
    assert!(follow(&mut draft, "two", &[]).is_empty());
    let mut restored = Image::default();
    restored.replay(1, &draft.image().snapshot()).unwrap();
    assert_eq!(left(&restored), [acl(shared), acl(own)]);
    assert!(restored.acls.iter().all(|record| record.is_own() && record.claims.is_empty()));

    // After a drill, only the source that it came from can revoke it again.
    for (mirror, expected) in [("one", 2), ("two", 1)] {
        follow(&mut draft, mirror, &[shared]);
        follow(&mut draft, mirror, &[]);
        assert_eq!(draft.image().acls.len(), expected);
    }
}

#[test]
fn an_acl_is_not_taken_back_from_a_cluster_that_has_it_from_here() {
    let claim = |ids: &[&str]| Claim {
        cluster_ids: ids.iter().map(|id| id.to_string()).collect(),
        ..Default::default()
    };
    let mut record = AclRecord { claims: vec![claim(&["b", "here"])], ..Default::default() };
    assert_eq!(route(&record, "a", "here"), None);
    record.claims.push(claim(&["c", "d"]));
    assert_eq!(route(&record, "a", "here").unwrap(), ["a", "c", "d"]);
    record.is_local = true;
    assert_eq!(route(&record, "a", "here").unwrap(), ["a"]);
}
