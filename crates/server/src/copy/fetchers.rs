//! The fetchers of one origin: as many as the assigned partitions need.

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio::sync::watch;

use super::backlog::Lender;
use super::fetcher::{Assignment, Assignments, run_fetcher};
use super::origin::Origin;
use crate::node::{Node, TaskGuard};
use crate::throttle;

pub struct Fetchers {
    origin: Origin,
    per_broker: usize,
    /// By broker, fetcher number and whether the throttle applies. A pause holds up all on its connection.
    running: BTreeMap<(i32, usize, bool), (watch::Sender<Assignments>, TaskGuard)>,
    /// By broker.
    backlogs: BTreeMap<i32, Option<(Lender, TaskGuard)>>,
}

impl Fetchers {
    pub fn new(origin: Origin, per_broker: usize) -> Self {
        Self { origin, per_broker: per_broker.max(1), running: BTreeMap::new(), backlogs: BTreeMap::new() }
    }

    /// Makes these the only partitions that are fetched, each from the broker that comes with it.
    pub fn assign(&mut self, node: &Arc<Node>, assignments: impl Iterator<Item = (i32, Assignment)>) {
        let mut planned = BTreeMap::<(i32, usize, bool), Assignments>::new();
        for (broker, assignment) in assignments {
            let number = assignment.replica.lane % self.per_broker;
            let is_throttled = !self.origin.is_leader() && throttle::applies_to(node, &assignment.replica);
            planned
                .entry((broker, number, is_throttled))
                .or_default()
                .insert(assignment.replica.id, assignment);
        }
        self.running.retain(|key, _| planned.contains_key(key));
        self.backlogs.retain(|broker, _| planned.keys().any(|key| key.0 == *broker));
        for (key @ (broker, _, is_throttled), assignments) in planned {
            let (sender, _) = self.running.entry(key).or_insert_with(|| {
                let start_backlog = || Lender::start(node, self.origin.source()?, broker);
                let lender = self.backlogs.entry(broker).or_insert_with(start_backlog).as_ref().map(|it| it.0.clone());
                let (sender, updates) = watch::channel(Assignments::new());
                let fetcher = run_fetcher(node.clone(), self.origin.clone(), broker, is_throttled, lender, updates);
                (sender, node.tasks.spawn_vital("fetcher", fetcher))
            });
            if *sender.borrow() != assignments {
                sender.send_replace(assignments);
            }
        }
    }
}
