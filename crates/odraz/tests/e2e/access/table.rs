//! Every API goes to Kafka 4.4 and to Odraz from principals with each right and without it. The answers must agree.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;
use std::ops::RangeInclusive;

use odraz_wire::messages::ApiVersionsRequest;
use odraz_wire::{Request, Uuid};

use super::support::*;
use super::{mirror_rights, rows};
use crate::differential::outline::{difference, outline};

const RIGHTS: [(&str, &[&str]); 4] = [
    (
        "Topic:*",
        &["READ", "WRITE", "CREATE", "DELETE", "ALTER", "DESCRIBE", "DESCRIBE_CONFIGS", "ALTER_CONFIGS"],
    ),
    ("Group:*", &["READ", "DELETE", "DESCRIBE", "DESCRIBE_CONFIGS", "ALTER_CONFIGS"]),
    ("TransactionalId:*", &["WRITE", "DESCRIBE"]),
    (
        "Cluster",
        &[
            "CREATE",
            "DELETE",
            "ALTER",
            "DESCRIBE",
            "CLUSTER_ACTION",
            "DESCRIBE_CONFIGS",
            "ALTER_CONFIGS",
            "IDEMPOTENT_WRITE",
        ],
    ),
];

/// Of what is allowed, these fields are compared. Of a denial, all are.
const TELLING_FIELDS: [&str; 10] = [
    "error_code",
    "operations",
    "name",
    "topic",
    "group_id",
    "key",
    "transactional_id",
    "user",
    "committed_offset",
    "topic_id",
];

/// One principal's connection to one of the clusters.
pub struct Caller {
    pub user: String,
    pub broker: i32,
    pub topic_ids: BTreeMap<String, Uuid>,
    connection: RawConnection,
    address: String,
    versions: BTreeMap<i16, RangeInclusive<i16>>,
    tries_every_version: bool,
    answers: Vec<(i16, String, Vec<String>)>,
}

impl Caller {
    /// Asks in the oldest and the newest version that both clusters serve.
    pub fn ask<R: Request<Response: Debug>>(&mut self, label: &str, request: &R) {
        self.ask_in(0..=i16::MAX, label, request);
    }

    pub fn ask_in<R: Request<Response: Debug>>(
        &mut self,
        wanted: RangeInclusive<i16>,
        label: &str,
        request: &R,
    ) {
        self.view(wanted, label, request, |_| {});
    }

    /// `trim` takes from the reply what two clusters cannot share.
    pub fn view<R: Request<Response: Debug>>(
        &mut self,
        wanted: RangeInclusive<i16>,
        label: &str,
        request: &R,
        trim: impl Fn(&mut R::Response),
    ) {
        let served = self.versions[&R::API.key].clone();
        let versions: Vec<i16> = served.filter(|version| wanted.contains(version)).collect();
        let is_tried = |version: &&i16| {
            self.tries_every_version || [versions.first(), versions.last()].contains(&Some(version))
        };
        for version in versions.iter().filter(is_tried).copied().collect::<Vec<_>>() {
            let mut reply = self.connection.try_call(request, version).ok();
            match &mut reply {
                Some(reply) => trim(reply),
                None => {
                    self.connection =
                        RawConnection::connect_as(&self.address, &self.user, &password(&self.user))
                }
            }
            self.answers.push((R::API.key, format!("{} v{version} {label}", R::API.name), essence(&reply)));
        }
    }

    pub fn id(&self, topic: &str) -> Uuid {
        self.topic_ids[topic]
    }
}

fn essence(reply: &impl Debug) -> Vec<String> {
    let is_telling = |field: &&str| {
        field.split_once('=').is_some_and(|(name, _)| TELLING_FIELDS.iter().any(|own| name.ends_with(own)))
    };
    let lines = outline(reply).into_iter().map(|line| match line.split_once('{') {
        Some((path, _)) if path.contains("configs=") => path.to_owned(),
        Some((path, fields)) if !line.contains("AUTHORIZATION") => {
            format!(
                "{path}{:?}",
                fields.trim_end_matches('}').split(' ').filter(is_telling).collect::<Vec<_>>()
            )
        }
        _ => line,
    });
    let mut lines: Vec<_> = lines.collect();
    lines.dedup();
    lines.sort();
    lines
}

