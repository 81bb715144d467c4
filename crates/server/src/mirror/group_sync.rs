//! Carries the committed offsets of the source's consumer groups over, and the start offsets of its share groups.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use odraz_metadata::{Image, Topic};
use odraz_settings::MirrorSettings;
use odraz_wire::messages::FindCoordinatorRequest;
use odraz_wire::mirror::SkippedItem;
use odraz_wire::{ApiError, ErrorCode};
use tokio::sync::mpsc;
use tokio::time::Instant;

use super::config_sync::same_topics;
use super::continuity::{Continuity, Verdict, Verdicts};
use super::group_listing::{TimedConnection, in_time, is_selected, list_everywhere};
use super::source_groups::{
    GroupOffsets, groups_per_step, read_offsets, read_start_offsets, reads_many_groups,
};
use super::sync::{Round, SyncTask};
use crate::groups::{self, SourceOffset, SyncOutcome};

/// Steps share their wait for the disk and for followers, or a slow disk would hold a round up once for each.
const STEPS_STORED_AT_ONCE: usize = 16;

pub(super) type ConsumerGroupSync = GroupSync<false>;
pub(super) type ShareGroupSync = GroupSync<true>;

#[derive(Default)]
pub(super) struct GroupSync<const IS_SHARE: bool> {
    connections: BTreeMap<i32, TimedConnection>,
    /// In the last round, at the busiest broker.
    source_time: Duration,
    /// When the last complete round began. Commits here before that are older than any change seen now.
    previous_round_wall_ms: Option<i64>,
    /// The topics and group filters of that round. What it did not read cannot be dated by it.
    scope: (Vec<String>, String, String),
    /// The groups of the last round. The source hides a group from its list when it withdraws the right to it.
    known: BTreeSet<String>,
    skipped_in_failure: Vec<SkippedItem>,
    continuity: Continuity,
}

/// What one source broker's groups came to.
#[derive(Default)]
struct Harvest {
    listed: Vec<String>,
    skipped: Vec<SkippedItem>,
    /// The first thing that has to be tried again. It stops nothing else.
    failure: Option<ApiError>,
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

    fn source_time(&self, _: Duration) -> Duration {
        self.source_time
    }

    fn take_skipped_in_failure(&mut self) -> Vec<SkippedItem> {
        std::mem::take(&mut self.skipped_in_failure)
    }

    async fn round(&mut self, round: Round<'_>) -> Result<Vec<SkippedItem>, ApiError> {
        self.source_time = Duration::ZERO;
        let outcome = self.sync_all(&round).await;
        if outcome.is_err() && self.connections.len() < round.source.cluster.brokers().len() {
            self.continuity.forget();
        }
        outcome
    }
}

impl<const IS_SHARE: bool> GroupSync<IS_SHARE> {
    async fn sync_all(&mut self, round: &Round<'_>) -> Result<Vec<SkippedItem>, ApiError> {
        let began_ms = round.node.env.wall_ms();
        let connections = std::mem::take(&mut self.connections);
        let image = round.node.view().image.clone();
        let linked = image.topics_of(&round.source.name).map(|topic| &**topic);
        let linked: Vec<_> = linked.filter(|topic| topic.active_link().is_some()).collect();
        if linked.is_empty() || round.settings.groups_include.is_empty() {
            self.set_scope(round.settings, Vec::new());
            return Ok(Vec::new());
        }
        let listings = list_everywhere::<IS_SHARE>(round, connections).await?;
        // Judging takes a look at every partition, here and at the source.
        let has_no_groups = listings.values().all(|listing| listing.as_ref().is_ok_and(|it| it.1.is_empty()));
        let (mut verdicts, judging_began) = (Verdicts::new(), Instant::now());
        if has_no_groups {
            self.continuity.forget();
            self.set_scope(round.settings, linked.iter().map(|topic| topic.name().to_owned()).collect());
        } else {
            verdicts = self.judge_partitions(round, linked).await?;
            if verdicts.is_empty() {
                return Ok(Vec::new());
            }
        }
        let (previous_ms, verdicts, judging) =
            (self.previous_round_wall_ms, &verdicts, judging_began.elapsed());
        let brokers = listings.into_iter().map(|(broker, listing)| async move {
            let work = async { sync_listed::<IS_SHARE>(round, listing?, verdicts, previous_ms).await };
            (broker, work.await)
        });
        let mut all = Harvest::default();
        for (broker, result) in join_all(brokers).await {
            let failure = match result {
                Ok((connection, harvest)) => {
                    self.source_time =
                        self.source_time.max(connection.busy + judging.saturating_sub(connection.distance()));
                    self.connections.insert(broker, connection);
                    all.listed.extend(harvest.listed);
                    all.skipped.extend(harvest.skipped);
                    harvest.failure
                }
                Err(error) => Some(error),
            };
            let explain = |error: ApiError| {
                error.code.because(format!("cannot sync the groups of source broker {broker}: {error}"))
            };
            all.failure = all.failure.or(failure.map(explain));
        }
        let listed: BTreeSet<String> = all.listed.into_iter().collect();
        if let Some(failure) = all.failure {
            all.skipped.extend(forbidden_among(round, self.known.difference(&listed)).await);
            self.skipped_in_failure = all.skipped;
            return Err(failure);
        }
        let were_listed = self.known.clone();
        // A group that the settings name is asked after too, once for each change of them.
        if self.previous_round_wall_ms.is_none() && !IS_SHARE {
            self.known.extend(super::rights::names_in(&round.settings.groups_include).cloned());
        }
        let is_own =
            |group: &&String| is_selected(round.settings, group) && !groups::is_elsewhere(round.node, group);
        let mut hidden = Vec::new();
        for group in self.known.difference(&listed).filter(is_own).cloned().collect::<Vec<_>>() {
            let absence = explain_absence(round, &group, IS_SHARE).await;
            match absence {
                Ok(Absence::Hidden) => hidden.push(group),
                Err(error) if were_listed.contains(&group) => return Err(error),
                Ok(Absence::Overlooked) if self.known.remove(&group) && were_listed.contains(&group) => {
                    return Err(
                        ErrorCode::NOT_COORDINATOR.because(format!("the source is moving group {group:?}"))
                    );
                }
                _ => drop(self.known.remove(&group)),
            }
        }
        all.skipped.extend(hidden.iter().map(|group| refused(group, ErrorCode::GROUP_AUTHORIZATION_FAILED)));
        self.known = listed.into_iter().chain(hidden).collect();
        self.previous_round_wall_ms = Some(began_ms);
        Ok(all.skipped)
    }

