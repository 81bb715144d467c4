//! What the source says about all that a mirror should have copied. A survey only reads.

mod acls;
mod configs;
mod quotas;
mod retention;
mod sizes;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join3;
use odraz_metadata::Mirror;
use odraz_metadata::topic_admin::has_ended;
use odraz_metadata::topics::is_internal;
use odraz_wire::messages::metadata::MetadataResponseTopic;
use odraz_wire::readiness::Code;
use odraz_wire::{ApiError, ErrorCode};
use tokio::time::{Instant, timeout, timeout_at};

use super::facts::Facts;
use crate::mirror::Source;
use crate::node::Node;
pub(super) use acls::AclDrift;
pub(super) use configs::ConfigDrift;
pub(super) use retention::{Backlog, Backlogs};
pub(super) use sizes::{Sizes, source_sizes};

/// A source that takes longer to list its topics counts as unreachable.
const FIRST_ANSWER_PATIENCE: Duration = Duration::from_secs(10);
/// Well within the time that a command waits for its node.
const PATIENCE: Duration = Duration::from_secs(18);

pub(super) struct Survey {
    pub began: Instant,
    pub ended: Instant,
    mirror: Arc<Mirror>,
    had_ended: bool,
    /// The error says why the source could not be reached.
    pub answers: Result<Answers, String>,
}

pub(super) struct Answers {
    /// The partition count of each topic that the source lets the mirror see.
    pub topics: BTreeMap<String, usize>,
    pub configs: Result<ConfigDrift, ApiError>,
    pub backlogs: Result<Backlogs, ApiError>,
    pub acls: Result<AclDrift, ApiError>,
    /// One line for each entity that has some.
    pub quotas: Result<Vec<String>, ApiError>,
}

type Listing = BTreeMap<String, MetadataResponseTopic>;

impl Survey {
    /// Whether the mirror is still as it was surveyed.
    pub fn is_of(&self, facts: &Facts) -> bool {
        let (then, now) = (&self.mirror.record, &facts.mirror.record);
        then.configs == now.configs
            && then.source_cluster_id == now.source_cluster_id
            && self.had_ended == has_ended(&facts.image, facts.name())
    }
}

pub(super) async fn take(node: &Arc<Node>, name: &str) -> Result<Survey, ApiError> {
    let (began, image) = (Instant::now(), node.view().image.clone());
    let (mirror, source) = (image.mirror(name)?.clone(), node.sources.get(node, name)?);
    let had_ended = has_ended(&image, name);
    // After a failover the source has no part in the verdict.
    let listing = if had_ended { Err("it was not asked".to_owned()) } else { list(&source).await };
    let answers = match listing {
        Ok(listing) => Ok(Box::pin(ask(node, &source, listing, began + PATIENCE)).await?),
        Err(reason) => Err(reason),
    };
    Ok(Survey { began, ended: Instant::now(), mirror, had_ended, answers })
}

async fn list(source: &Source) -> Result<Listing, String> {
    let patience = FIRST_ANSWER_PATIENCE.min(source.settings.client.request_timeout);
    let response = timeout(patience, source.cluster.metadata(None))
        .await
        .map_err(|_| format!("the source did not answer within {} s", patience.as_secs()))?
        .map_err(|error| source.explain(&error).message)?;
    if response.brokers.is_empty() {
        return Err("the source lists no brokers".to_owned());
    }
    let named = response.topics.into_iter().filter_map(|topic| Some((topic.name.clone()?, topic)));
    Ok(named.filter(|(name, topic)| !is_internal(name) && !topic.partitions.is_empty()).collect())
}

async fn ask(
    node: &Arc<Node>,
    source: &Source,
    listing: Listing,
    deadline: Instant,
) -> Result<Answers, ApiError> {
    let facts = Facts::collect(node, &source.name).await?;
    let settings = facts.mirror.valid_settings()?;
    let of_topics = async {
        let compared = in_time(deadline, configs::compare(node, source, &facts, settings)).await;
        let backlogs = match &compared {
            Ok((_, kept)) => in_time(deadline, retention::backlogs(source, &facts, &listing, kept)).await,
            Err(error) => Err(error.clone()),
        };
        (compared.map(|(drift, _)| drift), backlogs)
    };
    let quotas = async {
        // The source logs each refusal.
        if settings.check_ignored.iter().any(|code| code == Code::Quotas.name()) {
            return Ok(Vec::new());
        }
        in_time(deadline, quotas::list(source)).await
    };
    let acls = in_time(deadline, acls::compare(node, source, &facts.mirror, settings));
    let ((configs, backlogs), acls, quotas) = join3(of_topics, acls, quotas).await;
    let topics = listing.into_iter().map(|(name, topic)| (name, topic.partitions.len())).collect();
    Ok(Answers { topics, configs, backlogs, acls, quotas })
}

async fn in_time<T>(
    deadline: Instant,
    call: impl Future<Output = Result<T, ApiError>>,
) -> Result<T, ApiError> {
    let late = |_| Err(ErrorCode::REQUEST_TIMED_OUT.because("the source did not answer in time"));
    timeout_at(deadline, call).await.unwrap_or_else(late)
}
