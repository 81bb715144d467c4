//! Tells what became of a switchover.

use odraz_wire::switchover::{Action, FenceKind, Phase, SwitchOverRequest, SwitchoverStatus};
use serde::Serialize;

use crate::admin::Admin;
use crate::failure::Failure;
use crate::mirror::report::Report;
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
    let took_ms = (status.writable_at_ms >= 0).then(|| (status.writable_at_ms - status.fenced_at_ms).max(0));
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
            "Switched over {size}, {} after the {}. Applications can write here.\n{}\n\n{}",
            span(took_ms),
            if status.fence == FenceKind::ProducersStopped { "check began" } else { "fence" },
            state_of_source(&status, problem.is_none()),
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

fn problem(mirror: &str, status: &SwitchoverStatus) -> Option<String> {
    let reason = status.failure.as_deref().unwrap_or_default();
    let cause = status.obstacle.as_ref().map(|obstacle| format!(" ({obstacle})")).unwrap_or_default();
    let goes_on = format!("The cluster keeps trying, as `odraz mirror describe {mirror}` shows");
    Some(match status.phase {
        Phase::Done => return status.failure.clone(),
        Phase::Undone if status.notices.is_empty() => {
            format!("the switchover is undone, and nothing has changed: {reason}")
        }
        Phase::Undone => format!("the switchover has been given up: {reason}"),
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
