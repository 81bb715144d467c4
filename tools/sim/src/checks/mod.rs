//! The checkers. Each reads the history and the final logs, and names the first thing that it finds wrong.

mod acknowledged;
mod groups;
pub mod logs;
mod mirror;
pub mod moves;
mod one_content;
pub mod progress;
mod replicas;
mod transactions;

pub use logs::Logs;

use crate::history::History;

#[derive(Debug, PartialEq)]
pub struct Violation {
    pub checker: &'static str,
    pub message: String,
}

type Verdict = Result<(), String>;

/// For the story of one failover. `stall` is what the run waited for in vain.
pub fn run_all(history: &History, logs: &Logs, stall: Option<String>) -> Vec<Violation> {
    let verdicts = [
        ("no-loss", acknowledged::none_lost(history, logs)),
        ("no-double", acknowledged::none_doubled(history, logs)),
        ("replicas-equal", replicas::check(logs)),
        ("mirror-prefix", mirror::check(history, logs)),
        ("one-content", one_content::check(history, logs)),
        ("all-or-nothing", transactions::all_or_nothing(history, logs)),
        ("read-committed", transactions::reads_match(history, logs)),
        ("group-resume", groups::check(history)),
    ];
    violations(verdicts, history, stall)
}

/// Adds the checkers that every story has.
fn violations(
    verdicts: impl IntoIterator<Item = (&'static str, Verdict)>,
    history: &History,
    stall: Option<String>,
) -> Vec<Violation> {
    let failure = history.node_failures.iter().chain(&history.refusals).next().cloned();
    let common = [("no-failure", failure.map_or(Ok(()), Err)), ("progress", stall.map_or(Ok(()), Err))];
    let all = verdicts.into_iter().chain(common);
    all.filter_map(|(checker, verdict)| Some(Violation { checker, message: verdict.err()? })).collect()
}
