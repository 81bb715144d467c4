//! The frames that a client sends, and the reasons to read no more of them.

use std::io;
use std::time::Duration;

use bytes::{BufMut, Bytes, BytesMut};
use odraz_wire::Request;
use odraz_wire::messages::ProduceRequest;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::time::timeout;

use crate::api::BadRequest;
use crate::memory::{Charge, RequestMemory};

/// Memory is taken in steps of this size, as the bytes really arrive.
const GROWTH_BYTES: usize = 2 << 20;
const KEY_BYTES: usize = 2;
/// Half a Produce request holds memory that others may be waiting for. Kafka's clients give up sooner.
pub const STEP_PATIENCE: Duration = Duration::from_secs(60);

/// Why a connection is closed.
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("it speaks TLS, and this listener is plaintext")]
    Tls,
    #[error("it speaks plaintext, and this listener expects TLS; check the client's security.protocol")]
    Plaintext,
    #[error("it speaks HTTP, and this is the Kafka port")]
    Http,
    #[error("it announced a request of {size} bytes, and {} is {}", .limit.key, .limit.bytes)]
    TooLarge { size: usize, limit: FrameLimit },
    #[error(transparent)]
    Request(#[from] BadRequest),
    #[error("its TLS handshake failed: {0}")]
    Handshake(String),
    #[error("it sent API key {0} without a SASL login; check the client's security.protocol")]
    NoLogin(i16),
    #[error("its {mechanism} login failed: {reason}")]
    Login { mechanism: &'static str, reason: String },
    #[error("it did not authenticate within connection.authentication.timeout.ms")]
    Slow,
    #[error("its session has expired, and it did not log in again")]
    Expired,
    #[error("it took over a minute for a part of a Produce request")]
    Stalled,
}

impl ReadError {
    pub fn is_of_authentication(&self) -> bool {
        matches!(
            self,
            Self::Handshake(_) | Self::NoLogin(_) | Self::Login { .. } | Self::Slow | Self::Expired
        )
    }
}

#[derive(Debug, Clone, Copy)]
pub struct FrameLimit {
    pub bytes: usize,
    /// The setting that it comes from.
    pub key: &'static str,
}

pub async fn read_frame(inlet: &mut (impl AsyncRead + Unpin), limit: FrameLimit) -> Result<Bytes, ReadError> {
    let (size, mut frame) = (read_size(inlet, limit).await?, BytesMut::new());
    read_until(inlet, &mut frame, size).await?;
    Ok(frame.freeze())
}

/// As [`read_frame`], but a Produce request is read only as far as `memory` has room.
pub async fn read_request(
    inlet: &mut (impl AsyncRead + Unpin),
    limit: FrameLimit,
    memory: &RequestMemory,
) -> Result<(Bytes, Charge), ReadError> {
    let (size, mut frame, mut charge) = (read_size(inlet, limit).await?, BytesMut::new(), Charge::default());
    read_until(inlet, &mut frame, size.min(KEY_BYTES)).await?;
    if api_key(&frame) != Some(ProduceRequest::API.key) {
        read_until(inlet, &mut frame, size).await?;
    }
    while frame.len() < size {
        let paid_bytes = size.min(frame.len() + memory.next_step(frame.len()));
        memory.charge(&mut charge, paid_bytes - frame.len()).await;
        let step = read_until(inlet, &mut frame, paid_bytes);
        timeout(STEP_PATIENCE, step).await.map_err(|_| ReadError::Stalled)??;
    }
    Ok((frame.freeze(), charge))
}

async fn read_size(inlet: &mut (impl AsyncRead + Unpin), limit: FrameLimit) -> Result<usize, ReadError> {
    let announced = inlet.read_u32().await?;
    let size = announced as usize;
    match &announced.to_be_bytes() {
        _ if size <= limit.bytes => Ok(size),
        [0x16, 0x03, ..] => Err(ReadError::Tls),
        b"GET " | b"POST" | b"HEAD" => Err(ReadError::Http),
        _ => Err(ReadError::TooLarge { size, limit }),
    }
}

async fn read_until(
    inlet: &mut (impl AsyncRead + Unpin),
    frame: &mut BytesMut,
    len: usize,
) -> io::Result<()> {
    while frame.len() < len {
        let missing = len - frame.len();
        frame.reserve(missing.min(GROWTH_BYTES));
        if inlet.read_buf(&mut (&mut *frame).limit(missing)).await? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    Ok(())
}

/// That of a request, without decoding its header.
pub fn api_key(frame: &[u8]) -> Option<i16> {
    frame.first_chunk().map(|key| i16::from_be_bytes(*key))
}
