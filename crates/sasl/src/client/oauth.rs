//! OAUTHBEARER (RFC 7628), with tokens for client credentials (RFC 6749) or from a file.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use odraz_settings::security::Secret;
use odraz_settings::security::sasl::{ClientCredentials, OAuthLogin, Refresh, TokenSource};
use serde_json::Value;

use super::LoginError;
use super::renewed::{Fetched, Renewed};
use crate::http::{HttpClient, Method, Reply, form, percent_encoded, read_file};
use crate::scram::random_bytes;

/// For a token of which neither its claims nor its server tell when it expires.
const ASSUMED_LIFE: Duration = Duration::from_secs(60);

/// The error codes of RFC 6749. Nothing else of a refusal is shown, since servers repeat what they were sent.
const REFUSALS: [(&str, &str); 7] = [
    ("invalid_client", "check the client's ID and secret"),
    ("unauthorized_client", "check the client's ID and secret, and that it may use client credentials"),
    ("invalid_grant", "check the client's ID and secret"),
    ("access_denied", "check the client's ID, secret and scope"),
    ("invalid_scope", "check the scope"),
    ("invalid_request", "check the scope, and sasl.oauthbearer.header.urlencode"),
    ("unsupported_grant_type", "allow the grant client_credentials there"),
];

pub(super) struct Tokens {
    login: OAuthLogin,
    token: Renewed<Secret>,
}

impl Tokens {
    pub fn new(login: OAuthLogin) -> Self {
        Self { token: Renewed::new(login.refresh.backoff, login.refresh.max_backoff), login }
    }

    pub async fn first_message(&self) -> Result<Vec<u8>, LoginError> {
        let token = match &self.login.source {
            TokenSource::File(path) => from_file(path).await?,
            TokenSource::Endpoint(endpoint) => {
                self.token.get(request(endpoint.clone(), self.login.refresh)).await?
            }
        };
        Ok(message(token.expose(), &self.login.extensions))
    }

    pub fn doubt(&self) {
        self.token.doubt();
    }
}

pub(super) fn message(token: &str, extensions: &BTreeMap<String, Secret>) -> Vec<u8> {
    let pairs: String =
        extensions.iter().map(|(name, value)| format!("{name}={}\x01", value.expose())).collect();
    format!("n,,\x01auth=Bearer {token}\x01{pairs}\x01").into_bytes()
}

/// It is read for each login, so that a new token counts at once.
async fn from_file(path: &Path) -> Result<Secret, LoginError> {
    let refused = |problem: &str| LoginError::Refused(format!("cannot use the token in {path:?}: {problem}"));
    let bytes = read_file(path).await.map_err(|error| refused(&error.to_string()))?;
    let token = str::from_utf8(&bytes).map(str::trim).ok().filter(|token| is_token(token));
    let token = token.ok_or_else(|| refused("the file must hold one token, and nothing else"))?;
    if time_left(token) == Some(Duration::ZERO) {
        return Err(refused("it has expired; write a new one to the file"));
    }
    Ok(Secret::new(token))
}

async fn request(endpoint: Box<ClientCredentials>, refresh: Refresh) -> Result<Fetched<Secret>, LoginError> {
    let ClientCredentials {
        url, client_id, client_secret, scope, tls, connect_timeout, read_timeout, ..
    } = *endpoint;
    let pair = [client_id.as_str(), client_secret.expose()];
    let pair = if endpoint.encode_header { pair.map(percent_encoded).join(":") } else { pair.join(":") };
    let headers = [
        ("authorization", &*format!("Basic {}", STANDARD.encode(pair))),
        ("accept", "application/json"),
        ("content-type", "application/x-www-form-urlencoded"),
    ];
    let fields = [("grant_type", "client_credentials")].into_iter();
    let body = form(fields.chain(scope.as_deref().map(|scope| ("scope", scope))));
    let client = HttpClient { tls, connect_timeout, read_timeout };
    let reply = client.send(Method::POST, &url, &headers, body).await.map_err(LoginError::from);
    // A query may hold a key.
    let shown_url = url.split(['?', '#']).next().unwrap_or_default();
    let (token, life) = reply
        .and_then(|reply| granted(&reply))
        .map_err(|error| error.within(&format!("no token from {shown_url}")))?;
    let chance = f64::from(u16::from_ne_bytes(random_bytes())) / f64::from(u16::MAX);
    Ok(Fetched { value: token, life, replace_after: replace_after(&refresh, life, chance) })
}

