//! The `odraz` binary, run as a node and as a command.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};

use serde::Deserialize;
use tempfile::TempDir;

use crate::process::{log_tail, open_log, read_from};
use crate::{DEADLINE, Output, Port, Process, run, temp_dir, wait_until};

/// An `odraz serve` process with its own ports and folder, all of which end when this value is dropped.
pub struct OdrazNode {
    // Declared before the folder, so that it is dropped while its log is still there.
    process: Option<Process>,
    binary: PathBuf,
    args: Vec<String>,
    kafka_port: Port,
    http_port: Port,
    /// Beside the one named PLAINTEXT.
    listeners: Vec<(String, Port)>,
    dir: TempDir,
}

/// One row of `odraz mirror describe --json`.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct MirrorRow {
    pub mirror: String,
    pub topic: String,
    pub partition: i32,
    pub source_offset: Option<i64>,
    pub destination_offset: Option<i64>,
    pub lag: Option<i64>,
    pub state: String,
    pub retry_attempt: Option<i64>,
    pub error_message: Option<String>,
    pub lag_ms: Option<i64>,
    pub last_contact_ms: Option<i64>,
    pub last_mirror_epoch: Option<i32>,
    pub last_mirror_offset: Option<i64>,
    /// The first and last offset of each range that was never copied.
    pub skipped: Vec<(i64, i64)>,
}

#[derive(Debug, Clone)]
pub struct HttpReply {
    pub status: u16,
    pub body: String,
}

impl OdrazNode {
    /// Starts `binary serve` with `args` after the kit's own, and waits for its `ready` line.
    pub fn start(binary: impl AsRef<Path>, args: &[&str]) -> OdrazNode {
        let mut node = OdrazNode::new(binary, args);
        node.restart();
        node
    }

    /// Reserves the ports and the folder, and starts nothing. [`OdrazNode::restart`] starts it.
    pub fn new(binary: impl AsRef<Path>, args: &[&str]) -> OdrazNode {
        let mut node = OdrazNode {
            process: None,
            binary: binary.as_ref().to_owned(),
            args: Vec::new(),
            kafka_port: Port::reserve(),
            http_port: Port::reserve(),
            listeners: Vec::new(),
            dir: temp_dir("odraz"),
        };
        node.set_args(args);
        node
    }

    /// A node that is not started, with a listener of each of these names and with these `KEY=VALUE` settings.
    /// [`OdrazNode::bootstrap`] stays a listener named PLAINTEXT.
    pub fn with_listeners(
        binary: impl AsRef<Path>,
        names: &[&str],
        settings: &[impl AsRef<str>],
    ) -> OdrazNode {
        let mut node = OdrazNode::new(binary, &[]);
        node.reserve_listeners(names);
        let listeners = format!("listeners={}", node.broker_listeners());
        let all = [listeners.as_str()].into_iter().chain(settings.iter().map(AsRef::as_ref));
        node.set_args(&all.flat_map(|setting| ["--set", setting]).collect::<Vec<_>>());
        node
    }

    /// Starts [`OdrazNode::with_listeners`], and waits for its `ready` line.
    pub fn start_with_listeners(
        binary: impl AsRef<Path>,
        names: &[&str],
        settings: &[impl AsRef<str>],
    ) -> OdrazNode {
        let mut node = OdrazNode::with_listeners(binary, names, settings);
        node.restart();
        node
    }

    pub(crate) fn reserve_listeners(&mut self, names: &[impl AsRef<str>]) {
        self.listeners = names.iter().map(|name| (name.as_ref().to_owned(), Port::reserve())).collect();
    }

    pub(crate) fn broker_listeners(&self) -> String {
        let more = self.listeners.iter().map(|(name, port)| format!(",{name}://{}", port.address()));
        format!("PLAINTEXT://{}{}", self.bootstrap(), more.collect::<String>())
    }

    /// The `HOST:PORT` of a further listener.
    #[track_caller]
    pub fn address(&self, listener: &str) -> String {
        let found = self.listeners.iter().find(|(name, _)| name == listener);
        found.unwrap_or_else(|| panic!("the node has no listener {listener}")).1.address()
    }

    /// Replaces the extra arguments of later starts.
    pub fn set_args(&mut self, args: &[&str]) {
        self.args = args.iter().map(|&arg| arg.to_owned()).collect();
    }

    /// The node's command line, to [`run`] when a start must fail, or to wrap for [`OdrazNode::launch`].
    pub fn serve_command(&self) -> Command {
        let mut command = Command::new(&self.binary);
        command.arg("serve").arg("--data-dir").arg(self.data_dir());
        command.args(["--listen", &self.bootstrap(), "--http", &self.http_address()]).args(&self.args);
        command
    }

    /// Starts the node on the same ports and folder, after killing it if it still runs, and waits for it.
    pub fn restart(&mut self) {
        self.launch(self.serve_command());
        self.wait_until_ready();
    }

    /// Runs `command` as the node without waiting, as the nodes of a cluster need: none is ready alone.
    pub fn launch(&mut self, mut command: Command) {
        self.process = None;
        let _ = std::fs::remove_file(self.stdout_path());
        command.stdin(Stdio::null()).stdout(open_log(&self.stdout_path()));
        self.process = Some(Process::start(&mut command, &self.stderr_path()));
    }

