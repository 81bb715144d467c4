//! Brings faults about, and heals them.
//!
//! A cluster is promised to survive the loss of one node's data at a time. So a fault that destroys data waits until
//! the last such node is in sync again. All others come in any combination.

mod flips;
mod links;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use clap::ValueEnum;
use odraz_testkit::RawConnection;
use odraz_wire::messages::MetadataRequest;
use rand::Rng;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;

use self::flips::Flip;
use self::links::Links;
use crate::history::Site;
use crate::machine::Switch;
use crate::stage::{ARCHIVE, NODES, Stage};
use crate::tell;

const MAX_CLOCK_JUMP_SECONDS: i64 = 2 * 3600;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Fault {
    /// SIGKILL to a node
    Kill,
    /// SIGKILL to all of a cluster, or to Kafka
    KillCluster,
    /// SIGSTOP to a node
    Stop,
    /// A node's calls, or the calls to it, do not arrive
    OneWayCut,
    /// A node is cut off from the other two
    FullCut,
    /// A mirror does not reach its source
    MirrorCut,
    SlowLink,
    /// Requests arrive, and their connections break before the replies do
    DroppedReplies,
    /// A node is killed, and loses writes that it had not synced
    PowerCut,
    FullDisk,
    /// Syncs fail, and then the node loses what they should have saved
    FailingSync,
    /// In a running node, where only the scrub can find it
    FlippedBitAtRest,
    /// In any log of a node that is down
    FlippedBit,
    ClockJump,
}

/// A cluster's number and a node's ID.
type Target = (usize, i32);

pub struct Nemesis {
    dice: StdRng,
    allowed: Vec<Fault>,
    /// Faults are dealt from a shuffled deck, so that even a short run has most.
    deck: Vec<Fault>,
    /// Dealt when they could not strike. Each later strike tries one of them first.
    postponed: BTreeSet<Fault>,
    pub counts: BTreeMap<Fault, usize>,
    /// The unsynced writes that have been taken back.
    pub lost_bytes: u64,
    links: Links,
    is_kafka_down: bool,
    down: BTreeSet<Target>,
    stopped: BTreeSet<Target>,
    failing: BTreeSet<Target>,
    /// The node of each cluster that may still lack data.
    bereft: [Option<i32>; 2],
    flips: Vec<(usize, Flip)>,
    /// The cluster, topic and partition of each flip whose repair has yet to be judged.
    pub flipped_logs: BTreeSet<(usize, String, usize)>,
}

impl Nemesis {
    pub fn new(allowed: &[Fault], dice: StdRng) -> Self {
        Self {
            dice,
            allowed: if allowed.is_empty() { Fault::value_variants() } else { allowed }.to_vec(),
            deck: Vec::new(),
            postponed: BTreeSet::new(),
            counts: BTreeMap::new(),
            lost_bytes: 0,
            links: Links::default(),
            is_kafka_down: false,
            down: BTreeSet::new(),
            stopped: BTreeSet::new(),
            failing: BTreeSet::new(),
            bereft: [None; 2],
            flips: Vec::new(),
            flipped_logs: BTreeSet::new(),
        }
    }

    /// Up to four faults at once, for some seconds. `disaster` adds one that makes a mirror of `home` fall behind.
    /// Returns the nodes that ended by themselves.
    pub fn strike(&mut self, stage: &mut Stage, home: Site, is_disaster: bool) -> Vec<String> {
        // All choices are drawn whatever comes of them, so that a seed gives the same ones in each run.
        let mut details = <StdRng as rand::SeedableRng>::from_rng(&mut self.dice);
        self.forget_recovered(stage);
        let disaster = if self.dice.random_bool(0.7) { Fault::MirrorCut } else { Fault::KillCluster };
        if is_disaster && self.allowed.contains(&disaster) {
            self.inject(stage, disaster, home, 1, &mut details);
        }
        if let Some(fault) = self.postponed.pop_first() {
            let (site, id) = (Site::Odraz(details.random_range(0..2)), details.random_range(1..=3));
            if !self.inject(stage, fault, site, id, &mut details) {
                self.postponed.insert(fault);
            }
        }
        for _ in 0..self.dice.random_range(1..=3) {
            if self.deck.is_empty() {
                self.deck.clone_from(&self.allowed);
                self.deck.shuffle(&mut self.dice);
            }
            let Some(fault) = self.deck.pop() else { break };
            let site =
                if self.dice.random_bool(0.5) { home } else { Site::Odraz(self.dice.random_range(0..2)) };
            let id = NODES[self.dice.random_range(0..NODES.len())];
            if !self.inject(stage, fault, site, id, &mut details) {
                self.postponed.insert(fault);
            }
            self.rest(0..700);
        }
        self.rest(1000..6500);
        let crashes = self.heal(stage, &mut details);
        self.rest(0..4000);
        crashes
    }

