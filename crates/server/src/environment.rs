//! All that a node takes from outside: files, sockets, time and chance.

use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use odraz_client::{Network, TcpNetwork};
use odraz_disk::{Disk, OsDisk};
use odraz_wire::Uuid;
use parking_lot::Mutex;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use rustix::process::{Resource, getrlimit};
use tokio::time::Instant;

pub struct Environment {
    pub disk: Arc<dyn Disk>,
    pub network: Arc<dyn Network>,
    started: Instant,
    rng: Mutex<StdRng>,
}

impl Environment {
    pub fn real() -> Self {
        // Half of the descriptors are left for connections.
        let max_open_files = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX).min(1 << 20) / 2;
        Self {
            disk: Arc::new(OsDisk::new(max_open_files as usize)),
            network: Arc::new(TcpNetwork),
            started: Instant::now(),
            rng: Mutex::new(StdRng::from_os_rng()),
        }
    }

    /// Time since 1970, for what is stored or shown. It can jump.
    pub fn wall_ms(&self) -> i64 {
        SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as i64)
    }

    /// Time since the node started, for deadlines and ages.
    pub fn uptime_ms(&self) -> i64 {
        self.started.elapsed().as_millis() as i64
    }

    pub fn random(&self) -> u64 {
        self.rng.lock().random()
    }

    pub fn random_id(&self) -> Uuid {
        Uuid::from_random(self.rng.lock().random())
    }
}
