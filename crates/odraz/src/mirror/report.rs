//! The failover report: where each copy ended, and what that cost.

use std::collections::BTreeSet;

use odraz_wire::mirror::{
    ReadFailoverReportRequest, ReadFailoverReportResponse, ReportedPartition, ReportedTopic, TornPart,
    TornTransaction,
};
use serde::Serialize;

use crate::admin::Admin;
use crate::failure::Failure;
use crate::output::{counted, escaped};
use crate::table::{self, cell};

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    mirror: String,
    dry_run: bool,
    pub partitions: Vec<Partition>,
    torn_transactions: Vec<Torn>,
    /// Some partition's transactions are not all known, so more may be torn.
    torn_transactions_incomplete: bool,
    clamped_groups: Vec<ClampedGroup>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    topics_awaiting_mirror: Vec<String>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Partition {
    topic: String,
    partition: i32,
    state: String,
    pub error_message: Option<String>,
    earlier_failure: Option<String>,
    stopped_at: Option<String>,
    last_mirror_epoch: Option<i64>,
    /// The first offset that was not copied.
    last_mirror_offset: Option<i64>,
    source_offset: Option<i64>,
    source_seen_at: Option<String>,
    /// As far as is known. The source may have taken more after it was last seen.
    not_copied: Option<i64>,
    aborted_transactions: Vec<Aborted>,
    unlisted_aborted_transactions: i32,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct Torn {
    producer_id: i64,
    aborted: Vec<Span>,
    committed: Vec<Span>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct Span {
    topic: String,
    partition: i32,
    producer_epoch: i16,
    first_offset: i64,
    last_offset: i64,
}

impl From<TornTransaction> for Torn {
    fn from(torn: TornTransaction) -> Self {
        let span = |part: TornPart| Span {
            topic: part.topic_name,
            partition: part.partition_index,
            producer_epoch: part.producer_epoch,
            first_offset: part.first_offset,
            last_offset: part.last_offset,
        };
        Self {
            producer_id: torn.producer_id,
            aborted: torn.aborted.into_iter().map(span).collect(),
            committed: torn.committed.into_iter().map(span).collect(),
        }
    }
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct Aborted {
    producer_id: i64,
    producer_epoch: i16,
    first_offset: i64,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct ClampedGroup {
    group: String,
    topic: String,
    partition: i32,
    source_offset: i64,
    offset: i64,
}

fn known(value: i64) -> Option<i64> {
    (value >= 0).then_some(value)
}

fn time(time_ms: i64) -> Option<String> {
    Some(jiff::Timestamp::from_millisecond(known(time_ms)?).ok()?.to_string())
}

impl Partition {
    fn new(topic: &str, reported: ReportedPartition) -> Self {
        let (end, source_end) = (known(reported.last_mirror_offset), known(reported.source_offset));
        let aborted = reported.transactions.aborted.iter().map(|aborted| Aborted {
            producer_id: aborted.producer_id,
            producer_epoch: aborted.producer_epoch,
            first_offset: aborted.first_offset,
        });
        Self {
            topic: topic.to_owned(),
            partition: reported.partition_index,
            aborted_transactions: aborted.collect(),
            unlisted_aborted_transactions: reported.transactions.unlisted_aborts,
            state: reported.state_value,
            error_message: reported.error_message,
            earlier_failure: reported.earlier_failure.clone(),
            stopped_at: time(reported.stopped_at_ms),
            last_mirror_epoch: known(reported.last_mirror_epoch.into()),
            last_mirror_offset: end,
            source_offset: source_end,
            source_seen_at: time(reported.source_seen_at_ms),
            not_copied: end
                .zip(source_end)
                .filter(|_| reported.earlier_failure.is_none())
                .map(|(end, source_end)| (source_end - end).max(0)),
        }
    }

    pub fn is_writable(&self) -> bool {
        self.state == "STOPPED"
    }
}

impl Report {
    pub async fn read(
        admin: &Admin,
        mirror: &str,
        patterns: &[String],
        dry_run: bool,
    ) -> Result<Self, Failure> {
        let request =
            ReadFailoverReportRequest { mirror_name: mirror.to_owned(), topic_patterns: patterns.to_vec() };
        let response = admin.call(&request).await?;
        response.error_code.into_result(response.error_message.clone())?;
        Ok(Self::new(mirror, response, dry_run))
    }

    fn new(mirror: &str, response: ReadFailoverReportResponse, dry_run: bool) -> Self {
        let mut report = Self {
            mirror: mirror.to_owned(),
            dry_run,
            partitions: Vec::new(),
            torn_transactions: response.torn.into_iter().map(Torn::from).collect(),
            torn_transactions_incomplete: response.torn_is_incomplete,
            clamped_groups: Vec::new(),
            topics_awaiting_mirror: Vec::new(),
        };
        for ReportedTopic { topic_name, partitions, clamped, awaits_mirror } in response.topics {
            report.topics_awaiting_mirror.extend(awaits_mirror.then(|| topic_name.clone()));
            report
                .partitions
                .extend(partitions.into_iter().map(|partition| Partition::new(&topic_name, partition)));
            report.clamped_groups.extend(clamped.into_iter().map(|clamped| ClampedGroup {
                group: clamped.group_id,
                topic: topic_name.clone(),
                partition: clamped.partition_index,
                source_offset: clamped.source_offset,
                offset: clamped.offset,
            }));
        }
        report
    }

    /// Leaves out the topics for which it is only a preview.
    pub fn of_stopped(mut self) -> Self {
        let previews = self.partitions.extract_if(.., |partition| !partition.is_writable());
        let previews: BTreeSet<_> = previews.map(|preview| (preview.topic, preview.partition)).collect();
        self.torn_transactions.retain_mut(|torn| {
            torn.aborted.retain(|span| !previews.contains(&(span.topic.clone(), span.partition)));
            !torn.aborted.is_empty()
        });
        let stopped: BTreeSet<&String> = self.partitions.iter().map(|partition| &partition.topic).collect();
        self.topics_awaiting_mirror.retain(|topic| stopped.contains(topic));
        self.clamped_groups.retain(|clamped| stopped.contains(&clamped.topic));
        self
    }

    pub fn text(&self) -> String {
        let topics: BTreeSet<&String> = self.partitions.iter().map(|partition| &partition.topic).collect();
        let size = format!(
            "{} ({}) of mirror {}",
            counted(topics.len(), "topic"),
            counted(self.partitions.len(), "partition"),
            self.mirror
        );
        let headline = if self.dry_run {
            format!("Dry run: nothing was changed. A failover now would make {size} writable, like this:")
        } else {
            format!("Failed over {size}. Applications can write here.")
        };
        let failures = self.partitions.iter().filter_map(|one| {
            let cause = escaped(one.earlier_failure.as_ref()?);
            Some(format!(
                "\n{}-{} had FAILED, so what it lacks is unknown: {cause}",
                one.topic, one.partition
            ))
        });
        let caveat = format!(
            "Whatever the source took after SEEN-AT is not here either.{}",
            failures.collect::<String>()
        );
        let parts =
            [headline, self.table(), caveat, self.aborted_text(), self.torn_text(), self.clamped_text()];
        parts.into_iter().chain(self.awaiting_text()).collect::<Vec<_>>().join("\n\n")
    }

    fn awaiting_text(&self) -> Option<String> {
        let topics = Some(&self.topics_awaiting_mirror).filter(|topics| !topics.is_empty())?;
        Some(escaped(&format!(
            "Without a synchronous mirror, min.insync.mirrors refuses acks=all writes to: {}. To take them anyway, run \
             for each: kafka-configs.sh --alter --topic TOPIC --add-config min.insync.mirrors=0",
            topics.join(", ")
        )))
    }

    /// For a switchover, which leaves nothing behind.
    pub fn ends_text(&self) -> String {
        let parts = [self.table(), self.aborted_text(), self.clamped_text()];
        parts.into_iter().chain(self.awaiting_text()).collect::<Vec<_>>().join("\n\n")
    }

    /// What the dry run of a switchover has to report.
    pub fn empty_preview(mirror: &str) -> Self {
        Self::new(mirror, ReadFailoverReportResponse::default(), true)
    }

    fn table(&self) -> String {
        let ends = self.partitions.iter().map(|one| {
            let last_copied = one.last_mirror_offset.and_then(|end| known(end - 1));
            [
                one.topic.clone(),
                one.partition.to_string(),
                cell(last_copied),
                cell(one.source_offset),
                cell(one.source_seen_at.as_ref()),
                cell(one.not_copied),
            ]
        });
        table::render(["TOPIC", "PARTITION", "LAST-COPIED", "SOURCE-END", "SEEN-AT", "NOT-COPIED"], ends)
    }

    fn aborted_text(&self) -> String {
        let rows = self.partitions.iter().flat_map(|one| {
            one.aborted_transactions.iter().map(|aborted| {
                [
                    one.topic.clone(),
                    one.partition.to_string(),
                    aborted.producer_id.to_string(),
                    aborted.first_offset.to_string(),
                ]
            })
        });
        let header = ["TOPIC", "PARTITION", "PRODUCER-ID", "FIRST-OFFSET"];
        let text = section("Open transactions, aborted", header, rows.collect());
        match self.partitions.iter().map(|one| i64::from(one.unlisted_aborted_transactions)).sum::<i64>() {
            0 => text,
            unlisted => format!("{text}\nAborted too, but not listed: {unlisted} more."),
        }
    }

    fn torn_text(&self) -> String {
        let rows = self.torn_transactions.iter().flat_map(|torn| {
            let aborted = torn.aborted.iter().map(|span| ("aborted", span));
            aborted.chain(torn.committed.iter().map(|span| ("committed", span))).map(|(outcome, span)| {
                [
                    torn.producer_id.to_string(),
                    outcome.to_owned(),
                    span.topic.clone(),
                    span.partition.to_string(),
                    span.first_offset.to_string(),
                    span.last_offset.to_string(),
                ]
            })
        });
        let header = ["PRODUCER-ID", "OUTCOME", "TOPIC", "PARTITION", "FIRST-OFFSET", "LAST-OFFSET"];
        let mut text = section("Transactions that may be torn", header, rows.collect());
        if !self.torn_transactions.is_empty() {
            text += "\nThe aborted records may belong with committed ones, at or before the offsets shown. \
                     Read them with isolation.level=read_uncommitted to reconcile.";
        }
        if self.torn_transactions_incomplete {
            text += "\nMore may be torn: a partition had too many producers to list, or did not answer. \
                     Check every aborted transaction.";
        }
        text
    }

    fn clamped_text(&self) -> String {
        let rows = self.clamped_groups.iter().map(|one| {
            [
                one.group.clone(),
                one.topic.clone(),
                one.partition.to_string(),
                one.source_offset.to_string(),
                one.offset.to_string(),
            ]
        });
        section(
            "Groups ahead of the copy, clamped to its end",
            ["GROUP", "TOPIC", "PARTITION", "SOURCE-COMMIT", "RESUMES-AT"],
            rows.collect(),
        )
    }
}

fn section<const N: usize>(title: &str, header: [&str; N], rows: Vec<[String; N]>) -> String {
    if rows.is_empty() {
        format!("{title}: none")
    } else {
        format!("{title}:\n{}", table::render(header, rows.into_iter()))
    }
}

#[cfg(test)]
mod tests {
    use odraz_wire::mirror::ClampedOffset;

    use super::*;

    #[test]
    fn source_that_was_never_seen_shows_as_unknown_and_group_names_stay_text() {
        let partition = |partition_index, source_offset, source_seen_at_ms| ReportedPartition {
            partition_index,
            last_mirror_offset: 80,
            source_offset,
            source_seen_at_ms,
            ..Default::default()
        };
        let clamped = vec![ClampedOffset {
            group_id: "a\nb".into(),
            partition_index: 0,
            source_offset: 100,
            offset: 80,
        }];
        let topic = ReportedTopic {
            awaits_mirror: false,
            topic_name: "orders".into(),
            partitions: vec![partition(0, 100, 1500), partition(1, -1, -1)],
            clamped,
        };
        let text = Report::new(
            "dr",
            ReadFailoverReportResponse { topics: vec![topic], ..Default::default() },
            false,
        )
        .text();
        let lines: Vec<String> =
            text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
        assert_eq!(lines[3..5], ["orders 0 79 100 1970-01-01T00:00:01.5Z 20", "orders 1 79 - - -"]);
        assert_eq!(lines.last().unwrap(), r"a\nb orders 0 100 80");
    }
}
