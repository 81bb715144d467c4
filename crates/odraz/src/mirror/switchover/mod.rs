//! `odraz mirror switchover`.

mod back;
mod follow;
mod lift;
mod outcome;

use std::hash::{BuildHasher, RandomState};
use std::path::PathBuf;
use std::time::Duration;

use odraz_settings::parse_duration;
use odraz_settings::parts::split_long_values;
use odraz_wire::Uuid;
use odraz_wire::mirror::MirrorConfig;
use odraz_wire::switchover::{Action, SwitchOverRequest};

use super::select::{MirrorTopics, parse_mirror_name};
use crate::admin::Admin;
use crate::failure::Failure;
use crate::properties;

const REVERSE_FLAGS: [&str; 4] = ["reverse_name", "reverse_source", "reverse_config", "reverse_set"];

/// Move topics here on purpose, losing nothing or changing nothing
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  odraz mirror switchover dr --all --dry-run
  odraz mirror switchover dr --all
  odraz mirror switchover dr --topics orders --reverse-config standby.properties
  odraz mirror switchover dr --all --back

It fences the source's producers, copies the rest, syncs the offsets a last time and makes the topics writable here.
An Odraz source then mirrors them from here. If it times out or is interrupted, the source takes writes again.
With --back, it refuses writes here, writes the rest and the group offsets to Kafka, mirrors the topics again and lifts
the fence at Kafka. If that times out or is interrupted, this cluster takes writes again.")]
pub struct Switchover {
    #[command(flatten)]
    chosen: MirrorTopics,
    /// Check both clusters and show the plan, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Undo it if the topics are not stopped after this long
    #[arg(long, value_name = "D", value_parser = parse_duration, default_value = "60s")]
    timeout: Duration,
    /// Return topics that are written back to Apache Kafka, and mirror them from there again
    #[arg(
        long,
        conflicts_with_all = REVERSE_FLAGS,
        conflicts_with_all = ["producers_stopped", "no_reverse", "stores_on_nodes", "lift_fence"]
    )]
    back: bool,
    /// You have stopped the producers: change nothing at the source, and only check that its logs stand still
    #[arg(long, conflicts_with_all = REVERSE_FLAGS)]
    producers_stopped: bool,
    /// Leave an Odraz source fenced, without a mirror of this cluster
    #[arg(long, conflicts_with_all = REVERSE_FLAGS)]
    no_reverse: bool,
    /// The source's mirror of this cluster [default: one that it has, or else NAME]
    #[arg(long, value_name = "NAME", value_parser = parse_mirror_name)]
    reverse_name: Option<String>,
    /// Where the source reaches this cluster [default: the addresses that it advertises to this command]
    #[arg(long, value_name = "HOST:PORT[,...]")]
    reverse_source: Option<String>,
    /// The properties of the reverse mirror, such as its login
    #[arg(long, value_name = "FILE")]
    reverse_config: Option<PathBuf>,
    /// A property of the reverse mirror, which overrides the file; may be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    reverse_set: Vec<String>,
    #[command(flatten)]
    stores: properties::StoreFlags,
    /// With -b at an Odraz source: take writes again, as the cluster that the topics moved to is gone for good
    #[arg(long, conflicts_with_all = REVERSE_FLAGS, conflicts_with_all = ["dry_run", "producers_stopped", "no_reverse"])]
    lift_fence: bool,
}

impl Switchover {
    pub async fn run(self, admin: &Admin) -> Result<(), Failure> {
        if self.lift_fence {
            return lift::run(admin, &self.chosen).await;
        }
        let request = self.request(admin)?;
        let status = if self.dry_run {
            follow::propose(admin, &request).await?
        } else {
            follow::to_its_end(admin, &request).await?
        };
        if self.back {
            return back::report(admin, &request, status);
        }
        outcome::report(admin, &request, status).await
    }

    fn request(&self, admin: &Admin) -> Result<SwitchOverRequest, Failure> {
        let mut reverse = properties::gather(self.reverse_config.as_deref(), &self.reverse_set)?;
        reverse.extend(self.reverse_source.clone().map(|address| ("bootstrap.servers".to_owned(), address)));
        self.stores.apply(&mut reverse)?;
        admin.warn_of_plaintext(&reverse);
        let parts = split_long_values(&reverse).into_iter();
        Ok(SwitchOverRequest {
            mirror_name: self.chosen.name.clone(),
            action: if self.dry_run { Action::DryRun } else { Action::Begin },
            id: Uuid::from_random(std::array::from_fn(|index| RandomState::new().hash_one(index) as u8)),
            topic_patterns: self.chosen.select.patterns(),
            timeout_ms: self.timeout.as_millis().try_into().unwrap_or(i64::MAX),
            producers_stopped: self.producers_stopped,
            is_back: self.back,
            skips_reversal: self.no_reverse,
            reverse_name: self.reverse_name.clone(),
            reverse_config: parts.map(|(name, value)| MirrorConfig { name, value: Some(value) }).collect(),
            ..Default::default()
        })
    }
}
