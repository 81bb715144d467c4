//! The `odraz` commands of a person on call, who repeats each until it works.

use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use odraz_testkit::{MirrorRow, run};
use serde_json::Value;

use crate::history::{Failover, PARTITIONS, Site};
use crate::stage::{MIRROR_OF_KAFKA, MIRROR_OF_PEER};
use crate::{persist, tell};

/// A command that hangs on a stopped node is killed after this many seconds.
const COMMAND_SECONDS: &str = "40";
/// Faults go on for at most this long while a command is being repeated.
const FAULTY_TIME: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct Console {
    pub binary: PathBuf,
    pub kafka: String,
    pub sides: [String; 2],
    pub patience: Duration,
}

/// A topic's mirror.
#[derive(Clone, Copy)]
pub struct Standby<'a> {
    pub side: usize,
    pub mirror: &'static str,
    pub topic: &'a str,
}

impl<'a> Standby<'a> {
    pub fn of(home: Site, topic: &'a str) -> Self {
        match home {
            Site::Kafka => Self { side: 0, mirror: MIRROR_OF_KAFKA, topic },
            Site::Odraz(side) => Self { side: 1 - side, mirror: MIRROR_OF_PEER, topic },
        }
    }
}

impl Console {
    pub fn bootstrap(&self, site: Site) -> &str {
        match site {
            Site::Kafka => &self.kafka,
            Site::Odraz(side) => &self.sides[side],
        }
    }

    fn once(&self, side: usize, line: &str) -> Result<String> {
        let mut command = Command::new("timeout");
        command.args(["--foreground", "--signal=KILL", COMMAND_SECONDS]).arg(&self.binary);
        let output = run(command.args(line.split(' ')).args(["-b", &self.sides[side]]));
        ensure!(
            output.status.success(),
            "`odraz {line}` on cluster {side} ({}): {}",
            output.status,
            output.stderr.trim()
        );
        Ok(output.stdout)
    }

    pub fn persist<T>(&self, attempt: impl FnMut() -> Result<T>) -> Result<T> {
        persist(self.patience + FAULTY_TIME, attempt)
    }

    fn repeat(&self, side: usize, line: &str) -> Result<String> {
        self.persist(|| self.once(side, line).inspect_err(|error| tell(format_args!("  {error}"))))
    }

    /// Runs `odraz mirror ACTION` on the topic.
    pub fn steer(&self, Standby { side, mirror, topic }: Standby<'_>, action: &str) -> Result<String> {
        let (verb, flags) = action.split_at(action.find(' ').unwrap_or(action.len()));
        self.repeat(side, &format!("mirror {verb} {mirror} --topics {topic}{flags}"))
    }

    pub fn create_mirrors(&self) -> Result<()> {
        let mirrors = [
            (0, MIRROR_OF_KAFKA, &self.kafka),
            (0, MIRROR_OF_PEER, &self.sides[1]),
            (1, MIRROR_OF_PEER, &self.sides[0]),
        ];
        mirrors.into_iter().try_for_each(|(side, name, source)| {
            let quick = "--set fetch.backoff.ms=500 --set request.timeout.ms=5000";
            self.repeat(side, &format!("mirror create {name} --source {source} {quick}")).map(drop)
        })
    }

    pub fn start_chain(&self, topic: &str) -> Result<()> {
        [Site::Kafka, Site::Odraz(0)].into_iter().try_for_each(|home| {
            self.steer(Standby::of(home, topic), "start")?;
            self.wait_until_mirroring(Standby::of(home, topic)).map(drop)
        })
    }

    /// For a topic that is still on Kafka.
    pub fn wait_for_copy(&self, side: usize, topic: &str) -> Result<()> {
        let home = if side == 0 { Site::Kafka } else { Site::Odraz(0) };
        self.steer(Standby::of(home, topic), "wait --timeout 30s").map(drop)
    }

    pub fn set_mode(&self, side: usize, mode: &str) -> Result<()> {
        self.repeat(side, &format!("mirror alter {MIRROR_OF_PEER} --set mode={mode}")).map(drop)
    }

    /// Until then, a failover would only take a start back.
    pub fn wait_until_mirroring(&self, Standby { side, mirror, topic }: Standby<'_>) -> Result<()> {
        self.persist(|| {
            let mut rows: Vec<MirrorRow> =
                serde_json::from_str(&self.once(side, &format!("mirror describe {mirror} --json"))?)?;
            rows.retain(|row| row.topic == topic);
            let is_mirroring = rows.len() == PARTITIONS && rows.iter().all(|row| row.state == "MIRRORING");
            ensure!(is_mirroring, "cluster {side} does not mirror {topic}: {rows:?}");
            Ok(())
        })
    }

    pub fn fail_over(&self, standby: Standby<'_>, shown_ends: [i64; PARTITIONS]) -> Result<Failover> {
        let report: Value = serde_json::from_str(&self.steer(standby, "failover --json")?)?;
        let rows = report["partitions"].as_array().context("the report lists no partitions")?;
        let mut copy_ends = [0; PARTITIONS];
        for (partition, end) in copy_ends.iter_mut().enumerate() {
            let row = rows.iter().find(|row| row["topic"] == standby.topic && row["partition"] == partition);
            *end = row
                .and_then(|row| row["lastMirrorOffset"].as_i64())
                .with_context(|| format!("no end in {report}"))?;
        }
        Ok(Failover { shown_ends, copy_ends })
    }
}
