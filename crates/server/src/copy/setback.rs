//! What can stop one partition's copy, and what follows from each.

use odraz_client::ClientError;
use odraz_metadata::PartitionId;
use odraz_metadata::progress::{Event, Report};
use odraz_replica::{Divergence, backoff_ms};
use odraz_wire::ErrorCode;
use tracing::warn;

use super::fetcher::{Assignment, Fetcher};
use super::origin::Origin;
use crate::mirror::wrong_cluster;
use crate::replicas::Replica;

/// How long a partition waits for the metadata change that will take it away or bring it back.
const METADATA_WAIT_MS: i64 = 500;

pub(super) enum Setback {
    /// Nothing is wrong, but the partition must start over from its log.
    Again,
    Refused(ErrorCode),
    /// Retried for ever, and shown meanwhile.
    Trouble(String),
    /// As `Trouble`, but it concerns the whole connection and is logged once for that.
    Unreachable(String),
    /// The source has lost records, and the copy is to be cut to match.
    Realign,
    /// Needs a person.
    Fatal(String),
}

impl Setback {
    pub fn of_connection(error: &ClientError, origin: &Origin) -> Self {
        let wrong_cluster = origin.source().and_then(|source| wrong_cluster(error, &source.name));
        wrong_cluster.map_or_else(|| Self::Unreachable(error.to_string()), Self::Fatal)
    }

    pub fn diverged(divergence: &Divergence, mirror: &str, topic: &str) -> Self {
        Self::Fatal(format!(
            "the source's log has diverged from the copy: {divergence}. An unclean election, a lost disk or a \
             recreated topic does that. The copy is kept as it is; once the source has those records again, run \
             `odraz mirror recover {mirror} --topics {topic}`. To follow the source as it is now, run `odraz mirror \
             start {mirror} --topics {topic} --yes`, which first saves the copy's own records"
        ))
    }
}

/// A source's error code, with what it usually means.
pub fn explain(code: ErrorCode, topic: &str, right: &str) -> String {
    match code {
        ErrorCode::TOPIC_AUTHORIZATION_FAILED => {
            format!(
                "the source denies authorization ({code}); grant the mirror's principal {right} on topic {topic}"
            )
        }
        ErrorCode::LEADER_NOT_AVAILABLE => format!("the source has no leader for it now ({code})"),
        ErrorCode::OFFSET_NOT_AVAILABLE => format!(
            "the source's leader does not know where the log ends yet ({code}); if that lasts, look there for \
             replicas that are out of sync, or for a topic that is below its min.insync.mirrors"
        ),
        _ => format!("the source answered {code}"),
    }
}

/// Shows a problem in the partition's status. Returns the number of failures in a row, and whether it is a new one.
pub fn note_problem(replica: &Replica, problem: &str) -> (u32, bool) {
    replica.copy_status.lock().fail(problem, replica.reader.offsets().end)
}

impl Fetcher {
    pub(super) fn set_back(&mut self, id: PartitionId, setback: Setback) {
        self.withdraw(id);
        let Some(replica) = self.assignments.get(&id).map(|assignment| assignment.replica.clone()) else {
            return;
        };
        let retry = |problem: &str, log: bool| {
            let (failures, is_new) = note_problem(&replica, problem);
            if is_new && log {
                warn!(
                    event = "copy_interrupted",
                    mirror = self.origin.source().map(|source| source.name.as_str()),
                    topic = &*replica.topic,
                    partition = replica.id.index,
                    cause = problem,
                    "{replica} cannot be copied; retrying"
                );
            }
            let max_ms = self.tuning.max_backoff.as_millis() as u64;
            backoff_ms(failures, max_ms, self.node.env.random()) as i64
        };
        let delay_ms = match setback {
            Setback::Again => 10,
            Setback::Refused(code) => {
                self.origin.refresh_leaders();
                retry(&explain(code, &replica.topic, "READ"), !code.is_retriable())
            }
            Setback::Trouble(problem) => retry(&problem, true),
            Setback::Unreachable(problem) => retry(&problem, false),
            Setback::Realign => {
                self.events.push((id, Event::Diverged));
                METADATA_WAIT_MS
            }
            Setback::Fatal(cause) => {
                self.events.push((id, Event::Failed(cause)));
                METADATA_WAIT_MS
            }
        };
        self.waiting.insert(id, self.node.env.uptime_ms() + delay_ms);
    }

    /// Stores the events so far. A partition whose event did not count starts over, and will meet it again.
    pub(super) async fn store_events(&mut self) {
        if self.events.is_empty() {
            return;
        }
        let events = std::mem::take(&mut self.events).into_iter();
        let reports: Vec<_> = events
            .filter_map(|(id, event)| {
                // What was seen before a cut says nothing about the log after it.
                let Assignment { replica, local_epoch, .. } = self.assignments.get(&id)?;
                Some(Report { leader_epoch: *local_epoch, ..replica.role().report(event) })
            })
            .collect();
        let stored = self.node.report(&reports).await;
        for (position, report) in reports.iter().enumerate() {
            match &stored {
                Ok(counted) if counted[position] => {}
                Ok(_) => self.set_back(report.partition, Setback::Again),
                Err(error) => self
                    .set_back(report.partition, Setback::Trouble(format!("cannot store its state: {error}"))),
            }
        }
    }
}
