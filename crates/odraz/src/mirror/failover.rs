//! `odraz mirror failover`, `report` and `delete`.

use odraz_wire::ErrorCode;
use odraz_wire::mirror::{DeleteClusterMirrorRequest, StopMirrorTopicsRequest};

use super::acl_notices;
use super::report::Report;
use super::select::{ALL_TOPICS, MirrorTopics, Select, no_match, parse_mirror_name};
use crate::admin::Admin;
use crate::failure::Failure;
use crate::output::{self, counted};

/// How long the node may hold each call before this side says what it is waiting for.
const PROGRESS_INTERVAL_MS: i32 = 2000;

/// Make topics writable here, without the source. Returns when they are, and prints the report
#[derive(Debug, clap::Args)]
#[command(
    visible_alias = "stop",
    after_help = "Examples:
  odraz mirror failover dr --all --dry-run
  odraz mirror failover dr --all"
)]
pub struct Failover {
    #[command(flatten)]
    chosen: MirrorTopics,
    /// Show what a failover would keep, abort and clamp now, and change nothing
    #[arg(long)]
    dry_run: bool,
}

impl Failover {
    pub async fn run(self, admin: &Admin) -> Result<(), Failure> {
        let (report, _) =
            fail_over(admin, &self.chosen.name, &self.chosen.select.patterns(), self.dry_run).await?;
        admin.report(&report, &report.text())
    }
}

/// Returns when the topics are writable, with the report and the names of those that were stopped.
pub async fn fail_over(
    admin: &Admin,
    mirror: &str,
    patterns: &[String],
    dry_run: bool,
) -> Result<(Report, Vec<String>), Failure> {
    let (notices, outcome) =
        tokio::join!(acl_notices::read(admin, mirror), stop(admin, mirror, patterns, dry_run));
    outcome.inspect(|_| output::notices(&notices))
}

async fn stop(
    admin: &Admin,
    mirror: &str,
    patterns: &[String],
    dry_run: bool,
) -> Result<(Report, Vec<String>), Failure> {
    let stop = StopMirrorTopicsRequest {
        mirror_name: mirror.to_owned(),
        topic_patterns: Some(patterns.to_vec()),
        timeout_ms: PROGRESS_INTERVAL_MS.min(admin.timeout_ms()),
        ..Default::default()
    };
    let (mut last_note, mut topics) = (String::new(), Vec::new());
    loop {
        if !dry_run {
            let response = admin.call(&stop).await.inspect_err(|_| {
                output::note(
                    "a failover that has begun goes on by itself; run this command again to see it finish",
                );
            })?;
            response.error_code.into_result(response.error_message)?;
            topics = response.topics.into_iter().map(|topic| topic.topic_name).collect();
        }
        let report = Report::read(admin, mirror, patterns, dry_run).await?;
        if report.partitions.is_empty() && topics.is_empty() {
            return Err(no_match(mirror, patterns));
        }
        let waiting: Vec<_> = report.partitions.iter().filter(|partition| !partition.is_writable()).collect();
        if dry_run || waiting.is_empty() {
            return Ok((report, topics));
        }
        let cause = waiting.iter().find_map(|partition| partition.error_message.as_ref());
        let note = format!(
            "waiting for {}{}",
            counted(waiting.len(), "partition"),
            cause.map(|cause| format!(": {cause}")).unwrap_or_default()
        );
        if note != last_note {
            output::note(&note);
            last_note = note;
        }
    }
}

/// Print the report of an earlier failover again
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  odraz mirror report dr --json")]
pub struct ShowReport {
    /// The mirror
    #[arg(value_parser = parse_mirror_name)]
    name: String,
    #[command(flatten)]
    select: Select,
}

impl ShowReport {
    pub async fn run(self, admin: &Admin) -> Result<(), Failure> {
        let (name, patterns) = (&self.name, self.select.patterns());
        let patterns = if patterns.is_empty() { vec![ALL_TOPICS.to_owned()] } else { patterns };
        let report = Report::read(admin, name, &patterns, false).await?.of_stopped();
        if report.partitions.is_empty() {
            return Err(Failure::Work(format!(
                "no such topic of mirror {name} has been failed over; preview a failover with: odraz mirror \
                 failover {name} --all --dry-run"
            )));
        }
        admin.report(&report, &report.text())
    }
}

/// Delete a mirror whose topics are all failed over. The topics and their records stay
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  odraz mirror delete dr")]
pub struct Delete {
    /// The mirror
    #[arg(value_parser = parse_mirror_name)]
    name: String,
}

impl Delete {
    pub async fn run(self, admin: &Admin) -> Result<(), Failure> {
        let name = &self.name;
        let request = DeleteClusterMirrorRequest {
            mirror_name: name.clone(),
            timeout_ms: admin.timeout_ms(),
            ..Default::default()
        };
        let response = admin.call(&request).await?;
        let existed = response.error_code != ErrorCode::UNKNOWN_CLUSTER_MIRROR;
        if existed {
            response.error_code.into_result(response.error_message)?;
        }
        let text = if existed {
            format!("Deleted mirror {name}")
        } else {
            format!("There is no mirror named {name}")
        };
        admin.report(&serde_json::json!({ "mirror": name, "changed": existed }), &text)
    }
}
