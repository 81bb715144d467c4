//! The state of mirrors as a node reports it, with `None` for what it does not know.

use std::collections::BTreeMap;

use odraz_settings::Patterns;
use odraz_wire::ApiError;
use odraz_wire::mirror::{
    DescribeClusterMirrorsRequest, DescribeClusterMirrorsResponse, DescribedPartition, DescribedSync,
};
use odraz_wire::synchrony::DescribeSynchronyRequest;
use serde::Serialize;

use super::write_back::status::Written;
use crate::admin::Admin;
use crate::failure::Failure;
use crate::output;

pub const FAILED: &str = "FAILED";

#[derive(Debug, Default)]
pub struct Status {
    /// Sorted by mirror, topic and partition.
    pub partitions: Vec<PartitionStatus>,
    /// Each with the name of its mirror.
    pub syncs: Vec<(String, DescribedSync)>,
}

/// One object of `mirror describe --json`. Scripts depend on these keys.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PartitionStatus {
    pub mirror: String,
    pub topic: String,
    pub partition: i32,
    pub source_offset: Option<i64>,
    pub destination_offset: Option<i64>,
    pub lag: Option<i64>,
    pub state: String,
    pub retry_attempt: i16,
    pub error_message: Option<String>,
    pub lag_ms: Option<i64>,
    /// An estimate.
    pub lag_bytes: Option<i64>,
    pub last_contact_ms: Option<i64>,
    pub last_mirror_epoch: Option<i64>,
    pub last_mirror_offset: Option<i64>,
    pub skipped: Vec<[i64; 2]>,
    pub warning: Option<String>,
    /// Only with `mode=sync`.
    pub synchrony: Option<Synchrony>,
    /// Only while it is written back. `state` is STOPPED then.
    pub write_back: Option<Written>,
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Synchrony {
    pub is_in_sync: bool,
    pub min_insync_mirrors: Option<i64>,
    pub reason: Option<String>,
}

/// Tells of what keeps a mirror's source from waiting for it, if the mirror asks for that.
pub async fn warn_of_asynchrony(admin: &Admin, mirror: &str) {
    let request = DescribeSynchronyRequest { mirror_name: Some(mirror.to_owned()) };
    // If the answer cannot be had now, `mirror describe` has it later.
    if let Ok(response) = admin.call(&request).await {
        output::notices(&response.obstacles);
    }
}

pub fn known(value: i64) -> Option<i64> {
    (value >= 0).then_some(value)
}

impl PartitionStatus {
    fn new(mirror: &str, topic: &str, described: DescribedPartition) -> Self {
        let (source_offset, destination_offset) =
            (known(described.source_offset), known(described.destination_offset));
        Self {
            mirror: mirror.to_owned(),
            topic: topic.to_owned(),
            partition: described.partition_index,
            source_offset,
            destination_offset,
            lag: source_offset
                .zip(destination_offset)
                .map(|(source, destination)| (source - destination).max(0)),
            state: described.state_value,
            retry_attempt: described.retry_attempt,
            error_message: described.error_message.filter(|message| !message.is_empty()),
            lag_ms: known(described.lag_ms),
            lag_bytes: known(described.lag_bytes),
            last_contact_ms: known(described.last_contact_ms),
            last_mirror_epoch: known(described.last_mirror_epoch.into()),
            last_mirror_offset: known(described.last_mirror_offset),
            skipped: described.skipped.iter().map(|range| [range.first, range.last]).collect(),
            warning: described.warning,
            synchrony: described.synchrony.map(|status| Synchrony {
                is_in_sync: status.is_in_sync,
                min_insync_mirrors: known(status.min_insync_mirrors.into()),
                reason: status.reason,
            }),
            write_back: described.write_back.map(Written::from),
        }
    }

    /// No patterns stand for all topics.
    pub fn is_among(&self, chosen: &Patterns) -> bool {
        chosen.is_empty() || chosen.matches(&self.topic)
    }