/// Each principal with its ACLs: one without any, one with all, and for each right one with only that and one with
/// all but that.
fn principals() -> BTreeMap<String, Vec<String>> {
    let everything = |user: &str| RIGHTS.map(|(resource, _)| format!("ALLOW {user} ALL {resource}")).to_vec();
    let mut all = BTreeMap::from([("nobody".to_owned(), Vec::new()), ("all".to_owned(), everything("all"))]);
    for (resource, operations) in RIGHTS {
        for operation in operations {
            let right = format!("{}_{operation}", resource.trim_end_matches(":*")).to_lowercase();
            let (only, but) = (format!("only_{right}"), format!("but_{right}"));
            all.insert(only.clone(), vec![format!("ALLOW {only} {operation} {resource}")]);
            all.insert(
                but.clone(),
                [everything(&but), vec![format!("DENY {but} {operation} {resource}")]].concat(),
            );
        }
    }
    all
}

fn versions(bootstrap: &str) -> BTreeMap<i16, RangeInclusive<i16>> {
    let served = RawConnection::connect(bootstrap).call(&ApiVersionsRequest::default(), 0).api_keys;
    served.into_iter().map(|api| (api.api_key, api.min_version..=api.max_version)).collect()
}

#[test]
fn every_api_is_allowed_and_denied_as_on_kafka() {
    compare(|user| !user.starts_with("but_") || user.ends_with("_read") || user.ends_with("_write"), false);
}

#[test]
#[ignore = "full matrix"]
fn every_version_is_allowed_and_denied_as_on_kafka() {
    compare(|_| true, true);
}

fn compare(is_chosen: fn(&str) -> bool, tries_every_version: bool) {
    let mut principals = principals();
    principals.retain(|user, _| is_chosen(user));
    let users: Vec<&String> = principals.keys().collect();
    // The one member of each live group never sends a second heartbeat.
    let settings = [
        "auto.create.topics.enable=true",
        "group.consumer.session.timeout.ms=900000",
        "group.consumer.max.session.timeout.ms=900000",
    ];
    let kafka = guarded_kafka(Release::V4_4, &users, &settings);
    let broker = RawConnection::connect(&kafka.bootstrap()).metadata(&[]).unwrap().brokers[0].node_id;
    let node = guarded_node(&users, &[&format!("node.id={broker}"), settings[0], settings[1]]);
    let (ours, theirs) = (versions(&node.address(LISTENER)), versions(&kafka.bootstrap()));
    let common: BTreeMap<_, _> = (ours.iter())
        .filter_map(|(key, own)| {
            Some((*key, *own.start().max(theirs.get(key)?.start())..=*own.end().min(theirs[key].end())))
        })
        .collect();

    let answers_of = |(bootstrap, address): (String, String)| {
        let shut =
            ["Topic:shut*", "Group:shut*", "TransactionalId:shut*"].map(|name| format!("DENY * ALL {name}"));
        grant(&bootstrap, &principals.values().flatten().chain(&shut).collect::<Vec<_>>());
        let topic_ids = rows::prepare(&bootstrap, &users);
        let callers = users.iter().map(|&user| {
            let mut caller = Caller {
                user: user.clone(),
                broker,
                topic_ids: topic_ids.clone(),
                connection: RawConnection::connect_as(&address, user, &password(user)),
                address: address.clone(),
                versions: common.clone(),
                tries_every_version,
                answers: Vec::new(),
            };
            rows::ask_all(&mut caller);
            caller.answers
        });
        callers.collect::<Vec<_>>()
    };
    let [expected, actual] =
        [(kafka.bootstrap(), kafka.listener(LISTENER)), (node.bootstrap(), node.address(LISTENER))]
            .map(answers_of);

    let mut differences = BTreeMap::<String, Vec<&String>>::new();
    let (mut asked, mut outcomes) = (BTreeSet::new(), BTreeMap::<i16, BTreeSet<&Vec<String>>>::new());
    for ((user, expected), actual) in users.iter().zip(&expected).zip(&actual) {
        for ((key, label, expected), (_, _, actual)) in expected.iter().zip(actual) {
            asked.insert(*key);
            outcomes.entry(*key).or_default().insert(actual);
            if expected != actual {
                let report =
                    format!("{label}\n{}", difference(expected, actual)).replace(user.as_str(), "USER");
                differences.entry(report).or_default().push(user);
            }
        }
    }
    let report =
        differences.iter().map(|(text, users)| format!("{text}  for {} such as {}\n", users.len(), users[0]));
    assert!(differences.is_empty(), "\n{}", report.collect::<String>());

    let unmoved: Vec<_> = outcomes.iter().filter(|(_, seen)| seen.len() < 2).map(|(key, _)| *key).collect();
    assert_eq!(
        unmoved,
        rows::OPEN_TO_ALL,
        "no right changes the answers of these APIs, so their rows prove nothing"
    );
    asked.extend(mirror_rights::check_own_apis(&node, "nobody"));
    let missing: Vec<_> = ours.keys().filter(|key| !asked.contains(key)).collect();
    assert!(missing.is_empty(), "these APIs have no row: {missing:?}");
}
