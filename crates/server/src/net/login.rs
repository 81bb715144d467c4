//! A SASL login as it travels: the handshake, the tokens of either handshake version, and the session that follows.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use odraz_sasl::server::{Accepted, Refusal};
use odraz_wire::frame::{self, RequestHeader};
use odraz_wire::messages::ApiVersionsRequest;
use odraz_wire::messages::sasl_authenticate::*;
use odraz_wire::messages::sasl_handshake::*;
use odraz_wire::{Encoded, ErrorCode, Request};
use tokio::sync::mpsc;
use tokio::time::Instant;
use tracing::debug;

use super::connection::{Inlet, Queued};
use super::frames::{ReadError, api_key, read_frame};
use super::mechanisms::{Check, Mechanism, SaslGate};
use super::outlet::Frame;
use crate::api::{self, BadRequest, Outcome, Peer};

/// Stands for a token that never ends, and can still be added to an instant.
const LONGEST_SESSION: Duration = Duration::from_secs(100 * 365 * 86_400);

pub struct Session {
    mechanism: &'static str,
    ends: Option<Instant>,
}

impl Session {
    /// As in Kafka, only a session that ends can be renewed (KIP-368).
    pub fn is_renewed_by(&self, request: &[u8]) -> bool {
        self.ends.is_some() && api_key(request) == Some(SaslHandshakeRequest::API.key)
    }

    pub fn check(&self) -> Result<(), ReadError> {
        if self.ends.is_some_and(|end| Instant::now() >= end) { Err(ReadError::Expired) } else { Ok(()) }
    }
}

pub struct Login<'a> {
    peer: &'a Arc<Peer>,
    sasl: &'a SaslGate,
    inlet: &'a mut Inlet,
    queue: &'a mpsc::Sender<Queued>,
    /// After a handshake of version 0, tokens travel with their size alone.
    has_bare_tokens: bool,
    /// The request that brought the last token.
    asked: Option<RequestHeader>,
}

impl<'a> Login<'a> {
    pub fn new(
        peer: &'a Arc<Peer>,
        sasl: &'a SaslGate,
        inlet: &'a mut Inlet,
        queue: &'a mpsc::Sender<Queued>,
    ) -> Self {
        Self { peer, sasl, inlet, queue, has_bare_tokens: false, asked: None }
    }

    pub async fn first(self) -> Result<Session, ReadError> {
        loop {
            let request = read_frame(self.inlet, self.sasl.frame_limit, self.peer.read_memory()).await?;
            if api_key(&request) != Some(ApiVersionsRequest::API.key) {
                return self.run(request, None).await;
            }
            let versions = api::dispatch(self.peer, request).await?;
            self.queue(versions).await?;
        }
    }

    pub async fn again(self, handshake: Bytes, session: &Session) -> Result<Session, ReadError> {
        self.run(handshake, Some(session.mechanism)).await
    }

    async fn run(mut self, handshake: Bytes, earlier: Option<&str>) -> Result<Session, ReadError> {
        let mechanism = self.shake_hands(handshake).await?;
        let verdict = self.exchange(mechanism).await?.and_then(|accepted| {
            let principal = format!("User:{}", accepted.user);
            if earlier.is_some_and(|earlier| earlier != mechanism.name) {
                Err(Refusal::openly("the mechanism cannot change when a session is renewed"))
            } else if **self.peer.identity.get_or_init(|| principal.as_str().into()) != principal {
                Err(Refusal::openly("the principal cannot change when a session is renewed"))
            } else {
                Ok(accepted)
            }
        });
        match verdict {
            Ok(accepted) => self.admit(mechanism, accepted).await,
            Err(refusal) => {
                // The reason is logged even if the client leaves without hearing it.
                let _ = self.refuse(&refusal).await;
                Err(ReadError::Login { mechanism: mechanism.name, reason: refusal.for_log })
            }
        }
    }

