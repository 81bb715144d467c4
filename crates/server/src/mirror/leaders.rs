//! Follows where the source leads each partition, and notices topics that are gone or are not the same any more.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use odraz_client::ClientError;
use odraz_metadata::progress::{Event, Report};
use odraz_metadata::{SourceEpoch, Topic};
use odraz_replica::backoff_ms;
use odraz_wire::messages::metadata::{MetadataResponse, MetadataResponseTopic};
use odraz_wire::{ErrorCode, Uuid};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::failover::last_sighting;
use super::second_opinion::{self, Opinion};
use super::{Source, wrong_cluster};
use crate::copy::explain;
use crate::node::Node;
use crate::replicas::{Replica, View};

const REFRESH_INTERVAL: Duration = Duration::from_secs(5);
/// One broker's metadata can lag. A topic counts as deleted once it has been missing for this long.
const DELETION_PATIENCE: Duration = Duration::from_secs(3);
/// How long an answer that could fail a partition waits for another broker to confirm it.
const CONFIRMATION_PATIENCE: Duration = Duration::from_secs(30);
const MAX_HURRIED_PAUSE_MS: u64 = 1000;

#[derive(Debug, Default, PartialEq)]
pub(super) struct Leaders {
    pub topics: BTreeMap<String, Result<SourceTopicLeaders, String>>,
    /// Why the last refresh failed. The topics are then those of the one before.
    pub problem: Option<String>,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) struct SourceTopicLeaders {
    pub id: Uuid,
    pub partitions: BTreeMap<i32, (i32, SourceEpoch)>,
    /// It does not rest on the word of one broker.
    pub is_confirmed: bool,
}

impl SourceTopicLeaders {
    /// Whether the copy has records of a later leader. This one would seem to have diverged. Before its cut, a log has
    /// epochs of its own.
    pub fn is_older_than(&self, replica: &Replica) -> bool {
        let listed =
            self.partitions.get(&replica.id.index).map(|(_, epoch)| epoch.0).filter(|epoch| *epoch >= 0);
        listed.is_some()
            && replica.role().partition.alignment().is_none()
            && listed < replica.reader.latest_epoch()
    }
}

/// Since when things have looked wrong.
#[derive(Default)]
struct Doubts {
    missing_since: BTreeMap<String, Instant>,
    unconfirmed_since: Option<Instant>,
}

pub fn recreated_topic(topic: &str, new_id: Uuid) -> String {
    format!(
        "the source's topic {topic} was deleted and recreated: its topic ID is now {new_id}. The copy of the old one \
         is kept as it is; to copy the new one, fail this one over and delete it"
    )
}

/// The replicas that this node copies for one mirror, with their topics.
pub(super) fn copying<'a>(
    view: &'a View,
    mirror: &'a str,
) -> impl Iterator<Item = (&'a Arc<Topic>, &'a Arc<Replica>)> {
    let replicas = view
        .image
        .topics_of(mirror)
        .flat_map(|topic| view.replicas_of(topic).map(move |replica| (topic, replica)));
    replicas.filter(|(_, replica)| replica.role().copies())
}

pub(super) async fn track(node: Arc<Node>, source: Arc<Source>) {
    let mut views = node.views.subscribe();
    let mut doubts = Doubts::default();
    let mut hurried_rounds = 0;
    let wanted =
        |view: &View| copying(view, &source.name).map(|(_, replica)| replica.id).collect::<BTreeSet<_>>();
    loop {
        let view = views.borrow_and_update().clone();
        let asked = wanted(&view);
        let next_refresh = Instant::now() + REFRESH_INTERVAL;
        refresh(&node, &source, &view, &mut doubts).await;
        let is_unsettled = source.leaders.borrow().problem.is_some() || !doubts.missing_since.is_empty();
        let hurried = tokio::select! {
            biased;
            _ = views.wait_for(|view| !wanted(view).is_subset(&asked)) => false,
            () = source.leaders_wanted.notified() => true,
            () = async {}, if is_unsettled => true,
            () = sleep_until(next_refresh) => false,
        };
        hurried_rounds = if hurried { hurried_rounds + 1 } else { 0 };
        if hurried_rounds > 1 {
            sleep(Duration::from_millis(backoff_ms(
                hurried_rounds - 1,
                MAX_HURRIED_PAUSE_MS,
                node.env.random(),
            )))
            .await;
        } else if !hurried {
            source.forget_troubles();
        }
    }
}

