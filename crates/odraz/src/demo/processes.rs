//! Child processes of this same binary, which end when they are dropped.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Duration;

use odraz_settings::Address;
use tokio::time::sleep;

use super::narrator::Narrator;
use crate::failure::Failure;

const POLL_INTERVAL: Duration = Duration::from_millis(5);

struct Process {
    child: Child,
    arguments: String,
    /// Holds its standard output and its standard error.
    transcript: PathBuf,
}

impl Process {
    fn start(narrator: &Narrator, folder: &Path, name: &str, arguments: String) -> Result<Self, Failure> {
        narrator.command(&arguments)?;
        let transcript = folder.join(format!("{name}.txt"));
        let spawn = || -> io::Result<Child> {
            let file = File::create(&transcript)?;
            Command::new(std::env::current_exe()?)
                .args(arguments.split(' '))
                .current_dir(folder)
                .env("ODRAZ_LOG", "error")
                .stdin(Stdio::null())
                .stdout(file.try_clone()?)
                .stderr(file)
                .spawn()
        };
        let child =
            spawn().map_err(|error| Failure::Work(format!("cannot run odraz {arguments}: {error}")))?;
        Ok(Self { child, arguments, transcript })
    }

    fn said(&self) -> Result<String, Failure> {
        fs::read_to_string(&self.transcript).map_err(|error| self.failure(error))
    }

    fn exit_status(&mut self) -> Result<Option<ExitStatus>, Failure> {
        self.child.try_wait().map_err(|error| self.failure(error))
    }

    fn failure(&self, cause: impl std::fmt::Display) -> Failure {
        Failure::Work(format!("odraz {} failed: {cause}", self.arguments))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Neither can fail for a child of this process, even one that has ended.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Runs `odraz ARGUMENTS` to its end, and shows what it printed.
pub async fn run_command(narrator: &Narrator, folder: &Path, arguments: String) -> Result<(), Failure> {
    let mut process = Process::start(narrator, folder, "command", arguments)?;
    loop {
        if let Some(status) = process.exit_status()? {
            narrator.quote(&process.said()?)?;
            return if status.success() { Ok(()) } else { Err(process.failure(status)) };
        }
        sleep(POLL_INTERVAL).await;
    }
}

/// A cluster of one. Dropping it sends SIGKILL.
pub struct Node {
    process: Process,
    pub address: Address,
}

impl Node {
    pub async fn start(narrator: &Narrator, folder: &Path, name: &str) -> Result<Self, Failure> {
        let arguments = format!("serve --data-dir {name} --listen 127.0.0.1:0 --http off");
        let mut process = Process::start(narrator, folder, name, arguments)?;
        loop {
            let (ended, said) = (process.exit_status()?, process.said()?);
            if let Some(status) = ended {
                narrator.quote(&said)?;
                return Err(process.failure(status));
            }
            if let Some(address) = ready_address(&said) {
                narrator.quote(&said)?;
                return Ok(Self { process, address });
            }
            sleep(POLL_INTERVAL).await;
        }
    }

    pub fn process_id(&self) -> u32 {
        self.process.child.id()
    }
}

fn ready_address(said: &str) -> Option<Address> {
    let (line, _) = said.split_once("ready kafka=")?.1.split_once('\n')?;
    line.split(' ').next()?.parse().ok()
}
