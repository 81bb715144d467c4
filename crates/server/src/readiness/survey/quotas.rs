//! The source's client quotas.

use odraz_client::ClientError;
use odraz_wire::messages::describe_client_quotas::{DescribeClientQuotasRequest, EntityData, EntryData};
use odraz_wire::{ApiError, ErrorCode};

use crate::mirror::Source;

pub(super) async fn list(source: &Source) -> Result<Vec<String>, ApiError> {
    let response = match source.cluster.call_any(&DescribeClientQuotasRequest::default()).await {
        Ok(response) => response,
        Err(ClientError::Unsupported { .. }) => {
            return Err(ErrorCode::UNSUPPORTED_VERSION.because("Kafka lists them only from release 2.6 on"));
        }
        Err(error) => return Err(source.explain(&error)),
    };
    match response.error_code {
        ErrorCode::NONE => {
            let entries = response.entries.iter().flatten().filter(|entry| !entry.values.is_empty());
            let mut lines: Vec<String> = entries.map(line).collect();
            lines.sort();
            Ok(lines)
        }
        code @ ErrorCode::CLUSTER_AUTHORIZATION_FAILED => Err(code.because(
            "the source refuses to list them; grant the mirror's principal DESCRIBE_CONFIGS on the cluster",
        )),
        code => Err(code.because(format!("the source answered {code}"))),
    }
}

fn line(entry: &EntryData) -> String {
    let part = |part: &EntityData| match &part.entity_name {
        Some(name) => format!("{} {name}", part.entity_type),
        None => format!("every {}", part.entity_type),
    };
    let mut values: Vec<_> =
        entry.values.iter().map(|quota| format!("{}={}", quota.key, quota.value)).collect();
    values.sort();
    format!("{}: {}", Vec::from_iter(entry.entity.iter().map(part)).join(", "), values.join(", "))
}
