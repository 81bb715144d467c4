//! Finds whatever would stop a switchover, before anything changes, and then records it.

use std::sync::Arc;
use std::time::Duration;

use odraz_metadata::cluster::require_failback_level;
use odraz_metadata::mirrors::{TOPICS_INCLUDE, parse_patterns};
use odraz_metadata::switchover::{self, Switchover};
use odraz_metadata::{Configs, Image};
use odraz_settings::{Address, MIRROR_KEYS, Patterns, Properties};
use odraz_wire::switchover::*;
use odraz_wire::{ApiError, ErrorCode};
use tokio::time::{sleep, timeout};
use tracing::info;

use super::remote::{self, Remote};
use super::{acl_fence, back, groups, last_sync, reversal};
use crate::node::Node;

/// Less than a caller waits for the answer.
const CHECK_PATIENCE: Duration = Duration::from_secs(20);
const SYNC_TRIES: u32 = 5;
const SYNC_RETRY_DELAY: Duration = Duration::from_millis(200);
const MAX_SPAN_MS: i64 = 7 * 24 * 3_600_000;
/// These are about one direction, or about its first copy.
const UNCARRIED_KEYS: [&str; 3] = ["source.cluster.id", TOPICS_INCLUDE, "start.from"];

/// `None` if all the selected topics are stopped already. `listener` is the one that the request came in on.
pub async fn begin(
    node: &Arc<Node>,
    listener: &str,
    request: &SwitchOverRequest,
) -> Result<Option<SwitchoverStatus>, ApiError> {
    let (mirror, chosen) = (&request.mirror_name, parse_patterns(&request.topic_patterns)?);
    if ![request.timeout_ms, request.lease_ms].iter().all(|span_ms| (1..=MAX_SPAN_MS).contains(span_ms)) {
        return Err(ErrorCode::INVALID_REQUEST.because("a timeout or lease must be between 1 ms and 7 days"));
    }
    let image = node.update(|draft| Ok(draft.image().clone())).await?;
    require_failback_level(&image)?;
    let is_real = request.action == Action::Begin;
    if let Some(repeated) = switchover::find(&image, mirror, request.id).ok().filter(|_| is_real) {
        return Ok(Some(repeated.status.clone()));
    }
    let select_topics = if request.is_back { back::select } else { select };
    let (is_known, topics) = select_topics(&image, mirror, &chosen)?;
    if let Some(running) = switchover::running(&image, mirror) {
        let status = &running.status;
        let is_same = status.phase != Phase::Undoing
            && status.is_back == request.is_back
            && status.topics.iter().all(|name| chosen.matches(name))
            && topics.iter().all(|name| status.topics.binary_search(name).is_ok());
        return if is_real && is_same {
            Ok(Some(status.clone()))
        } else {
            Err(switchover::busy(mirror, running))
        };
    }
    if is_known && topics.is_empty() {
        // The command that began it may never have heard what went wrong after the stop.
        let latest = image.mirror(mirror)?.record.switchover.as_ref().map(|latest| &latest.status);
        let went_wrong = |status: &&SwitchoverStatus| {
            status.phase == Phase::Done
                && status.is_back == request.is_back
                && status.failure.is_some()
                && status.topics.iter().all(|it| chosen.matches(it))
        };
        return Ok(latest.filter(|_| is_real).filter(went_wrong).cloned());
    }
    let advice = match request.is_back {
        true => "a switchover back needs it".to_owned(),
        false => format!("without it, use `odraz mirror failover {mirror}`"),
    };
    let silence = ErrorCode::BROKER_NOT_AVAILABLE.because(format!("the source does not answer; {advice}"));
    let planning = async {
        match request.is_back {
            true if topics.is_empty() => Err(no_topic(mirror)),
            true => Ok(new_switchover(node, request, Box::pin(back::plan(node, request, topics)).await?)),
            false => {
                switchover::copied_topics(&image, mirror, &topics)?;
                plan(node, listener, request, &chosen).await
            }
        }
    };
    let planned = timeout(CHECK_PATIENCE, planning).await.map_err(|_| silence)??;
    if !is_real {
        return Ok(Some(planned.status));
    }
    let status = SwitchoverStatus { notices: Vec::new(), ..planned.status };
    let planned = Switchover { status, ..planned };
    node.update(|draft| switchover::begin(draft, mirror, &planned)).await?;
    info!("mirror {mirror} begins a switchover of {}", super::some_of(&planned.status.topics));
    Ok(Some(planned.status))
}

/// Whether any topic of the mirror is chosen, and those that are not stopped, by name.
fn select(image: &Image, mirror: &str, chosen: &Patterns) -> Result<(bool, Vec<String>), ApiError> {
    image.mirror(mirror)?;
    let topics: Vec<_> = image.topics_of(mirror).filter(|topic| chosen.matches(topic.name())).collect();
    let copied = topics.iter().filter(|topic| topic.active_link().is_some());
    Ok((!topics.is_empty(), copied.map(|topic| topic.name().to_owned()).collect()))
}