    /// The state of whichever copy runs: the write-back, or else the mirror.
    pub fn shown_state(&self) -> &str {
        self.write_back.as_ref().map_or(&self.state, |written| written.state.name())
    }

    pub fn shown_lag(&self) -> Option<i64> {
        self.write_back.as_ref().map_or(self.lag, |written| written.lag)
    }

    pub fn needs_a_person(&self) -> bool {
        self.state == FAILED || self.write_back.as_ref().is_some_and(Written::is_halted)
    }

    pub fn write_back_error(&self) -> Option<&String> {
        self.write_back.as_ref()?.error_message.as_ref()
    }

    pub fn has_error(&self) -> bool {
        self.error_message.is_some() || self.write_back_error().is_some()
    }
}

impl Status {
    /// Asks about one mirror, or about all.
    pub async fn read(admin: &Admin, mirror: Option<&str>) -> Result<Self, Failure> {
        let request = DescribeClusterMirrorsRequest {
            mirror_names: mirror.map(|name| vec![name.to_owned()]),
            include_mirror_state: true,
            include_mirror_offset: true,
            ..Default::default()
        };
        Ok(Self::new(admin.call(&request).await?)?)
    }

    /// For the status of one mirror.
    pub fn sync(&self, name: &str) -> Option<&DescribedSync> {
        self.syncs.iter().map(|(_, sync)| sync).find(|sync| sync.name == name)
    }

    pub fn by_partition(&self) -> BTreeMap<(&str, i32), &PartitionStatus> {
        self.partitions.iter().map(|copy| ((copy.topic.as_str(), copy.partition), copy)).collect()
    }

    fn new(response: DescribeClusterMirrorsResponse) -> Result<Self, ApiError> {
        response.error_code.into_result(response.error_message)?;
        let mut status = Self::default();
        for mirror in response.mirrors {
            mirror.error_code.into_result(mirror.error_message)?;
            for topic in mirror.topics {
                let row = |partition| PartitionStatus::new(&mirror.mirror_name, &topic.topic_name, partition);
                status.partitions.extend(topic.partitions.into_iter().map(row));
            }
            status.syncs.extend(mirror.syncs.into_iter().map(|sync| (mirror.mirror_name.clone(), sync)));
        }
        status
            .partitions
            .sort_by(|a, b| (&a.mirror, &a.topic, a.partition).cmp(&(&b.mirror, &b.topic, b.partition)));
        Ok(status)
    }
}

#[cfg(test)]
mod tests {
    use odraz_wire::mirror::OffsetRange;
    use serde_json::json;

    use super::*;

    #[test]
    fn unknown_values_are_null_and_never_zero() {
        let described = DescribedPartition {
            state_value: FAILED.into(),
            retry_attempt: -1,
            destination_offset: 7,
            skipped: vec![OffsetRange { first: 2, last: 4 }],
            ..Default::default()
        };
        let expected = json!({
            "mirror": "dr", "topic": "a", "partition": 0, "sourceOffset": null, "destinationOffset": 7, "lag": null,
            "state": "FAILED", "retryAttempt": -1, "errorMessage": null, "lagMs": null, "lastContactMs": null,
            "lastMirrorEpoch": null, "lastMirrorOffset": null, "skipped": [[2, 4]], "warning": null,
            "synchrony": null, "lagBytes": null, "writeBack": null,
        });
        assert_eq!(json!(PartitionStatus::new("dr", "a", described)), expected);
    }

    #[test]
    fn lag_needs_both_offsets_and_is_never_negative() {
        let lags = [(9, 7), (7, 9), (9, -1)].map(|(source_offset, destination_offset)| {
            let described = DescribedPartition { source_offset, destination_offset, ..Default::default() };
            PartitionStatus::new("dr", "a", described).lag
        });
        assert_eq!(lags, [Some(2), Some(0), None]);
    }
}
