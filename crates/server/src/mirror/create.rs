//! Creates mirrors.

use std::time::Duration;

use odraz_metadata::{Draft, mirrors};
use odraz_settings::Properties;
use odraz_wire::{ApiError, ErrorCode};

use super::Source;
use crate::node::Node;

/// How long `serve --mirror` puts off its ready line for a first word from the source.
const FIRST_CONTACT_PATIENCE: Duration = Duration::from_secs(2);

/// Tries the source, then saves the mirror.
pub async fn create(node: &Node, name: &str, configs: &Properties) -> Result<(), ApiError> {
    if mirrors::exists_as(&node.view().image, name, configs)? {
        return Ok(());
    }
    let source = Source::new(node, name, &mirrors::parse_settings(configs)?, None);
    let cluster_id = identify(&source).await?;
    node.update(|draft| {
        mirrors::create(draft, name, configs)?;
        mirrors::bind_source(draft, name, &cluster_id)
    })
    .await
}

/// For `serve --mirror`. A node must start while its source is down, so only a source that is wrong for certain
/// is an error.
pub async fn ensure(node: &Node, name: &str, configs: &Properties) -> Result<(), ApiError> {
    let image = node.view().image.clone();
    if !image.mirrors.contains_key(name) && image.cluster.retired_startup_configs.0 == *configs {
        tracing::warn!(
            "mirror {name} has been failed over and deleted, so --mirror does nothing; to copy again, run `odraz mirror create`"
        );
        return Ok(());
    }
    let mut draft = Draft::new(&image);
    mirrors::ensure(&mut draft, name, configs)?;
    let mirror = draft.image().mirror(name)?;
    let mut cluster_id = None;
    if mirror.record.source_cluster_id.is_none() {
        let source = Source::new(node, name, mirror.valid_settings()?, None);
        match tokio::time::timeout(FIRST_CONTACT_PATIENCE, identify(&source)).await {
            Ok(Ok(found)) => cluster_id = Some(found),
            Ok(Err(error)) => tracing::error!("mirror {name} copies nothing yet, and keeps trying: {error}"),
            Err(_) => tracing::warn!("mirror {name} copies nothing yet: its source has not answered so far"),
        }
    }
    node.update(|draft| {
        mirrors::ensure(draft, name, configs)?;
        cluster_id.as_ref().map_or(Ok(()), |cluster_id| mirrors::bind_source(draft, name, cluster_id))
    })
    .await
}

/// The source's cluster ID, once one of the addresses that it advertises has worked too.
async fn identify(source: &Source) -> Result<String, ApiError> {
    let response = source.cluster.metadata(Some(Vec::new())).await.map_err(|error| source.refusal(&error))?;
    let mut problem = ErrorCode::BROKER_NOT_AVAILABLE
        .because("the source is not ready: it lists no brokers or no cluster ID");
    let Some(cluster_id) = response.cluster_id else { return Err(problem) };
    for broker in response.brokers.iter().take(3) {
        match source.cluster.connect_broker(broker.node_id).await {
            Ok(_) => return Ok(cluster_id),
            Err(error) => problem = source.refusal(&error),
        }
    }
    Err(problem)
}
