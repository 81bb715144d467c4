//! `odraz demo`: a failover between two real nodes, told step by step.

mod applications;
mod broker;
mod narrator;
mod processes;
mod story;
mod tally;

use std::time::Duration;

use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{Instant, timeout};

use self::narrator::Narrator;
use crate::failure::Failure;
use crate::output::span;
use crate::serve::StopSignals;

/// Far more than the slowest machine needs. It bounds every wait of the story.
const TIME_LIMIT: Duration = Duration::from_secs(100);

pub async fn run() -> Result<(), Failure> {
    let no_signals = |error| Failure::Work(format!("cannot catch signals: {error}"));
    let mut stop = StopSignals::listen().map_err(no_signals)?;
    let mut hangup = signal(SignalKind::hangup()).map_err(no_signals)?;
    let folder = tempfile::Builder::new().prefix("odraz-demo-").tempdir().map_err(|error| {
        Failure::Work(format!("cannot create a temporary folder: {error}; set TMPDIR to a writable folder"))
    })?;
    let (started, mut narrator) = (Instant::now(), Narrator::new());
    let interrupted = || Err(Failure::Work("the demo was interrupted".to_owned()));
    // The story owns the child processes, so they end with this statement, however it ends.
    let result = tokio::select! {
        biased;
        () = stop.received() => interrupted(),
        _ = hangup.recv() => interrupted(),
        told = timeout(TIME_LIMIT, story::tell(&mut narrator, folder.path())) => told.unwrap_or_else(|_| {
            Err(Failure::Work(format!("the last step had not ended after {} s", TIME_LIMIT.as_secs())))
        }),
    };
    let removed = folder.close().map_err(|error| Failure::Work(format!("cannot clean up: {error}")));
    result.and(removed)?;
    let took = span(i64::try_from(started.elapsed().as_millis()).unwrap_or(i64::MAX));
    narrator.paragraph(&format!("That took {took}. Both nodes are stopped and their folder is removed."))?;
    narrator.paragraph("To mirror your own Kafka:")?;
    narrator.highlight("odraz serve --mirror YOUR-KAFKA:9092")
}
