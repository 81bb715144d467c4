//! SCRAM (RFC 5802), without channel binding, as in Kafka.

use std::num::NonZeroU32;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::{Accepted, Refusal};
use crate::scram::{Hash, Keys, MIN_ITERATIONS, nonce, random_bytes, unescape_name};

pub const HASHES: [Hash; 2] = [Hash::Sha256, Hash::Sha512];

/// The number of a mechanism in Kafka's requests, and in the metadata.
pub fn code_of(hash: Hash) -> i8 {
    match hash {
        Hash::Sha256 => 1,
        Hash::Sha512 => 2,
    }
}

pub fn hash_of(code: i8) -> Option<Hash> {
    HASHES.into_iter().find(|hash| code_of(*hash) == code)
}

#[derive(Clone)]
pub struct Credential {
    pub salt: Vec<u8>,
    pub iterations: u32,
    pub keys: Keys,
}

impl Credential {
    /// Takes milliseconds.
    pub fn of_password(hash: Hash, password: &str) -> Self {
        let iterations = const { NonZeroU32::new(MIN_ITERATIONS).unwrap() };
        let salt = new_salt();
        let keys = Keys::new(hash, &hash.salted_password(password.as_bytes(), &salt, iterations));
        Self { salt, iterations: iterations.get(), keys }
    }
}

pub fn new_salt() -> Vec<u8> {
    salt_from(&random_bytes::<25>())
}

/// In the form that Kafka's tools give a salt, so that the form does not tell a made-up one.
fn salt_from(seed: &[u8]) -> Vec<u8> {
    seed.iter().take(25).map(|byte| b"0123456789abcdefghijklmnopqrstuvwxyz"[usize::from(byte % 36)]).collect()
}

/// A client's first message.
pub struct Greeting {
    pub user: String,
    /// The part before the user, which the last message must repeat.
    header: String,
    bare: String,
    nonce: String,
}

impl Greeting {
    pub fn parse(token: &[u8]) -> Result<Self, Refusal> {
        let text = std::str::from_utf8(token).map_err(|_| malformed())?;
        let [binding @ ("n" | "y"), acting_for, bare] = text.splitn(3, ',').collect::<Vec<_>>()[..] else {
            return Err(malformed());
        };
        let mut fields = bare.split(',');
        let mut field = |name| fields.next()?.strip_prefix(name).filter(|value| !value.is_empty());
        let user = field("n=").and_then(unescape_name).ok_or_else(malformed)?;
        let nonce = field("r=").ok_or_else(malformed)?.to_owned();
        // Other extensions may be ignored.
        if fields.any(|extension| extension.eq_ignore_ascii_case("tokenauth=true")) {
            return Err(Refusal::openly("this cluster issues no delegation tokens"));
        }
        if !acting_for.is_empty()
            && acting_for.strip_prefix("a=").and_then(unescape_name).as_ref() != Some(&user)
        {
            return Err(Refusal::acts_for_another());
        }
        Ok(Self { user, header: format!("{binding},{acting_for},"), bare: bare.to_owned(), nonce })
    }

    /// What stands for this user if there is none. With the same `secret` it is the same each time, as a real one is.
    pub fn decoy(&self, hash: Hash, secret: &[u8], iterations: u32) -> Credential {
        let salt = salt_from(&hash.hmac(secret, self.user.as_bytes()));
        Credential { salt, iterations, keys: Keys::new(hash, &random_bytes::<32>()) }
    }

    /// An unknown user goes through the whole exchange with the decoy, and fails as a wrong password does.
    pub fn challenge(self, known: Option<Credential>, decoy: Credential) -> Challenge {
        let is_known = known.is_some();
        let Credential { salt, iterations, keys } = known.unwrap_or(decoy);
        let nonce = format!("{}{}", self.nonce, nonce());
        let message = format!("r={nonce},s={},i={iterations}", BASE64_STANDARD.encode(salt));
        Challenge { greeting: self, is_known, keys, nonce, message }
    }
}

pub struct Challenge {
    greeting: Greeting,
    is_known: bool,
    keys: Keys,
    /// The client's and the server's together.
    nonce: String,
    message: String,
}

