//! Clusters with an authorizer. On their plaintext listener, where tests set things up, everyone is a super user.

use std::collections::BTreeSet;
use std::path::PathBuf;

use odraz_testkit::secured::jaas;
use odraz_wire::acl::*;
use odraz_wire::messages::create_acls::{AclCreation, CreateAclsRequest};
use odraz_wire::messages::delete_acls::{DeleteAclsFilter, DeleteAclsRequest};
use odraz_wire::messages::describe_acls::DescribeAclsRequest;

pub use crate::support::*;

pub const LISTENER: &str = "SASL_PLAINTEXT";
pub const AUTHORIZER: &str = "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer";

pub fn password(user: &str) -> String {
    format!("{user}-password")
}

pub fn settings(users: &[impl AsRef<str>]) -> Vec<String> {
    let passwords: Vec<_> = users.iter().map(|user| (user.as_ref(), password(user.as_ref()))).collect();
    let users: Vec<_> = passwords.iter().map(|(user, password)| (*user, password.as_str())).collect();
    [plain_settings(LISTENER, &users), vec![AUTHORIZER.to_owned(), "super.users=User:ANONYMOUS".to_owned()]]
        .concat()
}

pub fn guarded_kafka(release: Release, users: &[impl AsRef<str>], more: &[&str]) -> KafkaCluster {
    guarded_kafka_builder(release, users, more).start()
}

pub fn guarded_kafka_builder(release: Release, users: &[impl AsRef<str>], more: &[&str]) -> KafkaBuilder {
    let authorizer = match release {
        Release::V2_1 => "authorizer.class.name=kafka.security.auth.SimpleAclAuthorizer",
        Release::V2_8 => "authorizer.class.name=kafka.security.authorizer.AclAuthorizer",
        _ => AUTHORIZER,
    };
    let settings = settings(users);
    let all = settings.iter().map(String::as_str).chain([authorizer]).chain(more.iter().copied());
    let builder = KafkaCluster::builder(release).listener(LISTENER, LISTENER);
    all.filter_map(|setting| setting.split_once('='))
        .fold(builder, |builder, (key, value)| builder.property(key, value))
}

pub fn guarded_node(users: &[impl AsRef<str>], more: &[&str]) -> OdrazNode {
    let all = [settings(users), more.iter().map(|setting| setting.to_string()).collect()].concat();
    OdrazNode::start_with_listeners(ODRAZ, &[LISTENER], &all)
}

/// A client's properties.
pub fn login(user: &str) -> [(&'static str, String); 3] {
    [
        ("security.protocol", LISTENER.to_owned()),
        ("sasl.mechanism", "PLAIN".to_owned()),
        ("sasl.jaas.config", jaas("PLAIN", user, &password(user))),
    ]
}

pub fn login_file(dir: &std::path::Path, user: &str) -> PathBuf {
    let path = dir.join(format!("{user}.properties"));
    std::fs::write(&path, login(user).map(|(key, value)| format!("{key}={value}\n")).concat()).unwrap();
    path
}

/// Runs `mirror create` for a source that this user logs in to.
pub fn create_mirror_as(node: &OdrazNode, source: &str, user: &str, topics: &str, more: &[&str]) -> Output {
    let login = login(user).map(|(key, value)| format!("{key}={value}"));
    let quick = ["sync.acls.interval.ms=200", "sync.groups.interval.ms=200"];
    let settings: Vec<&str> =
        login.iter().map(String::as_str).chain(quick).chain(more.iter().copied()).collect();
    create_mirror(node, MIRROR, source, topics, &settings)
}

/// From `ALLOW alice READ Topic:orders*`, with a host after it or not. The user `*` is everyone.
pub fn acl(text: &str) -> Acl {
    let words: Vec<&str> = text.split(' ').collect();
    let (kind, name) = words[3].split_once(':').unwrap_or((words[3], CLUSTER_NAME));
    let prefix = name.strip_suffix('*').filter(|prefix| !prefix.is_empty());
    Acl {
        resource_type: kind.parse().unwrap(),
        resource_name: prefix.unwrap_or(name).to_owned(),
        pattern_type: if prefix.is_some() { PatternType::PREFIXED } else { PatternType::LITERAL },
        principal: format!("User:{}", words[1]),
        host: words.get(4).unwrap_or(&"*").to_string(),
        operation: words[2].parse().unwrap(),
        permission: words[0].parse().unwrap(),
    }
}

pub fn acls(texts: &[impl AsRef<str>]) -> BTreeSet<Acl> {
    texts.iter().map(|text| acl(text.as_ref())).collect()
}

pub fn any_acl() -> DescribeAclsRequest {
    DescribeAclsRequest {
        resource_type_filter: 1,
        pattern_type_filter: 1,
        operation: 1,
        permission_type: 1,
        ..Default::default()
    }
}

/// What Kafka's tools would list.
pub fn listed(bootstrap: &str) -> BTreeSet<Acl> {
    let response = RawConnection::connect(bootstrap).call(&any_acl(), 1);
    assert_eq!(response.error_code, ErrorCode::NONE);
    let mut all = BTreeSet::new();
    for resource in response.resources {
        all.extend(resource.acls.into_iter().map(|entry| Acl {
            resource_type: ResourceType(resource.resource_type),
            resource_name: resource.resource_name.clone(),
            pattern_type: PatternType(resource.pattern_type),
            principal: entry.principal,
            host: entry.host,
            operation: Operation(entry.operation),
            permission: Permission(entry.permission_type),
        }));
    }
    all
}

/// Returns once the ACLs are in force.
#[track_caller]
pub fn grant(bootstrap: &str, texts: &[impl AsRef<str>]) {
    let request = CreateAclsRequest { creations: acls(texts).into_iter().map(AclCreation::from).collect() };
    for result in RawConnection::connect(bootstrap).call(&request, 1).results {
        assert_eq!(result.error_code, ErrorCode::NONE, "{:?}", result.error_message);
    }
    wait_until("the new ACLs", || listed(bootstrap).is_superset(&acls(texts)).then_some(()));
}

#[track_caller]
pub fn revoke(bootstrap: &str, texts: &[impl AsRef<str>]) {
    let request =
        DeleteAclsRequest { filters: acls(texts).into_iter().map(DeleteAclsFilter::from).collect() };
    for result in RawConnection::connect(bootstrap).call(&request, 1).filter_results {
        assert_eq!((result.error_code, result.matching_acls.len()), (ErrorCode::NONE, 1));
    }
    wait_until("the end of the ACLs", || listed(bootstrap).is_disjoint(&acls(texts)).then_some(()));
}

/// The rights that the manual lists for a source's principal.
pub fn mirror_rights(user: &str) -> Vec<String> {
    ["READ Topic:*", "DESCRIBE_CONFIGS Topic:*", "DESCRIBE Group:*", "DESCRIBE Cluster"]
        .map(|right| format!("ALLOW {user} {right}"))
        .into()
}

/// Waits until `mirror describe` says all of this.
#[track_caller]
pub fn assert_status_comes_to_mention(node: &OdrazNode, phrases: &[&str]) {
    assert_becomes(None, || {
        let output = node.cli(&["mirror", "describe"]);
        let text = output.stdout + &output.stderr;
        phrases.iter().any(|phrase| !text.contains(phrase)).then_some(text)
    });
}
