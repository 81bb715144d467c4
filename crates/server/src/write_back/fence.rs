//! Keeps other writers out of Kafka's topics while write-back gets in, and lets them in again afterwards.

use std::collections::BTreeSet;

use odraz_metadata::switchover::acl_fence::*;
use odraz_settings::MirrorSettings;
use odraz_settings::security::sasl::Login;
use odraz_wire::acl::*;
use odraz_wire::{ApiError, ErrorCode};

use super::setback::lacks_right;
use crate::switchover::acl_fence::{await_everywhere, create, delete, foreign_markers, list};
use crate::switchover::remote::Remote;

const LACKS_ALTER: &str =
    "the mirror's principal may not change Kafka's ACLs; grant it Alter on the cluster there";

/// Kafka's ACLs on topics, as far as the mirror may see and change them.
pub struct Acls {
    listed: Result<BTreeSet<Acl>, &'static str>,
    may_change: bool,
    cluster_id: String,
}

#[derive(Debug, Clone, Default)]
pub struct Change {
    /// Each is to be denied Write.
    principals: Vec<String>,
    lifts_general_denial: bool,
    /// Why the topic is left open to other writers.
    pub gap: Option<String>,
}

impl Acls {
    /// Changes nothing.
    pub async fn read(remote: &Remote, cluster_id: String) -> Result<Self, ApiError> {
        let listed = match list(remote).await {
            Ok(listed) => Ok(listed),
            Err(error) if error.code == ErrorCode::SECURITY_DISABLED => Err("Kafka has no authorizer"),
            Err(error) if error.code == ErrorCode::CLUSTER_AUTHORIZATION_FAILED => Err(LACKS_ALTER),
            Err(error) => return Err(error),
        };
        // Removing what nobody has takes the same right.
        let may_change = listed.is_ok()
            && match delete(remote, &[denial_marker("no topic", &cluster_id)]).await {
                Err(error) if error.code == ErrorCode::CLUSTER_AUTHORIZATION_FAILED => false,
                outcome => outcome.map(|()| true)?,
            };
        Ok(Self { listed, may_change, cluster_id })
    }

    fn is_fenced_by_another(&self, topic: &str) -> bool {
        self.listed
            .iter()
            .any(|listed| foreign_markers(listed, &self.cluster_id).any(|it| topic_of(it) == topic))
    }

    /// What lets write-back into the topic and keeps others out. `may_write` is whether Kafka lets it in now.
    pub fn plan(&self, settings: &MirrorSettings, topic: &str, may_write: bool) -> Result<Change, ApiError> {
        let refusal = |problem: String| Err(ErrorCode::TOPIC_AUTHORIZATION_FAILED.because(problem));
        if self.is_fenced_by_another(topic) {
            return refusal(format!(
                "a switchover to another cluster has fenced {topic} at Kafka; write back from that one"
            ));
        }
        let is_fenced = self.listed.as_ref().is_ok_and(|listed| {
            listed.contains(&denial(topic)) && listed.contains(&denial_marker(topic, &self.cluster_id))
        });
        match (is_fenced, may_write) {
            // Only a super user gets past that fence.
            (true, true) => Ok(Change::default()),
            (true, false) => match self.writers(settings, topic) {
                Ok((change, true)) => Ok(Change { lifts_general_denial: true, ..change }),
                Ok((_, false)) => refusal(lacks_right("Write", topic)),
                Err(cause) => refusal(format!(
                    "the fence of {topic} keeps write-back out too, and cannot be narrowed: {cause}"
                )),
            },
            (false, true) => Ok(match self.writers(settings, topic) {
                Ok((change, _)) => change,
                Err(cause) => Change { gap: Some(cause.to_owned()), ..Default::default() },
            }),
            (false, false) => refusal(lacks_right("Write", topic)),
        }
    }

