//! One rate, shared by connections in the order in which their replies came.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

/// How much unused rate is saved up. It makes up for a timer that fires late.
const SAVED_SECONDS: f64 = 0.25;
/// How far traffic that cannot wait may put the rest off.
const MAX_URGENT_DEBT_SECONDS: f64 = 1.0;

/// A place in the line: the bytes booked up to and with one's own.
#[derive(Debug, Clone, Copy)]
pub(super) struct Ticket(f64);

#[derive(Default)]
pub(super) struct Budget(Mutex<Ledger>);

#[derive(Default)]
struct Ledger {
    rate: u64,
    booked: f64,
    granted: f64,
    refilled: Option<Instant>,
}

impl Ledger {
    fn refill(&mut self, rate: u64) {
        let now = Instant::now();
        let elapsed = now - self.refilled.replace(now).unwrap_or(now);
        // A reply that was sized for a high rate would take ages to pay for at a low one.
        if std::mem::replace(&mut self.rate, rate) != rate {
            self.granted = self.booked;
        } else {
            let rate = rate as f64;
            self.granted =
                (self.granted + rate * elapsed.as_secs_f64()).min(self.booked + rate * SAVED_SECONDS);
        }
    }
}

impl Budget {
    pub fn end_of_line(&self) -> Ticket {
        Ticket(self.0.lock().booked)
    }

    pub fn book(&self, rate: u64, size_bytes: usize) -> Ticket {
        let mut ledger = self.0.lock();
        // In this order, all the time that the reply was on its way pays for it.
        ledger.booked += size_bytes as f64;
        ledger.refill(rate);
        Ticket(ledger.booked)
    }

    /// Books bytes that nobody waits for, so that others leave room for them.
    pub fn book_urgent(&self, rate: u64, size_bytes: usize) {
        let mut ledger = self.0.lock();
        ledger.refill(rate);
        let most = ledger.granted + rate as f64 * MAX_URGENT_DEBT_SECONDS;
        ledger.booked = (ledger.booked + size_bytes as f64).min(most).max(ledger.booked);
    }

    /// How long it takes until all up to the ticket is paid for.
    pub fn wait(&self, rate: u64, ticket: Ticket) -> Duration {
        let mut ledger = self.0.lock();
        if ledger.granted < ticket.0 || ledger.rate != rate {
            ledger.refill(rate);
        }
        Duration::try_from_secs_f64(((ticket.0 - ledger.granted) / rate as f64).max(0.0))
            .unwrap_or(Duration::MAX)
    }
}
