//! The flows of an mm2.properties, by the precedence of MirrorMaker 2's dedicated mode.

use std::collections::BTreeSet;

use odraz_settings::security::is_access_key;

use super::flow::{Flow, list_items};
use super::input::{Document, Setting};
use super::reasons;
use crate::failure::Failure;

const CLIENTS: [&str; 3] = ["consumer.", "producer.", "admin."];
const HEARTBEATS: &str = "emit.heartbeats.enabled";
/// Each pair of them is looked at.
const MAX_CLUSTERS: usize = 200;

pub fn flows(file: &Document) -> Result<Vec<Flow<'_>>, Failure> {
    let aliases = aliases(file)?;
    let mut flows = Vec::new();
    for source in &aliases {
        for target in aliases.iter().filter(|target| *target != source) {
            let prefix = format!("{source}->{target}.").to_ascii_lowercase();
            if is_enabled(file, &prefix)? {
                flows.push(flow(file, source, target, &prefix));
            }
        }
    }
    if flows.is_empty() {
        let example = if let [source, target, ..] = aliases[..] {
            format!("{source}->{target}")
        } else {
            "A->B".into()
        };
        return Err(file.fault(&format!(
            "no flow is enabled; that takes two aliases in `clusters`, and a line such as {example}.enabled=true"
        )));
    }
    let aliases: Vec<String> = aliases.iter().map(|alias| alias.to_ascii_lowercase()).collect();
    file.by_key.iter().for_each(|(key, setting)| setting.unless_read(why_unread(key, &aliases)));
    Ok(flows)
}

fn aliases(file: &Document) -> Result<Vec<&str>, Failure> {
    let listed = file.by_key.get("clusters").map(Setting::carry).unwrap_or_default();
    let aliases = BTreeSet::from_iter(list_items(listed));
    if listed.contains(['#', '"', '\'']) || aliases.len() > MAX_CLUSTERS {
        let advice =
            format!("`clusters` takes up to {MAX_CLUSTERS} aliases, without quotes or a comment, as in A, B");
        return Err(file.fault(&advice));
    }
    if BTreeSet::from_iter(aliases.iter().map(|alias| alias.to_ascii_lowercase())).len() < aliases.len() {
        return Err(file.fault("two aliases in `clusters` differ only in letter case; rename one"));
    }
    Ok(aliases.into_iter().collect())
}

fn is_enabled(file: &Document, prefix: &str) -> Result<bool, Failure> {
    let own = |key: &str| file.by_key.get(&format!("{prefix}{key}"));
    let flag = |key| own(key).or(file.by_key.get(key)).map(Setting::as_flag).transpose();
    // A flow that is only enabled at the top level runs in the worker that its heartbeats bring about.
    Ok(flag("enabled")? == Some(true) && (own("enabled").is_some() || flag(HEARTBEATS)? != Some(false)))
}

fn flow<'a>(file: &'a Document, source: &'a str, target: &'a str, prefix: &str) -> Flow<'a> {
    let under = |prefix: &str| -> Vec<(&str, &Setting)> {
        file.by_key.iter().filter_map(|(key, setting)| Some((key.strip_prefix(prefix)?, setting))).collect()
    };
    let (top, cluster) = (under(""), under(&format!("{}.", source.to_ascii_lowercase())));
    let mut flow = Flow::between(source, target);
    for (key, setting) in top.iter().filter(|(key, _)| reasons::reaches_connectors(key)) {
        flow.set(*key, setting);
    }
    // These go to the consumer as its own, so they win over a flow's `consumer.` and `source.cluster.` keys.
    for (key, setting) in top.iter().chain(&cluster).filter(|(key, _)| is_access_key(key)) {
        flow.set(format!("source.consumer.{key}"), setting);
    }
    for (key, setting) in cluster.iter().filter(|(key, _)| !is_access_key(key)) {
        let is_for_one_client = CLIENTS.iter().any(|client| key.starts_with(client));
        flow.set(format!("source.{}{key}", if is_for_one_client { "" } else { "cluster." }), setting);
    }
    under(prefix).into_iter().for_each(|(key, setting)| flow.set(key, setting));
    flow.take("enabled");
    flow
}

fn why_unread(key: &str, aliases: &[String]) -> &'static str {
    let has_alias = |text: &str| {
        aliases
            .iter()
            .any(|alias| text.strip_prefix(alias.as_str()).is_some_and(|rest| rest.starts_with('.')))
    };
    match key.split_once("->") {
        Some((source, rest)) if aliases.iter().any(|alias| alias == source) && has_alias(rest) => {
            reasons::DISABLED
        }
        Some(_) => reasons::NO_SUCH_CLUSTER,
        None if has_alias(key) => reasons::TARGET,
        None => match reasons::of(key) {
            reasons::UNKNOWN if key.ends_with(".bootstrap.servers") => reasons::NO_SUCH_CLUSTER,
            reasons::CLIENT | reasons::COMMITTED | reasons::RACK | reasons::NOT_PASSED_ON => {
                reasons::NEEDS_PREFIX
            }
            why => why,
        },
    }
}
