//! The APIs that manage topics and configs.

pub mod alter_configs;
pub mod create_topics;
pub mod delete_records;
pub mod delete_topics;
pub mod describe_configs;
pub mod inspect;

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;

use odraz_metadata::Draft;
use odraz_metadata::topic_admin::holding_mirror;
use odraz_wire::{ApiError, ErrorCode};
use tracing::warn;

use super::Call;

pub const TOPIC_RESOURCE_TYPE: i8 = 2;
const BROKER_RESOURCE_TYPE: i8 = 4;
pub const GROUP_RESOURCE_TYPE: i8 = 32;

/// Decides on all items of a request in one metadata update, and gives the result of each.
async fn decide_all<T: Clone>(
    call: &Call<'_>,
    item_count: usize,
    validate_only: bool,
    mut decide: impl FnMut(&mut Draft) -> Vec<Result<T, ApiError>>,
) -> Vec<Result<T, ApiError>> {
    if validate_only {
        return decide(&mut Draft::new(&call.node.view().image));
    }
    let results = call.node.update(|draft| Ok(decide(draft))).await;
    results.unwrap_or_else(|error| vec![Err(error); item_count])
}

/// Keeps the first item of each key. It comes with a refusal if there were more.
fn once_each<T, K: Ord>(items: Vec<T>, key: impl Fn(&T) -> K) -> Vec<(T, Result<(), ApiError>)> {
    let mut counts = BTreeMap::<K, usize>::new();
    items.iter().for_each(|item| *counts.entry(key(item)).or_default() += 1);
    let judge = |item: T| {
        let is_single = counts.remove(&key(&item))? == 1;
        Some((item, if is_single { Ok(()) } else { Err(named_twice()) }))
    };
    items.into_iter().filter_map(judge).collect()
}

fn named_twice() -> ApiError {
    ErrorCode::INVALID_REQUEST.because("the request names this more than once")
}

/// Logs and counts the result if it is a mirror's refusal, as most clients hide the message.
fn note_refusal(call: &Call<'_>, api: &str, topic: &str, index: i32, result: &Result<(), ApiError>) {
    let Some(error) = result.as_ref().err().filter(|error| error.code == ErrorCode::POLICY_VIOLATION) else {
        return;
    };
    let view = call.node.view();
    let Some(topic) = view.image.topic(topic).filter(|topic| holding_mirror(topic).is_some()) else { return };
    let replica = view.replicas_of(topic).find(|replica| replica.id.index >= index);
    let before = replica.map_or(0, |replica| replica.counters.refused_writes.fetch_add(1, Ordering::Relaxed));
    // A client in a loop must not fill the log.
    if before < 100 || before.is_power_of_two() {
        warn!("refused {api} from client {:?} at {}: {}", call.client_id, call.peer.address, error.message);
    }
}
