//! OAUTHBEARER's messages, tokens and key sets, and what a client fetches from a token server or from AWS.

use std::sync::LazyLock;
use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use odraz_sasl::http::Reply;
use odraz_sasl::server::Tokens;
use odraz_settings::{KeyPlace, KeySource, TokenRules};
use ring::rand::SystemRandom;
use ring::signature::{ECDSA_P256_SHA256_FIXED_SIGNING as ES256, EcdsaKeyPair};

use super::RUNTIME;
use crate::input::{first_fields, texts};
use crate::scratch::file_with;

const HEADER: &str = r#"{"alg":"ES256","kid":"k"}"#;
const CLAIMS: &str = r#"{"sub":"user","iss":"issuer","aud":["us"],"exp":2000,"nbf":1}"#;

/// The example key of RFC 7515, appendix A.3.
const X: &str = "f83OJ3D2xF1Bg8vub9tLe1gHMzV76e8Tus9uPHvRVEU";
const Y: &str = "x_FEzRu9m36HLN_tue659LNpXW6pCyStikYjKIWI5a0";
const D: &str = "jpsQnnGQmL-YBIffH1136cspYG6-0iY7X1fCE9-E9LI";

static KEY: LazyLock<EcdsaKeyPair> = LazyLock::new(|| {
    let [x, y, d] = [X, Y, D].map(|number| BASE64.decode(number).unwrap());
    let point = [vec![4], x, y].concat();
    EcdsaKeyPair::from_private_key_and_public_key(&ES256, &d, &point, &SystemRandom::new()).unwrap()
});
static TOKENS: LazyLock<Tokens> = LazyLock::new(|| {
    let tokens = open(&key_set_seeds()[0]).unwrap();
    assert!(is_accepted(&tokens, &signed_message(HEADER.as_bytes(), CLAIMS.as_bytes())));
    tokens
});

fn open(key_set: &[u8]) -> Option<Tokens> {
    let (file, long) = (file_with(key_set), Duration::from_secs(3600));
    let place = KeyPlace::File(file.path().to_owned());
    let rules = TokenRules {
        keys: KeySource { place, refresh: long, backoff: long, max_backoff: long },
        issuer: Some("issuer".into()),
        audiences: vec!["us".into()],
        subject_claim: "sub".into(),
        clock_skew: Duration::from_secs(30),
    };
    RUNTIME.block_on(Tokens::open(&rules)).ok()
}

fn is_accepted(tokens: &Tokens, message: &[u8]) -> bool {
    matches!(RUNTIME.block_on(tokens.check(message, 1_000_000)), Ok(Ok(_)))
}

fn signed_message(header: &[u8], claims: &[u8]) -> Vec<u8> {
    let signed = format!("{}.{}", BASE64.encode(header), BASE64.encode(claims));
    let signature = BASE64.encode(KEY.sign(&SystemRandom::new(), signed.as_bytes()).unwrap());
    format!("n,a=user,\x01auth=Bearer {signed}.{signature}\x01\x01").into_bytes()
}

pub fn message(input: &[u8]) {
    assert!(!is_accepted(&TOKENS, input), "a token that nobody signed was accepted");
}

pub fn message_seeds() -> Vec<Vec<u8>> {
    let token = [HEADER, CLAIMS, "signature"].map(|part| BASE64.encode(part)).join(".");
    vec![format!("n,a=user,\x01auth=Bearer {token}\x01a=b\x01\x01").into_bytes()]
}

/// A header and claims, which get a valid signature.
pub fn signed(input: &[u8]) {
    let [header, claims] = first_fields(input);
    is_accepted(&TOKENS, &signed_message(header, claims));
}

pub fn signed_seeds() -> Vec<Vec<u8>> {
    texts(&[&[HEADER, CLAIMS]])
}

/// A key set, and the header of a token to try it on.
pub fn key_set(input: &[u8]) {
    let [key_set, header] = first_fields(input);
    if let Some(tokens) = open(key_set) {
        is_accepted(&tokens, &signed_message(header, CLAIMS.as_bytes()));
    }
}

pub fn key_set_seeds() -> Vec<Vec<u8>> {
    let curve =
        format!(r#"{{"keys":[{{"kty":"EC","crv":"P-256","kid":"k","use":"sig","x":"{X}","y":"{Y}"}}]}}"#);
    let rsa = format!(r#"{{"keys":[{{"kty":"RSA","alg":"RS256","e":"AQAB","n":"{}w"}}]}}"#, "_".repeat(341));
    texts(&[&[&curve], &[&curve, HEADER], &[&rsa, r#"{"alg":"RS256"}"#]])
}

/// An HTTP status, and a body.
pub fn fetched(input: &[u8]) {
    if let Some((&status, body)) = input.split_first_chunk() {
        odraz_sasl::client::parse_for_fuzzing(Reply {
            status: u16::from_be_bytes(status),
            body: body.to_vec(),
        });
    }
}

pub fn fetched_seeds() -> Vec<Vec<u8>> {
    let replies = [
        (200, &*format!(r#"{{"access_token":"a.{}.b","expires_in":"60"}}"#, BASE64.encode(CLAIMS))),
        (400, r#"{"error":"invalid_client"}"#),
        (200, r#"{"AccessKeyId":"a","SecretAccessKey":"b","Token":"c","Expiration":"2030-01-01T00:00:00Z"}"#),
        (200, "<AccessKeyId>a<<SecretAccessKey>b<<SessionToken>c<<Expiration>2030-01-01T00:00:00Z<"),
        (403, "<Code>Throttling</Code>"),
        (200, "[profile a] # b\nregion = eu-west-1 ; c\n"),
        (200, "b-1.a.kafka.eu-west-1.amazonaws.com"),
    ]
    .map(|(status, body): (u16, &str)| [&status.to_be_bytes(), body.as_bytes()].concat());
    replies.into()
}
