//! All that a node takes from outside: files, sockets, time and chance. A simulation can supply each of them.

use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use odraz_client::{Network, TcpNetwork};
use odraz_disk::{Disk, OsDisk};
use odraz_wire::Uuid;
use parking_lot::Mutex;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use rustix::process::{Resource, getrlimit};
use tokio::time::Instant;

use crate::net::{Ports, TcpPorts};

pub struct Environment {
    pub(crate) disk: Arc<dyn Disk>,
    pub(crate) network: Arc<dyn Network>,
    pub(crate) ports: Arc<dyn Ports>,
    /// How many client connections leave descriptors for everything else.
    pub(crate) max_connections: usize,
    started: Instant,
    /// The wall clock at `started`, if it is to follow tokio's clock.
    simulated_start_ms: Option<i64>,
    rng: Mutex<StdRng>,
}

impl Environment {
    pub fn real() -> Self {
        // Half of the descriptors are left for connections.
        let max_open_files = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX).min(1 << 20) / 2;
        let own_connections = (max_open_files / 4).min(1024);
        Self {
            disk: Arc::new(OsDisk::new(max_open_files as usize)),
            network: Arc::new(TcpNetwork),
            ports: Arc::new(TcpPorts),
            max_connections: (max_open_files - own_connections) as usize,
            started: Instant::now(),
            simulated_start_ms: None,
            rng: Mutex::new(StdRng::from_os_rng()),
        }
    }

    /// A node in this environment starts no thread and reads no clock but tokio's. `seed` must differ at each start.
    pub fn simulated(
        disk: Arc<dyn Disk>,
        network: Arc<dyn Network>,
        ports: Arc<dyn Ports>,
        wall_ms: i64,
        seed: u64,
    ) -> Self {
        let rng = Mutex::new(StdRng::seed_from_u64(seed));
        Self {
            disk,
            network,
            ports,
            max_connections: usize::MAX,
            started: Instant::now(),
            simulated_start_ms: Some(wall_ms),
            rng,
        }
    }

    pub(crate) fn has_threads(&self) -> bool {
        self.simulated_start_ms.is_none()
    }

    /// Time since 1970, for what is stored or shown. It can jump.
    pub(crate) fn wall_ms(&self) -> i64 {
        match self.simulated_start_ms {
            Some(start_ms) => start_ms + self.uptime_ms(),
            None => SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as i64),
        }
    }

    /// Time since the node started, for deadlines and ages.
    pub(crate) fn uptime_ms(&self) -> i64 {
        self.started.elapsed().as_millis() as i64
    }

    /// Waits for the next multiple of `period` in the node's uptime. Periodic tasks that use this wake together, and
    /// at rest the wake-ups cost more than their work.
    pub(crate) async fn tick(&self, period: Duration) {
        let period_ms = period.as_millis().clamp(1, u32::MAX.into()) as u64;
        let due_ms = (self.uptime_ms() as u64 + 1).next_multiple_of(period_ms);
        tokio::time::sleep_until(self.started + Duration::from_millis(due_ms)).await;
    }

    /// A long `pause`, less what makes it end on a [`Self::tick`] of half a second, if that is little.
    pub(crate) fn shortened_to_tick(&self, pause: Duration) -> Duration {
        const TICK_MS: u128 = 500;
        let excess = Duration::from_millis(
            (self.started.elapsed().saturating_add(pause).as_millis() % TICK_MS) as u64,
        );
        if excess * 2 <= pause { pause - excess } else { pause }
    }

    pub(crate) fn random(&self) -> u64 {
        self.rng.lock().random()
    }

    pub(crate) fn random_id(&self) -> Uuid {
        Uuid::from_random(self.rng.lock().random())
    }
}
