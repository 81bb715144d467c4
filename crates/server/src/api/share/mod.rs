//! The APIs of share groups.

pub mod consume;
pub mod groups;

use super::Call;
use crate::cluster::share_rpc::*;

pub async fn claim_state(call: &Call<'_>, request: ClaimShareState) -> ClaimedShareState {
    crate::share::serve_claim(call.node, request).await
}

pub async fn write_state(call: &Call<'_>, request: WriteShareState) -> WrittenShareState {
    crate::share::serve_write(call.node, request).await
}
