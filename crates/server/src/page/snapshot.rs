//! The whole cluster at one moment, with what is remembered of the time before.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures_util::future::{join, join_all};
use odraz_metadata::Image;
use odraz_wire::mirror::{DescribedSync, SkippedItem};
use odraz_wire::readiness::READY;
use serde::Serialize;
use tokio::time::timeout;

use super::events::Events;
use super::failovers::{Failovers, Report};
use super::groups::{self, Groups};
use super::history::History;
use super::partitions::Condition;
use super::topics::{self, Ranked, Topic, Totals};
use super::{clipped, known};
use crate::cluster::rpc::ReadNodeMirrorState;
use crate::mirror::{self, Gathered};
use crate::node::Node;

const VERDICT_PATIENCE: Duration = Duration::from_secs(4);
const LISTED_SKIPS: usize = 10;

pub struct Snapshot {
    pub uptime_ms: i64,
    pub wall_ms: i64,
    /// Verdicts and groups are read only while somebody looks.
    pub is_detailed: bool,
    pub is_cut_off: bool,
    pub cluster_id: String,
    pub brokers: Vec<Broker>,
    /// By name.
    pub mirrors: Vec<Mirror>,
    pub failovers: Arc<Vec<Report>>,
}

#[derive(Debug, Serialize)]
pub struct Broker {
    pub id: i32,
    pub state: &'static str,
    address: Option<String>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Mirror {
    pub name: String,
    source_addresses: Vec<String>,
    source_cluster_id: Option<String>,
    is_synchronous: bool,
    pub only_writes_back: bool,
    pub verdict: Option<Verdict>,
    pub totals: Totals,
    pub syncs: Vec<SyncState>,
    #[serde(skip)]
    pub topics: Ranked<Topic>,
    #[serde(skip)]
    pub groups: Arc<Groups>,
    #[serde(skip)]
    pub history: History,
    #[serde(skip)]
    pub events: Events,
}

#[derive(Debug, Serialize)]
pub struct Verdict {
    pub name: String,
    outlook: String,
    findings: Vec<Finding>,
}

#[derive(Debug, Serialize)]
struct Finding {
    code: String,
    severity: String,
    message: String,
    remedy: String,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SyncState {
    pub name: String,
    pub error: Option<String>,
    age_ms: Option<i64>,
    skipped_count: usize,
    fault_count: usize,
    /// The first few, each with its reason.
    skipped: Vec<(String, String)>,
}

impl SyncState {
    fn new(sync: &DescribedSync) -> Self {
        // An ACL names a user, and this port has no login.
        let names_user = |item: &&SkippedItem| sync.name == "acls" && item.is_fault;
        let listed = sync.skipped.iter().filter(|item| !names_user(item)).take(LISTED_SKIPS);
        Self {
            name: sync.name.clone(),
            error: sync.error_message.as_deref().map(clipped),
            age_ms: known(sync.age_ms),
            skipped_count: sync.skipped.len(),
            fault_count: sync.skipped.iter().filter(|item| item.is_fault).count(),
            skipped: listed.map(|item| (clipped(&item.name), clipped(&item.reason))).collect(),
        }
    }
}

impl Snapshot {
    pub async fn take(
        node: &Arc<Node>,
        previous: Option<Arc<Self>>,
        failovers: &mut Failovers,
        is_detailed: bool,
    ) -> Self {
        let (image, uptime_ms, wall_ms) =
            (node.view().image.clone(), node.env.uptime_ms(), node.env.wall_ms());
        let gather = |name: &String| {
            mirror::gather(node, ReadNodeMirrorState { mirror_name: name.clone(), ..Default::default() })
        };
        let gathered = join_all(image.mirrors.keys().map(gather)).await;
        let skipped_groups: Vec<_> = gathered.iter().map(skipped_groups).collect();
        let mut snapshot = Self {
            uptime_ms,
            wall_ms,
            is_detailed,
            is_cut_off: node.is_cut_off.load(Ordering::Relaxed),
            cluster_id: image.cluster.cluster_id.to_string(),
            brokers: brokers(&image),
            mirrors: Vec::new(),
            failovers: failovers.reports(node, &image).await,
        };
        let node_id = node.id();
        let digest = move || {
            for (record, gathered) in image.mirrors.values().zip(gathered) {
                let mirror = snapshot.digest(node_id, &image, record, &gathered, previous.as_deref());
                snapshot.mirrors.push(mirror);
            }
            snapshot
        };
        let mut snapshot = node.workers.aside(digest).await;
        if is_detailed {
            let mirrors = snapshot.mirrors.iter_mut().zip(skipped_groups);
            join_all(mirrors.map(|(mirror, skipped)| add_details(node, mirror, skipped))).await;
        }
        snapshot
    }

