//! Tests the chaos run: for each kind of anomaly, a bug in a copy of the sources must be reported as that kind.
//!
//! One build holds all the bugs, and a variable in the nodes' environment wakes one of them.

use std::fs;
use std::path::Path;

use crate::planted::{copy_sources, replace_once};
use crate::{Outcome, workspace_root};

const VARIABLE: &str = "ODRAZ_PLANTED_BUG";
/// Whether a bug shows depends on timing, too.
const SEEDS: [&str; 4] = ["1", "2", "3", "4"];

struct Bug {
    name: &'static str,
    /// As the report names it.
    anomaly: &'static str,
    faults: &'static str,
    file: &'static str,
    right: &'static str,
    /// `AWAKE` stands for whether this is the bug of the run.
    wrong: &'static str,
}

const BUGS: [Bug; 10] = [
    Bug {
        name: "acknowledge before replication",
        anomaly: "lost write",
        faults: "full-cut",
        file: "crates/server/src/api/produce.rs",
        right: "if acks == ACKS_ALL {",
        wrong: "if acks == ACKS_ALL && !AWAKE {",
    },
    Bug {
        name: "store a retry again",
        anomaly: "duplicate",
        faults: "dropped-replies",
        file: "crates/server/src/api/produce.rs",
        right: "check_sequence(log.producer(header.producer_id), header)",
        wrong: "check_sequence(log.producer(header.producer_id), header).map(|earlier| earlier.filter(|_| !AWAKE))",
    },
    Bug {
        name: "show consumers what is not replicated",
        anomaly: "two values at one offset",
        faults: "full-cut",
        file: "crates/server/src/api/fetch/asker.rs",
        right: "if follower.is_some() { ReadLimit::End }",
        wrong: "if follower.is_some() || (AWAKE && !call.client_id.starts_with(\"odraz\")) { ReadLimit::End }",
    },
    Bug {
        name: "leave out the aborted transactions",
        anomaly: "aborted read",
        faults: "slow-link",
        file: "crates/log/src/read.rs",
        right: "&& !fetched.ranges.is_empty() {",
        wrong: "&& !fetched.ranges.is_empty() && !AWAKE {",
    },
    Bug {
        name: "read from beyond the offset that was asked",
        anomaly: "skipping poll",
        faults: "slow-link",
        file: "crates/log/src/read.rs",
        right: "let from = cursor.seek(fetched.next_offset)?;",
        wrong: "let skips = AWAKE && request.up_to == ReadLimit::LastStable && request.offset == 0 && offsets.last_stable > 50;
                let from = cursor.seek(fetched.next_offset + if skips { 20 } else { 0 })?;",
    },
    Bug {
        name: "take an offset in the log for one outside it",
        anomaly: "backward poll",
        faults: "slow-link",
        file: "crates/server/src/api/fetch/mod.rs",
        right: "let read = replica.reader.read(ReadRequest {",
        wrong: "static READS: std::sync::atomic::AtomicU64 = std::sync::atomic::AtomicU64::new(1);
                if AWAKE && up_to == ReadLimit::LastStable && READS.fetch_add(1, std::sync::atomic::Ordering::Relaxed) % 100 >= 85 {
                    return (slot, Finding::Error(ErrorCode::OFFSET_OUT_OF_RANGE));
                }
                let read = replica.reader.read(ReadRequest {",
    },
    Bug {
        name: "give a group an offset beyond its commit",
        anomaly: "group that skipped",
        faults: "slow-link",
        file: "crates/coordinator/src/offsets/fetch.rs",
        right: "committed_offset: value.offset,",
        wrong: "committed_offset: value.offset + if AWAKE { 15 } else { 0 },",
    },
    Bug {
        name: "the sync of groups stores nothing",
        anomaly: "lost commit",
        faults: "slow-link",
        file: "crates/server/src/mirror/group_sync.rs",
        right: "Ok(offsets) => {\n                store_usable",
        wrong: "Ok(_) if AWAKE => Ok(None), Ok(offsets) => { store_usable",
    },
    Bug {
        name: "a mirror drops a batch, as if it had been compacted",
        anomaly: "copy that differs",
        faults: "slow-link",
        file: "crates/server/src/copy/write.rs",
        right: "let bytes = &self.copied.batches;",
        wrong: "let mut all = batches(&self.copied.batches).flatten();
                let is_dropped = |batch: &odraz_records::Batch<'_>| AWAKE && !self.origin.is_leader() && !batch.header.is_transactional();
                let dropped = all.next().filter(is_dropped).filter(|_| all.next().is_some());
                let bytes = &self.copied.batches[dropped.map_or(0, |batch| batch.bytes.len())..];",
    },
    Bug {
        name: "a mirror never calls a source again that it has lost",
        anomaly: "no progress",
        faults: "dropped-replies",
        file: "crates/server/src/copy/setback.rs",
        right: "Setback::Unreachable(problem) => retry(&problem, false),",
        wrong: "Setback::Unreachable(problem) => retry(&problem, false) + if AWAKE && !self.origin.is_leader() { 1 << 40 } else { 0 },",
    },
];

impl Bug {
    fn planted_in(&self, tree: &Path) -> Outcome<String> {
        let awake = format!("std::env::var({VARIABLE:?}).is_ok_and(|bug| bug == {:?})", self.name);
        let source = fs::read_to_string(tree.join(self.file))?;
        replace_once(&source, self.file, self.right, &self.wrong.replace("AWAKE", &awake))
    }

    /// What the report says of its anomaly, if it has it.
    fn show(&self, target: &Path, seed: &str) -> Outcome<Option<String>> {
        let report = report(target, self.name, self.faults, seed)?;
        let heading = format!("anomaly: {} (", self.anomaly);
        let lines: Vec<&str> =
            report.lines().skip_while(|line| !line.starts_with(&heading)).take(2).collect();
        Ok((!lines.is_empty()).then(|| lines.join("\n")))
    }
}

fn report(target: &Path, bug: &str, faults: &str, seed: &str) -> Outcome<String> {
    eprintln!("==> chaos, seed {seed}, with the bug \"{bug}\"");
    let args = ["--seed", seed, "--duration", "1s", "--patience", "60s", "--faults", faults];
    let output = super::command(target, &args).args(args).env(VARIABLE, bug).output()?;
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

pub fn check_all() -> Outcome {
    let work = workspace_root().join("target/planted-chaos");
    let (tree, target) = (work.join("tree"), work.join("build"));
    copy_sources(&tree)?;
    for bug in &BUGS {
        fs::write(tree.join(bug.file), bug.planted_in(&tree)?)?;
    }
    super::build(&tree, &target)?;
    let find_all = |bugs: &[Bug]| -> Result<(), String> {
        bugs.iter().try_for_each(|bug| {
            let shown = SEEDS
                .iter()
                .find_map(|seed| bug.show(&target, seed).map_err(|it| it.to_string()).transpose());
            let shown = shown.ok_or_else(|| {
                format!("no run reported \"{}\" for the bug \"{}\"", bug.anomaly, bug.name)
            })??;
            println!("{}:\n{shown}", bug.name);
            Ok(())
        })
    };
    // Otherwise a machine that is merely slow would pass for one that makes no progress.
    let check_control = || -> Outcome {
        let control = report(&target, "none", "dropped-replies", SEEDS[0])?;
        if control.contains("no anomaly") {
            Ok(())
        } else {
            Err(format!("a run without a bug fails:\n{control}").into())
        }
    };
    // One run leaves a second core idle.
    let (first, second) = BUGS.split_at(BUGS.len() / 2);
    std::thread::scope(|scope| {
        let beside = scope.spawn(|| find_all(first));
        check_control().and_then(|()| Ok(find_all(second)?))?;
        Ok(beside.join().map_err(|_| "a run has panicked")??)
    })
}

#[test]
fn each_bug_can_still_be_planted() {
    for bug in &BUGS {
        bug.planted_in(workspace_root()).unwrap();
    }
}
