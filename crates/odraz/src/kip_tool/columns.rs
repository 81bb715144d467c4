//! The KIP's tables and JSON.

use serde::Serialize;

use crate::mirror::list::Row;
use crate::mirror::status::{PartitionStatus, known};
use crate::output::escaped;
use crate::table::cell;

const MIRROR_WIDTH: usize = 30;
const TOPIC_WIDTH: usize = 40;
const BOOTSTRAP_WIDTH: usize = 50;
const MAX_ERROR_CHARS: usize = 80;
const ELLIPSIS: &str = "...";
const UNKNOWN: i64 = -1;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Partition<'a> {
    mirror: &'a str,
    topic: &'a str,
    partition: i32,
    source_offset: i64,
    destination_offset: i64,
    lag: i64,
    state: &'a str,
    retry_attempt: i16,
    error_message: Option<&'a str>,
}

impl<'a> From<&'a PartitionStatus> for Partition<'a> {
    fn from(status: &'a PartitionStatus) -> Self {
        let while_mirroring =
            |value: Option<i64>| value.filter(|_| status.state == "MIRRORING").unwrap_or(UNKNOWN);
        Self {
            mirror: &status.mirror,
            topic: &status.topic,
            partition: status.partition,
            source_offset: while_mirroring(status.source_offset),
            destination_offset: while_mirroring(status.destination_offset),
            lag: while_mirroring(status.lag),
            state: &status.state,
            retry_attempt: status.retry_attempt,
            error_message: status.error_message.as_deref(),
        }
    }
}

pub fn mirrors(rows: &[Row]) -> String {
    let columns = [
        ("MIRROR", MIRROR_WIDTH),
        ("TOPICS", 10),
        ("SOURCE-CLUSTER-ID", 26),
        ("SOURCE-BOOTSTRAP-SERVER", BOOTSTRAP_WIDTH),
    ];
    table("No mirrors found", columns, rows, |row| {
        [
            tail(&row.mirror, MIRROR_WIDTH),
            row.topics.len().to_string(),
            escaped(&cell(row.source_cluster_id.as_ref())),
            tail(&row.source_bootstrap_server, BOOTSTRAP_WIDTH),
        ]
    })
}

pub fn partitions(rows: &[Partition]) -> String {
    let columns = [
        ("MIRROR", MIRROR_WIDTH),
        ("TOPIC", TOPIC_WIDTH),
        ("PARTITION", 10),
        ("SOURCE-OFFSET", 15),
        ("DESTINATION-OFFSET", 18),
        ("LAG", 10),
        ("STATE", 12),
    ];
    table("No mirror partitions found", columns, rows, |row| {
        [
            tail(row.mirror, MIRROR_WIDTH),
            tail(row.topic, TOPIC_WIDTH),
            row.partition.to_string(),
            cell(known(row.source_offset)),
            cell(known(row.destination_offset)),
            cell(known(row.lag)),
            escaped(row.state),
        ]
    })
}

pub fn failures(rows: &[Partition]) -> String {
    let columns =
        [("MIRROR", MIRROR_WIDTH), ("TOPIC", TOPIC_WIDTH), ("PARTITION", 10), ("RETRY", 7), ("ERROR", 0)];
    table("No failed partitions found", columns, rows, |row| {
        [
            tail(row.mirror, MIRROR_WIDTH),
            tail(row.topic, TOPIC_WIDTH),
            row.partition.to_string(),
            // What can pass by itself is retried for ever, and is never FAILED.
            "NonRetryable".to_owned(),
            head(&cell(row.error_message), MAX_ERROR_CHARS),
        ]
    })
}

/// Each cell is padded to its column's width, the last one too, and may overflow it.
fn table<T, const N: usize>(
    when_empty: &str,
    columns: [(&str, usize); N],
    rows: &[T],
    cells: impl Fn(&T) -> [String; N],
) -> String {
    if rows.is_empty() {
        return when_empty.to_owned();
    }
    let line = |cells: [String; N]| {
        let padded = cells.iter().zip(columns).map(|(cell, (_, width))| format!("{cell:<width$}"));
        padded.collect::<Vec<_>>().join(" ")
    };
    let header = columns.map(|(title, _)| title.to_owned());
    [header].into_iter().chain(rows.iter().map(cells)).map(line).collect::<Vec<_>>().join("\n")
}

fn tail(text: &str, width: usize) -> String {
    let text = escaped(text);
    match text.chars().count().saturating_sub(width) {
        0 => text,
        excess => ELLIPSIS.chars().chain(text.chars().skip(excess + ELLIPSIS.len())).collect(),
    }
}

fn head(text: &str, width: usize) -> String {
    let text = escaped(text);
    if text.chars().count() <= width {
        return text;
    }
    text.chars().take(width - ELLIPSIS.len()).chain(ELLIPSIS.chars()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_text_beyond_the_width_is_cut_and_never_inside_a_character() {
        assert_eq!([tail("ábcdéf", 6), tail("ábcdéfg", 6)], ["ábcdéf", "...éfg"]);
        assert_eq!([head("ábcdéf", 6), head("ábcdéfg", 6)], ["ábcdéf", "ábc..."]);
    }
}
