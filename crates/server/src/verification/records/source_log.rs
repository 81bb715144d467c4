//! Reads one partition of the source, from whichever broker leads it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use odraz_client::{ClientError, Connection};
use odraz_metadata::mirror_topics::EARLIEST;
use odraz_records::ControlType;
use odraz_replica::RemotePartition;
use odraz_wire::messages::describe_configs::{DescribeConfigsRequest, DescribeConfigsResource};
use odraz_wire::messages::fetch::*;
use odraz_wire::{ErrorCode, Records};
use tokio::time::sleep;

use super::chunk::{Bounds, Chunk, Stored, split};
use crate::api::TOPIC_RESOURCE_TYPE;
use crate::copy::{LATEST, list_offsets};
use crate::mirror::Source;
use crate::verification::Halt;

const LAST_VERSION_WITH_NAMES: i16 = 12;
const READ_UNCOMMITTED: i8 = 0;
const READ_COMMITTED: i8 = 1;
const MAX_THROTTLE_WAIT: Duration = Duration::from_secs(10);

pub struct SourceLog {
    source: Arc<Source>,
    remote: RemotePartition,
    /// It is put back only after an exchange that went well, so any trouble makes the leader be looked up again.
    connection: Option<Connection>,
    /// A broker that has just started knows no topics, so one that was there is waited for.
    has_been_found: bool,
    pub is_compacted: bool,
}

impl SourceLog {
    pub fn new(source: Arc<Source>, remote: RemotePartition) -> Self {
        Self { source, remote, connection: None, has_been_found: false, is_compacted: false }
    }

    pub fn forget_leader(&mut self) {
        self.connection = None;
    }

    /// `None` if the source does not tell.
    pub async fn has_compact_policy(&self) -> Result<Option<bool>, Halt> {
        let resources = vec![DescribeConfigsResource {
            resource_type: TOPIC_RESOURCE_TYPE,
            resource_name: self.remote.topic.to_string(),
            configuration_keys: Some(vec!["cleanup.policy".to_owned()]),
        }];
        let request = DescribeConfigsRequest { resources, ..Default::default() };
        let response = self.source.cluster.call_any(&request).await.map_err(|error| self.lost(&error))?;
        if let Some(result) = response.results.iter().find(|result| result.error_code.is_retriable()) {
            return Err(self.no(result.error_code));
        }
        let mut configs = response.results.into_iter().flat_map(|result| result.configs);
        let policy = configs.find(|config| config.name == "cleanup.policy").and_then(|config| config.value);
        Ok(policy.map(|policy| policy.contains("compact")))
    }

    /// The log start and the high watermark.
    pub async fn offsets(&mut self) -> Result<(i64, i64), Halt> {
        let mut connection = self.connect().await?;
        let mut found = [EARLIEST, LATEST];
        for offset in &mut found {
            let answers = list_offsets(&mut connection, &[(self.remote.clone(), -1, *offset)]).await;
            let answer = answers.map_err(|error| self.lost(&error))?.pop();
            *offset =
                answer.unwrap_or(Err(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)).map_err(|code| self.no(code))?;
        }
        (self.connection, self.has_been_found) = (Some(connection), true);
        Ok(found.into())
    }

    pub async fn read(&mut self, offset: i64, max_bytes: i32) -> Result<Chunk, Halt> {
        // Only this level tells which transactions were aborted. Both give the same batches, as far as they reach.
        let mut data = self.fetch(offset, max_bytes, READ_COMMITTED).await?;
        let is_stable = offset < data.last_stable_offset;
        if !is_stable && !data.error_code.is_error() {
            data = self.fetch(offset, max_bytes, READ_UNCOMMITTED).await?;
        }
        let cleaned_below = if self.is_compacted { i64::MAX } else { 0 };
        if data.error_code == ErrorCode::OFFSET_OUT_OF_RANGE {
            let (start, end) = self.offsets().await?;
            if (start..=end).contains(&offset) {
                return Err(Halt::Passing("the source's log is changing".to_owned()));
            }
            let bounds = Bounds { start, last_stable: end, end, cleaned_below };
            let (next_offset, is_beyond_end) = (offset.max(start), offset > end);
            return Ok(Chunk { next_offset, bounds, is_beyond_end, ..Default::default() });
        }
        let (start, last_stable, end) = (data.log_start_offset, data.last_stable_offset, data.high_watermark);
        let bounds = Bounds { start, last_stable, end, cleaned_below };
        let mut batches = split(&Records::bytes(data.records))
            .map_err(|error| Halt::Lasting(format!("the source's log cannot be read: {error}")))?;
        let next_offset = batches.last().map_or(offset, |last| last.header.next_offset()).max(offset);
        if next_offset == offset && offset < end {
            self.forget_leader();
            return Err(Halt::Passing(format!("the source sends nothing at offset {offset}")));
        }
        note_transactions(&mut batches, data.aborted_transactions.unwrap_or_default(), is_stable);
        Ok(Chunk { batches, next_offset, bounds, ..Default::default() })
    }

