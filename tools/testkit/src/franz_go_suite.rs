//! franz-go's own tests of its `kgo` package, which run against any broker.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, ensure};

use crate::cache::{cached, run_step, write_files};
use crate::process::{open_log, read_from};
use crate::{Process, temp_dir, wait_within};

/// The same release, under the same checksums, as the Go client program uses.
const MODULE: [(&str, &str); 2] =
    [("go.mod", include_str!("../clients/go/go.mod")), ("go.sum", include_str!("../clients/go/go.sum"))];
const PACKAGE: &str = "github.com/twmb/franz-go/pkg/kgo";
/// The helper through which its tests reach `KGO_SEEDS`.
const BROKER_HELPER: &str = "newTestClient(";
const TIME_LIMIT: Duration = Duration::from_secs(600);
/// Go's default is the number of cores, but these tests mostly wait.
const PARALLEL_TESTS: usize = 8;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Passed,
    Failed,
    Skipped,
}

pub struct SuiteRun {
    /// Of tests and their subtests (`Test/sub`). A test that never ended has none.
    pub verdicts: BTreeMap<String, Verdict>,
    pub succeeded: bool,
    /// What the tests said, and a panic if there was one. The clients' logs are left out.
    pub report: String,
}

pub struct FranzGoSuite {
    dir: PathBuf,
    scram_login: Option<String>,
}

impl FranzGoSuite {
    /// Fetches and compiles the tests, unless the cache has them.
    pub fn prepare() -> FranzGoSuite {
        let dir = cached("franz-go-suite", (MODULE, BROKER_HELPER), |dir| {
            write_files(dir, &MODULE)?;
            let go = |args: &[&str]| {
                let mut command = Command::new("go");
                command.args(args).env("CGO_ENABLED", "0").current_dir(dir);
                command
            };
            run_step(&mut go(&["test", "-c", "-vet=off", "-o", "kgo.test", PACKAGE]))?;
            let sources = String::from_utf8(go(&["list", "-f", "{{.Dir}}", PACKAGE]).output()?.stdout)?;
            write_files(dir, &[("tests.txt", &broker_tests(Path::new(sources.trim()))?.join("\n"))])
        });
        FranzGoSuite { dir, scram_login: None }
    }

    /// Makes every test log in with SCRAM-SHA-256, and lets those of SCRAM run.
    pub fn logging_in(self, user: &str, password: &str) -> FranzGoSuite {
        FranzGoSuite { scram_login: Some(format!("{user}:{password}")), ..self }
    }

    /// The tests of every file that uses a broker. The other files test the client alone, which says nothing
    /// about a broker, and some of them dial ports that no test owns.
    pub fn tests(&self) -> Vec<String> {
        read_from(&self.dir.join("tests.txt"), 0).lines().map(str::to_owned).collect()
    }

    /// Runs some of [`FranzGoSuite::tests`]. `records` is how many the long ones send.
    pub fn run(
        &self,
        tests: &[&str],
        bootstrap: &str,
        replication_factor: usize,
        records: usize,
    ) -> SuiteRun {
        assert!(!bootstrap.is_empty(), "without an address, the tests would use a default one");
        let dir = temp_dir("franz-go-suite");
        let (stdout, stderr) = (dir.path().join("stdout"), dir.path().join("stderr"));
        let mut command = Command::new(self.dir.join("kgo.test"));
        command
            .args(["-test.v", &format!("-test.run=^({})$", tests.join("|"))])
            .arg(format!("-test.parallel={PARALLEL_TESTS}"))
            .arg(format!("-test.timeout={}s", TIME_LIMIT.as_secs()))
            // Other KGO_ variables would point tests at other brokers.
            .env_clear()
            .env("KGO_SEEDS", bootstrap)
            .env("KGO_TEST_RF", replication_factor.to_string())
            .env("KGO_TEST_RECORDS", records.to_string())
            .current_dir(dir.path())
            .stdout(open_log(&stdout));
        if let Some(login) = &self.scram_login {
            command.env("KGO_TEST_SCRAM", login).env("KGO_TEST_SCRAM_SEEDS", bootstrap);
        }
        let mut process = Process::start(&mut command, &stderr);
        let status = wait_within(TIME_LIMIT * 2, "the end of franz-go's tests", || process.exit_status());
        let (said, logged) = (read_from(&stdout, 0), read_from(&stderr, 0));
        let panic = logged.lines().skip_while(|line| !line.starts_with("panic:")).take(40);
        let report: Vec<&str> = said.lines().filter(|line| !line.starts_with("=== ")).chain(panic).collect();
        SuiteRun {
            verdicts: said.lines().filter_map(verdict).collect(),
            succeeded: status.success(),
            report: report.join("\n"),
        }
    }
}

fn broker_tests(sources: &Path) -> Result<Vec<String>> {
    let mut tests = Vec::new();
    for entry in fs::read_dir(sources)? {
        let path = entry?.path();
        if !path.to_string_lossy().ends_with("_test.go") {
            continue;
        }
        let text = fs::read_to_string(path)?;
        if text.contains(BROKER_HELPER) {
            let functions = text.lines().filter_map(|line| line.strip_prefix("func ")?.split_once('('));
            let is_test =
                |(name, rest): &(&str, &str)| name.starts_with("Test") && rest.contains("*testing.T");
            tests.extend(functions.filter(is_test).map(|(name, _)| name.to_owned()));
        }
    }
    ensure!(!tests.is_empty(), "no test in {} calls {BROKER_HELPER})", sources.display());
    tests.sort();
    Ok(tests)
}

/// Reads a line such as `--- PASS: TestPing (0.01s)`.
fn verdict(line: &str) -> Option<(String, Verdict)> {
    let (word, rest) = line.trim_start().strip_prefix("--- ")?.split_once(": ")?;
    let verdict = match word {
        "PASS" => Verdict::Passed,
        "SKIP" => Verdict::Skipped,
        _ => Verdict::Failed,
    };
    Some((rest.split(' ').next()?.to_owned(), verdict))
}
