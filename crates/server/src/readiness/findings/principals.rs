//! The principals that the source's ACLs allow something, and that could not log in here.

use std::collections::BTreeSet;

use odraz_metadata::{Image, users};
use odraz_settings::MirrorSettings;
use odraz_settings::security::sasl::Login;
use odraz_wire::acl::{EVERY_USER, Permission};
use odraz_wire::readiness::Code;

use super::Case;
use super::acls::logins;
use crate::readiness::rpc::Logins;
use crate::readiness::words::{counted, quoted};

#[derive(Clone, Copy, PartialEq)]
enum Entry {
    Possible,
    /// It is up to whoever issues certificates or tokens.
    Unverifiable,
    Impossible,
}

fn entry(image: &Image, logins: &Logins, principal: &str) -> Entry {
    let Some(user) = principal.strip_prefix("User:") else { return Entry::Impossible };
    if logins.users.iter().any(|known| known == user)
        || logins
            .scram_mechanisms
            .iter()
            .any(|mechanism| users::credential(image, user, *mechanism).is_some())
        || (user == "ANONYMOUS" && logins.takes_anonymous)
    {
        Entry::Possible
    } else if logins.takes_any_name || (logins.takes_subjects && user.contains('=')) {
        Entry::Unverifiable
    } else {
        Entry::Impossible
    }
}

/// The mirror's own user has rights at the source, and no business here.
fn is_the_mirror(settings: &MirrorSettings, principal: &str) -> bool {
    match &settings.client.security.login {
        Some(Login::Plain(login) | Login::ScramSha256(login) | Login::ScramSha512(login)) => {
            principal.strip_prefix("User:") == Some(login.username.expose())
        }
        _ => false,
    }
}

pub(super) fn judge(case: &mut Case<'_>) {
    let (facts, settings, nodes) = (case.facts, case.settings, logins(case));
    let grants =
        facts.image.acls.of_mirror(facts.name()).filter(|(acl, _)| acl.permission == Permission::ALLOW);
    let principals: BTreeSet<&str> = grants.map(|(acl, _)| acl.principal.as_str()).collect();
    let (mut locked_out, mut unverifiable) = (Vec::new(), Vec::new());
    for principal in
        principals.into_iter().filter(|name| *name != EVERY_USER && !is_the_mirror(settings, name))
    {
        let entries: Vec<_> = nodes.iter().map(|(id, it)| (id, entry(&facts.image, it, principal))).collect();
        let refusing = entries.iter().filter(|(_, entry)| *entry == Entry::Impossible);
        let refusing: Vec<String> = refusing.map(|(id, _)| id.to_string()).collect();
        match refusing.len() {
            0 if entries.iter().all(|(_, entry)| *entry == Entry::Possible) => {}
            0 => unverifiable.push(principal.to_owned()),
            count if count == nodes.len() => locked_out.push((principal, String::new())),
            _ => locked_out.push((principal, format!(", on node {}", refusing.join(", ")))),
        }
    }
    let (advice, remedy) = if nodes.iter().all(|(_, logins)| !logins.scram_mechanisms.is_empty()) {
        let user = locked_out.iter().find_map(|(principal, _)| principal.strip_prefix("User:"));
        let user = user.filter(|user| !user.starts_with('-')).unwrap_or("NAME");
        ("Add each as a user", case.private(format!("odraz user add {}", quoted(user))))
    } else {
        ("Give the nodes a listener that knows them", "odraz serve --config FILE".to_owned())
    };
    let message = |count| {
        format!(
            "{} with rights at the source cannot log in here. {advice}, or leave their ACLs out with acls.exclude.",
            counted(count, "principal")
        )
    };
    let things = locked_out.iter().map(|(principal, place)| format!("{principal}{place}"));
    case.report(Code::Principals, things, message, remedy);
    let message = |count| {
        format!(
            "{} could log in here only by a certificate or a token, which Odraz cannot try. Try each, then accept this.",
            counted(count, "principal")
        )
    };
    case.report(
        Code::PrincipalsUnverified,
        unverifiable,
        message,
        case.acceptance(Code::PrincipalsUnverified),
    );
}
