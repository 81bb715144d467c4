//! Copies the partitions that are far behind one source broker, over as many connections as the line takes.
//!
//! A fetcher lends them out, so that its session stays quick for those that have caught up. Only plain appends happen
//! here. On anything else the loan ends, and the fetcher goes on from the log's end and judges for itself.

mod calls;
mod loan;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use odraz_client::{ClientError, Connection};
use odraz_replica::{Concurrency, Cursor, ReadAhead};
use tokio::sync::{OwnedSemaphorePermit, mpsc};
use tokio::time::{Instant, sleep_until};
use tracing::debug;

use self::calls::{Fetched, MEMORY_PER_BYTE_ASKED};
pub(super) use self::loan::Loan;
use self::loan::{Borrowed, Piece};
use super::fetcher::Assignment;
use super::lookups::{self, LATEST};
use super::write::Write;
use crate::mirror::Source;
use crate::node::{Node, TaskGuard};
use crate::throttle::Rates;

/// How often revoked loans are dropped, and the source is asked for the ends of partitions that wait for their turn.
const REVIEW_INTERVAL: Duration = Duration::from_secs(1);
/// A busy partition may be lent again and again, and each new connection costs round trips.
const IDLE_CONNECTION_MS: i64 = 5000;
/// Their reply buffers are outside the node's bound. The next fetches find them, and need no fresh pages.
const IDLE_WITH_BUFFERS: usize = 2;
/// How long fetchers keep their partitions after no connection could be had.
const CLOSED_MS: i64 = 5000;

/// A fetcher's way to the backlog task of its broker.
#[derive(Clone)]
pub(super) struct Lender {
    loans: mpsc::UnboundedSender<Borrowed>,
    closed_until_ms: Arc<AtomicI64>,
}

impl Lender {
    /// `None` for a mirror that does without. A synchronous one must keep to the session that its source watches.
    pub fn start(node: &Arc<Node>, source: &Arc<Source>, broker: i32) -> Option<(Self, TaskGuard)> {
        let ceiling = source.settings.backlog_connections;
        if ceiling == 0 || source.settings.is_synchronous {
            return None;
        }
        let ((loans, offers), closed_until_ms) = (mpsc::unbounded_channel(), Arc::<AtomicI64>::default());
        let backlog = Backlog {
            node: node.clone(),
            source: source.clone(),
            broker,
            closed_until_ms: closed_until_ms.clone(),
            borrowed: BTreeMap::new(),
            turns: VecDeque::new(),
            idle: Vec::new(),
            concurrency: Concurrency::new(node.env.uptime_ms()),
            ceiling,
            calls: 0,
            last_start: Instant::now(),
            memory_held: Arc::new(()),
            is_awaiting_memory: false,
            is_asking_ends: false,
            last_number: 0,
            jobs: FuturesUnordered::new(),
        };
        Some((Self { loans, closed_until_ms }, node.tasks.spawn_vital("backlog", backlog.run(offers))))
    }

    pub fn is_open(&self, now_ms: i64) -> bool {
        now_ms >= self.closed_until_ms.load(Ordering::Relaxed)
    }

    /// No write of the partition may be on its way.
    pub fn lend(&self, assignment: Assignment, cursor: Cursor, plan: ReadAhead, now_ms: i64) -> Loan {
        let (loan, borrowed) = Loan::new(assignment, cursor, plan, now_ms);
        // If the task has gone, dropping `borrowed` ends the loan.
        let _ = self.loans.send(borrowed);
        loan
    }
}

/// The number of a loan.
type Key = u64;
type Call<T> = Result<(Connection, T), ClientError>;

enum Outcome {
    Memory(Key, OwnedSemaphorePermit),
    /// With the stretch's number.
    Stretch(Key, u64, Box<Call<Fetched>>, Memory),
    Written(Key, bool),
    Ends(Vec<Key>, Box<Call<Vec<Option<i64>>>>),
}

/// What a stretch holds from its request until it is written.
struct Memory {
    _room: OwnedSemaphorePermit,
    _counted: Arc<()>,
}

struct Backlog {
    node: Arc<Node>,
    source: Arc<Source>,
    broker: i32,
    closed_until_ms: Arc<AtomicI64>,
    borrowed: BTreeMap<Key, Borrowed>,
    /// The loans that have a stretch to fetch.
    turns: VecDeque<Key>,
    /// With when each was last used, the latest last.
    idle: Vec<(Connection, i64)>,
    concurrency: Concurrency,
    /// The most connections. It falls when the source refuses one.
    ceiling: usize,
    /// Stretches on their way.
    calls: usize,
    last_start: Instant,
    /// Its count of references is one more than the stretches that hold memory.
    memory_held: Arc<()>,
    is_awaiting_memory: bool,
    is_asking_ends: bool,
    last_number: u64,
    jobs: FuturesUnordered<BoxFuture<'static, Outcome>>,
}

