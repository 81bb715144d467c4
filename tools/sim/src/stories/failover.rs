//! A source and its mirror: set up, work under faults, perhaps fail over, let all heal, and check.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join3;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use super::{finish, wait_until};
use crate::checks::{self, Logs, Violation, progress};
use crate::clients::consumer::{self, MIRRORED_GROUP, STANDBY_GROUP};
use crate::clients::producer::{Fate, Producer};
use crate::clients::{Client, operator, transactor};
use crate::cluster::{BROKERS, PARTITIONS, Site, TOPIC};
use crate::dice::Dice;
use crate::network::Weather;
use crate::node::Stop;
use crate::world::World;
use crate::{faults, trace};

const FAULTS_MS: u64 = 20_000;

/// Gives the world as it ended, and what went wrong.
pub async fn play(dice: Dice) -> (Arc<World>, Vec<Violation>) {
    let world = World::start(dice, &Site::BOTH, &[TOPIC]);
    let stall = unfold(&world).await.err();
    let violations = checks::run_all(&world.history.lock(), &Logs::read(&world), stall);
    (world, violations)
}

/// An error says what did not happen in time.
async fn unfold(world: &Arc<World>) -> Result<(), String> {
    wait_until(async || progress::nodes_serve(world)).await?;
    operator::set_up(world).await?;
    let producers = start_applications(world);
    let failover = world.dice.chance(0.7).then(|| tokio::spawn(fail_over(world.clone())));
    let faults = join3(
        faults::change_weather(world),
        faults::strike(world, Site::SOURCE, false),
        faults::strike(world, Site::DESTINATION, true),
    );
    let _ = timeout(Duration::from_millis(FAULTS_MS), faults).await;
    trace::tell("no more faults");
    world.network.set_weather(Weather::default());
    let calm_from_ms = trace::now_ms();

    finish(failover, "the failover has not ended").await?;
    wait_until(async || progress::nodes_serve(world)).await?;
    wait_until(async || progress::clients_are_served(&world.history.lock(), calm_from_ms)).await?;
    world.closing.cancel();
    finish(producers, "a producer's last batch is not acknowledged").await?;
    let mut clients = Site::BOTH.map(|site| (site, Client::new(world, site)));
    wait_until(async || {
        if !world.switched.is_cancelled() {
            // A request to pause may have come late.
            operator::resume(&mut clients[1].1).await;
        }
        for (site, client) in &mut clients {
            if !client.sees_all_in_sync(world.dice.pick(&BROKERS)).await {
                return Err(format!("a replica of the {site:?} is not in sync"));
            }
        }
        progress::data_has_arrived(&world.history.lock(), &Logs::read(world))
    })
    .await
}

fn start_applications(world: &Arc<World>) -> Vec<JoinHandle<()>> {
    let mut producers = vec![tokio::spawn(transactor::run(world.clone(), Site::SOURCE, TOPIC, None))];
    for partition in PARTITIONS {
        let moving = world.dice.pick(&[Fate::Survives, Fate::Collides, Fate::IsReplaced]);
        for (name, fate) in [("mover", moving), ("stayer", Fate::Stays)] {
            let producer =
                Producer::new(world, Site::SOURCE, format!("{name}{}", partition.index), partition);
            producers.push(tokio::spawn(producer.run(fate)));
        }
        tokio::spawn(consumer::run(world.clone(), MIRRORED_GROUP, (Site::SOURCE, partition), None));
        tokio::spawn(consumer::run(world.clone(), STANDBY_GROUP, (Site::DESTINATION, partition), None));
    }
    producers
}

async fn fail_over(world: Arc<World>) {
    let moment_ms = world.dice.within(0..FAULTS_MS);
    sleep(Duration::from_millis(moment_ms)).await;
    if world.dice.chance(0.5) {
        trace::tell("the source dies");
        // It returns at the end, so that the copy can be compared with it.
        let rest = Duration::from_millis(FAULTS_MS - moment_ms);
        world.machines_of(Site::SOURCE).for_each(|machine| machine.restart(Stop::Kill, rest));
        world.dice.pause(0..1000).await;
    }
    trace::tell("failing over");
    world.switched.cancel();
    operator::fail_over(&world).await;
    trace::tell(format!("failed over at {:?}", world.history.lock().mirror_ends));
    tokio::spawn(transactor::run(world.clone(), Site::DESTINATION, TOPIC, None));
    for partition in PARTITIONS {
        tokio::spawn(consumer::run(world.clone(), MIRRORED_GROUP, (Site::DESTINATION, partition), None));
    }
}
