//! Calls into a client program, from any number of threads at once.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::process::{ChildStdin, ChildStdout, Command};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{ClientError, ClientKind, ClientResult};
use crate::{DEADLINE, Process, temp_dir};

/// Longer than the clients' own timeouts, whose errors say more.
const CALL_LIMIT: Duration = DEADLINE.saturating_add(Duration::from_secs(30));
const CLOSE_LIMIT: Duration = Duration::from_secs(3);

/// Who waits for which reply; `None` once the program has ended.
type Callers = Mutex<Option<BTreeMap<u64, mpsc::Sender<Reply>>>>;

#[derive(Deserialize)]
struct Reply {
    id: u64,
    #[serde(default)]
    result: Value,
    error: Option<String>,
}

pub(super) struct Channel {
    pub kind: ClientKind,
    pub process: Process,
    stdin: Mutex<ChildStdin>,
    callers: Arc<Callers>,
    next_id: AtomicU64,
    _dir: TempDir,
}

impl Channel {
    pub fn start(kind: ClientKind, mut command: Command) -> Channel {
        let dir = temp_dir("client");
        let log = dir.path().join(format!("{kind:?}.log"));
        let (process, stdin, stdout) = Process::spawn_piped(&mut command, &log);
        let callers = Arc::new(Mutex::new(Some(BTreeMap::new())));
        let waiting = Arc::clone(&callers);
        std::thread::spawn(move || deliver_replies(stdout, &waiting));
        Channel { kind, process, stdin: Mutex::new(stdin), callers, next_id: AtomicU64::new(1), _dir: dir }
    }

    fn call(&self, handle: u64, op: &str, args: impl Serialize, limit: Duration) -> ClientResult<Value> {
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        let (sender, receiver) = mpsc::channel();
        self.callers.lock().as_mut().map(move |callers| callers.insert(id, sender));
        let line = format!("{}\n", json!({"id": id, "handle": handle, "op": op, "args": args}));
        // A program that has ended shows below, as a closed channel.
        let _ = self.stdin.lock().write_all(line.as_bytes());
        let cause = match receiver.recv_timeout(limit) {
            Ok(Reply { error: None, result, .. }) => return Ok(result),
            Ok(Reply { error: Some(error), .. }) => error,
            Err(mpsc::RecvTimeoutError::Timeout) => format!("no answer in {limit:?}"),
            Err(mpsc::RecvTimeoutError::Disconnected) => "the client program has ended".to_owned(),
        };
        Err(ClientError(format!("{:?} {op}: {cause}", self.kind)))
    }
}

fn deliver_replies(stdout: ChildStdout, callers: &Callers) {
    for line in BufReader::new(stdout).lines().map_while(Result::ok) {
        let Ok(reply) = serde_json::from_str::<Reply>(&line) else {
            eprintln!("a client program printed: {line}");
            continue;
        };
        if let Some(caller) = callers.lock().as_mut().and_then(|callers| callers.remove(&reply.id)) {
            let _ = caller.send(reply);
        }
    }
    callers.lock().take();
}

/// One producer, consumer or admin inside a program. It is closed when this value is dropped.
pub(super) struct Handle {
    channel: Arc<Channel>,
    id: u64,
}

impl Handle {
    /// Later properties win over earlier ones.
    pub fn open(channel: &Arc<Channel>, role: &str, properties: &[&[(&str, &str)]]) -> ClientResult<Handle> {
        let id = channel.next_id.fetch_add(1, Ordering::Relaxed);
        let properties: BTreeMap<_, _> = properties.concat().into_iter().collect();
        channel.call(id, "open", json!({"role": role, "properties": properties}), CALL_LIMIT)?;
        Ok(Handle { channel: Arc::clone(channel), id })
    }

    pub fn call<T: DeserializeOwned>(&self, op: &str, args: impl Serialize) -> ClientResult<T> {
        let result = self.channel.call(self.id, op, args, CALL_LIMIT)?;
        Ok(serde_json::from_value(result)
            .unwrap_or_else(|error| panic!("a malformed reply to {op}: {error}")))
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        if std::thread::panicking() && Arc::strong_count(&self.channel) > 1 {
            self.channel.process.print_log_tail();
        }
        // Closing can take long when the cluster is gone, and then goes on without us.
        let _ = self.channel.call(self.id, "close", (), CLOSE_LIMIT);
    }
}
