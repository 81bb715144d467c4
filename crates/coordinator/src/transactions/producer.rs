//! What a transactional producer asks for: an identity, partitions, and an end.

use odraz_wire::ErrorCode;

use super::stored::{State, Transaction};
use super::{LAST_PRODUCER_EPOCH, Producer, TransactionShard};
use crate::Turn;

impl Transaction {
    fn producer(&self) -> Producer {
        match self.next_producer_id {
            ..0 => Producer { id: self.producer_id, epoch: self.producer_epoch },
            id => Producer { id, epoch: 0 },
        }
    }

    /// Whether this is who held the transactional ID just before its epochs ran out.
    fn was_exhausted(&self, producer: Producer) -> bool {
        producer.id == self.previous_producer_id
            && producer.epoch >= LAST_PRODUCER_EPOCH
            && self.producer_epoch == 0
    }
}

impl TransactionShard {
    /// Gives the transactional ID to a producer, and fences whoever had it. `current` is set when a producer asks for
    /// a new epoch of its own. `spare_id` is used if a new producer ID is needed.
    pub fn init_producer(
        &mut self,
        id: &str,
        timeout_ms: i32,
        current: Option<Producer>,
        spare_id: i64,
        turn: &mut Turn<'_>,
    ) -> Result<Producer, ErrorCode> {
        if !(1..=self.settings.max_timeout_ms).contains(&timeout_ms) {
            return Err(ErrorCode::INVALID_TRANSACTION_TIMEOUT);
        }
        let fresh = Transaction { producer_id: spare_id, timeout_ms, ..Default::default() };
        let next = match self.transactions.get(id).cloned() {
            None if self.transactions.len() >= self.settings.max_ids_per_partition => {
                return Err(ErrorCode::POLICY_VIOLATION);
            }
            None => fresh,
            Some(known) => {
                let is_retry = current.is_some_and(|producer| {
                    known.was_exhausted(producer)
                        || producer == Producer { id: known.producer_id, epoch: known.last_epoch }
                });
                if current.is_some_and(|producer| producer != known.producer()) && !is_retry {
                    return Err(ErrorCode::PRODUCER_FENCED);
                }
                match known.state {
                    State::PrepareCommit | State::PrepareAbort => {
                        return Err(ErrorCode::CONCURRENT_TRANSACTIONS);
                    }
                    State::Ongoing if is_retry => return Err(ErrorCode::PRODUCER_FENCED),
                    State::Ongoing => {
                        self.fence(id, known, current.is_some(), turn);
                        return Err(ErrorCode::CONCURRENT_TRANSACTIONS);
                    }
                    _ => successor(&known, current, is_retry, fresh),
                }
            }
        };
        let producer = next.producer();
        self.store(id, next, turn);
        Ok(producer)
    }

    /// Adds partitions to the producer's transaction. With `only_checks`, they must be in it already.
    pub fn join(
        &mut self,
        id: &str,
        producer: Producer,
        partitions: &[(String, i32)],
        only_checks: bool,
        turn: &mut Turn<'_>,
    ) -> Result<(), ErrorCode> {
        let known = self.transactions.get(id).ok_or(ErrorCode::INVALID_PRODUCER_ID_MAPPING)?;
        if known.producer().id != producer.id {
            return Err(ErrorCode::INVALID_PRODUCER_ID_MAPPING);
        }
        if known.producer().epoch != producer.epoch || producer.epoch > LAST_PRODUCER_EPOCH {
            return Err(ErrorCode::PRODUCER_FENCED);
        }
        if known.state.is_ending() {
            return Err(ErrorCode::CONCURRENT_TRANSACTIONS);
        }
        if known.state == State::Ongoing
            && partitions.iter().all(|(topic, index)| known.includes(topic, *index))
        {
            return Ok(());
        }
        if only_checks {
            return Err(ErrorCode::TRANSACTION_ABORTABLE);
        }
        // An ending skips the partitions that do not exist, so none may be added before this node knows of it.
        if partitions
            .iter()
            .any(|(topic, index)| turn.image.topic(topic).and_then(|topic| topic.partition(*index)).is_none())
        {
            return Err(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);
        }
        let mut ongoing = known.clone();
        if ongoing.state != State::Ongoing {
            (ongoing.state, ongoing.started_at_ms) = (State::Ongoing, turn.wall_ms);
        }
        partitions.iter().for_each(|(topic, index)| ongoing.include(topic, *index));
        self.store(id, ongoing, turn);
        Ok(())
    }

