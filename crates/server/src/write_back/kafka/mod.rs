//! The calls to Kafka that the partitions of one node share.

mod batcher;
mod places;
mod reads;
mod writes;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use batcher::{Batcher, Service};
use odraz_wire::Uuid;
use parking_lot::Mutex;
pub use places::{Place, TopicLimits};
pub use reads::{LogState, Stretch, fetch};
pub use writes::{NO_TOPIC, delete_below, may_write_markers};

use super::setback::Setback;
use crate::mirror::Source;
use crate::node::Node;

/// A partition at Kafka, under one leader.
#[derive(Debug, Clone, PartialEq)]
pub struct Spot {
    pub topic: Arc<str>,
    pub topic_id: Uuid,
    pub index: i32,
    pub leader: i32,
    pub leader_epoch: i32,
}

pub struct Kafka {
    pub source: Arc<Source>,
    places: Batcher<places::Places>,
    brokers: Mutex<BTreeMap<i32, Arc<Broker>>>,
}

pub struct Broker {
    pub ends: Batcher<reads::Ends>,
    pub states: Batcher<reads::States>,
    pub batches: Batcher<writes::Batches>,
    pub markers: Batcher<writes::MarkerWriter>,
}

impl Kafka {
    pub fn new(node: &Node, source: Arc<Source>) -> Self {
        Self {
            places: Batcher::start(node, places::Places::new(source.clone())),
            source,
            brokers: Mutex::default(),
        }
    }

    /// As Kafka described it at `since` or later.
    pub async fn locate(
        &self,
        topic: &Arc<str>,
        index: i32,
        since: tokio::time::Instant,
    ) -> Result<Place, Setback> {
        self.places.ask((topic.clone(), index, since)).await?
    }

    pub fn broker(&self, node: &Node, id: i32) -> Arc<Broker> {
        let start = || Broker {
            ends: Batcher::start(node, reads::Ends(self.source.clone())),
            states: Batcher::start(node, reads::States(self.source.clone())),
            batches: Batcher::start(node, writes::Batches(writes::Line::new(self.source.clone()))),
            markers: Batcher::start(node, writes::MarkerWriter(writes::Line::new(self.source.clone()))),
        };
        self.brokers.lock().entry(id).or_insert_with(|| Arc::new(start())).clone()
    }
}

/// What `build` makes of each item, by topic. Each topic comes with one of its spots.
fn by_topic<'a, T, P>(
    items: impl Iterator<Item = (&'a Spot, T)>,
    build: impl Fn(&Spot, T) -> P,
) -> impl Iterator<Item = (&'a Spot, Vec<P>)> {
    let mut topics = BTreeMap::<&str, (&Spot, Vec<P>)>::new();
    for (spot, item) in items {
        topics.entry(&spot.topic).or_insert((spot, Vec::new())).1.push(build(spot, item));
    }
    topics.into_values()
}
