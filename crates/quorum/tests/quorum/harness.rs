use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use odraz_disk::MemoryDisk;
use odraz_quorum::{
    Blocking, BoxFuture, Peer, Proposed, Quorum, QuorumConfig, QuorumError, StateMachine, Transport,
};
use parking_lot::Mutex;
use tokio::time::{sleep, timeout};

/// Keeps every command, and fails on `poison`.
#[derive(Default)]
pub struct Lines(Mutex<Vec<String>>);

impl Lines {
    pub fn all(&self) -> Vec<String> {
        self.0.lock().clone()
    }

    pub fn version(&self) -> u64 {
        self.0.lock().len() as u64
    }
}

impl StateMachine for Lines {
    fn apply(&self, version: u64, command: &[u8]) -> Result<(), String> {
        if command == b"poison" {
            return Err("poisoned".into());
        }
        self.0.lock().push(String::from_utf8(command.to_vec()).unwrap());
        assert_eq!(version, self.version());
        Ok(())
    }

    fn snapshot(&self) -> Vec<u8> {
        self.0.lock().join("\n").into()
    }

    fn restore(&self, version: u64, snapshot: &[u8]) -> Result<(), String> {
        *self.0.lock() = str::from_utf8(snapshot).unwrap().lines().map(String::from).collect();
        assert_eq!(version, self.version());
        Ok(())
    }
}

#[derive(Default)]
pub struct Wires {
    listening: BTreeMap<String, Quorum>,
    /// Nodes whose messages vanish in both directions.
    pub cut_off: BTreeSet<i32>,
    /// The next message with these bytes arrives, but its answer is lost.
    pub lose_answer_to: Option<&'static [u8]>,
}

struct Socket {
    from: i32,
    wires: Arc<Mutex<Wires>>,
}

impl Transport for Socket {
    fn call(&self, peer: &Peer, message: Bytes) -> BoxFuture<'static, io::Result<Bytes>> {
        let mut wires = self.wires.lock();
        if wires.cut_off.contains(&self.from) || wires.cut_off.contains(&peer.id) {
            return Box::pin(std::future::pending());
        }
        let is_marked = |mark: &mut &[u8]| message.windows(mark.len()).any(|window| window == *mark);
        let loses_answer = wires.lose_answer_to.take_if(is_marked).is_some();
        let target = wires.listening.get(&peer.address).cloned();
        Box::pin(async move {
            sleep(Duration::from_millis(1)).await;
            let target = target.ok_or(io::ErrorKind::ConnectionRefused)?;
            let answer = target.handle(message).await.map_err(io::Error::other)?;
            if loses_answer { Err(io::ErrorKind::ConnectionReset.into()) } else { Ok(answer) }
        })
    }
}

#[derive(Clone)]
pub struct Running {
    pub quorum: Quorum,
    pub lines: Arc<Lines>,
    address: String,
}

impl Running {
    pub async fn try_add(&self, line: &str) -> Result<Proposed, QuorumError> {
        self.quorum.propose(self.lines.version(), line.to_owned().into()).await
    }

    pub async fn add(&self, line: &str) {
        while self.try_add(line).await.unwrap() == Proposed::Stale {}
    }

    pub async fn add_many(&self, count: usize) {
        for number in 0..count {
            self.add(&format!("line {number}")).await;
        }
    }

    /// The IDs of the voters and of the observers.
    pub fn roles(&self) -> (Vec<i32>, Vec<i32>) {
        let status = self.quorum.status();
        let [voters, observers] = [status.voters, status.observers]
            .map(|members| members.iter().map(|member| member.peer.id).collect());
        (voters, observers)
    }
}

pub struct Cluster {
    pub voters: Vec<Peer>,
    pub seed: u64,
    pub wires: Arc<Mutex<Wires>>,
    pub disks: BTreeMap<i32, Arc<MemoryDisk>>,
    pub nodes: BTreeMap<i32, Running>,
}

pub fn peer(id: i32) -> Peer {
    Peer { id, address: format!("host-{id}") }
}

pub async fn until(what: &str, done: impl Fn() -> bool) {
    let wait = async {
        while !done() {
            sleep(Duration::from_millis(20)).await;
        }
    };
    timeout(Duration::from_secs(60), wait).await.unwrap_or_else(|_| panic!("never happened: {what}"));
}

impl Cluster {
    pub fn new(voters: Vec<Peer>, seed: u64) -> Self {
        Self { voters, seed, wires: Arc::default(), disks: BTreeMap::new(), nodes: BTreeMap::new() }
    }

    pub fn listing(ids: &[i32]) -> Self {
        Self::new(ids.iter().copied().map(peer).collect(), 0)
    }

    pub async fn of_three(seed: u64) -> Self {
        let mut cluster = Self::new([1, 2, 3].map(peer).into(), seed);
        for id in [3, 1, 2] {
            cluster.start(id).await;
        }
        cluster.settle().await;
        cluster
    }

    pub fn disk(&mut self, id: i32) -> Arc<MemoryDisk> {
        self.disks.entry(id).or_insert_with(|| Arc::new(MemoryDisk::new())).clone()
    }

    pub fn config(&mut self, node: Peer) -> QuorumConfig {
        self.seed += 1;
        let socket = Arc::new(Socket { from: node.id, wires: self.wires.clone() });
        let disk = self.disk(node.id);
        let config = QuorumConfig::new(node, self.voters.clone(), "/quorum".into(), disk, socket, self.seed);
        QuorumConfig { blocking: Blocking::Inline, entries_per_snapshot: 8, ..config }
    }

    pub async fn launch(&self, config: QuorumConfig) -> Result<Running, QuorumError> {
        let (lines, address) = (Arc::new(Lines::default()), config.node.address.clone());
        let quorum = Quorum::start(config, lines.clone()).await?;
        self.wires.lock().listening.insert(address.clone(), quorum.clone());
        Ok(Running { quorum, lines, address })
    }

    pub async fn try_start(&mut self, node: Peer) -> Result<Running, QuorumError> {
        let config = self.config(node.clone());
        let running = self.launch(config).await?;
        self.nodes.insert(node.id, running.clone());
        Ok(running)
    }

    pub async fn start(&mut self, id: i32) -> Running {
        self.try_start(peer(id)).await.unwrap()
    }

    /// Cuts the node's power.
    pub async fn crash(&mut self, id: i32) {
        self.disk(id).stop_after(0);
        if let Some(running) = self.nodes.remove(&id) {
            self.wires.lock().listening.remove(&running.address);
            running.quorum.shutdown().await;
        }
        self.disk(id).crash(self.seed);
    }

    pub async fn wipe(&mut self, id: i32) {
        self.crash(id).await;
        self.disks.remove(&id);
    }

    /// Waits until all running nodes follow one of them and hold the same commands. Returns the leader.
    pub async fn settle(&self) -> i32 {
        let agreed = || {
            let view = |node: &Running| (*node.quorum.watch_leader().borrow(), node.lines.all());
            let views: BTreeSet<_> = self.nodes.values().map(view).collect();
            views.first()?.0.filter(|leader| views.len() == 1 && self.nodes.contains_key(leader))
        };
        until("agreement", || agreed().is_some()).await;
        agreed().unwrap()
    }
}

/// Nodes hold the wires and the wires hold the nodes, so they would run on for ever.
impl Drop for Cluster {
    fn drop(&mut self) {
        let listening = std::mem::take(&mut self.wires.lock().listening);
        drop(listening);
    }
}
