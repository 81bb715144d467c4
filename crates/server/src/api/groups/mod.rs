//! The APIs of consumer groups. The decisions are the coordinator's; these only fit them to each version.

pub mod admin;
pub mod find_coordinator;
pub mod members;
pub mod offsets;

use odraz_wire::ErrorCode;

/// Only offsets may be kept under the empty name.
pub(super) fn check_group_id(id: &str) -> Result<(), ErrorCode> {
    if id.is_empty() { Err(ErrorCode::INVALID_GROUP_ID) } else { Ok(()) }
}
