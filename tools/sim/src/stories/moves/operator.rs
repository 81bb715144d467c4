//! The operator of one topic, who makes one move after another, and sees each through.

use std::collections::BTreeSet;
use std::sync::Arc;

use tokio::time::{Instant, sleep};

use super::switchover::{self, Outcome};
use super::topology::Topology;
use super::{MOVING_TIME, Rules, applications};
use crate::clients::console::{Answer, Console};
use crate::cluster::{PARTITIONS, Site, Topic};
use crate::node::Stop;
use crate::stories::{PATIENCE, POLL_INTERVAL};
use crate::tenures::Opening;
use crate::world::World;
use crate::{checks, trace};

#[derive(Clone, Copy, Debug)]
enum Move {
    FailOver(Site),
    SwitchOver(Site),
    Drill(Site),
    Pause(Site),
    FailBack { site: Site, source: Site },
    Repoint { site: Site, source: Site },
    CloseLoop { site: Site, source: Site },
}

pub struct Operator {
    world: Arc<World>,
    rules: Rules,
    topic: Topic,
    topology: Topology,
    /// The copies that have had a reason to diverge from their source. No other may fail.
    may_diverge: BTreeSet<Site>,
    /// By then, a move must be over even if it has met every fault.
    deadline: Instant,
}

impl Operator {
    pub fn new(world: &Arc<World>, rules: Rules, topic: Topic, topology: Topology) -> Self {
        let deadline = Instant::now() + MOVING_TIME + PATIENCE;
        Self { world: world.clone(), rules, topic, topology, may_diverge: BTreeSet::new(), deadline }
    }

    /// Leaves no stray behind.
    pub async fn work_until(&mut self, end: Instant) -> Result<(), String> {
        let longest_pause_ms = self.world.dice.pick(&[500, 2000, 4000]);
        while Instant::now() < end {
            self.world.dice.pause(0..longest_pause_ms).await;
            self.make(self.world.dice.pick(&self.choices())).await?;
            if self.world.dice.chance(0.3) {
                let _ = self.repair().await;
            }
        }
        while let Some(failback) =
            self.choices().into_iter().find(|choice| matches!(choice, Move::FailBack { .. }))
        {
            self.make(failback).await?;
        }
        Ok(())
    }

    /// A longer loop shows only while the clusters along it answer, so this waits for the end of the faults.
    pub async fn close_long_loop(&mut self) -> Result<(), String> {
        let site = self.topology.home;
        match self.topology.sources.iter().find(|(_, source)| **source != site) {
            Some((&source, _)) => self.make(Move::CloseLoop { site, source }).await,
            None => Ok(()),
        }
    }

    /// A likelier move is listed more often.
    fn choices(&self) -> Vec<Move> {
        let (topology, rules, mut choices) = (&self.topology, self.rules, Vec::new());
        for &site in self.world.sites {
            let is_paired = rules.is_in_sync_pair(site);
            if let Some(&source) = topology.sources.get(&site) {
                choices.push(Move::Pause(site));
                if is_paired || !rules.is_sync {
                    choices.extend([Move::FailOver(site); 3]);
                    choices
                        .extend([Move::SwitchOver(site); 5].into_iter().filter(|_| source == topology.home));
                }
                choices.extend([Move::Drill(site); 2].into_iter().filter(|_| !is_paired));
            }
            for &source in self.world.sites.iter().filter(|source| **source != site) {
                if !topology.sources.contains_key(&site) && topology.sources.get(&source) == Some(&site) {
                    choices.push(Move::CloseLoop { site, source });
                } else if topology.may_follow(site, source) && (!is_paired || source == topology.home) {
                    choices.extend(if topology.is_stray(site) {
                        vec![Move::FailBack { site, source }; 8]
                    } else {
                        vec![Move::Repoint { site, source }; 2]
                    });
                }
            }
        }
        choices
    }

