//! Logins token by token, so that a test can send what no client library would.

use std::num::NonZeroU32;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use odraz_sasl::scram::{Hash, Keys};
use odraz_wire::messages::{SaslAuthenticateRequest, SaslHandshakeRequest};

use super::*;

#[derive(Debug, PartialEq)]
pub enum Ending {
    Refused(ErrorCode, String),
    Closed,
}

pub struct Talk {
    pub connection: RawConnection,
    /// Of the handshake.
    version: i16,
    pub lifetime_ms: i64,
    /// The server's first message of the last SCRAM login.
    pub challenge: String,
}

/// How a SCRAM client departs from the usual.
#[derive(Clone, Copy, Default)]
pub struct Quirks {
    pub extension: &'static str,
    pub repeats_nonce: bool,
}

impl Talk {
    pub fn new(address: &str, version: i16) -> Talk {
        Talk {
            connection: RawConnection::connect(address),
            version,
            lifetime_ms: 0,
            challenge: String::new(),
        }
    }

    pub fn is_served(&mut self) -> bool {
        self.connection.metadata(&[]).is_ok()
    }

    pub fn shake_hands(&mut self, mechanism: &str) -> Result<(), Ending> {
        let request = SaslHandshakeRequest { mechanism: mechanism.to_owned() };
        match self.connection.try_call(&request, self.version).map_err(|_| Ending::Closed)? {
            response if response.error_code.is_error() => {
                Err(Ending::Refused(response.error_code, response.mechanisms.join(",")))
            }
            _ => Ok(()),
        }
    }

    pub fn say(&mut self, token: &str) -> Result<String, Ending> {
        let reply = if self.version == 0 {
            let sent =
                self.connection.send_bytes(&[&(token.len() as u32).to_be_bytes(), token.as_bytes()].concat());
            sent.and_then(|()| self.connection.receive_frame()).ok().flatten().ok_or(Ending::Closed)?
        } else {
            let request = SaslAuthenticateRequest { auth_bytes: token.to_owned().into() };
            let response = self.connection.try_call(&request, 2).map_err(|_| Ending::Closed)?;
            if response.error_code.is_error() {
                return Err(Ending::Refused(response.error_code, response.error_message.unwrap_or_default()));
            }
            self.lifetime_ms = response.session_lifetime_ms;
            response.auth_bytes
        };
        Ok(String::from_utf8(reply.to_vec()).unwrap())
    }

    pub fn log_in(&mut self, mechanism: &str, user: &str, password: &str) -> Result<(), Ending> {
        if mechanism != PLAIN {
            return self.scram(mechanism, user, password, Quirks::default());
        }
        self.shake_hands(PLAIN)?;
        self.say(&format!("\0{user}\0{password}")).map(drop)
    }

    pub fn scram(
        &mut self,
        mechanism: &str,
        user: &str,
        password: &str,
        quirks: Quirks,
    ) -> Result<(), Ending> {
        const NONCE: &str = "clientnonce";
        let hash = Hash::of(mechanism.parse().unwrap()).unwrap();
        self.shake_hands(mechanism)?;
        let first = format!("n={user},r={NONCE}{}", quirks.extension);
        self.challenge = self.say(&format!("n,,{first}"))?;
        let field = |name| self.challenge.split(',').find_map(|field| field.strip_prefix(name)).unwrap();
        let (salt, rounds) =
            (BASE64_STANDARD.decode(field("s=")).unwrap(), field("i=").parse::<NonZeroU32>().unwrap());
        let salted = hash.salted_password(password.as_bytes(), &salt, rounds);
        let last = format!("c=biws,r={}{}", if quirks.repeats_nonce { NONCE } else { "" }, field("r="));
        let conversation = format!("{first},{},{last}", self.challenge).into_bytes();
        let verdict = self.say(&format!(
            "{last},p={}",
            BASE64_STANDARD.encode(hash.client_proof(&salted, &conversation))
        ))?;
        let signature = Keys::new(hash, &salted).server_signature(&conversation);
        assert_eq!(verdict, format!("v={}", BASE64_STANDARD.encode(signature)));
        Ok(())
    }

    /// A refusal comes as a challenge first, which the client acknowledges.
    pub fn bear(&mut self, token: &str) -> Result<(), Ending> {
        self.shake_hands(OAUTH)?;
        match self.say(&format!("n,,\x01auth=Bearer {token}\x01traceId=7\x01\x01"))?.as_str() {
            "" => Ok(()),
            _ => Err(self.say("\x01").expect_err("a login went on after its refusal")),
        }
    }
}

pub fn code(result: Result<(), Ending>) -> Option<ErrorCode> {
    match result {
        Ok(()) => Some(ErrorCode::NONE),
        Err(Ending::Refused(code, _)) => Some(code),
        Err(Ending::Closed) => None,
    }
}

pub const LET_IN: Option<ErrorCode> = Some(ErrorCode::NONE);
pub const REFUSED: Option<ErrorCode> = Some(ErrorCode::SASL_AUTHENTICATION_FAILED);
pub const CLOSED: Option<ErrorCode> = None;
