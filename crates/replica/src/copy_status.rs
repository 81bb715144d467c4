//! What is known about one partition's source. It never shows health that it cannot prove.
//!
//! Times are milliseconds on the node's monotonic clock.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};

use odraz_metadata::LocalEpoch;

/// When a connection last brought a reply. An incremental reply vouches for the idle partitions that it leaves
/// out, so they all share this instead of being touched one by one.
#[derive(Debug, Default)]
pub struct Contact {
    last_reply_ms: AtomicI64,
    /// The longest silence that is still normal.
    patience_ms: i64,
    /// Its replies come over several connections, so a later one may tell of an earlier end.
    is_unordered: bool,
    is_closed: AtomicBool,
}

impl Contact {
    pub fn new(patience_ms: i64) -> Self {
        Self { patience_ms, ..Self::default() }
    }

    pub fn unordered(patience_ms: i64) -> Self {
        Self { is_unordered: true, ..Self::new(patience_ms) }
    }

    /// Replies that are still being written then vouch for nothing.
    pub fn close(&self) {
        self.is_closed.store(true, Ordering::Relaxed);
    }

    pub fn is_closed(&self) -> bool {
        self.is_closed.load(Ordering::Relaxed)
    }

    pub fn last_reply_ms(&self) -> i64 {
        self.last_reply_ms.load(Ordering::Relaxed)
    }

    /// Notes a reply, and returns the time of the one before.
    pub fn replied(&self, now_ms: i64) -> i64 {
        self.last_reply_ms.swap(now_ms, Ordering::Relaxed)
    }
}

/// The leader whose log was found to continue the copy, and the local epoch in which it was.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Agreement {
    pub broker: i32,
    pub remote_epoch: i32,
    pub local_epoch: LocalEpoch,
}

#[derive(Debug, Default)]
pub struct CopyStatus {
    /// It lasts no longer than `contact`.
    agreement: Option<Agreement>,
    /// The connection whose replies cover this partition now.
    contact: Option<Arc<Contact>>,
    /// The last contact before `contact` was lost.
    lost_contact_ms: Option<i64>,
    source_end: Option<i64>,
    problem: Option<String>,
    failures: u32,
    /// When the copy last held all that the source did, as far as is known.
    caught_up_ms: Option<i64>,
    /// A source end that the copy has not reached, and when it was seen.
    chasing: Option<(i64, i64)>,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct CopyHealth {
    /// `None` unless the source has just vouched for it.
    pub source_end: Option<i64>,
    /// The end as of the last contact, however long ago.
    pub last_source_end: Option<i64>,
    pub contact_age_ms: Option<i64>,
    /// Time since the copy last held all that the source did.
    pub behind_ms: Option<i64>,
    pub problem: Option<String>,
    pub failures: u32,
}

impl CopyStatus {
    /// Notes a reply that named this partition. The copy ended at `ends.0` before it, and at `ends.1` after.
    /// Returns the problem that this clears.
    pub fn observe(
        &mut self,
        contact: &Arc<Contact>,
        source_end: i64,
        ends: (i64, i64),
        previous_reply_ms: i64,
    ) -> Option<String> {
        let now_ms = contact.last_reply_ms();
        let source_end =
            source_end.max(self.source_end.filter(|_| contact.is_unordered).unwrap_or(source_end));
        if self.contact.is_some() && self.source_end.is_some_and(|end| end <= ends.0) {
            self.caught_up_ms = Some(previous_reply_ms);
        }
        if let Some((_, seen_ms)) = self.chasing.take_if(|(end, _)| *end <= ends.1) {
            self.caught_up_ms = self.caught_up_ms.max(Some(seen_ms));
        }
        if source_end <= ends.1 {
            self.caught_up_ms = Some(now_ms);
        } else {
            self.chasing.get_or_insert((source_end, now_ms));
        }
        self.contact = Some(contact.clone());
        self.source_end = Some(source_end);
        self.failures = 0;
        self.problem.take()
    }

    /// Notes where the source ends, from a call that stands in for a fetch. It proves nothing about the log, so it
    /// only keeps up what a fetch on this connection has shown.
    pub fn observe_end(
        &mut self,
        contact: &Arc<Contact>,
        source_end: i64,
        local_end: i64,
        previous_reply_ms: i64,
    ) {
        if self.contact.as_ref().is_some_and(|current| Arc::ptr_eq(current, contact)) {
            // A synchronous copy may fetch beyond the end that others are told.
            let source_end = source_end.max(self.source_end.unwrap_or(source_end));
            self.observe(contact, source_end, (local_end, local_end), previous_reply_ms);
        }
    }

    /// Notes that from now on other replies cover the partition, if any did.
    pub fn hand_over(&mut self, contact: &Arc<Contact>) {
        self.contact = self.contact.as_ref().map(|_| contact.clone());
    }

    /// Notes whose reply was just observed. Says whether that is news.
    pub fn agree(&mut self, broker: i32, remote_epoch: i32, local_epoch: LocalEpoch) -> bool {
        let agreement = Agreement { broker, remote_epoch, local_epoch };
        self.agreement.replace(agreement) != Some(agreement)
    }

    /// `None` unless that leader still answers.
    pub fn agreement(&self, now_ms: i64) -> Option<Agreement> {
        let contact = self.contact.as_ref()?;
        self.agreement.filter(|_| now_ms - contact.last_reply_ms() <= contact.patience_ms)
    }

