//! `odraz mirror`: one file for each command.

mod acl_notices;
mod alter;
mod check;
pub mod create;
mod describe;
pub mod failover;
mod import_mm2;
pub mod list;
mod report;
pub mod results;
pub mod select;
mod start;
pub mod status;
pub mod status_text;
mod steer;
mod switchover;
mod targets;
mod verify;
mod wait;
mod write_back;

use crate::admin::Admin;
use crate::failure::Failure;

/// Create, steer and watch mirrors
#[derive(Debug, clap::Subcommand)]
#[command(after_help = "Examples:
  odraz mirror create dr --source kafka-1:9092 --all
  odraz mirror describe dr")]
pub enum Command {
    Create(create::Create),
    Start(start::Start),
    /// Halt the copying of topics, which stay read-only
    #[command(after_help = "Example:\n  odraz mirror pause dr --topics 'orders,payments-.*'")]
    Pause(select::MirrorTopics),
    /// Go on copying paused topics
    #[command(after_help = "Example:\n  odraz mirror resume dr --all")]
    Resume(select::MirrorTopics),
    /// Try failed partitions again
    #[command(after_help = "Example:\n  odraz mirror recover dr --topics orders")]
    Recover(select::MirrorTopics),
    Failover(failover::Failover),
    Switchover(switchover::Switchover),
    WriteBack(write_back::WriteBack),
    Report(failover::ShowReport),
    /// List the mirrors and their sources
    #[command(after_help = "Example:\n  odraz mirror list -b standby-1:9092")]
    List,
    Describe(describe::Describe),
    Wait(wait::Wait),
    Check(check::Check),
    Verify(verify::Verify),
    ImportMm2(import_mm2::ImportMm2),
    Alter(alter::Alter),
    Delete(failover::Delete),
}

impl Command {
    pub async fn run(self, admin: &Admin) -> Result<(), Failure> {
        match self {
            Self::Create(create) => create.run(admin).await,
            Self::Start(start) => start.run(admin).await,
            Self::Pause(topics) => steer::pause(admin, &topics).await,
            Self::Resume(topics) => steer::resume(admin, &topics).await,
            Self::Recover(topics) => steer::recover(admin, &topics).await,
            Self::Failover(failover) => failover.run(admin).await,
            Self::Switchover(switchover) => switchover.run(admin).await,
            Self::WriteBack(write_back) => write_back.run(admin).await,
            Self::Report(report) => report.run(admin).await,
            Self::Delete(delete) => delete.run(admin).await,
            Self::List => list::run(admin).await,
            Self::Describe(describe) => describe.run(admin).await,
            Self::Wait(wait) => wait.run(admin).await,
            Self::Check(command) => command.run(admin).await,
            Self::Verify(command) => command.run(admin).await,
            Self::ImportMm2(command) => command.run(admin).await,
            Self::Alter(alter) => alter.run(admin).await,
        }
    }
}
