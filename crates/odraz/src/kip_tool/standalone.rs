//! The binary under the name of the KIP's tool. Scripts written for that tool know only the exit codes 0 and 1.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, Command, FromArgMatches};

use super::{AFTER_HELP, KipTool};
use crate::admin::AdminFlags;

const NAMES: [&str; 3] = ["kafka-cluster-mirrors.sh", "kafka-cluster-mirrors", "cluster-mirrors"];

/// The tool's name that this process was called by, if any.
pub fn called_name() -> Option<&'static str> {
    let program = PathBuf::from(std::env::args_os().next()?);
    NAMES.into_iter().find(|name| program.ends_with(name))
}

pub fn run(name: &'static str) -> ExitCode {
    match parse(name) {
        Ok((tool, flags)) => match tool.run(&flags) {
            Ok(()) => ExitCode::SUCCESS,
            Err(failure) => {
                failure.tell();
                ExitCode::FAILURE
            }
        },
        Err(error) => {
            let _ = error.print();
            if error.use_stderr() { ExitCode::FAILURE } else { ExitCode::SUCCESS }
        }
    }
}

fn parse(name: &'static str) -> Result<(KipTool, AdminFlags), clap::Error> {
    let matches = AdminFlags::augment_args(KipTool::augment_args(Command::new(name)))
        .mut_arg("bootstrap_server", |arg| arg.global(false).required(true).help("The Odraz cluster"))
        .after_help(AFTER_HELP.replace("odraz cluster-mirrors", name))
        .arg_required_else_help(true)
        .try_get_matches()?;
    Ok((KipTool::from_arg_matches(&matches)?, AdminFlags::from_arg_matches(&matches)?))
}