    fn rest(&mut self, millis: std::ops::Range<u64>) {
        std::thread::sleep(Duration::from_millis(self.dice.random_range(millis)));
    }

    /// False if it may not strike now, or would have no effect.
    fn inject(&mut self, stage: &mut Stage, fault: Fault, site: Site, id: i32, dice: &mut StdRng) -> bool {
        let side = if let Site::Odraz(side) = site { side } else { 0 };
        let (target, may_destroy) = ((side, id), self.bereft[side].is_none());
        let mut place = format!("node {id} of cluster {side}");
        let is_of_site =
            matches!(fault, Fault::KillCluster | Fault::MirrorCut | Fault::SlowLink | Fault::DroppedReplies);
        let is_dead = match site {
            Site::Kafka if is_of_site => self.is_kafka_down,
            _ if matches!(fault, Fault::KillCluster | Fault::MirrorCut) => {
                NODES.iter().all(|id| self.down.contains(&(side, *id)))
            }
            _ => self.down.contains(&target) || self.stopped.contains(&target),
        };
        match fault {
            _ if is_dead => return false,
            Fault::KillCluster if site == Site::Kafka => {
                self.is_kafka_down = true;
                stage.kafka.kill_broker(1);
                place = "Kafka".to_owned();
            }
            Fault::KillCluster => {
                NODES.into_iter().for_each(|id| self.kill(stage, (side, id)));
                place = format!("cluster {side}");
            }
            Fault::Kill => self.kill(stage, target),
            Fault::Stop => {
                self.stopped.insert(target);
                stage.sides[side].cluster.pause(id);
            }
            Fault::OneWayCut | Fault::FullCut => {
                self.links.part(stage, target, fault == Fault::FullCut, dice)
            }
            Fault::MirrorCut => place = self.links.part_from_mirrors(stage, site),
            Fault::SlowLink => place = self.links.slow_down(stage, site, id, dice),
            Fault::DroppedReplies => place = self.links.drop_replies(stage, site, id, dice),
            Fault::FullDisk => stage.sides[side].machine(id).set(Switch::DiskIsFull, 1),
            Fault::ClockJump => {
                let seconds = dice.random_range(-MAX_CLOCK_JUMP_SECONDS..=MAX_CLOCK_JUMP_SECONDS);
                stage.sides[side].machine(id).set(Switch::ClockErrorSeconds, seconds);
                place += &format!(", by {seconds} s");
            }
            Fault::PowerCut if may_destroy => {
                self.bereft[side] = Some(id);
                place += &format!(", which loses {} bytes", self.cut_power(stage, target, dice));
            }
            Fault::FailingSync if may_destroy => {
                self.bereft[side] = Some(id);
                self.failing.insert(target);
                stage.sides[side].machine(id).set(Switch::SyncsFail, 1);
            }
            Fault::FlippedBit | Fault::FlippedBitAtRest
                if may_destroy && self.flips.iter().all(|it| it.0 != side) =>
            {
                if fault == Fault::FlippedBit {
                    self.bereft[side] = Some(id);
                    self.kill(stage, target);
                }
                let topic = (fault == Fault::FlippedBitAtRest).then_some(ARCHIVE);
                let Some(flip) = Flip::somewhere(&stage.sides[side].data_dir(id), topic, dice) else {
                    return false;
                };
                place += &format!(", {flip}");
                let (topic, partition) = flip.log();
                self.flipped_logs.insert((side, topic, partition));
                self.flips.push((side, flip));
            }
            _ => return false,
        }
        *self.counts.entry(fault).or_default() += 1;
        tell(format_args!("{fault:?}: {place}"));
        true
    }

