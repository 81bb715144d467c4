//! Fetches one stretch of a backlog.

use std::time::Duration;

use odraz_client::{ClientError, Connection};
use odraz_replica::{Density, Stretch, Trip};
use odraz_wire::Records;
use odraz_wire::messages::fetch::{FetchPartition, PartitionData};
use tokio::time::{Instant, sleep};

use crate::copy::fetcher::{Assignment, MAX_THROTTLE};
use crate::copy::lookups::fetch_partition;

/// A stretch that falls short of its end goes on, up to this many times its size.
pub const MEMORY_PER_BYTE_ASKED: usize = 2;
/// By the source's quota. A stretch that waited for ever would keep memory from other mirrors.
const MAX_REFUSALS: u32 = 3;

pub struct Fetched {
    /// Each with the offset that it was asked from. None if the source left the partition out.
    pub replies: Vec<(i64, PartitionData)>,
    /// That of the last reply.
    pub density: Option<Density>,
    pub size_bytes: usize,
    /// That of the first reply.
    pub trip: Trip,
}

/// `is_whole` says that the stretch has its full size, and `ended_before` is for its [`Trip`].
pub async fn fetch(
    mut connection: Connection,
    assignment: &Assignment,
    stretch: Stretch,
    is_whole: bool,
    ended_before: u64,
) -> Result<(Connection, Fetched), ClientError> {
    let trip = Trip { ended_before, size_bytes: None, elapsed: Duration::ZERO };
    let mut fetched = Fetched { replies: Vec::new(), density: None, size_bytes: 0, trip };
    let (mut from, mut size_bytes, began) = (stretch.from, stretch.size_bytes, Instant::now());
    let mut refusals = 0;
    loop {
        let wanted = FetchPartition {
            current_leader_epoch: assignment.remote_epoch,
            fetch_offset: from,
            partition_max_bytes: size_bytes.try_into().unwrap_or(i32::MAX),
            ..Default::default()
        };
        let data = match fetch_partition(&mut connection, &assignment.remote, wanted).await? {
            (Some(data), _) => data,
            (None, throttle) if throttle.is_zero() || refusals == MAX_REFUSALS => break,
            (None, throttle) => {
                refusals += 1;
                sleep(throttle.min(MAX_THROTTLE)).await;
                continue;
            }
        };
        let bytes = Records::bytes(data.records.clone());
        // An Odraz source sends whole batches, and so a little less than was asked for.
        if fetched.replies.is_empty() && is_whole && bytes.len() * 4 >= size_bytes * 3 {
            (fetched.trip.size_bytes, fetched.trip.elapsed) = (Some(size_bytes), began.elapsed());
        }
        fetched.replies.push((from, data));
        fetched.size_bytes += bytes.len();
        let Some(density) = Density::of(&bytes) else { break };
        fetched.density = Some(density);
        let (reached, room_bytes) = (
            density.next_offset - 1,
            (stretch.size_bytes * MEMORY_PER_BYTE_ASKED).saturating_sub(fetched.size_bytes),
        );
        if reached >= stretch.until || reached <= from || room_bytes == 0 {
            break;
        }
        let estimate = density.bytes_for(reached, stretch.until);
        (from, size_bytes) = (reached, estimate.saturating_add(estimate / 4).min(room_bytes));
    }
    Ok((connection, fetched))
}
