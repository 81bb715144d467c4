//! Finds the groups that this node syncs at each broker of the source, over connections that time the broker's work.

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::future::join_all;
use odraz_client::Connection;
use odraz_settings::MirrorSettings;
use odraz_wire::messages::ApiVersionsRequest;
use odraz_wire::{ApiError, ErrorCode};
use tokio::time::{Instant, timeout};

use super::source_groups::{list_groups, list_share_groups};
use super::sync::Round;
use crate::groups;

/// A broker that hangs holds the next round of the others up for this long.
const CALL_PATIENCE: Duration = Duration::from_secs(10);
/// What even the lightest call may cost a broker. An old source takes a call for each group.
const CALL_OVERHEAD: Duration = Duration::from_millis(1);

/// Tells a broker's work from the time on the line.
pub(super) struct TimedConnection {
    pub inner: Connection,
    round_trip: Duration,
    /// In this round.
    pub busy: Duration,
}

impl TimedConnection {
    async fn open(round: &Round<'_>, broker: i32) -> Result<Self, ApiError> {
        let refusal = |error| round.source.refusal(&error);
        let (mut inner, began) =
            (round.source.cluster.connect_broker(broker).await.map_err(refusal)?, Instant::now());
        in_time(async {
            inner.call_at(&ApiVersionsRequest::default(), 0, Duration::ZERO).await.map_err(refusal)
        })
        .await?;
        Ok(Self { inner, round_trip: began.elapsed(), busy: Duration::ZERO })
    }

    /// The part of each call that is known to be spent on the line.
    pub fn distance(&self) -> Duration {
        self.round_trip.saturating_sub(CALL_OVERHEAD)
    }

    pub fn note_calls(&mut self, began: Instant, count: usize) {
        let each = began.elapsed() / count.max(1) as u32;
        self.round_trip = self.round_trip.min(each);
        self.busy += (each - self.distance()) * count as u32;
    }
}

pub(super) async fn in_time<T>(call: impl Future<Output = Result<T, ApiError>>) -> Result<T, ApiError> {
    timeout(CALL_PATIENCE, call)
        .await
        .unwrap_or(Err(ErrorCode::REQUEST_TIMED_OUT.because("it does not answer")))
}

pub fn is_selected(settings: &MirrorSettings, group: &str) -> bool {
    settings.groups_include.matches(group) && !settings.groups_exclude.matches(group)
}

type Listing = Result<(TimedConnection, Vec<String>), ApiError>;

/// By broker. Which brokers there are is asked at the same time, and those that are new are listed afterwards.
pub(super) async fn list_everywhere<const IS_SHARE: bool>(
    round: &Round<'_>,
    connections: BTreeMap<i32, TimedConnection>,
) -> Result<BTreeMap<i32, Listing>, ApiError> {
    let cluster = &round.source.cluster;
    let list =
        |broker, connection| async move { (broker, list_at::<IS_SHARE>(round, broker, connection).await) };
    let known = join_all(connections.into_iter().map(|(broker, it)| list(broker, Some(it))));
    let (known, metadata) = tokio::join!(biased; known, cluster.metadata(Some(Vec::new())));
    metadata.map_err(|error| round.source.refusal(&error))?;
    let brokers = cluster.brokers();
    let mut listings: BTreeMap<_, _> =
        known.into_iter().filter(|(broker, _)| brokers.contains_key(broker)).collect();
    let new = brokers.into_keys().filter(|broker| !listings.contains_key(broker));
    listings.extend(join_all(new.map(|broker| list(broker, None))).await);
    Ok(listings)
}

/// The groups of one source broker that this node syncs.
async fn list_at<const IS_SHARE: bool>(
    round: &Round<'_>,
    broker: i32,
    connection: Option<TimedConnection>,
) -> Listing {
    let mut connection = match connection {
        Some(connection) => TimedConnection { busy: Duration::ZERO, ..connection },
        None => TimedConnection::open(round, broker).await?,
    };
    let began = Instant::now();
    let mut listed = if IS_SHARE {
        in_time(list_share_groups(&mut connection.inner)).await?
    } else {
        in_time(list_groups(&mut connection.inner)).await?
    };
    connection.note_calls(began, 1);
    listed.retain(|group| is_selected(round.settings, group) && !groups::is_elsewhere(round.node, group));
    Ok((connection, listed))
}
