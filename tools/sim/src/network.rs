//! Connections in memory. They keep their order as TCP does, so a lost message shows as a stall or as a cut.

use std::collections::BTreeMap;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use futures_util::future::{BoxFuture, try_join};
use odraz_client::Stream;
use odraz_server::{Port, Ports, Socket};
use odraz_settings::{Address, ClientSettings};
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, DuplexStream, duplex, split};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use crate::cluster::{CLIENT_HOST, CONSOLE_HOST};
use crate::dice::Dice;
use crate::life::Life;
use crate::trace;

pub type Host = &'static str;

const BUFFER_BYTES: usize = 1 << 20;

/// What may happen to each message.
#[derive(Clone, Copy, Debug, Default)]
pub struct Weather {
    pub extra_latency_ms: u64,
    pub stall_chance: f64,
    pub cut_chance: f64,
    pub replay_chance: f64,
}

#[derive(Clone, Debug)]
struct Listener {
    plug: Plug,
    backlog: mpsc::UnboundedSender<DuplexStream>,
}

#[derive(Debug)]
pub struct Network {
    dice: Dice,
    weather: Mutex<Weather>,
    listeners: Mutex<BTreeMap<Address, Listener>>,
    blocked_until: Mutex<BTreeMap<(Host, Host), Instant>>,
    hang_up_count: AtomicU64,
}

impl Network {
    pub fn new(dice: Dice) -> Arc<Self> {
        let (weather, listeners, blocked_until, hang_up_count) = Default::default();
        Arc::new(Self { dice, weather, listeners, blocked_until, hang_up_count })
    }

    pub fn plug(self: &Arc<Self>, host: Host, life: Arc<Life>) -> Arc<Plug> {
        Arc::new(Plug { network: self.clone(), host, life })
    }

    pub fn set_weather(&self, weather: Weather) {
        *self.weather.lock() = weather;
    }

    /// Holds back what goes in this one direction.
    pub fn block(&self, from: Host, to: Host, length: Duration) {
        let until = Instant::now() + length;
        self.blocked_until.lock().entry((from, to)).and_modify(|old| *old = until.max(*old)).or_insert(until);
    }

    /// When the last of the blocks so far ends.
    pub fn open_from(&self) -> Instant {
        self.blocked_until.lock().values().copied().fold(Instant::now(), Instant::max)
    }

    /// Loses all that is on its way to or from the applications.
    pub fn hang_up(&self) {
        self.hang_up_count.fetch_add(1, Relaxed);
    }

    /// Gives a test of whether a message that leaves now has been lost to [`Self::hang_up`].
    fn watch_line(self: &Arc<Self>, from: Host, to: Host) -> impl Fn() -> bool + use<> {
        let (network, count) = (self.clone(), self.hang_up_count.load(Relaxed));
        move || [from, to].contains(&CLIENT_HOST) && network.hang_up_count.load(Relaxed) != count
    }

    /// Listeners and the network hold each other.
    pub fn close(&self) {
        self.listeners.lock().clear();
    }

    async fn travel(&self, from: Host, to: Host) {
        let weather = *self.weather.lock();
        let stalls = self.dice.chance(weather.stall_chance);
        self.dice.pause(if stalls { 200..5000 } else { 1..4 + weather.extra_latency_ms }).await;
        let blocked_until = || self.blocked_until.lock().get(&(from, to)).copied();
        while let Some(until) = blocked_until().filter(|until| *until > Instant::now()) {
            sleep_until(until).await;
        }
    }

    /// The server's side, and the end of the connection that leads to it.
    fn dial(&self, address: &Address) -> io::Result<(Plug, DuplexStream)> {
        let listener = self.listeners.lock().get(address).cloned();
        let (near, far) = duplex(BUFFER_BYTES);
        match listener {
            Some(Listener { plug, backlog }) if !plug.life.has_ended() && backlog.send(far).is_ok() => {
                Ok((plug, near))
            }
            _ => Err(io::ErrorKind::ConnectionRefused.into()),
        }
    }

    /// Delivers a request once more, late, to whichever start of the node listens by then.
    async fn replay(
        self: Arc<Self>,
        from: Host,
        to: Host,
        address: Address,
        frame: Vec<u8>,
    ) -> io::Result<()> {
        let is_lost = self.watch_line(from, to);
        self.dice.pause(0..6000).await;
        self.travel(from, to).await;
        if is_lost() {
            return Ok(());
        }
        let (_, mut stream) = self.dial(&address)?;
        trace::note(("replay", to, &frame));
        stream.write_all(&frame).await?;
        timeout(Duration::from_secs(5), read_frame(&mut stream)).await?.map(drop)
    }