    pub fn is_ongoing(&self, id: &str) -> bool {
        self.transactions.get(id).is_some_and(|known| known.state == State::Ongoing)
    }

    /// Decides the transaction, and returns who the producer is from now on. With `raises_epoch` (KIP-890) each
    /// transaction has an epoch of its own, and `spare_id` takes over after the last.
    pub fn end(
        &mut self,
        id: &str,
        producer: Producer,
        commits: bool,
        raises_epoch: bool,
        spare_id: i64,
        turn: &mut Turn<'_>,
    ) -> Result<Producer, ErrorCode> {
        let known = self.transactions.get(id).ok_or(ErrorCode::INVALID_PRODUCER_ID_MAPPING)?;
        let is_decided = !matches!(known.state, State::Empty | State::Ongoing);
        let is_current = producer == Producer { id: known.producer_id, epoch: known.producer_epoch };
        let is_one_behind = (known.last_epoch >= 0
            && producer == Producer { id: known.producer_id, epoch: known.last_epoch })
            || known.was_exhausted(producer);
        let is_repeat = is_decided && if raises_epoch { is_one_behind } else { is_current };
        if is_repeat {
            return match known.state {
                state if state.is_commit() != commits => Err(ErrorCode::INVALID_TXN_STATE),
                state if state.is_ending() => Err(ErrorCode::CONCURRENT_TRANSACTIONS),
                _ => Ok(known.producer()),
            };
        }
        match known.state {
            _ if producer.id != known.producer_id => return Err(ErrorCode::INVALID_PRODUCER_ID_MAPPING),
            _ if !is_current || producer.epoch > LAST_PRODUCER_EPOCH => {
                return Err(ErrorCode::PRODUCER_FENCED);
            }
            State::Ongoing => {}
            state if state.is_ending() => return Err(ErrorCode::CONCURRENT_TRANSACTIONS),
            // The producer cannot know whether its first write arrived, so it may abort nothing.
            _ if raises_epoch && !commits => {}
            _ => return Err(ErrorCode::INVALID_TXN_STATE),
        }
        let mut decided = Transaction {
            state: if commits { State::PrepareCommit } else { State::PrepareAbort },
            version: 0,
            ..known.clone()
        };
        if raises_epoch {
            (decided.version, decided.last_epoch, decided.producer_epoch) =
                (2, producer.epoch, producer.epoch + 1);
            decided.next_producer_id = if producer.epoch == LAST_PRODUCER_EPOCH { spare_id } else { -1 };
        }
        let next = decided.producer();
        self.store(id, decided, turn);
        Ok(next)
    }
}

/// The state after an InitProducerId that found no transaction under way.
fn successor(
    known: &Transaction,
    current: Option<Producer>,
    is_retry: bool,
    fresh: Transaction,
) -> Transaction {
    let (producer_epoch, last_epoch) = match current {
        _ if is_retry => (known.producer_epoch, known.last_epoch),
        Some(producer) => (known.producer_epoch.saturating_add(1), producer.epoch),
        None => (known.producer_epoch.saturating_add(1), -1),
    };
    if producer_epoch > LAST_PRODUCER_EPOCH {
        return Transaction { previous_producer_id: current.map_or(-1, |producer| producer.id), ..fresh };
    }
    Transaction {
        producer_id: known.producer_id,
        previous_producer_id: known.previous_producer_id,
        producer_epoch,
        last_epoch,
        ..fresh
    }
}