    pub fn mirror(&self, name: &str) -> Option<&Mirror> {
        self.mirrors.iter().find(|mirror| mirror.name == name)
    }

    fn digest(
        &self,
        node_id: i32,
        image: &Image,
        stored: &odraz_metadata::Mirror,
        gathered: &Gathered,
        previous: Option<&Self>,
    ) -> Mirror {
        let (name, settings) = (&stored.record.name, stored.settings.as_ref().ok());
        let before = previous.and_then(|previous| previous.mirror(name));
        let elapsed_ms = previous.map_or(0, |previous| self.uptime_ms - previous.uptime_ms);
        let max_lag_ms = settings.map_or(0, |settings| settings.check_limits.max_lag_ms);
        let topics =
            topics::of_mirror(image, name, gathered, before.map(|it| &it.topics), elapsed_ms, max_lag_ms);
        let addresses = settings.iter().flat_map(|settings| &settings.client.bootstrap);
        let totals = Totals::of(topics.partitions());
        let mut mirror = Mirror {
            name: name.clone(),
            source_addresses: addresses.map(ToString::to_string).collect(),
            source_cluster_id: stored.record.source_cluster_id.as_deref().map(clipped),
            is_synchronous: settings.is_some_and(|settings| settings.is_synchronous),
            verdict: None,
            only_writes_back: totals.only_writes_back(),
            totals,
            syncs: gathered.syncs.values().map(SyncState::new).collect(),
            topics,
            groups: before.map(|before| before.groups.clone()).unwrap_or_default(),
            history: before.map(|before| before.history.clone()).unwrap_or_default(),
            events: Events::default(),
        };
        mirror.history.record(self.uptime_ms, &mirror.totals);
        let mut events = before.map(|before| before.events.clone()).unwrap_or_default();
        match (previous, before) {
            (None, _) => events.note_start(self.wall_ms, format!("Node {node_id} has started")),
            (_, None) => events.note_start(self.wall_ms, format!("Mirror {name} was created")),
            (Some(previous), _) => events.note_brokers(self.wall_ms, &previous.brokers, &self.brokers),
        }
        events.note_changes(self.wall_ms, before, &mirror, previous.is_none());
        Mirror { events, ..mirror }
    }
}

fn brokers(image: &Image) -> Vec<Broker> {
    let brokers = image.brokers.values().map(|broker| Broker {
        id: broker.id,
        state: broker.state.name(),
        address: broker
            .endpoints
            .first()
            .map(|it| odraz_settings::Address::new(&it.host, it.port).to_string()),
    });
    brokers.collect()
}

fn skipped_groups(gathered: &Gathered) -> Vec<SkippedItem> {
    let syncs = ["groups", "share-groups"].into_iter().filter_map(|name| gathered.syncs.get(name));
    syncs.flat_map(|sync| sync.skipped.clone()).collect()
}

async fn add_details(node: &Arc<Node>, mirror: &mut Mirror, skipped_groups: Vec<SkippedItem>) {
    let groups = async {
        match node.env.uptime_ms() < mirror.groups.kept_until_ms {
            true => mirror.groups.clone(),
            false => Arc::new(groups::gather(node, &mirror.topics, &skipped_groups).await),
        }
    };
    let verdict = timeout(VERDICT_PATIENCE, crate::readiness::recent_verdict(node, &mirror.name));
    let (groups, verdict) = join(groups, verdict).await;
    // The verdict may be a moment older than the figures beside it, and must not call good what they show as bad.
    let is_troubled = [Condition::Failed, Condition::Blocked, Condition::Error]
        .into_iter()
        .any(|it| mirror.totals.count(it) > 0);
    let verdict = verdict.ok().filter(|it| !(is_troubled && it.verdict == READY));
    mirror.groups = groups;
    mirror.verdict = verdict.map(|verdict| {
        let findings = verdict.findings.into_iter().map(|it| Finding {
            code: it.code,
            severity: it.severity,
            message: clipped(&it.message),
            remedy: it.remedy,
        });
        let outlook =
            verdict.error_message.map_or(verdict.outlook, |error| format!("It cannot be checked: {error}"));
        Verdict { name: verdict.verdict, outlook, findings: findings.collect() }
    });
}
