//! `cluster-mirrors`, called as a script for KIP-1279's tool would call it.

use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::*;

const SCRIPT: &str = "kafka-cluster-mirrors.sh";
const LONG_TOPIC: &str = "a-topic-whose-name-does-not-fit-into-its-column";
const LIST_HEADER: &str =
    "MIRROR                         TOPICS     SOURCE-CLUSTER-ID          SOURCE-BOOTSTRAP-SERVER";
const DESCRIBE_HEADER: &str = "MIRROR                         TOPIC                                    PARTITION  \
                               SOURCE-OFFSET   DESTINATION-OFFSET LAG        STATE       ";
const FAILED_HEADER: &str =
    "MIRROR                         TOPIC                                    PARTITION  RETRY   ERROR";

/// A link to the binary, in a folder that is also where it runs.
struct Link {
    dir: TempDir,
    path: PathBuf,
}

impl Link {
    fn named(name: &str) -> Outcome<Self> {
        let dir = temp_dir("kip-tool");
        let path = dir.path().join(name);
        std::os::unix::fs::symlink(ODRAZ, &path)?;
        Ok(Self { dir, path })
    }

    fn run(&self, line: &str) -> Output {
        run(Command::new(&self.path).args(line.split_whitespace()).current_dir(&self.dir))
    }
}

fn row(topic: &str, source: &str, copy: &str, lag: &str, state: &str) -> String {
    format!("{MIRROR:<30} {topic:<40} 0          {source:<15} {copy:<18} {lag:<10} {state:<12}")
}

#[test]
fn every_action_works_against_kafka() -> Outcome {
    let mut kafka = KafkaCluster::start(Release::V4_4);
    for topic in ["orders", "doomed", "tmp-1", LONG_TOPIC] {
        kafka.create_topic(topic, 1, &[]);
        produce(&kafka, topic, 0, 0..10);
    }
    let (node, link, source) = (OdrazNode::start(ODRAZ, &[]), Link::named(SCRIPT)?, kafka.bootstrap());
    let tool = |line: &str| link.run(&format!("--bootstrap-server {} {line}", node.bootstrap()));
    let says =
        |line: &str, expected: &str| assert_eq!(tool(line).success(), format!("{expected}\n"), "{line}");
    let shows =
        |row: String| assert_becomes(true, || tool("--describe").success().lines().any(|it| it == row));
    says("--list", "No mirrors found");
    says("--describe", "No mirror partitions found");
    says("--describe --json", "[]");

    let file = format!("bootstrap.servers={source}\nsync.topics.interval.ms=300\nfetch.backoff.ms=200\n");
    std::fs::write(link.dir.path().join("mirror.properties"), file)?;
    says("--create --mirror dr --mirror-config mirror.properties", "Created mirror dr");
    assert_mentions(
        &tool("--start --mirror dr --topics later-.*").success(),
        &["no matching topics", "saved"],
    );
    let started = format!("Started 3 topic(s) in mirror dr: [{LONG_TOPIC}, doomed, orders]");
    says("--start --mirror dr --topics .* --exclude tmp-.*", &started);
    catch_up(&node, MIRROR, ".*");
    assert_same_topic(&source, &node.bootstrap(), "orders", 1);
    let listed = format!("{MIRROR:<30} 3          {:<26} {source:<50}", kafka.admin().cluster_id()?);
    says("--list", &format!("{LIST_HEADER:<119}\n{listed}"));
    let topics = ["...ose-name-does-not-fit-into-its-column", "doomed", "orders"];
    let table = topics.map(|topic| row(topic, "10", "10", "0", "MIRRORING")).join("\n");
    assert_becomes(format!("{DESCRIBE_HEADER}\n{table}\n"), || tool("--describe --mirror dr").success());
    let orders = || {
        let rows = node.cli(&["cluster-mirrors", "--describe", "--json"]).success();
        serde_json::from_str::<Value>(&rows).unwrap()[2].take()
    };
    let expected = json!({
        "mirror": "dr", "topic": "orders", "partition": 0, "sourceOffset": 10, "destinationOffset": 10, "lag": 0,
        "state": "MIRRORING", "retryAttempt": 0, "errorMessage": null,
    });
    assert_becomes(expected, orders);

    says("--pause --mirror dr --topics orders", "Paused 1 topic(s) in mirror dr: [orders]");
    shows(row("orders", "-", "-", "-", "PAUSED"));
    produce(&kafka, "orders", 0, 10..15);
    says("--resume --mirror dr --topic ord.*", "Resumed 1 topic(s) in mirror dr: [orders]");
    shows(row("orders", "15", "15", "0", "MIRRORING"));
    assert_fails(&tool("--pause --mirror dr --topics order"), 1, &["no topic", "matches"]);
    assert_fails(&tool("--describe --mirror other"), 1, &["other"]);

    says("--describe --failed", "No failed partitions found");
    kafka.admin().delete_topic("doomed")?;
    let cause = node.wait_for_row(MIRROR, ("doomed", 0), |row| row.state == "FAILED").error_message.unwrap();
    let failed = format!("{MIRROR:<30} {:<40} 0          NonRetryable {}...", "doomed", &cause[..77]);
    says("--describe --failed", &format!("{FAILED_HEADER}\n{failed}"));
    assert_mentions(&tool("--describe --failed").stderr, &[&cause]);
    says("--recover --mirror dr --topics .*", "Recovering 1 topic(s) in mirror dr: [doomed]");

    // What is written after a stop exists nowhere else, so a start must not cut it.
    says(
        &format!("--stop --mirror dr --topics {LONG_TOPIC}"),
        &format!("Stopped 1 topic(s) in mirror dr: [{LONG_TOPIC}]"),
    );
    java().producer(&node.bootstrap(), &[]).send(LONG_TOPIC, &Record::generate(0, 0..3, 10))?;
    let restart = tool(&format!("--start --mirror dr --topics {LONG_TOPIC}"));
    assert_fails(&restart, 1, &["3 record", "odraz mirror start dr", "--yes"]);
    assert_eq!((&*restart.stdout, bounds(&node.bootstrap(), LONG_TOPIC)), ("", Some(0..14)));
    assert_fails(&tool("--delete --mirror dr"), 1, &["failover"]);

    kafka.kill_broker(1);
    shows(row("orders", "-", "15", "-", "MIRRORING"));
    assert_eq!((&orders()["lag"], &orders()["sourceOffset"]), (&json!(-1), &json!(-1)));
    assert_mentions(&tool("--describe --failed").stderr, &["orders-0"]);
    let stopped = tool("--stop --mirror dr --topics .*");
    assert_mentions(&stopped.stderr, &["Failed over 3 topics"]);
    assert_eq!(stopped.success().trim_end(), started.replace("Started", "Stopped"));
    java().producer(&node.bootstrap(), &[]).send("orders", &Record::generate(0, 0..1, 10))?;
    says("--delete --mirror dr", "Deleted mirror dr");
    assert_fails(&tool("--delete --mirror dr"), 1, &["dr"]);
    says("--list", "No mirrors found");
    Ok(())
}

