//! Two or three clusters: each topic's operator moves it about at random, under faults. Then all must come together.

mod applications;
mod operator;
mod switchover;
mod topology;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{join, join_all, try_join, try_join_all};
use tokio::time::{Instant, timeout_at};

use self::operator::Operator;
use self::topology::Topology;
use super::{finish, wait_until};
use crate::checks::{self, Logs, Violation, progress};
use crate::clients::Client;
use crate::clients::console::Console;
use crate::cluster::{BROKERS, Site, TOPICS, Topic};
use crate::dice::Dice;
use crate::network::Weather;
use crate::tenures::Opening;
use crate::world::World;
use crate::{faults, trace};

const MOVING_TIME: Duration = Duration::from_secs(30);

/// What stays the same for a run.
#[derive(Clone, Copy, Debug)]
struct Rules {
    /// A and B mirror each other with `mode=sync`, and both have `min.insync.mirrors=1`.
    is_sync: bool,
    /// Copies follow a cut of their source without being asked.
    follows_cuts: bool,
}

impl Rules {
    fn failover(self) -> Opening {
        if self.is_sync { Opening::SyncFailover } else { Opening::Failover }
    }

    fn is_in_sync_pair(self, site: Site) -> bool {
        self.is_sync && site != Site::C
    }
}

/// Gives the world as it ended, and what went wrong.
pub async fn play(dice: Dice) -> (Arc<World>, Vec<Violation>) {
    let (site_count, topic_count) = dice.pick(&[(2, 1), (2, 2), (3, 1), (3, 2), (3, 2)]);
    let rules = Rules { is_sync: dice.chance(0.35), follows_cuts: dice.chance(0.3) };
    let world = World::start(dice, &Site::ALL[..site_count], &TOPICS[..topic_count]);
    trace::tell(format!("{:?} in {:?} with {rules:?}", world.topics, world.sites));
    let violations = match set_up(&world, rules).await {
        Ok(operators) => {
            let stall = unfold(&world, operators).await.err();
            checks::moves::run_all(&world, stall)
        }
        Err(message) => vec![Violation { checker: "progress", message }],
    };
    (world, violations)
}

/// The first topic begins in A and the second in B, so two directions are in use.
async fn set_up(world: &Arc<World>, rules: Rules) -> Result<Vec<Operator>, String> {
    wait_until(async || progress::nodes_serve(world)).await?;
    let pairs = world.sites.iter().flat_map(|site| world.sites.iter().map(move |source| (*site, *source)));
    try_join_all(pairs.filter(|(site, source)| site != source).map(async |(site, source)| {
        let is_sync = rules.is_in_sync_pair(site) && rules.is_in_sync_pair(source);
        Console::new(world, site, TOPICS[0])
            .create_mirror(source, if is_sync { "sync" } else { "async" })
            .await
    }))
    .await?;
    let homes = world.topics.iter().zip(Site::ALL);
    try_join_all(homes.map(|(topic, home)| set_up_topic(world, rules, topic, home))).await
}

async fn set_up_topic(
    world: &Arc<World>,
    rules: Rules,
    topic: Topic,
    home: Site,
) -> Result<Operator, String> {
    Console::new(world, home, topic).create_topic().await?;
    let mut topology = Topology { home, sources: BTreeMap::new() };
    for &site in world.sites.iter().filter(|site| **site != home) {
        let sources: Vec<_> =
            world.sites.iter().filter(|source| topology.may_follow(site, **source)).collect();
        let source = *world.dice.pick(&sources);
        let start = async || Console::new(world, site, topic).start(source, false).await;
        wait_until(async || start().await.map_err(|refusal| format!("cannot start {topic}: {refusal:?}")))
            .await?;
        topology.sources.insert(site, source);
    }
    for &site in world.sites {
        let mut console = Console::new(world, site, topic);
        if rules.is_in_sync_pair(site) {
            console.configure_topic("min.insync.mirrors", "1").await?;
        }
        if rules.follows_cuts {
            console.configure_topic("mirror.unclean.leader.election.enable", "true").await?;
        }
    }
    applications::open_tenure(world, topic, home, Opening::Creation);
    Ok(Operator::new(world, rules, topic, topology))
}

/// An error says what did not happen in time.
async fn unfold(world: &Arc<World>, mut operators: Vec<Operator>) -> Result<(), String> {
    let producers: Vec<_> =
        world.topics.iter().flat_map(|topic| applications::start_producers(world, topic)).collect();
    let calm_from = Instant::now() + MOVING_TIME;
    let faults = async {
        let strikes = join_all(world.sites.iter().map(|site| faults::strike(world, *site, false)));
        let _ = timeout_at(calm_from, join(faults::change_weather(world), strikes)).await;
        trace::tell("no more faults");
        world.network.set_weather(Weather::default());
        Ok(())
    };
    try_join(faults, try_join_all(operators.iter_mut().map(|operator| operator.work_until(calm_from))))
        .await?;

    tokio::time::sleep_until(world.network.open_from()).await;
    wait_until(async || progress::nodes_serve(world)).await?;
    let settled_ms = trace::now_ms();
    wait_until(async || {
        repair(&operators).await;
        checks::moves::clients_are_served(world, settled_ms)
    })
    .await?;
    try_join_all(operators.iter_mut().map(Operator::close_long_loop)).await?;
    world.closing.cancel();
    finish(producers, "a producer's last batch is not acknowledged").await?;
    wait_until(async || {
        let complaints = repair(&operators).await;
        complaints.into_iter().next().map_or(Ok(()), Err)?;
        for &site in world.sites {
            if !Client::new(world, site).sees_all_in_sync(world.dice.pick(&BROKERS)).await {
                return Err(format!("a replica of {site:?} is not in sync"));
            }
        }
        checks::moves::data_has_arrived(&world.history.lock(), &Logs::read(world))
    })
    .await
}

/// Says which copies are not running.
async fn repair(operators: &[Operator]) -> Vec<String> {
    let verdicts = join_all(operators.iter().map(Operator::repair)).await;
    verdicts.into_iter().filter_map(Result::err).collect()
}