    async fn make(&mut self, chosen: Move) -> Result<(), String> {
        trace::tell(format!("{}: {chosen:?} in {:?}", self.topic, self.topology));
        match chosen {
            Move::FailOver(site) => self.fail_over(site).await,
            Move::SwitchOver(site) => self.switch_over(site).await,
            Move::Drill(site) => self.drill(site).await,
            Move::Pause(site) => self.pause(site).await,
            Move::FailBack { site, source } => self.follow(site, source, "failbacks").await,
            Move::Repoint { site, source } => {
                let old = self.topology.sources[&site];
                self.insist(site, "pause", async |console| console.pause(old).await).await?;
                self.follow(site, source, "copies re-pointed").await
            }
            Move::CloseLoop { site, source } => self.close_loop(site, source).await,
        }
    }

    async fn fail_over(&mut self, site: Site) -> Result<(), String> {
        let dice = &self.world.dice;
        if dice.chance(0.4) {
            trace::tell(format!("{site:?} hears nothing more from {:?}", self.topology.home));
            let length = dice.millis(1000..3000);
            for from in self.topology.home.hosts() {
                site.hosts().into_iter().for_each(|to| self.world.network.block(from, to, length));
            }
            dice.pause(0..1000).await;
        }
        if dice.chance(0.3) {
            trace::tell(format!("{:?} dies", self.topology.home));
            let down_for = dice.millis(1000..5000);
            self.world
                .machines_of(self.topology.home)
                .for_each(|machine| machine.restart(Stop::Kill, down_for));
            dice.pause(0..1000).await;
            self.count("failovers from a dead home");
        }
        self.stop(site).await?;
        self.open(site, self.rules.failover());
        self.count(if self.rules.is_sync { "failovers to a sync mirror" } else { "failovers" });
        Ok(())
    }

    async fn switch_over(&mut self, site: Site) -> Result<(), String> {
        let source = self.topology.home;
        applications::expect_tenure(&self.world, self.topic, site);
        let outcome = switchover::run(&self.world, self.topic, site, source, self.deadline).await?;
        trace::tell(format!("{}: the switchover is {outcome:?}", self.topic));
        match outcome {
            Outcome::Done { is_reversed } => {
                self.open(site, Opening::Switchover);
                self.topology.sources.extend(is_reversed.then_some((source, site)));
                // The reversal has nothing to cut.
                self.may_diverge.remove(&source);
                self.count(if is_reversed { "switchovers" } else { "switchovers without a reversal" });
            }
            Outcome::Overtaken => {
                self.open(site, self.rules.failover());
                self.count("switchovers overtaken by a failover");
            }
            Outcome::Undone | Outcome::Refused => {
                self.count(if outcome == Outcome::Undone {
                    "switchovers undone"
                } else {
                    "switchovers refused"
                });
                self.await_writes().await?;
            }
        }
        Ok(())
    }

    /// The home must take writes without any further command.
    async fn await_writes(&self) -> Result<(), String> {
        let since_ms = trace::now_ms();
        loop {
            let verdict = checks::moves::home_takes_writes(&self.world.history.lock(), self.topic, since_ms);
            match verdict {
                Err(why) if Instant::now() > self.deadline => {
                    return Err(format!("after a switchover that failed, {why}"));
                }
                // It takes none while its synchronous mirror has failed.
                Err(_) if self.rules.is_sync => drop(self.repair().await),
                Err(_) => {}
                Ok(()) => return Ok(()),
            }
            sleep(POLL_INTERVAL).await;
        }
    }

    fn open(&mut self, site: Site, opening: Opening) {
        self.topology.move_home(site);
        applications::open_tenure(&self.world, self.topic, site, opening);
    }

