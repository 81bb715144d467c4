//! When one connection may ask again, and for how much.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::time::Instant;

use super::budget::{Budget, Ticket};
use super::{Account, REVIEW_INTERVAL, Rates};

/// A reply holds what the rate allows in a time between these, or in two round trips.
const MIN_SLICE: Duration = Duration::from_millis(20);
const MAX_SLICE: Duration = Duration::from_secs(1);
/// Kafka fills a reply up with part of a batch, which crosses the link for nothing. So a reply should hold either
/// one batch, or at least this many, as long as that stays within [`MAX_BURST_SECONDS`] of the rate.
const BATCHES_PER_REPLY: usize = 20;
const MAX_BURST_SECONDS: f64 = 2.0;

pub struct Pacer {
    node: Arc<Budget>,
    account: Arc<Account>,
    /// At the node's budget, and at the mirror's.
    tickets: [Ticket; 2],
    /// The largest in the last reply.
    batch_bytes: usize,
    /// How long the last full reply took.
    round_trip: Duration,
    /// When the open request was sized, and for how much.
    asked: Option<(Instant, usize)>,
    waits_since: Option<Instant>,
}

impl Pacer {
    pub(super) fn new(node: Arc<Budget>, account: Arc<Account>) -> Self {
        let tickets = [node.end_of_line(), account.budget.end_of_line()];
        Self {
            node,
            account,
            tickets,
            batch_bytes: 0,
            round_trip: Duration::ZERO,
            asked: None,
            waits_since: None,
        }
    }

    /// The budgets that have a rate, each with its place in `tickets`.
    fn limits(&self, rates: Rates) -> impl Iterator<Item = (usize, &Budget, u64)> {
        [(0, &*self.node, rates.node), (1, &self.account.budget, rates.mirror)]
            .into_iter()
            .filter_map(|(place, budget, rate)| Some((place, budget, rate?)))
    }

    /// How long to wait before asking this again. `None` once the next request may go.
    pub fn pause(&mut self, rates: Rates) -> Option<Duration> {
        let waits = self.limits(rates).map(|(place, budget, rate)| budget.wait(rate, self.tickets[place]));
        let pause = waits.max().filter(|wait| !wait.is_zero());
        if let Some(since) = std::mem::replace(&mut self.waits_since, pause.map(|_| Instant::now())) {
            // Whoever comes back much later than told has been waiting for something else, such as its source.
            self.account
                .waited_micros
                .fetch_add(since.elapsed().min(MAX_SLICE).as_micros() as u64, Ordering::Relaxed);
        }
        pause.map(|pause| pause.min(REVIEW_INTERVAL))
    }

    /// The size to ask for now, if there is a rate. `min_slice` is for a caller whose requests are costly.
    pub fn size_request(&mut self, rates: Rates, min_slice: Duration) -> Option<usize> {
        let rate = rates.lowest()? as f64;
        let slice_time = (self.round_trip * 2).max(min_slice).clamp(MIN_SLICE, MAX_SLICE);
        // Turns at the node's budget go by replies, so a mirror with a lower rate of its own must not ask for less.
        let shared = rates.node.map_or(rate, |shared| shared as f64) * slice_time.as_secs_f64();
        let slice = (shared.min(rate * MAX_SLICE.as_secs_f64()) as usize).max(1);
        let size = if (1..slice).contains(&self.batch_bytes) {
            let wanted = slice.max(self.efficient_bytes()).min((rate * MAX_BURST_SECONDS) as usize);
            wanted / self.batch_bytes * self.batch_bytes
        } else {
            slice
        };
        self.asked = Some((Instant::now(), size));
        Some(size)
    }

    /// From this size on, the part of a batch at the end of a partition's reply hardly matters.
    pub fn efficient_bytes(&self) -> usize {
        self.batch_bytes.saturating_mul(BATCHES_PER_REPLY)
    }

    /// Pays for a reply. `batch_bytes` is the size of its largest whole batch.
    pub fn book(&mut self, rates: Rates, size_bytes: usize, batch_bytes: usize) {
        let asked = self.asked.take();
        if size_bytes == 0 {
            return;
        }
        self.account.received_bytes.fetch_add(size_bytes as u64, Ordering::Relaxed);
        // Any other reply may have been a long poll.
        if let Some((since, _)) = asked.filter(|(_, asked_bytes)| size_bytes >= asked_bytes / 2) {
            self.round_trip = since.elapsed();
        }
        self.batch_bytes = batch_bytes;
        let mut tickets = self.tickets;
        self.limits(rates).for_each(|(place, budget, rate)| tickets[place] = budget.book(rate, size_bytes));
        self.tickets = tickets;
    }

    /// Counts bytes that must not wait.
    pub fn book_urgent(&self, rates: Rates, size_bytes: usize) {
        if size_bytes > 0 {
            self.account.received_bytes.fetch_add(size_bytes as u64, Ordering::Relaxed);
            self.limits(rates).for_each(|(_, budget, rate)| budget.book_urgent(rate, size_bytes));
        }
    }
}
