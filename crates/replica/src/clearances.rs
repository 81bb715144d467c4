//! Which producers a partition's leader knows to have it in an ongoing transaction (KIP-890).
//!
//! A transactional write needs the coordinator's word, or a late one would open a transaction that nobody ends. A
//! marker voids that word, even while it is still on its way.

use std::collections::BTreeMap;

#[derive(Debug, Default)]
pub struct Clearances {
    by_producer: BTreeMap<i64, Clearance>,
    tickets: u64,
    /// The latest coordinator that has ended a transaction of each producer, where no log remembers that.
    coordinator_epochs: BTreeMap<i64, i32>,
}

#[derive(Debug)]
struct Clearance {
    ticket: u64,
    /// The producer's epoch and the coordinator's, once the coordinator has answered.
    granted: Option<(i16, i32)>,
}

impl Clearances {
    /// The epoch of the coordinator that cleared this producer, if one has.
    pub fn granted_by(&self, producer_id: i64, producer_epoch: i16) -> Option<i32> {
        let (epoch, coordinator_epoch) = self.by_producer.get(&producer_id)?.granted?;
        (epoch == producer_epoch).then_some(coordinator_epoch)
    }

    /// Comes before asking the coordinator. The ticket goes to [`Self::settle`].
    pub fn apply(&mut self, producer_id: i64) -> u64 {
        self.tickets += 1;
        self.by_producer
            .entry(producer_id)
            .or_insert(Clearance { ticket: self.tickets, granted: None })
            .ticket
    }

    /// Takes the coordinator's answer: the two epochs, or `None` for a refusal.
    pub fn settle(&mut self, producer_id: i64, ticket: u64, granted: Option<(i16, i32)>) {
        // A coordinator that has been replaced may not know that the transaction is over.
        let granted = granted.filter(|(_, epoch)| !self.is_replaced(producer_id, *epoch));
        let Some(clearance) =
            self.by_producer.get_mut(&producer_id).filter(|clearance| clearance.ticket == ticket)
        else {
            return;
        };
        clearance.granted = clearance.granted.max(granted);
        if clearance.granted.is_none() {
            self.void(producer_id);
        }
    }

    pub fn void(&mut self, producer_id: i64) {
        self.by_producer.remove(&producer_id);
    }

    /// As [`Self::void`], and no earlier coordinator's word counts from now on.
    pub fn note_marker(&mut self, producer_id: i64, coordinator_epoch: i32) {
        const MAX_REMEMBERED: usize = 10_000;
        self.void(producer_id);
        if self.coordinator_epochs.len() >= MAX_REMEMBERED {
            self.coordinator_epochs.pop_first();
        }
        let latest = self.coordinator_epochs.entry(producer_id).or_default();
        *latest = coordinator_epoch.max(*latest);
    }

    /// Whether a later coordinator than this one has been noted.
    pub fn is_replaced(&self, producer_id: i64, coordinator_epoch: i32) -> bool {
        self.coordinator_epochs.get(&producer_id).is_some_and(|latest| coordinator_epoch < *latest)
    }

    /// For a new leader epoch, before which markers may have come by replication.
    pub fn void_all(&mut self) {
        self.by_producer.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn marker_voids_an_answer_that_is_still_on_its_way() {
        let mut clearances = Clearances::default();
        let overtaken = clearances.apply(7);
        clearances.void(7);
        let current = clearances.apply(7);
        clearances.settle(7, overtaken, Some((0, 1)));
        assert_eq!(clearances.granted_by(7, 0), None);
        clearances.settle(7, current, Some((0, 1)));
        assert_eq!([clearances.granted_by(7, 0), clearances.granted_by(7, 1)], [Some(1), None]);
    }

    #[test]
    fn replaced_coordinator_clears_nothing() {
        let mut clearances = Clearances::default();
        clearances.note_marker(7, 2);
        let ticket = clearances.apply(7);
        clearances.settle(7, ticket, Some((0, 1)));
        assert_eq!(clearances.granted_by(7, 0), None);
    }
}
