//! Apache Kafka's releases, fetched from Maven, and the programs in them.

use std::fmt;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use crate::cache::{cached, run_step, write_files};
use crate::{Output, cache_dir, run};

/// A release of Apache Kafka.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Release {
    /// With ZooKeeper, and without topic IDs.
    V2_1,
    /// With ZooKeeper.
    V2_8,
    V3_9,
    /// The reference for behaviour. It also brings the tools, Streams and Connect.
    V4_4,
}

/// How a JVM is tuned.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Jvm {
    /// Little CPU to start and a small heap, for tests.
    FastStart,
    /// The flags of Kafka's own start scripts (G1, 1 GiB), for benchmarks.
    Benchmark,
}

impl Jvm {
    fn flags(self) -> &'static str {
        match self {
            Jvm::FastStart => "-Xms64m -Xmx512m -XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:-UsePerfData",
            Jvm::Benchmark => {
                "-Xms1G -Xmx1G -server -XX:+UseG1GC -XX:MaxGCPauseMillis=20 -XX:MaxInlineLevel=15 \
                 -XX:InitiatingHeapOccupancyPercent=35 -XX:+ExplicitGCInvokesConcurrent -Djava.awt.headless=true"
            }
        }
    }

    /// `java` with these flags and `classpath`. Add the main class and its arguments.
    pub fn command(self, classpath: &str) -> Command {
        let mut command = Command::new("java");
        command.args(self.flags().split_whitespace()).args(["-cp", classpath]);
        // Codecs unpack native libraries there, and a killed JVM would leave them behind.
        command.arg(format!("-Djava.io.tmpdir={}", crate::process::temp_root().display()));
        command.arg("-Dorg.slf4j.simpleLogger.showDateTime=true");
        command.arg("-Dorg.slf4j.simpleLogger.dateTimeFormat=HH:mm:ss.SSS");
        command
    }
}

impl Release {
    pub const ALL: [Release; 4] = [Release::V2_1, Release::V2_8, Release::V3_9, Release::V4_4];

    pub fn version(self) -> &'static str {
        match self {
            Release::V2_1 => "2.1.1",
            Release::V2_8 => "2.8.2",
            Release::V3_9 => "3.9.1",
            Release::V4_4 => "4.4.0",
        }
    }

    pub fn uses_zookeeper(self) -> bool {
        self <= Release::V2_8
    }

    pub fn has_topic_ids(self) -> bool {
        self >= Release::V2_8
    }

    /// The class path of this release, which is fetched on first use.
    pub fn classpath(self) -> String {
        let names: &[&str] = match self {
            Release::V2_1 => &["kafka_2.12"],
            Release::V2_8 | Release::V3_9 => &["kafka_2.13"],
            Release::V4_4 => &["kafka_2.13", "kafka-tools", "kafka-streams", "connect-runtime"],
        };
        let mut dependencies = kafka_dependencies(names, self.version());
        if self == Release::V2_1 {
            // The ZooKeeper client that 2.1 asks for cannot connect on Java 17.
            dependencies += &dependency("org.apache.zookeeper", "zookeeper", "3.5.9");
        }
        fetch(&format!("kafka-{self}"), &dependencies)
    }

    /// Runs a main class of this release to its end.
    pub fn run_class(self, class: &str, args: &[&str]) -> Output {
        let mut command = Jvm::FastStart.command(&self.classpath());
        run(command.arg("-Dorg.slf4j.simpleLogger.defaultLogLevel=warn").arg(class).args(args))
    }
}

impl fmt::Display for Release {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.version())
    }
}

/// Runs one of Kafka 4.4's tools, named from `org.apache.kafka.tools` on: `TopicCommand`,
/// `consumer.group.ConsumerGroupCommand`.
pub fn kafka_tool(name: &str, args: &[&str]) -> Output {
    Release::V4_4.run_class(&format!("org.apache.kafka.tools.{name}"), args)
}

/// The class path of MirrorMaker 2 (`org.apache.kafka.connect.mirror.MirrorMaker`), release 4.3.1.
pub fn mirror_maker_classpath() -> String {
    fetch("mirror-maker-4.3.1", &kafka_dependencies(&["connect-runtime", "connect-mirror"], "4.3.1"))
}

fn kafka_dependencies(names: &[&str], version: &str) -> String {
    names.iter().map(|name| dependency("org.apache.kafka", name, version)).collect()
}

fn dependency(group: &str, name: &str, version: &str) -> String {
    format!(
        "<dependency><groupId>{group}</groupId><artifactId>{name}</artifactId>\
         <version>{version}</version></dependency>"
    )
}

fn fetch(name: &str, dependencies: &str) -> String {
    let logging = ["slf4j-api", "slf4j-simple"].map(|name| dependency("org.slf4j", name, "1.7.36")).concat();
    let pom = format!(
        "<project><modelVersion>4.0.0</modelVersion><groupId>odraz</groupId><artifactId>jars</artifactId>\
         <version>1</version><dependencies>{logging}{dependencies}</dependencies></project>"
    );
    let dir = cached(name, &pom, |dir| {
        write_files(dir, &[("pom.xml", &pom)])?;
        // Maven does not guard its own repository against a second Maven.
        let maven_lock = fs::File::create(cache_dir().join("maven.lock"))?;
        maven_lock.lock()?;
        let mut maven = Command::new("mvn");
        maven.args(["--batch-mode", "--quiet", "dependency:copy-dependencies", "-DincludeScope=runtime"]);
        maven.args(["-DoutputDirectory=jars", "-DexcludeArtifactIds=slf4j-log4j12,logback-classic"]);
        run_step(maven.current_dir(dir))
    });
    let entries = fs::read_dir(dir.join("jars")).expect("a cached release has no jars; delete the cache");
    let mut jars: Vec<PathBuf> = entries.flatten().map(|entry| entry.path()).collect();
    jars.sort();
    jars.iter().map(|jar| jar.to_string_lossy()).collect::<Vec<_>>().join(":")
}
