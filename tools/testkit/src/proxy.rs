//! A loopback TCP proxy that stands for a network link.

mod aim;
mod delay_line;

use std::collections::{BTreeMap, BTreeSet};
use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

pub use self::aim::{Aim, Mishap};
use self::aim::{Strike, Tap};
use self::delay_line::DelayLine;
use crate::Port;

const POLL_PAUSE: Duration = Duration::from_millis(10);
const READ_BYTES: usize = 64 << 10;

/// Forwards connections to a target, until it is told to misbehave.
pub struct Proxy {
    port: Port,
    link: Arc<Link>,
    acceptor: Option<JoinHandle<()>>,
}

#[derive(Default)]
struct Link {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    target: String,
    cut: bool,
    holds_requests: bool,
    holds_replies: bool,
    held_callers: BTreeSet<String>,
    /// The client ID of each connection's first request.
    callers: BTreeMap<u64, String>,
    /// The start of the client IDs whose bytes are delayed, and by how much each way.
    delay: Option<(String, Duration)>,
    capacity: Option<Capacity>,
    aim: Option<Aim>,
    /// When the replies that are on their way will all have left.
    busy_until: Option<Instant>,
    ended: bool,
    reply_bytes: u64,
    accepted: u64,
    half_closed: BTreeSet<u64>,
    connections: BTreeMap<u64, [Arc<TcpStream>; 2]>,
}

/// What a delayed link carries from targets to clients.
#[derive(Clone, Copy)]
struct Capacity {
    window_bytes: usize,
    bytes_per_second: u64,
}

#[derive(Clone, Copy, PartialEq)]
enum Direction {
    Requests,
    Replies,
}

impl Proxy {
    /// Starts to forward to `target`, a `HOST:PORT`.
    pub fn start(target: &str) -> Proxy {
        let mut proxy = Proxy { port: Port::reserve(), link: Arc::default(), acceptor: None };
        proxy.link.state.lock().target = target.to_owned();
        let (link, listener) = (Arc::clone(&proxy.link), listen(&proxy.address()));
        proxy.acceptor = Some(thread::spawn(move || link.accept(&listener)));
        proxy
    }

    /// Refuses new connections, as the port of a dead process does. Some clients give up on one that is accepted
    /// and then closed.
    pub fn stop_listening(&mut self) {
        let Some(acceptor) = self.acceptor.take() else { return };
        self.link.change(|state| state.ended = true);
        // One last connection wakes the acceptor.
        while !acceptor.is_finished() {
            let _ = TcpStream::connect(self.address());
            thread::sleep(POLL_PAUSE);
        }
    }

    /// Ends [`Proxy::stop_listening`] as soon as the target listens.
    pub fn listen_with_target(&mut self) {
        self.stop_listening();
        self.link.change(|state| state.ended = false);
        let (link, address) = (Arc::clone(&self.link), self.address());
        self.acceptor = Some(thread::spawn(move || {
            while !link.state.lock().ended {
                let target = link.state.lock().target.clone();
                if TcpStream::connect(target).is_ok() {
                    return link.accept(&listen(&address));
                }
                thread::sleep(POLL_PAUSE);
            }
        }));
    }

    /// The `HOST:PORT` that clients connect to.
    pub fn address(&self) -> String {
        self.port.address()
    }

    /// Closes every connection, and each new one at once, until [`Proxy::heal`].
    pub fn cut(&self) {
        self.link.change(|state| {
            state.cut = true;
            state.close_all();
        });
    }

    /// Keeps connections open but passes nothing on, until [`Proxy::heal`]. No byte is lost.
    pub fn hold(&self) {
        self.link.change(|state| (state.holds_requests, state.holds_replies) = (true, true));
    }

    /// Like [`Proxy::hold`], but requests still arrive.
    pub fn hold_replies(&self) {
        self.link.change(|state| (state.holds_requests, state.holds_replies) = (false, true));
    }

    /// Like [`Proxy::hold`], but only for connections with one of these Kafka client IDs, and until the next call.
    pub fn hold_callers(&self, client_ids: BTreeSet<String>) {
        self.link.change(|state| state.held_callers = client_ids);
    }

    /// Lengthens the round trip of the connections whose Kafka client ID starts like this. Their bandwidth stays.
    pub fn delay_callers(&self, client_id_prefix: &str, round_trip: Duration) {
        self.link.change(|state| state.delay = Some((client_id_prefix.to_owned(), round_trip / 2)));
    }

    /// Stands for a long line. As in TCP, a connection has at most a window of reply bytes on their way or
    /// unacknowledged. All connections share the bandwidth, through one queue that drops nothing.
    pub fn lengthen(&self, round_trip: Duration, window_bytes: usize, bytes_per_second: u64) {
        self.delay_callers("", round_trip);
        self.link.change(|state| state.capacity = Some(Capacity { window_bytes, bytes_per_second }));
    }

    /// Lets the next call that fits suffer a mishap. Of the proxies that share an aim, only one strikes.
    pub fn aim(&self, aim: &Aim) {
        self.link.change(|state| state.aim = Some(aim.clone()));
    }

    /// Ends a cut or a hold.
    pub fn heal(&self) {
        self.link
            .change(|state| (state.cut, state.holds_requests, state.holds_replies) = (false, false, false));
    }

