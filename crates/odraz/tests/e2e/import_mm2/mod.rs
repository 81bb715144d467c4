//! `mirror import-mm2`.

mod against_mirror_maker;
mod connectors;
mod dedicated;

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::support::*;

/// A folder with files to import, in which the commands run.
struct Desk(TempDir);

impl Desk {
    fn with(files: &[(&str, &str)]) -> Self {
        let dir = temp_dir("import");
        files.iter().for_each(|(name, text)| std::fs::write(dir.path().join(name), text).unwrap());
        Self(dir)
    }

    fn odraz(&self) -> Command {
        let mut command = Command::new(ODRAZ);
        command.current_dir(&self.0);
        command
    }

    fn import(&self, args: &[&str]) -> Output {
        run(self.odraz().args(["mirror", "import-mm2"]).args(args))
    }

    #[track_caller]
    fn report(&self, args: &[&str]) -> Value {
        serde_json::from_str(&self.import(&[args, &["--json"]].concat()).success()).unwrap()
    }

    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.0.path().join(name)).unwrap()
    }
}

/// Asserts that exactly these keys have no equal, each for a reason with the given words.
#[track_caller]
fn assert_left(report: &Value, expected: &[(&str, &str)]) {
    let left = report["withoutEqual"].as_array().unwrap();
    let mut expected = expected.to_vec();
    expected.sort();
    assert_eq!(
        Vec::from_iter(left.iter().map(|it| &it["key"])),
        Vec::from_iter(expected.iter().map(|it| it.0))
    );
    for (found, (key, words)) in left.iter().zip(expected) {
        assert!(found["reason"].as_str().unwrap().contains(words), "{key}: {found}");
    }
}

#[test]
fn the_printed_command_mirrors_what_mirror_maker_would_from_a_secured_kafka() -> Outcome {
    let kafka = secured::SecuredKafka::builder(Release::V4_4).start();
    for topic in ["orders", "tmp-1", "backup.orders", "mm2-offset-syncs.backup.internal"] {
        kafka.create_topic(topic, 1, &[]);
        produce(&kafka, topic, 0, 0..5);
    }
    for group in ["billing", "console-consumer-1"] {
        kafka.admin().alter_group_offsets(group, &[("orders", 0, 3)])?;
    }
    let (user, password) = secured::PLAIN_USERS[0];
    let file = format!(
        "clusters = main, backup\nmain->backup.enabled = true\ntopics.blacklist = tmp-.*\n\
         main.bootstrap.servers = {}\nmain.security.protocol = SASL_SSL\nmain.sasl.mechanism = PLAIN\n\
         main.sasl.jaas.config = {}\nssl.truststore.type = PEM\nssl.truststore.location = {}\n\
         backup.bootstrap.servers = backup:9092\nbackup.ssl.key.password = of-the-target\n",
        kafka.listener("SASL_SSL"),
        secured::jaas("PLAIN", user, password),
        kafka.authority.certificate_file.display(),
    );
    let (desk, node) = (Desk::with(&[("mm2.properties", &file)]), OdrazNode::start(ODRAZ, &[]));
    for args in [&[][..], &["--json"], &["--output", "it's new"], &["--output", "it's new", "--json"]] {
        let output = desk.import(&[&["mm2.properties"], args].concat());
        assert!(!format!("{output:?}").contains(password), "{args:?}");
        assert_mentions(&output.success(), &["main.orders"]);
    }
    let written = "it's new/main-to-backup.properties";
    let mode = |name| std::fs::metadata(desk.0.path().join(name)).unwrap().permissions().mode() & 0o777;
    assert_eq!([mode("it's new"), mode(written)], [0o700, 0o600]);
    assert!(!desk.read(written).contains("of-the-target"));

    let printed = desk.import(&["mm2.properties", "--output", "it's new"]).success();
    let command = printed.lines().last().unwrap().replace("HOST:PORT", &node.bootstrap());
    let shell = format!("odraz() {{ \"$0\" \"$@\"; }}; {command}");
    let created = run(Command::new("sh").args(["-c", &shell, ODRAZ]).current_dir(&desk.0));
    assert_eq!(created.stderr, "");
    assert_mentions(&created.success(), &["Started 1 topic in mirror main-to-backup: orders"]);
    catch_up(&node, "main-to-backup", ".*");
    assert_same_topic(&kafka.bootstrap(), &node.bootstrap(), "orders", 1);
    let admin = java().admin(&node.bootstrap(), &[]);
    assert_eq!(
        [admin.group_offsets("billing")?.len(), admin.group_offsets("console-consumer-1")?.len()],
        [1, 0]
    );

    // What is printed is a properties file too. It asks for the secret, and then makes the very same mirror.
    std::fs::write(desk.0.path().join("printed"), desk.import(&["mm2.properties"]).success())?;
    let mut create = desk.odraz();
    create.args(["mirror", "create", "main-to-backup", "--config", "printed", "-b", &node.bootstrap()]);
    let variable = "MAIN_TO_BACKUP_SASL_JAAS_CONFIG";
    assert_fails(&run(&mut create), 2, &[variable]);
    run(create.env(variable, secured::jaas("PLAIN", user, password))).success();
    Ok(())
}

