//! MirrorMaker 2 and its destination broker.
//!
//! One Connect worker gets a new connector for each copy, so that its compiled code stays warm.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use anyhow::{Result, ensure};
use odraz_testkit::{
    DEADLINE, Jvm, KafkaCluster, Port, Process, mirror_maker_classpath, temp_dir, unique_name, wait_until,
};
use serde_json::json;
use tempfile::TempDir;

use super::start_kafka;
use crate::topic::{LEADER_ID, Topic};

pub const MIRROR_MAKER: &str = "MirrorMaker 2 and its broker";
const BYTES_CONVERTER: &str = "org.apache.kafka.connect.converters.ByteArrayConverter";

pub struct MirrorMaker {
    worker: Process,
    destination: KafkaCluster,
    rest_port: Port,
    _dir: TempDir,
}

impl MirrorMaker {
    pub fn start() -> Self {
        let (destination, rest_port, dir) = (start_kafka(), Port::reserve(), temp_dir("mirror-maker"));
        let properties = format!(
            "bootstrap.servers={}\nlisteners=http://{}\noffset.storage.file.filename=offsets\n\
             key.converter={BYTES_CONVERTER}\nvalue.converter={BYTES_CONVERTER}\n\
             plugin.discovery=service_load\n",
            destination.bootstrap(),
            rest_port.address()
        );
        fs::write(dir.path().join("worker.properties"), properties).expect("cannot write worker.properties");
        let mut command = Jvm::Benchmark.command(&mirror_maker_classpath());
        // The later flags win. These are the heap of Connect's own start script.
        command.args(["-Xms256M", "-Xmx2G", "org.apache.kafka.connect.cli.ConnectStandalone"]);
        command.arg("worker.properties").current_dir(dir.path());
        let mut worker = Process::spawn(&mut command, &dir.path().join("worker.log"));
        worker.wait_for_log("Kafka Connect started");
        MirrorMaker { worker, destination, rest_port, _dir: dir }
    }

    /// The worker and the broker.
    pub fn pids(&self) -> [u32; 2] {
        [self.worker.pid(), self.destination.pid(LEADER_ID)]
    }

    pub fn worker_pid(&self) -> u32 {
        self.worker.pid()
    }

    pub fn destination(&self) -> &KafkaCluster {
        &self.destination
    }

    /// Starts to copy a topic from `address`, and returns the copy once it exists. `tuning` wins over the defaults.
    pub fn begin(&self, address: &str, topic: &Topic, tuning: &[(String, String)]) -> Result<Topic> {
        let name = unique_name("run");
        let mut connector = json!({"name": name, "config": {
            "connector.class": "org.apache.kafka.connect.mirror.MirrorSourceConnector",
            // The alias begins the copy's name, and keeps each run's progress apart.
            "source.cluster.alias": name,
            "source.cluster.bootstrap.servers": address,
            "target.cluster.alias": "destination",
            "target.cluster.bootstrap.servers": self.destination.bootstrap(),
            "topics": topic.name,
            "replication.factor": "1",
            "offset-syncs.topic.replication.factor": "1",
            "offset-syncs.topic.location": "target",
            "sync.topic.acls.enabled": "false",
            "tasks.max": "2",
            "source.consumer.max.poll.records": "5000",
            "source.consumer.receive.buffer.bytes": "-1",
            "producer.override.send.buffer.bytes": "-1",
            "producer.override.batch.size": "262144",
            "producer.override.linger.ms": "5",
        }});
        for (key, value) in tuning {
            connector["config"][key] = value.as_str().into();
        }
        self.call_rest("POST", "/connectors", &connector.to_string())?;
        let copy =
            Topic { name: format!("{name}.{}", topic.name), ..topic.at(&self.destination.bootstrap()) };
        let mut connection = copy.connect()?;
        wait_until("MirrorMaker 2 to create its topic", || copy.record_count(&mut connection).ok());
        Ok(copy)
    }

    /// Stops copying, deletes the copy, and returns how many records it had.
    pub fn end(&self, copy: &Topic) -> Result<u64> {
        let name = copy.name.split('.').next().unwrap_or_default();
        self.call_rest("DELETE", &format!("/connectors/{name}"), "")?;
        let record_count = copy.record_count(&mut copy.connect()?)?;
        copy.delete(&[self.destination.log_dir(LEADER_ID)])?;
        Ok(record_count)
    }

    fn call_rest(&self, method: &str, path: &str, body: &str) -> Result<()> {
        let address = self.rest_port.address();
        let mut stream = TcpStream::connect(&address)?;
        stream.set_read_timeout(Some(DEADLINE))?;
        let headers =
            format!("Host: {address}\r\nContent-Type: application/json\r\nContent-Length: {}", body.len());
        stream.write_all(format!("{method} {path} HTTP/1.0\r\n{headers}\r\n\r\n{body}").as_bytes())?;
        let (mut reader, mut status, mut rest) = (BufReader::new(stream), String::new(), String::new());
        reader.read_line(&mut status)?;
        reader.read_to_string(&mut rest)?;
        ensure!(status.contains(" 20"), "Connect refused {method} {path}: {status}{rest}");
        Ok(())
    }
}
