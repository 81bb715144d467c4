//! The record of the run on this thread: its digest, its panics, and the log in simulated time.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Once;

use tokio::runtime::Runtime;
use tokio::task::Id;
use tokio::time::Instant;
use tracing::Level;
use tracing::subscriber::DefaultGuard;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::prelude::*;

use crate::network::Host;

#[derive(Default)]
struct Trace {
    started: Option<Instant>,
    digest: DefaultHasher,
    panics: Vec<String>,
    /// The node that each task works for.
    owners: HashMap<Id, Host>,
}

thread_local! {
    static TRACE: RefCell<Trace> = RefCell::default();
}

pub fn begin(shows_logs: bool) -> Option<DefaultGuard> {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let print = std::panic::take_hook();
        // The runtime swallows the panic of a task.
        std::panic::set_hook(Box::new(move |panic| {
            TRACE.with_borrow_mut(|trace| trace.panics.push(panic.to_string()));
            print(panic);
        }));
    });
    TRACE.take();
    let prefix: fn(&mut Writer<'_>) -> fmt::Result = |writer| {
        let owner = current_owner().unwrap_or("");
        write!(writer, "{:>8.3} {owner:2}", now_ms() as f64 / 1000.0)
    };
    let lines = tracing_subscriber::fmt::layer().with_ansi(false).with_target(false).with_timer(prefix);
    let ours =
        Targets::new().with_target("odraz", Level::DEBUG).with_target("odraz_server::net", Level::INFO);
    shows_logs
        .then(|| tracing::subscriber::set_default(tracing_subscriber::registry().with(lines).with(ours)))
}

/// The digest and the panics.
pub fn end() -> (u64, Vec<String>) {
    let trace = TRACE.take();
    (trace.digest.finish(), trace.panics)
}

#[cfg(tokio_unstable)]
pub fn runtime(seed: u64, shows_logs: bool) -> Runtime {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    // Tokio draws the order in which the receivers of a `watch` wake.
    builder
        .enable_time()
        .start_paused(true)
        .rng_seed(tokio::runtime::RngSeed::from_bytes(&seed.to_le_bytes()));
    if shows_logs {
        builder.on_task_spawn(|task| {
            let inherited = current_owner().map(|owner| (task.id(), owner));
            TRACE.with_borrow_mut(|trace| trace.owners.extend(inherited));
        });
    }
    builder.build().expect("a runtime without I/O needs nothing from the system")
}

#[cfg(not(tokio_unstable))]
pub fn runtime(_seed: u64, _shows_logs: bool) -> Runtime {
    panic!("this build cannot seed tokio, so no run would replay; use `cargo xtask sim`")
}

fn current_owner() -> Option<Host> {
    TRACE.with_borrow(|trace| trace.owners.get(&tokio::task::try_id()?).copied())
}

/// Puts the host's name on the log lines of this task, and of all that it spawns.
pub fn work_for(host: Host) {
    TRACE.with_borrow_mut(|trace| trace.owners.insert(tokio::task::id(), host));
}

/// Simulated time since the run began.
pub fn now_ms() -> u64 {
    TRACE.with_borrow_mut(|trace| trace.started.get_or_insert_with(Instant::now).elapsed().as_millis() as u64)
}

/// Adds to the digest.
pub fn note(event: impl Hash) {
    let event = (now_ms(), event);
    TRACE.with_borrow_mut(|trace| event.hash(&mut trace.digest));
}

/// Adds to the digest and to the log.
pub fn tell(event: impl AsRef<str>) {
    note(event.as_ref());
    tracing::info!("** {}", event.as_ref());
}