    fn kill(&mut self, stage: &mut Stage, target @ (side, id): Target) {
        // One that has ended by itself is left for `heal` to find.
        if stage.sides[side].cluster.is_running(id) || self.failing.contains(&target) {
            self.down.insert(target);
        }
        self.stopped.remove(&target);
        stage.sides[side].cluster.kill(id);
    }

    fn cut_power(&mut self, stage: &mut Stage, target @ (side, id): Target, dice: &mut StdRng) -> u64 {
        self.kill(stage, target);
        let side = &stage.sides[side];
        let lost_bytes =
            side.machine(id).lose_unsynced(&side.data_dir(id), dice).expect("cannot take writes back");
        self.lost_bytes += lost_bytes;
        lost_bytes
    }

    fn heal(&mut self, stage: &mut Stage, dice: &mut StdRng) -> Vec<String> {
        for target in self.failing.clone() {
            self.cut_power(stage, target, dice);
        }
        self.failing.clear();
        self.links.heal(stage);
        if std::mem::take(&mut self.is_kafka_down) {
            stage.kafka.launch_broker(1);
        }
        let mut crashes = Vec::new();
        for (number, side) in stage.sides.iter_mut().enumerate() {
            for id in NODES {
                for switch in [Switch::DiskIsFull, Switch::SyncsFail, Switch::ClockErrorSeconds] {
                    side.machine(id).set(switch, 0);
                }
                if self.stopped.remove(&(number, id)) {
                    side.cluster.resume(id);
                }
                if !side.cluster.is_running(id) {
                    if !self.down.remove(&(number, id)) {
                        let log = side.cluster.node(id).stderr();
                        let last_words = log.lines().last().unwrap_or_default();
                        crashes.push(format!("node {id} of cluster {number} ended by itself: {last_words}"));
                    }
                    side.cluster.launch(id);
                }
            }
        }
        tell("healed");
        crashes
    }

    fn forget_recovered(&mut self, stage: &Stage) {
        self.flips.retain(|(_, flip)| !flip.is_undone());
        for (number, side) in stage.sides.iter().enumerate() {
            let has_damage = self.flips.iter().any(|(of, flip)| *of == number && flip.log().0 != ARCHIVE);
            self.bereft[number].take_if(|id| !has_damage && is_in_sync(&side.cluster.node(*id).bootstrap()));
        }
    }

    /// What still shows of the faults.
    pub fn aftermath(&mut self, stage: &Stage) -> Option<String> {
        self.forget_recovered(stage);
        let mut nodes = (0..2).flat_map(|side| NODES.map(|id| (side, id)));
        let behind = nodes.find(|(side, id)| !is_in_sync(&stage.sides[*side].cluster.node(*id).bootstrap()));
        let behind = behind
            .map(|(side, id)| format!("node {id} of cluster {side} sees replicas that are out of sync"));
        behind.or_else(|| {
            self.flips.first().map(|(side, flip)| format!("cluster {side} has not repaired {flip}"))
        })
    }
}

/// A node answers only once it has registered, and so knows what its last crash has cost it.
fn is_in_sync(address: &str) -> bool {
    let all_topics = MetadataRequest { topics: None, ..Default::default() };
    let metadata = RawConnection::try_connect(address).and_then(|mut node| node.try_call(&all_topics, 9));
    metadata.is_ok_and(|metadata| {
        let mut partitions = metadata.topics.iter().flat_map(|topic| &topic.partitions);
        partitions.all(|it| it.leader_id >= 0 && it.isr_nodes.len() == it.replica_nodes.len())
    })
}