    /// Paused topics count too, since an offset is clamped to what has been copied. Offsets come by name, and after
    /// an outage this task may meet another log before the fetcher does, so it checks for itself.
    async fn judge_partitions(
        &mut self,
        round: &Round<'_>,
        linked: Vec<&Topic>,
    ) -> Result<Verdicts, ApiError> {
        let topics = same_topics(round.source, linked).await?;
        self.set_scope(round.settings, topics.iter().map(|(topic, _)| topic.name().to_owned()).collect());
        Ok(self.continuity.judge(round, &topics).await)
    }

    fn set_scope(&mut self, settings: &MirrorSettings, topics: Vec<String>) {
        let scope = (topics, settings.groups_include.to_string(), settings.groups_exclude.to_string());
        if self.scope != scope {
            (self.scope, self.previous_round_wall_ms) = (scope, None);
        }
    }
}

async fn sync_listed<const IS_SHARE: bool>(
    round: &Round<'_>,
    (mut connection, listed): (TimedConnection, Vec<String>),
    verdicts: &Verdicts,
    previous_round_wall_ms: Option<i64>,
) -> Result<(TimedConnection, Harvest), ApiError> {
    let (steps, mut unstored) = mpsc::channel(1);
    let reading = async {
        let steps = steps;
        for chunk in listed.chunks(groups_per_step(&connection.inner)) {
            // The other half ends only after this one.
            let _ = steps.send(read_step::<IS_SHARE>(&mut connection, chunk).await?).await;
        }
        Ok::<(), ApiError>(())
    };
    let store = |(group, offsets): GroupOffsets| async move {
        match offsets {
            Ok(offsets) => {
                store_usable::<IS_SHARE>(round, &group, offsets, verdicts, previous_round_wall_ms).await
            }
            // The group's coordinator is moving, so this round is not complete.
            Err(code) if code.is_retriable() => Err(code.into()),
            Err(code) => Ok(Some(refused(&group, code))),
        }
    };
    let storing = stream::poll_fn(|context| unstored.poll_recv(context))
        .map(|step: Vec<GroupOffsets>| join_all(step.into_iter().map(store)))
        .buffered(STEPS_STORED_AT_ONCE)
        .concat();
    let (read, stored) = tokio::join!(biased; reading, storing);
    read?;
    let mut harvest = Harvest { listed, ..Default::default() };
    for stored in stored {
        match stored {
            Ok(skipped) => harvest.skipped.extend(skipped),
            Err(error) => drop(harvest.failure.get_or_insert(error)),
        }
    }
    Ok((connection, harvest))
}

async fn read_step<const IS_SHARE: bool>(
    connection: &mut TimedConnection,
    groups: &[String],
) -> Result<Vec<GroupOffsets>, ApiError> {
    let began = Instant::now();
    let read = if IS_SHARE {
        in_time(read_start_offsets(&mut connection.inner, groups)).await
    } else {
        in_time(read_offsets(&mut connection.inner, groups)).await
    };
    let call_count = if IS_SHARE || reads_many_groups(&connection.inner) { 1 } else { groups.len() };
    connection.note_calls(began, call_count);
    read
}

