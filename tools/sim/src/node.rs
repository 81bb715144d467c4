//! One machine: it starts its node, stops it as it is told, and starts it again.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use odraz_disk::MemoryDisk;
use odraz_server::{Environment, Server, StartError};
use odraz_wire::ErrorCode;
use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};

use crate::cluster::Site;
use crate::disk::Mortal;
use crate::life::Life;
use crate::trace;
use crate::world::World;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stop {
    Clean,
    /// The process dies, and the system keeps what it wrote.
    Kill,
    /// What was not synced may be lost.
    PowerCut,
    Wipe,
}

pub type Orders = mpsc::UnboundedReceiver<(Stop, Duration)>;

pub struct Machine {
    pub site: Site,
    pub broker: i32,
    pub disk: Mutex<MemoryDisk>,
    orders: mpsc::UnboundedSender<(Stop, Duration)>,
    open_orders: AtomicUsize,
    is_serving: AtomicBool,
}

impl Machine {
    pub fn new(site: Site, broker: i32) -> (Arc<Self>, Orders) {
        let (orders, received) = mpsc::unbounded_channel();
        let (disk, open_orders, is_serving) = Default::default();
        (Arc::new(Self { site, broker, disk, orders, open_orders, is_serving }), received)
    }

    /// A machine that is down does this after its next start.
    pub fn restart(&self, stop: Stop, down_for: Duration) {
        self.open_orders.fetch_add(1, Relaxed);
        self.orders.send((stop, down_for)).expect("a machine runs to the end");
    }

    /// Whether it serves, with every restart behind it.
    pub fn is_up(&self) -> bool {
        self.is_serving.load(Relaxed) && !self.has_orders()
    }

    pub fn has_orders(&self) -> bool {
        self.open_orders.load(Relaxed) > 0
    }

    pub async fn run(self: Arc<Self>, world: Arc<World>, mut orders: Orders) {
        trace::work_for(self.site.host(self.broker));
        loop {
            let life = Arc::new(Life::default());
            let order = self.live(&world, &life, &mut orders).await;
            life.end();
            self.is_serving.store(false, Relaxed);
            let (stop, down_for) = order.unwrap_or((Stop::Kill, Duration::from_secs(1)));
            trace::tell(format!("down for {down_for:?} after {stop:?}"));
            match stop {
                Stop::PowerCut => self.disk.lock().crash(world.dice.seed()),
                Stop::Wipe => *self.disk.lock() = MemoryDisk::new(),
                Stop::Clean | Stop::Kill => {}
            }
            sleep(down_for).await;
            self.open_orders.fetch_sub(usize::from(order.is_some()), Relaxed);
        }
    }

    /// Returns the order that ended this start, or `None` if the node ended by itself.
    async fn live(&self, world: &World, life: &Arc<Life>, orders: &mut Orders) -> Option<(Stop, Duration)> {
        let mut server = None;
        let mut serving = Box::pin(self.serve(world, life, &mut server));
        let (stop, down_for) = tokio::select! {
            biased;
            order = orders.recv() => order?,
            () = &mut serving => return None,
        };
        if stop != Stop::Clean {
            life.end_after(world.dice.within(0..12));
            let last_moments = async {
                tokio::select! {
                    biased;
                    () = life.ended() => {}
                    () = &mut serving => {}
                }
            };
            let _ = timeout(world.dice.millis(0..400), last_moments).await;
            life.end();
        }
        drop(serving);
        if let Some(server) = server.filter(|_| stop == Stop::Clean) {
            trace::tell("stopping");
            server.shutdown().await;
        }
        Some((stop, down_for))
    }

    async fn serve(&self, world: &World, life: &Arc<Life>, server: &mut Option<Server>) {
        let host = self.site.host(self.broker);
        trace::tell("starting");
        let disk = Arc::new(Mortal { inner: self.disk.lock().clone(), life: life.clone() });
        let plug = world.network.plug(host, life.clone());
        let env = Environment::simulated(disk, plug.clone(), plug, world.wall_ms(), world.dice.seed());
        let failure = match Server::start_in(env, self.site.settings(self.broker)).await {
            Ok(started) => {
                self.is_serving.store(true, Relaxed);
                server.insert(started).failure().await
            }
            // Under faults, the start before a wipe can stay unfenced for longer than a node waits.
            Err(StartError::Register(error)) if error.code == ErrorCode::DUPLICATE_BROKER_REGISTRATION => {
                return;
            }
            Err(error) => error.to_string(),
        };
        if !life.has_ended() {
            world.history.lock().node_failures.push(format!("{host} stopped by itself: {failure}"));
        }
    }
}
