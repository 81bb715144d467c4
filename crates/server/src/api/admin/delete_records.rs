//! DeleteRecords. Before the reply, the new log start is durable here and has reached the in-sync replicas.

use std::sync::Arc;
use std::time::Duration;

use odraz_metadata::topic_admin::check_changeable;
use odraz_wire::ErrorCode;
use odraz_wire::messages::delete_records::*;
use tokio::time::{Instant, timeout_at};
use tracing::{error, info};

use super::note_refusal;
use crate::api::Call;
use crate::replicas::{Replica, TopicRef, WriteError};

const UP_TO_HIGH_WATERMARK: i64 = -1;

pub async fn handle(call: &Call<'_>, request: DeleteRecordsRequest) -> DeleteRecordsResponse {
    let deadline = Instant::now() + Duration::from_millis(request.timeout_ms.max(0) as u64);
    let mut response = DeleteRecordsResponse::default();
    for DeleteRecordsTopic { name, partitions: wanted } in request.topics {
        let mut partitions = Vec::new();
        for DeleteRecordsPartition { partition_index, offset } in wanted {
            let result = match writable(call, &name, partition_index) {
                Ok(replica) => delete_everywhere(call, replica, offset, deadline).await,
                Err(code) => Err(code),
            };
            partitions.push(DeleteRecordsPartitionResult {
                partition_index,
                low_watermark: result.unwrap_or(-1),
                error_code: result.err().unwrap_or(ErrorCode::NONE),
            });
        }
        response.topics.push(DeleteRecordsTopicResult { name, partitions });
    }
    response
}

fn writable(call: &Call<'_>, name: &str, index: i32) -> Result<Arc<Replica>, ErrorCode> {
    let view = call.node.view();
    let replica = view.leader(TopicRef::Name(name), index, -1)?;
    let allowed = check_changeable(view.topic(TopicRef::Name(name))?);
    note_refusal(call, "DeleteRecords", name, index, &allowed);
    allowed.map_err(|error| error.code)?;
    Ok(replica.clone())
}

async fn delete_everywhere(
    call: &Call<'_>,
    replica: Arc<Replica>,
    offset: i64,
    deadline: Instant,
) -> Result<i64, ErrorCode> {
    let trimmed = replica.clone();
    let start = call.node.workers.aside(move || delete_below(&trimmed, offset)).await?;
    let followed = replica.wait_for(|| {
        let role = replica.role();
        let has_followed = |id: &i32| {
            *id == role.partition.leader
                || replica.follower_position(*id).is_some_and(|position| position.start >= start)
        };
        if role.leads {
            role.partition.isr.iter().all(has_followed).then_some(Ok(start))
        } else {
            Some(Err(ErrorCode::NOT_LEADER_OR_FOLLOWER))
        }
    });
    timeout_at(deadline, followed).await.unwrap_or(Err(ErrorCode::REQUEST_TIMED_OUT))
}

/// Returns the log start. Blocks.
fn delete_below(replica: &Replica, wanted: i64) -> Result<i64, ErrorCode> {
    let code = |error: WriteError| match error {
        WriteError::Fenced => ErrorCode::NOT_LEADER_OR_FOLLOWER,
        error => {
            error!("{replica}: cannot delete records: {error}");
            ErrorCode::KAFKA_STORAGE_ERROR
        }
    };
    let outcome = replica.write(|log, role| {
        if !role.leads || role.copies() {
            return Err(WriteError::Fenced);
        }
        if role.rules.settings.compact && !role.rules.settings.delete {
            return Ok(Err(ErrorCode::POLICY_VIOLATION));
        }
        let high_watermark = log.offsets().high_watermark;
        let offset = if wanted == UP_TO_HIGH_WATERMARK { high_watermark } else { wanted };
        if !(0..=high_watermark).contains(&offset) {
            return Ok(Err(ErrorCode::OFFSET_OUT_OF_RANGE));
        }
        log.advance_start(offset)?;
        Ok(Ok(log.offsets().start))
    });
    let start = outcome.map_err(code)??;
    replica.flush().map_err(code)?;
    info!("{replica}: deleted the records below offset {start}");
    Ok(start)
}