async fn refresh(node: &Node, source: &Source, view: &View, doubts: &mut Doubts) {
    let names: BTreeSet<String> =
        copying(view, &source.name).map(|(topic, _)| topic.name().to_owned()).collect();
    doubts.missing_since.retain(|name, _| names.contains(name));
    if names.is_empty() {
        source.leaders.send_replace(Arc::default());
        return;
    }
    // A broker that hangs must not keep the news of its successor away for a whole request timeout.
    let patience = source.settings.client.connect_timeout;
    let (leaders, mut reports) =
        match timeout(patience, source.cluster.metadata(Some(names.into_iter().collect()))).await {
            // A broker that has just started knows no brokers and no topics.
            Ok(Ok(response)) if response.brokers.is_empty() => {
                (stale(source, "the source lists no brokers yet".to_owned()), Vec::new())
            }
            Ok(Ok(response)) => match confirm(source, view, &response, doubts).await {
                Ok(is_confirmed) => judge(source, view, &response, is_confirmed, &mut doubts.missing_since),
                Err(problem) => (stale(source, problem.to_owned()), Vec::new()),
            },
            Ok(Err(error)) => (stale(source, error.to_string()), fail_if_wrong_cluster(source, view, &error)),
            Err(_) => (
                stale(source, format!("the source did not answer within {} s", patience.as_secs())),
                Vec::new(),
            ),
        };
    if leaders.problem.is_some() && source.leaders.borrow().problem.is_none() {
        let lost = copying(view, &source.name).filter_map(|(_, replica)| {
            Some(replica.role().report(Event::LostContact(last_sighting(replica, &node.env)?)))
        });
        reports.extend(lost);
    }
    if let Err(error) = node.report(&reports).await {
        source.note_trouble(&format!("cannot store the state of its partitions: {error}"));
    }
    source.leaders.send_replace(Arc::new(leaders));
}

/// Asks the other brokers about an answer that could fail a partition. Says whether it was such an answer.
async fn confirm(
    source: &Source,
    view: &View,
    response: &MetadataResponse,
    doubts: &mut Doubts,
) -> Result<bool, &'static str> {
    let listed: BTreeMap<&str, _> = (response.topics.iter())
        .filter_map(|topic| topic.name.as_deref().map(|name| (name, topic_leaders(name, topic, false))))
        .collect();
    let is_alarming = copying(view, &source.name).any(|(topic, replica)| match listed.get(topic.name()) {
        Some(Ok(found)) => {
            found.is_older_than(replica)
                || topic
                    .record
                    .link
                    .as_ref()
                    .is_some_and(|link| !is_same_topic(link.source_topic_id, found.id))
        }
        _ => true,
    });
    let since = doubts.unconfirmed_since.take().unwrap_or_else(Instant::now);
    if !is_alarming {
        return Ok(false);
    }
    let problem = match second_opinion::on(source, response).await {
        Opinion::Agrees => return Ok(true),
        Opinion::Overrules => "a broker of the source is out of date; asking another",
        Opinion::Silent => "a broker of the source contradicts the copy, and no other answers",
    };
    doubts.unconfirmed_since = Some(since);
    if since.elapsed() < CONFIRMATION_PATIENCE { Err(problem) } else { Ok(true) }
}

fn stale(source: &Source, problem: String) -> Leaders {
    source.note_trouble(&problem);
    Leaders { topics: source.leaders.borrow().topics.clone(), problem: Some(problem) }
}

fn fail_if_wrong_cluster(source: &Source, view: &View, error: &ClientError) -> Vec<Report> {
    let Some(cause) = wrong_cluster(error, &source.name) else { return Vec::new() };
    copying(view, &source.name)
        .map(|(_, replica)| replica.role().report(Event::Failed(cause.clone())))
        .collect()
}

fn judge(
    source: &Source,
    view: &View,
    response: &MetadataResponse,
    is_confirmed: bool,
    missing_since: &mut BTreeMap<String, Instant>,
) -> (Leaders, Vec<Report>) {
    let mut leaders = Leaders::default();
    for topic in &response.topics {
        let Some(name) = &topic.name else { continue };
        if topic.error_code == ErrorCode::UNKNOWN_TOPIC_OR_PARTITION {
            missing_since.entry(name.clone()).or_insert_with(Instant::now);
        } else {
            missing_since.remove(name);
        }
        leaders.topics.insert(name.clone(), topic_leaders(name, topic, is_confirmed));
    }
    let reports = copying(view, &source.name).filter_map(|(topic, replica)| {
        let (name, link, role) = (topic.name(), topic.record.link.as_ref()?, replica.role());
        let event = match leaders.topics.get(name)? {
            Err(_) if missing_since.get(name)?.elapsed() >= DELETION_PATIENCE => Event::Failed(format!(
                "the source's topic {name} has been deleted. The copy is kept as it is; to use it or to delete it, \
                 fail it over"
            )),
            Err(_) => return None,
            Ok(found) if !is_same_topic(link.source_topic_id, found.id) => Event::Failed(recreated_topic(name, found.id)),
            Ok(found) => {
                let (_, epoch) = *found.partitions.get(&replica.id.index)?;
                (epoch > role.partition.progress.as_ref()?.source_epoch).then_some(Event::SawSourceEpoch(epoch))?
            }
        };
        Some(role.report(event))
    });
    let reports = reports.collect();
    (leaders, reports)
}

/// Without an ID on either side, only the batches can tell.
pub fn is_same_topic(known_id: Uuid, found_id: Uuid) -> bool {
    known_id.is_zero() || found_id.is_zero() || known_id == found_id
}

fn topic_leaders(
    name: &str,
    topic: &MetadataResponseTopic,
    is_confirmed: bool,
) -> Result<SourceTopicLeaders, String> {
    if topic.error_code.is_error() {
        return Err(explain(topic.error_code, name, "READ"));
    }
    let partitions = topic
        .partitions
        .iter()
        .map(|found| (found.partition_index, (found.leader_id, SourceEpoch(found.leader_epoch))));
    Ok(SourceTopicLeaders { id: topic.topic_id, partitions: partitions.collect(), is_confirmed })
}
