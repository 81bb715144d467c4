//! Carries the committed offsets of the source's consumer groups over, and the start offsets of its share groups.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures_util::future::join_all;
use odraz_client::Connection;
use odraz_metadata::{Image, MirrorState, Topic};
use odraz_settings::MirrorSettings;
use odraz_wire::messages::FindCoordinatorRequest;
use odraz_wire::mirror::SkippedItem;
use odraz_wire::{ApiError, ErrorCode};
use tokio::time::timeout;

use super::config_sync::retain_same_topics;
use super::source_groups::{list_groups, list_share_groups, read_offsets, read_start_offsets};
use super::sync::{Round, SyncTask};
use crate::groups::{self, SourceOffset, SyncOutcome};

const GROUPS_PER_CALL: usize = 500;
/// A broker that hangs holds the next round of the others up for this long.
const BROKER_PATIENCE: Duration = Duration::from_secs(10);

pub(super) type ConsumerGroupSync = GroupSync<false>;
pub(super) type ShareGroupSync = GroupSync<true>;

#[derive(Default)]
pub(super) struct GroupSync<const IS_SHARE: bool> {
    connections: BTreeMap<i32, Connection>,
    /// When the last complete round began. Commits here before that are older than any change seen now.
    previous_round_wall_ms: Option<i64>,
    /// The topics and group filters of that round. What it did not read cannot be dated by it.
    scope: (Vec<String>, String, String),
    /// The groups of the last round. The source hides a group from its list when it withdraws the right to it.
    known: BTreeSet<String>,
}

/// What one source broker's groups came to.
#[derive(Default)]
struct Harvest {
    listed: Vec<String>,
    skipped: Vec<SkippedItem>,
}

impl<const IS_SHARE: bool> SyncTask for GroupSync<IS_SHARE> {
    const NAME: &str = if IS_SHARE { "share-groups" } else { "groups" };

    /// Each node syncs the groups that it coordinates.
    fn runs_on(_: i32, _: &Image, _: &str) -> bool {
        true
    }

    fn interval(settings: &MirrorSettings) -> Duration {
        settings.group_sync_interval
    }

    async fn round(&mut self, round: Round<'_>) -> Result<Vec<SkippedItem>, ApiError> {
        let began_ms = round.node.env.wall_ms();
        let image = round.node.view().image.clone();
        let topics =
            synced_topics(&round, image.topics_of(&round.source.name).map(|topic| &**topic).collect())
                .await?;
        if topics.is_empty() || round.settings.groups_include.is_empty() {
            return Ok(Vec::new());
        }
        let names = topics.keys().map(|name| (*name).to_owned()).collect();
        let scope =
            (names, round.settings.groups_include.to_string(), round.settings.groups_exclude.to_string());
        if self.scope != scope {
            (self.scope, self.previous_round_wall_ms) = (scope, None);
        }
        let cluster = &round.source.cluster;
        let (mut connections, previous_ms) =
            (std::mem::take(&mut self.connections), self.previous_round_wall_ms);
        let brokers = cluster.brokers().into_keys().map(|broker| {
            let work =
                sync_broker::<IS_SHARE>(&round, broker, connections.remove(&broker), &topics, previous_ms);
            async move {
                (
                    broker,
                    timeout(BROKER_PATIENCE, work)
                        .await
                        .unwrap_or(Err(ErrorCode::REQUEST_TIMED_OUT.because("it does not answer"))),
                )
            }
        });
        let (mut all, mut failure) = (Harvest::default(), None);
        for (broker, result) in join_all(brokers).await {
            match result {
                Ok((connection, harvest)) => {
                    self.connections.insert(broker, connection);
                    all.listed.extend(harvest.listed);
                    all.skipped.extend(harvest.skipped);
                }
                Err(error) => {
                    failure = Some(
                        error
                            .code
                            .because(format!("cannot read the groups of source broker {broker}: {error}")),
                    )
                }
            }
        }
        failure.map_or(Ok(()), Err)?;
        let listed: BTreeSet<String> = all.listed.into_iter().collect();
        let hidden = hidden_groups(&round, self.known.difference(&listed)).await;
        all.skipped.extend(hidden.iter().map(|group| refused(group, ErrorCode::GROUP_AUTHORIZATION_FAILED)));
        self.known = listed.into_iter().chain(hidden).collect();
        self.previous_round_wall_ms = Some(began_ms);
        Ok(all.skipped)
    }
}

/// Paused topics count too, since an offset is clamped to what has been copied. Offsets come by name, and after an
/// outage this task may meet a recreated topic before the fetcher does, so it checks the identities itself.
async fn synced_topics<'a>(
    round: &Round<'_>,
    topics: Vec<&'a Topic>,
) -> Result<BTreeMap<&'a str, &'a Topic>, ApiError> {
    let mut linked: Vec<_> =
        topics.into_iter().filter(|topic| topic.active_link().is_some()).map(|topic| (topic, ())).collect();
    retain_same_topics(round.source, &mut linked).await?;
    Ok(linked.into_iter().map(|(topic, ())| (topic.name(), topic)).collect())
}

