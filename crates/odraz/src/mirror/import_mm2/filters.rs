//! Which topics, groups, configs and ACLs a flow copies, and how often it looks.

use odraz_settings::split_list;

use super::flow::{Flow, class_name, list_items};
use super::input::Setting;
use super::mirror::Mirror;
use super::reasons;
use crate::failure::Failure;

const EVERYTHING: &str = ".*";
/// MirrorMaker 2's defaults, since Kafka 4.0.
const EXCLUDED_TOPICS: &str = r"mm2.*\.internal,.*\.replica,__.*";
const EXCLUDED_GROUPS: &str = "console-consumer-.*,connect-.*,__.*";

/// Each key in seconds, with the mirror's in milliseconds.
const INTERVALS: [(&str, &str); 4] = [
    ("refresh.topics.interval.seconds", "sync.topics.interval.ms"),
    ("sync.topic.configs.interval.seconds", "sync.configs.interval.ms"),
    ("sync.topic.acls.interval.seconds", "sync.acls.interval.ms"),
    ("sync.group.offsets.interval.seconds", "sync.groups.interval.ms"),
];

const DEFAULT_FILTERS: [(&str, &str); 3] = [
    ("topic.filter.class", "DefaultTopicFilter"),
    ("group.filter.class", "DefaultGroupFilter"),
    ("config.property.filter.class", "DefaultConfigPropertyFilter"),
];

pub fn translate(flow: &Flow, mirror: &mut Mirror) -> Result<(), Failure> {
    topics(flow, mirror)?;
    groups(flow, mirror)?;
    if let Some(setting) = list(flow, mirror, "config.properties.exclude", "config.properties.blacklist") {
        mirror.set("topic.properties.exclude", &patterns(setting.carry()));
    }
    match flow.take_flag("sync.topic.acls.enabled")? {
        Some(false) => mirror.set("acls.include", ""),
        _ => mirror.differs(
            "All ACLs are copied unchanged, so that applications can write after a failover. MirrorMaker 2 copies \
             only those of its topics, without the right to write. acls.include narrows them.",
        ),
    }
    for key in ["refresh.topics.enabled", "refresh.groups.enabled", "sync.topic.configs.enabled"] {
        if flow.flag(key)? == Some(true) {
            flow.take(key);
        }
    }
    for (key, class) in DEFAULT_FILTERS {
        match flow.get(key) {
            Some(setting) if class_name(&setting.value) == class => _ = setting.carry(),
            Some(_) => {
                mirror.differs(format!("The class in {key} does not run, so the mirror may copy more."))
            }
            None => {}
        }
    }
    intervals(flow, mirror)
}

fn topics(flow: &Flow, mirror: &mut Mirror) -> Result<(), Failure> {
    let include =
        patterns(list(flow, mirror, "topics", "topics.whitelist").map_or(EVERYTHING, Setting::carry));
    if include.is_empty() {
        mirror.differs("`topics` is empty, so nothing is copied until `odraz mirror start`.");
    }
    mirror.set("topics.include", &include);
    let given =
        list(flow, mirror, "topics.exclude", "topics.blacklist").map_or(EXCLUDED_TOPICS, Setting::carry);
    let given = patterns(given);
    let mut exclude: Vec<String> = split_list(&given).map(str::to_owned).collect();
    for pattern in left_out_by_policy(flow, mirror)? {
        if !exclude.contains(&pattern) {
            exclude.push(pattern);
        }
    }
    mirror.set("topics.exclude", &exclude.join(","));
    Ok(())
}

/// What MirrorMaker 2 never copies, whatever its filters say. Also tells of the renaming that a mirror does not do.
fn left_out_by_policy(flow: &Flow, mirror: &mut Mirror) -> Result<Vec<String>, Failure> {
    let separator = flow.get("replication.policy.separator").map_or(".", |setting| &setting.value);
    let is_used_inside =
        flow.take_flag("replication.policy.internal.topic.separator.enabled")? != Some(false);
    let (outer, inner) =
        (regex::escape(separator), regex::escape(if is_used_inside { separator } else { "." }));
    let mut patterns = vec![
        "__.*".to_owned(),
        r"\..*".to_owned(),
        format!("mm2.*{inner}internal"),
        format!(".*{inner}checkpoints{inner}internal"),
    ];
    let policy = flow.get("replication.policy.class");
    match policy.map_or("DefaultReplicationPolicy", |setting| class_name(&setting.value)) {
        "IdentityReplicationPolicy" => _ = (policy.map(Setting::carry), flow.take("replication.policy.separator")),
        "DefaultReplicationPolicy" => {
            let (source, target) = (flow.source(), flow.target());
            mirror.differences.insert(
                0,
                format!(
                    "Topics keep their names. MirrorMaker 2 calls the copy of orders {source}{separator}orders, so \
                     change the consumers that read such names. Topics that came from {target}, such as \
                     {target}{separator}orders, stay excluded."
                ),
            );
            patterns.push(format!("(.*{outer})?{}{outer}.+", regex::escape(target)));
        }
        _ => mirror.differences.insert(
            0,
            "Topics keep their names, whatever the class in replication.policy.class makes of them. Change the \
             consumers that read other names."
                .to_owned(),
        ),
    }
    Ok(patterns)
}

fn groups(flow: &Flow, mirror: &mut Mirror) -> Result<(), Failure> {
    let include =
        patterns(list(flow, mirror, "groups", "groups.whitelist").map_or(EVERYTHING, Setting::carry));
    let exclude =
        list(flow, mirror, "groups.exclude", "groups.blacklist").map_or(EXCLUDED_GROUPS, Setting::carry);
    mirror.set("groups.include", &include);
    mirror.set("groups.exclude", &patterns(exclude));
    match flow.take_flag("sync.group.offsets.enabled")? {
        Some(true) => {}
        Some(false) => {
            mirror.set("groups.include", "");
            mirror.differs(format!(
                "No group can resume after a failover: sync.group.offsets.enabled is false, and a mirror writes no \
                 checkpoints. To sync offsets, set groups.include={include}"
            ));
        }
        None => mirror.differs(
            "Group offsets are synced, which MirrorMaker 2 does only when told to. That replaces its checkpoints.",
        ),
    }
    Ok(())
}

fn intervals(flow: &Flow, mirror: &mut Mirror) -> Result<(), Failure> {
    for (key, own) in INTERVALS {
        let Some(setting) = flow.get(key) else { continue };
        match setting.value.parse::<i64>().map_err(|_| setting.invalid("a whole number of seconds"))? {
            ..=0 => setting.leave(reasons::ALWAYS_SYNCED),
            seconds => {
                setting.carry();
                mirror.set(own, &seconds.saturating_mul(1_000).to_string());
            }
        }
    }
    Ok(())
}

/// The list under its name, or else under its old one.
fn list<'a>(flow: &Flow<'a>, mirror: &mut Mirror, key: &str, old_key: &str) -> Option<&'a Setting> {
    let (current, old) = (flow.get(key), flow.get(old_key));
    match (current, old) {
        (Some(_), Some(old)) => old.leave(reasons::OVERRIDDEN),
        (None, Some(_)) => {
            let who = if old_key.ends_with("whitelist") { "MirrorMaker 2" } else { "Kafka 4.0 and later" };
            mirror.differs(format!("{old_key} is taken as {key}. It has no effect in {who}."));
        }
        (_, None) => {}
    }
    current.or(old)
}

/// MirrorMaker 2 reads every comma as "or", even one in brackets, where a mirror would not.
fn patterns(list: &str) -> String {
    let items = list_items(list);
    items.join(if split_list(list).count() == items.len() { "," } else { "|" })
}