/// The token in a reply, and how long it lasts.
pub(super) fn granted(reply: &Reply) -> Result<(Secret, Duration), LoginError> {
    let json: Value = serde_json::from_slice(&reply.body).unwrap_or_default();
    let refused = |problem: &str| LoginError::Refused(problem.to_owned());
    if reply.may_pass() {
        return Err(LoginError::Unavailable(reply.problem()));
    } else if let Some((code, advice)) = REFUSALS.iter().find(|(code, _)| json["error"] == *code) {
        return Err(refused(&format!("it answered {code}; {advice}")));
    } else if matches!(reply.status, 400..=403) {
        return Err(refused(&format!("{}; check the client's ID, secret and scope", reply.problem())));
    } else if !matches!(reply.status, 200 | 201) {
        return Err(refused(&reply.problem()));
    }
    let token = ["access_token", "id_token"].iter().find_map(|name| json[name].as_str()).map(str::trim);
    let token = token.filter(|token| is_token(token));
    let token = token.ok_or_else(|| refused("its reply holds no access_token; check the URL"))?;
    let stated = seconds(&json["expires_in"]).filter(|life| !life.is_zero());
    let life = match (time_left(token), stated) {
        // The two clocks differ, and only the broker's counts.
        (Some(Duration::ZERO), Some(stated)) => stated,
        (Some(Duration::ZERO), None) => return Err(refused("its token has expired; check both clocks")),
        (claimed, stated) => claimed.into_iter().chain(stated).min().unwrap_or(ASSUMED_LIFE),
    };
    Ok((Secret::new(token), life))
}

/// The characters of RFC 6750, none of which can end a field of the message.
fn is_token(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._~+/=".contains(&byte))
}

/// By the claim `exp`, if the token is a JWT. The broker is the one that checks the signature.
fn time_left(token: &str) -> Option<Duration> {
    let claims = URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?.trim_end_matches('=')).ok()?;
    let expiry = seconds(&serde_json::from_slice::<Value>(&claims).ok()?["exp"])?;
    Some(expiry.saturating_sub(SystemTime::now().duration_since(UNIX_EPOCH).ok()?))
}

/// Some servers send a number as a string.
fn seconds(value: &Value) -> Option<Duration> {
    Duration::try_from_secs_f64(value.as_f64().or_else(|| value.as_str()?.parse().ok())?).ok()
}

/// Kafka's rule. `chance` is from 0 to 1.
fn replace_after(refresh: &Refresh, life: Duration, chance: f64) -> Duration {
    let thousandths = refresh.window + (f64::from(refresh.jitter) * chance) as u32;
    let proposed = (life / 1000).saturating_mul(thousandths);
    if refresh.min_period + refresh.buffer > life {
        return proposed;
    }
    proposed.clamp(refresh.min_period, life - refresh.buffer)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_token_is_replaced_when_kafka_would_replace_it() {
        let secs = Duration::from_secs;
        let (backoff, max_backoff) = Default::default();
        let usual = Refresh {
            window: 800,
            jitter: 50,
            min_period: secs(60),
            buffer: secs(300),
            backoff,
            max_backoff,
        };
        let patient = Refresh { min_period: secs(900), buffer: secs(0), ..usual };
        for (refresh, life, chance, expected) in [
            (usual, 3600, 0.0, 2880),
            (usual, 3600, 1.0, 3060),
            (usual, 600, 0.0, 300),
            (usual, 360, 0.0, 60),
            (usual, 300, 0.0, 240),
            (patient, 1000, 0.0, 900),
        ] {
            assert_eq!(replace_after(&refresh, secs(life), chance), secs(expected), "{life}");
        }
    }

    #[test]
    fn a_life_comes_from_the_claims_and_the_reply() {
        let jwt = |exp: f64| format!("e30.{}.c2ln", URL_SAFE_NO_PAD.encode(json!({"exp": exp}).to_string()));
        let life = |token: &str, expires_in: Value| {
            let body = json!({"access_token": token, "expires_in": expires_in}).to_string().into_bytes();
            granted(&Reply { status: 200, body }).ok().map(|(_, life)| life.as_secs())
        };
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs_f64();
        assert!(matches!(life(&jwt(now + 1000.0), json!(5000)), Some(500..=1000)));
        assert_eq!(life(&jwt(now + 1000.0), json!("70")), Some(70));
        assert_eq!(life(&jwt(1.0), json!(70)), Some(70));
        assert_eq!(life(&jwt(1.0), Value::Null), None);
        assert_eq!(life(&jwt(1e300), json!(-1)), Some(60));
        assert_eq!(life("opaque", json!(70)), Some(70));
        assert_eq!(life("a\x01b=c", json!(70)), None);
    }
}
