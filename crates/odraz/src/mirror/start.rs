//! `odraz mirror start`.

use odraz_settings::Patterns;
use odraz_wire::mirror::StartMirrorTopicsRequest;

use super::check::Space;
use super::results::{Results, Wording};
use super::select::{MirrorTopics, items, parse_patterns};
use crate::admin::Admin;
use crate::failure::Failure;
use crate::output::escaped;

/// Start copying topics, and also those that match later. One that has data here is aligned first
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  odraz mirror start dr --topics 'orders,payments-.*'
  odraz mirror start dr --all --exclude 'tmp-.*' --dry-run
  odraz mirror start back --all --yes")]
pub struct Start {
    #[command(flatten)]
    chosen: MirrorTopics,
    /// Topics to leave out, added to the mirror's topics.exclude
    #[arg(long, value_name = "PATTERNS", value_parser = parse_patterns)]
    exclude: Vec<Patterns>,
    /// Show what would start and be cut, and whether it fits on the disks. Change nothing
    #[arg(long)]
    dry_run: bool,
    /// Cut the records that the source lacks, after saving them in the topic __rescue.<topic>
    #[arg(long)]
    yes: bool,
}

impl Start {
    pub async fn run(self, admin: &Admin) -> Result<(), Failure> {
        let request = StartMirrorTopicsRequest {
            exclude_patterns: items(&self.exclude),
            dry_run: self.dry_run,
            may_cut: self.yes,
            ..request(admin, &self.chosen.name, self.chosen.select.patterns())
        };
        let changed = if self.dry_run { "Would start" } else { "Started" };
        let (results, lines) =
            send(admin, request, Wording { changed, unchanged: "Already started" }).await?;
        results.report(admin, &lines)?;
        results.space.as_ref().map_or(Ok(()), Space::require_room)
    }
}

pub fn request(admin: &Admin, mirror: &str, patterns: Vec<String>) -> StartMirrorTopicsRequest {
    StartMirrorTopicsRequest {
        mirror_name: mirror.to_owned(),
        topic_patterns: Some(patterns),
        timeout_ms: admin.timeout_ms(),
        ..Default::default()
    }
}

/// Returns the results, and the lines that tell them.
pub async fn send(
    admin: &Admin,
    request: StartMirrorTopicsRequest,
    wording: Wording,
) -> Result<(Results, Vec<String>), Failure> {
    let results = Results::new(&request.mirror_name, admin.call(&request).await?)?;
    let results = Results { dry_run: request.dry_run, ..results };
    let mut lines = [results.lines(wording), results.cut_lines()].concat();
    lines.extend(results.space.iter().flat_map(Space::lines));
    if results.topics.is_empty() {
        let patterns = escaped(&request.topic_patterns.unwrap_or_default().join(","));
        let saved = if request.dry_run { "would be" } else { "was" };
        let line = format!(
            "No topic at the source matches '{patterns}' yet, apart from any that topics.exclude leaves out or on which the mirror lacks DESCRIBE. \
             The pattern {saved} saved, so that topics which match later start by themselves."
        );
        if admin.json {
            crate::output::note(&line);
        }
        lines.push(line);
    }
    Ok((results, lines))
}
