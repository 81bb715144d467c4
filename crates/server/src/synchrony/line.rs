//! The connection on which acknowledgements go to one broker of the source. None waits for the reply to another.

use std::sync::Arc;
use std::time::Duration;

use odraz_client::{ClientError, Connection};
use odraz_wire::synchrony::{AcknowledgeCopyRequest, AcknowledgeCopyResponse};
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;

use crate::mirror::Source;
use crate::node::Node;

/// A call waits here only while there is no connection, or the window is full.
const QUEUE: usize = 2;
const WINDOW: usize = 256;
const PATIENCE: Duration = Duration::from_secs(5);
const SILENT: &str = "the source has stopped answering";

/// Its task ends when it is dropped.
pub(super) struct Line(mpsc::Sender<(AcknowledgeCopyRequest, Responder)>);

#[derive(Clone)]
pub(super) enum Fault {
    Unsupported,
    Unreachable(String),
}

pub(super) type Outcome = Result<AcknowledgeCopyResponse, Fault>;
type Responder = oneshot::Sender<Outcome>;
type Calls = mpsc::Receiver<(AcknowledgeCopyRequest, Responder)>;

impl From<ClientError> for Fault {
    fn from(error: ClientError) -> Self {
        match error {
            ClientError::Unsupported { .. } => Self::Unsupported,
            error => Self::Unreachable(error.to_string()),
        }
    }
}

impl Line {
    pub fn open(node: &Node, source: Arc<Source>, broker: i32) -> Self {
        let (sender, calls) = mpsc::channel(QUEUE);
        node.tasks.spawn_vital("acknowledgement", serve(source, broker, calls)).detach();
        Self(sender)
    }

    pub fn has_room(&self) -> bool {
        self.0.capacity() > 0
    }

    pub fn call(&self, request: AcknowledgeCopyRequest) -> impl Future<Output = Outcome> + use<> {
        let (responder, outcome) = oneshot::channel();
        let _ = self.0.try_send((request, responder));
        async {
            outcome.await.unwrap_or_else(|_| Err(Fault::Unreachable("the connection was lost".to_owned())))
        }
    }
}

async fn in_time<T>(work: impl Future<Output = Result<T, ClientError>>) -> Result<T, Fault> {
    Ok(timeout(PATIENCE, work).await.map_err(|_| Fault::Unreachable(SILENT.to_owned()))??)
}

async fn serve(source: Arc<Source>, broker: i32, mut calls: Calls) {
    let mut connection = None;
    while let Some((request, responder)) = calls.recv().await {
        let first = in_time(async {
            let mut open = match connection.take() {
                Some(open) => open,
                None => source.cluster.connect_broker(broker).await?,
            };
            open.call(&request).await.map(|response| (open, response))
        });
        match first.await {
            Ok((mut open, response)) => {
                let _ = responder.send(Ok(response));
                connection = pipeline(&mut open, &mut calls).await.ok().map(|()| open);
            }
            Err(fault) => drop(responder.send(Err(fault))),
        }
    }
}

/// Returns `Ok` when the login must be renewed, or the line is dropped.
async fn pipeline(connection: &mut Connection, calls: &mut Calls) -> Result<(), Fault> {
    let version = connection.version::<AcknowledgeCopyRequest>()?;
    let (mut requests, mut replies) = in_time(connection.pipeline(version)).await?;
    let (sent, mut unanswered) = mpsc::channel::<Responder>(WINDOW);
    let sending = async move {
        while let Ok(room) = sent.reserve().await
            && !requests.is_expiring()
            && let Some((request, responder)) = calls.recv().await
        {
            in_time(requests.send(&request)).await?;
            room.send(responder);
        }
        Ok(())
    };
    let receiving = async move {
        while let Some(responder) = unanswered.recv().await {
            let outcome = in_time(replies.receive()).await;
            let fault = outcome.as_ref().err().cloned();
            let _ = responder.send(outcome);
            fault.map_or(Ok(()), Err)?;
        }
        Ok(())
    };
    tokio::try_join!(biased; sending, receiving).map(drop)
}
