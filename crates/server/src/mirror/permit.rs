//! What a mirror's settings may use of this node: its files, and its identity.
//!
//! It is checked when settings arrive, for a prompt answer, and again before each use, because a link can be
//! bent later and each node has a list of its own.

use std::path::{Component, Path};

use odraz_settings::security::is_access_key;
use odraz_settings::{AccessSettings, ClientSettings, Properties};

pub fn check(access: &AccessSettings, mirror: &str, client: &ClientSettings) -> Result<(), String> {
    let is_operators_own = access.startup_mirror.as_ref().is_some_and(|(name, own)| {
        name == mirror && own.security == client.security && own.bootstrap == client.bootstrap
    });
    if is_operators_own {
        return Ok(());
    }
    // One message for every cause, so that it tells nothing about the node's files.
    if let Some((key, _)) = client.security.files().find(|(_, path)| !is_allowed(access, path)) {
        let inline =
            if key.starts_with("ssl.") { ", or let `odraz mirror` read the store and send it" } else { "" };
        return Err(format!(
            "{key}: a node reads only files under its mirror.allowed.paths, and this is not one; give the \
             absolute path of a file that each node's operator has allowed there{inline}"
        ));
    }
    match client.security.login.as_ref().and_then(|login| login.machine_identity()) {
        Some(identity) if !access.mirrors_may_use_node_identity => Err(format!(
            "this login would use {identity}; give the mirror credentials of its own, or set \
             mirror.allow.node.identity=true on each node"
        )),
        _ => Ok(()),
    }
}

/// Nothing outside the allowed places is even looked up, as the outcome would show which folders exist.
fn is_allowed(access: &AccessSettings, path: &Path) -> bool {
    let places: Vec<_> = (access.mirror_paths.iter())
        .filter_map(|place| Some((std::path::absolute(place).ok()?, place.canonicalize().ok()?)))
        .collect();
    path.components().all(|part| part != Component::ParentDir)
        && places.iter().any(|(given, real)| path.starts_with(given) || path.starts_with(real))
        && path
            .canonicalize()
            .is_ok_and(|path| path.is_file() && places.iter().any(|(_, real)| path.starts_with(real)))
}

/// A placeholder that came over the network stays text, and would only show later, as a wrong password.
pub fn refuse_placeholders(configs: &Properties) -> Result<(), String> {
    let has_placeholder =
        |value: &str| ["${env:", "${file:"].iter().any(|start| value.to_lowercase().contains(start));
    match configs.iter().find(|(key, value)| is_access_key(key) && has_placeholder(value)) {
        Some((key, _)) => Err(format!(
            "{}: a node does not resolve placeholders for a caller; send the value, or use `odraz mirror`, which \
             resolves them on your side",
            key.escape_debug()
        )),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_nodes_aws_credentials_need_the_operators_consent() {
        let client = |address: &str| {
            let keys = [
                ("bootstrap.servers", address),
                ("security.protocol", "SASL_SSL"),
                ("sasl.mechanism", "AWS_MSK_IAM"),
            ];
            ClientSettings::parse(&keys.map(|(key, value)| (key.to_owned(), value.to_owned())).into())
                .unwrap()
        };
        let mut access = AccessSettings::default();
        assert!(check(&access, "dr", &client("a:1")).unwrap_err().contains("AWS credentials"));

        access.startup_mirror = Some(("dr".into(), client("a:1")));
        assert_eq!(check(&access, "dr", &client("a:1")), Ok(()));
        assert!(
            check(&access, "dr", &client("b:1")).is_err() && check(&access, "other", &client("a:1")).is_err()
        );

        access.mirrors_may_use_node_identity = true;
        assert_eq!(check(&access, "other", &client("b:1")), Ok(()));
    }
}
