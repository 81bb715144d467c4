//! Clients that do one thing and end. They show that a node suits more libraries than [`super::Client`] has.

use std::process::Command;

use super::programs::{Sources, go_program, sources};
use crate::cache::{cached, run_step, write_files};
use crate::run;

const SARAMA: Sources = sources!("sarama": "go.mod" "go.sum" "main.go");
const KAFKAJS: Sources = sources!("kafkajs": "package.json" "main.js");

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OneShotReader {
    Sarama,
    KafkaJs,
}

/// Writes one record whose value is the name of its codec.
#[track_caller]
pub fn write_with_sarama(bootstrap: &str, topic: &str, codec: &str) {
    run(OneShotReader::Sarama.command().args([bootstrap, topic, codec])).success();
}

impl OneShotReader {
    /// The offsets and values in a topic of one partition, up to the record at `last_offset`.
    #[track_caller]
    pub fn read(self, bootstrap: &str, topic: &str, isolation: &str, last_offset: i64) -> Vec<(i64, String)> {
        let printed =
            run(self.command().args([bootstrap, topic, isolation, &last_offset.to_string()])).success();
        let parse = |line: &str| {
            let (offset, value) = line.strip_prefix("record ")?.split_once(' ')?;
            Some((offset.parse().ok()?, value.to_owned()))
        };
        printed
            .lines()
            .map(|line| parse(line).unwrap_or_else(|| panic!("{self:?} printed: {line}")))
            .collect()
    }

    pub fn command(self) -> Command {
        match self {
            OneShotReader::Sarama => go_program("sarama-client", SARAMA),
            OneShotReader::KafkaJs => {
                let dir = cached("kafkajs-client", KAFKAJS, |dir| {
                    write_files(dir, KAFKAJS)?;
                    let install =
                        ["install", "--no-package-lock", "--no-audit", "--no-fund", "--ignore-scripts"];
                    run_step(Command::new("npm").args(install).current_dir(dir))
                });
                let mut command = Command::new("node");
                command.arg(dir.join("main.js"));
                command
            }
        }
    }
}
