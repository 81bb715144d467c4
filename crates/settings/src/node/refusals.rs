//! Settings that a node cannot honour and must not ignore.

use crate::spelling::{is_tls_or_sasl, normalised};
use crate::{Properties, SettingsError};

const ACCESS_CONTROL_KEYS: &[&str] = &[
    "allow.everyone.if.no.acl.found",
    "alter.config.policy.class.name",
    "authorizer.class.name",
    "create.topic.policy.class.name",
    "delegation.token.master.key",
    "delegation.token.secret.key",
    "principal.builder.class",
    "security.inter.broker.protocol",
    "security.providers",
    "super.users",
];

pub(super) fn refuse_security(properties: &Properties) -> Result<(), SettingsError> {
    for (key, value) in properties {
        let name = normalised(key);
        let is_security =
            is_tls_or_sasl(key) || ACCESS_CONTROL_KEYS.iter().any(|known| name.ends_with(known));
        let is_off = match (name.as_str(), value.trim().to_ascii_lowercase().as_str()) {
            (_, "") | ("security.inter.broker.protocol", "plaintext") => true,
            (name, value) => (name, value) == ("allow.everyone.if.no.acl.found", "true"),
        };
        if is_security && !is_off {
            return Err(SettingsError::unsupported(
                key,
                "TLS, SASL and access control are not supported yet; remove the setting to run without them",
            ));
        }
    }
    Ok(())
}