    /// Closes every connection, and sends new ones to `target`.
    pub fn retarget(&self, target: &str) {
        self.link.change(|state| {
            state.target = target.to_owned();
            state.close_all();
        });
    }

    /// How many connections clients have opened so far, also during a cut.
    pub fn accepted_connections(&self) -> u64 {
        self.link.state.lock().accepted
    }

    /// How much has been passed from targets to clients so far.
    pub fn reply_bytes(&self) -> u64 {
        self.link.state.lock().reply_bytes
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.stop_listening();
        self.link.change(State::close_all);
    }
}

fn listen(address: &str) -> TcpListener {
    // A child that is being spawned may still hold the socket that was last on the port.
    crate::wait_until("the proxy's port", || TcpListener::bind(address).ok())
}

impl State {
    fn close_all(&mut self) {
        for socket in std::mem::take(&mut self.connections).into_values().flatten() {
            let _ = socket.shutdown(Shutdown::Both);
        }
    }

    fn delay_of(&self, id: u64) -> Option<Duration> {
        let (prefix, delay) = self.delay.as_ref()?;
        self.callers.get(&id)?.starts_with(prefix).then_some(*delay)
    }

    /// When the last of these bytes enters the line.
    fn departure(&mut self, direction: Direction, size_bytes: usize) -> Instant {
        let now = Instant::now();
        let Some(capacity) = self.capacity.filter(|_| direction == Direction::Replies) else { return now };
        let sending = Duration::from_secs_f64(size_bytes as f64 / capacity.bytes_per_second as f64);
        *self.busy_until.insert(self.busy_until.map_or(now, |until| until.max(now)) + sending)
    }

    fn holds(&self, id: u64, direction: Direction) -> bool {
        if self.callers.get(&id).is_some_and(|caller| self.held_callers.contains(caller)) {
            return true;
        }
        match direction {
            Direction::Requests => self.holds_requests,
            Direction::Replies => self.holds_replies,
        }
    }
}

/// It follows a request's size, API key, version and correlation ID.
fn client_id(request: &[u8]) -> Option<String> {
    let (length, rest) = request.get(12..)?.split_first_chunk()?;
    String::from_utf8(rest.get(..usize::from(u16::from_be_bytes(*length)))?.to_vec()).ok()
}

impl Link {
    fn change(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.state.lock());
        self.changed.notify_all();
    }

    fn accept(self: &Arc<Self>, listener: &TcpListener) {
        for client in listener.incoming().flatten() {
            let mut state = self.state.lock();
            if state.ended {
                return;
            }
            state.accepted += 1;
            if state.cut {
                continue;
            }
            let Ok(server) = TcpStream::connect(&state.target) else { continue };
            let (id, client, server) = (state.accepted, Arc::new(client), Arc::new(server));
            let [requests, replies] = Tap::pair();
            for (from, to, tap) in [(&client, &server, requests), (&server, &client, replies)] {
                let (link, from, to) = (Arc::clone(self), Arc::clone(from), Arc::clone(to));
                thread::spawn(move || link.pump(id, &from, &to, tap));
            }
            state.connections.insert(id, [client, server]);
        }
    }

    fn pump(&self, id: u64, mut from: &TcpStream, to: &Arc<TcpStream>, mut tap: Tap) {
        let _ = to.set_nodelay(true);
        let (mut buffer, mut line, direction) = (vec![0; READ_BYTES], None, tap.direction);
        loop {
            let count = from.read(&mut buffer).unwrap_or(0);
            let mut state = self.state.lock();
            if direction == Direction::Requests {
                state.callers.entry(id).or_insert_with(|| client_id(&buffer[..count]).unwrap_or_default());
            }
            self.changed.wait_while(&mut state, |state| {
                state.holds(id, direction) && state.connections.contains_key(&id)
            });
            let strike = tap.inspect(&buffer[..count], state.aim.as_ref());
            let lost_from = strike.as_ref().and_then(Strike::lost_from);
            let count = lost_from.unwrap_or(count);
            if direction == Direction::Replies {
                state.reply_bytes += count as u64;
            }
            let (delay, bytes) = (state.delay_of(id), &buffer[..count]);
            let capacity = state.capacity.filter(|_| direction == Direction::Replies);
            let departure = state.departure(direction, count);
            drop(state);
            strike.iter().for_each(|strike| strike.begin(from));
            if delay.is_some() {
                line.get_or_insert_with(|| DelayLine::start(Arc::clone(to)));
            }
            let is_passed = match &mut line {
                _ if count == 0 => false,
                Some(line) => {
                    let room_bytes = capacity.map(|it| it.window_bytes.saturating_sub(READ_BYTES));
                    line.pass(bytes, departure, delay.unwrap_or_default(), room_bytes)
                }
                None => (&**to).write_all(bytes).is_ok(),
            };
            strike.into_iter().for_each(Strike::end);
            if !is_passed || lost_from.is_some() {
                break;
            }
        }
        line.into_iter().for_each(DelayLine::drain);
        let _ = to.shutdown(Shutdown::Write);
        // A connection is forgotten when its second direction ends.
        self.change(|state| {
            if !state.half_closed.insert(id) {
                state.half_closed.remove(&id);
                state.connections.remove(&id);
                state.callers.remove(&id);
            }
        });
    }
}
