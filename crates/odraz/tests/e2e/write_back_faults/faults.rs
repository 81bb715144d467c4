//! The faults: how a seed draws them, and how each strikes and heals.

use std::thread::sleep;
use std::time::Duration;

use odraz_wire::Request;
use odraz_wire::messages::{ProduceRequest, WriteTxnMarkersRequest};
use rand::rngs::StdRng;
use rand::seq::{IteratorRandom, SliceRandom};
use rand::{Rng, SeedableRng};

use super::clusters::{Clusters, Side, each_partition};
use super::copy::wait_for_copy;
use crate::support::*;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Call {
    Produce,
    WriteTxnMarkers,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    /// This and the next three are each a [`Mishap`].
    LostReply(Call),
    LostRequest(Call),
    HeldRequest(Call),
    LateRequest(Call),
    /// Of all connections from Odraz to Kafka.
    Cut,
    LeaderMove(Side),
    /// Too short to cost it its place in the ISR.
    FollowerStall(Side),
    /// Until it has left the ISR.
    FollowerFreeze(Side),
    /// Until other nodes lead.
    LeaderFreeze(Side),
    LeaderKill(Side),
}

/// Kinds, and how often each comes before any comes more often.
pub type Mix = &'static [(Kind, usize)];

/// One Kafka broker is enough for these.
pub const CHEAP_MIX: Mix = &[
    (Kind::LostReply(Call::Produce), 1),
    (Kind::LostReply(Call::WriteTxnMarkers), 1),
    (Kind::LostRequest(Call::Produce), 1),
    (Kind::LostRequest(Call::WriteTxnMarkers), 1),
    (Kind::LateRequest(Call::Produce), 1),
    (Kind::LateRequest(Call::WriteTxnMarkers), 1),
    (Kind::Cut, 1),
    (Kind::LeaderMove(Side::Odraz), 1),
];

/// 200 faults. Those that wait for a timeout or for a JVM to start are the rarer ones.
pub const FULL_MIX: Mix = &[
    (Kind::LostReply(Call::Produce), 20),
    (Kind::LostReply(Call::WriteTxnMarkers), 20),
    (Kind::LostRequest(Call::Produce), 8),
    (Kind::LostRequest(Call::WriteTxnMarkers), 8),
    (Kind::HeldRequest(Call::Produce), 6),
    (Kind::HeldRequest(Call::WriteTxnMarkers), 6),
    (Kind::LateRequest(Call::Produce), 8),
    (Kind::LateRequest(Call::WriteTxnMarkers), 8),
    (Kind::Cut, 10),
    (Kind::LeaderMove(Side::Kafka), 22),
    (Kind::LeaderMove(Side::Odraz), 22),
    (Kind::FollowerStall(Side::Kafka), 12),
    (Kind::FollowerStall(Side::Odraz), 12),
    (Kind::FollowerFreeze(Side::Kafka), 8),
    (Kind::LeaderFreeze(Side::Odraz), 10),
    (Kind::LeaderKill(Side::Kafka), 8),
    (Kind::LeaderKill(Side::Odraz), 12),
];

/// Each kind uses only some of the draws.
#[derive(Debug, Clone, Copy)]
pub struct Fault {
    pub kind: Kind,
    partition: (&'static str, i32),
    /// The first or the second.
    follower: usize,
    /// Below the mirror's request timeout and the session timeouts.
    moment: Duration,
    /// A node that was dropped stays away until the copy has caught up without it.
    lingers: bool,
}

pub fn draw(seed: u64, mix: Mix, count: usize) -> Vec<Fault> {
    let (mut dice, mut faults) = (StdRng::seed_from_u64(seed), Vec::new());
    let mut deck = Vec::from_iter(mix.iter().flat_map(|&(kind, share)| std::iter::repeat_n(kind, share)));
    while faults.len() < count {
        deck.shuffle(&mut dice);
        faults.extend(deck.iter().map(|&kind| Fault {
            kind,
            partition: each_partition().choose(&mut dice).unwrap(),
            follower: dice.random_range(1..=2),
            moment: Duration::from_millis(dice.random_range(100..=1200)),
            lingers: dice.random(),
        }));
    }
    faults.truncate(count);
    faults
}

impl Fault {
    /// Returns when the fault has hit and has been healed.
    pub fn strike(self, clusters: &mut Clusters) {
        let (topic, index) = self.partition;
        let replica = |clusters: &Clusters, side, rank: usize| {
            let id = clusters.leader_and_followers(side, topic, index)[rank];
            eprintln!("  node {id}, which {} {topic}-{index}", if rank == 0 { "leads" } else { "follows" });
            id
        };
        match self.kind {
            Kind::LostReply(call) => hit(clusters, call, Mishap::LostReply),
            Kind::LostRequest(call) => hit(clusters, call, Mishap::LostRequest),
            Kind::HeldRequest(call) => hit(clusters, call, Mishap::HeldRequest(self.moment)),
            Kind::LateRequest(call) => hit(clusters, call, Mishap::LateRequest(self.moment)),
            Kind::Cut => cut(clusters, self.moment),
            Kind::LeaderMove(side) => {
                let id = replica(clusters, side, self.follower);
                clusters.admin(side).move_leader(topic, index, id).unwrap();
            }
            Kind::FollowerStall(side) => {
                let id = replica(clusters, side, self.follower);
                clusters.pause(side, id);
                sleep(self.moment);
                clusters.resume(side, id);
            }
            Kind::FollowerFreeze(side) => self.freeze(clusters, side, replica(clusters, side, self.follower)),
            Kind::LeaderFreeze(side) => self.freeze(clusters, side, replica(clusters, side, 0)),
            Kind::LeaderKill(side) => {
                let id = replica(clusters, side, 0);
                clusters.kill(side, id);
                self.go_on_without(clusters, side, id);
                clusters.restart(side, id);
            }
        }
    }

    fn freeze(self, clusters: &mut Clusters, side: Side, id: i32) {
        clusters.pause(side, id);
        self.go_on_without(clusters, side, id);
        clusters.resume(side, id);
    }

    fn go_on_without(self, clusters: &Clusters, side: Side, id: i32) {
        clusters.wait_until_dropped(side, id);
        if self.lingers {
            wait_for_copy(clusters);
        }
    }
}

fn hit(clusters: &Clusters, call: Call, mishap: Mishap) {
    let api = match call {
        Call::Produce => ProduceRequest::API,
        Call::WriteTxnMarkers => WriteTxnMarkersRequest::API,
    };
    let aim = Aim::new(api, mishap);
    clusters.proxies().for_each(|proxy| proxy.aim(&aim));
    aim.wait_for_hit();
}

fn cut(clusters: &Clusters, duration: Duration) {
    let attempts = || clusters.proxies().map(Proxy::accepted_connections).sum::<u64>();
    clusters.proxies().for_each(Proxy::cut);
    let before = attempts();
    sleep(duration);
    wait_until("Odraz to run into the cut", || (attempts() > before).then_some(()));
    clusters.proxies().for_each(Proxy::heal);
}
