//! `odraz mirror describe`.

mod screen;
mod watch;

use super::select::parse_mirror_name;
use super::status::Status;
use super::status_text::{partition_problems, sync_problems, table};
use crate::admin::Admin;
use crate::failure::Failure;
use crate::output::{self, counted};

/// Show each partition's state, lag and problems
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  odraz mirror describe
  odraz mirror describe dr --watch
  odraz mirror describe dr --failed --json")]
pub struct Describe {
    /// The mirror [default: all]
    #[arg(value_parser = parse_mirror_name)]
    name: Option<String>,
    /// Show only failed partitions, and those whose write-back has failed or is blocked
    #[arg(long)]
    failed: bool,
    /// Show it again every second, the worst first if the terminal is too small; with --json, one array on each line
    #[arg(long)]
    watch: bool,
}

/// One answer of the node, cut down to what was asked for.
struct View {
    status: Status,
    /// Stands in place of a table without rows.
    when_empty: &'static str,
    /// Trouble that no row has a place for.
    remarks: Vec<String>,
}

impl Describe {
    pub async fn run(self, admin: &Admin) -> Result<(), Failure> {
        if self.watch {
            return watch::run(&self, admin).await;
        }
        let view = self.read(admin).await?;
        if admin.json {
            view.remarks.iter().for_each(|line| output::note(line));
        }
        admin.report(&view.status.partitions, &view.text())
    }

    async fn read(&self, admin: &Admin) -> Result<View, Failure> {
        let mut status = Status::read(admin, self.name.as_deref()).await?;
        let mut remarks = sync_problems(&status);
        if !self.failed {
            return Ok(View { status, when_empty: "No mirror partitions found", remarks });
        }
        // A dead source fails no partition, and an empty list must not pass for health.
        let others = status.partitions.extract_if(.., |partition| !partition.needs_a_person());
        let troubled = others.filter(|partition| partition.has_error()).count();
        remarks.extend((troubled > 0).then(|| {
            format!(
                "Not failed, but with an error: {}; see them without --failed",
                counted(troubled, "partition")
            )
        }));
        Ok(View { status, when_empty: "No failed partitions found", remarks })
    }
}

impl View {
    fn table(&self) -> String {
        match &self.status.partitions[..] {
            [] => self.when_empty.to_owned(),
            partitions => table(partitions),
        }
    }

    fn problems(&self) -> Vec<String> {
        [partition_problems(&self.status.partitions), self.remarks.clone()].concat()
    }

    fn text(&self) -> String {
        let (table, problems) = (self.table(), self.problems());
        if problems.is_empty() { table } else { format!("{table}\n\n{}", problems.join("\n")) }
    }
}
