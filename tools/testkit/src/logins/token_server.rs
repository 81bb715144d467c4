//! An OAuth server: tokens for client credentials, and the keys to check them with.

use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use parking_lot::Mutex;
use ring::rand::SystemRandom;
use ring::rsa::PublicKeyComponents;
use ring::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair, KeyPair, RSA_PKCS1_SHA256, RsaKeyPair};
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::pki_types::pem::PemObject;
use serde_json::{Value, json};

use super::{WebRequest, WebServer};
use crate::pki::Identity;
use crate::{run, unique_name};

/// The secret of every client. A client's ID becomes the `sub` of its tokens.
pub const CLIENT_SECRET: &str = "client-secret-for-tests";
/// The `aud` of every token.
pub const AUDIENCE: &str = "kafka";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Algorithm {
    /// Making its key runs `openssl`, for a few tenths of a second.
    Rs256,
    Es256,
}

#[derive(Clone)]
pub struct SigningKey {
    /// The `kid`. Give a key the ID of another to forge a token.
    pub id: String,
    pair: Arc<Pair>,
}

enum Pair {
    Rsa(RsaKeyPair),
    Ec(EcdsaKeyPair),
}

impl SigningKey {
    pub fn new(algorithm: Algorithm) -> Self {
        let pair = match algorithm {
            Algorithm::Rs256 => {
                let options = ["genpkey", "-algorithm", "RSA", "-pkeyopt", "rsa_keygen_bits:2048"];
                let pem = run(Command::new("openssl").args(options)).success();
                let der = PrivatePkcs8KeyDer::from_pem_slice(pem.as_bytes()).unwrap();
                Pair::Rsa(RsaKeyPair::from_pkcs8(der.secret_pkcs8_der()).unwrap())
            }
            Algorithm::Es256 => {
                let (curve, random) = (&ECDSA_P256_SHA256_FIXED_SIGNING, SystemRandom::new());
                let der = EcdsaKeyPair::generate_pkcs8(curve, &random).unwrap();
                Pair::Ec(EcdsaKeyPair::from_pkcs8(curve, der.as_ref(), &random).unwrap())
            }
        };
        Self { id: unique_name("key"), pair: pair.into() }
    }

    /// The public half, as an entry of a JWKS.
    pub fn jwk(&self) -> Value {
        let text = |bytes: &[u8]| URL_SAFE_NO_PAD.encode(bytes);
        match &*self.pair {
            Pair::Rsa(pair) => {
                let PublicKeyComponents::<Vec<u8>> { n, e } = pair.public().into();
                json!({"kid": self.id, "use": "sig", "alg": "RS256", "kty": "RSA", "n": text(&n), "e": text(&e)})
            }
            Pair::Ec(pair) => {
                let (x, y) = pair.public_key().as_ref()[1..].split_at(32);
                json!({"kid": self.id, "use": "sig", "alg": "ES256", "kty": "EC", "crv": "P-256", "x": text(x), "y": text(y)})
            }
        }
    }

    pub fn sign(&self, claims: &Value) -> String {
        self.sign_with_header(&json!({"alg": self.jwk()["alg"], "typ": "JWT", "kid": self.id}), claims)
    }

    /// Signs with this key's algorithm, whatever the header says.
    pub fn sign_with_header(&self, header: &Value, claims: &Value) -> String {
        let signed = [header, claims].map(|part| URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
        let signature = match &*self.pair {
            Pair::Rsa(pair) => {
                let mut signature = vec![0; pair.public().modulus_len()];
                pair.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), signed.as_bytes(), &mut signature)
                    .unwrap();
                signature
            }
            Pair::Ec(pair) => pair.sign(&SystemRandom::new(), signed.as_bytes()).unwrap().as_ref().to_vec(),
        };
        format!("{signed}.{}", URL_SAFE_NO_PAD.encode(signature))
    }
}

pub struct TokenServer {
    web: WebServer,
    state: Arc<Mutex<State>>,
}

struct State {
    issuer: String,
    /// All are published, and the last one signs.
    keys: Vec<SigningKey>,
    lifetime: Duration,
    is_down: bool,
    issued: Vec<String>,
}

impl TokenServer {
    /// Its tokens last an hour.
    pub fn start(algorithm: Algorithm) -> Self {
        Self::start_with(algorithm, None)
    }

    pub fn start_https(algorithm: Algorithm, identity: &Identity) -> Self {
        Self::start_with(algorithm, Some(identity))
    }

