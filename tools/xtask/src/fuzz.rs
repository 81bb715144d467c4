//! Runs the targets of `tools/fuzz` under libFuzzer.

use std::fs::{self, File};
use std::process::Command;
use std::{env, io};

use crate::{Outcome, cargo, start, step, workspace_root};

/// Each target, and the largest allocation that it may make, in MiB. That is just above the bound of what it parses.
const TARGETS: [(&str, u32); 7] = [
    // The decoded fields of a request. Those of a reply may take more, but not from an input this short.
    ("messages", 65),
    // A produced batch, decompressed, and one that a search by time opens.
    ("batches", 130),
    ("log", 257),
    // These have no bound but the size of their input, or that of a compiled list of patterns.
    ("state", 65),
    ("settings", 65),
    ("patterns", 65),
    ("logins", 65),
];
/// What libFuzzer, its corpus and zstd's window may take beside that allocation.
const OVERHEAD_MIB: u32 = 384;
const TIMEOUT_SECONDS: u32 = 10;
/// Above the longest string of the protocol.
const MAX_INPUT_BYTES: u32 = 40_000;
/// The corpus grows here from run to run.
const WORK: &str = "target/fuzz";

pub fn run(args: &[&str]) -> Outcome {
    let (seconds, names) = match args {
        ["--seconds", seconds, names @ ..] => (seconds.parse().ok().filter(|seconds| *seconds > 0), names),
        names => (Some(300), names),
    };
    let seconds = seconds.ok_or("--seconds takes a number above 0")?;
    let known = TARGETS.map(|(name, _)| name);
    if let Some(unknown) = names.iter().find(|name| !known.contains(name)) {
        return Err(format!("`{unknown}` is no fuzz target; there are {}", known.join(", ")).into());
    }
    env::set_current_dir(workspace_root())?;
    prepare()?;

    let (mut table, mut failed) = (format!("{:<10}{:>12}{:>10}\n", "target", "runs", "edges"), Vec::new());
    for (name, malloc_mib) in TARGETS.into_iter().filter(|(name, _)| names.is_empty() || names.contains(name))
    {
        let (passed, log) = fuzz(name, malloc_mib, seconds)?;
        let (runs, edges) = (last_value(&log, "stat::number_of_executed_units:"), last_value(&log, " cov:"));
        table += &format!("{name:<10}{runs:>12}{edges:>10}{}\n", if passed { "" } else { "  FAILED" });
        failed.extend((!passed).then(|| format!("{WORK}/{name}.log")));
    }
    print!("{table}");
    if failed.is_empty() {
        return Ok(());
    }
    Err(format!("see {}; fix the fault, and keep its input in tools/fuzz/failures", failed.join(", ")).into())
}

fn prepare() -> Outcome {
    let works = |command: &mut Command| command.output().is_ok_and(|output| output.status.success());
    if !works(&mut nightly("--version")) {
        return Err("fuzzing needs nightly Rust; run `rustup toolchain install nightly`".into());
    }
    if !works(&mut nightly("fuzz --version")) {
        step("cargo-fuzz", &mut cargo("install cargo-fuzz --locked --debug"))?;
    }
    step("seeds", &mut cargo(&format!("run --quiet --locked --package odraz-fuzz -- {WORK}/corpus")))?;
    step("fuzz build", &mut cargo_fuzz("build"))
}

fn nightly(args: &str) -> Command {
    let mut command = Command::new("rustup");
    command.args(["run", "nightly", "cargo"]).args(args.split(' ')).env_remove("CARGO");
    // The variables that would make each build invalidate the last.
    for (name, _) in cargo(args).get_envs() {
        command.env_remove(name);
    }
    command
}

/// libFuzzer sees allocations only through a sanitizer. The one for leaks is the cheapest, and needs nightly.
fn cargo_fuzz(action: &str) -> Command {
    let flags = "--sanitizer leak --release --debug-assertions --codegen-units 16";
    let mut command = nightly(&format!("fuzz {action} {flags} --target-dir {WORK}/build"));
    // libFuzzer's own `-detect_leaks=0` would switch the limit on allocations off too.
    command.env("LSAN_OPTIONS", "detect_leaks=0:malloc_context_size=0");
    command
}

/// Whether the target passed, and what libFuzzer printed.
fn fuzz(name: &str, malloc_mib: u32, seconds: u32) -> Outcome<(bool, String)> {
    let log_path = format!("{WORK}/{name}.log");
    eprintln!("==> {name}, for {seconds} s, writing to {log_path}");
    let options = format!(
        "-max_total_time={seconds} -timeout={TIMEOUT_SECONDS} -malloc_limit_mb={malloc_mib} -rss_limit_mb={} \
         -max_len={MAX_INPUT_BYTES} -entropic_scale_per_exec_time=1 -print_final_stats=1",
        malloc_mib + OVERHEAD_MIB
    );
    let mut command = cargo_fuzz("run");
    command.arg(name).arg(format!("{WORK}/corpus/{name}")).arg("--").args(options.split(' '));
    let log = File::create(&log_path)?;
    let status = start(command.stdout(log.try_clone()?).stderr(log))?.wait()?;
    Ok((status.success(), read_lossy(&log_path)?))
}

/// A panic's message may quote the input.
fn read_lossy(path: &str) -> io::Result<String> {
    Ok(String::from_utf8_lossy(&fs::read(path)?).into_owned())
}

fn last_value<'a>(log: &'a str, label: &str) -> &'a str {
    log.rsplit_once(label).and_then(|(_, rest)| rest.split_whitespace().next()).unwrap_or("?")
}

#[test]
fn every_wrapper_has_its_limit() {
    assert_eq!(fs::read_dir(workspace_root().join("fuzz/targets")).unwrap().count(), TARGETS.len());
}
