//! One topic's life: it leaves Kafka, moves between the two clusters under faults, and comes to rest.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use parking_lot::Mutex;
use rand::Rng;
use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, SliceRandom};

use crate::clients::{Clients, Setting};
use crate::faults::Nemesis;
use crate::history::{Bookmark, Era, Failover, History, PARTITIONS, Reader, Site};
use crate::operator::{Console, Standby};
use crate::stage::Stage;
use crate::{evidence, persist, tell};

/// It bounds the history that the checker holds, and gives Kafka a part all through a long run.
const ACT_TIME: Duration = Duration::from_secs(200);

#[derive(Debug, Clone, Copy, PartialEq)]
enum Move {
    Stay,
    Pause,
    /// Between two Odraz clusters, a failback follows.
    Failover,
    Switchover,
}

struct Act {
    topic: String,
    console: Console,
    history: Arc<Mutex<History>>,
    is_synchronous: bool,
    home: Site,
    clients: Clients,
    dice: StdRng,
}

pub fn play(
    stage: &mut Stage,
    nemesis: &mut Nemesis,
    number: usize,
    time_left: Duration,
    mut dice: StdRng,
) -> History {
    let (topic, start) = (format!("act-{number}"), Instant::now());
    let is_synchronous = dice.random_bool(0.35);
    let mode = if is_synchronous { "sync" } else { "async" };
    tell(format_args!("{topic} begins, with mode={mode} between the Odraz clusters"));
    if let Err(error) = (0..2)
        .try_for_each(|side| stage.console.set_mode(side, mode))
        .and_then(|()| stage.create_topic(&topic))
    {
        return History { stalls: vec![format!("{error:#}")], ..History::default() };
    }
    let (console, history) = (stage.console.clone(), Arc::new(Mutex::new(History::default())));
    let clients = begin_era(&topic, Site::Kafka, &console, &history, &mut dice);
    let mut act = Act { topic, console, history, is_synchronous, home: Site::Kafka, clients, dice };

    let mut moves = vec![Move::Stay; usize::from(time_left > ACT_TIME / 2) * 2];
    moves.extend([Move::Pause, if act.dice.random_bool(0.75) { Move::Failover } else { Move::Switchover }]);
    let mut between_odraz = [Move::Failover, Move::Switchover];
    between_odraz.shuffle(&mut act.dice);
    moves.extend(between_odraz);
    let (mut planned, mut outcome) = (moves.into_iter(), act.wait_for_writes());
    while outcome.is_ok() {
        let any =
            [Move::Stay, Move::Stay, Move::Pause, Move::Failover, Move::Switchover].choose(&mut act.dice);
        let further = any.copied().filter(|_| start.elapsed() < time_left.min(ACT_TIME));
        let Some(next) = planned.next().or(further) else { break };
        outcome = act.play_scene(stage, nemesis, next);
    }
    let stall = outcome.and_then(|()| act.come_to_rest(stage, nemesis)).err();
    act.clients.stop();
    let mut history = std::mem::take(&mut *act.history.lock());
    history.stalls.extend(stall.map(|error| format!("{error:#}")));
    history.crashes.extend(evidence::panics(stage));
    history
}

fn begin_era(
    topic: &str,
    home: Site,
    console: &Console,
    history: &Arc<Mutex<History>>,
    dice: &mut StdRng,
) -> Clients {
    history.lock().eras.push(Era { home, failover: None });
    let era = history.lock().eras.len() - 1;
    tell(format_args!("era {era} of {topic} begins on {home:?}"));
    let bootstrap = console.bootstrap(home).to_owned();
    Clients::start(
        &Setting {
            topic: topic.to_owned(),
            era,
            bootstrap,
            history: history.clone(),
            is_guarded: Arc::default(),
        },
        dice,
    )
}

impl Act {
    /// The operator makes a move, while faults strike.
    fn play_scene(&mut self, stage: &mut Stage, nemesis: &mut Nemesis, next: Move) -> Result<()> {
        let (home, history, topic) = (self.home, self.history.clone(), self.topic.clone());
        let standby = Standby::of(home, &topic);
        self.console.wait_until_mirroring(standby)?;
        let shown_ends = evidence::shown_ends(stage, standby);
        self.console.commit_bookmark(home, &topic, shown_ends)?;
        if next == Move::Failover {
            self.console.steer(standby, "wait --timeout 30s")?;
            if self.is_synchronous && home != Site::Kafka {
                self.console.set_min_mirrors(home, &topic, "1")?;
                self.clients.is_guarded.store(true, Ordering::SeqCst);
                self.wait_for_writes()?;
            }
        }
        thread::scope(|scope| {
            let operator = scope.spawn(|| self.make_move(next, standby, shown_ends));
            let strikes = if next == Move::Failover && home != Site::Kafka { 2 } else { 1 };
            for strike in 0..strikes {
                let crashes = nemesis.strike(stage, home, strike == 0 && next == Move::Failover);
                history.lock().crashes.extend(crashes);
            }
            operator.join().expect("the operator has panicked").with_context(|| format!("{next:?}"))
        })?;
        let found = self.console.read_bookmark(self.home, &topic)?;
        history.lock().bookmarks.push(Bookmark {
            scene: format!("{next:?} from {home:?}"),
            committed: shown_ends,
            found,
        });
        // Otherwise a cluster that is never well again would show only as a history with little in it.
        if next == Move::Stay { Ok(()) } else { self.wait_for_writes() }
    }

