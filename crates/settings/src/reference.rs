//! The key tables as Markdown.

use crate::{CLIENT_KEYS, GROUP_CONFIG_KEYS, KeyDef, MIRROR_KEYS, NODE_KEYS, TOPIC_KEYS};

/// The tables of `docs/configuration.md`.
pub fn reference_tables() -> String {
    let is_topic_default =
        |def: &&KeyDef| TOPIC_KEYS.iter().any(|topic| topic.broker_keys.contains(&def.name));
    [
        table("Node keys", NODE_KEYS.iter().filter(|def| !is_topic_default(def))),
        table("Connection keys", CLIENT_KEYS.iter()),
        table("Mirror keys", MIRROR_KEYS.iter()),
        table("Topic keys", TOPIC_KEYS.iter()),
        table("Group keys", GROUP_CONFIG_KEYS.iter()),
    ]
    .join("\n")
}

fn table<'a>(title: &str, defs: impl Iterator<Item = &'a KeyDef>) -> String {
    let rows: String = defs.map(row).collect();
    format!("## {title}\n\n| Key | Values | Default | Meaning |\n| --- | --- | --- | --- |\n{rows}")
}

fn row(def: &KeyDef) -> String {
    let mut values = format!("{:?}", def.kind).to_lowercase();
    let range = def.validator.describe();
    if !range.is_empty() {
        values = format!("{values}: {range}");
    }
    let default = match def.default {
        None => "none".to_owned(),
        Some("") => "empty".to_owned(),
        Some(value) => format!("`{}`", value.replace(',', "`, `")),
    };
    let inherited = match def.broker_keys {
        [] => String::new(),
        keys => format!(" Node key: `{}`.", keys.join("`, else `")),
    };
    format!("| `{}` | {values} | {default} | {}{inherited} |\n", def.name, def.doc)
}
