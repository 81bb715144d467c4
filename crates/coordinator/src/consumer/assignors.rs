//! The two ways to deal partitions out to members.

use std::collections::{BTreeMap, BTreeSet};

use odraz_metadata::PartitionId;
use odraz_wire::Uuid;

use crate::records::Partitions;

/// The partition count of each topic that some member wants.
pub type Topics = BTreeMap<Uuid, i32>;

pub struct Subscriber<'a> {
    /// The instance ID if there is one, as that outlives a restart.
    pub name: &'a str,
    pub topics: BTreeSet<Uuid>,
    pub previous: &'a Partitions,
}

/// One target for each member, in their order.
pub fn assign(assignor: &str, topics: &Topics, members: &[Subscriber<'_>]) -> Vec<Partitions> {
    if assignor == "range" { range(topics, members) } else { uniform(topics, members) }
}

/// Cuts each topic into runs, so that topics of equal size give a member the same partition numbers.
fn range(topics: &Topics, members: &[Subscriber<'_>]) -> Vec<Partitions> {
    let mut targets = vec![Partitions::default(); members.len()];
    let mut order: Vec<usize> = (0..members.len()).collect();
    order.sort_by_key(|&member| members[member].name);
    for (&topic_id, &count) in topics {
        let takers: Vec<usize> =
            order.iter().copied().filter(|&member| members[member].topics.contains(&topic_id)).collect();
        let mut partitions = (0..count).map(|index| PartitionId { topic_id, index });
        for (served, &member) in takers.iter().enumerate() {
            let share = partitions.len().div_ceil(takers.len() - served);
            targets[member].0.extend(partitions.by_ref().take(share));
        }
    }
    targets
}

/// Evens out the members' partition counts, and moves no more than that takes.
fn uniform(topics: &Topics, members: &[Subscriber<'_>]) -> Vec<Partitions> {
    let mut deal = Deal {
        members,
        hands: vec![BTreeMap::new(); members.len()],
        by_load: (0..members.len()).map(|member| (0, member)).collect(),
        loads: vec![0; members.len()],
    };
    let mut kept = BTreeSet::new();
    for (member, subscriber) in members.iter().enumerate() {
        for &id in &subscriber.previous.0 {
            let exists = topics.get(&id.topic_id).is_some_and(|&count| id.index < count);
            if exists && subscriber.topics.contains(&id.topic_id) && kept.insert(id) {
                deal.give(member, id);
            }
        }
    }
    // Topics with few takers go first, while those still have room.
    let mut order: Vec<_> = topics.iter().collect();
    order.sort_by_cached_key(|(id, _)| members.iter().filter(|member| member.topics.contains(id)).count());
    for (&topic_id, &count) in order {
        for id in (0..count).map(|index| PartitionId { topic_id, index }).filter(|id| !kept.contains(id)) {
            if let Some(&(_, taker)) =
                deal.by_load.iter().find(|(_, member)| members[*member].topics.contains(&topic_id))
            {
                deal.give(taker, id);
            }
        }
    }
    // Each move narrows a gap of two or more, so this ends.
    while let Some((giver, taker, topic_id)) = deal.best_move() {
        deal.pass(giver, taker, topic_id);
    }
    deal.hands
        .iter()
        .map(|hand| Partitions::from_topics(hand.iter().map(|(id, indexes)| (*id, indexes))))
        .collect()
}

/// Members are known here by their position.
struct Deal<'a> {
    members: &'a [Subscriber<'a>],
    hands: Vec<BTreeMap<Uuid, Vec<i32>>>,
    loads: Vec<usize>,
    by_load: BTreeSet<(usize, usize)>,
}

impl Deal<'_> {
    fn set_load(&mut self, member: usize, load: usize) {
        self.by_load.remove(&(self.loads[member], member));
        self.by_load.insert((load, member));
        self.loads[member] = load;
    }

    fn give(&mut self, member: usize, id: PartitionId) {
        self.hands[member].entry(id.topic_id).or_default().push(id.index);
        self.set_load(member, self.loads[member] + 1);
    }

    fn pass(&mut self, giver: usize, taker: usize, topic_id: Uuid) {
        if let Some(index) = self.hands[giver].get_mut(&topic_id).and_then(Vec::pop) {
            self.set_load(giver, self.loads[giver] - 1);
            self.give(taker, PartitionId { topic_id, index });
        }
    }

    /// From the fullest member that can give to the emptiest that can take, of the topic that they share worst.
    fn best_move(&self) -> Option<(usize, usize, Uuid)> {
        self.by_load.iter().rev().find_map(|&(high, giver)| {
            self.by_load.iter().take_while(|(low, _)| low + 1 < high).find_map(|&(_, taker)| {
                let wanted = &self.members[taker].topics;
                let movable =
                    self.hands[giver].iter().filter(|(id, held)| !held.is_empty() && wanted.contains(id));
                let taken = |id| self.hands[taker].get(id).map_or(0, Vec::len);
                let (topic_id, _) =
                    movable.max_by_key(|&(id, held)| held.len() as isize - taken(id) as isize)?;
                Some((giver, taker, *topic_id))
            })
        })
    }
}
