//! Loopback ports that no other test, and no outgoing connection, will take.

use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpListener};
use std::ops::RangeInclusive;

use rand::seq::SliceRandom;

/// A port that is ours until this value is dropped, whether or not anything listens on it.
#[derive(Debug)]
pub struct Port {
    number: u16,
    _lock: File,
}

impl Port {
    /// Picks a free port outside the ephemeral range, and holds a file lock on its number.
    pub fn reserve() -> Port {
        let user = rustix::process::getuid().as_raw();
        let locks = std::env::temp_dir().join(format!("odraz-testkit-ports-{user}"));
        fs::create_dir_all(&locks).expect("cannot create the folder of port locks");
        let ephemeral = ephemeral_ports();
        let mut candidates: Vec<u16> =
            (12_000..=u16::MAX).filter(|number| !ephemeral.contains(number)).take(4_000).collect();
        candidates.shuffle(&mut rand::rng());
        let claim = |number: u16| {
            let lock = File::create(locks.join(number.to_string())).ok()?;
            lock.try_lock().ok()?;
            TcpListener::bind((Ipv4Addr::LOCALHOST, number)).ok()?;
            Some(Port { number, _lock: lock })
        };
        candidates.into_iter().find_map(claim).expect("no port outside net.ipv4.ip_local_port_range is free")
    }

    pub fn number(&self) -> u16 {
        self.number
    }

    /// `127.0.0.1:PORT`.
    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.number)
    }
}

fn ephemeral_ports() -> RangeInclusive<u16> {
    let text = fs::read_to_string("/proc/sys/net/ipv4/ip_local_port_range").unwrap_or_default();
    let mut bounds = text.split_whitespace().filter_map(|bound| bound.parse().ok());
    bounds.next().unwrap_or(32_768)..=bounds.next().unwrap_or(u16::MAX)
}