impl Backlog {
    async fn run(mut self, mut offers: mpsc::UnboundedReceiver<Borrowed>) {
        let mut next_review = Instant::now();
        loop {
            self.ask_for_memory();
            let is_at_rest = self.borrowed.is_empty() && self.idle.is_empty();
            tokio::select! {
                biased;
                () = sleep_until(next_review), if !is_at_rest => {
                    self.review();
                    next_review = Instant::now() + REVIEW_INTERVAL;
                }
                offer = offers.recv() => {
                    let Some(borrowed) = offer else { return };
                    if is_at_rest && self.jobs.is_empty() {
                        self.concurrency = Concurrency::new(self.node.env.uptime_ms());
                        self.ceiling = self.source.settings.backlog_connections;
                    }
                    let key = self.new_number();
                    self.borrowed.insert(key, borrowed);
                    self.settle(key);
                }
                Some(outcome) = self.jobs.next() => self.take(outcome),
            }
        }
    }

    fn new_number(&mut self) -> u64 {
        self.last_number += 1;
        self.last_number
    }

    fn limit(&self) -> usize {
        self.concurrency.limit().min(self.ceiling)
    }

    /// Ends a loan that is over, or puts it in line if it has a stretch to fetch.
    fn settle(&mut self, key: Key) {
        let Some(borrowed) = self.borrowed.get_mut(&key) else { return };
        if borrowed.is_over() {
            self.borrowed.remove(&key);
        } else if borrowed.plan.has_next() && !std::mem::replace(&mut borrowed.is_in_line, true) {
            self.turns.push_back(key);
        }
    }

    fn give_up(&mut self, key: Key) {
        self.borrowed.remove(&key).inspect(Borrowed::disown_status);
    }

    /// One stretch asks at a time, so that a later one never holds the memory that an earlier one waits for.
    fn ask_for_memory(&mut self) {
        // What waits for an earlier stretch, or for the disk, is kept in proportion to what is on its way.
        let is_ahead = Arc::strong_count(&self.memory_held) > 2 * self.limit() + 1;
        if self.is_awaiting_memory || self.calls >= self.limit() || is_ahead {
            return;
        }
        let mut turns = std::iter::from_fn(|| self.turns.pop_front());
        let Some((key, borrowed)) = turns.find_map(|key| Some((key, self.borrowed.get(&key)?))) else {
            return;
        };
        let size_bytes = borrowed.plan.stretch_bytes().saturating_mul(MEMORY_PER_BYTE_ASKED);
        let granted = self.node.backlog_memory.take(size_bytes);
        let (now, spaced) = (Instant::now(), self.last_start + self.concurrency.spacing(self.ceiling));
        self.last_start = now.max(spaced);
        self.jobs.push(Box::pin(async move {
            if spaced > now {
                sleep_until(spaced).await;
            }
            Outcome::Memory(key, granted.await)
        }));
        self.is_awaiting_memory = true;
    }

    fn take(&mut self, outcome: Outcome) {
        match outcome {
            Outcome::Memory(key, room) => {
                self.is_awaiting_memory = false;
                self.fetch_next(key, room);
                self.settle(key);
            }
            Outcome::Stretch(key, number, call, memory) => {
                self.calls -= 1;
                match self.keep_connection(*call) {
                    Some(fetched) => self.take_stretch(key, number, fetched, memory),
                    None => self.give_up(key),
                }
            }
            Outcome::Written(key, true) => {
                self.borrowed.get_mut(&key).into_iter().for_each(|borrowed| borrowed.writes -= 1);
                self.settle(key);
            }
            Outcome::Written(key, false) => self.give_up(key),
            Outcome::Ends(keys, call) => {
                self.is_asking_ends = false;
                let now_ms = self.node.env.uptime_ms();
                for (key, end) in keys.into_iter().zip(self.keep_connection(*call).unwrap_or_default()) {
                    if !self.borrowed.get(&key).zip(end).is_some_and(|(it, end)| it.observe_end(end, now_ms))
                    {
                        self.give_up(key);
                    }
                }
            }
        }
    }

