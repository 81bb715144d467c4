//! The least that a copier which checks its data can do: fetch, check the CRC, write, never sync.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use odraz_testkit::{KafkaCluster, Process, temp_dir};

use super::{Backlog, Copier};
use crate::load::fetch_to_end;
use crate::meter::Sample;
use crate::topic::{PARTITIONS, Topic};

pub struct BareLoop;

impl Copier for BareLoop {
    fn name(&self) -> &'static str {
        "Bare loop"
    }

    fn copy(&self, _: &KafkaCluster, backlog: &Backlog) -> Result<Sample> {
        let dir = temp_dir("bare-loop");
        let log = dir.path().join("output");
        let mut command = Command::new(std::env::current_exe()?);
        command.args(["--bare-loop", &backlog.topic.address, &backlog.topic.name]).arg(dir.path());
        let process = Process::spawn(&mut command, &log);
        let outcome = backlog.watch_exact_copy(process.pid(), dir.path(), || Ok(true));
        outcome.inspect_err(|_| eprintln!("{}", fs::read_to_string(&log).unwrap_or_default()))
    }
}

/// The child process. It stays after the copy, so that its clock and its memory can still be read.
pub fn copy_and_stay(address: &str, topic: &str, data_dir: &Path) -> Result<()> {
    let create_segment = |partition| {
        let dir = data_dir.join(format!("{topic}-{partition}"));
        fs::create_dir(&dir)?;
        File::create(dir.join("0.log"))
    };
    let mut segments = (0..PARTITIONS).map(create_segment).collect::<Result<Vec<_>, _>>()?;
    fetch_to_end(&Topic { address: address.to_owned(), name: topic.to_owned() }, |partition, bytes| {
        odraz_records::batches(bytes).try_for_each(|batch| batch?.check_crc())?;
        Ok(segments[partition].write_all(bytes)?)
    })?;
    loop {
        std::thread::park();
    }
}
