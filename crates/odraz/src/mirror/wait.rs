//! `odraz mirror wait`.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use odraz_settings::{Patterns, parse_duration};
use odraz_wire::ErrorCode;
use odraz_wire::mirror::{ReadSourceOffsetsRequest, ReadSourceOffsetsResponse};
use tokio::time::{Instant, sleep, timeout};

use super::select::{Select, no_match, parse_mirror_name};
use super::status::{FAILED, PartitionStatus, Status};
use super::targets::{Distance, Targets, refuse_halted};
use super::write_back::targets::WrittenTargets;
use crate::admin::Admin;
use crate::failure::Failure;
use crate::output::{self, counted, span};

const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);
/// Every such attempt reaches the source, or fails to.
const PAUSE_WITHOUT_TARGETS: Duration = Duration::from_millis(500);
/// Refusals that waiting does not cure.
const FINAL_ERRORS: [ErrorCode; 4] = [
    ErrorCode::UNKNOWN_CLUSTER_MIRROR,
    ErrorCode::CLUSTER_MIRROR_AUTHORIZATION_FAILED,
    ErrorCode::INVALID_REGULAR_EXPRESSION,
    ErrorCode::INVALID_REQUEST,
];

/// Wait until the copy holds all that the source holds now
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  odraz mirror wait dr
  odraz mirror wait dr --topics orders --timeout 5m

For topics that are written back, it waits until Kafka holds all that this cluster holds now, and the group offsets.")]
pub struct Wait {
    /// The mirror
    #[arg(value_parser = parse_mirror_name)]
    name: String,
    #[command(flatten)]
    select: Select,
    /// Give up after this long, such as 90s or 5m [default: never]
    #[arg(long, value_name = "D", value_parser = parse_duration)]
    timeout: Option<Duration>,
}

impl Wait {
    pub async fn run(self, admin: &Admin) -> Result<(), Failure> {
        let (chosen, called) = (Patterns::from_list(&self.select.patterns())?, Instant::now());
        let mut waiting = Waiting {
            admin,
            mirror: &self.name,
            written: WrittenTargets::new(chosen.clone(), called),
            chosen,
            called,
            targets: Targets::default(),
            has_source_answered: false,
            awaits_node: self.timeout.is_some(),
        };
        let mut progress = Progress::new();
        let outcome =
            timeout(self.timeout.unwrap_or(Duration::MAX), waiting.until_caught_up(&mut progress)).await;
        let reason = progress.finish();
        let waited_ms = i64::try_from(waiting.called.elapsed().as_millis()).unwrap_or(i64::MAX);
        let (mirror, waited) = (&self.name, span(waited_ms));
        outcome.map_err(|_| {
            Failure::Work(format!("timed out after {waited} waiting for mirror {mirror}: {reason}"))
        })??;
        if waiting.targets.partition_count() > 0 {
            output::notices(&super::acl_notices::read(admin, mirror).await);
        }
        output::notices(&waiting.written.troubles);
        let partitions = waiting.partition_count();
        admin.report(
            &serde_json::json!({ "mirror": mirror, "partitions": partitions, "waitedMs": waited_ms }),
            &format!("Mirror {mirror} has caught up: {} in {waited}", counted(partitions, "partition")),
        )
    }
}

struct Waiting<'a> {
    admin: &'a Admin,
    mirror: &'a str,
    /// Empty for all topics.
    chosen: Patterns,
    called: Instant,
    targets: Targets,
    has_source_answered: bool,
    written: WrittenTargets,
    /// A node that has answered may restart. One that never has is more likely a wrong address, which must not
    /// be waited on for ever.
    awaits_node: bool,
}

