//! ApiVersions.

use odraz_wire::messages::ProduceRequest;
use odraz_wire::messages::api_versions::*;
use odraz_wire::{Api, ErrorCode, Request};

use super::Call;

/// Kafka's features, by which clients choose a protocol.
const FEATURES: [(&str, i16); 3] = [("group.version", 1), ("share.version", 1), ("transaction.version", 2)];

pub async fn handle(call: &Call<'_>, _: ApiVersionsRequest) -> ApiVersionsResponse {
    let supported = FEATURES.map(|(name, level)| SupportedFeatureKey {
        name: name.to_owned(),
        min_version: 1,
        max_version: level,
    });
    let finalized = FEATURES.map(|(name, level)| FinalizedFeatureKey {
        name: name.to_owned(),
        max_version_level: level,
        min_version_level: level,
    });
    ApiVersionsResponse {
        api_keys: call.peer.apis().map(advertised).collect(),
        supported_features: supported.into(),
        finalized_features_epoch: 0,
        finalized_features: finalized.into(),
        ..Default::default()
    }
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