impl Challenge {
    pub fn message(&self) -> &[u8] {
        self.message.as_bytes()
    }

    pub fn check(self, token: &[u8]) -> Result<Accepted, Refusal> {
        let Greeting { user, header, bare, nonce: client_nonce } = self.greeting;
        let text = std::str::from_utf8(token).map_err(|_| malformed())?;
        let (signed, proof) = text.rsplit_once(",p=").ok_or_else(malformed)?;
        let proof = BASE64_STANDARD.decode(proof).map_err(|_| malformed())?;
        let mut fields = signed.split(',');
        let mut field = |name| fields.next().and_then(|field| field.strip_prefix(name)).ok_or_else(malformed);
        if field("c=")? != BASE64_STANDARD.encode(header) {
            return Err(malformed());
        }
        // librdkafka before 2.6.1 puts its own nonce in front once more. The proof still covers this challenge.
        let nonce = field("r=")?;
        if nonce != self.nonce && nonce.strip_prefix(&client_nonce) != Some(&self.nonce) {
            return Err(Refusal::openly("the nonce is not that of this login"));
        }
        let conversation = format!("{bare},{},{signed}", self.message);
        if !self.keys.accepts_proof(conversation.as_bytes(), &proof) || !self.is_known {
            return Err(Refusal::wrong_password(self.is_known.then_some(&user)));
        }
        let signature = BASE64_STANDARD.encode(self.keys.server_signature(conversation.as_bytes()));
        Ok(Accepted { user, reply: format!("v={signature}").into_bytes(), expires_ms: None })
    }
}

fn malformed() -> Refusal {
    Refusal::openly("the message is not one of SCRAM without channel binding")
}

#[cfg(test)]
mod tests {
    use super::*;

    const HASH: Hash = Hash::Sha256;

    fn challenge(first: &str) -> Result<Challenge, Refusal> {
        let greeting = Greeting::parse(first.as_bytes())?;
        let known = Credential { salt: b"salt".into(), iterations: 1, keys: Keys::new(HASH, b"salted") };
        let (known, decoy) = ((greeting.user == "a,=b").then_some(known), greeting.decoy(HASH, b"secret", 1));
        Ok(greeting.challenge(known, decoy))
    }

    fn answer(challenge: &Challenge, start: &str) -> String {
        let signed = format!("{start}{}", challenge.nonce);
        let conversation = format!("{},{},{signed}", challenge.greeting.bare, challenge.message);
        format!(
            "{signed},p={}",
            BASE64_STANDARD.encode(HASH.client_proof(b"salted", conversation.as_bytes()))
        )
    }

    fn logs_in(first: &str, start: &str) -> bool {
        challenge(first).is_ok_and(|challenge| {
            let last = answer(&challenge, start);
            challenge.check(last.as_bytes()).is_ok()
        })
    }

    #[test]
    fn the_nonce_and_the_header_must_come_back() {
        const FIRST: &str = "n,,n=a=2C=3Db,r=abc";
        assert!(logs_in(FIRST, "c=biws,r=") && logs_in(FIRST, "c=biws,r=abc"));
        assert!(logs_in("y,,n=a=2C=3Db,r=abc,tokenauth=false,x=y", "c=eSws,r="));
        assert!(!logs_in(FIRST, "c=biws,r=x") && !logs_in(FIRST, "c=eSws,r=") && !logs_in(FIRST, "r="));
        let earlier = answer(&challenge(FIRST).unwrap(), "c=biws,r=");
        assert!(challenge(FIRST).unwrap().check(earlier.as_bytes()).is_err());
    }

    #[test]
    fn a_greeting_that_asks_for_more_is_refused() {
        for first in [
            "",
            "n,,",
            "n,,n=,r=a",
            "n,,n=a=,r=a",
            "p=x,,n=a,r=a",
            "n,a=b,n=a,r=a",
            "n,,n=a,r=a,tokenauth=true",
        ] {
            assert!(challenge(first).is_err(), "{first}");
        }
    }
}
