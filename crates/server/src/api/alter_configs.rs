//! IncrementalAlterConfigs, for mirrors.

use odraz_metadata::{Draft, mirrors};
use odraz_wire::messages::incremental_alter_configs::*;
use odraz_wire::mirror::MIRROR_RESOURCE_TYPE;
use odraz_wire::{ApiError, ErrorCode};

use super::Call;

const SET: i8 = 0;
const DELETE: i8 = 1;

pub async fn incremental(
    call: &Call<'_>,
    request: IncrementalAlterConfigsRequest,
) -> IncrementalAlterConfigsResponse {
    let mut response = IncrementalAlterConfigsResponse::default();
    for resource in request.resources {
        let result = if request.validate_only {
            alter(&mut Draft::new(&call.node.view().image), &resource)
        } else {
            call.node.update(|draft| alter(draft, &resource)).await
        };
        let (error_code, error_message) = ApiError::fields(&result);
        let AlterConfigsResource { resource_type, resource_name, .. } = resource;
        response.responses.push(AlterConfigsResourceResponse {
            error_code,
            error_message,
            resource_type,
            resource_name,
        });
    }
    response
}

fn alter(draft: &mut Draft, resource: &AlterConfigsResource) -> Result<(), ApiError> {
    if resource.resource_type != MIRROR_RESOURCE_TYPE {
        return Err(ErrorCode::INVALID_REQUEST.because("only a mirror's configs can be altered"));
    }
    let mut configs = draft.image().mirror(&resource.resource_name)?.record.configs.0.clone();
    for change in &resource.configs {
        match (change.config_operation, &change.value) {
            (SET, Some(value)) => configs.insert(change.name.clone(), value.clone()),
            (DELETE, _) => configs.remove(&change.name),
            _ => {
                return Err(
                    ErrorCode::INVALID_REQUEST.because("a mirror's config can be set to a value, or deleted")
                );
            }
        };
    }
    mirrors::edit(draft, &resource.resource_name, |mirror| mirror.configs.0 = configs)
}
