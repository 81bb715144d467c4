//! `odraz cluster status` for people.

use super::status::{Member, Node, Partition, Risk, Status};
use crate::output::{counted, escaped, span};
use crate::table::{self, cell};

/// One dead node can put thousands at risk.
const MAX_PARTITION_ROWS: usize = 20;

pub fn render(status: &Status) -> String {
    let mut sections = vec![
        format!(
            "Cluster {}, feature level {}, as node {} sees it",
            status.cluster_id.as_deref().unwrap_or("not joined yet"),
            cell(status.feature_level),
            status.answered_by
        ),
        table::render(
            ["NODE", "ROLES", "STATE", "RACK", "ADDRESS", "LEADERS", "REPLICAS"],
            status.nodes.iter().map(node_cells),
        ),
        quorum(status),
        partitions(status),
    ];
    sections.extend(super::synchrony::render(status.synchronous_topics()));
    if !status.next_steps.is_empty() {
        let steps = status.next_steps.iter().map(|step| format!("\n- {}", escaped(step)));
        sections.push(format!("Next:{}", steps.collect::<String>()));
    }
    sections.join("\n\n")
}

pub fn listed(ids: &[i32]) -> String {
    joined(ids.iter().map(i32::to_string).collect())
}

fn joined(items: Vec<String>) -> String {
    cell((!items.is_empty()).then(|| items.join(",")))
}

fn node_cells(node: &Node) -> [String; 7] {
    [
        node.id.to_string(),
        joined(node.roles.iter().map(|&role| role.to_owned()).collect()),
        node.state.clone(),
        cell(node.rack.as_ref()),
        cell(node.address.as_ref()),
        node.leaders.to_string(),
        node.replicas.to_string(),
    ]
}

fn quorum(status: &Status) -> String {
    let quorum = &status.quorum;
    let mut heading = match quorum.leader {
        Some(leader) => format!("Quorum: node {leader} leads, in term {}", quorum.term),
        None => {
            "Quorum: NO LEADER. Nothing can change, and the partitions below may be out of date".to_owned()
        }
    };
    if let Some(problem) = &quorum.problem {
        heading += &format!("\nProblem: {}", escaped(problem));
    }
    let cells = |member: &Member| {
        let role = match member.is_voter {
            true if quorum.leader == Some(member.node) => "leader",
            true => "voter",
            false => "observer",
        };
        let contact = member.last_contact_ms.map_or_else(|| "no answer".to_owned(), span);
        [member.node.to_string(), role.to_owned(), cell(member.address.as_ref()), cell(member.lag), contact]
    };
    let members =
        table::render(["NODE", "ROLE", "ADDRESS", "LAG", "LAST-CONTACT"], quorum.members.iter().map(cells));
    format!("{heading}\n{members}")
}

fn partitions(status: &Status) -> String {
    let (total, at_risk) = (status.partition_count, &status.partitions_at_risk);
    if at_risk.is_empty() {
        let known = if status.quorum.leader.is_some() { "" } else { " when the quorum last had a leader" };
        return format!("Partitions: {total}, none at risk{known}");
    }
    let rows = table::render(
        ["TOPIC", "PARTITION", "LEADER", "REPLICAS", "ISR", "MIN-ISR", "OFFLINE", "RISK"],
        at_risk.iter().take(MAX_PARTITION_ROWS).map(partition_cells),
    );
    let rest = match at_risk.len().saturating_sub(MAX_PARTITION_ROWS) {
        0 => String::new(),
        count => format!("\n... and {}; --json lists all", counted(count, "more partition")),
    };
    format!("Partitions: {total}, {} at risk\n{rows}{rest}", at_risk.len())
}

fn partition_cells(partition: &Partition) -> [String; 8] {
    let words = partition.risks.iter().map(|risk| match risk {
        Risk::NoLeader => "no leader".to_owned(),
        Risk::BelowMinIsr => "below min ISR".to_owned(),
        Risk::UnderReplicated => "under-replicated".to_owned(),
        Risk::OfflineReplicas => "offline replicas".to_owned(),
        Risk::Moving => {
            format!("moving to {}", listed(partition.target_replicas.as_deref().unwrap_or_default()))
        }
    });
    [
        partition.topic.clone(),
        partition.partition.to_string(),
        cell(partition.leader),
        listed(&partition.replicas),
        listed(&partition.isr),
        partition.min_isr.to_string(),
        listed(&partition.offline_replicas),
        words.collect::<Vec<_>>().join(", "),
    ]
}
