//! What to do about each thing that `odraz cluster status` finds, the most urgent first.

use std::collections::BTreeSet;

use odraz_settings::{Address, validate_name};

use super::status::{Node, Partition, Risk, Status};
use super::status_text::listed;

pub fn next_steps(status: &Status) -> Vec<String> {
    if status.quorum.leader.is_none() {
        // No other change can be made before this one.
        return vec![restore_quorum(status)];
    }
    let down = status.nodes.iter().filter(|node| !node.is_active());
    let mut steps: Vec<String> = down.map(bring_back).collect();
    let is_active = |id: &i32| status.nodes.iter().any(|node| node.id == *id && node.is_active());
    let offline = status.partitions_at_risk.iter().flat_map(|partition| &partition.offline_replicas);
    steps.extend(offline.copied().filter(is_active).collect::<BTreeSet<_>>().iter().map(|id| {
        format!("Node {id} runs but cannot open some replicas. Its log names the folder: repair it, and restart the node.")
    }));
    let server = format!("--bootstrap-server {}", bootstrap_server(status));
    let can_elect = |partition: &&Partition| partition.offline_replicas.len() < partition.replicas.len();
    if let Some(partition) = status.partitions_with(Risk::NoLeader).find(can_elect) {
        steps.push(format!(
            "A partition without a leader waits for a replica that has all its records. To go on without it, and lose \
             what only it holds: kafka-leader-election.sh {server} --election-type unclean --topic {} --partition {}",
            topic_argument(partition),
            partition.partition
        ));
    }
    steps.extend(super::synchrony::next_step(status.synchronous_topics(), &server));
    if let Some(partition) =
        status.partitions_with(Risk::BelowMinIsr).find(|partition| partition.leader.is_some())
    {
        steps.push(format!(
            "A partition below its minimum refuses acks=all writes. To take them with fewer copies: kafka-configs.sh \
             {server} --alter --topic {} --add-config min.insync.replicas={}",
            topic_argument(partition),
            partition.isr.len()
        ));
    }
    let is_catching_up =
        |partition: &Partition| partition.leader.is_some() && partition.offline_replicas.is_empty();
    if status.partitions_with(Risk::UnderReplicated).any(is_catching_up) {
        steps.push(
            "Replicas that run catch up by themselves. To see how far they are: ".to_owned()
                + &format!("kafka-log-dirs.sh {server} --describe"),
        );
    }
    if status.partitions_with(Risk::Moving).next().is_some() {
        steps.push(format!(
            "A move ends once its new replicas are in sync. To follow it: kafka-reassign-partitions.sh {server} --list"
        ));
    }
    steps
}

fn restore_quorum(status: &Status) -> String {
    let voters = || status.quorum.members.iter().filter(|member| member.is_voter);
    let silent: Vec<i32> = voters().filter(|voter| !voter.is_answering).map(|voter| voter.node).collect();
    let need = match status.cluster_id {
        None => "A new cluster needs all its voters once".to_owned(),
        Some(_) => {
            format!("The quorum needs {} of its {} voters", voters().count() / 2 + 1, voters().count())
        }
    };
    match silent.as_slice() {
        [] => format!("{need}, and all answer. If no leader appears within seconds, read their logs."),
        _ => format!(
            "{need}. Start those that do not answer ({}), or mend the network to them: odraz serve --config FILE",
            listed(&silent)
        ),
    }
}

fn bring_back(node: &Node) -> String {
    let (id, first) = (node.id, if node.replicas > 0 { "reassign its replicas, then" } else { "run" });
    format!(
        "Start node {id}, with an empty data folder if its disk is lost: odraz serve --config FILE. \
         To drop it for good, {first}: odraz cluster forget {id}"
    )
}

/// What a node reports goes into a command only if a shell would take it as plain text.
fn bootstrap_server(status: &Status) -> String {
    let brokers = status.nodes.iter().filter(|node| node.is_active() && node.roles.contains(&"broker"));
    let is_plain = |address: &&str| {
        address.parse::<Address>().is_ok()
            && address
                .chars()
                .all(|character| character.is_ascii_alphanumeric() || ".-_:[]".contains(character))
    };
    brokers.filter_map(|node| node.address.as_deref()).find(is_plain).unwrap_or("HOST:PORT").to_owned()
}

fn topic_argument(partition: &Partition) -> &str {
    validate_name("topic", &partition.topic).map_or("TOPIC", |()| &partition.topic)
}
