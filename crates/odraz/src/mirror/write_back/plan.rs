//! What `mirror write-back` has changed, would change, or refuses.

use odraz_wire::write_back::{WriteBackAction, WriteBackPlan, WriteBackRequest, WriteBackResponse};
use serde::Serialize;

use crate::admin::Admin;
use crate::failure::Failure;
use crate::mirror::status_text::listed;
use crate::output::{self, counted, escaped};

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Plan {
    mirror: String,
    dry_run: bool,
    stop: bool,
    /// Whether anything has really changed.
    changed: bool,
    topics: Vec<TopicPlan>,
    later_changes: Vec<String>,
    notices: Vec<String>,
    /// Why the command is refused as a whole.
    problem: Option<String>,
    #[serde(skip)]
    may_recreate: bool,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct TopicPlan {
    topic: String,
    partitions: Option<i32>,
    error_message: Option<String>,
    recreation_cause: Option<String>,
    changes: Vec<String>,
}

impl From<WriteBackPlan> for TopicPlan {
    fn from(plan: WriteBackPlan) -> Self {
        Self {
            topic: plan.topic_name,
            partitions: Some(plan.partition_count).filter(|count| *count > 0),
            error_message: plan.error_code.into_result(plan.error_message).err().map(|error| error.message),
            recreation_cause: plan.recreation_cause,
            changes: plan.changes,
        }
    }
}

impl Plan {
    /// Fails on an error that no topic accounts for.
    pub fn new(request: &WriteBackRequest, response: WriteBackResponse) -> Result<Self, Failure> {
        let mut plan = Self {
            mirror: request.mirror_name.clone(),
            dry_run: matches!(request.action, WriteBackAction::DryRun | WriteBackAction::DryRunOfStop),
            stop: matches!(request.action, WriteBackAction::Stop | WriteBackAction::DryRunOfStop),
            changed: false,
            topics: response.topics.into_iter().map(TopicPlan::from).collect(),
            later_changes: response.later_changes,
            notices: response.notices,
            problem: None,
            may_recreate: request.may_recreate,
        };
        plan.problem = match (plan.refusal(), response.error_code.into_result(response.error_message)) {
            (Some(refusal), Err(error)) => Some(format!("{}; {refusal}", error.message)),
            (Some(refusal), Ok(())) => Some(refusal),
            (None, Err(error)) => return Err(error.into()),
            (None, Ok(())) => (plan.topics.is_empty() && !plan.stop).then(|| no_match(request)),
        };
        plan.changed = !plan.dry_run && plan.problem.is_none() && plan.changing().next().is_some();
        Ok(plan)
    }

    fn changing(&self) -> impl Iterator<Item = &TopicPlan> {
        self.topics.iter().filter(|topic| !topic.changes.is_empty())
    }

    fn awaits_consent(&self, topic: &TopicPlan) -> bool {
        topic.recreation_cause.is_some() && !self.may_recreate && !self.stop
    }

    fn refusal(&self) -> Option<String> {
        let refused = self.topics.iter().filter(|topic| topic.error_message.is_some()).count();
        if refused > 0 {
            return Some(format!(
                "{refused} of {} refused, so nothing was changed",
                counted(self.topics.len(), "topic")
            ));
        }
        let recreations = self.topics.iter().filter(|topic| self.awaits_consent(topic)).count();
        (recreations > 0 && !self.dry_run).then(|| {
            format!(
                "nothing was changed, as {} would have to be deleted and recreated at Kafka; to allow that, \
                 repeat the command with --yes",
                counted(recreations, "topic")
            )
        })
    }

    /// What keeps each topic from starting.
    fn topic_problems(&self) -> Vec<String> {
        let line = |topic: &TopicPlan| {
            let cause =
                topic.recreation_cause.as_ref().filter(|_| !self.dry_run && self.awaits_consent(topic));
            Some(format!("{}: {}", topic.topic, topic.error_message.as_ref().or(cause)?))
        };
        self.topics.iter().filter_map(line).collect()
    }

    fn headline(&self) -> String {
        let mirror = &self.mirror;
        let size = format!("{} of mirror {mirror}", counted(self.changing().count(), "topic"));
        match (self.changing().next().is_some(), self.stop, self.dry_run) {
            (true, ..) if self.problem.is_some() => {
                "Nothing was changed. Once it is not refused, the command would make these changes."
                    .to_owned()
            }
            _ if self.problem.is_some() => "Nothing was changed.".to_owned(),
            (false, true, _) => {
                format!("No such topic of mirror {mirror} is written back. Nothing was changed.")
            }
            (false, false, true) => "Dry run: nothing was changed.".to_owned(),
            (false, false, false) => format!("These topics of mirror {mirror} are written back already."),
            (true, false, true) => format!("Dry run: nothing was changed. It would write back {size}."),
            (true, false, false) => format!("Started the write-back of {size}."),
            (true, true, true) => {
                format!("Dry run: nothing was changed. It would stop the write-back of {size}.")
            }
            (true, true, false) => format!("Stopped the write-back of {size}. Kafka stays as it is."),
        }
    }

    fn topic_text(&self, topic: &TopicPlan) -> String {
        let size = topic.partitions.map(|count| format!(" ({})", counted(count as usize, "partition")));
        let consent = if self.awaits_consent(topic) { ", which needs --yes" } else { "" };
        let recreation = topic
            .recreation_cause
            .as_ref()
            .map(|cause| format!(" has to be recreated at Kafka{consent}: {cause}"));
        let title =
            format!("{}{}{}", topic.topic, size.unwrap_or_default(), recreation.unwrap_or(":".into()));
        listed(&title, &topic.changes)
    }

    fn text(&self) -> String {
        let mut blocks = vec![self.headline()];
        let (kept, others): (Vec<_>, Vec<_>) = self
            .topics
            .iter()
            .partition(|topic| topic.changes.is_empty() && topic.recreation_cause.is_none());
        blocks.extend(others.iter().map(|topic| self.topic_text(topic)));
        let kept = Vec::from_iter(kept.iter().filter(|it| it.error_message.is_none()).map(|it| &*it.topic));
        if !kept.is_empty() {
            let state = if self.stop { "Not written back" } else { "Already written back" };
            blocks.push(escaped(&format!("{state}: {}", kept.join(", "))));
        }
        if !self.later_changes.is_empty() {
            blocks.push(listed("While it writes back:", &self.later_changes));
        }
        blocks.join("\n\n")
    }

    /// Prints the plan, then fails if it was refused.
    pub fn report(&self, admin: &Admin) -> Result<(), Failure> {
        admin.report(self, &self.text())?;
        output::notices(&self.notices);
        self.topic_problems().iter().for_each(|line| output::note(line));
        self.problem.clone().map_or(Ok(()), |problem| Err(Failure::Work(problem)))
    }

    pub fn partition_counts(&self) -> Vec<(&str, i32)> {
        self.topics.iter().map(|topic| (&*topic.topic, topic.partitions.unwrap_or(1))).collect()
    }
}

fn no_match(request: &WriteBackRequest) -> String {
    format!(
        "no topic of mirror {} or of this cluster's own matches '{}'; a pattern must match the whole name, and \
         topics.exclude applies",
        request.mirror_name,
        request.topic_patterns.join(",")
    )
}

#[cfg(test)]
mod tests {
    use odraz_wire::ErrorCode;
    use odraz_wire::write_back::WriteBackAction::{DryRun, DryRunOfStop, Start, Stop};
    use serde_json::json;

    use super::*;

    fn topic(name: &str, changes: &[&str]) -> WriteBackPlan {
        WriteBackPlan {
            topic_name: name.into(),
            partition_count: 2,
            changes: changes.iter().map(|change| change.to_string()).collect(),
            ..Default::default()
        }
    }

    fn with_tail() -> WriteBackPlan {
        WriteBackPlan { recreation_cause: Some("Kafka has a tail".into()), ..topic("a", &["save", "delete"]) }
    }

    fn request(action: WriteBackAction, may_recreate: bool) -> WriteBackRequest {
        WriteBackRequest {
            mirror_name: "dr".into(),
            action,
            topic_patterns: vec!["a.*".into()],
            may_recreate,
        }
    }

    fn plan(action: WriteBackAction, may_recreate: bool, topics: Vec<WriteBackPlan>) -> Plan {
        Plan::new(&request(action, may_recreate), WriteBackResponse { topics, ..Default::default() }).unwrap()
    }

    #[test]
    fn a_dry_run_lists_every_change_as_text() {
        let response = WriteBackResponse {
            topics: vec![with_tail(), topic("b", &["create\n"]), topic("c", &[])],
            later_changes: vec!["commit groups".into()],
            ..Default::default()
        };
        let plan = Plan::new(&request(DryRun, false), response).unwrap();
        let expected = [
            "Dry run: nothing was changed. It would write back 2 topics of mirror dr.",
            "a (2 partitions) has to be recreated at Kafka, which needs --yes: Kafka has a tail\n  - save\n  - delete",
            "b (2 partitions):\n  - create\\n",
            "Already written back: c",
            "While it writes back:\n  - commit groups",
        ];
        assert_eq!(plan.text(), expected.join("\n\n"));
        assert_eq!((plan.changed, plan.topic_problems(), plan.problem), (false, vec![], None));
    }

    #[test]
    fn a_recreation_needs_yes() {
        let refused = plan(Start, false, vec![with_tail()]);
        assert!(refused.text().starts_with("Nothing was changed.") && !refused.changed);
        assert_eq!(refused.topic_problems(), ["a: Kafka has a tail"]);
        assert!(refused.problem.unwrap().ends_with("--yes"));

        let allowed = plan(Start, true, vec![with_tail()]);
        assert!(!allowed.text().contains("--yes"));
        let expected = json!({
            "mirror": "dr", "dryRun": false, "stop": false, "changed": true, "laterChanges": [], "notices": [],
            "problem": null,
            "topics": [{
                "topic": "a", "partitions": 2, "errorMessage": null, "recreationCause": "Kafka has a tail",
                "changes": ["save", "delete"],
            }],
        });
        assert_eq!(json!(allowed), expected);
    }

    #[test]
    fn one_refused_topic_refuses_all_in_a_dry_run_too() {
        let refused = WriteBackPlan {
            error_code: ErrorCode::INVALID_REQUEST,
            error_message: Some("still mirrored".into()),
            ..topic("b", &[])
        };
        for action in [Start, DryRun] {
            let plan = plan(action, false, vec![topic("a", &["copy"]), refused.clone()]);
            assert!(!plan.changed && !plan.text().contains("Already"));
            assert_eq!(plan.topic_problems(), ["b: still mirrored"]);
            assert_eq!(plan.problem.unwrap(), "1 of 2 topics refused, so nothing was changed");
        }
    }

    #[test]
    fn an_error_of_the_whole_call_is_never_lost() {
        let response = |topics| WriteBackResponse {
            error_code: ErrorCode::INVALID_REQUEST,
            error_message: Some("lacks ClusterAction".into()),
            topics,
            ..Default::default()
        };
        let failure = Plan::new(&request(Start, false), response(vec![topic("a", &["copy"])])).unwrap_err();
        assert!(failure.to_string().contains("lacks ClusterAction"));
        let plan = Plan::new(&request(Start, false), response(vec![with_tail()])).unwrap();
        assert!(plan.problem.unwrap().contains("lacks ClusterAction"));
    }

    #[test]
    fn repeating_succeeds_but_starting_nothing_does_not() {
        for repeated in [plan(Start, false, vec![topic("a", &[])]), plan(Stop, false, Vec::new())] {
            assert_eq!((repeated.changed, repeated.problem), (false, None));
        }
        assert!(plan(Start, false, Vec::new()).problem.unwrap().contains("matches 'a.*'"));
    }

    #[test]
    fn a_stop_is_worded_as_one() {
        let headline = |action| plan(action, false, vec![topic("a", &["stop"])]).headline();
        assert_eq!(headline(Stop), "Stopped the write-back of 1 topic of mirror dr. Kafka stays as it is.");
        assert!(headline(DryRunOfStop).ends_with("It would stop the write-back of 1 topic of mirror dr."));
    }
}
