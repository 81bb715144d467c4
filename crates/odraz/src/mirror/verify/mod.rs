//! `odraz mirror verify`. The nodes do the comparing, as only they hold the mirror's credentials.

mod amounts;
mod driver;
mod pace;
mod report;
mod text;

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::ValueEnum;
use jiff::Timestamp;
use odraz_settings::parse_duration;
use odraz_wire::verification::*;

use super::select::{Select, no_match, parse_mirror_name};
use crate::admin::Admin;
use crate::failure::Failure;
use crate::output::shell_word;
use amounts::{parse_percent, parse_rate};
use driver::Task;
use report::{Report, Verdict};

/// Compare the copy with its source, and name the first difference
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  odraz mirror verify dr
  odraz mirror verify dr --topics orders --rate 20MiB --report audit.json
  odraz mirror verify dr --sample 1%

It exits with 0 if all that was compared is the same, and with 1 on a difference or if something could not be compared.")]
pub struct Verify {
    /// The mirror
    #[arg(value_parser = parse_mirror_name)]
    name: String,
    #[command(flatten)]
    select: Select,
    /// Compare only this share of each partition's offsets, chosen at random, such as 5%
    #[arg(long, value_name = "PERCENT", value_parser = parse_percent)]
    sample: Option<f64>,
    /// Read at most this much a second from either side, such as 20MiB [default: no limit]
    #[arg(long, value_name = "SIZE", value_parser = parse_rate)]
    rate: Option<u64>,
    /// Compare only these, separated by commas [default: all]
    #[arg(long, value_name = "WHAT", value_enum, value_delimiter = ',')]
    only: Vec<Part>,
    /// Leave out the followers, which are otherwise compared with their leaders
    #[arg(long)]
    leaders_only: bool,
    /// How long to wait for a broker that stops answering, or for an overdue sync
    #[arg(long, value_name = "D", value_parser = parse_duration, default_value = "60s")]
    patience: Duration,
    /// Also write the whole result to this file, as JSON
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    #[arg(from_global)]
    bootstrap_server: Option<String>,
    #[arg(from_global)]
    command_config: Option<PathBuf>,
}

#[derive(Debug, Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    Records,
    Topics,
    Configs,
    Acls,
    Groups,
}

const SYNCED: [(Part, &str); 5] = [
    (Part::Topics, TOPICS),
    (Part::Configs, CONFIGS),
    (Part::Acls, ACLS),
    (Part::Groups, GROUPS),
    (Part::Groups, SHARE_GROUPS),
];

impl Verify {
    pub async fn run(self, admin: &Admin) -> Result<(), Failure> {
        self.report.as_deref().map_or(Ok(()), check_writable)?;
        let started_at = Timestamp::now();
        let request = VerifyMirrorRequest {
            mirror_name: self.name.clone(),
            topic_patterns: self.select.patterns(),
            sample: self.sample.unwrap_or(100.0) / 100.0,
            leaders_only: self.leaders_only,
            patience_ms: self.patience.as_millis().try_into().unwrap_or(i64::MAX),
            ..Default::default()
        };
        let plan = driver::read_plan(admin, &request).await?;
        if plan.topics.is_empty() {
            return Err(no_match(&self.name, &request.topic_patterns));
        }
        admin.survey().await?;
        let tasks = self.tasks(&plan);
        let mut outcomes = driver::run(admin, &request, &plan, &tasks, self.rate, self.patience).await?;
        for difference in outcomes.iter_mut().flat_map(|outcome| &mut outcome.differences) {
            difference.remedy = self.aimed_here(&difference.remedy);
        }
        let report = Report::new(&self, plan, started_at, tasks.into_iter().zip(outcomes));
        // The result is shown even if the file cannot be written, and the reverse.
        let written = self.report.as_deref().map_or(Ok(()), |path| write(path, &report));
        admin.report(&report, &text::render(&report))?;
        written?;
        match report.verdict {
            Verdict::Same => Ok(()),
            Verdict::Different => Err(Failure::Work(format!("mirror {} differs from its source", self.name))),
            _ => Err(Failure::Work(format!(
                "mirror {} could not be fully compared with its source",
                self.name
            ))),
        }
    }

    /// Gives each command in a remedy what it needs to reach the same cluster as this one.
    fn aimed_here(&self, remedy: &str) -> String {
        let config = self.command_config.as_ref().map(|path| path.display().to_string());
        let flags = [("-b", self.bootstrap_server.clone()), ("--command-config", config)];
        let flags: String = flags
            .into_iter()
            .filter_map(|(flag, value)| Some(format!(" {flag} {}", shell_word(&value?))))
            .collect();
        let aim = |part: &str| part.to_owned() + if part.starts_with("odraz mirror ") { &flags } else { "" };
        remedy.split('`').map(aim).collect::<Vec<_>>().join("`")
    }

    fn includes(&self, part: Part) -> bool {
        self.only.is_empty() || self.only.contains(&part)
    }

    fn tasks(&self, plan: &Plan) -> Vec<Task> {
        let synced = SYNCED.into_iter().filter(|(part, _)| self.includes(*part));
        let mut tasks: Vec<Task> = synced.map(|(_, subject)| Task { subject, ..Task::default() }).collect();
        for topic in plan.topics.iter().filter(|_| self.includes(Part::Records)) {
            let task = |partition| Task { subject: RECORDS, topic: topic.name.clone(), partition };
            tasks.extend((0..topic.partition_count).map(task));
        }
        tasks
    }
}

/// Hours of work must not end at a mistyped path. An earlier report stays until the new one is ready.
fn check_writable(path: &Path) -> Result<(), Failure> {
    let existed = path.symlink_metadata().is_ok();
    let opened = fs::File::options().append(true).create(true).open(path);
    opened
        .and_then(|_| if existed { Ok(()) } else { fs::remove_file(path) })
        .map_err(|error| Failure::Usage(format!("--report: cannot write {}: {error}", path.display())))
}

fn write(path: &Path, report: &Report) -> Result<(), Failure> {
    let text = serde_json::to_string_pretty(report).map_err(std::io::Error::other);
    text.and_then(|text| fs::write(path, text + "\n"))
        .map_err(|error| Failure::Work(format!("cannot write the report to {}: {error}", path.display())))
}
