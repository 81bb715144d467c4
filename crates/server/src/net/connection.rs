//! One client connection. Requests start in order, and their replies leave in order.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncRead, BufReader};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::time::{Instant, timeout, timeout_at};
use tracing::debug;

use super::frames::{FrameLimit, ReadError, STEP_PATIENCE, api_key, read_request};
use super::gate::Gate;
use super::login::Login;
use super::outlet::Outlet;
use super::ports::Socket;
use crate::api::{self, Outcome, Peer};
use crate::memory::Charge;
use crate::metrics::ApiCall;

/// How many requests, and how many of their bytes, may wait for their replies before reading stops.
const PIPELINED_REQUESTS: usize = 32;
const PIPELINED_BYTES: usize = 16 << 20;
/// How long the last replies may take, once a connection without a login has been given up.
const PARTING_TIME: Duration = Duration::from_secs(5);

pub type Inlet = BufReader<Box<dyn AsyncRead + Send + Unpin>>;
/// The replies of a login have no [`Pending`].
pub type Queued = (Outcome, Option<Pending>);

/// What a request holds until it is answered.
pub struct Pending {
    _room: OwnedSemaphorePermit,
    /// With a reference that lets its connection count such requests.
    charge: Option<(Charge, Arc<()>)>,
    call: Option<ApiCall>,
}

/// `seat` is given up once the other end has got past the gate.
pub async fn serve(peer: Arc<Peer>, gate: &Gate, socket: Socket, mut seat: Option<OwnedSemaphorePermit>) {
    let deadline = peer.opened + peer.node.settings.security.authentication_timeout;
    let socket = match &gate.tls {
        Some(tls) => match in_time(&peer, deadline, Box::pin(tls.accept(socket, &peer))).await {
            Ok(socket) => socket,
            Err(error) => return gate.complain(&peer, &error),
        },
        None => socket,
    };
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
    let charged = Arc::new(());
    let reading = async {
        if let Err(error) =
            read_requests(&peer, gate, deadline, BufReader::new(inlet), queue, &mut seat, &charged).await
        {
            gate.complain(&peer, &error);
        }
        // The replies to earlier requests still go out, but a stranger cannot stay by not taking them.
        if gate.sasl.is_some() && peer.identity.get().is_none() {
            tokio::time::sleep(PARTING_TIME).await
        } else {
            std::future::pending().await
        }
    };
    tokio::select! {
        biased;
        () = reading => {}
        result = send_replies(&peer, outlet, queued, &charged) => if let Err(error) = result {
            debug!("cannot reply to {}: {error}", peer.address);
        },
    }
}

async fn in_time<T>(
    peer: &Peer,
    deadline: Instant,
    work: impl Future<Output = Result<T, ReadError>>,
) -> Result<T, ReadError> {
    tokio::select! {
        biased;
        done = timeout_at(deadline, work) => done.unwrap_or(Err(ReadError::Slow)),
        () = peer.node.crowding.displaces_newcomer(), if peer.is_for_clients => Err(ReadError::Displaced),
    }
}

async fn idling(peer: &Peer, has_had_request: bool, room: &Semaphore) -> ReadError {
    let max_idle = peer.node.settings.connections_max_idle;
    if peer.is_for_clients {
        let is_owed_reply = || room.available_permits() < PIPELINED_BYTES;
        return peer.node.crowding.end_of_idling(has_had_request, max_idle, is_owed_reply).await;
    }
    tokio::time::sleep(max_idle).await;
    io::Error::from(io::ErrorKind::TimedOut).into()
}

async fn read_requests(
    peer: &Arc<Peer>,
    gate: &Gate,
    login_deadline: Instant,
    mut inlet: Inlet,
    queue: mpsc::Sender<Queued>,
    seat: &mut Option<OwnedSemaphorePermit>,
    charged: &Arc<()>,
) -> Result<(), ReadError> {
    let settings = &peer.node.settings;
    let limit = FrameLimit { bytes: settings.socket_request_max_bytes, key: "socket.request.max.bytes" };
    let room = Arc::new(Semaphore::new(PIPELINED_BYTES));
    let mut session = None;
    if let Some(sasl) = &gate.sasl {
        session = Some(
            in_time(peer, login_deadline, Box::pin(Login::new(peer, sasl, &mut inlet, &queue).first()))
                .await?,
        );
    }
    *seat = None;
    let mut has_had_request = session.is_some();
    loop {
        let (frame, charge) = tokio::select! {
            biased;
            read = read_request(&mut inlet, limit, peer.read_memory(), &peer.node.request_memory) => read?,
            error = idling(peer, has_had_request, &room) => return Err(error),
        };
        has_had_request = true;
        if let (Some(sasl), Some(current)) = (&gate.sasl, &mut session) {
            if current.is_renewed_by(&frame) {
                let renewal = Login::new(peer, sasl, &mut inlet, &queue).again(frame, current);
                // Its replies wait behind those of earlier requests, which may be held for long.
                let renewal = timeout(settings.connections_max_idle, Box::pin(renewal));
                *current = renewal.await.map_err(io::Error::from)??;
                continue;
            }
            current.check()?;
        }
        let charge = (!charge.is_empty()).then(|| (charge, charged.clone()));
        let call = api_key(&frame).and_then(|key| peer.node.traffic.begin(key, frame.len()));
        let Ok(_room) = room.clone().acquire_many_owned(frame.len().min(PIPELINED_BYTES) as u32).await else {
            return Ok(());
        };
        if queue
            .send((api::dispatch(peer, frame).await?, Some(Pending { _room, charge, call })))
            .await
            .is_err()
        {
            return Ok(());
        }
    }
}

async fn send_replies(
    peer: &Peer,
    mut outlet: Outlet,
    mut queued: mpsc::Receiver<Queued>,
    charged: &Arc<()>,
) -> io::Result<()> {
    let traffic = &peer.node.traffic;
    while let Some((mut outcome, mut held)) = queued.recv().await {
        let call = held.as_mut().and_then(|held| held.call.take());
        while let Outcome::Later(pending) = outcome {
            outcome = pending.await;
        }
        held.iter_mut().for_each(|held| held.charge = None);
        match outcome {
            Outcome::Send(frame) => {
                call.iter().for_each(|call| traffic.note_reply(call, &frame.encoded));
                let sending = outlet.send(frame, &peer.node.workers);
                tokio::select! {
                    biased;
                    sent = timeout(peer.node.settings.connections_max_idle, sending) => sent??,
                    () = hogging(charged) => return Err(io::Error::other("it sends records and takes no replies")),
                }
            }
            Outcome::Hangup => break,
            Outcome::Nothing | Outcome::Later(_) => {}
        }
        call.into_iter().for_each(|call| traffic.end(call));
    }
    timeout(PARTING_TIME, outlet.close()).await?
}

/// Resolves if requests wait for long behind a reply that is not taken. They keep memory from other producers.
async fn hogging(charged: &Arc<()>) {
    loop {
        tokio::time::sleep(STEP_PATIENCE).await;
        if Arc::strong_count(charged) > 1 {
            return;
        }
    }
}
