//! Compares what a mirror syncs besides records, by the syncs' own rules.
//!
//! A change at the source takes a round of its sync to arrive. So what differs is looked at again after the next
//! rounds, and counts only if it has stayed. Nothing here makes a sync run, which would repair what is to be reported.

mod acls;
mod configs;
mod groups;
mod look;
mod topics;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use odraz_metadata::mirrors::parse_patterns;
use odraz_settings::MirrorSettings;
use odraz_wire::verification::*;
use tokio::time::{Instant, sleep};

use super::Halt;
use super::plan::is_chosen;
use crate::cluster::rpc::ReadNodeMirrorState;
use crate::mirror::gather;
use crate::node::Node;
pub use groups::read_own_groups;
use look::{Drift, Look, Scene};

/// A value that changed and changed back could fool one.
const ROUNDS_TO_OUTLAST: u32 = 2;
const POLL_INTERVAL: Duration = Duration::from_millis(250);
const MAX_LISTED: usize = 1000;

pub struct SyncedJob {
    request: VerifyMirrorRequest,
    /// What has differed at every look, and when the last one ended.
    suspects: Option<(Look, Instant)>,
    outlasted_rounds: u32,
}

impl SyncedJob {
    pub fn new(request: VerifyMirrorRequest) -> Self {
        Self { request, suspects: None, outlasted_rounds: 0 }
    }

    fn subject(&self) -> &str {
        self.request.subject.as_deref().unwrap_or_default()
    }

    fn interval(&self, settings: &MirrorSettings) -> Duration {
        match self.subject() {
            TOPICS => settings.topic_sync_interval,
            CONFIGS => settings.config_sync_interval,
            ACLS => settings.acl_sync_interval,
            _ => settings.group_sync_interval,
        }
    }

    /// Takes one look, or waits a moment for the sync.
    pub async fn advance(&mut self, node: &Arc<Node>) -> Result<Option<Outcome>, Halt> {
        let (image, mirror) = (node.view().image.clone(), self.request.mirror_name.clone());
        let interval = self.interval(image.mirror(&mirror)?.valid_settings()?);
        let patience = Duration::from_millis(self.request.patience_ms.max(0) as u64);
        let waited = self.suspects.as_ref().map(|(_, since)| since.elapsed());
        let asked = ReadNodeMirrorState { mirror_name: mirror.clone(), ..Default::default() };
        let sync = gather(node, asked).await.syncs.remove(self.subject()).unwrap_or_default();
        let has_synced = waited.is_some_and(|waited| (0..waited.as_millis() as i64).contains(&sync.age_ms));
        if !has_synced && waited.is_some_and(|waited| waited < interval.saturating_add(patience)) {
            sleep(POLL_INTERVAL).await;
            return Ok(None);
        }
        let mut look = self.look(node).await?;
        if let Some((earlier, _)) = &self.suspects {
            look.drifts
                .retain(|name, now| earlier.drifts.get(name).is_some_and(|before| now.has_stayed(before)));
        }
        self.outlasted_rounds += u32::from(has_synced);
        let is_worth_waiting = interval <= patience && (has_synced || waited.is_none());
        if !look.drifts.is_empty() && self.outlasted_rounds < ROUNDS_TO_OUTLAST && is_worth_waiting {
            self.suspects = Some((look, Instant::now()));
            return Ok(None);
        }
        if look.heeds_faults {
            // Only the sync knows of a group or a topic that the source hides.
            let patterns = parse_patterns(&self.request.topic_patterns)?;
            let is_news = |name: &str| {
                self.subject() != TOPICS || (is_chosen(&patterns, name) && !look.drifts.contains_key(name))
            };
            let faults = sync.skipped.iter().filter(|item| item.is_fault && is_news(&item.name));
            let faults: Vec<_> =
                faults.filter(|item| look.omissions.iter().all(|it| it.name != item.name)).collect();
            look.omissions.extend(faults.into_iter().map(|item| Omission::failure(&item.name, &item.reason)));
        }
        let overdue = (self.outlasted_rounds == 0).then(|| match &sync.error_message {
            Some(error) => format!("the sync fails: {error}; see `odraz mirror describe {mirror}`"),
            None => format!(
                "the sync, which runs every {} ms, has not run since this was seen; `odraz mirror wait {mirror}` makes \
                 it run",
                interval.as_millis()
            ),
        });
        Ok(Some(outcome(look, overdue)))
    }

    async fn look(&self, node: &Arc<Node>) -> Result<Look, Halt> {
        let (image, mirror) = (node.view().image.clone(), &self.request.mirror_name);
        let (source, patterns) =
            (node.sources.get(node, mirror)?, parse_patterns(&self.request.topic_patterns)?);
        let settings = image.mirror(mirror)?.valid_settings()?;
        let scene = Scene { node, image: &image, source: &source, settings, patterns: &patterns };
        match self.subject() {
            TOPICS => topics::look(&scene).await,
            CONFIGS => configs::look(&scene).await,
            ACLS => acls::look(&scene).await,
            GROUPS => groups::look(&scene, false).await,
            SHARE_GROUPS => groups::look(&scene, true).await,
            _ => Err(Halt::Lasting(format!("node {} runs a release that cannot compare this", node.id()))),
        }
    }
}

/// `overdue` says why no round of the sync has had its chance.
fn outcome(Look { item_count, drifts, mut omissions, .. }: Look, overdue: Option<String>) -> Outcome {
    let unlisted = drifts.len().saturating_sub(MAX_LISTED);
    omissions.sort_by_key(|omission| !omission.is_failure);
    if let Some(first) = omissions.get(MAX_LISTED).cloned() {
        let name = format!("{} more", omissions.len() - MAX_LISTED);
        omissions.truncate(MAX_LISTED);
        omissions.push(Omission { name, reason: "the list is cut short".to_owned(), ..first });
    }
    if unlisted > 0 {
        omissions
            .push(Omission::failure(format!("{unlisted} more"), "they differ too; the list is cut short"));
    }
    Outcome { item_count, differences: differences(drifts, overdue), omissions, ..Default::default() }
}

fn differences(drifts: BTreeMap<String, Drift>, overdue: Option<String>) -> Vec<Difference> {
    let difference = |(name, Drift { kind, message, remedy, is_beyond_sync, .. })| {
        let overdue = overdue.clone().filter(|_| !is_beyond_sync);
        let (awaits_sync, remedy) = (overdue.is_some(), overdue.unwrap_or(remedy));
        Difference { kind: kind.to_owned(), name, message, remedy, awaits_sync, ..Default::default() }
    };
    drifts.into_iter().take(MAX_LISTED).map(difference).collect()
}
