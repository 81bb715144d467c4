//! Waits, after a start, until Kafka has every topic and partition.

use std::collections::BTreeMap;
use std::time::Duration;

use odraz_wire::write_back::WriteBackState;
use tokio::time::{Instant, sleep, timeout};

use super::status::{refuse_halted, topic_troubles};
use crate::admin::Admin;
use crate::failure::Failure;
use crate::mirror::status::Status;
use crate::output::{self, counted, span};

const PAUSE: Duration = Duration::from_millis(200);
/// For so long after the start, a leader may still report the failure that the start has cleared.
const SETTLING: Duration = Duration::from_secs(2);

/// `topics` has each name with its number of partitions.
pub async fn until_prepared(
    admin: &Admin,
    mirror: &str,
    topics: &[(&str, i32)],
    patience: Duration,
) -> Result<(), Failure> {
    let (started, mut last_note) = (Instant::now(), None);
    let polling = async {
        // Learns of the other brokers, to go on through them when this one is gone.
        let _ = timeout(SETTLING, admin.survey()).await;
        loop {
            let pending = match Status::read(admin, Some(mirror)).await {
                Ok(status) => match pending(&status, topics) {
                    Ok(None) => return Ok(()),
                    Err(_) if started.elapsed() < SETTLING => None,
                    outcome => outcome?,
                },
                Err(Failure::Unreachable(error)) => {
                    admin.turn_to_another_broker();
                    Some(error.to_string())
                }
                Err(failure) => return Err(failure),
            };
            if let Some(note) = pending.filter(|note| Some(note) != last_note.as_ref()) {
                output::note(&format!("waiting: {note}"));
                last_note = Some(note);
            }
            sleep(PAUSE).await;
        }
    };
    let outcome = timeout(patience, polling).await;
    outcome.map_err(|_| {
        Failure::Work(format!(
            "timed out after {}: {}. The write-back goes on, as `odraz mirror describe {mirror}` shows",
            span(patience.as_millis().try_into().unwrap_or(i64::MAX)),
            last_note.as_deref().unwrap_or("the node has not reported every partition as ready")
        ))
    })?
}

/// `None` once every partition is written back. Fails if one is halted.
fn pending(status: &Status, topics: &[(&str, i32)]) -> Result<Option<String>, Failure> {
    let mut unprepared: BTreeMap<&str, usize> =
        topics.iter().map(|(name, count)| (*name, *count as usize)).collect();
    let (total, mut cause) = (unprepared.values().sum(), None);
    for copy in &status.partitions {
        // A node that has yet to learn of the start lists no write-back, so that partition stays counted.
        let (Some(count), Some(written)) = (unprepared.get_mut(&*copy.topic), &copy.write_back) else {
            continue;
        };
        refuse_halted(copy)?;
        match written.state {
            WriteBackState::Preparing => cause = cause.or(written.error_message.clone()),
            _ => *count = count.saturating_sub(1),
        }
    }
    let left: usize = unprepared.values().sum();
    let causes: String =
        topic_troubles(status).into_iter().chain(cause).map(|it| format!("; {it}")).collect();
    Ok((left > 0)
        .then(|| format!("Kafka is being prepared for {left} of {}{causes}", counted(total, "partition"))))
}

#[cfg(test)]
mod tests {
    use odraz_wire::mirror::DescribedSync;
    use odraz_wire::write_back::TOPICS_SYNC;
    use odraz_wire::write_back::WriteBackState::{Blocked, Failed, Preparing, Writing};

    use super::*;
    use crate::mirror::write_back::status::example;

    fn status(states: &[WriteBackState]) -> Status {
        Status { partitions: states.iter().map(|state| example(*state, 0, 0)).collect(), syncs: Vec::new() }
    }

    #[test]
    fn every_partition_must_be_listed_and_prepared() {
        let note = |states| pending(&status(states), &[("a", 2)]).unwrap();
        assert_eq!(note(&[]).unwrap(), "Kafka is being prepared for 2 of 2 partitions");
        assert_eq!(note(&[Writing, Preparing]).unwrap(), "Kafka is being prepared for 1 of 2 partitions");
        assert_eq!(note(&[Writing, Writing]), None);
    }

    #[test]
    fn the_error_of_the_topics_sync_is_shown() {
        let sync = DescribedSync {
            name: TOPICS_SYNC.into(),
            error_message: Some("denied".into()),
            ..Default::default()
        };
        let status = Status { syncs: vec![("dr".into(), sync)], ..status(&[Preparing]) };
        assert!(pending(&status, &[("a", 1)]).unwrap().unwrap().ends_with("failed: denied"));
    }

    #[test]
    fn only_a_chosen_partition_that_is_halted_fails_the_command() {
        for state in [Blocked, Failed] {
            let failure = pending(&status(&[Preparing, state]), &[("a", 2)]).unwrap_err().to_string();
            assert!(failure.starts_with(&format!("a-0 is {} (refused). ", state.name())), "{failure}");
            assert!(pending(&status(&[state]), &[("b", 1)]).is_ok());
        }
    }
}
