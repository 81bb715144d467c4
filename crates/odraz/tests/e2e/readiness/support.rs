//! Runs the check, and reads its answer.

use std::process::Command;
use std::time::Instant;

pub use odraz_wire::readiness::Code;
pub use serde_json::{Value, json};

pub use crate::access::support::*;

/// For a mirror of the shared Kafka, which has the topics of other tests, on a machine whose disk may be nearly full.
pub const SHARED: [&str; 2] = ["check.ignore=topics-not-covered", ANY_DISK];
pub const ANY_DISK: &str = "check.min.disk.free.percent=0";

pub fn check(node: &OdrazNode, flags: &[&str]) -> Output {
    node.cli(&[&["mirror", "check", MIRROR], flags].concat())
}

/// An answer in JSON, with its exit code.
#[derive(Debug)]
pub struct Answer {
    pub json: Value,
    pub exit_code: i32,
}

impl Answer {
    #[track_caller]
    pub fn of(node: &OdrazNode, flags: &[&str]) -> Answer {
        let output = check(node, &[flags, &["--json"]].concat());
        let json = serde_json::from_str(&output.stdout).unwrap_or_else(|_| panic!("no JSON: {output:#?}"));
        Answer { json, exit_code: output.code() }
    }

    /// Those of the problems and warnings.
    pub fn codes(&self) -> Vec<&str> {
        let counting = self.json["findings"].as_array().unwrap().iter().filter(|it| it["severity"] != "note");
        counting.map(|finding| finding["code"].as_str().unwrap()).collect()
    }

    #[track_caller]
    pub fn finding(&self, code: Code) -> &Value {
        let found = self.json["findings"].as_array().unwrap().iter().find(|it| it["code"] == code.name());
        found.unwrap_or_else(|| panic!("{} is not in {:#}", code.name(), self.json))
    }

    #[track_caller]
    pub fn assert_says(&self, code: Code, phrases: &[&str]) {
        assert_mentions(&self.finding(code).to_string(), phrases);
    }

    #[track_caller]
    pub fn assert_verdict(&self, verdict: &str, exit_code: i32) {
        assert_eq!((&self.json["verdict"], self.exit_code), (&json!(verdict), exit_code), "{:#}", self.json);
    }

    /// Types a finding's remedy into a shell, just as it is shown.
    #[track_caller]
    pub fn follow(&self, code: Code) -> String {
        let arguments = self.finding(code)["remedy"].as_str().unwrap().strip_prefix("odraz ").unwrap();
        run(Command::new("sh").args(["-c", &format!("\"$0\" {arguments}"), ODRAZ])).success()
    }
}

/// Waits for an answer that meets `condition`, and prints what a person would have read.
#[track_caller]
pub fn answer_when(node: &OdrazNode, flags: &[&str], condition: impl Fn(&Answer) -> bool) -> Answer {
    let start = Instant::now();
    let answer = wait_within(DEADLINE * 2, "an answer", || {
        Some(Answer::of(node, flags)).filter(|answer| condition(answer) || start.elapsed() > DEADLINE)
    });
    assert!(condition(&answer), "the answer stayed {:#}", answer.json);
    eprintln!("{}", check(node, flags).stdout);
    answer
}

/// Waits until these are all the problems and warnings.
#[track_caller]
pub fn answer_with(node: &OdrazNode, flags: &[&str], codes: &[Code]) -> Answer {
    let names: Vec<&str> = codes.iter().map(|code| code.name()).collect();
    answer_when(node, flags, |answer| answer.codes() == names)
}

#[track_caller]
pub fn await_ready(node: &OdrazNode) -> Answer {
    let answer = answer_with(node, &[], &[]);
    answer.assert_verdict("ready", 0);
    answer
}

pub fn alter(node: &OdrazNode, settings: &[&str]) {
    let flags = settings.iter().flat_map(|setting| ["--set", setting]);
    node.cli(&Vec::from_iter(["mirror", "alter", MIRROR].into_iter().chain(flags))).success();
}

/// Waits until what the HTTP port shows to anyone holds `phrase`, and returns all of it.
#[track_caller]
pub fn public_status_with(node: &OdrazNode, phrase: &str) -> String {
    let status = || Some(node.http_get("/page/status.json").body).filter(|body| body.contains(phrase));
    wait_until(&format!("{phrase} on the status page"), status) + &node.http_get("/metrics").body
}
