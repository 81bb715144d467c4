//! `mirror describe --watch`, on terminals and in pipes, while the source and then the node go away.

use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::support::*;

const HOME: &str = "\u{1b}[H";
const ERASE_BELOW: &str = "\u{1b}[J";
const PARTITIONS: usize = 30;

/// A shell line in which `$WATCH` is the command.
struct Watch {
    process: Process,
    dir: TempDir,
}

impl Watch {
    fn start(node: &OdrazNode, line: &str) -> Self {
        let dir = temp_dir("watch");
        let mut shell = Command::new("bash");
        shell
            .args(["-o", "pipefail", "-c", line])
            .current_dir(&dir)
            .envs([("TERM", "xterm"), ("SHELL", "sh")]);
        shell.env("ODRAZ", ODRAZ).env("WATCH", format!("mirror describe --watch -b {}", node.bootstrap()));
        Self { process: Process::spawn(&mut shell, &dir.path().join("output")), dir }
    }

    /// In a real terminal, where Ctrl-C is typed once the file `interrupt` exists.
    fn on_terminal(node: &OdrazNode, rows: usize) -> Self {
        let keys = r"{ until [ -e interrupt ]; do sleep 0.1; done; printf '\003'; }";
        // Tests that a script has put in the background inherit an ignored SIGINT.
        let watch = r#"env --default-signal=INT "$ODRAZ" $WATCH"#;
        let terminal = format!("script -qfec 'stty rows {rows} cols 120; exec {watch}' /dev/null");
        Self::start(node, &format!("{keys} | {terminal}"))
    }

    fn file(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    fn output(&self) -> String {
        std::fs::read_to_string(self.file("output")).unwrap()
    }

    /// Waits for the last complete screen to hold `text`, and returns its rows.
    #[track_caller]
    fn screen_with(&self, text: &str) -> Vec<String> {
        wait_until(&format!("`{text}` on the screen"), || {
            let output = self.output();
            let screen = output.rsplit_once(ERASE_BELOW)?.0.rsplit_once(HOME)?.1.replace("\u{1b}[2K", "");
            screen.contains(text).then(|| screen.lines().map(str::to_owned).collect())
        })
    }

    fn last_array(&self) -> Option<Vec<Value>> {
        self.output().lines().rev().find_map(|line| serde_json::from_str(line).ok())
    }
}

#[test]
fn the_screen_fits_and_never_shows_an_old_or_false_lag() -> Outcome {
    let mut source = OdrazNode::start(ODRAZ, &[]);
    java().admin(&source.bootstrap(), &[]).create_topic(&NewTopic::new("wide", PARTITIONS as i32))?;
    let mut standby = Standby::start(&source.bootstrap(), "wide", &[]);
    standby.catch_up("wide");
    let (tall, mut short) = (Watch::on_terminal(&standby, 50), Watch::on_terminal(&standby, 12));
    let json = Watch::start(&standby, r#""$ODRAZ" $WATCH --json"#);
    let lags_are = |expected: Value| {
        let are_all =
            |rows: Vec<Value>| rows.iter().filter(|row| row["lag"] == expected).count() == PARTITIONS;
        wait_until(&format!("lags of {expected}"), || json.last_array().is_some_and(are_all).then_some(()));
    };
    let rows_of = |screen: &[String]| screen.iter().filter(|row| row.starts_with("dr ")).count();

    assert_eq!(rows_of(&tall.screen_with("30 MIRRORING; lag 0")), PARTITIONS);
    let screen = short.screen_with("30 MIRRORING; lag 0");
    assert!(screen.len() < 12 && screen[1].starts_with("MIRROR"), "{screen:#?}");
    assert_mentions(&screen.concat(), &[&format!("and {} more", PARTITIONS - rows_of(&screen))]);
    lags_are(0.into());

    let mut piped = Watch::start(&standby, r#""$ODRAZ" $WATCH | head -n 40"#);
    assert!(piped.process.wait().success());
    assert!(piped.output().matches("SOURCE-OFFSET").count() == 2 && !piped.output().contains('\u{1b}'));

    standby.pause();
    assert_eq!(rows_of(&tall.screen_with("does not answer")), 0);
    standby.resume();
    tall.screen_with("lag 0");

    source.kill();
    let screen = short.screen_with("lag unknown for 30 partitions");
    assert!(screen.len() < 12 && screen.concat().contains("Error in mirror dr"), "{screen:#?}");
    lags_are(Value::Null);
    let rows: Vec<Value> = serde_json::from_str(&standby.cli(&["mirror", "describe", "--json"]).success())?;
    assert!(
        rows.iter()
            .all(|row| ["lag", "lagMs", "lagBytes"].iter().all(|key| row.get(key) == Some(&Value::Null)))
    );
    assert_mentions(
        &standby.cli(&["mirror", "describe", "--failed"]).success(),
        &["with an error: 30 partitions"],
    );
    assert_fails(&standby.cli(&["mirror", "wait", MIRROR, "--timeout", "200ms"]), 1, &["timed out"]);

    standby.kill();
    assert_eq!(rows_of(&tall.screen_with("still trying: cannot connect")), 0);
    wait_until("the outage in the pipe", || {
        json.output().contains("still trying: cannot connect").then_some(())
    });
    assert_fails(&standby.cli(&["mirror", "describe", "--watch"]), 1, &["cannot connect"]);
    standby.restart();
    assert_eq!(rows_of(&tall.screen_with("lag unknown for 30 partitions")), PARTITIONS);

    std::fs::write(short.file("interrupt"), "")?;
    assert_eq!(short.process.wait().code(), Some(130));
    assert!(!short.output().contains("\u{1b}[?"), "a mode of the terminal was changed");
    Ok(())
}

#[test]
#[ignore = "three nodes"]
fn it_goes_on_through_another_broker() -> Outcome {
    let (kafka, mut cluster) = (kafka(), OdrazCluster::start(ODRAZ, 3, &[]));
    let topic = filled_topic(&kafka, "watched", 5);
    create_mirror(cluster.node(1), MIRROR, &kafka.bootstrap(), &topic, &[]).success();
    cluster.wait_for_full_isr(&topic);
    let json = Watch::start(cluster.node(1), r#""$ODRAZ" $WATCH --json"#);
    let copied = || json.last_array()?.first()?["destinationOffset"].as_i64();
    wait_until("a second answer", || (json.output().matches("[{").count() > 1).then_some(()));
    assert_becomes(Some(5), copied);
    cluster.kill(1);
    produce(&kafka, &topic, 0, 5..9);
    assert_becomes(Some(9), copied);
    Ok(())
}
