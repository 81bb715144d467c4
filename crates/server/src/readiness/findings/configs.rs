//! The topic configs and client quotas in which this cluster differs from the source.

use odraz_wire::ErrorCode;
use odraz_wire::readiness::Code;

use super::syncs::CONFIGS;
use super::{Case, grant_on_cluster};
use crate::readiness::words::{counted, quoted};

const MIN_MIRRORS: &str = "min.insync.mirrors";

pub(super) fn judge(case: &mut Case<'_>) {
    awaited_mirrors(case);
    let Some(answers) = case.answers else { return };
    match &answers.configs {
        Ok(drift) => {
            if !case.keeps_up(CONFIGS) {
                let message = |count| {
                    format!(
                        "The sync has not brought {} in line with the source.",
                        counted(count, "topic config")
                    )
                };
                case.report(
                    Code::ConfigDrift,
                    drift.unsynced.iter().cloned(),
                    message,
                    case.command("wait", ""),
                );
            }
            let message = |count| {
                format!(
                    "No sync mends a difference in {}. Give each the source's value here, or add its key to topic.properties.exclude.",
                    counted(count, "topic config")
                )
            };
            let remedy =
                "kafka-configs.sh --bootstrap-server STANDBY --alter --topic TOPIC --add-config KEY=VALUE";
            case.report(Code::ConfigsDiffer, drift.lasting.iter().cloned(), message, remedy.to_owned());
            case.gap(Code::ConfigDrift, "the configs of some topics", drift.unread.clone(), None);
        }
        Err(error) => case.gap(Code::ConfigDrift, "the topics' configs", vec![error.message.clone()], None),
    }
    match &answers.quotas {
        Ok(quotas) => {
            let message = |count| {
                format!(
                    "The source has {}, and Odraz enforces none. Accept that if the clients may run unthrottled.",
                    counted(count, "client quota")
                )
            };
            case.report(Code::Quotas, quotas.iter().cloned(), message, case.acceptance(Code::Quotas));
        }
        Err(error) => {
            let remedy = match error.code {
                ErrorCode::CLUSTER_AUTHORIZATION_FAILED => Some(grant_on_cluster("DescribeConfigs")),
                ErrorCode::UNSUPPORTED_VERSION => Some(case.acceptance(Code::Quotas)),
                _ => None,
            };
            case.gap(Code::Quotas, "the source's client quotas", vec![error.message.clone()], remedy);
        }
    }
}

/// The key has no effect on a copy, and takes effect with the failover.
fn awaited_mirrors(case: &mut Case<'_>) {
    let facts = case.facts;
    let waiting = facts.image.topics_of(facts.name()).filter(|topic| {
        let wanted =
            topic.record.configs.0.get(MIN_MIRRORS).and_then(|value| value.trim().parse::<i32>().ok());
        topic.active_link().is_some() && wanted > Some(0)
    });
    let names: Vec<String> = waiting.map(|topic| topic.name().to_owned()).collect();
    let topic = quoted(names.first().map_or("TOPIC", String::as_str));
    let remedy = format!(
        "kafka-configs.sh --bootstrap-server STANDBY --alter --topic {topic} --delete-config {MIN_MIRRORS}"
    );
    let message = |count| {
        format!(
            "Once failed over, {} would refuse acks=all until a mirror of its own is in sync. Remove the key from each.",
            counted(count, "topic")
        )
    };
    case.report(Code::AwaitsMirror, names, message, remedy);
}
