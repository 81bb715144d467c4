//! One switchover, which may be given too little time, be interrupted, or be overtaken by a forced failover.

use std::sync::Arc;
use std::time::Duration;

use odraz_wire::switchover::{Action, Phase, SwitchOverRequest};
use odraz_wire::{ErrorCode, Uuid};
use tokio::time::{Instant, sleep};

use crate::clients::console::Console;
use crate::cluster::{Site, Topic};
use crate::stories::POLL_INTERVAL;
use crate::trace;
use crate::world::World;

const LEASE: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outcome {
    Refused,
    Undone,
    Done { is_reversed: bool },
    Overtaken,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Mishap {
    ShortTimeout,
    Cancelled,
    /// The command is killed, and nobody asks until its lease has run out.
    Abandoned,
    ForcedFailover,
}

pub async fn run(
    world: &Arc<World>,
    topic: Topic,
    site: Site,
    source: Site,
    deadline: Instant,
) -> Result<Outcome, String> {
    use Mishap::*;
    let _turn = world.switchover_turns[&site].lock().await;
    let (dice, mut console) = (&world.dice, Console::new(world, site, topic));
    let mishap = dice.chance(0.5).then(|| dice.pick(&[ShortTimeout, Cancelled, Abandoned, ForcedFailover]));
    trace::tell(format!("{topic}: switching over, with the mishap {mishap:?}"));
    let mut request = SwitchOverRequest {
        mirror_name: source.mirror(),
        action: Action::Begin,
        id: Uuid::from_random(u128::from(dice.seed()).to_le_bytes()),
        wait_ms: 500,
        topic_patterns: vec![topic.into()],
        timeout_ms: if mishap == Some(ShortTimeout) { dice.within(1..1000) as i64 } else { 8000 },
        lease_ms: LEASE.as_millis() as i64,
        ..Default::default()
    };
    let (mut may_have_begun, mut is_forced) = (false, false);
    loop {
        let reply = console.switch_over(&request).await;
        let code = reply.as_ref().map_or(ErrorCode::REQUEST_TIMED_OUT, |reply| reply.error_code);
        match (reply.as_ref().and_then(|reply| reply.status.as_ref()), request.action) {
            (Some(status), _) if status.phase == Phase::Done => {
                return Ok(Outcome::Done { is_reversed: status.failure.is_none() });
            }
            (Some(status), _) if status.phase == Phase::Undone => {
                return Ok(if is_forced { Outcome::Overtaken } else { Outcome::Undone });
            }
            (Some(status), Action::Begin) => {
                (request.id, request.action, may_have_begun) = (status.id, Action::Poll, false);
                let longest_ms = dice.pick(&[100, 1000]);
                dice.pause(0..longest_ms).await;
                match mishap {
                    Some(Cancelled) => request.action = Action::Cancel,
                    Some(Abandoned) => sleep(LEASE * 2).await,
                    Some(ForcedFailover) => {
                        while console.stop(source).await.is_err() && Instant::now() < deadline {
                            sleep(POLL_INTERVAL).await;
                        }
                        is_forced = true;
                    }
                    Some(ShortTimeout) | None => {}
                }
            }
            (None, Action::Begin) if code == ErrorCode::REQUEST_TIMED_OUT => may_have_begun = true,
            (None, Action::Begin) if may_have_begun => request.action = Action::Poll,
            (None, Action::Begin) => return Ok(Outcome::Refused),
            (None, _) if may_have_begun && code == ErrorCode::INVALID_CLUSTER_MIRROR_STATE => {
                return Ok(Outcome::Refused);
            }
            _ => {}
        }
        if Instant::now() > deadline {
            return Err(format!("the switchover of {topic} to {site:?} does not end: {reply:?}"));
        }
        dice.pause(10..100).await;
    }
}
