//! Work that goes on while a test does other things.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};

/// A thread that repeats a step until it is stopped or dropped.
pub struct Worker<T> {
    state: Arc<Mutex<T>>,
    stopping: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl<T: Default + Send + 'static> Worker<T> {
    /// Rests for `pause` after each step.
    pub fn start(pause: Duration, mut step: impl FnMut(&Mutex<T>) + Send + 'static) -> Worker<T> {
        let mut worker = Worker { state: Arc::default(), stopping: Arc::default(), thread: None };
        let (state, stopping) = (Arc::clone(&worker.state), Arc::clone(&worker.stopping));
        worker.thread = Some(thread::spawn(move || {
            while !stopping.load(Ordering::Relaxed) {
                step(&state);
                thread::sleep(pause);
            }
        }));
        worker
    }

    /// What the steps have noted so far.
    pub fn state(&self) -> MutexGuard<'_, T> {
        self.state.lock()
    }

    /// Waits for the end of the step that runs. Dropping does not wait.
    pub fn stop(mut self) -> T {
        self.stopping.store(true, Ordering::Relaxed);
        self.thread.take().expect("only this takes the thread").join().expect("a background client panicked");
        std::mem::take(&mut self.state.lock())
    }
}

impl<T> Drop for Worker<T> {
    fn drop(&mut self) {
        self.stopping.store(true, Ordering::Relaxed);
    }
}