fn no_topic(mirror: &str) -> ApiError {
    ErrorCode::TOPIC_NOT_IN_CLUSTER_MIRROR.because(format!(
        "no topic of mirror {mirror} matches; a pattern must match the whole name, and `odraz mirror describe {mirror}` \
         shows the topics"
    ))
}

fn new_switchover(node: &Node, request: &SwitchOverRequest, status: SwitchoverStatus) -> Switchover {
    let now_ms = node.env.wall_ms();
    Switchover {
        status,
        driver: node.id(),
        began_at_ms: now_ms,
        timeout_ms: request.timeout_ms,
        lease_ms: request.lease_ms,
        renewed_at_ms: now_ms,
        ..Default::default()
    }
}

async fn plan(
    node: &Arc<Node>,
    listener: &str,
    request: &SwitchOverRequest,
    chosen: &Patterns,
) -> Result<Switchover, ApiError> {
    let mirror = &request.mirror_name;
    let remote = Remote::of(node, mirror)?;
    let source_is_odraz = remote.is_odraz().await?;
    // It also starts the topics that the source has gained a moment ago.
    let mut notices = try_syncs(node, mirror, chosen).await?;
    let image = node.view().image.clone();
    let (_, topics) = select(&image, mirror, chosen)?;
    if topics.is_empty() {
        return Err(no_topic(mirror));
    }
    let copied = switchover::copied_topics(&image, mirror, &topics)?;
    let settings = image.mirror(mirror)?.valid_settings()?;
    notices.extend(groups::survey(&remote, settings, &copied).await?.notice());
    let fence = match (request.producers_stopped, source_is_odraz) {
        (true, _) => FenceKind::ProducersStopped,
        (false, true) => FenceKind::ReadOnly,
        (false, false) => FenceKind::Acls,
    };
    let has_reverse_settings = request.reverse_name.is_some() || !request.reverse_config.is_empty();
    let reverses = fence == FenceKind::ReadOnly && !request.skips_reversal;
    if has_reverse_settings && !reverses {
        return Err(ErrorCode::INVALID_REQUEST
            .because("only an Odraz source that is fenced becomes a mirror; leave the --reverse flags out"));
    }
    let status = SwitchoverStatus { id: request.id, fence, topics, notices, ..Default::default() };
    let mut planned = Switchover { source_is_odraz, ..new_switchover(node, request, status) };
    match fence {
        FenceKind::ProducersStopped => {}
        FenceKind::Acls => {
            let cluster_id = image.cluster.cluster_id.to_string();
            planned.acls = acl_fence::plan(&remote, &planned.status.topics, &cluster_id).await?;
        }
        FenceKind::ReadOnly => {
            if reverses {
                planned.status.reverse_name.clone_from(&request.reverse_name);
                planned.reverse_configs = Configs(reversal::properties(&request.reverse_config));
                planned.reverse_defaults = Configs(reverse_defaults(&image, mirror, listener)?);
            }
            let check = HandOverRequest {
                reversal: reverses.then(|| remote::reversal(&planned)),
                ..remote::hand_over_request(HandOverStep::Check, &image, mirror, &planned)
            };
            planned.status.reverse_name = remote.hand_over(&check).await?.reverse_name;
        }
    }
    Ok(planned)
}

/// A sync can fail for a moment, as while a coordinator loads.
async fn try_syncs(node: &Arc<Node>, mirror: &str, chosen: &Patterns) -> Result<Vec<String>, ApiError> {
    let sync = || async {
        let (_, topics) = select(&node.view().image, mirror, chosen)?;
        last_sync::sync_everywhere(node, mirror, &topics).await
    };
    for attempt in 1..SYNC_TRIES {
        match sync().await {
            Err(error) if !super::driver::is_final(&error) => sleep(SYNC_RETRY_DELAY * attempt).await,
            outcome => return outcome,
        }
    }
    sync().await
}

fn reverse_defaults(image: &Image, mirror: &str, listener: &str) -> Result<Properties, ApiError> {
    let mut configs = image.mirror(mirror)?.record.configs.0.clone();
    configs.retain(|key, _| {
        MIRROR_KEYS.iter().any(|known| known.name == key) && !UNCARRIED_KEYS.contains(&key.as_str())
    });
    let endpoints = image.brokers.values().filter_map(|broker| broker.endpoint(listener));
    let addresses: Vec<_> = endpoints.map(|it| Address::new(&it.host, it.port).to_string()).collect();
    configs.insert("bootstrap.servers".to_owned(), addresses.join(","));
    Ok(configs)
}
