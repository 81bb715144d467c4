//! What the tasks of one run share.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::cluster::{BROKERS, Site};
use crate::dice::Dice;
use crate::history::History;
use crate::network::Network;
use crate::node::Machine;
use crate::trace;

const START_WALL_MS: i64 = 1_800_000_000_000;

pub struct World {
    pub dice: Dice,
    pub network: Arc<Network>,
    pub machines: Vec<Arc<Machine>>,
    pub history: Mutex<History>,
    /// Set when the applications are pointed at the destination.
    pub switched: CancellationToken,
    /// Set when the producers are to finish what they are sending, and end.
    pub closing: CancellationToken,
}

impl World {
    /// Starts every node.
    pub fn start(seed: u64) -> Arc<Self> {
        let dice = Dice::new(seed);
        let places = Site::BOTH.into_iter().flat_map(|site| BROKERS.map(|broker| Machine::new(site, broker)));
        let (machines, orders): (Vec<_>, Vec<_>) = places.unzip();
        let (history, switched, closing) = Default::default();
        let world = Arc::new(Self {
            network: Network::new(dice.clone()),
            dice,
            machines,
            history,
            switched,
            closing,
        });
        for (machine, orders) in world.machines.iter().zip(orders) {
            tokio::spawn(machine.clone().run(world.clone(), orders));
        }
        world
    }

    pub fn machines_of(&self, site: Site) -> impl Iterator<Item = &Arc<Machine>> {
        self.machines.iter().filter(move |machine| machine.site == site)
    }

    pub fn wall_ms(&self) -> i64 {
        START_WALL_MS + trace::now_ms() as i64
    }
}
