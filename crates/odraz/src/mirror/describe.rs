//! `odraz mirror describe`.

use std::io::IsTerminal;
use std::time::Duration;

use super::select::parse_mirror_name;
use super::status::{FAILED, Status};
use super::status_text::{partition_problems, sync_problems, table};
use crate::admin::Admin;
use crate::failure::Failure;
use crate::output::{self, Reader};

const WATCH_INTERVAL: Duration = Duration::from_secs(1);
const CLEAR_SCREEN: &str = "\u{1b}[H\u{1b}[2J";

/// Show each partition's state, lag and problems
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  odraz mirror describe
  odraz mirror describe dr --failed --json")]
pub struct Describe {
    /// The mirror [default: all]
    #[arg(value_parser = parse_mirror_name)]
    name: Option<String>,
    /// Show only failed partitions
    #[arg(long)]
    failed: bool,
    /// Show it again every second; with --json, one array on each line
    #[arg(long)]
    watch: bool,
}

impl Describe {
    pub async fn run(self, admin: &Admin) -> Result<(), Failure> {
        let redraws = self.watch && !admin.json && std::io::stdout().is_terminal();
        let clear = if redraws { CLEAR_SCREEN } else { "" };
        let mut reader = output::print(&format!("{clear}{}", self.read(admin).await?))?;
        while self.watch && reader == Reader::Present {
            tokio::time::sleep(WATCH_INTERVAL).await;
            match self.read(admin).await {
                Ok(text) => reader = output::print(&format!("{clear}{text}"))?,
                // The node may come back. Until then, its last state must not pass for the present one.
                Err(Failure::Unreachable(error)) => {
                    if redraws {
                        reader = output::print(clear)?;
                    }
                    output::note(&format!("error: {error}"));
                }
                Err(failure) => return Err(failure),
            }
        }
        Ok(())
    }

    async fn read(&self, admin: &Admin) -> Result<String, Failure> {
        let mut status = Status::read(admin, self.name.as_deref()).await?;
        status.partitions.retain(|partition| !self.failed || partition.state == FAILED);
        if admin.json {
            // The array has no place for these.
            sync_problems(&status).iter().for_each(|line| output::note(line));
            return output::json(&status.partitions);
        }
        let head = match (status.partitions.is_empty(), self.failed) {
            (true, true) => "No failed partitions found".to_owned(),
            (true, false) => "No mirror partitions found".to_owned(),
            (false, _) => table(&status.partitions),
        };
        let problems = [partition_problems(&status.partitions), sync_problems(&status)].concat();
        Ok(if problems.is_empty() { head } else { format!("{head}\n\n{}", problems.join("\n")) })
    }
}