#[test]
fn a_wrong_call_exits_with_1_under_the_kips_name_and_with_2_under_ours() -> Outcome {
    let (link, nobody) = (Link::named(SCRIPT)?, Port::reserve());
    for (line, advice) in [
        ("--mirror dr", "--create"),
        ("--list --describe", "cannot be used with"),
        ("--delete", "--mirror"),
        ("--create --mirror dr", "--mirror-config"),
        ("--create --mirror dr --mirror-config absent", "cannot read absent"),
        ("--stop --mirror dr", "--topics"),
        ("--stop --mirror dr --topics a --exclude b", "only valid with --start"),
        ("--start --mirror dr --topics *", "write '.*'"),
        ("--start --mirror dr --topics a --yes", "--yes"),
        ("--pause --mirror a/b --topics a", "not a valid mirror name"),
        ("--list --json", "only valid with --describe"),
        ("--list --failed", "only valid with --describe"),
    ] {
        let line = format!("--bootstrap-server {} {line}", nobody.address());
        assert_fails(&link.run(&line), 1, &[advice]);
        assert_fails(&run(Command::new(ODRAZ).arg("cluster-mirrors").args(line.split(' '))), 2, &[advice]);
    }
    for name in [SCRIPT, "kafka-cluster-mirrors", "cluster-mirrors"] {
        let link = Link::named(name)?;
        assert_fails(&link.run("--list"), 1, &["--bootstrap-server"]);
        assert_mentions(
            &link.run("--help").success(),
            &[&format!("  {name} --bootstrap-server"), "--recover"],
        );
        assert_mentions(&link.run("--version").success(), &[env!("CARGO_PKG_VERSION")]);
    }
    Ok(())
}
