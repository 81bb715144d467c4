//! The applications of one era: producers and consumers of each client library, each on a thread.

mod consumers;
mod producers;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use odraz_testkit::{Client, ClientError, ClientKind};
use parking_lot::Mutex;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::history::History;

/// What all of an era's applications share.
#[derive(Clone)]
pub struct Setting {
    pub topic: String,
    pub era: usize,
    pub bootstrap: String,
    pub history: Arc<Mutex<History>>,
    pub is_guarded: Arc<AtomicBool>,
}

/// An application, as its thread and the act both see it.
pub struct Application {
    pub name: String,
    /// Of a producer: the rounds in which all went well.
    pub successes: AtomicU64,
    pub last_error: Mutex<Option<ClientError>>,
    is_stopping: AtomicBool,
}

impl Application {
    /// Leaves the processors to the servers, and says whether to go on.
    fn rest(&self, dice: &mut StdRng) -> bool {
        thread::sleep(Duration::from_millis(dice.random_range(50..300)));
        !self.is_stopping.load(Ordering::Relaxed)
    }

    fn note<T>(&self, outcome: Result<T, ClientError>) -> Option<T> {
        outcome.map_err(|error| self.last_error.lock().replace(error)).ok()
    }
}

#[derive(Default)]
pub struct Crew(Vec<(Arc<Application>, JoinHandle<()>)>);

impl Crew {
    fn spawn(
        &mut self,
        name: String,
        dice: &mut StdRng,
        work: impl FnOnce(&Application, StdRng) + Send + 'static,
    ) {
        let application = Arc::new(Application {
            name,
            successes: 0.into(),
            last_error: None.into(),
            is_stopping: false.into(),
        });
        let (own, dice) = (application.clone(), StdRng::from_rng(dice));
        self.0.push((application, thread::spawn(move || work(&own, dice))));
    }

    pub fn applications(&self) -> impl Iterator<Item = &Application> {
        self.0.iter().map(|(application, _)| &**application)
    }

    /// Waits for the calls that are under way, and for the history to have their outcomes.
    pub fn stop(&mut self) {
        self.applications().for_each(|application| application.is_stopping.store(true, Ordering::Relaxed));
        self.0.drain(..).for_each(|(_, thread)| thread.join().expect("an application has panicked"));
    }
}

pub struct Clients {
    pub producers: Crew,
    pub consumers: Crew,
    /// Whether their cluster waits for its mirror. That begins and ends at most once in an era.
    pub is_guarded: Arc<AtomicBool>,
}

impl Clients {
    /// For each library: an idempotent and a transactional producer, a lone reader, and a group of two.
    pub fn start(setting: &Setting, dice: &mut StdRng) -> Self {
        let (mut producers, mut consumers) = (Crew::default(), Crew::default());
        for kind in ClientKind::ALL {
            let name = |role: &str| format!("{kind:?}-{role}-{}", setting.era);
            for (role, is_transactional) in [("idempotent", false), ("transactional", true)] {
                let setting = setting.clone();
                producers.spawn(name(role), dice, move |application, dice| {
                    producers::write(&Client::shared(kind), is_transactional, &setting, application, dice)
                });
            }
            for (role, is_member) in [("reader", false), ("first-member", true), ("second-member", true)] {
                let setting = setting.clone();
                consumers.spawn(name(role), dice, move |application, dice| {
                    consumers::read(&Client::shared(kind), is_member, &setting, application, dice)
                });
            }
        }
        Self { producers, consumers, is_guarded: setting.is_guarded.clone() }
    }

    pub fn stop(&mut self) {
        thread::scope(|scope| {
            scope.spawn(|| self.producers.stop());
            self.consumers.stop();
        });
    }
}

/// A client gives a silent connection up sooner than by default, so that it retries during a fault.
fn impatience(kind: ClientKind) -> &'static [(&'static str, &'static str)] {
    match kind {
        ClientKind::Java => &[("request.timeout.ms", "3000"), ("metadata.max.age.ms", "10000")],
        ClientKind::Librdkafka => &[
            ("socket.timeout.ms", "3000"),
            ("reconnect.backoff.max.ms", "1000"),
            ("topic.metadata.refresh.interval.ms", "10000"),
        ],
        ClientKind::FranzGo => &[("request.timeout.ms", "3000"), ("metadata.max.age.ms", "10000")],
    }
}
