//! The state of mirrors for a person: a table, and beneath it whatever is wrong, in full.

use std::collections::BTreeMap;

use super::status::{PartitionStatus, Status};
use crate::output::{counted, escaped, span};
use crate::table::{self, cell};

const MAX_NAMES_SHOWN: usize = 8;

pub fn table(partitions: &[PartitionStatus]) -> String {
    let header = [
        "MIRROR",
        "TOPIC",
        "PARTITION",
        "SOURCE-OFFSET",
        "DESTINATION-OFFSET",
        "LAG",
        "STATE",
        "LAG-TIME",
        "LAST-CONTACT",
    ];
    let cells = |row: &PartitionStatus| {
        // Kafka stays the source, and this cluster the destination, while the records flow the other way.
        let (source_offset, destination_offset, lag_ms, last_contact_ms) = match &row.write_back {
            Some(it) => (it.kafka_offset, it.local_offset, it.lag_ms, it.last_contact_ms),
            None => (row.source_offset, row.destination_offset, row.lag_ms, row.last_contact_ms),
        };
        [
            row.mirror.clone(),
            row.topic.clone(),
            row.partition.to_string(),
            cell(source_offset),
            cell(destination_offset),
            cell(row.shown_lag()),
            row.shown_state().to_owned(),
            cell(lag_ms.map(span)),
            cell(last_contact_ms.map(span)),
        ]
    };
    if partitions.iter().all(|row| row.synchrony.is_none()) {
        return table::render(header, partitions.iter().map(cells));
    }
    let in_sync = |row: &PartitionStatus| {
        cell(row.synchrony.as_ref().map(|it| if it.is_in_sync { "yes" } else { "no" }))
    };
    table::render(
        followed_by(header, "IN-SYNC"),
        partitions.iter().map(|row| followed_by(cells(row), in_sync(row))),
    )
}

fn followed_by<T: Clone>(cells: [T; 9], last: T) -> [T; 10] {
    std::array::from_fn(|column| cells.get(column).unwrap_or(&last).clone())
}

/// Each message once, after the partitions that share it.
pub fn partition_problems(partitions: &[PartitionStatus]) -> Vec<String> {
    let mut groups: BTreeMap<(&str, &str, String), Vec<String>> = BTreeMap::new();
    for row in partitions {
        let ranges: Vec<String> = row.skipped.iter().map(|[first, last]| format!("{first}-{last}")).collect();
        let skipped = (!ranges.is_empty())
            .then(|| format!("the source deleted offsets {} before they were copied", ranges.join(", ")));
        let write_back_error =
            row.write_back_error().filter(|error| row.error_message.as_ref() != Some(error));
        for (kind, message) in [
            ("Error", row.error_message.clone()),
            ("Write-back error", write_back_error.cloned()),
            ("Warning", row.warning.clone()),
            ("Not synchronous", row.synchrony.as_ref().and_then(|it| it.reason.clone())),
            ("Never copied", skipped),
        ] {
            if let Some(message) = message {
                let name = format!("{}-{}", row.topic, row.partition);
                groups.entry((kind, &row.mirror, message)).or_default().push(name);
            }
        }
    }
    let line = |((kind, mirror, message), names): (_, Vec<String>)| {
        escaped(&format!("{kind} in mirror {mirror}, {}: {message}", some_partitions(&names)))
    };
    groups.into_iter().map(line).collect()
}

fn some_partitions(names: &[String]) -> String {
    match names.get(..MAX_NAMES_SHOWN).filter(|shown| shown.len() < names.len()) {
        Some(shown) => format!("{} ({}, ...)", counted(names.len(), "partition"), shown.join(", ")),
        None => names.join(", "),
    }
}

pub fn sync_problems(status: &Status) -> Vec<String> {
    let mut lines = Vec::new();
    for (mirror, sync) in &status.syncs {
        let subject = format!("Sync of {} in mirror {mirror}", sync.name);
        lines.extend(sync.error_message.iter().map(|message| format!("{subject} failed: {message}")));
        let mut by_reason: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
        for item in &sync.skipped {
            by_reason.entry(&item.reason).or_default().push(&item.name);
        }
        lines.extend(
            by_reason
                .iter()
                .map(|(reason, names)| format!("{subject} skipped {}: {reason}", names.join(", "))),
        );
    }
    lines.iter().map(|line| escaped(line)).collect()
}

/// A title, with one line for each item beneath it.
pub fn listed(title: &str, items: &[String]) -> String {
    items.iter().fold(escaped(title), |text, item| text + "\n  - " + &escaped(item))
}

#[cfg(test)]
mod tests {
    use odraz_wire::mirror::{DescribedSync, SkippedItem};
    use odraz_wire::write_back::WriteBackState;

    use super::*;
    use crate::mirror::write_back::status::example;

    fn row(partition: i32) -> PartitionStatus {
        PartitionStatus {
            mirror: "dr".into(),
            topic: "a".into(),
            partition,
            state: "PAUSED".into(),
            ..Default::default()
        }
    }

    #[test]
    fn the_table_aligns_and_shows_unknown_as_a_dash() {
        let row = PartitionStatus {
            topic: "orders\n".into(),
            destination_offset: Some(0),
            lag_ms: Some(1_500),
            ..row(3)
        };
        assert_eq!(
            table(&[row]),
            "MIRROR  TOPIC     PARTITION  SOURCE-OFFSET  DESTINATION-OFFSET  LAG  STATE   LAG-TIME  LAST-CONTACT\n\
             dr      orders\\n  3          -              0                   -    PAUSED  1.5s      -"
        );
    }

    #[test]
    fn partitions_that_share_a_message_share_a_line() {
        let mut rows: Vec<_> = (0..9)
            .map(|index| PartitionStatus { error_message: Some("down\u{7}".into()), ..row(index) })
            .collect();
        rows[1].warning = Some("doubt".into());
        rows[2].skipped = vec![[0, 4], [7, 9]];
        assert_eq!(
            partition_problems(&rows),
            [
                r"Error in mirror dr, 9 partitions (a-0, a-1, a-2, a-3, a-4, a-5, a-6, a-7, ...): down\u{7}",
                "Never copied in mirror dr, a-2: the source deleted offsets 0-4, 7-9 before they were copied",
                "Warning in mirror dr, a-1: doubt",
            ]
        );
    }

    #[test]
    fn a_sync_shows_its_error_and_what_it_skipped() {
        let skipped = ["x", "y"]
            .map(|name| SkippedItem { is_fault: false, name: name.into(), reason: "unknown".into() })
            .into();
        let sync = DescribedSync {
            name: "configs".into(),
            error_message: Some("denied".into()),
            age_ms: 1,
            skipped,
        };
        assert_eq!(
            sync_problems(&Status { syncs: vec![("dr".into(), sync)], ..Default::default() }),
            [
                "Sync of configs in mirror dr failed: denied",
                "Sync of configs in mirror dr skipped x, y: unknown"
            ]
        );
    }

    #[test]
    fn a_partition_that_is_written_back_shows_that_state_lag_and_error() {
        let mut rows = [example(WriteBackState::Blocked, 9, 7)];
        assert_eq!(
            Vec::from_iter(table(&rows).lines().last().unwrap().split_whitespace()),
            ["dr", "a", "0", "7", "9", "2", "WRITE_BACK_BLOCKED", "-", "-"]
        );
        assert_eq!(partition_problems(&rows), ["Write-back error in mirror dr, a-0: refused"]);
        rows[0].error_message = Some("refused".into());
        assert_eq!(partition_problems(&rows), ["Error in mirror dr, a-0: refused"]);
    }
}