    fn start_with(algorithm: Algorithm, identity: Option<&Identity>) -> Self {
        let state = Arc::new(Mutex::new(State {
            issuer: String::new(),
            keys: vec![SigningKey::new(algorithm)],
            lifetime: Duration::from_secs(3600),
            is_down: false,
            issued: Vec::new(),
        }));
        let shared = state.clone();
        let web = WebServer::start(identity, move |request| {
            let (status, body) = shared.lock().answer(request);
            (status, body.to_string())
        });
        state.lock().issuer = web.url("");
        Self { web, state }
    }

    pub fn token_url(&self) -> String {
        self.web.url("/token")
    }

    pub fn jwks_url(&self) -> String {
        self.web.url("/jwks")
    }

    /// The `iss` of its tokens.
    pub fn issuer(&self) -> String {
        self.web.url("")
    }

    /// The flag without which Kafka's Java code refuses to contact this server.
    pub fn java_flag(&self) -> String {
        format!("-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls={},{}", self.token_url(), self.jwks_url())
    }

    /// What [`Self::jwks_url`] serves.
    pub fn jwks(&self) -> Value {
        self.state.lock().jwks()
    }

    /// For the tokens from now on, in whole seconds.
    pub fn set_lifetime(&self, lifetime: Duration) {
        self.state.lock().lifetime = lifetime;
    }

    /// While it is down, every request gets status 503.
    pub fn set_down(&self, is_down: bool) {
        self.state.lock().is_down = is_down;
    }

    /// Signs with a new key from now on. The earlier ones stay published.
    pub fn rotate_key(&self, algorithm: Algorithm) {
        let key = SigningKey::new(algorithm);
        self.state.lock().keys.push(key);
    }

    /// Publishes only the key that signs.
    pub fn withdraw_old_keys(&self) {
        let mut state = self.state.lock();
        state.keys = vec![state.key().clone()];
    }

    /// The key that signs.
    pub fn key(&self) -> SigningKey {
        self.state.lock().key().clone()
    }

    /// The claims of a good token: `sub`, `iss`, `aud`, `scope`, `iat`, `exp` and `jti`.
    pub fn claims(&self, subject: &str) -> Value {
        self.state.lock().claims(subject)
    }

    /// A good token, but for the claims in the object `changes`. A null removes one.
    pub fn mint(&self, subject: &str, changes: Value) -> String {
        let mut claims = self.claims(subject);
        let fields = claims.as_object_mut().unwrap();
        fields.extend(changes.as_object().expect("the changes are an object").clone());
        fields.retain(|_, value| !value.is_null());
        self.key().sign(&claims)
    }

    /// The requests for a token so far, granted or not.
    pub fn token_requests(&self) -> Vec<WebRequest> {
        self.web.requests().into_iter().filter(|request| request.path == "/token").collect()
    }

    pub fn jwks_request_count(&self) -> usize {
        self.web.requests().iter().filter(|request| request.path == "/jwks").count()
    }

    /// The tokens that the endpoint has handed out.
    pub fn issued(&self) -> Vec<String> {
        self.state.lock().issued.clone()
    }
}

impl State {
    fn key(&self) -> &SigningKey {
        self.keys.last().expect("there is always a key")
    }

    fn jwks(&self) -> Value {
        json!({"keys": self.keys.iter().map(SigningKey::jwk).collect::<Vec<_>>()})
    }

    fn claims(&self, subject: &str) -> Value {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs();
        json!({
            "sub": subject, "iss": self.issuer, "aud": AUDIENCE, "scope": "kafka",
            "iat": now, "exp": now + self.lifetime.as_secs(), "jti": unique_name("token"),
        })
    }

    fn answer(&mut self, request: &WebRequest) -> (u16, Value) {
        match (request.method.as_str(), request.path.as_str()) {
            _ if self.is_down => (503, json!({"error": "temporarily_unavailable"})),
            ("GET", "/jwks") => (200, self.jwks()),
            ("POST", "/token") => self.grant(request),
            _ => (404, json!({"error": "not_found"})),
        }
    }

    fn grant(&mut self, request: &WebRequest) -> (u16, Value) {
        if !request.body.split('&').any(|field| field == "grant_type=client_credentials") {
            return (400, json!({"error": "unsupported_grant_type"}));
        }
        let header = request.headers.get("authorization").map_or("", String::as_str);
        let pair = header.strip_prefix("Basic ").and_then(|encoded| STANDARD.decode(encoded).ok());
        let pair = String::from_utf8_lossy(&pair.unwrap_or_default()).into_owned();
        let Some((client, CLIENT_SECRET)) = pair.split_once(':') else {
            // As a careless server does, it repeats the secret.
            let description = format!("no client {pair} in {header}");
            return (401, json!({"error": "invalid_client", "error_description": description}));
        };
        let token = self.key().sign(&self.claims(client));
        self.issued.push(token.clone());
        (200, json!({"access_token": token, "token_type": "Bearer", "expires_in": self.lifetime.as_secs()}))
    }
}
