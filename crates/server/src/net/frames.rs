//! The frames that a client sends, and the reasons to read no more of them.

use std::io;

use bytes::{BufMut, Bytes, BytesMut};
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::api::BadRequest;

/// Memory is taken in steps of this size, as the bytes really arrive.
const GROWTH_BYTES: usize = 2 << 20;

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
    let announced = inlet.read_u32().await?;
    let size = announced as usize;
    if size > limit.bytes {
        return Err(match &announced.to_be_bytes() {
            [0x16, 0x03, ..] => ReadError::Tls,
            b"GET " | b"POST" | b"HEAD" => ReadError::Http,
            _ => ReadError::TooLarge { size, limit },
        });
    }
    let mut frame = BytesMut::new();
    while frame.len() < size {
        let missing = size - frame.len();
        frame.reserve(missing.min(GROWTH_BYTES));
        if inlet.read_buf(&mut (&mut frame).limit(missing)).await? == 0 {
            return Err(io::Error::from(io::ErrorKind::UnexpectedEof).into());
        }
    }
    Ok(frame.freeze())
}

/// That of a request, without decoding its header.
pub fn api_key(frame: &[u8]) -> Option<i16> {
    frame.first_chunk().map(|key| i16::from_be_bytes(*key))
}
