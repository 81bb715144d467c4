//! OAUTHBEARER (RFC 7628), with tokens that an identity provider has signed.

use odraz_settings::TokenRules;

use super::jwt::Jwt;
use super::key_set::KeySet;
use super::{Accepted, Refusal};

pub struct Tokens {
    rules: TokenRules,
    keys: KeySet,
}

impl Tokens {
    /// Fails if the keys are in a file that cannot be used. A server that is down must not keep a node from starting.
    pub async fn open(rules: &TokenRules) -> Result<Self, String> {
        Ok(Self { keys: KeySet::open(&rules.keys).await?, rules: rules.clone() })
    }

    /// Never ends.
    pub async fn keep_keys_fresh(&self) {
        self.keys.keep_fresh().await
    }

    /// The outer error says that the token cannot be judged now.
    pub async fn check(&self, message: &[u8], now_ms: i64) -> Result<Result<Accepted, Refusal>, String> {
        let Some((acting_for, token)) = parse(message) else {
            return Ok(Err(Refusal::openly("the message is not one of OAUTHBEARER")));
        };
        let verdict = match Jwt::parse(token) {
            Ok(jwt) => jwt.verify(&self.keys.named(jwt.key_id()).await?, &self.rules, now_ms),
            Err(reason) => Err(reason),
        };
        Ok(match verdict {
            Ok(accepted) if acting_for.is_none_or(|user| user == accepted.user) => Ok(accepted),
            Ok(_) => Err(Refusal::acts_for_another()),
            Err(for_log) => Err(Refusal {
                for_client: r#"{"status":"invalid_token"}"#.to_owned(),
                for_log,
                is_first_a_challenge: true,
            }),
        })
    }
}

/// The authorization ID and the token. Extensions are ignored, as Kafka ignores those that no handler takes.
fn parse(message: &[u8]) -> Option<(Option<String>, &str)> {
    let mut fields = std::str::from_utf8(message).ok()?.strip_suffix("\x01\x01")?.split('\x01');
    let acting_for = match fields.next()?.strip_prefix("n,")?.strip_suffix(',')? {
        "" => None,
        named => Some(crate::scram::unescape_name(named.strip_prefix("a=")?)?),
    };
    let (scheme, token) = fields.find_map(|field| field.strip_prefix("auth="))?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("Bearer").then(|| (acting_for, token.trim()))
}
