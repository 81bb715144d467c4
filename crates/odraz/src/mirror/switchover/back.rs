//! Tells what became of a switchover back to Kafka.

use odraz_wire::switchover::{Action, Phase, SwitchOverRequest, SwitchoverStatus};
use serde::Serialize;

use super::outcome::{problem, took_ms};
use crate::admin::Admin;
use crate::failure::Failure;
use crate::mirror::status_text::listed;
use crate::output::{self, counted, escaped, span};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Outcome<'a> {
    mirror: &'a str,
    dry_run: bool,
    back: bool,
    changed: bool,
    topics: &'a [String],
    changes: &'a [String],
    fence_to_writable_ms: Option<i64>,
    notices: &'a [String],
    problem: Option<String>,
}

pub fn report(
    admin: &Admin,
    request: &SwitchOverRequest,
    status: Option<SwitchoverStatus>,
) -> Result<(), Failure> {
    let status = status.unwrap_or_default();
    let outcome = Outcome::new(&request.mirror_name, request.action == Action::DryRun, &status);
    if outcome.problem.is_none() || outcome.changed {
        admin.report(&outcome, &outcome.text())?;
    }
    output::notices(&status.notices);
    outcome.problem.map_or(Ok(()), |problem| Err(Failure::Work(problem)))
}

impl<'a> Outcome<'a> {
    fn new(mirror: &'a str, dry_run: bool, status: &'a SwitchoverStatus) -> Self {
        let has_run = !dry_run && !status.topics.is_empty();
        Self {
            mirror,
            dry_run,
            back: true,
            changed: has_run && status.phase == Phase::Done,
            topics: &status.topics,
            changes: &status.changes,
            fence_to_writable_ms: took_ms(status),
            notices: &status.notices,
            problem: if has_run { problem(mirror, status) } else { None },
        }
    }

    fn text(&self) -> String {
        let (mirror, names) = (self.mirror, escaped(&self.topics.join(", ")));
        if self.topics.is_empty() {
            return format!(
                "These topics of mirror {mirror} are mirrored from Kafka already. Nothing was changed."
            );
        }
        let size = format!("{} of mirror {mirror}", counted(self.topics.len(), "topic"));
        if self.dry_run {
            return format!(
                "Dry run: nothing was changed. A switchover back would return {size} to Kafka: {names}\n\n{}",
                listed("Changes, in order:", self.changes)
            );
        }
        let took = self.fence_to_writable_ms.map(|ms| format!(", {} after the fence here", span(ms)));
        format!(
            "Switched back {size}{}: {names}\n{}The topics are read-only here, and are mirrored again.\n\n{}",
            took.unwrap_or_default(),
            if self.problem.is_none() { "Applications can write to Kafka. " } else { "" },
            listed("Changes, in order:", self.changes)
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn status(phase: Phase) -> SwitchoverStatus {
        SwitchoverStatus {
            phase,
            is_back: true,
            topics: vec!["a".into()],
            changes: vec!["lift the fence".into()],
            ..Default::default()
        }
    }

    #[test]
    fn the_result_and_the_dry_run_list_the_changes() {
        let done = SwitchoverStatus { fenced_at_ms: 500, writable_at_ms: 2_000, ..status(Phase::Done) };
        assert_eq!(
            Outcome::new("dr", false, &done).text(),
            "Switched back 1 topic of mirror dr, 1.5s after the fence here: a\n\
             Applications can write to Kafka. The topics are read-only here, and are mirrored again.\n\n\
             Changes, in order:\n  - lift the fence"
        );
        let planned = status(Phase::CatchingUp);
        let dry_run = Outcome::new("dr", true, &planned);
        assert!(dry_run.text().ends_with("to Kafka: a\n\nChanges, in order:\n  - lift the fence"));
        assert_eq!((dry_run.changed, dry_run.problem), (false, None));
    }

    #[test]
    fn only_one_that_is_done_has_succeeded() {
        for (phase, words) in [
            (Phase::Draining, "outcome is unknown"),
            (Phase::Finishing, "Kafka may still be fenced"),
            (Phase::Undoing, "may still refuse writes here"),
            (Phase::Undone, "the switchover back is undone"),
        ] {
            let status = status(phase);
            let outcome = Outcome::new("dr", false, &status);
            assert!(!outcome.changed && outcome.problem.unwrap().contains(words), "{words}");
        }
        let flawed = SwitchoverStatus { failure: Some("the fence stays".into()), ..status(Phase::Done) };
        let outcome = Outcome::new("dr", false, &flawed);
        assert!(outcome.changed && outcome.problem.is_some() && !outcome.text().contains("can write"));
    }

    #[test]
    fn repeating_it_changes_nothing() {
        let none = SwitchoverStatus::default();
        let outcome = Outcome::new("dr", false, &none);
        assert!(
            !outcome.changed && outcome.problem.is_none() && outcome.text().ends_with("Nothing was changed.")
        );
    }
}
