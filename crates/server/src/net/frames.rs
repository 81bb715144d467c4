//! The frames that a client sends, and the reasons to read no more of them.

use std::io;
use std::time::Duration;

use bytes::{BufMut, Bytes};
use odraz_wire::Request;
use odraz_wire::messages::ProduceRequest;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::time::{Instant, timeout};

use crate::api::BadRequest;
use crate::memory::{Charge, RequestMemory, SMALLEST_STEP_BYTES, Share};

const KEY_BYTES: usize = 2;
/// A request up to this size is read without asking for memory.
const SMALL_BYTES: usize = SMALLEST_STEP_BYTES;
/// Half a request holds memory that others may come to need. Kafka's clients give up sooner.
pub const STEP_PATIENCE: Duration = Duration::from_secs(60);
/// Once others wait for that memory, [`SMALL_BYTES`] must arrive in this time.
const PATIENCE_IN_SHORTAGE: Duration = Duration::from_secs(2);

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
    #[error("it took over a minute for a part of a request")]
    Stalled,
    #[error("it stalled in the middle of a request, while others waited for queued.max.request.bytes")]
    StalledInShortage,
    #[error("it was idle, and the node needed its place for a new connection; see max.connections")]
    Displaced,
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

/// Reads only as far as `share` has room, and gives that back at the end.
pub async fn read_frame(
    inlet: &mut (impl AsyncRead + Unpin),
    limit: FrameLimit,
    share: &Share,
) -> Result<Bytes, ReadError> {
    let (size, mut frame) = (read_size(inlet, limit).await?, Vec::new());
    read_start(inlet, &mut frame, size).await?;
    read_rest(inlet, &mut frame, size, share).await?;
    Ok(frame.into())
}

/// As [`read_frame`], but a Produce request draws on memory of its own, and keeps it.
pub async fn read_request(
    inlet: &mut (impl AsyncRead + Unpin),
    limit: FrameLimit,
    share: &Share,
    memory: &RequestMemory,
) -> Result<(Bytes, Charge), ReadError> {
    let (size, mut frame) = (read_size(inlet, limit).await?, Vec::new());
    read_start(inlet, &mut frame, size).await?;
    let charge = if api_key(&frame) != Some(ProduceRequest::API.key) {
        read_rest(inlet, &mut frame, size, share).await.map(|_| Charge::default())?
    } else if size <= SMALL_BYTES {
        memory.charge_small_produce(size).await
    } else {
        read_rest(inlet, &mut frame, size, &memory.produce).await?
    };
    Ok((frame.into(), charge))
}

/// All of a small frame, or else its API key.
async fn read_start(
    inlet: &mut (impl AsyncRead + Unpin),
    frame: &mut Vec<u8>,
    size: usize,
) -> Result<(), ReadError> {
    let len = if size <= SMALL_BYTES { size } else { KEY_BYTES };
    frame.reserve_exact(len);
    Ok(timeout(STEP_PATIENCE, read_until(inlet, frame, len)).await.map_err(|_| ReadError::Stalled)??)
}

async fn read_rest(
    inlet: &mut (impl AsyncRead + Unpin),
    frame: &mut Vec<u8>,
    size: usize,
    share: &Share,
) -> Result<Charge, ReadError> {
    let mut charge = Charge::default();
    while frame.len() < size {
        let paid_bytes = size.min(frame.len() + share.next_step(frame.len()));
        share.charge(&mut charge, paid_bytes - frame.len()).await;
        if paid_bytes > frame.capacity() {
            frame.reserve_exact(paid_bytes.max(size.min(2 * frame.len())) - frame.len());
        }
        let (deadline, mut earlier_bytes) = (Instant::now() + STEP_PATIENCE, frame.len());
        loop {
            match timeout(PATIENCE_IN_SHORTAGE, read_until(inlet, frame, paid_bytes)).await {
                Ok(read) => break read?,
                Err(_) if Instant::now() >= deadline => return Err(ReadError::Stalled),
                Err(_) if share.is_exhausted() && frame.len() - earlier_bytes < SMALL_BYTES => {
                    return Err(ReadError::StalledInShortage);
                }
                Err(_) => earlier_bytes = frame.len(),
            }
        }
    }
    Ok(charge)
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

async fn read_until(inlet: &mut (impl AsyncRead + Unpin), frame: &mut Vec<u8>, len: usize) -> io::Result<()> {
    while frame.len() < len {
        let missing = len - frame.len();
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

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncWriteExt, DuplexStream, duplex};

    use super::*;

    const LIMIT: FrameLimit = FrameLimit { bytes: 100 << 20, key: "the limit" };

    /// The two ends of a connection, on which a frame of this API has begun to arrive.
    async fn begun(key: i16, size: usize, sent_bytes: usize) -> (DuplexStream, DuplexStream) {
        let (mut client, inlet) = duplex(1 << 20);
        let mut bytes = [&(size as u32).to_be_bytes()[..], &key.to_be_bytes()].concat();
        bytes.resize(4 + sent_bytes, 0);
        client.write_all(&bytes).await.unwrap();
        (client, inlet)
    }

    async fn read(
        memory: &RequestMemory,
        mut ends: (DuplexStream, DuplexStream),
    ) -> (Result<usize, String>, Instant) {
        let outcome = read_request(&mut ends.1, LIMIT, &memory.other, memory).await;
        (outcome.map(|(frame, _)| frame.len()).map_err(|error| error.to_string()), Instant::now())
    }

    #[tokio::test(start_paused = true)]
    async fn half_a_request_is_given_a_minute() {
        let memory = RequestMemory::new(256 << 20);
        for (key, size) in [(0, 100), (0, 1 << 20), (3, 100), (3, 1 << 20)] {
            let start = Instant::now();
            let (outcome, end) = read(&memory, begun(key, size, 50).await).await;
            assert_eq!(outcome, Err(ReadError::Stalled.to_string()));
            assert_eq!((end - start).as_secs(), STEP_PATIENCE.as_secs());
        }
    }

    #[tokio::test(start_paused = true)]
    async fn stalled_requests_give_way_to_those_that_wait_and_never_hold_up_small_ones() {
        for key in [0, 3] {
            let (memory, start) = (RequestMemory::new(64 << 10), Instant::now());
            let stalled = || begun(key, 1 << 20, 200 << 10);
            let (first, _, (small, small_end), (large, large_end)) = tokio::join!(
                biased;
                read(&memory, stalled().await),
                read(&memory, stalled().await),
                read(&memory, begun(key, 100, 100).await),
                read(&memory, begun(key, 300 << 10, 300 << 10).await),
            );
            assert_eq!(first.0, Err(ReadError::StalledInShortage.to_string()));
            assert_eq!((small, small_end, large), (Ok(100), start, Ok(300 << 10)));
            assert!(large_end - start < STEP_PATIENCE / 4);
        }
    }
}
