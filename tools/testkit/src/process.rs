//! Child processes and folders that go away with the test process, however it ends.

use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, ChildStdout, Command, ExitStatus, Stdio};
use std::sync::LazyLock;

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use crate::cache::spawn_failure;
use crate::wait_until;

const TAIL_LINES: usize = 40;
const TAIL_BYTES: u64 = 16 * 1024;

/// Starts a shell, in a process group of its own, that runs `script` when its standard input closes.
/// The kernel closes that pipe even when this process dies of SIGKILL.
fn on_exit(script: &str, argument: &Path) -> Child {
    Command::new("sh")
        .args(["-c", &format!("trap '' HUP; read -r _; {script}"), "odraz-testkit-watchdog"])
        .arg(argument)
        .process_group(0)
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .expect("cannot run sh")
}

/// A fresh folder under `$TMPDIR`, removed when it is dropped or when this process ends.
pub fn temp_dir(name: &str) -> TempDir {
    TempDir::with_prefix_in(format!("{name}-"), temp_root()).expect("cannot create a temporary folder")
}

pub(crate) fn temp_root() -> &'static Path {
    static ROOT: LazyLock<(PathBuf, Child)> = LazyLock::new(|| {
        let root = TempDir::with_prefix("odraz-test-").expect("cannot create a temporary folder").keep();
        // The second pass takes what a dying child wrote during the first.
        let janitor = on_exit(r#"rm -rf "$1"; sleep 1; rm -rf "$1""#, &root);
        (root, janitor)
    });
    &ROOT.0
}

/// A child that is killed, with its descendants, when this value is dropped or this process ends.
/// A drop during a panic prints the end of its log.
pub struct Process {
    child: Child,
    watchdog: Child,
    log: PathBuf,
    log_start: u64,
}

impl Process {
    /// Starts `command`, appending all that it prints to the file `log`.
    pub fn spawn(command: &mut Command, log: &Path) -> Process {
        Process::start(command.stdin(Stdio::null()).stdout(open_log(log)), log)
    }

    /// Like [`Process::spawn`], but only standard error goes to the log.
    pub(crate) fn spawn_piped(command: &mut Command, log: &Path) -> (Process, ChildStdin, ChildStdout) {
        let mut process = Process::start(command.stdin(Stdio::piped()).stdout(Stdio::piped()), log);
        let stdin = process.child.stdin.take().expect("standard input is piped");
        let stdout = process.child.stdout.take().expect("standard output is piped");
        (process, stdin, stdout)
    }

    pub(crate) fn start(command: &mut Command, log: &Path) -> Process {
        let log_start = fs::metadata(log).map_or(0, |metadata| metadata.len());
        // The child joins the watchdog's group before it runs, so it is never unguarded.
        let watchdog = on_exit("kill -s KILL 0", Path::new(""));
        let child = command.process_group(watchdog.id().cast_signed()).stderr(open_log(log)).spawn();
        let child = child.unwrap_or_else(|error| panic!("{}", spawn_failure(command, &error)));
        Process { child, watchdog, log: log.to_owned(), log_start }
    }

    /// The ID of the program itself: there is no wrapper in between.
    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// How it ended, or `None` while it runs.
    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().expect("cannot ask for a child's status")
    }

    /// Sends SIGKILL and waits for the end.
    pub fn kill(&mut self) {
        self.signal(Signal::KILL);
        self.wait();
    }

    /// Sends SIGTERM and waits for the end.
    pub fn terminate(&mut self) -> ExitStatus {
        self.signal(Signal::TERM);
        self.wait()
    }

    /// Sends SIGSTOP.
    pub fn pause(&mut self) {
        self.signal(Signal::STOP);
    }

    /// Sends SIGCONT.
    pub fn resume(&mut self) {
        self.signal(Signal::CONT);
    }

    /// Waits for the program to end by itself.
    pub fn wait(&mut self) -> ExitStatus {
        wait_until(&format!("the end of the writer of {}", self.log.display()), || self.exit_status())
    }

    /// Waits until this run's log holds `text`, and panics if the program ends first.
    pub fn wait_for_log(&mut self, text: &str) {
        wait_until(&format!("`{text}` in {}", self.log.display()), || {
            let ended = self.exit_status();
            let found = read_from(&self.log, self.log_start).contains(text);
            assert!(found || ended.is_none(), "the process ended ({ended:?}) before it logged `{text}`");
            found.then_some(())
        });
    }

    pub(crate) fn print_log_tail(&self) {
        eprintln!("---- end of {} ----\n{}", self.log.display(), log_tail(&self.log));
    }

    fn signal(&mut self, signal: Signal) {
        // Once a child is reaped, its ID may belong to a stranger.
        if self.exit_status().is_none() {
            kill_process(Pid::from_child(&self.child), signal).expect("cannot signal a child");
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Waiting closes the watchdog's pipe, upon which it kills the whole group.
        let _ = self.watchdog.wait();
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            self.print_log_tail();
        }
    }
}

pub(crate) fn open_log(path: &Path) -> File {
    let file = File::options().create(true).append(true).open(path);
    file.unwrap_or_else(|error| panic!("cannot open {}: {error}", path.display()))
}

/// The text of a file from a position on; empty if there is no such file.
pub(crate) fn read_from(path: &Path, position: u64) -> String {
    let mut bytes = Vec::new();
    if let Ok(mut file) = File::open(path) {
        let _ = file.seek(SeekFrom::Start(position)).and_then(|_| file.read_to_end(&mut bytes));
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

pub(crate) fn log_tail(path: &Path) -> String {
    let size_bytes = fs::metadata(path).map_or(0, |metadata| metadata.len());
    let text = read_from(path, size_bytes.saturating_sub(TAIL_BYTES));
    let lines: Vec<_> = text.lines().collect();
    lines[lines.len().saturating_sub(TAIL_LINES)..].join("\n")
}

/// What a finished command left.
#[derive(Debug, Clone)]
pub struct Output {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    /// The exit code. Panics if a signal ended the command.
    #[track_caller]
    pub fn code(&self) -> i32 {
        self.status.code().unwrap_or_else(|| panic!("the command ended with {}", self.status))
    }

    /// Asserts exit code 0, and returns standard output.
    #[track_caller]
    pub fn success(self) -> String {
        assert!(
            self.status.success(),
            "the command failed ({})\n{}{}",
            self.status,
            self.stdout,
            self.stderr
        );
        self.stdout
    }
}

/// Runs a command to its end, within [`crate::DEADLINE`], with nothing on its standard input.
pub fn run(command: &mut Command) -> Output {
    let dir = temp_dir("command");
    let (stdout, stderr) = (dir.path().join("stdout"), dir.path().join("stderr"));
    let status = Process::start(command.stdin(Stdio::null()).stdout(open_log(&stdout)), &stderr).wait();
    Output { status, stdout: read_from(&stdout, 0), stderr: read_from(&stderr, 0) }
}
