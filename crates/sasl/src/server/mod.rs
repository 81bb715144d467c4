//! A listener's side of a login: what each mechanism makes of a client's tokens.

mod bearer;
mod jwt;
mod key_set;
mod plain;
mod scram;

pub use bearer::Tokens;
pub use plain::Passwords;
pub use scram::{Challenge, Credential, Greeting, HASHES, code_of, hash_of, new_salt};

pub struct Accepted {
    pub user: String,
    /// The last token of the exchange.
    pub reply: Vec<u8>,
    /// When the credential ends, since 1970.
    pub expires_ms: Option<i64>,
}

#[derive(Debug)]
pub struct Refusal {
    /// Tells a stranger nothing about the users.
    pub for_client: String,
    /// Holds nothing that the client sent, unless the node knew it already: people type passwords into any field.
    pub for_log: String,
    /// RFC 7628 has the client acknowledge the refusal before the login fails.
    pub is_first_a_challenge: bool,
}

impl Refusal {
    fn new(for_client: &str, for_log: impl ToString) -> Self {
        Self {
            for_client: format!("Authentication failed: {for_client}"),
            for_log: for_log.to_string(),
            is_first_a_challenge: false,
        }
    }

    /// For a reason that the client may know.
    pub fn openly(reason: &str) -> Self {
        Self::new(reason, reason)
    }

    /// `known_user` is `None` if there is no such user, which only the log says.
    fn wrong_password(known_user: Option<&str>) -> Self {
        let reason = known_user.map_or_else(
            || "there is no such user".to_owned(),
            |user| format!("wrong password for user {user:?}"),
        );
        Self::new("Invalid username or password", reason)
    }

    fn acts_for_another() -> Self {
        Self::openly("the authorization ID differs from the user")
    }
}
