//! When the node has all the connections that it may have, an idle one makes way for a new one.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::sleep;

use super::frames::ReadError;

/// A client sends its first request at once.
const IDLE_BEFORE_FIRST_REQUEST: Duration = Duration::from_secs(1);
/// Clients take a close as they take that of `connections.max.idle.ms`, and connect again when they need to.
const IDLE_AFTER_A_REQUEST: Duration = Duration::from_secs(30);

/// Each connection that would make way holds a reference.
#[derive(Default)]
pub struct Crowding(Arc<Notify>);

impl Crowding {
    /// Has the connection close that has been willing to for longest. False if none is.
    pub fn displace_one(&self) -> bool {
        let has_one = Arc::strong_count(&self.0) > 1;
        if has_one {
            self.0.notify_one();
        }
        has_one
    }

    /// Resolves when a connection that has not got as far as its first request must make way.
    pub async fn displaces_newcomer(&self) {
        sleep(IDLE_BEFORE_FIRST_REQUEST).await;
        self.0.clone().notified_owned().await
    }

    /// Resolves when a connection has waited long enough for its next request. While it is owed a reply, its place
    /// would not come free.
    pub async fn end_of_idling(
        &self,
        has_had_request: bool,
        max_idle: Duration,
        is_owed_reply: impl Fn() -> bool,
    ) -> ReadError {
        let safe =
            max_idle.min(if has_had_request { IDLE_AFTER_A_REQUEST } else { IDLE_BEFORE_FIRST_REQUEST });
        sleep(safe).await;
        let displaced = async {
            while is_owed_reply() {
                sleep(IDLE_AFTER_A_REQUEST).await;
            }
            self.0.clone().notified_owned().await
        };
        match tokio::time::timeout(max_idle - safe, displaced).await {
            Ok(()) => ReadError::Displaced,
            Err(elapsed) => std::io::Error::from(elapsed).into(),
        }
    }
}