#[test]
fn no_file_is_written_if_one_is_in_the_way() {
    let file = "clusters=A,B\nbootstrap.servers=a:1\nA->B.enabled=true\nB->A.enabled=true";
    let desk = Desk::with(&[("mm2.properties", file), ("B-to-A.properties", "mine")]);
    assert_fails(
        &desk.import(&["mm2.properties", "--output", "."]),
        1,
        &["B-to-A.properties", "other content"],
    );
    assert_eq!(
        (desk.read("B-to-A.properties").as_str(), std::fs::read_dir(&desk.0).unwrap().count()),
        ("mine", 2)
    );
    assert_fails(&desk.import(&["mm2.properties", "--output", "mm2.properties"]), 1, &["cannot write"]);
}

#[test]
fn a_file_that_makes_no_mirror_says_why_and_shows_no_secret() {
    let flow = "clusters=A,B\nA.bootstrap.servers=a:1\nA->B.enabled=true\n";
    for (text, code, advice) in [
        (String::new(), 2, "neither `clusters` nor `connector.class`"),
        ("{\"password\": \"hunter2\" oops".into(), 2, "not valid JSON"),
        ("clusters=A,B\nA->B.enabled=false".into(), 2, "A->B.enabled=true"),
        ("// Saved\n{\n  \"connector.class\": \"MirrorSource\"\n}".into(), 2, "not valid JSON"),
        (format!("{flow}A.ssl.keystore.password=\nhunter2.2024"), 0, "(line 5)"),
        ("clusters=A,a".into(), 2, "letter case"),
        ("clusters=A,B # two".into(), 2, "comment"),
        ("clusters=A,B\nA->B.enabled=true # on".into(), 2, "A->B.enabled: write true or false"),
        (format!("{flow}refresh.topics.interval.seconds=1m"), 2, "whole number"),
        ("connector.class=MirrorHeartbeatConnector".into(), 2, "no enabled MirrorSourceConnector"),
        ("clusters=A,B\nA->B.enabled=true".into(), 1, "needs its source's HOST:PORT"),
        (format!("{flow}topics=(?!tmp).*"), 1, "lookaround is not supported"),
        (format!("{flow}A.bootstrap.servers=ann:hunter2@a:1"), 1, "not an address"),
        (
            format!("{flow}security.protocol=SASL_SSL\nsasl.jaas.config=Module required \\\n\nhunter2+/\n"),
            1,
            "(line 7)",
        ),
        (format!("{flow}security.protocol=SSL\nssl.key.password=${{vault:hunter2:a}}"), 1, "provider"),
    ] {
        let output = Desk::with(&[("file", &text)]).import(&["file"]);
        let said = format!("{}{}", output.stdout, output.stderr);
        assert_eq!((output.code(), said.contains("hunter2")), (code, false), "{text}\n{said}");
        assert_mentions(&said, &[advice]);
    }
}
