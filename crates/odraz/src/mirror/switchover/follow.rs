//! Begins a switchover and keeps its lease until it has ended. A signal cancels it.

use std::time::Duration;

use odraz_wire::ErrorCode;
use odraz_wire::switchover::{Action, Phase, SwitchOverRequest, SwitchoverStatus};
use tokio::time::{Instant, sleep, timeout};

use crate::admin::Admin;
use crate::failure::Failure;
use crate::mirror::write_back;
use crate::output;
use crate::serve::StopSignals;

const POLL_WAIT_MS: i32 = 500;
/// A node that hangs must not cost the lease.
const POLL_PATIENCE: Duration = Duration::from_secs(3);
const RETRY_DELAY: Duration = Duration::from_millis(200);
/// How long after its timeout or a signal the command waits for the undo, or for the reversal.
const GRACE: Duration = Duration::from_secs(30);

/// For `Begin` and `DryRun`. Makes sure that the topics move in the direction that was asked for.
pub async fn propose(
    admin: &Admin,
    request: &SwitchOverRequest,
) -> Result<Option<SwitchoverStatus>, Failure> {
    let mirror = &request.mirror_name;
    if request.is_back {
        // An older node would ignore the flag, and move the topics here.
        write_back::require_support(admin, mirror).await?;
    }
    match ask(admin, request).await? {
        Some(running) if running.is_back != request.is_back => Err(Failure::Work(format!(
            "a switchover of these topics runs in the other direction; wait for its end, which `odraz mirror \
             describe {mirror}` shows"
        ))),
        status => Ok(status),
    }
}

async fn ask(admin: &Admin, request: &SwitchOverRequest) -> Result<Option<SwitchoverStatus>, Failure> {
    let response = admin.call(request).await?;
    response.error_code.into_result(response.error_message)?;
    Ok(response.status)
}

/// `None` if there was nothing to switch over. The phase has not ended if the command has given up waiting.
pub async fn to_its_end(
    admin: &Admin,
    begin: &SwitchOverRequest,
) -> Result<Option<SwitchoverStatus>, Failure> {
    let mut signals =
        StopSignals::listen().map_err(|error| Failure::Work(format!("cannot catch signals: {error}")))?;
    let mut following = Following {
        admin,
        begin,
        action: Action::Poll,
        give_up: Instant::now() + GRACE + Duration::from_millis(begin.timeout_ms.min(i32::MAX.into()) as u64),
        last_note: String::new(),
    };
    let begun = async {
        admin.survey().await?;
        begin_surely(admin, begin).await
    };
    let mut begun = std::pin::pin!(begun);
    let begun = loop {
        tokio::select! {
            biased;
            () = signals.received() => following.interrupt()?,
            begun = &mut begun => break begun?,
        }
    };
    let Some(mut status) = begun else { return Ok(None) };
    while !status.phase.has_ended() && Instant::now() < following.give_up {
        tokio::select! {
            biased;
            () = signals.received() => following.interrupt()?,
            polled = following.poll(&mut status) => polled?,
        }
    }
    Ok(Some(status))
}

/// Without an answer it may have begun, and could finish unseen.
async fn begin_surely(admin: &Admin, begin: &SwitchOverRequest) -> Result<Option<SwitchoverStatus>, Failure> {
    match propose(admin, begin).await {
        Err(failure) if failure.leaves_doubt() => admin.turn_to_another_broker(),
        outcome => return outcome,
    }
    propose(admin, begin).await.inspect_err(|failure| {
        if failure.leaves_doubt() {
            output::note(
                "the switchover may have begun, and then ends by itself; run this command again to see how",
            );
        }
    })
}

struct Following<'a> {
    admin: &'a Admin,
    begin: &'a SwitchOverRequest,
    action: Action,
    give_up: Instant,
    last_note: String,
}

impl Following<'_> {
    fn interrupt(&mut self) -> Result<(), Failure> {
        if self.action == Action::Cancel {
            return Err(Failure::Work(format!(
                "interrupted again; the cluster ends the switchover by itself, as `odraz mirror describe {}` shows",
                self.begin.mirror_name
            )));
        }
        let point_of_no_return = if self.begin.is_back { "mirrored again" } else { "stopped" };
        output::note(&format!(
            "interrupted; undoing the switchover, unless the topics are {point_of_no_return} already"
        ));
        (self.action, self.give_up) = (Action::Cancel, Instant::now() + GRACE);
        Ok(())
    }

    async fn poll(&mut self, status: &mut SwitchoverStatus) -> Result<(), Failure> {
        let request = SwitchOverRequest {
            mirror_name: self.begin.mirror_name.clone(),
            action: self.action,
            id: status.id,
            wait_ms: POLL_WAIT_MS,
            ..Default::default()
        };
        let trouble = match timeout(POLL_PATIENCE, ask(self.admin, &request)).await {
            Ok(Ok(Some(polled))) => {
                *status = polled;
                let prefix = if status.phase == Phase::Undoing { "undoing" } else { "waiting" };
                status.obstacle.iter().for_each(|obstacle| self.note(format!("{prefix}: {obstacle}")));
                return Ok(());
            }
            Ok(Err(Failure::Refused(error))) if error.code != ErrorCode::REQUEST_TIMED_OUT => {
                return Err(error.into());
            }
            Ok(Err(failure)) => failure.to_string(),
            Ok(Ok(None)) | Err(_) => "the cluster does not answer".to_owned(),
        };
        self.note(format!("waiting: {trouble}"));
        self.admin.turn_to_another_broker();
        sleep(RETRY_DELAY).await;
        Ok(())
    }

    fn note(&mut self, note: String) {
        if note != self.last_note {
            output::note(&note);
            self.last_note = note;
        }
    }
}