    fn make_move(&mut self, next: Move, standby: Standby<'_>, shown_ends: [i64; PARTITIONS]) -> Result<()> {
        thread::sleep(Duration::from_millis(self.dice.random_range(0..3000)));
        let old_home = self.home;
        if next != Move::Stay {
            tell(format_args!("{next:?} on cluster {}", standby.side));
        }
        match next {
            Move::Stay => {}
            Move::Pause => {
                self.console.steer(standby, "pause")?;
                thread::sleep(Duration::from_millis(self.dice.random_range(0..3000)));
                self.console.steer(standby, "resume")?;
                self.history.lock().pauses += 1;
            }
            Move::Failover => {
                let failover = self.console.fail_over(standby, shown_ends)?;
                self.move_clients(standby.side, Some(failover))?;
                if old_home != Site::Kafka {
                    tell("failback");
                    self.console.steer(Standby::of(self.home, standby.topic), "start --yes")?;
                }
            }
            Move::Switchover => {
                // This Kafka has no authorizer to fence with.
                if old_home == Site::Kafka {
                    self.clients.producers.stop();
                }
                let flag = if old_home == Site::Kafka { " --producers-stopped" } else { "" };
                self.console.steer(standby, &format!("switchover --timeout 25s{flag}"))?;
                self.move_clients(standby.side, None)?;
            }
        }
        Ok(())
    }

    /// For a while, the old applications go on where they were.
    fn move_clients(&mut self, side: usize, failover: Option<Failover>) -> Result<()> {
        failover.iter().for_each(|failover| tell(format_args!("the copy ended at {:?}", failover.copy_ends)));
        self.history.lock().eras.last_mut().expect("an act begins with an era").failover = failover;
        let old_home = std::mem::replace(&mut self.home, Site::Odraz(side));
        let new = begin_era(&self.topic, self.home, &self.console, &self.history, &mut self.dice);
        thread::sleep(Duration::from_millis(self.dice.random_range(0..2000)));
        let mut old = std::mem::replace(&mut self.clients, new);
        // Its producers wait for a mirror that will not come back.
        let released = match old.is_guarded.swap(false, Ordering::SeqCst) {
            true => self.console.set_min_mirrors(old_home, &self.topic, "0"),
            false => Ok(()),
        };
        old.stop();
        released
    }

    /// Each producer gets one more round through.
    fn wait_for_writes(&self) -> Result<()> {
        let count = |application: &crate::clients::Application| application.successes.load(Ordering::Relaxed);
        let before: Vec<_> = self.clients.producers.applications().map(|it| (it, count(it))).collect();
        persist(self.console.patience, || match before.iter().find(|(it, before)| count(it) == *before) {
            Some((stuck, _)) => {
                bail!("{} cannot write; its last error: {:?}", stuck.name, stuck.last_error.lock())
            }
            None => Ok(()),
        })
    }

    /// Gathers what it can for the checker, even after something has stalled.
    fn come_to_rest(&mut self, stage: &Stage, nemesis: &mut Nemesis) -> Result<()> {
        tell(format_args!("{} comes to rest", self.topic));
        let patience = self.console.patience;
        self.wait_for_writes()?;
        self.clients.producers.stop();
        let recovered = persist(patience, || nemesis.aftermath(stage).map_or(Ok(()), |sign| bail!(sign)));
        let logs = persist(patience, || evidence::settled_logs(stage, self.home, &self.topic))?;
        let rescued = persist(patience, || evidence::rescued_values(stage, &self.topic))?;
        let standby = Standby::of(self.home, &self.topic);
        let copied = self.console.steer(standby, "wait --timeout 30s");
        let kafka_shares = {
            let history = &mut *self.history.lock();
            (history.logs, history.rescued) = (Some(logs), rescued);
            std::array::from_fn(|partition| history.cuts(0, partition).map(|(_, end)| end).min())
        };
        let copies = evidence::copies(
            stage,
            self.home,
            &self.topic,
            kafka_shares,
            &std::mem::take(&mut nemesis.flipped_logs),
        )?;
        self.history.lock().copies = copies;
        recovered.and(copied).and(persist(patience, || self.check_readers_are_through()))
    }

    fn check_readers_are_through(&self) -> Result<()> {
        let history = self.history.lock();
        for reader in history.readers.iter().filter(|reader| reader.era + 1 == history.eras.len()) {
            let counts = |other: &&Reader| {
                other.name == reader.name || (other.group.is_some() && other.group == reader.group)
            };
            for log in history.logs.iter().flatten() {
                let Some(last) = log.iter().rfind(|it| it.is_visible(reader.reads_committed)) else {
                    continue;
                };
                let mut reads = history.readers.iter().filter(counts).flat_map(Reader::reads);
                let error = || {
                    let application = self.clients.consumers.applications().find(|it| it.name == reader.name);
                    application.and_then(|it| it.last_error.lock().clone())
                };
                let is_through = reads.any(|read| read.value == last.value);
                ensure!(
                    is_through,
                    "{} has not read {}; its last error: {:?}",
                    reader.name,
                    last.value,
                    error()
                );
            }
        }
        Ok(())
    }
}
