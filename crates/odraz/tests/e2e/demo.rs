//! `odraz demo`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use crate::support::*;

/// A demo whose temporary files go to a folder that holds nothing else.
struct Demo {
    process: Process,
    dir: TempDir,
}

impl Demo {
    fn start() -> Demo {
        let dir = temp_dir("demo");
        // A space in the path must not split an argument.
        let temporary = dir.path().join("temporary files");
        fs::create_dir(&temporary).unwrap();
        let mut command = Command::new(ODRAZ);
        // It needs no other program.
        command.arg("demo").env_clear().env("TMPDIR", temporary);
        Demo { process: Process::spawn(&mut command, &dir.path().join("story")), dir }
    }

    fn story(&self) -> String {
        fs::read_to_string(self.dir.path().join("story")).unwrap()
    }

    /// The processes that work in its folder, each with its command line.
    fn children(&self) -> Vec<(Pid, String)> {
        let root = self.dir.path().canonicalize().unwrap();
        let child = |process: PathBuf| {
            fs::read_link(process.join("cwd")).ok().filter(|cwd| cwd.starts_with(&root))?;
            let pid = Pid::from_raw(process.file_name()?.to_str()?.parse().ok()?)?;
            Some((pid, fs::read_to_string(process.join("cmdline")).ok()?.replace('\0', " ")))
        };
        entries(Path::new("/proc")).into_iter().filter_map(child).collect()
    }

    /// Stops it in its tracks once both nodes work, so that it cannot end before the test has acted.
    fn hold(&mut self) {
        self.process.wait_for_log("2. Put the source to work");
        self.process.pause();
    }

    #[track_caller]
    fn assert_ends_tidily(&mut self, code: i32) -> String {
        assert_eq!(self.process.wait().code(), Some(code));
        assert_eq!(self.children(), []);
        assert_eq!(entries(&self.dir.path().join("temporary files")), Vec::<PathBuf>::new());
        self.story()
    }
}

fn entries(dir: &Path) -> Vec<PathBuf> {
    fs::read_dir(dir).unwrap().flatten().map(|entry| entry.path()).collect()
}

/// The number that follows `words`.
fn figure(story: &str, words: &str) -> usize {
    let (_, rest) = story.split_once(words).unwrap_or_else(|| panic!("`{words}` is missing from: {story}"));
    rest.split([' ', '.']).next().unwrap().parse().unwrap()
}

#[test]
fn tells_a_whole_failover_and_leaves_nothing() {
    let story = Demo::start().assert_ends_tidily(0);
    assert_mentions(
        &story,
        &[
            "$ odraz mirror create dr",
            "| Mirror dr has caught up",
            "| orders is read-only",
            "$ odraz mirror failover dr --all",
            "| Failed over 1 topic (3 partitions)",
            "ok  The group skipped 0 of them",
        ],
    );
    assert!(story.ends_with("odraz serve --mirror YOUR-KAFKA:9092\n"), "{story}");
    assert!(!story.contains('\x1b'), "colour in a file: {story}");

    let acknowledged = figure(&story, "By then: ") + figure(&story, "The producer writes ");
    let accounted_for = figure(&story, "The copy holds ") + figure(&story, "Acknowledged but not copied: ");
    // A batch of ten may have been copied without its acknowledgement getting out.
    assert!([acknowledged, acknowledged + 10].contains(&accounted_for), "{story}");
}

#[test]
fn a_signal_leaves_no_process_and_no_folder() {
    for signal in [Signal::TERM, Signal::INT, Signal::HUP] {
        let mut demo = Demo::start();
        demo.hold();
        assert!(demo.children().len() >= 2, "{:?}", demo.children());
        kill_process(Pid::from_raw(demo.process.pid().cast_signed()).unwrap(), signal).unwrap();
        demo.process.resume();
        assert_mentions(&demo.assert_ends_tidily(1), &["error: the demo was interrupted"]);
    }
}

#[test]
fn a_failed_step_exits_with_1_and_leaves_nothing() {
    let mut demo = Demo::start();
    demo.hold();
    let (copy, _) = demo.children().into_iter().find(|(_, line)| line.contains("--data-dir copy")).unwrap();
    kill_process(copy, Signal::KILL).unwrap();
    demo.process.resume();
    let story = demo.assert_ends_tidily(1);
    assert!(story.contains("\nerror: ") && !story.contains("To mirror your own"), "{story}");
}

#[test]
fn a_missing_temporary_folder_is_explained() {
    let dir = temp_dir("demo");
    let output = run(Command::new(ODRAZ).arg("demo").env("TMPDIR", dir.path().join("missing")));
    assert_fails(&output, 1, &["temporary folder", "TMPDIR"]);
}