    /// Carries one direction of a connection. An error cuts both.
    async fn carry(
        self: &Arc<Self>,
        (from, mut reader): (Host, impl AsyncRead + Unpin),
        (to, mut writer): (Host, impl AsyncWrite + Unpin),
        replay_address: Option<&Address>,
    ) -> io::Result<()> {
        while let Ok(frame) = read_frame(&mut reader).await {
            let is_spared = [from, to].contains(&CONSOLE_HOST);
            let weather = if is_spared { Weather::default() } else { *self.weather.lock() };
            let is_lost = self.watch_line(from, to);
            if let Some(address) = replay_address.filter(|_| self.dice.chance(weather.replay_chance)) {
                tokio::spawn(self.clone().replay(from, to, address.clone(), frame.clone()));
            }
            self.travel(from, to).await;
            if self.dice.chance(weather.cut_chance) || is_lost() {
                return Err(io::ErrorKind::ConnectionReset.into());
            }
            trace::note((from, to, &frame));
            writer.write_all(&frame).await?;
        }
        self.travel(from, to).await;
        writer.shutdown().await
    }
}

/// With its size in front.
async fn read_frame(reader: &mut (impl AsyncRead + Unpin)) -> io::Result<Vec<u8>> {
    let size = reader.read_u32().await?;
    let mut frame = vec![0; 4 + size as usize];
    frame[..4].copy_from_slice(&size.to_be_bytes());
    reader.read_exact(&mut frame[4..]).await?;
    Ok(frame)
}

async fn relay(
    client: Plug,
    client_end: DuplexStream,
    server: Plug,
    server_end: DuplexStream,
    address: Address,
) {
    let ((mut requests, mut to_client), (mut replies, mut to_server)) =
        (split(client_end), split(server_end));
    let network = &client.network;
    let both_ways = try_join(
        network.carry((client.host, &mut requests), (server.host, &mut to_server), Some(&address)),
        network.carry((server.host, &mut replies), (client.host, &mut to_client), None),
    );
    tokio::select! {
        biased;
        () = client.life.ended() => {}
        () = server.life.ended() => {}
        _ = both_ways => return,
    }
    // A killed process resets its connections, and a machine without power says nothing.
    sleep(Duration::from_millis(network.dice.pick(&[1, 1, 4000]))).await;
}

/// The network as one start of one host has it.
#[derive(Clone, Debug)]
pub struct Plug {
    network: Arc<Network>,
    host: Host,
    life: Arc<Life>,
}

impl odraz_client::Network for Plug {
    fn connect<'a>(
        &'a self,
        address: &'a Address,
        _: &'a ClientSettings,
    ) -> BoxFuture<'a, io::Result<Box<dyn Stream>>> {
        Box::pin(async move {
            let known = self.network.listeners.lock().get(address).map(|listener| listener.plug.host);
            let host = known.unwrap_or_default();
            self.network.travel(self.host, host).await;
            self.network.travel(host, self.host).await;
            if self.life.has_ended() {
                return std::future::pending().await;
            }
            let (server, server_end) = self.network.dial(address)?;
            let (stream, client_end) = duplex(BUFFER_BYTES);
            tokio::spawn(relay(self.clone(), client_end, server, server_end, address.clone()));
            Ok(Box::new(stream) as Box<dyn Stream>)
        })
    }
}

impl Ports for Plug {
    fn listen<'a>(&'a self, address: &'a Address) -> BoxFuture<'a, io::Result<Box<dyn Port>>> {
        let (backlog, arrivals) = mpsc::unbounded_channel();
        self.network.listeners.lock().insert(address.clone(), Listener { plug: self.clone(), backlog });
        Box::pin(async move { Ok(Box::new(OpenPort { number: address.port, arrivals }) as Box<dyn Port>) })
    }
}

struct OpenPort {
    number: u16,
    arrivals: mpsc::UnboundedReceiver<DuplexStream>,
}

impl Port for OpenPort {
    fn number(&self) -> io::Result<u16> {
        Ok(self.number)
    }

    fn accept(&mut self) -> BoxFuture<'_, io::Result<(Socket, SocketAddr)>> {
        Box::pin(async {
            let stream = self.arrivals.recv().await.ok_or(io::ErrorKind::NotConnected)?;
            Ok((Socket::Other(Box::new(stream)), SocketAddr::from(([127, 0, 0, 1], 0))))
        })
    }
}
