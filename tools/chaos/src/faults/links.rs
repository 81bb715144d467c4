//! Faults of the network. Every connection runs through a proxy, which tells callers apart by their client IDs.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use odraz_testkit::{OdrazCluster, Proxy};
use odraz_wire::synchrony::SYNC_CLIENT_SUFFIX;
use rand::Rng;

use super::Target;
use crate::history::Site;
use crate::stage::{MIRROR_OF_KAFKA, MIRROR_OF_PEER, NODES, Stage};

#[derive(Default)]
pub struct Links {
    /// Who does not reach each node.
    held: BTreeMap<Target, BTreeSet<String>>,
}

fn proxies(stage: &Stage, site: Site, id: i32) -> Vec<&Proxy> {
    match site {
        Site::Kafka => vec![stage.kafka.proxy(1)],
        Site::Odraz(side) => {
            let cluster = &stage.sides[side].cluster;
            vec![cluster.broker_link(id), cluster.controller_link(id)]
        }
    }
}

fn name(site: Site, id: i32) -> String {
    match site {
        Site::Kafka => "Kafka".to_owned(),
        Site::Odraz(side) => format!("node {id} of cluster {side}"),
    }
}

fn mirror_ids() -> BTreeSet<String> {
    let ids = [MIRROR_OF_KAFKA, MIRROR_OF_PEER].map(|mirror| format!("odraz-mirror-{mirror}"));
    ids.iter().flat_map(|id| [id.clone(), format!("{id}{SYNC_CLIENT_SUFFIX}")]).collect()
}

impl Links {
    fn hold(
        &mut self,
        stage: &Stage,
        target @ (side, id): Target,
        callers: impl IntoIterator<Item = String>,
    ) {
        let held = self.held.entry(target).or_default();
        held.extend(callers);
        proxies(stage, Site::Odraz(side), id).iter().for_each(|proxy| proxy.hold_callers(held.clone()));
    }

    /// Clients still reach the node, so a leader that is cut off is still asked.
    pub fn part(
        &mut self,
        stage: &Stage,
        target @ (side, id): Target,
        is_both_ways: bool,
        dice: &mut impl Rng,
    ) {
        let is_inward = dice.random_bool(0.5);
        let spared = (!is_both_ways && dice.random_bool(0.4)).then_some(id % 3 + 1);
        for other in NODES.into_iter().filter(|other| *other != id && Some(*other) != spared) {
            if is_both_ways || is_inward {
                self.hold(stage, target, [OdrazCluster::client_id(other)]);
            }
            if is_both_ways || !is_inward {
                self.hold(stage, (side, other), [OdrazCluster::client_id(id)]);
            }
        }
    }

    pub fn part_from_mirrors(&mut self, stage: &Stage, source: Site) -> String {
        let Site::Odraz(side) = source else {
            stage.kafka.proxy(1).hold_callers(mirror_ids());
            return "from Kafka".to_owned();
        };
        NODES.into_iter().for_each(|id| self.hold(stage, (side, id), mirror_ids()));
        format!("from cluster {side}")
    }

    pub fn slow_down(&self, stage: &Stage, site: Site, id: i32, dice: &mut impl Rng) -> String {
        let round_trip = Duration::from_millis(dice.random_range(50..1500));
        proxies(stage, site, id).iter().for_each(|proxy| proxy.delay_callers("", round_trip));
        format!("{}, by {round_trip:?}", name(site, id))
    }

    pub fn drop_replies(&self, stage: &Stage, site: Site, id: i32, dice: &mut impl Rng) -> String {
        let proxies = proxies(stage, site, id);
        for _ in 0..dice.random_range(1..=3) {
            proxies.iter().for_each(|proxy| proxy.hold_replies());
            std::thread::sleep(Duration::from_millis(dice.random_range(100..900)));
            proxies.iter().for_each(|proxy| proxy.cut());
            proxies.iter().for_each(|proxy| proxy.heal());
            std::thread::sleep(Duration::from_millis(dice.random_range(0..500)));
        }
        name(site, id)
    }

    /// What was held arrives late.
    pub fn heal(&mut self, stage: &Stage) {
        self.held.clear();
        let sites = [Site::Kafka, Site::Odraz(0), Site::Odraz(1)];
        for proxy in sites.into_iter().flat_map(|site| NODES.map(|id| proxies(stage, site, id))).flatten() {
            proxy.hold_callers(BTreeSet::new());
            proxy.delay_callers("", Duration::ZERO);
        }
    }
}
