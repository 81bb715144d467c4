//! References to secrets, which stay references. Kafka lets a file choose the names of their providers.

use std::collections::BTreeSet;

use super::flow::{Flow, class_name};
use super::mirror::Mirror;

pub fn translate(flow: &Flow, mirror: &mut Mirror) {
    let (mut foreign, mut keys) = (BTreeSet::new(), BTreeSet::new());
    for (key, value) in &mut mirror.properties {
        let mut parts = value.split("${");
        let mut renamed = parts.next().unwrap_or_default().to_owned();
        for part in parts {
            let Some((name, rest)) = split_provider(part) else {
                renamed.extend(["${", part]);
                continue;
            };
            let own = own_provider(flow, name);
            if own.is_none() {
                foreign.insert(name.to_owned());
                keys.insert(key.clone());
            }
            renamed.extend(["${", own.unwrap_or(name), ":", rest]);
        }
        *value = renamed;
    }
    if foreign.is_empty() {
        flow.take("config.providers");
        return;
    }
    // Declared, they make `mirror create` refuse the file, and not send a placeholder as a password.
    mirror.set("config.providers", &Vec::from_iter(foreign).join(","));
    mirror.problems.extend(keys.iter().map(|key| {
        format!("{key}: Odraz lacks the provider of its placeholder; write ${{env:NAME}}, ${{file:PATH:KEY}} or the value")
    }));
}

/// For the text after a `${`.
fn split_provider(part: &str) -> Option<(&str, &str)> {
    let is_name =
        |name: &str| !name.is_empty() && name.chars().all(|it| it.is_alphanumeric() || "._-".contains(it));
    part.split_once(':').filter(|(name, rest)| is_name(name) && rest.contains('}'))
}

fn own_provider(flow: &Flow, name: &str) -> Option<&'static str> {
    let name = name.to_ascii_lowercase();
    // A connector's providers are declared by its worker, in a file that is not at hand.
    let Some(class) = flow.get(&format!("config.providers.{name}.class")) else {
        return ["env", "file"].into_iter().find(|own| *own == name);
    };
    let own = match class_name(&class.value) {
        "FileConfigProvider" => "file",
        "EnvVarConfigProvider" => "env",
        _ => return None,
    };
    class.carry();
    Some(own)
}
