//! The applications of one topic, which go where the operator sends them.

use std::sync::Arc;

use tokio::task::JoinHandle;

use crate::checks::Logs;
use crate::clients::consumer::{self, MIRRORED_GROUP};
use crate::clients::producer::Producer;
use crate::clients::transactor;
use crate::cluster::{Site, Topic, partitions};
use crate::tenures::{Opening, TenureId};
use crate::trace;
use crate::world::World;

/// They outlive the tenures. The first partition has a second one, which lingers in a former home.
pub fn start_producers(world: &Arc<World>, topic: Topic) -> [JoinHandle<()>; 3] {
    let ([first, second], (_, site)) = (partitions(topic), world.history.lock().tenures.home(topic));
    [("mover", first, false), ("mover", second, false), ("stayer", first, true)].map(
        |(name, partition, lingers)| {
            tokio::spawn(
                Producer::new(world, site, format!("{name}{}", partition.index), partition).follow(lingers),
            )
        },
    )
}

/// To be called before a cluster is asked to open the topic.
pub fn expect_tenure(world: &World, topic: Topic, site: Site) {
    world.history.lock().tenures.expect(topic, site);
    // Nothing can tell a request of an earlier tenure from one of the next.
    world.network.hang_up();
}

/// Starts the applications of a cluster that has become writable.
pub fn open_tenure(world: &Arc<World>, topic: Topic, site: Site, opening: Opening) -> TenureId {
    let inherited = Logs::read_some(world, &[site], &partitions(topic));
    let id = world.history.lock().tenures.open(topic, site, opening, inherited);
    trace::tell(format!("tenure {id} of {topic} opens at {site:?} by {opening:?}"));
    // A commit that outlasted a cut would count other records than its consumer has read.
    world.network.hang_up();
    let ended = world.history.lock().tenures[id].ended.clone();
    tokio::spawn(transactor::run(world.clone(), site, topic, Some(id)));
    for partition in partitions(topic) {
        let consumer = consumer::run(world.clone(), MIRRORED_GROUP, (site, partition), Some(id));
        tokio::spawn(ended.clone().run_until_cancelled_owned(consumer));
        if opening == Opening::Drill {
            let producer = Producer::new(world, site, format!("drill{id}"), partition);
            tokio::spawn(ended.clone().run_until_cancelled_owned(producer.stay(id)));
        }
    }
    id
}

pub fn end_drill(world: &World, id: TenureId) {
    world.history.lock().tenures[id].ended.cancel();
    world.network.hang_up();
}