    async fn shake_hands(&mut self, request: Bytes) -> Result<&'a Mechanism, ReadError> {
        let (header, request) = decode::<SaslHandshakeRequest>(request)?;
        self.has_bare_tokens = header.version == 0;
        let offered = &self.sasl.mechanisms;
        let chosen = offered.iter().find(|mechanism| mechanism.name == request.mechanism);
        let response = SaslHandshakeResponse {
            error_code: chosen.map_or(ErrorCode::UNSUPPORTED_SASL_MECHANISM, |_| ErrorCode::NONE),
            mechanisms: offered.iter().map(|mechanism| mechanism.name.to_owned()).collect(),
        };
        self.respond::<SaslHandshakeRequest>(&header, &response).await?;
        chosen.ok_or_else(|| {
            let (asked, enabled) =
                (request.mechanism.escape_debug().take(40), response.mechanisms.join(", "));
            let reason =
                format!("it asked for '{}', and this listener has {enabled}", String::from_iter(asked));
            ReadError::Login { mechanism: "SASL", reason }
        })
    }

    async fn exchange(&mut self, mechanism: &Mechanism) -> Result<Result<Accepted, Refusal>, ReadError> {
        let token = self.receive().await?;
        // A client takes a refusal as final. One that is cut off tries again, or elsewhere.
        let unable = |reason: String| ReadError::Login { mechanism: mechanism.name, reason };
        match &mechanism.check {
            Check::Plain(passwords) => Ok(passwords.check(&token)),
            Check::Tokens(tokens) => tokens.check(&token, self.peer.node.env.wall_ms()).await.map_err(unable),
            Check::Scram(users) => match users.challenge(&self.peer.node, &token).await.map_err(unable)? {
                Ok(challenge) => {
                    self.send(challenge.message(), 0).await?;
                    Ok(challenge.check(&self.receive().await?))
                }
                Err(refusal) => Ok(Err(refusal)),
            },
        }
    }

    async fn admit(&mut self, mechanism: &Mechanism, accepted: Accepted) -> Result<Session, ReadError> {
        let now_ms = self.peer.node.env.wall_ms();
        // A lifetime of 0 would tell the client that the session has no end.
        let until = |end_ms: i64| Duration::from_millis(end_ms.saturating_sub(now_ms).max(1) as u64);
        let limits = accepted.expires_ms.map(until).into_iter().chain(mechanism.max_session);
        let lifetime = limits.min().map(|lifetime| lifetime.min(LONGEST_SESSION));
        self.send(&accepted.reply, lifetime.map_or(0, |lifetime| lifetime.as_millis() as i64)).await?;
        debug!("{} logged in as {:?} with {}", self.peer.address, self.peer.principal(), mechanism.name);
        Ok(Session { mechanism: mechanism.name, ends: lifetime.map(|lifetime| Instant::now() + lifetime) })
    }

    async fn refuse(&mut self, refusal: &Refusal) -> Result<(), ReadError> {
        if refusal.is_first_a_challenge {
            self.send(refusal.for_client.as_bytes(), 0).await?;
            self.receive().await?;
        }
        tokio::time::sleep(self.sasl.failure_delay).await;
        // Bare tokens have no room for an error. The connection just closes.
        let Some(header) = self.asked.take() else { return Ok(()) };
        let response = SaslAuthenticateResponse {
            error_code: ErrorCode::SASL_AUTHENTICATION_FAILED,
            error_message: Some(refusal.for_client.clone()),
            ..Default::default()
        };
        self.respond::<SaslAuthenticateRequest>(&header, &response).await
    }

    async fn receive(&mut self) -> Result<Bytes, ReadError> {
        let frame = read_frame(self.inlet, self.sasl.frame_limit, self.peer.read_memory()).await?;
        if self.has_bare_tokens {
            return Ok(frame);
        }
        let (header, request) = decode::<SaslAuthenticateRequest>(frame)?;
        self.asked = Some(header);
        Ok(request.auth_bytes)
    }

    async fn send(&mut self, token: &[u8], session_lifetime_ms: i64) -> Result<(), ReadError> {
        let Some(header) = self.asked.take() else {
            let bytes = [&(token.len() as u32).to_be_bytes(), token].concat();
            return self.queue(reply(Encoded { bytes, ..Default::default() })).await;
        };
        let auth_bytes = Bytes::copy_from_slice(token);
        let response = SaslAuthenticateResponse { auth_bytes, session_lifetime_ms, ..Default::default() };
        self.respond::<SaslAuthenticateRequest>(&header, &response).await
    }

    fn respond<R: Request>(
        &self,
        header: &RequestHeader,
        response: &R::Response,
    ) -> impl Future<Output = Result<(), ReadError>> + use<'a, R> {
        self.queue(reply(frame::encode_response::<R>(response, header.version, header.correlation_id)))
    }

    fn queue(&self, outcome: Outcome) -> impl Future<Output = Result<(), ReadError>> + use<'a> {
        let sent = self.queue.send((outcome, None));
        async { sent.await.map_err(|_| io::Error::from(io::ErrorKind::BrokenPipe).into()) }
    }
}

fn reply(encoded: Encoded) -> Outcome {
    Outcome::Send(Frame { encoded, stored: Vec::new() })
}

/// The one request that may come now.
fn decode<R: Request>(request: Bytes) -> Result<(RequestHeader, R), ReadError> {
    let (header, body) = RequestHeader::decode(request).map_err(BadRequest::Header)?;
    let (api, version) = (R::API, header.version);
    if header.api_key != api.key {
        return Err(ReadError::NoLogin(header.api_key));
    }
    if !(api.min_version..=api.max_version).contains(&version) {
        return Err(BadRequest::UnsupportedVersion { api, version }.into());
    }
    let malformed = |cause| BadRequest::Body { api: api.name, version, cause };
    Ok((header, frame::decode_request(body, version).map_err(malformed)?))
}
