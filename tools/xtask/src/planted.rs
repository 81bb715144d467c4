//! Tests the simulation: plants one bug at a time in a copy of the sources, and requires that a checker finds it.

use std::fs;
use std::path::Path;

use crate::checks::source_files;
use crate::sim::cargo_for_sim;
use crate::{Outcome, step, workspace_root};

struct Bug {
    name: &'static str,
    /// The story that must find it.
    story: &'static str,
    file: &'static str,
    right: &'static str,
    wrong: &'static str,
}

const BUGS: [Bug; 6] = [
    Bug {
        name: "acknowledge before replication",
        story: "failover",
        file: "crates/server/src/append.rs",
        right: "(replication_outcome(replica, epoch, end_offset), replica.role())",
        wrong: "(replication_outcome(replica, epoch, 0), replica.role())",
    },
    Bug {
        name: "skip a follower's truncation",
        story: "failover",
        file: "crates/server/src/copy/write.rs",
        right: "log.truncate_to(offset)",
        wrong: "Ok(())",
    },
    Bug {
        name: "skip the reset record",
        story: "failover",
        file: "crates/server/src/mirror/failover.rs",
        right: "append(log, stop, |offset| pid_reset_batch(offset, stop.epoch.0, stop.at_ms))",
        wrong: "Ok(())",
    },
    Bug {
        name: "cut without a rescue",
        story: "moves",
        file: "crates/server/src/mirror/alignment/mod.rs",
        right: "if cut.record_count > 0 {",
        wrong: "if false {",
    },
    Bug {
        name: "skip a follower's owed cut",
        story: "moves",
        file: "crates/server/src/mirror/alignment/cutting.rs",
        right: "Ok(log.cut(offset)?)",
        wrong: "Ok(if role.leads { log.cut(offset)? })",
    },
    Bug {
        name: "acknowledge without the mirror",
        story: "moves",
        file: "crates/server/src/replicas/leading.rs",
        right: "term.copies.high_watermark(role.insync_mirrors(), role.min_mirrors(), held)",
        wrong: "Some(held)",
    },
];

impl Bug {
    fn planted_source(&self) -> Outcome<String> {
        replace_once(
            &fs::read_to_string(workspace_root().join(self.file))?,
            self.file,
            self.right,
            self.wrong,
        )
    }
}

pub fn replace_once(source: &str, file: &str, right: &str, wrong: &str) -> Outcome<String> {
    match source.matches(right).count() {
        1 => Ok(source.replace(right, wrong)),
        count => Err(format!("{file} has `{right}` {count} times; update the BUGS in tools/xtask").into()),
    }
}

pub fn copy_sources(tree: &Path) -> Outcome {
    if tree.exists() {
        fs::remove_dir_all(tree)?;
    }
    for file in source_files(workspace_root())? {
        let copy = tree.join(file.strip_prefix(workspace_root())?);
        fs::create_dir_all(copy.parent().unwrap_or(tree))?;
        // Not `fs::copy`, which may keep the file's time, and so a build with the last bug still in it.
        fs::write(copy, fs::read(file)?)?;
    }
    Ok(())
}

pub fn check_all() -> Outcome {
    let work = workspace_root().join("target/planted");
    let tree = work.join("tree");
    copy_sources(&tree)?;
    // Otherwise a bug would count as found by a seed that fails anyway.
    if let Some(failure) = first_failure("no bug", &[], &work)? {
        return Err(format!("the simulation fails with no bug planted:\n{failure}").into());
    }
    for bug in &BUGS {
        let file = tree.join(bug.file);
        let original = fs::read(&file)?;
        fs::write(&file, bug.planted_source()?)?;
        let failure = first_failure(bug.name, &["--story", bug.story], &work)?;
        println!("{}", failure.ok_or_else(|| format!("no checker found the bug \"{}\"", bug.name))?);
        fs::write(&file, original)?;
    }
    Ok(())
}

/// What the checkers say of the first seeds that fail in the copy.
fn first_failure(name: &str, options: &[&str], work: &Path) -> Outcome<Option<String>> {
    let in_copy = |action| {
        let mut command = cargo_for_sim(action);
        command.current_dir(work.join("tree")).env("CARGO_TARGET_DIR", work.join("build"));
        // The builds differ in one line.
        command.env("CARGO_INCREMENTAL", "1").arg("--quiet");
        command
    };
    step(&format!("simulation with {name}"), &mut in_copy("build"))?;
    let output = in_copy("run").arg("--").args(options).output()?;
    let printed = String::from_utf8_lossy(&output.stdout);
    let verdicts: Vec<&str> = printed.lines().filter(|line| line.contains(" fails ")).collect();
    match (output.status.success(), verdicts.is_empty()) {
        (true, _) => Ok(None),
        (false, false) => Ok(Some(verdicts.join("\n"))),
        (false, true) => Err(format!("the simulation ended without a verdict:\n{printed}").into()),
    }
}

#[test]
fn each_bug_can_still_be_planted() {
    for bug in &BUGS {
        bug.planted_source().unwrap();
    }
}
