//! What the tasks of one run share.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::cluster::{BROKERS, Partition, Site, Topic, partitions};
use crate::dice::Dice;
use crate::history::History;
use crate::network::Network;
use crate::node::Machine;
use crate::trace;

const START_WALL_MS: i64 = 1_800_000_000_000;

pub struct World {
    pub dice: Dice,
    pub sites: &'static [Site],
    pub topics: &'static [Topic],
    pub network: Arc<Network>,
    pub machines: Vec<Arc<Machine>>,
    pub history: Mutex<History>,
    /// Set when the applications are pointed at the destination.
    pub switched: CancellationToken,
    /// Set when the producers are to finish what they are sending, and end.
    pub closing: CancellationToken,
    /// A mirror remembers only its latest switchover, so operators take turns.
    pub switchover_turns: BTreeMap<Site, tokio::sync::Mutex<()>>,
}

impl World {
    /// Starts every node.
    pub fn start(dice: Dice, sites: &'static [Site], topics: &'static [Topic]) -> Arc<Self> {
        let places = sites.iter().flat_map(|&site| BROKERS.map(|broker| Machine::new(site, broker)));
        let (machines, orders): (Vec<_>, Vec<_>) = places.unzip();
        let (history, switched, closing) = Default::default();
        let world = Arc::new(Self {
            network: Network::new(dice.clone()),
            dice,
            sites,
            topics,
            machines,
            history,
            switched,
            closing,
            switchover_turns: sites.iter().map(|site| (*site, Default::default())).collect(),
        });
        for (machine, orders) in world.machines.iter().zip(orders) {
            tokio::spawn(machine.clone().run(world.clone(), orders));
        }
        world
    }

    pub fn machines_of(&self, site: Site) -> impl Iterator<Item = &Arc<Machine>> {
        self.machines.iter().filter(move |machine| machine.site == site)
    }

    pub fn partitions(&self) -> Vec<Partition> {
        self.topics.iter().flat_map(|topic| partitions(topic)).collect()
    }

    pub fn wall_ms(&self) -> i64 {
        START_WALL_MS + trace::now_ms() as i64
    }
}
