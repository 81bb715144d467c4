//! Nothing outlives a test process.

use std::fs;
use std::path::Path;
use std::process::Command;

use odraz_testkit::*;

const REPORT_VARIABLE: &str = "ODRAZ_TESTKIT_VICTIM_REPORT";

#[test]
fn children_and_folders_end_with_a_killed_test_process() {
    let dir = temp_dir("orphans");
    if let Some(report) = std::env::var_os(REPORT_VARIABLE) {
        // This is the second copy of the test, which the first kills.
        let mut child = Process::spawn(Command::new("sleep").arg("600"), &dir.path().join("log"));
        child.pause();
        fs::write(report, format!("{} {}\n", child.pid(), dir.path().display())).unwrap();
        child.wait();
        return;
    }
    let report = dir.path().join("report");
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.arg("children_and_folders_end_with_a_killed_test_process").env(REPORT_VARIABLE, &report);
    let mut victim = Process::spawn(&mut command, &dir.path().join("log"));
    let text = wait_until("the victim's report", || {
        fs::read_to_string(&report).ok().filter(|text| text.ends_with('\n'))
    });
    let (pid, folder) = text.trim_end().split_once(' ').unwrap();
    // A zombie, which a container without an init never reaps, has an empty command line.
    let runs = || fs::read(format!("/proc/{pid}/cmdline")).is_ok_and(|line| !line.is_empty());
    wait_until("the child to start", || runs().then_some(()));

    victim.kill();
    wait_until("the child and its folder to go", || (!runs() && !Path::new(folder).exists()).then_some(()));
}

#[test]
fn reserved_ports_differ() {
    let ports: Vec<_> = (0..200).map(|_| Port::reserve()).collect();
    assert_eq!(ports.iter().map(Port::number).collect::<std::collections::BTreeSet<_>>().len(), 200);
}