    /// Waits for the `ready` line, and panics if the node ends first.
    pub fn wait_until_ready(&mut self) {
        let (stdout, stderr) = (self.stdout_path(), self.stderr_path());
        wait_until("the node's ready line", || {
            if let Some(status) = self.process().exit_status() {
                panic!("the node ended ({status}) before it was ready:\n{}", log_tail(&stderr));
            }
            let text = read_from(&stdout, 0);
            (text.starts_with("ready kafka=") && text.contains('\n')).then_some(())
        });
    }

    /// Sends SIGKILL and waits for the end.
    pub fn kill(&mut self) {
        self.process().kill();
    }

    /// Sends SIGTERM and waits for the end.
    pub fn terminate(&mut self) -> ExitStatus {
        self.process().terminate()
    }

    /// Sends SIGSTOP.
    pub fn pause(&mut self) {
        self.process().pause();
    }

    /// Sends SIGCONT.
    pub fn resume(&mut self) {
        self.process().resume();
    }

    pub fn is_running(&mut self) -> bool {
        self.process.as_mut().is_some_and(|process| process.exit_status().is_none())
    }

    pub fn pid(&self) -> u32 {
        self.process.as_ref().expect("the node was never started").pid()
    }

    /// The `HOST:PORT` for Kafka clients.
    pub fn bootstrap(&self) -> String {
        self.kafka_port.address()
    }

    pub fn http_address(&self) -> String {
        self.http_port.address()
    }

    pub fn data_dir(&self) -> PathBuf {
        self.dir.path().join("data")
    }

    /// The folder of one partition's segments.
    pub fn partition_dir(&self, topic: &str, partition: i32) -> PathBuf {
        self.data_dir().join(format!("{topic}-{partition}"))
    }

    /// What the latest run printed on standard output.
    pub fn stdout(&self) -> String {
        read_from(&self.stdout_path(), 0)
    }

    /// What all runs printed on standard error.
    pub fn stderr(&self) -> String {
        read_from(&self.stderr_path(), 0)
    }

    /// Runs `odraz ARGS -b <this node>` to its end.
    pub fn cli(&self, args: &[&str]) -> Output {
        run(Command::new(&self.binary).args(args).args(["-b", &self.bootstrap()]))
    }

    /// The rows of `odraz mirror describe MIRROR --json`.
    #[track_caller]
    pub fn describe(&self, mirror: &str) -> Vec<MirrorRow> {
        // The exit code is left alone, as it may be 1 when a partition has failed.
        let output = self.cli(&["mirror", "describe", mirror, "--json"]);
        serde_json::from_str(&output.stdout)
            .unwrap_or_else(|error| panic!("`mirror describe` printed no rows ({error}): {output:#?}"))
    }

    /// Waits until a partition's row meets `condition`, and returns it. Changes are printed.
    #[track_caller]
    pub fn wait_for_row(
        &self,
        mirror: &str,
        (topic, partition): (&str, i32),
        condition: impl Fn(&MirrorRow) -> bool,
    ) -> MirrorRow {
        let mut last_seen = None;
        wait_until(&format!("the awaited status of {topic}-{partition}"), || {
            let row = self
                .describe(mirror)
                .into_iter()
                .find(|row| row.topic == topic && row.partition == partition);
            let summary = row.as_ref().map(|row| (row.state.clone(), row.lag, row.error_message.clone()));
            if summary != last_seen {
                eprintln!("{topic}-{partition} (state, lag, error): {summary:?}");
                last_seen = summary;
            }
            row.filter(&condition)
        })
    }

    /// Asks the HTTP port for `path`, such as `/metrics`.
    pub fn http_get(&self, path: &str) -> HttpReply {
        http_get(&self.http_address(), path).unwrap_or_else(|error| panic!("GET {path} failed: {error:#}"))
    }

    fn process(&mut self) -> &mut Process {
        self.process.as_mut().expect("the node was never started")
    }

    fn stdout_path(&self) -> PathBuf {
        self.dir.path().join("stdout")
    }

    fn stderr_path(&self) -> PathBuf {
        self.dir.path().join("odraz.log")
    }
}

/// The `KEY=VALUE` settings that give a listener PLAIN with these users and passwords. They suit Kafka too.
pub fn plain_settings(listener: &str, users: &[(&str, &str)]) -> Vec<String> {
    let prefix = format!("listener.name.{}", listener.to_lowercase());
    let options: String = users.iter().map(|(user, password)| format!(" user_{user}={password:?}")).collect();
    let module = "org.apache.kafka.common.security.plain.PlainLoginModule";
    vec![
        format!("{prefix}.sasl.enabled.mechanisms=PLAIN"),
        format!("{prefix}.plain.sasl.jaas.config={module} required{options};"),
    ]
}

fn http_get(address: &str, path: &str) -> anyhow::Result<HttpReply> {
    let mut stream = TcpStream::connect(address)?;
    stream.set_read_timeout(Some(DEADLINE))?;
    // A reply to HTTP/1.0 is never chunked, and ends with the connection.
    stream.write_all(format!("GET {path} HTTP/1.0\r\nHost: {address}\r\n\r\n").as_bytes())?;
    let mut reply = String::new();
    stream.read_to_string(&mut reply)?;
    let parsed = reply.split_once("\r\n\r\n").and_then(|(head, body)| {
        Some(HttpReply { status: head.split(' ').nth(1)?.parse().ok()?, body: body.to_owned() })
    });
    parsed.ok_or_else(|| anyhow::anyhow!("the reply is not HTTP: {reply:?}"))
}
