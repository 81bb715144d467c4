//! Creates mirrors, and changes their settings.

use std::time::Duration;

use odraz_metadata::config_changes::{Others, alter_mirror, altered_mirror_configs};
use odraz_metadata::{Draft, mirrors};
use odraz_settings::parts::{is_part_of, join_long_values};
use odraz_settings::{MirrorSettings, Properties};
use odraz_wire::messages::incremental_alter_configs::AlterableConfig;
use odraz_wire::{ApiError, ErrorCode};

use super::{Source, permit};
use crate::node::Node;

/// How long `serve --mirror` puts off its ready line for a first word from the source.
const FIRST_CONTACT_PATIENCE: Duration = Duration::from_secs(2);

/// Tries the source, then saves the mirror.
pub async fn create(node: &Node, name: &str, configs: &Properties) -> Result<(), ApiError> {
    let configs = &join_long_values(configs);
    if mirrors::exists_as(&node.view().image, name, configs)? {
        return Ok(());
    }
    let source = Source::new(node, name, &permitted(node, name, configs)?, None);
    let cluster_id = identify(&source).await?;
    node.update(|draft| {
        mirrors::create(draft, name, configs)?;
        mirrors::bind_source(draft, name, &cluster_id)
    })
    .await
}

/// Changes a mirror's settings for a caller.
pub fn alter(
    node: &Node,
    draft: &mut Draft,
    name: &str,
    changes: &[AlterableConfig],
    others: Others,
) -> Result<(), ApiError> {
    let changes = &joined(changes);
    let old = &draft.image().mirror(name)?.record.configs.0;
    let new = altered_mirror_configs(old, changes, others)?;
    if !mirrors::access_configs(old).eq(mirrors::access_configs(&new)) {
        permitted(node, name, &new)?;
    }
    alter_mirror(draft, name, changes, others)
}

fn joined(parts: &[AlterableConfig]) -> Vec<AlterableConfig> {
    let mut changes: Vec<AlterableConfig> = Vec::new();
    for part in parts {
        let whole = changes.last_mut().filter(|last| is_part_of(&part.name, &last.name));
        match whole.and_then(|whole| whole.value.as_mut()).zip(part.value.as_ref()) {
            Some((value, more)) => value.push_str(more),
            None => changes.push(part.clone()),
        }
    }
    changes
}

fn permitted(node: &Node, name: &str, configs: &Properties) -> Result<MirrorSettings, ApiError> {
    let refusal = |problem| ErrorCode::INVALID_CONFIG.because(problem);
    permit::refuse_placeholders(configs).map_err(refusal)?;
    let settings = mirrors::parse_settings(configs)?;
    permit::check(&node.settings.access, name, &settings.client).map_err(refusal)?;
    Ok(settings)
}

/// For `serve --mirror`. A node must start while its source is down, so only a source that is wrong for certain
/// is an error.
pub async fn ensure(node: &Node, name: &str, configs: &Properties) -> Result<(), ApiError> {
    let image = node.view().image.clone();
    if !image.mirrors.contains_key(name)
        && mirrors::without_security(&image.cluster.retired_startup_configs.0)
            == mirrors::without_security(configs)
    {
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