    /// Notes a failed attempt. Returns the number in a row, and whether the problem is a new one.
    pub fn fail(&mut self, problem: &str, local_end: i64) -> (u32, bool) {
        self.detach(local_end);
        self.failures = self.failures.saturating_add(1);
        let is_new = self.problem.as_deref() != Some(problem);
        if is_new {
            self.problem = Some(problem.to_owned());
        }
        (self.failures, is_new)
    }

    /// Notes that nobody fetches the partition any more.
    pub fn rest(&mut self, local_end: i64) {
        self.detach(local_end);
        (self.problem, self.failures) = (None, 0);
    }

    /// Notes that replies on this connection no longer cover the partition.
    pub fn leave(&mut self, contact: &Arc<Contact>, local_end: i64) {
        if self.contact.as_ref().is_some_and(|current| Arc::ptr_eq(current, contact)) {
            self.detach(local_end);
        }
    }

    fn detach(&mut self, local_end: i64) {
        self.agreement = None;
        if let Some(contact) = self.contact.take() {
            self.lost_contact_ms = Some(contact.last_reply_ms());
            if self.source_end.is_some_and(|end| end <= local_end) {
                self.caught_up_ms = self.lost_contact_ms;
            }
        }
    }

    pub fn health(&self, local_end: i64, now_ms: i64) -> CopyHealth {
        let live_ms = self.contact.as_ref().map(|contact| contact.last_reply_ms());
        let contact_age_ms = live_ms.or(self.lost_contact_ms).map(|at_ms| (now_ms - at_ms).max(0));
        let silent = self.contact.as_ref().is_some_and(|contact| contact_age_ms > Some(contact.patience_ms));
        let source_end = self.source_end.filter(|_| self.contact.is_some() && !silent);
        let level_at_last_reply = live_ms.filter(|_| self.source_end.is_some_and(|end| end <= local_end));
        CopyHealth {
            source_end,
            last_source_end: self.source_end,
            contact_age_ms,
            behind_ms: level_at_last_reply.or(self.caught_up_ms).map(|at_ms| (now_ms - at_ms).max(0)),
            problem: self.problem.clone().or(silent.then(|| "the source has stopped answering".to_owned())),
            failures: self.failures,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn observe(
        status: &mut CopyStatus,
        contact: &Arc<Contact>,
        now_ms: i64,
        source_end: i64,
        ends: (i64, i64),
    ) {
        status.observe(contact, source_end, ends, contact.replied(now_ms));
    }

    #[test]
    fn idle_partition_lives_on_its_connection_until_that_falls_silent() {
        let (mut status, contact) = (CopyStatus::default(), Arc::new(Contact::new(5000)));
        assert_eq!(status.health(0, 0), CopyHealth::default());
        observe(&mut status, &contact, 1000, 10, (0, 10));
        contact.replied(60_000);
        let health = status.health(10, 60_100);
        assert_eq!((health.source_end, health.contact_age_ms, health.problem), (Some(10), Some(100), None));
        let health = status.health(10, 66_000);
        assert_eq!((health.source_end, health.problem.is_some()), (None, true));
    }

    #[test]
    fn failure_makes_the_lag_unknown_and_stops_the_contact_clock() {
        let (mut status, contact) = (CopyStatus::default(), Arc::new(Contact::new(5000)));
        observe(&mut status, &contact, 1000, 10, (0, 10));
        assert_eq!([status.fail("denied", 10), status.fail("denied", 10)], [(1, true), (2, false)]);
        contact.replied(3000);
        let health = status.health(10, 3000);
        assert_eq!(
            (health.source_end, health.last_source_end, health.contact_age_ms),
            (None, Some(10), Some(2000))
        );
    }

    #[test]
    fn an_end_alone_keeps_the_lag_known_but_never_makes_it_so() {
        let (mut status, contact) = (CopyStatus::default(), Arc::new(Contact::new(5000)));
        status.observe_end(&contact, 10, 10, contact.replied(500));
        assert_eq!(status.health(10, 500).source_end, None);
        observe(&mut status, &contact, 1000, 10, (10, 10));
        status.observe_end(&contact, 30, 10, contact.replied(9000));
        status.observe_end(&contact, 20, 10, contact.replied(9500));
        let health = status.health(10, 9500);
        assert_eq!((health.source_end, health.behind_ms), (Some(30), Some(8500)));
    }

    #[test]
    fn a_late_write_of_a_backlog_does_not_hide_a_later_end() {
        let (mut status, contact) = (CopyStatus::default(), Arc::new(Contact::unordered(5000)));
        observe(&mut status, &contact, 1000, 10, (0, 5));
        status.observe_end(&contact, 30, 5, contact.replied(2000));
        observe(&mut status, &contact, 2000, 10, (5, 10));
        assert_eq!(status.health(10, 2000).source_end, Some(30));
    }

    #[test]
    fn time_behind_counts_from_the_last_source_end_that_was_reached() {
        let (mut status, contact) = (CopyStatus::default(), Arc::new(Contact::new(5000)));
        observe(&mut status, &contact, 1000, 10, (0, 10));
        contact.replied(9000);
        observe(&mut status, &contact, 9100, 50, (10, 20));
        assert_eq!(status.health(20, 9200).behind_ms, Some(200));
        observe(&mut status, &contact, 9500, 90, (20, 60));
        assert_eq!(status.health(60, 9600).behind_ms, Some(500));
    }
}
