//! Chooses the faults of one cluster, within what three replicas and `min.insync.replicas=2` are to survive.

use std::sync::Arc;
use std::time::Duration;

use crate::clients::{Client, operator};
use crate::cluster::{BROKERS, CLIENT_HOST, Site};
use crate::network::{Host, Weather};
use crate::node::{Machine, Stop};
use crate::trace;
use crate::world::World;

/// Changes what happens to single messages, for ever.
pub async fn change_weather(world: &World) {
    let dice = &world.dice;
    loop {
        let weather = Weather {
            extra_latency_ms: dice.pick(&[0, 0, 10, 60]),
            stall_chance: dice.pick(&[0.0, 0.001, 0.01]),
            cut_chance: dice.pick(&[0.0, 0.002, 0.02]),
            replay_chance: dice.pick(&[0.0, 0.01, 0.05]),
        };
        trace::tell(format!("{weather:?}"));
        world.network.set_weather(weather);
        dice.pause(2000..8000).await;
    }
}

/// Strikes one cluster, for ever. With `may_pause`, its mirror of the source is also paused now and then.
pub async fn strike(world: &Arc<World>, site: Site, may_pause: bool) {
    let mut faults =
        Faults { world, site, client: Client::new(world, site), wounded: None, has_wiped: false, may_pause };
    let longest_pause_ms = world.dice.pick(&[2000, 5000, 10_000]);
    loop {
        world.dice.pause(0..longest_pause_ms).await;
        faults.strike_once().await;
    }
}

struct Faults<'a> {
    world: &'a Arc<World>,
    site: Site,
    client: Client,
    /// The broker that may have lost data, and has not been seen in sync since.
    wounded: Option<i32>,
    has_wiped: bool,
    may_pause: bool,
}

impl Faults<'_> {
    async fn strike_once(&mut self) {
        let (dice, site) = (&self.world.dice, self.site);
        let partition = dice.pick(&self.world.partitions());
        let leader = if dice.chance(0.5) { self.client.leader(partition).await } else { None };
        let victim = leader.unwrap_or_else(|| dice.pick(&BROKERS));
        let (host, length) = (site.host(victim), dice.millis(100..6000));
        match dice.within(0..22) {
            0..4 => self.separate(&[host], &site.hosts(), length),
            4..6 => self.separate(&[host], &[site.host(victim % 3 + 1)], length),
            6 => self.separate(&[host], &[CLIENT_HOST], length),
            7 => {
                let others: Vec<_> = self.world.sites.iter().filter(|other| **other != site).collect();
                self.separate(&site.hosts(), &dice.pick(&others).hosts(), length);
            }
            8..10 => self.restart(victim, Stop::Clean),
            10..12 => self.restart(victim, Stop::Kill),
            12..15 => self.lose_data(victim, Stop::PowerCut).await,
            15..17 => self.lose_data(victim, Stop::Wipe).await,
            17 => {
                let stop = dice.pick(&[Stop::Clean, Stop::Kill]);
                BROKERS.into_iter().for_each(|broker| self.restart(broker, stop));
            }
            18..20 => {
                trace::tell(format!("moving the lead of {partition:?} to {host}"));
                operator::move_leader(&mut self.client, partition, victim).await;
            }
            _ if self.may_pause => {
                trace::tell("pausing the mirror");
                operator::pause(&mut self.client).await;
                dice.pause(0..2000).await;
                trace::tell("resuming the mirror");
                operator::resume(&mut self.client).await;
            }
            _ => {}
        }
    }

    fn separate(&self, left: &[Host], right: &[Host], length: Duration) {
        let (arrow, outward, inward) = self.world.dice.pick(&[
            ("<->", true, true),
            ("<->", true, true),
            ("->", true, false),
            ("<-", false, true),
        ]);
        trace::tell(format!("blocking {left:?} {arrow} {right:?} for {length:?}"));
        for (near, far) in left.iter().flat_map(|near| right.iter().map(move |far| (*near, *far))) {
            if outward && near != far {
                self.world.network.block(near, far, length);
            }
            if inward && near != far {
                self.world.network.block(far, near, length);
            }
        }
    }

    fn machine(&self, broker: i32) -> &Machine {
        self.world.machines_of(self.site).find(|machine| machine.broker == broker).expect("the broker exists")
    }

    fn restart(&self, broker: i32, stop: Stop) {
        let longest_ms = self.world.dice.pick(&[200, 5000]);
        if !self.machine(broker).has_orders() {
            self.machine(broker).restart(stop, self.world.dice.millis(1..longest_ms));
        }
    }

    async fn lose_data(&mut self, broker: i32, stop: Stop) {
        // Only the wounded node is asked: the others may not have heard of its restart yet.
        if let Some(wounded) = self.wounded.filter(|wounded| *wounded != broker)
            && !(self.machine(wounded).is_up() && self.client.sees_all_in_sync(wounded).await)
        {
            return;
        }
        // A second wipe would have to wait until the first node votes again, which metadata does not show.
        let stop = if self.has_wiped { Stop::PowerCut } else { stop };
        self.has_wiped |= stop == Stop::Wipe;
        self.wounded = Some(broker);
        self.restart(broker, stop);
    }
}
