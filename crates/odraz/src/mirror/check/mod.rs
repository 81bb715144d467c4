//! `odraz mirror check`.

mod report;
mod space;
mod text;

use std::path::PathBuf;

use clap::builder::PossibleValuesParser;
use odraz_settings::{SettingsError, parse_duration};
use odraz_wire::readiness::{AT_RISK, CheckMirrorRequest, Code, FAILED_OVER, Limits, READY};

use super::select::parse_mirror_name;
use crate::admin::Admin;
use crate::failure::Failure;
use crate::output;
use report::Report;
pub use space::Space;

/// Say whether a failover would work now, and what it would cost
///
/// For topics that are written back, it says whether a switchover back would.
/// The exit code is 0 if the mirror is ready or has only warnings, and 1 if it has a problem or has been failed over.
/// Each limit's default is a check.* key of the mirror.
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  odraz mirror check dr
  odraz mirror check dr --strict --max-lag 5s --ignore quotas --json")]
pub struct Check {
    /// The mirror
    #[arg(value_parser = parse_mirror_name)]
    name: String,
    /// Exit with 1 on a warning too
    #[arg(long)]
    strict: bool,
    /// Name up to 100 things for each finding, and not only 3
    #[arg(long)]
    verbose: bool,
    /// Findings to accept, beside those of the mirror's check.ignore
    #[arg(
        long,
        value_name = "CODES",
        value_delimiter = ',',
        value_parser = PossibleValuesParser::new(Code::IGNORABLE.iter().copied()),
        hide_possible_values = true
    )]
    ignore: Vec<String>,
    /// The most that a partition may be behind [default: 30s]
    #[arg(long, value_name = "D", value_parser = parse_millis)]
    max_lag: Option<i64>,
    /// The longest that the source may be silent [default: 30s]
    #[arg(long, value_name = "D", value_parser = parse_millis)]
    max_contact_age: Option<i64>,
    /// How old the group offsets may be [default: 1m]
    #[arg(long, value_name = "D", value_parser = parse_millis)]
    max_group_age: Option<i64>,
    /// How long topics, configs and ACLs may take to follow the source [default: 2m]
    #[arg(long, value_name = "D", value_parser = parse_millis)]
    max_sync_age: Option<i64>,
    /// The least time until the source deletes records that are not copied yet [default: 1h]
    #[arg(long, value_name = "D", value_parser = parse_millis)]
    min_retention_left: Option<i64>,
    /// The share of each disk that should be free [default: 10]
    #[arg(long, value_name = "PERCENT", value_parser = parse_percent)]
    min_disk_free: Option<i64>,
    #[arg(from_global)]
    bootstrap_server: Option<String>,
    #[arg(from_global)]
    command_config: Option<PathBuf>,
}

fn parse_millis(text: &str) -> Result<i64, SettingsError> {
    Ok(parse_duration(text)?.as_millis().try_into().unwrap_or(i64::MAX))
}

fn parse_percent(text: &str) -> Result<i64, &'static str> {
    let percent = text.trim().trim_end_matches('%').parse().ok();
    percent.filter(|percent| (0..=100).contains(percent)).ok_or("write a whole number from 0 to 100")
}

impl Check {
    pub async fn run(self, admin: &Admin) -> Result<(), Failure> {
        let name = &self.name;
        let limits = Limits {
            max_lag_ms: self.max_lag.unwrap_or(-1),
            max_contact_age_ms: self.max_contact_age.unwrap_or(-1),
            max_group_age_ms: self.max_group_age.unwrap_or(-1),
            max_sync_age_ms: self.max_sync_age.unwrap_or(-1),
            min_retention_left_ms: self.min_retention_left.unwrap_or(-1),
            min_disk_free_percent: self.min_disk_free.unwrap_or(-1),
        };
        let request = CheckMirrorRequest { mirror_name: name.clone(), limits, ignored: self.ignore.clone() };
        let response = admin.call(&request).await?;
        response.error_code.into_result(response.error_message.clone())?;
        let report = Report::new(name, response, &self.connection_flags());
        let look =
            text::Look { is_verbose: self.verbose, has_colour: output::takes_colour(&std::io::stdout()) };
        admin.report(&report, &text::render(&report, look))?;
        match report.verdict.as_str() {
            READY => Ok(()),
            AT_RISK if !self.strict => Ok(()),
            AT_RISK => Err(Failure::Work(format!("mirror {name} has warnings, and --strict counts them"))),
            FAILED_OVER => Err(Failure::Work(format!("mirror {name} has been failed over"))),
            _ => Err(Failure::Work(format!("mirror {name} is not ready"))),
        }
    }

    /// What a command needs to reach the same cluster as this one.
    fn connection_flags(&self) -> String {
        let config = self.command_config.as_ref().map(|path| path.display().to_string());
        let flags = [("-b", self.bootstrap_server.clone()), ("--command-config", config)];
        flags.into_iter().filter_map(|(flag, value)| Some(format!(" {flag} {}", quoted(&value?)))).collect()
    }
}

/// One word for a shell.
fn quoted(text: &str) -> String {
    if text.chars().all(|character| character.is_ascii_alphanumeric() || "_-.,:/".contains(character)) {
        text.to_owned()
    } else {
        format!("'{}'", text.replace('\'', r"'\''"))
    }
}
