//! ApiVersions.

use odraz_wire::messages::ProduceRequest;
use odraz_wire::messages::api_versions::{ApiVersion, ApiVersionsRequest, ApiVersionsResponse};
use odraz_wire::{Api, ErrorCode, Request};

use super::Call;

pub async fn handle(call: &Call<'_>, _: ApiVersionsRequest) -> ApiVersionsResponse {
    ApiVersionsResponse { api_keys: call.peer.apis().map(advertised).collect(), ..Default::default() }
}

/// The answer to a version from the future. It goes in the layout of version 0, and the client tries again.
pub fn unsupported(api: &Api) -> ApiVersionsResponse {
    ApiVersionsResponse {
        error_code: ErrorCode::UNSUPPORTED_VERSION,
        api_keys: vec![advertised(api)],
        ..Default::default()
    }
}

fn advertised(api: &Api) -> ApiVersion {
    // Older librdkafka stops compressing unless Produce starts at 0. Kafka advertises the same, and refuses 0 to 2.
    let min_version = if api.key == ProduceRequest::API.key { 0 } else { api.min_version };
    ApiVersion { api_key: api.key, min_version, max_version: api.max_version }
}
