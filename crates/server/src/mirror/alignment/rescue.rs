//! Saves the records beyond a cut in the rescue topic.
//!
//! Each batch becomes one plain batch there. Its producer ID stands for the cut and its sequence for the old offset,
//! so a rescue that is repeated, by whichever leader, stores nothing twice.

use std::sync::Arc;
use std::time::Duration;

use odraz_log::{Log, LogReader, OpenTransaction};
use odraz_metadata::rescue::{self, rescue_topic_name};
use odraz_metadata::{LocalEpoch, PartitionId};
use odraz_records::{Batch, BatchBuilder, BatchError, BatchHeader, Header, batches};
use odraz_wire::mirror::PlannedCut;
use odraz_wire::{ApiError, ErrorCode, Uuid};
use tracing::warn;

use super::reading::chunk_at;
use super::rpc::AppendRescued;
use super::trouble::Trouble;
use crate::append::{append_as_leader, committed};
use crate::node::Node;
use crate::replicas::{Replica, Role, TopicRef};

const MAX_DECOMPRESSED_BYTES: usize = 256 << 20;
const COMMIT_TIMEOUT: Duration = Duration::from_secs(10);

/// Returns once the rescue topic's in-sync replicas hold them all.
pub async fn save(
    node: &Arc<Node>,
    replica: &Arc<Replica>,
    began_in: LocalEpoch,
    cut: &PlannedCut,
) -> Result<(), Trouble> {
    let name = rescue_topic_name(&replica.topic, replica.id.topic_id);
    let unsaved = |cause: &dyn std::fmt::Display| format!("its records cannot be saved in {name}: {cause}");
    let rescue = Rescue::begin(node, replica.id, [replica.incarnation, began_in.0 as u64], cut.offset).await;
    let rescue = rescue.map_err(|error| unsaved(&error))?;
    let asked = replica.clone();
    let open = node.workers.aside(move || asked.write(|log, _| Ok(log.open_transactions()))).await;
    let converter = Arc::new(Converter {
        reader: replica.reader.clone(),
        open: open.map_err(|error| error.to_string())?,
        rescue,
    });
    let mut offset = cut.offset;
    loop {
        let converter = converter.clone();
        let chunk = node.workers.aside(move || converter.chunk_at(offset)).await;
        let Some((batches, next_offset)) = chunk.map_err(|problem| unsaved(&problem))? else { break };
        rescue.send(node, batches).await.map_err(|problem| unsaved(&problem))?;
        offset = next_offset;
    }
    warn!(
        "{replica}: the source lacks {} record(s) from offset {} on; they are saved in {name}",
        cut.record_count, cut.offset
    );
    Ok(())
}

/// The rescue of one partition's records from one offset on.
#[derive(Clone, Copy)]
pub struct Rescue {
    rescue_topic_id: Uuid,
    partition: i32,
    producer_id: i64,
    cut_offset: i64,
}

