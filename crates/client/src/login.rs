//! The SASL login of a connection, and its renewal before the broker's session ends.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use odraz_sasl::client::LoginError;
use odraz_settings::security::sasl::{Login, Mechanism};
use odraz_wire::ErrorCode;
use odraz_wire::messages::{SaslAuthenticateRequest, SaslHandshakeRequest, SaslHandshakeResponse};
use tokio::time::{Instant, sleep_until};

use crate::protection::Protection;
use crate::{ClientError, Connection};

/// More than any mechanism takes.
const MAX_ROUNDS: usize = 16;
/// Kafka refuses a renewal within a second of the last.
const BETWEEN_RENEWALS: Duration = Duration::from_millis(1050);
const MAX_QUOTED_CHARS: usize = 400;

/// A login that the broker has given an end.
pub(crate) struct Session {
    protection: Arc<Protection>,
    pub renew_at: Instant,
    not_before: Instant,
}

impl Connection {
    pub(crate) async fn log_in(&mut self, protection: Arc<Protection>) -> Result<(), ClientError> {
        let (address, credentials) = (self.address().clone(), protection.credentials().await?);
        let mechanism = credentials.mechanism();
        let failed = |cause| ClientError::Login { address: address.clone(), mechanism, cause };
        // A token server may take longer than a broker waits in the middle of a login.
        let (mut exchange, mut message) = credentials.start(&address.host).await.map_err(failed)?;
        self.choose(mechanism, &protection).await?;
        let first_message = message.clone();
        let not_before = Instant::now() + BETWEEN_RENEWALS;
        for _ in 0..MAX_ROUNDS {
            let sent = Instant::now();
            let reply = self.send_newest(&SaslAuthenticateRequest { auth_bytes: message.into() }).await?;
            if reply.error_code != ErrorCode::NONE {
                let said = reply.error_message.unwrap_or_else(|| reply.error_code.to_string());
                let reason = match repeats_secret(&said, protection.login(), &first_message) {
                    true => "its reason is not shown".to_owned(),
                    false => quotable(&said),
                };
                return Err(ClientError::LoginRefused {
                    address,
                    mechanism,
                    reason,
                    check: what_to_check(&protection),
                });
            }
            let Some(next) = exchange.step(&reply.auth_bytes).await.map_err(failed)? else {
                let lifetime = u64::try_from(reply.session_lifetime_ms).ok().filter(|millis| *millis > 0);
                let renew_at =
                    lifetime.and_then(|millis| sent.checked_add(Duration::from_millis(millis / 5 * 4)));
                self.session = renew_at.map(|renew_at| Session { protection, renew_at, not_before });
                return Ok(());
            };
            message = next;
        }
        Err(failed(LoginError::Broker("the broker does not end the login".into())))
    }

    /// A broker looks at a session's end only when another request comes, so an idle connection can renew late.
    pub(crate) async fn renew_login(&mut self) -> Result<(), ClientError> {
        let Some(Session { protection, not_before, .. }) = self.session.take() else { return Ok(()) };
        sleep_until(not_before).await;
        self.log_in(protection).await.map_err(|error| match error {
            ClientError::ExpectsNoLogin { address, .. } => {
                ClientError::Lost { address, cause: io::Error::other("the broker would not renew the login") }
            }
            error => error,
        })
    }

    /// `None` unless the listener wants a login.
    pub(crate) async fn offered_mechanisms(&mut self) -> Option<String> {
        let reply = self.send_newest(&SaslHandshakeRequest { mechanism: "NONE".into() }).await.ok()?;
        (reply.error_code == ErrorCode::UNSUPPORTED_SASL_MECHANISM).then(|| offered(&reply))
    }

    async fn choose(&mut self, mechanism: Mechanism, protection: &Protection) -> Result<(), ClientError> {
        let address = self.address().clone();
        if self.version::<SaslAuthenticateRequest>().is_ok() {
            let reply =
                self.send_newest(&SaslHandshakeRequest { mechanism: mechanism.name().into() }).await?;
            match reply.error_code {
                ErrorCode::NONE => return Ok(()),
                ErrorCode::UNSUPPORTED_SASL_MECHANISM => {
                    return Err(ClientError::LacksMechanism { address, mechanism, offered: offered(&reply) });
                }
                _ => {}
            }
        }
        let protocol = if protection.uses_tls() { "SSL" } else { "PLAINTEXT" };
        Err(ClientError::ExpectsNoLogin { address, protocol })
    }
}

fn offered(reply: &SaslHandshakeResponse) -> String {
    let mut names = reply.mechanisms.clone();
    names.sort();
    if names.is_empty() { "none".into() } else { quotable(&names.join(", ")) }
}

/// More people read a log and a status than know the password or the token.
fn repeats_secret(said: &str, login: Option<&Login>, sent: &[u8]) -> bool {
    /// Short enough for any token, and too long for a chance match.
    const RUN_BYTES: usize = 16;
    match login {
        Some(Login::Plain(login)) => said.contains(login.password.expose()),
        Some(Login::OAuth(_) | Login::AwsMskIam(_) | Login::AwsOverOAuth(_)) => quotable(said)
            .as_bytes()
            .windows(RUN_BYTES)
            .any(|run| sent.windows(RUN_BYTES).any(|own| own == run)),
        _ => false,
    }
}

/// A broker's words, fit for a log.
fn quotable(text: &str) -> String {
    text.chars()
        .take(MAX_QUOTED_CHARS)
        .map(|character| if character.is_control() { ' ' } else { character })
        .collect()
}

fn what_to_check(protection: &Protection) -> &'static str {
    match protection.login() {
        Some(Login::ScramSha256(login) | Login::ScramSha512(login)) if login.is_token => {
            "the delegation token's ID and HMAC, and that it has not expired"
        }
        Some(Login::ScramSha256(_) | Login::ScramSha512(_)) => {
            "the user name and the password, and that the user has a password for this mechanism"
        }
        Some(Login::OAuth(_)) => "that the broker accepts the token's issuer, audience and scope",
        Some(Login::AwsMskIam(_) | Login::AwsOverOAuth(_)) => {
            "the AWS credentials, the region, and that their policy allows kafka-cluster:Connect"
        }
        Some(Login::Kerberos(_)) => "the principal, sasl.kerberos.service.name and the clocks",
        Some(Login::Plain(_)) | None => "the user name and the password",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_that_repeats_part_of_a_token_is_found() {
        let keys =
            [("sasl.mechanism", "OAUTHBEARER"), ("sasl.oauthbearer.token.endpoint.url", "file:/token")];
        let login =
            Login::parse(&keys.map(|(key, value)| (key.to_owned(), value.to_owned())).into()).unwrap();
        let sent = b"n,,\x01auth=Bearer 0123456789abcdefghijklmnop\x01\x01";
        assert!(repeats_secret("cannot read 456789abcdefghijk...", Some(&login), sent));
        assert!(!repeats_secret(r#"{"status":"invalid_token"}"#, Some(&login), sent));
    }
}
