//! `odraz mirror write-back`.

mod follow;
mod plan;
pub mod status;
pub mod targets;

use std::time::Duration;

use odraz_settings::parse_duration;
use odraz_wire::write_back::{WriteBackAction, WriteBackRequest};

use self::plan::Plan;
use super::select::{MirrorTopics, select_flag};
use crate::admin::Admin;
use crate::failure::Failure;
use crate::output::{self, escaped};

/// Keep the Apache Kafka source current, at the same offsets, after its topics have moved here
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  odraz mirror write-back dr --all --dry-run
  odraz mirror write-back dr --all
  odraz mirror write-back dr --topics orders --stop

It writes to Kafka: records, group offsets, and new topics and partitions. If one topic is refused, none starts.
Repeat it to try failed partitions again. `odraz mirror switchover --back` returns the topics to Kafka.")]
pub struct WriteBack {
    #[command(flatten)]
    chosen: MirrorTopics,
    /// Check both clusters and list every change, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Delete and recreate a topic at Kafka whose log cannot be continued, after saving the records that only Kafka has
    #[arg(long)]
    yes: bool,
    /// End the write-back, and leave Kafka as it is, fence included
    #[arg(long, conflicts_with_all = ["yes", "timeout"])]
    stop: bool,
    /// Stop waiting for Kafka's topics to be ready after this long. The write-back goes on
    #[arg(long, value_name = "D", value_parser = parse_duration, default_value = "5m")]
    timeout: Duration,
}

impl WriteBack {
    pub async fn run(self, admin: &Admin) -> Result<(), Failure> {
        let request = self.request();
        let starts = request.action == WriteBackAction::Start;
        let answer = admin.call(&request).await.and_then(|response| Plan::new(&request, response));
        let plan = answer.inspect_err(|failure| {
            if !self.dry_run && failure.leaves_doubt() {
                output::note("the change may have been made; run this command again to be sure");
            }
        })?;
        plan.report(admin)?;
        if !starts {
            return Ok(());
        }
        follow::until_prepared(admin, &request.mirror_name, &plan.partition_counts(), self.timeout).await?;
        if !admin.json {
            let (mirror, select) = (&request.mirror_name, select_flag(&request.topic_patterns));
            let hint = format!("To wait until Kafka has caught up, run: odraz mirror wait {mirror} {select}");
            output::print(&format!("\n{}", escaped(&hint)))?;
        }
        Ok(())
    }

    fn request(&self) -> WriteBackRequest {
        WriteBackRequest {
            mirror_name: self.chosen.name.clone(),
            action: match (self.stop, self.dry_run) {
                (false, true) => WriteBackAction::DryRun,
                (false, false) => WriteBackAction::Start,
                (true, true) => WriteBackAction::DryRunOfStop,
                (true, false) => WriteBackAction::Stop,
            },
            topic_patterns: self.chosen.select.patterns(),
            may_recreate: self.yes,
        }
    }
}

/// Fails if the node that takes the next call is too old to know write-back. It selects nothing and changes nothing.
pub async fn require_support(admin: &Admin, mirror: &str) -> Result<(), Failure> {
    let probe = WriteBackRequest {
        mirror_name: mirror.to_owned(),
        action: WriteBackAction::DryRunOfStop,
        ..Default::default()
    };
    admin.call(&probe).await.map(drop)
}
