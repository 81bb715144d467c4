//! The client's messages of SCRAM.

use std::num::NonZeroU32;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use odraz_settings::security::sasl::PasswordLogin;
use tokio::sync::Mutex;

use super::LoginError;
use crate::scram::{Hash, Keys, MIN_ITERATIONS, escape_name, same_secret};

/// Far more than Kafka's own limit, which other brokers need not keep, and still under a second of work.
const MAX_ITERATIONS: u32 = 1_000_000;

pub(super) struct Password {
    hash: Hash,
    login: PasswordLogin,
    /// Locked while it is computed, so that many connections compute it once.
    salted: Arc<Mutex<Option<Salted>>>,
}

struct Salted {
    salt: Vec<u8>,
    iterations: NonZeroU32,
    password: Vec<u8>,
}

impl Password {
    pub fn new(hash: Hash, login: PasswordLogin) -> Self {
        Self { hash, login, salted: Arc::default() }
    }

    async fn salted(&self, salt: Vec<u8>, iterations: NonZeroU32) -> Result<Vec<u8>, LoginError> {
        let mut cached = self.salted.clone().lock_owned().await;
        if let Some(known) =
            cached.as_ref().filter(|known| known.salt == salt && known.iterations == iterations)
        {
            return Ok(known.password.clone());
        }
        let (hash, password) = (self.hash, self.login.password.clone());
        let compute = move || {
            let password = hash.salted_password(password.expose().as_bytes(), &salt, iterations);
            cached.insert(Salted { salt, iterations, password }).password.clone()
        };
        tokio::task::spawn_blocking(compute).await.map_err(|error| LoginError::Unavailable(error.to_string()))
    }
}

pub(super) struct FirstSent {
    password: Arc<Password>,
    nonce: String,
    bare_message: String,
}

impl FirstSent {
    pub fn new(password: Arc<Password>, nonce: String) -> (Self, Vec<u8>) {
        let name = escape_name(password.login.username.expose());
        let extension = if password.login.is_token { ",tokenauth=true" } else { "" };
        let bare_message = format!("n={name},r={nonce}{extension}");
        let message = format!("n,,{bare_message}").into_bytes();
        (Self { password, nonce, bare_message }, message)
    }

    pub async fn answer(self, reply: &[u8]) -> Result<(FinalSent, Vec<u8>), LoginError> {
        let challenge = Challenge::parse(reply).ok_or_else(|| broken("is malformed"))?;
        if challenge.nonce.strip_prefix(&self.nonce).is_none_or(str::is_empty) {
            return Err(broken("belongs to another login"));
        }
        let count = challenge.iterations;
        if !(MIN_ITERATIONS..=MAX_ITERATIONS).contains(&count.get()) {
            return Err(broken(&format!(
                "asks for {count} iterations; store the password with {MIN_ITERATIONS} to {MAX_ITERATIONS}"
            )));
        }
        let (hash, salted) = (self.password.hash, self.password.salted(challenge.salt, count).await?);
        let without_proof = format!("c=biws,r={}", challenge.nonce);
        let auth_message = format!("{},{},{without_proof}", self.bare_message, challenge.text);
        let proof = STANDARD.encode(hash.client_proof(&salted, auth_message.as_bytes()));
        let signature = Keys::new(hash, &salted).server_signature(auth_message.as_bytes());
        Ok((FinalSent { signature }, format!("{without_proof},p={proof}").into_bytes()))
    }
}

struct Challenge<'a> {
    text: &'a str,
    nonce: &'a str,
    salt: Vec<u8>,
    iterations: NonZeroU32,
}

impl<'a> Challenge<'a> {
    fn parse(reply: &'a [u8]) -> Option<Self> {
        let text = str::from_utf8(reply).ok()?;
        let mut parts = text.split(',');
        let mut next = |prefix| parts.next()?.strip_prefix(prefix);
        let (nonce, salt, iterations) = (next("r=")?, next("s=")?, next("i=")?);
        Some(Self { text, nonce, salt: STANDARD.decode(salt).ok()?, iterations: iterations.parse().ok()? })
    }
}

pub(super) struct FinalSent {
    signature: Vec<u8>,
}

impl FinalSent {
    pub fn check(self, reply: &[u8]) -> Result<(), LoginError> {
        if reply.starts_with(b"e=") {
            return Err(LoginError::Refused("the broker refused the user name or the password".into()));
        }
        let encoded = reply.strip_prefix(b"v=").and_then(|rest| rest.split(|byte| *byte == b',').next());
        match encoded.and_then(|encoded| STANDARD.decode(encoded).ok()) {
            Some(signature) if same_secret(&signature, &self.signature) => Ok(()),
            _ => Err(broken(
                "does not prove that it knows the password; check that the address is the right one",
            )),
        }
    }
}

