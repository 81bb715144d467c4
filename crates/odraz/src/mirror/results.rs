//! What a command did to each topic.

use odraz_wire::ApiError;
use odraz_wire::mirror::{MirrorTopicsResponse, PlannedCut};
use serde::Serialize;

use super::check::Space;
use crate::admin::Admin;
use crate::failure::Failure;
use crate::output::{self, counted, escaped};

/// How a command words its two outcomes.
#[derive(Debug, Clone, Copy)]
pub struct Wording {
    pub changed: &'static str,
    pub unchanged: &'static str,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Results {
    pub mirror: String,
    pub dry_run: bool,
    pub topics: Vec<TopicOutcome>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub space: Option<Space>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct TopicOutcome {
    topic: String,
    partitions: Option<i32>,
    changed: bool,
    error_message: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    cuts: Vec<Cut>,
}

/// What a start takes out of one partition.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct Cut {
    partition: i32,
    offset: i64,
    records: i64,
    older_offsets: i64,
    copied_afresh: bool,
}

impl From<PlannedCut> for Cut {
    fn from(cut: PlannedCut) -> Self {
        Self {
            partition: cut.partition_index,
            offset: cut.offset,
            records: cut.record_count,
            older_offsets: cut.older_offset_count,
            copied_afresh: cut.is_copied_afresh,
        }
    }
}

impl Results {
    pub fn without_topics(mirror: &str) -> Self {
        Self { mirror: mirror.to_owned(), dry_run: false, topics: Vec::new(), space: None }
    }

    pub fn new(mirror: &str, response: MirrorTopicsResponse) -> Result<Self, ApiError> {
        response.error_code.into_result(response.error_message)?;
        let mut results = Self { space: response.space.map(Space::from), ..Self::without_topics(mirror) };
        for result in response.topics {
            let error = result.error_code.into_result(result.error_message).err();
            results.topics.push(TopicOutcome {
                topic: result.topic_name,
                partitions: Some(result.partition_count).filter(|count| *count > 0),
                changed: error.is_none() && !result.unchanged,
                error_message: error.map(|error| error.message),
                cuts: result.cuts.into_iter().map(Cut::from).collect(),
            });
        }
        results.topics.sort_by(|a, b| a.topic.cmp(&b.topic));
        Ok(results)
    }

    /// One line for each wording that applies to some topic.
    pub fn lines(&self, wording: Wording) -> Vec<String> {
        let mut verbs = vec![wording.changed, wording.unchanged];
        verbs.dedup();
        let line = |verb| {
            let names: Vec<String> = (self.topics.iter())
                .filter(|topic| topic.error_message.is_none())
                .filter(|topic| verb == if topic.changed { wording.changed } else { wording.unchanged })
                .map(|topic| escaped(&topic.topic))
                .collect();
            let count = counted(names.len(), "topic");
            (!names.is_empty())
                .then(|| format!("{verb} {count} in mirror {}: {}", self.mirror, names.join(", ")))
        };
        verbs.into_iter().filter_map(line).collect()
    }

    /// One line for each partition that is cut, or would be.
    pub fn cut_lines(&self) -> Vec<String> {
        let line = |topic: &TopicOutcome, cut: &Cut| {
            let (name, Cut { partition, offset, records, older_offsets, .. }) = (&topic.topic, cut);
            let will = if self.dry_run || !topic.changed { "would" } else { "will" };
            let effects = [
                (*records > 0).then(|| {
                    format!("{records} record(s) from offset {offset} on {will} move to __rescue.{name}")
                }),
                (*older_offsets > 0).then(|| {
                    format!("{older_offsets} offset(s) below the source's log start {will} be deleted")
                }),
                cut.copied_afresh.then(|| {
                    format!("it {will} be copied afresh, as it was compacted beyond offset {offset}")
                }),
            ];
            escaped(&format!(
                "{name}-{partition}: {}",
                effects.into_iter().flatten().collect::<Vec<_>>().join("; ")
            ))
        };
        self.topics.iter().flat_map(|topic| topic.cuts.iter().map(move |cut| line(topic, cut))).collect()
    }

    /// Prints the result, then fails if any topic did.
    pub fn report(&self, admin: &Admin, lines: &[String]) -> Result<(), Failure> {
        if admin.json || !lines.is_empty() {
            admin.report(self, &lines.join("\n"))?;
        }
        let mut failed = 0;
        for topic in &self.topics {
            if let Some(message) = &topic.error_message {
                output::note(&format!("{}: {message}", topic.topic));
                failed += 1;
            }
        }
        match failed {
            0 => Ok(()),
            _ => Err(Failure::Work(format!("{failed} of {} failed", counted(self.topics.len(), "topic")))),
        }
    }
}

#[cfg(test)]
mod tests {
    use odraz_wire::ErrorCode;
    use odraz_wire::mirror::TopicResult;

    use super::*;

    #[test]
    fn topics_are_listed_by_outcome_and_a_refused_one_is_not() {
        let topic = |name: &str, unchanged, error_code| TopicResult {
            topic_name: name.into(),
            unchanged,
            error_code,
            ..Default::default()
        };
        let topics = vec![
            topic("c", false, ErrorCode::NONE),
            topic("b", true, ErrorCode::NONE),
            topic("a", false, ErrorCode::NONE),
            topic("d", false, ErrorCode::INVALID_CLUSTER_MIRROR_STATE),
        ];
        let results = Results::new("dr", MirrorTopicsResponse { topics, ..Default::default() }).unwrap();
        assert_eq!(
            results.lines(Wording { changed: "Paused", unchanged: "Kept" }),
            ["Paused 2 topics in mirror dr: a, c", "Kept 1 topic in mirror dr: b"]
        );
        assert_eq!(
            results.lines(Wording { changed: "Started", unchanged: "Started" }),
            ["Started 3 topics in mirror dr: a, b, c"]
        );
        assert_eq!(results.topics[3].error_message.as_deref(), Some("INVALID_CLUSTER_MIRROR_STATE"));
    }
}
