//! The transactional IDs of one partition of `__transaction_state`.
//!
//! A transaction's outcome is stored before any marker is written, and a shard that loads an outcome without its
//! completion has the markers written again. So it is all or nothing, whenever its coordinator moves.

mod admin;
mod producer;
mod stored;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use odraz_metadata::Image;
use odraz_settings::TransactionSettings;

use crate::{FormatError, Responder, Shard, Turn};
use stored::{State, TopicPartitions, Transaction};

/// The highest epoch that a producer is given. The one above is kept for fencing it.
pub const LAST_PRODUCER_EPOCH: i16 = i16::MAX - 1;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Producer {
    pub id: i64,
    pub epoch: i16,
}

/// A decided transaction, whose markers are to be written. [`TransactionShard::complete`] is told when they are.
#[derive(Debug, Clone, PartialEq)]
pub struct Ending {
    pub transactional_id: String,
    pub producer: Producer,
    pub commits: bool,
    /// The markers' epoch is above that of the transaction's records.
    pub has_raised_epoch: bool,
    pub topics: Vec<TopicPartitions>,
}

pub struct TransactionShard {
    settings: TransactionSettings,
    /// Takes each ending once its decision is committed.
    marker_writer: Arc<dyn Fn(Ending) + Send + Sync>,
    transactions: BTreeMap<String, Transaction>,
    /// When each ongoing transaction times out, both ways round.
    deadlines: BTreeSet<(i64, String)>,
    deadline_of: BTreeMap<String, i64>,
    awaiting_completion: BTreeMap<String, Vec<Responder<()>>>,
    next_expiry_ms: i64,
}

impl TransactionShard {
    pub fn new(settings: TransactionSettings, marker_writer: Arc<dyn Fn(Ending) + Send + Sync>) -> Self {
        let (transactions, deadlines, deadline_of, awaiting_completion) = Default::default();
        Self {
            settings,
            marker_writer,
            transactions,
            deadlines,
            deadline_of,
            awaiting_completion,
            next_expiry_ms: 0,
        }
    }

    /// Every change goes through here.
    fn store(&mut self, id: &str, mut transaction: Transaction, turn: &mut Turn<'_>) {
        transaction.updated_at_ms = turn.wall_ms;
        turn.write(stored::record(id, Some(&transaction)));
        self.follow_up(id, &transaction, turn);
        self.transactions.insert(id.to_owned(), transaction);
    }

    /// Starts what the transaction's state calls for: its timer, or its markers.
    fn follow_up(&mut self, id: &str, transaction: &Transaction, turn: &mut Turn<'_>) {
        if transaction.state == State::Ongoing && !self.deadline_of.contains_key(id) {
            let age_ms = turn.wall_ms.saturating_sub(transaction.started_at_ms).max(0);
            let at_ms = turn.after(transaction.timeout_ms).saturating_sub(age_ms);
            self.deadline_of.insert(id.to_owned(), at_ms);
            self.deadlines.insert((at_ms, id.to_owned()));
        } else if transaction.state.is_ending() {
            if let Some(at_ms) = self.deadline_of.remove(id) {
                self.deadlines.remove(&(at_ms, id.to_owned()));
            }
            let ending = Ending {
                transactional_id: id.to_owned(),
                producer: Producer { id: transaction.producer_id, epoch: transaction.producer_epoch },
                commits: transaction.state.is_commit(),
                has_raised_epoch: transaction.version >= 2,
                topics: transaction.topics.clone(),
            };
            let writer = self.marker_writer.clone();
            turn.reply(Box::new(move |ending| writer(ending)), ending);
        }
    }

    /// Aborts an ongoing transaction without its producer's word, and raises the epoch to fence that producer.
    fn fence(&mut self, id: &str, ongoing: Transaction, may_return: bool, turn: &mut Turn<'_>) {
        let (producer_epoch, last_epoch) =
            (ongoing.producer_epoch.saturating_add(1), if may_return { ongoing.producer_epoch } else { -1 });
        self.store(
            id,
            Transaction { state: State::PrepareAbort, version: 2, producer_epoch, last_epoch, ..ongoing },
            turn,
        );
    }