    fn fetch_next(&mut self, key: Key, room: OwnedSemaphorePermit) {
        // A rate that was set meanwhile is the fetchers' to keep.
        if Rates::is_any_set(&self.node, &self.source.name) {
            return self.borrowed.clear();
        }
        let number = self.new_number();
        let Some(borrowed) = self.borrowed.get_mut(&key) else { return };
        let Some(stretch) = borrowed.plan_next(number, room.num_permits() / MEMORY_PER_BYTE_ASKED) else {
            return;
        };
        let (assignment, is_whole) =
            (borrowed.assignment.clone(), stretch.size_bytes == borrowed.plan.stretch_bytes());
        let (connecting, ended) = (self.connection(), self.concurrency.ended());
        let memory = Memory { _room: room, _counted: self.memory_held.clone() };
        self.calls += 1;
        self.jobs.push(Box::pin(async move {
            let call = async { calls::fetch(connecting.await?, &assignment, stretch, is_whole, ended).await };
            Outcome::Stretch(key, number, Box::new(call.await), memory)
        }));
    }

    fn take_stretch(&mut self, key: Key, number: u64, fetched: Fetched, memory: Memory) {
        let (node, now_ms) = (&self.node, self.node.env.uptime_ms());
        self.concurrency.note(fetched.trip, now_ms);
        let account = node.throttles.account(&node.view().image, &self.source.name);
        account.received_bytes.fetch_add(fetched.size_bytes as u64, Ordering::Relaxed);
        let Some(borrowed) = self.borrowed.get_mut(&key) else { return };
        borrowed.receive(number, fetched, memory, now_ms);
        let Some(pieces) = borrowed.splice(node, &self.source, self.broker) else { return self.give_up(key) };
        for Piece { writes, memory } in pieces {
            let writer = node.clone();
            let written = node.workers.in_bulk(borrowed.assignment.replica.lane, move || {
                let is_written = writes.into_iter().all(|write| Write::run(write, &writer).is_none());
                drop(memory);
                Outcome::Written(key, is_written)
            });
            borrowed.writes += 1;
            self.jobs.push(written.boxed());
        }
        self.settle(key);
    }

    fn connection(&mut self) -> impl Future<Output = Result<Connection, ClientError>> + use<> {
        let (idle, source, broker) = (self.idle.pop(), self.source.clone(), self.broker);
        async move {
            match idle {
                Some((connection, _)) => Ok(connection),
                None => Box::pin(source.cluster.connect_broker(broker)).await,
            }
        }
    }

    /// The fetchers report a source that is in trouble. Here a failure only means fewer connections, or none.
    fn keep_connection<T>(&mut self, call: Call<T>) -> Option<T> {
        let now_ms = self.node.env.uptime_ms();
        match call {
            Ok((connection, answer)) => {
                self.idle
                    .extend((self.idle.len() + self.calls < self.ceiling).then_some((connection, now_ms)));
                if let Some((spare, _)) = self.idle.iter_mut().nth_back(IDLE_WITH_BUFFERS) {
                    spare.release_buffers();
                }
                return Some(answer);
            }
            Err(error) => debug!("mirror {}: a connection for its backlog failed: {error}", self.source.name),
        }
        match self.calls + self.idle.len() {
            0 => {
                self.closed_until_ms.store(now_ms + CLOSED_MS, Ordering::Relaxed);
                std::mem::take(&mut self.borrowed).values().for_each(Borrowed::disown_status);
            }
            open => self.ceiling = self.ceiling.min(open),
        }
        None
    }

    fn review(&mut self) {
        let now_ms = self.node.env.uptime_ms();
        self.idle.retain(|(_, used_ms)| now_ms - used_ms < IDLE_CONNECTION_MS);
        self.borrowed.retain(|_, borrowed| !borrowed.is_over());
        // One failure must not narrow a long catch-up for good.
        self.ceiling = (self.ceiling + 1).min(self.source.settings.backlog_connections);
        let unheard = self
            .borrowed
            .iter()
            .filter(|(_, it)| it.silence_ms(now_ms) >= REVIEW_INTERVAL.as_millis() as i64);
        let (keys, queries): (Vec<_>, Vec<_>) = unheard
            .map(|(key, it)| (*key, (it.assignment.remote.clone(), it.assignment.remote_epoch, LATEST)))
            .unzip();
        if keys.is_empty() || std::mem::replace(&mut self.is_asking_ends, true) {
            return;
        }
        let connecting = self.connection();
        let call = async move {
            let mut connection = connecting.await?;
            let ends = lookups::list_offsets(&mut connection, &queries).await?;
            Ok((connection, ends.into_iter().map(Result::ok).collect()))
        };
        self.jobs.push(call.map(|call| Outcome::Ends(keys, Box::new(call))).boxed());
    }
}
