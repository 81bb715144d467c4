//! Hands out producer IDs from blocks that the metadata has set aside for this node.

use std::ops::Range;

use odraz_metadata::cluster::reserve_producer_ids;
use odraz_wire::ApiError;
use tokio::sync::Mutex;

use crate::node::Node;

#[derive(Default)]
pub struct ProducerIds {
    block: Mutex<Range<i64>>,
}

impl ProducerIds {
    pub async fn next(&self, node: &Node) -> Result<i64, ApiError> {
        let mut block = self.block.lock().await;
        loop {
            if let Some(id) = block.next() {
                return Ok(id);
            }
            *block = node.update(|draft| Ok(reserve_producer_ids(draft, node.env.random()))).await?;
        }
    }
}
