//! Finds out which clusters a source's topics pass on their way, so that a loop is noticed.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures_util::future::join_all;
use odraz_client::ClientError;
use odraz_wire::mirror::{ListClusterMirrorsRequest, ListedMirror};
use odraz_wire::{ApiError, ErrorCode};

use super::Source;
use crate::node::Node;

/// Should a loop ever form, its lists must not grow for ever.
const MAX_CHAIN_LENGTH: usize = 64;
const MAX_HOPS: i8 = 8;
/// For a cluster further up, which may well be dead.
const HOP_PATIENCE: Duration = Duration::from_secs(1);

type Upstreams = BTreeMap<String, Vec<String>>;

/// Where a source that is itself an Odraz cluster gets its topics from. The answer is current for the `traced` ones.
/// For the others it may be seconds old, or come from a node that is cut off.
pub(super) async fn list_upstreams(source: &Source, traced: Vec<String>) -> Result<Upstreams, ApiError> {
    ask(source, traced, MAX_HOPS).await
}

async fn ask(source: &Source, traced_topics: Vec<String>, hops_left: i8) -> Result<Upstreams, ApiError> {
    let request = ListClusterMirrorsRequest { traced_topics, hops_left, ..Default::default() };
    match source.cluster.call_any(&request).await {
        Ok(response) if response.error_code == ErrorCode::REQUEST_TIMED_OUT => Err(response.error_code.because(
            "the source's node is out of touch with its cluster, so a loop cannot be ruled out; repeat the command",
        )),
        Ok(response) => Ok((response.mirrors.into_iter().flat_map(|mirror| mirror.upstreams))
            .map(|upstream| {
                (upstream.topic_name, upstream.cluster_ids.into_iter().take(MAX_CHAIN_LENGTH).collect())
            })
            .collect()),
        Err(ClientError::Unsupported { .. }) => Ok(BTreeMap::new()),
        Err(error) => Err(source.refusal(&error)),
    }
}

/// The source's side: asks its own sources in turn. What is stored stands for one that does not answer.
pub async fn trace_upstreams(
    node: &Node,
    mirrors: Vec<&mut ListedMirror>,
    request: &ListClusterMirrorsRequest,
) {
    let hops_left = request.hops_left.clamp(0, MAX_HOPS) - 1;
    let wanted: BTreeSet<_> = request.traced_topics.iter().collect();
    let wanted = &wanted;
    let trace = |mirror| async move {
        let ListedMirror { mirror_name, upstreams, .. }: &mut ListedMirror = mirror;
        let traced: Vec<_> = upstreams.iter_mut().filter(|it| wanted.contains(&it.topic_name)).collect();
        let names: Vec<_> = traced.iter().map(|upstream| upstream.topic_name.clone()).collect();
        if names.is_empty() || hops_left < 0 {
            return None;
        }
        let source = node.sources.get(node, mirror_name).ok()?;
        let mut further =
            tokio::time::timeout(HOP_PATIENCE, ask(&source, names, hops_left)).await.ok()?.ok()?;
        for upstream in traced {
            upstream.cluster_ids.truncate(1);
            upstream.cluster_ids.extend(further.remove(&upstream.topic_name).unwrap_or_default());
        }
        Some(())
    };
    join_all(mirrors.into_iter().map(trace)).await;
}
