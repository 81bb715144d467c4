//! Why a partition's write-back does not go on.

use odraz_client::ClientError;
use odraz_wire::messages::produce::PartitionProduceResponse;
use odraz_wire::{ApiError, ErrorCode};

#[derive(Debug, Clone)]
pub enum Setback {
    Passing(String),
    /// It takes a person, and is tried again meanwhile.
    Blocked(String),
    /// Kafka's log is not the continuation of this one. The text ends in what to do first, if anything.
    Diverged(String),
    /// As `Diverged`, but it is this log that has changed.
    LostHere(String),
    /// The next record to write is gone.
    Overtaken {
        next: i64,
        start: i64,
    },
}

impl Setback {
    /// `right` is what the call needs on the topic.
    pub fn of_code(code: ErrorCode, topic: &str, right: &str) -> Self {
        match code {
            ErrorCode::TOPIC_AUTHORIZATION_FAILED => Self::Blocked(lacks_right(right, topic)),
            ErrorCode::CLUSTER_AUTHORIZATION_FAILED => Self::Blocked(lacks_marker_right()),
            ErrorCode::NOT_ENOUGH_REPLICAS | ErrorCode::NOT_ENOUGH_REPLICAS_AFTER_APPEND => {
                Self::Passing(format!("Kafka has too few replicas in sync ({code})"))
            }
            _ => Self::Passing(format!("Kafka answered {code}")),
        }
    }

    pub fn of_refused_batch(
        answer: &PartitionProduceResponse,
        topic: &str,
        offset: i64,
        size_bytes: usize,
    ) -> Self {
        let code = answer.error_code;
        let too_large = |key: &str| {
            format!(
                "the batch at offset {offset} has {size_bytes} bytes, too many for Kafka; raise {key} of {topic} there"
            )
        };
        let detail = answer.record_errors.iter().find_map(|it| it.batch_index_error_message.as_ref());
        let detail = detail
            .or(answer.error_message.as_ref())
            .map_or(String::new(), |it| format!(": {}", it.escape_debug()));
        Self::Blocked(match code {
        ErrorCode::MESSAGE_TOO_LARGE => too_large("max.message.bytes"),
        ErrorCode::RECORD_LIST_TOO_LARGE => too_large("segment.bytes"),
        ErrorCode::INVALID_TIMESTAMP => format!(
            "the batch at offset {offset} has a time that Kafka refuses; raise message.timestamp.before.max.ms and \
             message.timestamp.after.max.ms of {topic} there, or message.timestamp.difference.max.ms before Kafka 3.6"
        ),
        ErrorCode::CLUSTER_AUTHORIZATION_FAILED => {
            "Kafka denies authorization; grant the mirror's principal IdempotentWrite on the cluster there"
                .to_owned()
        }
        ErrorCode::INVALID_RECORD | ErrorCode::CORRUPT_MESSAGE | ErrorCode::UNSUPPORTED_COMPRESSION_TYPE => {
            format!(
                "Kafka refuses the batch at offset {offset} ({code}{detail}); give {topic} the same configs there as here"
            )
        }
        _ => return Self::of_code(code, topic, "Write"),
    })
    }

    pub fn stray_write(finding: String) -> Self {
        Self::Diverged(format!("{finding}, so another writer has been at work there; stop it"))
    }
}

pub fn lacks_right(right: &str, topic: &str) -> String {
    format!("Kafka denies authorization; grant the mirror's principal {right} on topic {topic} there")
}

pub fn lacks_marker_right() -> String {
    "Kafka denies authorization; grant the mirror's principal ClusterAction on the cluster there, for the markers that \
     keep the offsets equal"
        .to_owned()
}

pub fn stamps_times(topic: &str) -> String {
    format!(
        "Kafka's {topic} has message.timestamp.type=LogAppendTime, and would give each record the time of the copy; set \
         it to CreateTime there, and the times from here arrive as they are"
    )
}

impl From<ClientError> for Setback {
    fn from(error: ClientError) -> Self {
        match error.is_lasting() || matches!(error, ClientError::WrongCluster { .. }) {
            true => Self::Blocked(format!("Kafka cannot be used: {error}")),
            false => Self::Passing(format!("Kafka cannot be reached: {error}")),
        }
    }
}

impl From<ApiError> for Setback {
    fn from(error: ApiError) -> Self {
        Self::Passing(error.message)
    }
}

impl From<Setback> for ApiError {
    fn from(setback: Setback) -> Self {
        match setback {
            Setback::Passing(problem) => ErrorCode::BROKER_NOT_AVAILABLE.because(problem),
            Setback::Blocked(problem) | Setback::Diverged(problem) | Setback::LostHere(problem) => {
                ErrorCode::INVALID_CLUSTER_MIRROR_STATE.because(problem)
            }
            Setback::Overtaken { next, start } => ErrorCode::INVALID_CLUSTER_MIRROR_STATE.because(format!(
                "offsets {next} to {} were deleted here before Kafka had them, on request or because more than \
                 write.back.hold.bytes were waiting",
                start - 1
            )),
        }
    }
}
