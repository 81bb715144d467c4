//! The messages of PLAIN and SCRAM.

use std::sync::LazyLock;

use odraz_sasl::client::{Credentials, Environment};
use odraz_sasl::scram::{Hash, Keys, MIN_ITERATIONS, escape_name, unescape_name};
use odraz_sasl::server::{Credential, Greeting, Passwords};
use odraz_settings::security::Secret;
use odraz_settings::security::sasl::{Login, PasswordLogin};

use super::RUNTIME;
use crate::input::{first_fields, texts};

/// Stands for the nonce of the login, which no fuzzer could guess.
const NONCE: &str = "NONCE";

fn with_nonce(message: &[u8], nonce: &str) -> Vec<u8> {
    str::from_utf8(message)
        .map_or_else(|_| message.to_vec(), |text| text.replacen(NONCE, nonce, 1).into_bytes())
}

fn nonce_in(message: &[u8]) -> &str {
    str::from_utf8(message).unwrap().split(',').find_map(|field| field.strip_prefix("r=")).unwrap()
}

pub fn plain(input: &[u8]) {
    if Passwords([("user".into(), Secret::new("secret"))].into()).check(input).is_ok() {
        assert!(input.ends_with(b"\0user\0secret"), "a login without the password was accepted");
    }
}

pub fn plain_seeds() -> Vec<Vec<u8>> {
    texts(&[&["\0user\0secret"], &["user\0user\0secret"]])
}

/// A client's two messages.
pub fn scram_server(input: &[u8]) {
    let [first, last] = first_fields(input);
    let Ok(greeting) = Greeting::parse(first) else { return };
    assert_eq!(unescape_name(&escape_name(&greeting.user)).as_ref(), Some(&greeting.user));
    let known =
        Credential { salt: vec![1], iterations: MIN_ITERATIONS, keys: Keys::new(Hash::Sha256, b"key") };
    let decoy = greeting.decoy(Hash::Sha256, b"secret", MIN_ITERATIONS);
    let challenge = greeting.challenge(Some(known), decoy);
    let last = with_nonce(last, nonce_in(challenge.message()));
    assert!(challenge.check(&last).is_err(), "a login without the password was accepted");
}

pub fn scram_server_seeds() -> Vec<Vec<u8>> {
    texts(&[&["n,,n=user,r=abc", "c=biws,r=NONCE,p=AAAA"], &["y,a=a=2C,n=a=2C,r=abc,tokenauth=false", ""]])
}

/// A broker's two messages.
pub fn scram_client(input: &[u8]) {
    static CREDENTIALS: LazyLock<Credentials> = LazyLock::new(|| {
        let login = PasswordLogin { username: Secret::new("a"), password: Secret::new("b"), is_token: false };
        Credentials::in_environment(&Login::ScramSha256(login), Environment(Default::default())).unwrap()
    });
    let [first, last] = first_fields(input);
    // Such counts are allowed, and would only spend the run on hashing.
    let is_slow = |count: &str| count.parse().is_ok_and(|count: u32| (5000..=1_000_000).contains(&count));
    if String::from_utf8_lossy(first).split(',').filter_map(|field| field.strip_prefix("i=")).any(is_slow) {
        return;
    }
    RUNTIME.block_on(async {
        let (mut exchange, greeting) = CREDENTIALS.start("broker").await.unwrap();
        if exchange.step(&with_nonce(first, nonce_in(&greeting))).await.is_ok() {
            assert!(exchange.step(last).await.is_err(), "a broker without the password was accepted");
        }
    });
}

pub fn scram_client_seeds() -> Vec<Vec<u8>> {
    texts(&[&["r=NONCEabc,s=AAAA,i=4096", "v=AAAA"], &["r=NONCEabc,s=AAAA,i=4096", "e=other-error"]])
}
