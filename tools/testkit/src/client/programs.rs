//! Builds the programs in `clients/`, whose sources travel inside this crate.

use std::process::Command;

use super::ClientKind;
use crate::cache::{cached, run_step, write_files};
use crate::{Jvm, Release, python};

pub(super) type Sources = &'static [(&'static str, &'static str)];

macro_rules! sources {
    ($dir:literal: $($name:literal)*) => {
        &[$(($name, include_str!(concat!("../../clients/", $dir, "/", $name)))),*]
    };
}
pub(super) use sources;

const JAVA: Sources = sources!("java": "Main.java" "Json.java" "AdminRole.java" "ConsumerRole.java" "ProducerRole.java" "ShareRole.java");
const APPLICATIONS: Sources = sources!("apps": "WordCounts.java" "Numbers.java");
const PYTHON: Sources = sources!("python": "main.py" "protocol.py" "consumer.py" "producer.py");
const GO: Sources = sources!("go": "go.mod" "go.sum" "main.go" "properties.go" "security.go" "offsets.go" "consumer.go" "producer.go");

pub(super) fn command(kind: ClientKind) -> Command {
    match kind {
        ClientKind::Java => {
            let jars = Release::V4_4.classpath();
            let classes = cached("java-client", (JAVA, Release::V4_4.version()), |dir| {
                write_files(dir, JAVA)?;
                run_step(
                    Command::new("javac")
                        .args(["-cp", &format!(".:{jars}"), "-proc:none", "Main.java"])
                        .current_dir(dir),
                )
            });
            let mut command = Jvm::FastStart.command(&format!("{}:{jars}", classes.display()));
            command.args(["-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "Main"]);
            command
        }
        ClientKind::Librdkafka => {
            let dir = cached("python-client", PYTHON, |dir| write_files(dir, PYTHON));
            let mut command = Command::new(python());
            command.arg(dir.join("main.py"));
            command
        }
        ClientKind::FranzGo => go_program("go-client", GO),
    }
}

/// The Python program with another release of confluent-kafka, which holds the librdkafka of the same number.
pub(super) fn librdkafka_of(version: &str) -> Command {
    let (package, python) = (format!("confluent-kafka=={version}"), python());
    let library = cached("librdkafka", &package, |dir| {
        let install = ["-m", "pip", "install", "--quiet", "--no-compile", "--only-binary=:all:", &package];
        run_step(Command::new(python).args(install).arg("--target").arg(dir))
    });
    let mut command = command(ClientKind::Librdkafka);
    command.env("PYTHONPATH", library);
    command
}

/// Runs a main class of `clients/apps` or of Kafka 4.4, with both on the class path.
pub fn java_application(class: &str) -> Command {
    let jars = Release::V4_4.classpath();
    let classes = cached("java-applications", (APPLICATIONS, Release::V4_4.version()), |dir| {
        write_files(dir, APPLICATIONS)?;
        std::fs::create_dir_all(dir.join("META-INF/services"))?;
        write_files(
            dir,
            &[("META-INF/services/org.apache.kafka.connect.source.SourceConnector", "Numbers")],
        )?;
        let names = APPLICATIONS.iter().map(|(name, _)| name);
        run_step(Command::new("javac").args(["-cp", &jars, "-proc:none"]).args(names).current_dir(dir))
    });
    let mut command = Jvm::FastStart.command(&format!("{}:{jars}", classes.display()));
    command.args(["-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", class]);
    command
}

pub(super) fn go_program(name: &str, sources: Sources) -> Command {
    let dir = cached(name, sources, |dir| {
        write_files(dir, sources)?;
        let build = ["build", "-buildvcs=false", "-o", "client", "."];
        run_step(Command::new("go").args(build).env("CGO_ENABLED", "0").current_dir(dir))
    });
    Command::new(dir.join("client"))
}