    /// Its only error code is OFFSET_OUT_OF_RANGE.
    async fn fetch(
        &mut self,
        offset: i64,
        max_bytes: i32,
        isolation_level: i8,
    ) -> Result<PartitionData, Halt> {
        let mut connection = self.connect().await?;
        let RemotePartition { topic, topic_id, index } = &self.remote;
        let highest = connection.version::<FetchRequest>().map_err(|error| self.lost(&error))?;
        let version = if topic_id.is_zero() { highest.min(LAST_VERSION_WITH_NAMES) } else { highest };
        let partitions = vec![FetchPartition {
            partition: *index,
            fetch_offset: offset,
            partition_max_bytes: max_bytes,
            ..Default::default()
        }];
        let topics = vec![FetchTopic { topic: topic.to_string(), topic_id: *topic_id, partitions }];
        let request = FetchRequest { topics, isolation_level, ..Default::default() };
        let response = connection.call_at(&request, version, Duration::ZERO).await;
        let response = response.map_err(|error| self.lost(&error))?;
        let Some(data) = response.responses.into_iter().flat_map(|topic| topic.partitions).next() else {
            if response.throttle_time_ms <= 0 {
                return Err(Halt::Passing(format!(
                    "the source sends an empty reply ({})",
                    response.error_code
                )));
            }
            // A broker answers a client that is over its quota with nothing.
            sleep(Duration::from_millis(response.throttle_time_ms as u64).min(MAX_THROTTLE_WAIT)).await;
            return Err(Halt::Passing(
                "the source's quota holds the reading back; set a lower --rate".into(),
            ));
        };
        if ![ErrorCode::NONE, ErrorCode::OFFSET_OUT_OF_RANGE].contains(&data.error_code) {
            return Err(self.no(data.error_code));
        }
        self.connection = Some(connection);
        Ok(data)
    }

    async fn connect(&mut self) -> Result<Connection, Halt> {
        if let Some(connection) = self.connection.take() {
            return Ok(connection);
        }
        let (cluster, RemotePartition { topic, topic_id, index }) = (&self.source.cluster, &self.remote);
        let listing =
            cluster.metadata(Some(vec![topic.to_string()])).await.map_err(|error| self.lost(&error))?;
        let found = listing.topics.into_iter().next().unwrap_or_default();
        let absent = if self.has_been_found { Halt::Passing } else { Halt::Lasting };
        if found.error_code == ErrorCode::UNKNOWN_TOPIC_OR_PARTITION {
            return Err(absent("the source does not have this topic".to_owned()));
        }
        if found.error_code.is_error() {
            return Err(self.no(found.error_code));
        }
        if !topic_id.is_zero() && !found.topic_id.is_zero() && found.topic_id != *topic_id {
            return Err(Halt::Lasting(
                "the source's topic of this name is another one, by its ID".to_owned(),
            ));
        }
        match found.partitions.iter().find(|partition| partition.partition_index == *index) {
            None => Err(absent("the source does not have this partition".to_owned())),
            Some(partition) if partition.leader_id < 0 => Err(self.no(ErrorCode::LEADER_NOT_AVAILABLE)),
            Some(partition) => {
                cluster.connect_broker(partition.leader_id).await.map_err(|error| self.lost(&error))
            }
        }
    }

    fn lost(&self, error: &ClientError) -> Halt {
        Halt::unreachable(&self.source, error)
    }

    fn no(&self, code: ErrorCode) -> Halt {
        Halt::refused(code, &self.remote.topic)
    }
}

/// Follows the aborted transactions as a `read_committed` consumer does.
fn note_transactions(batches: &mut [Stored], mut aborted: Vec<AbortedTransaction>, are_stable: bool) {
    aborted.sort_by_key(|transaction| std::cmp::Reverse(transaction.first_offset));
    let mut aborting = BTreeSet::new();
    for stored in batches.iter_mut().filter(|stored| stored.header.is_transactional()) {
        let header = stored.header;
        while let Some(begun) = aborted.pop_if(|next| next.first_offset <= header.last_offset()) {
            aborting.insert(begun.producer_id);
        }
        stored.is_aborted = are_stable && aborting.contains(&header.producer_id);
        stored.is_committed = are_stable && !stored.is_aborted;
        if matches!(stored.batch().control(), Ok(Some(marker)) if marker.kind == ControlType::Abort) {
            aborting.remove(&header.producer_id);
        }
    }
}
