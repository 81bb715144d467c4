//! A name and a password, for PLAIN and SCRAM.

use super::Mechanism;
use super::options::{Options, invalid};
use crate::SettingsError;
use crate::security::Secret;
use crate::values::Values;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PasswordLogin {
    /// Hidden too, as some services use one half of an API key for it.
    pub username: Secret,
    pub password: Secret,
    /// The two are the ID and the HMAC of a delegation token.
    pub is_token: bool,
}

impl PasswordLogin {
    pub(super) fn parse<'a>(
        values: &Values<'a>,
        options: Options<'a>,
        mechanism: Mechanism,
    ) -> Result<Self, SettingsError> {
        // `user_` and `node_` entries come along when the line is copied from a broker's file.
        options.refuse_others(&["username", "password", "tokenauth"], &["user_", "node_"])?;
        let required = |name: &str, key: &str| match options.or_key(name, values, key)? {
            Some(text) if text.contains('\0') => Err(invalid(format!("the {name} holds a zero byte"))),
            Some(text) => Ok(Secret::new(text)),
            None if options.are_given() => Err(invalid(format!("{mechanism} needs {name}=\"...\""))),
            None => Err(invalid(format!(
                "{mechanism} needs a {name}; set this key, or sasl.username and sasl.password"
            ))),
        };
        let is_token = options.flag("tokenauth")?;
        if is_token && mechanism == Mechanism::Plain {
            return Err(invalid("a delegation token needs sasl.mechanism=SCRAM-SHA-256 or SCRAM-SHA-512"));
        }
        Ok(Self {
            username: required("username", "sasl.username")?,
            password: required("password", "sasl.password")?,
            is_token,
        })
    }
}