async fn store_usable<const IS_SHARE: bool>(
    round: &Round<'_>,
    group: &str,
    mut offsets: Vec<SourceOffset>,
    verdicts: &Verdicts,
    previous_round_wall_ms: Option<i64>,
) -> Result<Option<SkippedItem>, ApiError> {
    let verdict = |offset: &SourceOffset| verdicts.get(&offset.topic)?.get(&offset.partition).copied();
    let first = |wanted| {
        offsets
            .iter()
            .find(|offset| verdict(offset) == Some(wanted))
            .map(|offset| format!("{}-{}", offset.topic, offset.partition))
    };
    let (unknown, unusable) = (first(Verdict::Unknown), first(Verdict::Unusable));
    offsets.retain(|offset| verdict(offset) == Some(Verdict::Continues));
    let skipped = store::<IS_SHARE>(round, group, offsets, previous_round_wall_ms).await?;
    if let Some(partition) = unknown {
        return Err(ErrorCode::LEADER_NOT_AVAILABLE
            .because(format!("the copy of {partition} has not been compared with the source yet")));
    }
    let reason = |partition| {
        format!(
            "the source's log of {partition} is not known to continue the copy, so its offset is left as it was"
        )
    };
    Ok(skipped.or(unusable.map(|partition| SkippedItem {
        name: group.to_owned(),
        reason: reason(partition),
        is_fault: false,
    })))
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
        Err(code) => {
            let reason = format!("its offsets cannot be stored here ({code})");
            return Ok(Some(SkippedItem { name: group.to_owned(), reason, is_fault: true }));
        }
    };
    Ok(Some(SkippedItem { name: group.to_owned(), reason, is_fault: false }))
}

/// Why a group has left the source's list.
enum Absence {
    Deleted,
    /// The source refuses to talk about it.
    Hidden,
    /// Its coordinator moved between two brokers' listings.
    Overlooked,
}

/// A group whose coordinator is down is in no broker's list either, and must not pass for deleted.
async fn explain_absence(round: &Round<'_>, group: &String, is_share: bool) -> Result<Absence, ApiError> {
    let (cluster, unreachable) = (&round.source.cluster, |error| round.source.refusal(&error));
    let unavailable =
        |code: ErrorCode| code.because(format!("the source cannot show group {group:?} now ({code})"));
    let request = FindCoordinatorRequest {
        key: group.clone(),
        coordinator_keys: vec![group.clone()],
        ..Default::default()
    };
    let response = cluster.call_any(&request).await.map_err(unreachable)?;
    let found = response.coordinators.first().map(|found| (found.error_code, found.node_id));
    let coordinator = match found.unwrap_or((response.error_code, response.node_id)) {
        (ErrorCode::GROUP_AUTHORIZATION_FAILED, _) => return Ok(Absence::Hidden),
        (code, _) if code.is_retriable() => return Err(unavailable(code)),
        (ErrorCode::NONE, coordinator) if !is_share => coordinator,
        _ => return Ok(Absence::Deleted),
    };
    let mut connection = cluster.connect_broker(coordinator).await.map_err(unreachable)?;
    match in_time(read_offsets(&mut connection, std::slice::from_ref(group))).await?.pop() {
        Some((_, Ok(offsets))) if !offsets.is_empty() => Ok(Absence::Overlooked),
        Some((_, Err(code))) if code.is_retriable() => Err(unavailable(code)),
        _ => Ok(Absence::Deleted),
    }
}

/// Asks no coordinator, as one of them has just failed. A source before 3.0 takes one group at a time, and is not asked.
async fn forbidden_among(round: &Round<'_>, groups: impl Iterator<Item = &String>) -> Vec<SkippedItem> {
    const MAX_ASKED: usize = 5000;
    let selected = groups.filter(|group| is_selected(round.settings, group));
    let coordinator_keys: Vec<String> = selected.take(MAX_ASKED).cloned().collect();
    let Some(key) = coordinator_keys.first().cloned() else { return Vec::new() };
    let request = FindCoordinatorRequest { key, coordinator_keys, ..Default::default() };
    let answers = round.source.cluster.call_any(&request).await.unwrap_or_default().coordinators;
    let forbidden = answers.iter().filter(|found| found.error_code == ErrorCode::GROUP_AUTHORIZATION_FAILED);
    forbidden.map(|found| refused(&found.key, found.error_code)).collect()
}

fn refused(group: &str, code: ErrorCode) -> SkippedItem {
    let reason = match code {
        ErrorCode::GROUP_AUTHORIZATION_FAILED => format!(
            "the source denies authorization ({code}); grant the mirror's principal DESCRIBE on this group"
        ),
        _ => format!("the source answered {code}"),
    };
    SkippedItem { name: group.to_owned(), reason, is_fault: true }
}
