//! `odraz cluster status`: the facts, in the shape that `--json` prints.

use std::collections::BTreeSet;

use odraz_wire::cluster::*;
use serde::Serialize;

use super::{advice, status_text, synchrony};
use crate::admin::Admin;
use crate::failure::Failure;
use crate::output::counted;

/// The leader calls each member several times a second.
const SILENCE_LIMIT_MS: i64 = 2_000;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    pub cluster_id: Option<String>,
    pub feature_level: Option<i16>,
    pub answered_by: i32,
    pub nodes: Vec<Node>,
    pub quorum: Quorum,
    pub partition_count: i32,
    pub partitions_at_risk: Vec<Partition>,
    /// `None` if the node cannot tell.
    pub synchronous_topics: Option<Vec<synchrony::Topic>>,
    pub next_steps: Vec<String>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Node {
    pub id: i32,
    pub roles: Vec<&'static str>,
    pub state: String,
    pub rack: Option<String>,
    pub address: Option<String>,
    pub leaders: i32,
    pub replicas: i32,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Quorum {
    pub leader: Option<i32>,
    pub term: i64,
    pub members: Vec<Member>,
    pub problem: Option<String>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Member {
    pub node: i32,
    pub is_voter: bool,
    pub address: Option<String>,
    pub is_answering: bool,
    /// Committed entries that it lacks.
    pub lag: Option<i64>,
    pub last_contact_ms: Option<i64>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Partition {
    pub topic: String,
    pub partition: i32,
    /// The gravest first.
    pub risks: Vec<Risk>,
    pub leader: Option<i32>,
    pub replicas: Vec<i32>,
    pub isr: Vec<i32>,
    pub min_isr: i32,
    pub offline_replicas: Vec<i32>,
    pub target_replicas: Option<Vec<i32>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Risk {
    NoLeader,
    BelowMinIsr,
    UnderReplicated,
    OfflineReplicas,
    Moving,
}

pub async fn run(admin: &Admin) -> Result<(), Failure> {
    let status = Status::read(admin).await?;
    admin.report(&status, &status_text::render(&status))?;
    let problems = [(Risk::NoLeader, "without a leader"), (Risk::BelowMinIsr, "below min.insync.replicas")];
    let below_min_mirrors =
        status.synchronous_topics().iter().map(synchrony::Topic::below_minimum_count).sum();
    let mut problems: Vec<String> = (problems.into_iter())
        .map(|(risk, words)| (status.partitions_with(risk).count(), words))
        .chain([(below_min_mirrors, "below min.insync.mirrors")])
        .filter(|(count, _)| *count > 0)
        .map(|(count, words)| format!("{} {words}", counted(count, "partition")))
        .collect();
    if status.quorum.leader.is_none() {
        problems.insert(0, "the metadata quorum has no leader".to_owned());
    }
    if problems.is_empty() { Ok(()) } else { Err(Failure::Work(problems.join("; "))) }
}

impl Status {
    pub async fn read(admin: &Admin) -> Result<Self, Failure> {
        let response = admin.call(&DescribeClusterStatusRequest {}).await?;
        response.error_code.into_result(response.error_message)?;
        let quorum = Quorum::from(response.quorum);
        let member_ids = quorum.members.iter().map(|member| member.node);
        let ids: BTreeSet<i32> = response.brokers.iter().map(|broker| broker.id).chain(member_ids).collect();
        let broker = |id| response.brokers.iter().find(|broker| broker.id == id);
        let mut status = Self {
            cluster_id: (!response.cluster_id.is_zero()).then(|| response.cluster_id.to_string()),
            feature_level: Some(response.feature_level).filter(|level| *level > 0),
            answered_by: response.node_id,
            nodes: ids.into_iter().map(|id| Node::new(id, broker(id), &quorum)).collect(),
            quorum,
            partition_count: response.partition_count,
            partitions_at_risk: response.partitions_at_risk.into_iter().map(Partition::from).collect(),
            synchronous_topics: if response.cluster_id.is_zero() {
                None
            } else {
                synchrony::read(admin).await
            },
            next_steps: Vec::new(),
        };
        status.partitions_at_risk.sort_by_key(|partition| partition.risks.first().copied());
        status.next_steps = advice::next_steps(&status);
        Ok(status)
    }

    pub fn synchronous_topics(&self) -> &[synchrony::Topic] {
        self.synchronous_topics.as_deref().unwrap_or_default()
    }

    pub fn partitions_with(&self, risk: Risk) -> impl Iterator<Item = &Partition> {
        self.partitions_at_risk.iter().filter(move |partition| partition.risks.contains(&risk))
    }
}

impl Node {
    fn new(id: i32, broker: Option<&BrokerStatus>, quorum: &Quorum) -> Self {
        let seats = || quorum.members.iter().filter(|member| member.node == id);
        let is_answering = seats().any(|member| member.is_answering);
        let state = match broker {
            // Without a leader nobody fences, so a dead broker stays active on record.
            Some(broker) if is_answering || quorum.leader.is_some() || broker.state != "ACTIVE" => {
                &broker.state
            }
            None if is_answering => "ACTIVE",
            _ => "UNREACHABLE",
        };
        let roles = [(broker.is_some(), "broker"), (quorum.voter(id).is_some(), "controller")];
        Self {
            id,
            roles: roles.into_iter().filter_map(|(has_it, role)| has_it.then_some(role)).collect(),
            state: state.to_owned(),
            rack: broker.and_then(|broker| broker.rack.clone()),
            address: broker
                .and_then(|broker| broker.address.clone())
                .or_else(|| seats().next()?.address.clone()),
            leaders: broker.map_or(0, |broker| broker.leader_count),
            replicas: broker.map_or(0, |broker| broker.replica_count),
        }
    }

    pub fn is_active(&self) -> bool {
        self.state == "ACTIVE"
    }
}

impl Quorum {
    pub fn voter(&self, id: i32) -> Option<&Member> {
        self.members.iter().find(|member| member.is_voter && member.node == id)
    }
}

impl From<QuorumState> for Quorum {
    fn from(state: QuorumState) -> Self {
        let members = state.members.into_iter().map(|member| Member {
            node: member.id,
            is_voter: member.is_voter,
            address: Some(member.address).filter(|address| !address.is_empty()),
            is_answering: (0..SILENCE_LIMIT_MS).contains(&member.silent_ms),
            lag: (member.matched_index >= 0)
                .then(|| state.commit_index.saturating_sub(member.matched_index).max(0)),
            last_contact_ms: Some(member.silent_ms).filter(|ms| *ms >= 0),
        });
        let leader = Some(state.leader_id).filter(|id| *id >= 0);
        Self { leader, term: state.term, members: members.collect(), problem: state.problem }
    }
}

impl From<PartitionAtRisk> for Partition {
    fn from(partition: PartitionAtRisk) -> Self {
        let risks = [
            (partition.leader_id < 0, Risk::NoLeader),
            (partition.is_below_min_isr, Risk::BelowMinIsr),
            (partition.is_under_replicated, Risk::UnderReplicated),
            (!partition.offline_replicas.is_empty(), Risk::OfflineReplicas),
            (!partition.target_replicas.is_empty(), Risk::Moving),
        ];
        Self {
            topic: partition.topic_name,
            partition: partition.partition_index,
            risks: risks.into_iter().filter_map(|(applies, risk)| applies.then_some(risk)).collect(),
            leader: Some(partition.leader_id).filter(|id| *id >= 0),
            replicas: partition.replicas,
            isr: partition.isr,
            min_isr: partition.min_isr,
            offline_replicas: partition.offline_replicas,
            target_replicas: Some(partition.target_replicas).filter(|target| !target.is_empty()),
        }
    }
}