impl Waiting<'_> {
    async fn until_caught_up(&mut self, progress: &mut Progress) -> Result<(), Failure> {
        let mut pause = FIRST_PAUSE;
        loop {
            match self.look().await {
                Ok(distance) if distance.pending.is_none() => return Ok(()),
                Ok(distance) => progress.show(distance),
                Err(failure) if self.may_pass(&failure) => progress.show_obstacle(Some(failure.to_string())),
                Err(failure) => return Err(failure),
            }
            sleep(if self.knows_targets() { pause } else { PAUSE_WITHOUT_TARGETS }).await;
            pause = (pause + pause / 2).min(LONGEST_PAUSE);
        }
    }

    fn may_pass(&self, failure: &Failure) -> bool {
        match failure {
            Failure::Unreachable(_) => self.awaits_node,
            Failure::Refused(error) => !FINAL_ERRORS.contains(&error.code),
            _ => false,
        }
    }

    fn partition_count(&self) -> usize {
        self.targets.partition_count() + self.written.partition_count()
    }

    fn knows_targets(&self) -> bool {
        match self.targets.partition_count() {
            0 => self.has_source_answered && self.written.partition_count() > 0,
            _ => self.targets.are_known(),
        }
    }

    async fn look(&mut self) -> Result<Distance, Failure> {
        if !self.has_source_answered {
            // The ends here, and a write-back that is halted, must not wait for a source that is slow or gone.
            self.read_status().await?;
        }
        if !self.knows_targets() {
            self.read_targets().await?;
        } else if self.written.take_hurry() {
            self.ask_source().await?;
        }
        // Taken before the node measures its ages, so that a round from before the call never counts.
        let since_call = self.called.elapsed();
        let (status, written) = self.read_status().await?;
        match self.targets.partition_count() {
            0 if self.partition_count() == 0 && written.pending.is_none() => {
                Err(self.nothing_to_wait_for(&status))
            }
            0 => Ok(written),
            _ => Ok(self.targets.distance(&status, since_call)?.plus(written)),
        }
    }

    /// Also returns how far Kafka is from the topics that are written back.
    async fn read_status(&mut self) -> Result<(Status, Distance), Failure> {
        let asked = Instant::now();
        let status = Status::read(self.admin, Some(self.mirror)).await?;
        self.awaits_node = true;
        let distance = self.written.distance(&status, asked, Instant::now())?;
        Ok((status, distance))
    }

    /// This also has every sync begin a round.
    async fn ask_source(&self) -> Result<ReadSourceOffsetsResponse, Failure> {
        let request = ReadSourceOffsetsRequest {
            mirror_name: self.mirror.to_owned(),
            topic_patterns: Some(self.chosen.items().to_vec()).filter(|patterns| !patterns.is_empty()),
        };
        self.admin.call(&request).await
    }

    async fn read_targets(&mut self) -> Result<(), Failure> {
        let response = self.ask_source().await?;
        if let Err(error) = response.error_code.into_result(response.error_message) {
            self.refuse_failed().await?;
            return Err(error.into());
        }
        self.has_source_answered = true;
        self.targets.learn(response.partitions);
        Ok(())
    }

    fn nothing_to_wait_for(&self, status: &Status) -> Failure {
        let mirror = self.mirror;
        let is_stopped =
            |copy: &PartitionStatus| copy.state.starts_with("STOPP") && copy.is_among(&self.chosen);
        if !status.partitions.iter().any(is_stopped) {
            return no_match(mirror, self.chosen.items());
        }
        Failure::Work(format!(
            "those topics have been failed over, so there is nothing to wait for; see: odraz mirror report {mirror}"
        ))
    }

    /// What keeps the source's offsets away, such as another cluster at its address, may have failed the copy too.
    async fn refuse_failed(&mut self) -> Result<(), Failure> {
        let (status, _) = self.read_status().await?;
        let mut failed = status.partitions.iter().filter(|copy| copy.state == FAILED);
        failed.find(|copy| copy.is_among(&self.chosen)).map_or(Ok(()), refuse_halted)
    }
}

/// A bar, which is drawn only on a terminal, and each new obstacle once.
struct Progress {
    bar: ProgressBar,
    pending: Option<String>,
    obstacle: Option<String>,
}

impl Progress {
    fn new() -> Self {
        let style = ProgressStyle::with_template("{bar:30} {percent:>3}% {elapsed} {wide_msg}")
            .unwrap_or_else(|_| ProgressStyle::default_bar());
        let bar = ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear);
        Self { bar, pending: None, obstacle: None }
    }

    fn show(&mut self, distance: Distance) {
        let total = self.bar.length().unwrap_or(1).max(distance.offsets_left);
        self.bar.set_length(total);
        self.bar.set_position(total - distance.offsets_left);
        self.bar.set_message(output::escaped(distance.pending.as_deref().unwrap_or_default()));
        self.pending = distance.pending;
        self.show_obstacle(distance.obstacle);
    }

    fn show_obstacle(&mut self, obstacle: Option<String>) {
        if let Some(new) = obstacle.as_ref().filter(|_| obstacle != self.obstacle) {
            self.bar.suspend(|| output::note(&format!("waiting: {new}")));
        }
        self.obstacle = obstacle;
    }

    /// Clears the bar, and returns what was last waited for.
    fn finish(self) -> String {
        self.obstacle
            .or(self.pending)
            .unwrap_or_else(|| "the node has not reported the source's offsets".to_owned())
    }
}
