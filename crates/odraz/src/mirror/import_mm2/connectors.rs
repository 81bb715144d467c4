//! The flows of connectors that run in Kafka Connect.

use super::flow::{Flow, class_name};
use super::input::Document;
use super::reasons;
use crate::failure::Failure;

const SOURCE: &str = "MirrorSourceConnector";
const CHECKPOINT: &str = "MirrorCheckpointConnector";
const HEARTBEAT: &str = "MirrorHeartbeatConnector";
/// The beginnings of the keys that only the checkpoint connector acts on.
const GROUP_KEYS: [&str; 4] = ["groups", "group.filter.", "sync.group.offsets.", "emit.checkpoints."];

/// One for each source connector, with the groups of the checkpoint connector between the same clusters.
pub fn flows(documents: &[Document]) -> Result<Vec<Flow<'_>>, Failure> {
    let connectors: Vec<&Document> = documents.iter().filter(|document| !document.is_dedicated()).collect();
    let mut running = Vec::new();
    for connector in &connectors {
        let is_enabled = connector.by_key.get("enabled").map(|it| it.as_flag()).transpose()? != Some(false);
        let why = match class_of(connector) {
            _ if !is_enabled => reasons::DISABLED,
            SOURCE => reasons::UNKNOWN,
            CHECKPOINT => reasons::LONE_CHECKPOINTS,
            HEARTBEAT => reasons::HEARTBEATS,
            _ => reasons::OTHER_CONNECTOR,
        };
        connector.settings().for_each(|setting| setting.unless_read(why));
        running.extend(is_enabled.then_some(*connector));
    }
    let of_class = |class| running.iter().copied().filter(move |connector| class_of(connector) == class);
    let mut flows = Vec::new();
    for connector in of_class(SOURCE) {
        let mut flow = Flow::between("source", "target");
        connector.by_key.iter().for_each(|(key, setting)| flow.set(key, setting));
        let checkpoints: Vec<_> =
            of_class(CHECKPOINT).filter(|other| aliases(other) == aliases(connector)).collect();
        if let Some(other) =
            checkpoints.iter().find(|other| !group_settings(other).eq(group_settings(checkpoints[0])))
        {
            return Err(other.fault(
                "two checkpoint connectors between the same clusters treat groups differently, and a mirror has one \
                 list of groups; import with one of them, then add the other's to groups.include",
            ));
        }
        checkpoints.into_iter().for_each(|checkpoints| add_groups(&mut flow, checkpoints));
        flow.take("connector.class");
        flow.take("enabled");
        flows.push(flow);
    }
    match connectors.first() {
        Some(first) if flows.is_empty() && connectors.len() == documents.len() => Err(first.fault(
            "there is no enabled MirrorSourceConnector, which is the one that copies topics; name its file too",
        )),
        _ => Ok(flows),
    }
}

fn value<'a>(connector: &'a Document, key: &str) -> Option<&'a str> {
    connector.by_key.get(key).map(|setting| setting.value.as_str())
}

/// Connect also takes a class's name without its package, and without the word Connector.
fn class_of(connector: &Document) -> &str {
    let name = value(connector, "connector.class").map_or(SOURCE, class_name);
    let is_named = |class: &&str| {
        [*class, class.trim_end_matches("Connector")].iter().any(|it| it.eq_ignore_ascii_case(name))
    };
    [SOURCE, CHECKPOINT, HEARTBEAT].into_iter().find(is_named).unwrap_or(name)
}

fn aliases(connector: &Document) -> [&str; 2] {
    ["source", "target"].map(|side| value(connector, &format!("{side}.cluster.alias")).unwrap_or(side))
}

fn is_group_key(key: &str) -> bool {
    GROUP_KEYS.iter().any(|start| key.starts_with(start))
}

fn group_settings(connector: &Document) -> impl Iterator<Item = (&String, &String)> {
    connector.by_key.iter().filter(|(key, _)| is_group_key(key)).map(|(key, setting)| (key, &setting.value))
}

fn add_groups<'a>(flow: &mut Flow<'a>, checkpoints: &'a Document) {
    for (key, setting) in &checkpoints.by_key {
        let repeats = flow.get(key).is_some_and(|own| own.value == setting.value);
        if repeats || ["connector.class", "enabled"].contains(&key.as_str()) {
            setting.carry();
        } else if is_group_key(key) {
            flow.set(key, setting);
        } else {
            setting.leave(match reasons::of(key) {
                reasons::UNKNOWN | reasons::CLIENT | reasons::NOT_PASSED_ON => reasons::ONE_CONNECTOR,
                why => why,
            });
        }
    }
}