impl Rescue {
    /// `occasion` tells it from the partition's other rescues.
    pub async fn begin(
        node: &Node,
        id: PartitionId,
        occasion: [u64; 2],
        cut_offset: i64,
    ) -> Result<Self, ApiError> {
        let rescue_topic_id =
            node.update(|draft| rescue::ensure(draft, id.topic_id, node.env.random_id())).await?;
        let parts = [occasion[0], id.index as u64, occasion[1], cut_offset as u64];
        let mix = |hash: u64, part: u64| (hash ^ part).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29);
        // Far above any that a cluster hands out.
        let producer_id = (parts.into_iter().fold(0, mix) >> 2 | 1 << 62) as i64;
        Ok(Self { rescue_topic_id, partition: id.index, producer_id, cut_offset })
    }

    /// `outcome` is that of the batch's transaction. Blocks.
    pub fn convert(&self, batch: &Batch<'_>, outcome: &str) -> Result<Vec<u8>, BatchError> {
        // A new CRC must not hide damage.
        batch.check_crc()?;
        let mut builder = BatchBuilder::new(0).compression(batch.header.compression()?);
        if let Ok(sequence @ 0..) = i32::try_from(batch.header.base_offset - self.cut_offset) {
            builder = builder.producer(self.producer_id, 0, sequence);
        }
        let (records, partition) = (batch.records(MAX_DECOMPRESSED_BYTES)?, self.partition.to_string());
        for (position, record) in (0..).zip(&records) {
            let mut record = record?;
            let offset_text = std::mem::replace(&mut record.offset, position).to_string();
            let origin = [
                ("odraz.partition", &*partition),
                ("odraz.offset", &offset_text),
                ("odraz.transaction", outcome),
            ];
            record.headers.extend(
                origin.map(|(key, value)| Header { key: key.as_bytes(), value: Some(value.as_bytes()) }),
            );
            builder.push_record(&record);
        }
        builder.build()
    }

    pub async fn send(&self, node: &Arc<Node>, batches: Vec<u8>) -> Result<(), String> {
        let rescue_topic_id = self.rescue_topic_id;
        let (image, request) =
            (node.view().image.clone(), AppendRescued { rescue_topic_id, batches: batches.into() });
        let leader =
            image.partition(PartitionId { topic_id: rescue_topic_id, index: 0 }).map_or(-1, |it| it.leader);
        let code = match leader {
            _ if request.batches.is_empty() => ErrorCode::NONE,
            ..0 => ErrorCode::LEADER_NOT_AVAILABLE,
            _ if leader == node.id() => append_rescued(node, request).await.err().unwrap_or_default(),
            _ => {
                node.peers
                    .call_broker(&image, leader, &request)
                    .await
                    .map_err(|error| error.to_string())?
                    .error_code
            }
        };
        if code.is_error() { Err(format!("{code}; see `odraz cluster status`")) } else { Ok(()) }
    }
}

struct Converter {
    reader: LogReader,
    open: Vec<OpenTransaction>,
    rescue: Rescue,
}

impl Converter {
    /// Blocks.
    fn chunk_at(&self, offset: i64) -> Result<Option<(Vec<u8>, i64)>, String> {
        let Some((bytes, next_offset)) = chunk_at(&self.reader, offset)? else { return Ok(None) };
        let mut converted = Vec::new();
        for batch in
            batches(&bytes).flatten().filter(|batch| !batch.header.is_control() && !batch.header.is_empty())
        {
            converted.extend(
                self.rescue
                    .convert(&batch, self.outcome(&batch.header))
                    .map_err(|error| error.to_string())?,
            );
        }
        Ok(Some((converted, next_offset)))
    }

    fn outcome(&self, batch: &BatchHeader) -> &'static str {
        let is_in = |open: &OpenTransaction| {
            open.producer_id == batch.producer_id && open.first_offset <= batch.base_offset
        };
        match batch.is_transactional() {
            false => "none",
            true if self.open.iter().any(is_in) => "open",
            true if self.reader.is_aborted(batch) => "aborted",
            true => "committed",
        }
    }
}

/// The side of the rescue topic's leader.
pub async fn append_rescued(node: &Arc<Node>, request: AppendRescued) -> Result<(), ErrorCode> {
    if !node.view().image.topics.contains_key(&request.rescue_topic_id) {
        node.catch_up().await;
    }
    let replica = node.view().leader(TopicRef::Id(request.rescue_topic_id), 0, -1)?.clone();
    if replica.role().is_under_min_isr() {
        return Err(ErrorCode::NOT_ENOUGH_REPLICAS);
    }
    let (written, now_ms) = (replica.clone(), node.env.wall_ms());
    let append = move |log: &mut Log, role: &Role| {
        for batch in batches(&request.batches) {
            let Batch { header, bytes } = batch.map_err(odraz_log::LogError::from)?;
            let last = log.producer(header.producer_id).and_then(|producer| producer.batches.last());
            if last.is_none_or(|last| last.first_sequence < header.base_sequence) {
                append_as_leader(log, role, &mut bytes.to_vec(), now_ms)?;
            }
        }
        Ok((role.partition.leader_epoch, log.offsets().end))
    };
    let appended = node.workers.in_order(replica.lane, move || written.write(append)).await;
    let (epoch, end_offset) = appended.map_err(|error| replica.refusal(error).code)?;
    committed(node, &replica, epoch, end_offset, COMMIT_TIMEOUT).await
}
