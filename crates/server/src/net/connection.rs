//! One client connection. Requests start in order, and their replies leave in order.

use std::io;
use std::sync::Arc;

use bytes::{BufMut, Bytes, BytesMut};
use tokio::io::{AsyncRead, AsyncReadExt, BufReader};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::time::timeout;
use tracing::{debug, warn};

use super::outlet::Outlet;
use super::ports::Socket;
use crate::api::{self, BadRequest, Outcome, Peer};

/// How many requests, and how many of their bytes, may wait for their replies before reading stops.
const PIPELINED_REQUESTS: usize = 32;
const PIPELINED_BYTES: usize = 16 << 20;
/// Memory is taken in steps of this size, as the bytes really arrive.
const GROWTH_BYTES: usize = 2 << 20;

#[derive(Debug, thiserror::Error)]
enum ReadError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("it speaks TLS, and this listener is plaintext")]
    Tls,
    #[error("it speaks HTTP, and this is the Kafka port")]
    Http,
    #[error("it announced a request of {size} bytes, and socket.request.max.bytes is {limit}")]
    TooLarge { size: usize, limit: usize },
    #[error(transparent)]
    Request(#[from] BadRequest),
}

type Queued = (Outcome, OwnedSemaphorePermit);

pub async fn serve(peer: Arc<Peer>, socket: Socket) {
    let (inlet, outlet): (Box<dyn AsyncRead + Send + Unpin>, _) = match socket {
        Socket::Tcp(stream) => {
            let (inlet, outlet) = stream.into_split();
            (Box::new(inlet), Outlet::Tcp(Arc::new(outlet)))
        }
        Socket::Other(stream) => {
            let (inlet, outlet) = tokio::io::split(stream);
            (Box::new(inlet), Outlet::Other(Box::new(outlet)))
        }
    };
    let (queue, queued) = mpsc::channel(PIPELINED_REQUESTS);
    let reading = async {
        match read_requests(&peer, BufReader::new(inlet), queue).await {
            Ok(()) => {}
            Err(ReadError::Io(error)) => debug!("the connection from {} ended: {error}", peer.address),
            Err(error) => warn!("closed the connection from {}: {error}", peer.address),
        }
        // The replies to earlier requests still go out.
        std::future::pending().await
    };
    tokio::select! {
        biased;
        () = reading => {}
        result = send_replies(&peer, outlet, queued) => if let Err(error) = result {
            debug!("cannot reply to {}: {error}", peer.address);
        },
    }
}

async fn read_requests(
    peer: &Arc<Peer>,
    mut inlet: impl AsyncRead + Unpin,
    queue: mpsc::Sender<Queued>,
) -> Result<(), ReadError> {
    let settings = &peer.node.settings;
    let room = Arc::new(Semaphore::new(PIPELINED_BYTES));
    loop {
        let frame =
            timeout(settings.connections_max_idle, read_frame(&mut inlet, settings.socket_request_max_bytes));
        let frame = frame.await.map_err(io::Error::from)??;
        let Ok(held) = room.clone().acquire_many_owned(frame.len().min(PIPELINED_BYTES) as u32).await else {
            return Ok(());
        };
        if queue.send((api::dispatch(peer, frame).await?, held)).await.is_err() {
            return Ok(());
        }
    }
}

async fn read_frame(inlet: &mut (impl AsyncRead + Unpin), limit: usize) -> Result<Bytes, ReadError> {
    let announced = inlet.read_u32().await?;
    let size = announced as usize;
    if size > limit {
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

async fn send_replies(peer: &Peer, mut outlet: Outlet, mut queued: mpsc::Receiver<Queued>) -> io::Result<()> {
    while let Some((mut outcome, _held)) = queued.recv().await {
        while let Outcome::Later(pending) = outcome {
            outcome = pending.await;
        }
        match outcome {
            Outcome::Send(frame) => {
                timeout(peer.node.settings.connections_max_idle, outlet.send(frame, &peer.node.workers))
                    .await??;
            }
            Outcome::Hangup => break,
            Outcome::Nothing | Outcome::Later(_) => {}
        }
    }
    Ok(())
}
