//! Who may do what on a node, and what a mirror may use of it.

use std::path::PathBuf;

use crate::Kind::{Boolean, List, String as Text};
use crate::Validator::Any;
use crate::error::quoted;
use crate::key::{key, optional};
use crate::values::Values;
use crate::{ClientSettings, KeyDef, SettingsError};

const AUTHORIZER: &str = "authorizer.class.name";
const STANDARD_AUTHORIZER: &str = "org.apache.kafka.metadata.authorizer.StandardAuthorizer";
/// The names under which Kafka's releases have had an authorizer of this meaning.
const AUTHORIZER_CLASSES: [&str; 4] = [
    STANDARD_AUTHORIZER,
    "StandardAuthorizer",
    "kafka.security.authorizer.AclAuthorizer",
    "kafka.security.auth.SimpleAclAuthorizer",
];

#[rustfmt::skip]
pub(super) static ACCESS_KEYS: &[KeyDef] = &[
    optional(AUTHORIZER, Text, Any, "`org.apache.kafka.metadata.authorizer.StandardAuthorizer` turns the checking of ACLs on."),
    optional("super.users", Text, Any, "Principals that may do everything, as `User:admin;User:node`. List those of the nodes."),
    key("allow.everyone.if.no.acl.found", Boolean, "false", Any, "Whether a resource without any ACL is open to all."),
    optional("mirror.allowed.paths", List, Any, "The files and folders of this node that a mirror's settings may name. By default none."),
    key("mirror.allow.node.identity", Boolean, "false", Any, "Whether a mirror may log in with this node's own AWS credentials or Kerberos tickets."),
];

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct AccessSettings {
    pub has_authorizer: bool,
    pub super_users: Vec<String>,
    pub allows_everyone_without_acl: bool,
    pub mirror_paths: Vec<PathBuf>,
    pub mirrors_may_use_node_identity: bool,
    /// The name and connection of `serve --mirror`. The operator wrote it, so it needs neither permission.
    pub startup_mirror: Option<(String, ClientSettings)>,
}

impl AccessSettings {
    pub(super) fn parse(values: &Values, has_peers: bool) -> Result<Self, SettingsError> {
        let class = values.text(AUTHORIZER);
        let has_authorizer = !class.is_empty();
        if has_authorizer && !AUTHORIZER_CLASSES.iter().any(|known| known.eq_ignore_ascii_case(class)) {
            let problem = format!("{} cannot run here; write {STANDARD_AUTHORIZER}", quoted(class));
            return Err(SettingsError::unsupported(AUTHORIZER, problem));
        }
        let is_true = |key| values.text(key).eq_ignore_ascii_case("true");
        let allows_everyone_without_acl = is_true("allow.everyone.if.no.acl.found");
        let super_users = super_users(values.text("super.users"))?;
        // Either setting says that its writer believes access to be checked.
        let forbids = values.is_set("allow.everyone.if.no.acl.found") && !allows_everyone_without_acl;
        if !has_authorizer && (forbids || !super_users.is_empty()) {
            let key = if forbids { "allow.everyone.if.no.acl.found" } else { "super.users" };
            let problem =
                format!("everyone may do everything until you set {AUTHORIZER}={STANDARD_AUTHORIZER}");
            return Err(SettingsError::unsupported(key, problem));
        }
        // The ACLs are in the metadata, which the nodes can read only once they have reached each other.
        if has_authorizer && has_peers && super_users.is_empty() {
            let problem = "with an authorizer the nodes must be listed here, or they refuse each other; \
                 write the principal that they log in with, as in User:node";
            return Err(SettingsError::invalid("super.users", problem));
        }
        Ok(Self {
            has_authorizer,
            super_users,
            allows_everyone_without_acl,
            mirror_paths: super::folders(values, "mirror.allowed.paths")?,
            mirrors_may_use_node_identity: is_true("mirror.allow.node.identity"),
            startup_mirror: None,
        })
    }
}

fn super_users(list: &str) -> Result<Vec<String>, SettingsError> {
    let principal = |item: &str| match item.split_once(':') {
        // A comma belongs to the name in a certificate, so it cannot part two principals.
        Some((kind, name)) if kind.trim().eq_ignore_ascii_case("User") && !name.contains("User:") => {
            Ok(format!("User:{}", name.trim()))
        }
        _ => Err(SettingsError::invalid(
            "super.users",
            format!("{} is no principal; write User:NAME, with ; between two", quoted(item)),
        )),
    };
    list.split(';').map(str::trim).filter(|item| !item.is_empty()).map(principal).collect()
}
