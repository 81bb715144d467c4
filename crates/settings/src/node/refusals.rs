//! Settings that a node cannot honour and must not ignore.

use super::access::ACCESS_KEYS;
use crate::key::find;
use crate::spelling::normalised;
use crate::{Properties, SettingsError};

const NO_JAVA: &str = "Java classes cannot be loaded; remove the setting to run without it";
const NO_TOKENS: &str = "no delegation tokens are issued; remove the setting to run without them";
const NODE_WIDE: &str = "it counts only for the whole node, without a prefix and with dots between its words";

/// Each also behind a prefix.
const REFUSED: &[(&str, &str)] = &[
    ("allow.everyone.if.no.acl.found", NODE_WIDE),
    ("alter.config.policy.class.name", NO_JAVA),
    ("authorizer.class.name", NODE_WIDE),
    ("create.topic.policy.class.name", NO_JAVA),
    ("delegation.token.master.key", NO_TOKENS),
    ("delegation.token.secret.key", NO_TOKENS),
    ("principal.builder.class", NO_JAVA),
    ("security.inter.broker.protocol", NODE_WIDE),
    ("security.providers", NO_JAVA),
    ("super.users", NODE_WIDE),
];

pub(super) fn refuse_security(properties: &Properties) -> Result<(), SettingsError> {
    for (key, value) in properties {
        let (name, value) = (normalised(key), value.trim());
        let is_honoured = find(ACCESS_KEYS, key).is_some()
            || key == "security.inter.broker.protocol"
            || (key.ends_with("principal.builder.class") && value.ends_with(".DefaultKafkaPrincipalBuilder"));
        let refusal = REFUSED.iter().find(|(refused, _)| name.ends_with(refused));
        if let Some((_, problem)) = refusal.filter(|_| !is_honoured && !value.is_empty()) {
            return Err(SettingsError::unsupported(key, problem));
        }
    }
    Ok(())
}
