//! PLAIN (RFC 4616).

use std::collections::BTreeMap;

use odraz_settings::security::Secret;

use super::{Accepted, Refusal};
use crate::scram::same_secret;

/// By user.
pub struct Passwords(pub BTreeMap<String, Secret>);

impl Passwords {
    pub fn check(&self, token: &[u8]) -> Result<Accepted, Refusal> {
        let fields: Vec<&str> = std::str::from_utf8(token).unwrap_or_default().splitn(4, '\0').collect();
        let [acting_for, user, password] = fields[..] else {
            return Err(Refusal::openly("the message is not one of PLAIN"));
        };
        let expected = self.0.get(user);
        // An unknown user costs the same comparison.
        let is_same = same_secret(expected.map_or("", Secret::expose).as_bytes(), password.as_bytes());
        if !is_same || expected.is_none() || password.is_empty() {
            return Err(Refusal::wrong_password(expected.map(|_| user)));
        }
        if !acting_for.is_empty() && acting_for != user {
            return Err(Refusal::acts_for_another());
        }
        Ok(Accepted { user: user.to_owned(), reply: Vec::new(), expires_ms: None })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_users_own_password_counts() {
        let passwords = Passwords([("ann".to_owned(), Secret::new("pä ss"))].into());
        let user = |token: &str| passwords.check(token.as_bytes()).ok().map(|accepted| accepted.user);
        for token in ["\0ann\0pä ss", "ann\0ann\0pä ss"] {
            assert_eq!(user(token).as_deref(), Some("ann"));
        }
        for token in ["", "\0\0", "\0bob\0", "\0ann\0", "\0Ann\0pä ss", "bob\0ann\0pä ss", "\0ann\0pä ss\0"]
        {
            assert_eq!(user(token), None, "{token:?}");
        }
    }
}
