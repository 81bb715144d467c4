//! The status page.

use super::Call;
use crate::page::rpc::*;

pub async fn between_nodes(call: &Call<'_>, request: ReadNodeGroups) -> NodeGroups {
    crate::page::own_groups(call.node, &request).await
}