    /// The denials that other principals still need, and whether the ACLs let the mirror's own write.
    fn writers(&self, settings: &MirrorSettings, topic: &str) -> Result<(Change, bool), &'static str> {
        let listed = self.listed.as_ref().map_err(|cause| *cause)?;
        let covering: Vec<&Acl> = listed.iter().filter(|acl| covers(acl, topic)).collect();
        if covering.is_empty() {
            // The first ACL would end `allow.everyone.if.no.acl.found` for its readers too.
            return Err("no ACL covers it there");
        }
        if !self.may_change {
            return Err(LACKS_ALTER);
        }
        let own =
            own_principal(settings).ok_or("set write.back.principal to the mirror's principal at Kafka")?;
        let writing = |permission: Permission| {
            let acls =
                covering.iter().filter(move |acl| acl.permission == permission && ***acl != denial(topic));
            acls.filter(|acl| [Operation::WRITE, Operation::ALL].contains(&acl.operation))
                .map(|acl| &acl.principal)
        };
        let mut others: BTreeSet<&String> = writing(Permission::ALLOW).collect();
        if settings.write_back_fenced_principals.contains(&own) {
            return Err(
                "write.back.fenced.principals has the mirror's own principal; give the mirror one of its own",
            );
        }
        let is_open = others.iter().any(|it| *it == EVERY_USER);
        if is_open && settings.write_back_fenced_principals.is_empty() {
            return Err(
                "everyone may write to it there; name the producers' principals in write.back.fenced.principals",
            );
        }
        let is_own = |principal: &String| *principal == own || principal == EVERY_USER;
        let lets_in = writing(Permission::ALLOW).any(is_own) && !writing(Permission::DENY).any(is_own);
        others.extend(&settings.write_back_fenced_principals);
        others.retain(|principal| !is_own(principal) && !listed.contains(&single_denial(topic, principal)));
        let gap = is_open
            .then(|| "everyone but the principals in write.back.fenced.principals may write".to_owned());
        Ok((
            Change { principals: others.into_iter().cloned().collect(), lifts_general_denial: false, gap },
            lets_in,
        ))
    }

    /// The fences of these topics, each part before its marker.
    pub fn parts_of(&self, topics: &[String]) -> Result<[Vec<Acl>; 2], ApiError> {
        let is_lifted = |acl: &&Acl| {
            topics.iter().any(|topic| topic == topic_of(acl)) && !self.is_fenced_by_another(topic_of(acl))
        };
        let listed = self.listed.iter().flatten();
        let markers =
            Vec::from_iter(listed.filter(|acl| marked_by(acl).is_some()).filter(is_lifted).cloned());
        if !markers.is_empty() && !self.may_change {
            return Err(ErrorCode::CLUSTER_AUTHORIZATION_FAILED
                .because(format!("the fence cannot be lifted: {LACKS_ALTER}")));
        }
        let is_listed = |acl: &Acl| self.listed.as_ref().is_ok_and(|listed| listed.contains(acl));
        Ok([markers.iter().filter_map(marked_by).filter(is_listed).collect(), markers])
    }

    pub fn are_hidden(&self) -> bool {
        self.listed == Err(LACKS_ALTER)
    }
}

fn covers(acl: &Acl, topic: &str) -> bool {
    match acl.pattern_type {
        PatternType::PREFIXED => topic.starts_with(&acl.resource_name),
        _ => acl.resource_name == topic || acl.resource_name == WILDCARD,
    }
}

/// It can be a secret, and so is never shown.
fn own_principal(settings: &MirrorSettings) -> Option<String> {
    let security = &settings.client.security;
    settings.write_back_principal.clone().or_else(|| match &security.login {
        Some(Login::Plain(login) | Login::ScramSha256(login) | Login::ScramSha512(login))
            if !login.is_token =>
        {
            Some(format!("User:{}", login.username.expose()))
        }
        None if security.tls.is_none() => Some("User:ANONYMOUS".to_owned()),
        _ => None,
    })
}

impl Change {
    pub fn describe(&self, topic: &str) -> Vec<String> {
        let denials = self.principals.iter().map(|principal| {
            format!(
                "add an ACL that denies {} Write, and its mark on {}",
                principal.escape_debug(),
                marker_name(topic)
            )
        });
        let lifted = format!("remove the switchover's ACL that denies {EVERY_USER} Write");
        denials.chain(self.lifts_general_denial.then_some(lifted)).collect()
    }
}

/// In an order that leaves no topic open, and no ACL without its marker.
pub async fn apply(remote: &Remote, changes: &[(&str, &Change)]) -> Result<(), ApiError> {
    let each = |build: fn(&str, &str) -> Acl| {
        let of_topic = |(topic, change): &(&str, &Change)| {
            Vec::from_iter(change.principals.iter().map(|it| build(topic, it)))
        };
        Vec::from_iter(changes.iter().flat_map(of_topic))
    };
    for added in [each(single_denial_marker), each(single_denial)].iter().filter(|acls| !acls.is_empty()) {
        create(remote, added).await?;
        await_everywhere(remote, added, true).await?;
    }
    let lifted = changes.iter().filter(|(_, change)| change.lifts_general_denial);
    remove(remote, &Vec::from_iter(lifted.map(|(topic, _)| denial(topic)))).await
}

pub async fn remove(remote: &Remote, acls: &[Acl]) -> Result<(), ApiError> {
    if acls.is_empty() {
        return Ok(());
    }
    delete(remote, acls).await?;
    await_everywhere(remote, acls, false).await
}