fn broken(problem: &str) -> LoginError {
    LoginError::Broker(format!("the broker's SCRAM reply {problem}"))
}

#[cfg(test)]
mod tests {
    use odraz_settings::security::Secret;

    use super::*;
    use crate::scram::unescape_name;

    // The example of RFC 7677, section 3.
    const NONCE: &str = "rOprNGfwEbeRWgbNEkqO";
    const BOTH_NONCES: &str = "rOprNGfwEbeRWgbNEkqO%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0";
    const SALT: &str = "W22ZaJ0SNY7soEsUEjb6gQ==";
    const PROOF: &str = "dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ=";
    const SIGNATURE: &str = "v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4=";

    fn password(name: &str, is_token: bool) -> Arc<Password> {
        let login = PasswordLogin { username: Secret::new(name), password: Secret::new("pencil"), is_token };
        Password::new(Hash::Sha256, login).into()
    }

    async fn answer(password: &Arc<Password>, challenge: &str) -> Result<(FinalSent, Vec<u8>), LoginError> {
        FirstSent::new(password.clone(), NONCE.into()).0.answer(challenge.as_bytes()).await
    }

    #[tokio::test]
    async fn the_example_of_the_rfc_comes_out_at_both_ends() {
        let (user, challenge) = (password("user", false), format!("r={BOTH_NONCES},s={SALT},i=4096"));
        assert_eq!(FirstSent::new(user.clone(), NONCE.into()).1, format!("n,,n=user,r={NONCE}").as_bytes());
        // What was cached for another salt must not be used.
        answer(&user, &format!("r={BOTH_NONCES},s=AAAA,i=4096")).await.unwrap();
        let (last, message) = answer(&user, &challenge).await.unwrap();
        assert_eq!(message, format!("c=biws,r={BOTH_NONCES},p={PROOF}").as_bytes());
        last.check(SIGNATURE.as_bytes()).unwrap();

        let keys = Keys::new(Hash::Sha256, &user.salted.lock().await.as_ref().unwrap().password);
        let auth_message = format!("n=user,r={NONCE},{challenge},c=biws,r={BOTH_NONCES}");
        let proof = STANDARD.decode(PROOF).unwrap();
        assert!(keys.accepts_proof(auth_message.as_bytes(), &proof));
        assert!(!keys.accepts_proof(b"another message", &proof));
        assert!(!keys.accepts_proof(auth_message.as_bytes(), &[proof, vec![0]].concat()));

        for wrong in ["", "v=", "v=AAAA", "e=invalid-proof", &SIGNATURE.replace("6rri", "7rri")] {
            assert!(answer(&user, &challenge).await.unwrap().0.check(wrong.as_bytes()).is_err(), "{wrong}");
        }
    }

    #[tokio::test]
    async fn a_bad_challenge_is_refused() {
        for (challenge, expected) in [
            (String::new(), "malformed"),
            (format!("m=x,r={BOTH_NONCES},s={SALT},i=4096"), "malformed"),
            (format!("r={BOTH_NONCES},s=?,i=4096"), "malformed"),
            (format!("r={BOTH_NONCES},s={SALT},i=0"), "malformed"),
            (format!("r={NONCE},s={SALT},i=4096"), "another login"),
            (format!("r=other,s={SALT},i=4096"), "another login"),
            (format!("r={BOTH_NONCES},s={SALT},i=4095"), "4095 iterations"),
            (format!("r={BOTH_NONCES},s={SALT},i=4000000000"), "4000000000 iterations"),
        ] {
            let error = answer(&password("user", false), &challenge).await.err().unwrap().to_string();
            assert!(error.contains(expected), "{challenge}: {error}");
        }
    }

    #[test]
    fn names_are_escaped_and_tokens_are_marked() {
        let (_, message) = FirstSent::new(password("a=2C,ž", true), "x".into());
        assert_eq!(message, "n,,n=a=3D2C=2Cž,r=x,tokenauth=true".as_bytes());
        assert_eq!(unescape_name("a=3D2C=2Cž").as_deref(), Some("a=2C,ž"));
        assert_eq!([unescape_name("a="), unescape_name("a=2ž"), unescape_name("=41")], [None, None, None]);
    }
}
