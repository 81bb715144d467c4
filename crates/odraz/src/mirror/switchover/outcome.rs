//! Tells what became of a switchover.

use odraz_wire::switchover::{Action, FenceKind, Phase, SwitchOverRequest, SwitchoverStatus};
use serde::Serialize;

use crate::admin::Admin;
use crate::failure::Failure;
use crate::mirror::report::Report;
use crate::mirror::select::select_flag;
use crate::output::{self, counted, escaped, span};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Outcome<'a> {
    #[serde(flatten)]
    report: &'a Report,
    changed: bool,
    topics: &'a [String],
    fence: Option<&'static str>,
    reverse_mirror: Option<&'a str>,
    fence_to_writable_ms: Option<i64>,
    notices: &'a [String],
    problem: Option<&'a str>,
}

pub async fn report(
    admin: &Admin,
    request: &SwitchOverRequest,
    status: Option<SwitchoverStatus>,
) -> Result<(), Failure> {
    let (mirror, is_dry_run) = (&request.mirror_name, request.action == Action::DryRun);
    let (has_topics, status) = (status.is_some(), status.unwrap_or_default());
    let problem = if has_topics && !is_dry_run { problem(mirror, &status) } else { None };
    if let Some(problem) = problem.as_ref().filter(|_| status.writable_at_ms < 0) {
        output::notices(&status.notices);
        return Err(Failure::Work(problem.clone()));
    }
    let report = match is_dry_run {
        true => Report::empty_preview(mirror),
        false => Report::read(admin, mirror, &request.topic_patterns, false).await?.of_stopped(),
    };
    let took_ms = took_ms(&status);
    let size = format!("{} of mirror {mirror}", counted(status.topics.len(), "topic"));
    let text = match took_ms {
        _ if !has_topics => {
            format!("These topics of mirror {mirror} are writable here already. Nothing was changed.")
        }
        None => format!(
            "Dry run: nothing was changed. A switchover would move {size} here: {}\n{}",
            escaped(&status.topics.join(", ")),
            plan(&status)
        ),
        Some(took_ms) => format!(
            "Switched over {size}, {} after the {}. Applications can write here.\n{}{}\n\n{}",
            span(took_ms),
            if status.fence == FenceKind::ProducersStopped { "check began" } else { "fence" },
            state_of_source(&status, problem.is_none()),
            write_back_hint(request, status.fence).filter(|_| problem.is_none()).unwrap_or_default(),
            report.ends_text()
        ),
    };
    let fence = match status.fence {
        FenceKind::ProducersStopped => "none",
        FenceKind::ReadOnly => "read-only",
        FenceKind::Acls => "acls",
    };
    let outcome = Outcome {
        report: &report,
        changed: took_ms.is_some(),
        topics: &status.topics,
        fence: has_topics.then_some(fence),
        reverse_mirror: status.reverse_name.as_deref(),
        fence_to_writable_ms: took_ms,
        notices: &status.notices,
        problem: problem.as_deref(),
    };
    admin.report(&outcome, &text)?;
    output::notices(&status.notices);
    problem.map_or(Ok(()), |problem| Err(Failure::Work(problem)))
}

pub fn took_ms(status: &SwitchoverStatus) -> Option<i64> {
    (status.writable_at_ms >= 0).then(|| (status.writable_at_ms - status.fenced_at_ms).max(0))
}

pub fn problem(mirror: &str, status: &SwitchoverStatus) -> Option<String> {
    let name = if status.is_back { "switchover back" } else { "switchover" };
    let reason = status.failure.as_deref().unwrap_or_default();
    let cause = status.obstacle.as_ref().map(|obstacle| format!(" ({obstacle})")).unwrap_or_default();
    let goes_on = format!("The cluster keeps trying, as `odraz mirror describe {mirror}` shows");
    Some(match status.phase {
        Phase::Done => return status.failure.clone(),
        Phase::Undone if status.notices.is_empty() => {
            format!("the {name} is undone, and nothing has changed: {reason}")
        }
        Phase::Undone => format!("the {name} has been given up: {reason}"),
        Phase::Undoing if status.is_back => {
            format!(
                "the {name} is being undone: {reason}. The topics may still refuse writes here{cause}. {goes_on}"
            )
        }
        Phase::Finishing if status.is_back => format!(
            "the topics are read-only here, but the {name} has not ended, so Kafka may still be fenced{cause}. {goes_on}"
        ),
        Phase::Undoing => format!(
            "the switchover is being undone: {reason}. The source may still be fenced{cause}. {goes_on}; if the \
             source is lost, run `odraz mirror failover {mirror}`"
        ),
        Phase::Finishing => {
            format!("the topics are stopped here, but the switchover has not ended{cause}. {goes_on}")
        }
        Phase::CatchingUp | Phase::Draining => {
            "the cluster has stopped answering, so the outcome is unknown; run this command again".to_owned()
        }
    })
}

fn plan(status: &SwitchoverStatus) -> String {
    match (status.fence, &status.reverse_name) {
        (FenceKind::ProducersStopped, _) => {
            "It would only check that the source's logs stand still.".to_owned()
        }
        (FenceKind::Acls, _) => {
            "It would deny everyone WRITE on them at the source, with ACLs. One that is open to everyone \
             because it has no ACL would also get an ALLOW for everyone."
                .to_owned()
        }
        (FenceKind::ReadOnly, None) => "It would make them read-only at the source.".to_owned(),
        (FenceKind::ReadOnly, Some(name)) => {
            format!(
                "It would make them read-only at the source, whose mirror {} would then copy them.",
                escaped(name)
            )
        }
    }
}

fn state_of_source(status: &SwitchoverStatus, went_well: bool) -> String {
    match (status.fence, status.reverse_name.as_ref().filter(|_| went_well)) {
        (FenceKind::ProducersStopped, _) => "Nothing keeps producers from writing to the source.".to_owned(),
        (_, None) => "The source stays fenced.".to_owned(),
        (_, Some(name)) => format!("The source's mirror {} now copies them from here.", escaped(name)),
    }
}

/// A line of its own. Only the kind of fence tells whether the source is Apache Kafka.
fn write_back_hint(request: &SwitchOverRequest, fence: FenceKind) -> Option<String> {
    let source = match fence {
        FenceKind::ReadOnly => return None,
        FenceKind::Acls => "Kafka",
        FenceKind::ProducersStopped => "an Apache Kafka source",
    };
    Some(format!(
        "\nTo keep {source} current as a way back, see: odraz mirror write-back {} {} --dry-run",
        request.mirror_name,
        escaped(&select_flag(&request.topic_patterns))
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hint_repeats_the_choice_of_topics_and_spares_an_odraz_source() {
        let hint = |patterns: &[&str], fence| {
            let topic_patterns = patterns.iter().map(|pattern| pattern.to_string()).collect();
            write_back_hint(
                &SwitchOverRequest { mirror_name: "dr".into(), topic_patterns, ..Default::default() },
                fence,
            )
        };
        assert!(
            hint(&[".*"], FenceKind::Acls).unwrap().ends_with("odraz mirror write-back dr --all --dry-run")
        );
        assert!(hint(&["a", "b.*"], FenceKind::Acls).unwrap().ends_with("dr --topics 'a,b.*' --dry-run"));
        assert_eq!(hint(&[".*"], FenceKind::ReadOnly), None);
    }
}
