//! `odraz cluster-mirrors`: KIP-1279's `kafka-cluster-mirrors.sh`, with its flags, words and columns.
//!
//! Standard output has only what the KIP's tool prints. All that Odraz has to add goes to standard error.

mod actions;
mod columns;
pub mod standalone;

use std::path::PathBuf;

use odraz_settings::Patterns;

use crate::admin::{Admin, AdminFlags};
use crate::failure::Failure;
use crate::mirror::select::{items, parse_mirror_name, parse_patterns};
use crate::{cli, output};

const AFTER_HELP: &str = "Examples:
  odraz cluster-mirrors -b standby:9092 --create --mirror dr --mirror-config dr.properties
  odraz cluster-mirrors -b standby:9092 --start --mirror dr --topics '.*' --exclude 'tmp-.*'
  odraz cluster-mirrors --bootstrap-server standby:9092 --describe --json
  odraz cluster-mirrors --bootstrap-server standby:9092 --stop --mirror dr --topics '.*'

A link to the binary that is named kafka-cluster-mirrors.sh, kafka-cluster-mirrors or cluster-mirrors runs this \
command. It then needs --bootstrap-server, and exits with 0 or 1.

--start never cuts records; `odraz mirror start --yes` does. --json is only for --describe, where -1 stands for an \
unknown offset or lag.";

/// Manage mirrors with the flags and output of KIP-1279's kafka-cluster-mirrors.sh
#[derive(Debug, clap::Args)]
// Kafka's tools take any abbreviation that fits one flag.
#[command(version, infer_long_args = true, after_help = AFTER_HELP)]
pub struct KipTool {
    #[command(flatten)]
    action: Action,
    /// The mirror
    #[arg(long, value_name = "NAME", value_parser = parse_mirror_name)]
    mirror: Option<String>,
    /// The mirror's properties, with the source's bootstrap.servers
    #[arg(long, value_name = "FILE")]
    mirror_config: Option<PathBuf>,
    /// Comma-separated names, or regular expressions that match the whole name
    #[arg(long, value_name = "PATTERNS", value_parser = parse_patterns)]
    topics: Vec<Patterns>,
    /// With --start, topics to leave out
    #[arg(long, value_name = "PATTERNS")]
    exclude: Vec<Patterns>,
    /// With --describe, show only failed partitions, and why
    #[arg(long)]
    failed: bool,
}

#[derive(Debug, clap::Args)]
#[group(required = true, multiple = false)]
struct Action {
    /// Try the source, then save the mirror. Needs --mirror and --mirror-config
    #[arg(long)]
    create: bool,
    /// Start copying topics, and those that match later. Needs --mirror and --topics
    #[arg(long)]
    start: bool,
    /// Fail topics over, and return when they are writable. Needs --mirror and --topics
    #[arg(long)]
    stop: bool,
    /// Halt the copying of topics, which stay read-only. Needs --mirror and --topics
    #[arg(long)]
    pause: bool,
    /// Go on copying paused topics. Needs --mirror and --topics
    #[arg(long)]
    resume: bool,
    /// Try failed partitions again. Needs --mirror and --topics
    #[arg(long)]
    recover: bool,
    /// Delete a mirror whose topics are all stopped. Needs --mirror
    #[arg(long)]
    delete: bool,
    /// List the mirrors
    #[arg(long)]
    list: bool,
    /// Show each partition's offsets, lag and state, in all mirrors or in --mirror
    #[arg(long)]
    describe: bool,
}

impl KipTool {
    pub fn run(self, flags: &AdminFlags) -> Result<(), Failure> {
        self.check_flags(flags.json)?;
        let admin = Admin::new(flags)?;
        cli::block_on(tokio::runtime::Builder::new_current_thread(), self.act(&admin))
    }

    /// Refuses what the KIP's tool refuses, and tells of what that passes over in silence.
    fn check_flags(&self, json: bool) -> Result<(), Failure> {
        let Action { create, start, stop, pause, resume, recover, list, describe, .. } = self.action;
        let takes_topics = start || stop || pause || resume || recover;
        let (has_mirror, has_file) = (self.mirror.is_some(), self.mirror_config.is_some());
        let has_topics = !self.topics.is_empty();
        let faults = [
            (!has_mirror && !list && !describe, "this action needs --mirror NAME"),
            (create && !has_file, "--create needs --mirror-config FILE, with the source's bootstrap.servers"),
            (takes_topics && !has_topics, "this action needs --topics; '.*' stands for all of them"),
            (!self.exclude.is_empty() && !start, "--exclude is only valid with --start"),
            (json && !describe, "--json is only valid with --describe; each `odraz mirror` command takes it"),
            (self.failed && !describe, "--failed is only valid with --describe"),
        ];
        if let Some((_, fault)) = faults.iter().find(|(applies, _)| *applies) {
            return Err(Failure::Usage((*fault).to_owned()));
        }
        let idle = [
            (has_mirror && list, "--mirror"),
            (has_file && !create, "--mirror-config"),
            (has_topics && !takes_topics, "--topics"),
        ];
        for (_, flag) in idle.iter().filter(|(applies, _)| *applies) {
            output::notices(&[format!("{flag} has no effect with this action")]);
        }
        Ok(())
    }

    async fn act(&self, admin: &Admin) -> Result<(), Failure> {
        let (mirror, topics) = (self.mirror.as_deref().unwrap_or_default(), items(&self.topics));
        match self.action {
            Action { create: true, .. } => {
                actions::create(admin, mirror, self.mirror_config.as_deref()).await
            }
            Action { start: true, .. } => actions::start(admin, mirror, topics, items(&self.exclude)).await,
            Action { stop: true, .. } => actions::stop(admin, mirror, topics).await,
            Action { pause: true, .. } => actions::pause(admin, mirror, topics).await,
            Action { resume: true, .. } => actions::resume(admin, mirror, topics).await,
            Action { recover: true, .. } => actions::recover(admin, mirror, topics).await,
            Action { delete: true, .. } => actions::delete(admin, mirror).await,
            Action { list: true, .. } => actions::list(admin).await,
            Action { .. } => actions::describe(admin, self.mirror.as_deref(), self.failed).await,
        }
    }
}