fn is_selected(settings: &MirrorSettings, group: &str) -> bool {
    settings.groups_include.matches(group) && !settings.groups_exclude.matches(group)
}

async fn sync_broker<const IS_SHARE: bool>(
    round: &Round<'_>,
    broker: i32,
    connection: Option<Connection>,
    topics: &BTreeMap<&str, &Topic>,
    previous_round_wall_ms: Option<i64>,
) -> Result<(Connection, Harvest), ApiError> {
    let mut connection = match connection {
        Some(connection) => connection,
        None => {
            round.source.cluster.connect_broker(broker).await.map_err(|error| round.source.refusal(&error))?
        }
    };
    let listed =
        if IS_SHARE { list_share_groups(&mut connection).await } else { list_groups(&mut connection).await };
    let mut harvest = Harvest { listed: listed?, skipped: Vec::new() };
    harvest
        .listed
        .retain(|group| is_selected(round.settings, group) && !groups::is_elsewhere(round.node, group));
    // The offsets of a failed partition may belong to another log than the copy's.
    let is_synced = |offset: &SourceOffset| {
        let partition = topics.get(offset.topic.as_str()).and_then(|topic| topic.partition(offset.partition));
        partition.is_some_and(|partition| partition.mirror_state() != Some(MirrorState::Failed))
    };
    for chunk in harvest.listed.chunks(GROUPS_PER_CALL) {
        let read = if IS_SHARE {
            read_start_offsets(&mut connection, chunk).await
        } else {
            read_offsets(&mut connection, chunk).await
        };
        let stores = read?.into_iter().map(|(group, offsets)| async move {
            match offsets {
                Ok(offsets) => {
                    store::<IS_SHARE>(
                        round,
                        &group,
                        offsets.into_iter().filter(is_synced).collect(),
                        previous_round_wall_ms,
                    )
                    .await
                }
                // The group's coordinator is moving, so this round is not complete.
                Err(code) if code.is_retriable() => Err(code.into()),
                Err(code) => Ok(Some(refused(&group, code))),
            }
        });
        for stored in join_all(stores).await {
            harvest.skipped.extend(stored?);
        }
    }
    Ok((connection, harvest))
}

async fn store<const IS_SHARE: bool>(
    round: &Round<'_>,
    group: &str,
    offsets: Vec<SourceOffset>,
    previous_round_wall_ms: Option<i64>,
) -> Result<Option<SkippedItem>, ApiError> {
    let unstored = |code: ErrorCode| code.because(format!("their offsets cannot be stored here ({code})"));
    if offsets.is_empty() || !groups::coordinates(round.node, group).await.map_err(unstored)? {
        return Ok(None);
    }
    let reason = match groups::sync_offsets(round.node, group, IS_SHARE, offsets, previous_round_wall_ms)
        .await
    {
        Ok(SyncOutcome::Synced) => return Ok(None),
        Ok(SyncOutcome::ActiveHere) => {
            "it has members here, and owns its offsets until it is empty".to_owned()
        }
        Ok(SyncOutcome::NameTaken) => {
            let kind = if IS_SHARE { "consumer" } else { "share" };
            format!("a {kind} group has this name here; delete that group, or add the name to groups.exclude")
        }
        Err(code) if code.is_retriable() => return Err(unstored(code)),
        Err(code) => format!("its offsets cannot be stored here ({code})"),
    };
    Ok(Some(SkippedItem { name: group.to_owned(), reason }))
}

/// Those of the groups that left the source's list which it refuses to talk about. The others were deleted.
async fn hidden_groups(round: &Round<'_>, unlisted: impl Iterator<Item = &String>) -> Vec<String> {
    let mut hidden = Vec::new();
    for group in unlisted.filter(|group| is_selected(round.settings, group)) {
        let request = FindCoordinatorRequest {
            key: group.clone(),
            coordinator_keys: vec![group.clone()],
            ..Default::default()
        };
        let Ok(response) = round.source.cluster.call_any(&request).await else { break };
        if response.coordinators.first().map_or(response.error_code, |found| found.error_code)
            == ErrorCode::GROUP_AUTHORIZATION_FAILED
        {
            hidden.push(group.clone());
        }
    }
    hidden
}

fn refused(group: &str, code: ErrorCode) -> SkippedItem {
    let reason = match code {
        ErrorCode::GROUP_AUTHORIZATION_FAILED => format!(
            "the source denies authorization ({code}); grant the mirror's principal DESCRIBE on this group"
        ),
        _ => format!("the source answered {code}"),
    };
    SkippedItem { name: group.to_owned(), reason }
}