    async fn drill(&mut self, site: Site) -> Result<(), String> {
        self.stop(site).await?;
        let tenure = applications::open_tenure(&self.world, self.topic, site, Opening::Drill);
        self.world.dice.pause(500..3000).await;
        applications::end_drill(&self.world, tenure);
        // A source that is below its min.insync.mirrors may not tell where its log ends, so the pair comes first.
        let stray = self.world.sites.iter().find(|other| self.topology.is_stray(**other));
        if let Some(&stray) = stray.filter(|stray| self.rules.is_in_sync_pair(**stray)) {
            self.follow(stray, self.topology.home, "failbacks").await?;
        }
        self.follow(site, self.topology.sources[&site], "drills undone").await
    }

    async fn pause(&mut self, site: Site) -> Result<(), String> {
        let source = self.topology.sources[&site];
        self.insist(site, "pause", async |console| console.pause(source).await).await?;
        self.world.dice.pause(0..2000).await;
        self.count("pauses");
        self.insist(site, "resume", async |console| console.resume(source).await).await
    }

    /// A mistake, which the cluster must catch.
    async fn close_loop(&mut self, site: Site, source: Site) -> Result<(), String> {
        match self.console(site).start(source, true).await {
            Ok(()) => {
                Err(format!("{site:?} mirrors {} from {source:?} in {:?}: a loop", self.topic, self.topology))
            }
            Err(refusal) => {
                if refusal.code.is_some_and(|code| !code.is_retriable()) && refusal.message.contains("loop") {
                    self.count("loops refused");
                }
                Ok(())
            }
        }
    }

    async fn stop(&mut self, site: Site) -> Result<(), String> {
        let source = self.topology.sources[&site];
        applications::expect_tenure(&self.world, self.topic, site);
        self.insist(site, "stop", async |console| console.stop(source).await).await
    }

    /// Allows a cut only after a start has been refused for one.
    async fn follow(&mut self, site: Site, source: Site, name: &'static str) -> Result<(), String> {
        let mut may_cut = false;
        self.insist(site, "start", async |console| {
            let answer = console.start(source, may_cut).await;
            may_cut |= answer.as_ref().is_err_and(|refusal| refusal.would_cut);
            answer
        })
        .await?;
        self.topology.sources.insert(site, source);
        let below = self.world.sites.iter().filter(|other| self.topology.is_fed_by(**other, site));
        self.may_diverge.extend(below.filter(|other| **other == site || !self.rules.follows_cuts));
        self.count(name);
        if may_cut {
            self.count("starts that had to cut");
        }
        Ok(())
    }

    /// Starts the copies again that have diverged. An error names one that is not running.
    pub async fn repair(&self) -> Result<(), String> {
        let mut verdict = Ok(());
        for (&site, &source) in &self.topology.sources {
            let mut console = self.console(site);
            let partitions = console.describe(source).await;
            let states: Vec<_> =
                partitions.iter().map(|found| (&*found.state_value, &found.error_message)).collect();
            if states.iter().filter(|(state, _)| *state == "MIRRORING").count() != PARTITIONS.len() {
                verdict = Err(format!("{site:?}'s copy of {} from {source:?} is {states:?}", self.topic));
            }
            if states.iter().any(|(state, _)| *state == "FAILED") && self.may_diverge.contains(&site) {
                trace::tell(format!("{}: starting the failed copy in {site:?} again", self.topic));
                if console.start(source, true).await.is_ok() {
                    self.count("diverged copies started again");
                }
            }
        }
        verdict
    }

    async fn insist(
        &self,
        site: Site,
        verb: &str,
        mut command: impl AsyncFnMut(&mut Console) -> Answer,
    ) -> Result<(), String> {
        let mut console = self.console(site);
        while let Err(refusal) = command(&mut console).await {
            if Instant::now() > self.deadline {
                return Err(format!("{site:?} does not {verb} {}: {refusal:?}", self.topic));
            }
            sleep(POLL_INTERVAL).await;
        }
        Ok(())
    }

    fn console(&self, site: Site) -> Console {
        Console::new(&self.world, site, self.topic)
    }

    fn count(&self, name: &'static str) {
        *self.world.history.lock().moves.entry(name).or_default() += 1;
    }
}
