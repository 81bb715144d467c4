//! The fetchers of one origin: as many as the assigned partitions need.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use odraz_metadata::PartitionId;
use tokio::sync::watch;

use super::backlog::Lender;
use super::fetcher::{Assignment, Assignments, run_fetcher};
use super::origin::Origin;
use crate::node::{Node, TaskGuard};
use crate::throttle;

/// How long a partition that joins a running mirror stays apart. Finding its start takes round trips, and its first
/// reply is a large one. Both would hold up the partitions that have caught up.
const INTAKE_MS: i64 = 60_000;
/// Kafka looks at every partition of a session for each fetch, which delays each record of a large one.
const PARTITIONS_PER_SESSION: usize = 500;
/// Kafka keeps only so many sessions for all its clients.
const MAX_OWN_SESSIONS: usize = 8;

/// What the partitions of one fetcher have in common.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Line {
    broker: i32,
    /// `None` for the newcomers.
    number: Option<usize>,
    /// A pause holds up all on its connection.
    is_throttled: bool,
}

pub struct Fetchers {
    origin: Origin,
    per_broker: usize,
    running: BTreeMap<Line, (watch::Sender<Assignments>, TaskGuard)>,
    /// By broker.
    backlogs: BTreeMap<i32, Option<(Lender, TaskGuard)>>,
    /// Until when each partition that is being fetched counts as a newcomer.
    intake_ends_ms: BTreeMap<PartitionId, i64>,
}

impl Fetchers {
    pub fn new(origin: Origin, per_broker: usize) -> Self {
        let (running, backlogs, intake_ends_ms) = Default::default();
        Self { origin, per_broker: per_broker.max(1), running, backlogs, intake_ends_ms }
    }

    /// Makes these the only partitions that are fetched, each from the broker that comes with it.
    pub fn assign(&mut self, node: &Arc<Node>, assignments: impl Iterator<Item = (i32, Assignment)>) {
        let planned = self.plan(node, assignments);
        self.running.retain(|line, _| planned.contains_key(line));
        self.backlogs.retain(|broker, _| planned.keys().any(|line| line.broker == *broker));
        for (line @ Line { broker, is_throttled, .. }, assignments) in planned {
            let (sender, _) = self.running.entry(line).or_insert_with(|| {
                let start_backlog = || Lender::start(node, self.origin.source()?, broker);
                let lender =
                    self.backlogs.entry(broker).or_insert_with(start_backlog).as_ref().map(|it| it.0.clone());
                let (sender, updates) = watch::channel(Assignments::new());
                let fetcher =
                    run_fetcher(node.clone(), self.origin.clone(), broker, is_throttled, lender, updates);
                (sender, node.tasks.spawn_vital("fetcher", fetcher))
            });
            if *sender.borrow() != assignments {
                sender.send_replace(assignments);
            }
        }
    }

    fn plan(
        &mut self,
        node: &Node,
        assignments: impl Iterator<Item = (i32, Assignment)>,
    ) -> BTreeMap<Line, Assignments> {
        let with_backlog = self.backlogs.iter().filter(|(_, backlog)| backlog.is_some());
        let (busy, now_ms): (BTreeSet<_>, _) =
            (with_backlog.map(|(broker, _)| *broker).collect(), node.env.uptime_ms());
        let (known, mut planned) =
            (std::mem::take(&mut self.intake_ends_ms), BTreeMap::<_, Assignments>::new());
        let (assignments, mut counts) = (Vec::from_iter(assignments), BTreeMap::<i32, usize>::new());
        assignments.iter().for_each(|(broker, _)| *counts.entry(*broker).or_default() += 1);
        for (broker, assignment) in assignments {
            let replica = &assignment.replica;
            let as_new = if busy.contains(&broker) { now_ms + INTAKE_MS } else { 0 };
            let intake_end_ms = known.get(&replica.id).copied().unwrap_or(as_new);
            self.intake_ends_ms.insert(replica.id, intake_end_ms);
            let line = Line {
                broker,
                number: (now_ms >= intake_end_ms)
                    .then_some(replica.lane % self.fetchers_for(counts[&broker])),
                is_throttled: !self.origin.is_leader() && throttle::applies_to(node, replica),
            };
            planned.entry(line).or_default().insert(replica.id, assignment);
        }
        planned
    }

    /// The number moves in doublings, as a change takes many partitions to other sessions.
    fn fetchers_for(&self, partition_count: usize) -> usize {
        let wanted =
            partition_count.div_ceil(PARTITIONS_PER_SESSION).next_power_of_two().min(MAX_OWN_SESSIONS);
        let is_asynchronous = self.origin.source().is_some_and(|source| !source.settings.is_synchronous);
        if is_asynchronous { wanted.max(self.per_broker) } else { self.per_broker }
    }
}