    /// Notes that all of an ending's markers are committed.
    pub fn complete(&mut self, ending: &Ending, turn: &mut Turn<'_>) {
        let id = &ending.transactional_id;
        let is_this = |known: &&Transaction| {
            known.state.is_ending()
                && (known.producer_id, known.producer_epoch) == (ending.producer.id, ending.producer.epoch)
        };
        let Some(mut done) = self.transactions.get(id).filter(is_this).cloned() else { return };
        done.state = if done.state.is_commit() { State::CompleteCommit } else { State::CompleteAbort };
        done.topics.clear();
        if done.next_producer_id >= 0 {
            done.previous_producer_id = std::mem::replace(&mut done.producer_id, done.next_producer_id);
            (done.next_producer_id, done.producer_epoch, done.last_epoch) = (-1, 0, -1);
        }
        self.store(id, done, turn);
        for responder in self.awaiting_completion.remove(id).into_iter().flatten() {
            turn.reply(responder, ());
        }
    }

    /// Replies once the transaction is not in the middle of ending. Callers give up by themselves.
    pub fn await_completion(&mut self, id: &str, responder: Responder<()>, turn: &mut Turn<'_>) {
        const MAX_WAITERS: usize = 64;
        if !self.transactions.get(id).is_some_and(|transaction| transaction.state.is_ending()) {
            return turn.reply(responder, ());
        }
        let waiters = self.awaiting_completion.entry(id.to_owned()).or_default();
        if waiters.len() == MAX_WAITERS {
            drop(waiters.remove(0));
        }
        waiters.push(responder);
    }

    fn forget_idle(&mut self, turn: &mut Turn<'_>) {
        let oldest_ms = turn.wall_ms.saturating_sub(self.settings.id_expiration_ms);
        let is_idle = |_: &String, known: &mut Transaction| {
            known.state != State::Ongoing && !known.state.is_ending() && known.updated_at_ms <= oldest_ms
        };
        for (id, _) in self.transactions.extract_if(.., is_idle) {
            turn.write(stored::record(&id, None));
        }
        self.next_expiry_ms = turn.now_ms.saturating_add(self.settings.expiration_check_interval_ms);
    }
}

impl Shard for TransactionShard {
    fn replay(&mut self, key: &[u8], value: Option<&[u8]>) -> Result<(), FormatError> {
        match stored::parse(key, value)? {
            (id, Some(transaction)) => self.transactions.insert(id, transaction),
            (id, None) => self.transactions.remove(&id),
        };
        Ok(())
    }

    fn resume(&mut self, turn: &mut Turn<'_>) {
        self.next_expiry_ms = turn.now_ms.saturating_add(self.settings.expiration_check_interval_ms);
        let transactions = std::mem::take(&mut self.transactions);
        transactions.iter().for_each(|(id, transaction)| self.follow_up(id, transaction, turn));
        self.transactions = transactions;
    }

    /// The markers of a deleted topic are left out when they are written.
    fn image_changed(&mut self, _: &Image, _: &mut Turn<'_>) {}

    fn next_deadline_ms(&self) -> i64 {
        self.deadlines.first().map_or(i64::MAX, |(at_ms, _)| *at_ms).min(self.next_expiry_ms)
    }

    fn tick(&mut self, turn: &mut Turn<'_>) {
        let due: Vec<String> = self
            .deadlines
            .iter()
            .take_while(|(at_ms, _)| *at_ms <= turn.now_ms)
            .map(|(_, id)| id.clone())
            .collect();
        for id in due {
            if let Some(ongoing) = self.transactions.get(&id).cloned() {
                self.fence(&id, ongoing, true, turn);
            }
        }
        if turn.now_ms >= self.next_expiry_ms {
            self.forget_idle(turn);
        }
    }
}
