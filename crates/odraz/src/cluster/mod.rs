//! `odraz cluster`.

mod advice;
mod members;
mod status;
mod status_text;
mod synchrony;

use odraz_settings::{Address, parse_voter};

use crate::admin::Admin;
use crate::failure::Failure;

/// Watch a cluster, and change its members
#[derive(Debug, clap::Subcommand)]
#[command(after_help = "Examples:
  odraz cluster status
  odraz cluster add-voter 4@node-4:9093")]
pub enum Command {
    /// Show the nodes, the quorum and the partitions at risk
    ///
    /// Exits with 1 if the quorum has no leader, or a partition has none or is below min.insync.replicas
    /// or min.insync.mirrors.
    #[command(after_help = "Examples:\n  odraz cluster status\n  odraz cluster status -b node-2:9092 --json")]
    Status,
    /// Make a running node a voter of the metadata quorum
    #[command(after_help = "Example:\n  odraz cluster add-voter 4@node-4:9093")]
    AddVoter {
        /// The node's ID and its controller listener
        #[arg(value_name = "ID@HOST:PORT", value_parser = parse_voter)]
        voter: (i32, Address),
    },
    /// Take a node's vote away. It stays a broker
    #[command(after_help = "Example:\n  odraz cluster remove-voter 3")]
    RemoveVoter {
        /// Its node.id
        id: i32,
    },
    /// Unregister a dead node that holds no replicas, and drop it from the quorum
    #[command(after_help = "Example:\n  odraz cluster forget 3")]
    Forget {
        /// Its node.id
        id: i32,
    },
}

impl Command {
    pub async fn run(self, admin: &Admin) -> Result<(), Failure> {
        match self {
            Self::Status => status::run(admin).await,
            Self::AddVoter { voter: (id, address) } => members::add_voter(admin, id, address).await,
            Self::RemoveVoter { id } => members::remove_voter(admin, id).await,
            Self::Forget { id } => members::forget(admin, id).await,
        }
    }
}
