//! The write-back's part of a mirror's status.

use odraz_wire::write_back::{TOPICS_SYNC, WriteBackState, WriteBackStatus};
use serde::{Serialize, Serializer};

use crate::failure::Failure;
use crate::mirror::status::{PartitionStatus, Status, known};

/// The `writeBack` object of `mirror describe --json`. Scripts depend on these keys.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Written {
    #[serde(serialize_with = "by_name")]
    pub state: WriteBackState,
    pub error_message: Option<String>,
    pub local_offset: Option<i64>,
    pub kafka_offset: Option<i64>,
    pub lag: Option<i64>,
    pub lag_ms: Option<i64>,
    pub last_contact_ms: Option<i64>,
    written_bytes: Option<i64>,
    written_records: Option<i64>,
    filled_offsets: Option<i64>,
}

fn by_name<S: Serializer>(state: &WriteBackState, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(state.name())
}

impl From<WriteBackStatus> for Written {
    fn from(status: WriteBackStatus) -> Self {
        Self {
            state: status.state,
            lag: status.lag(),
            error_message: status.error_message.filter(|message| !message.is_empty()),
            local_offset: known(status.local_offset),
            kafka_offset: known(status.kafka_offset),
            lag_ms: known(status.lag_ms),
            last_contact_ms: known(status.last_contact_ms),
            written_bytes: known(status.written_bytes),
            written_records: known(status.written_records),
            filled_offsets: known(status.filled_offsets),
        }
    }
}

impl Written {
    /// It writes nothing until a person acts.
    pub fn is_halted(&self) -> bool {
        matches!(self.state, WriteBackState::Blocked | WriteBackState::Failed)
    }
}

pub fn refuse_halted(copy: &PartitionStatus) -> Result<(), Failure> {
    let Some(written) = copy.write_back.as_ref().filter(|written| written.is_halted()) else { return Ok(()) };
    let PartitionStatus { mirror, topic, partition, .. } = copy;
    let next_step = match written.state {
        WriteBackState::Blocked => "It goes on by itself once the cause is gone".to_owned(),
        _ => format!(
            "To see what a new start would change, run: odraz mirror write-back {mirror} --topics {topic} --dry-run"
        ),
    };
    let cause = written.error_message.as_ref().map(|error| format!(" ({error})")).unwrap_or_default();
    Err(Failure::Work(format!("{topic}-{partition} is {}{cause}. {next_step}", written.state.name())))
}

/// What keeps topics from being created, grown or replaced at Kafka.
pub fn topic_troubles(status: &Status) -> Vec<String> {
    let Some(sync) = status.sync(TOPICS_SYNC) else { return Vec::new() };
    let failure = sync.error_message.iter().map(|error| format!("the sync of {TOPICS_SYNC} failed: {error}"));
    let faults = sync.skipped.iter().filter(|item| item.is_fault);
    failure
        .chain(faults.map(|item| format!("the sync of {TOPICS_SYNC} skips {}: {}", item.name, item.reason)))
        .collect()
}

/// Partition 0 of topic `a` in mirror `dr`. It has an error if it is halted.
#[cfg(test)]
pub fn example(state: WriteBackState, local_offset: i64, kafka_offset: i64) -> PartitionStatus {
    let mut written =
        Written::from(WriteBackStatus { state, local_offset, kafka_offset, ..Default::default() });
    written.error_message = written.is_halted().then(|| "refused".into());
    PartitionStatus {
        mirror: "dr".into(),
        topic: "a".into(),
        state: "STOPPED".into(),
        write_back: Some(written),
        ..Default::default()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_state_of_the_mirror_stays_and_unknown_values_are_null() {
        let row = json!(example(WriteBackState::Writing, 9, 7));
        let expected = json!({
            "state": "WRITING_BACK", "errorMessage": null, "localOffset": 9, "kafkaOffset": 7, "lag": 2,
            "lagMs": null, "lastContactMs": null, "writtenBytes": null, "writtenRecords": null, "filledOffsets": null,
        });
        assert_eq!((&row["state"], &row["writeBack"]), (&json!("STOPPED"), &expected));
        assert!(json!(example(WriteBackState::Writing, 9, -1))["writeBack"]["lag"].is_null());
    }
}
