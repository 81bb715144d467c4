//! The arithmetic of SCRAM (RFC 5802), which both ends share. As in Kafka, no text goes through SASLprep.

use std::fmt;
use std::num::NonZeroU32;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use odraz_settings::security::sasl::Mechanism;
use ring::rand::{SecureRandom, SystemRandom};
use ring::{digest, hmac, pbkdf2};

/// The fewest iterations that Kafka accepts, and its default.
pub const MIN_ITERATIONS: u32 = 4096;
/// The most iterations with which Kafka stores a password.
pub const MAX_ITERATIONS: u32 = 16384;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Hash {
    Sha256,
    Sha512,
}

impl Hash {
    pub fn of(mechanism: Mechanism) -> Option<Self> {
        match mechanism {
            Mechanism::ScramSha256 => Some(Self::Sha256),
            Mechanism::ScramSha512 => Some(Self::Sha512),
            _ => None,
        }
    }

    pub fn mechanism(self) -> Mechanism {
        match self {
            Self::Sha256 => Mechanism::ScramSha256,
            Self::Sha512 => Mechanism::ScramSha512,
        }
    }

    /// The length of a salted password, a key, a proof and a signature.
    pub fn output_len(self) -> usize {
        self.algorithm().digest_algorithm().output_len()
    }

    /// `Hi()` of the RFC. It takes milliseconds, so keep it off the runtime's threads.
    pub fn salted_password(self, password: &[u8], salt: &[u8], iterations: NonZeroU32) -> Vec<u8> {
        let algorithm = match self {
            Self::Sha256 => pbkdf2::PBKDF2_HMAC_SHA256,
            Self::Sha512 => pbkdf2::PBKDF2_HMAC_SHA512,
        };
        let mut salted = vec![0; self.output_len()];
        pbkdf2::derive(algorithm, iterations, salt, password, &mut salted);
        salted
    }

    pub fn hmac(self, key: &[u8], message: &[u8]) -> Vec<u8> {
        hmac::sign(&hmac::Key::new(self.algorithm(), key), message).as_ref().to_vec()
    }

    /// What a client sends to show that it knows the password.
    pub fn client_proof(self, salted_password: &[u8], auth_message: &[u8]) -> Vec<u8> {
        let client_key = self.hmac(salted_password, b"Client Key");
        xor(&client_key, &self.hmac(&self.digest(&client_key), auth_message))
    }

    fn digest(self, bytes: &[u8]) -> Vec<u8> {
        digest::digest(self.algorithm().digest_algorithm(), bytes).as_ref().to_vec()
    }

    fn algorithm(self) -> hmac::Algorithm {
        match self {
            Self::Sha256 => hmac::HMAC_SHA256,
            Self::Sha512 => hmac::HMAC_SHA512,
        }
    }
}

/// What a server keeps of a password.
#[derive(Clone)]
pub struct Keys {
    pub hash: Hash,
    pub stored_key: Vec<u8>,
    pub server_key: Vec<u8>,
}

impl fmt::Debug for Keys {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Keys").field("hash", &self.hash).finish_non_exhaustive()
    }
}

impl Keys {
    pub fn new(hash: Hash, salted_password: &[u8]) -> Self {
        Self {
            hash,
            stored_key: hash.digest(&hash.hmac(salted_password, b"Client Key")),
            server_key: hash.hmac(salted_password, b"Server Key"),
        }
    }

    pub fn accepts_proof(&self, auth_message: &[u8], proof: &[u8]) -> bool {
        let client_key = xor(proof, &self.hash.hmac(&self.stored_key, auth_message));
        proof.len() == self.hash.output_len() && same_secret(&self.hash.digest(&client_key), &self.stored_key)
    }

    /// What a server sends to show that it holds the keys.
    pub fn server_signature(&self, auth_message: &[u8]) -> Vec<u8> {
        self.hash.hmac(&self.server_key, auth_message)
    }
}

/// Compares in a time that does not tell where the two differ.
pub fn same_secret(a: &[u8], b: &[u8]) -> bool {
    let key = hmac::Key::new(hmac::HMAC_SHA256, &[]);
    hmac::verify(&key, a, hmac::sign(&key, b).as_ref()).is_ok()
}

/// Bytes from the system's random source, for a salt or a nonce.
pub fn random_bytes<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    SystemRandom::new().fill(&mut bytes).expect("the system has a random source");
    bytes
}

/// Printable, and without a comma.
pub fn nonce() -> String {
    URL_SAFE_NO_PAD.encode(random_bytes::<24>())
}

/// A user's name as it is written in a message.
pub fn escape_name(name: &str) -> String {
    name.replace('=', "=3D").replace(',', "=2C")
}

/// `None` if an `=` starts no escape.
pub fn unescape_name(escaped: &str) -> Option<String> {
    let mut parts = escaped.split('=');
    let mut name = parts.next()?.to_owned();
    for part in parts {
        let (code, rest) = part.split_at_checked(2)?;
        name.push(match code {
            "2C" => ',',
            "3D" => '=',
            _ => return None,
        });
        name.push_str(rest);
    }
    Some(name)
}

fn xor(a: &[u8], b: &[u8]) -> Vec<u8> {
    a.iter().zip(b).map(|(a, b)| a ^ b).collect()
}
