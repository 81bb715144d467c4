//! MirrorMaker 2 and its destination broker.
//!
//! One Connect worker gets a new connector for each copy, so that its compiled code stays warm.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use anyhow::{Result, ensure};
use odraz_testkit::{
    DEADLINE, Jvm, KafkaCluster, Port, Process, mirror_maker_classpath, temp_dir, unique_name, wait_until,
};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Backlog, Copier, Transport};
use crate::meter::{Sample, watch_copy};
use crate::peers::start_kafka;
use crate::topic::{LEADER_ID, Topic};

/// Longer than for files, because the measured broker has to answer.
const OFFSET_POLL_INTERVAL: Duration = Duration::from_millis(50);
const BYTES_CONVERTER: &str = "org.apache.kafka.connect.converters.ByteArrayConverter";

pub struct MirrorMaker<'a> {
    transport: &'a Transport,
    worker: Process,
    destination: KafkaCluster,
    rest_port: Port,
    _dir: TempDir,
}

impl<'a> MirrorMaker<'a> {
    pub fn start(transport: &'a Transport) -> Self {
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
        MirrorMaker { transport, worker, destination, rest_port, _dir: dir }
    }

    fn connector(&self, name: &str, source: &KafkaCluster, backlog: &Backlog) -> Value {
        let mut connector = json!({"name": name, "config": {
            "connector.class": "org.apache.kafka.connect.mirror.MirrorSourceConnector",
            // The alias begins the copy's name, and keeps each run's progress apart.
            "source.cluster.alias": name,
            "source.cluster.bootstrap.servers": self.transport.address(source),
            "target.cluster.alias": "destination",
            "target.cluster.bootstrap.servers": self.destination.bootstrap(),
            "topics": backlog.topic.name,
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
            "producer.override.compression.type": backlog.codec.to_string(),
        }});
        for (key, value) in self.transport.client_properties() {
            connector["config"][format!("source.cluster.{key}")] = value.into();
        }
        connector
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

impl Copier for MirrorMaker<'_> {
    fn name(&self) -> &'static str {
        "MirrorMaker 2 and its broker"
    }

    fn copies_a_prefix(&self) -> bool {
        true
    }

    fn copy(&self, source: &KafkaCluster, backlog: &Backlog) -> Result<Sample> {
        let name = unique_name("run");
        let copy =
            Topic { address: self.destination.bootstrap(), name: format!("{name}.{}", backlog.topic.name) };
        let mut connection = copy.connect()?;
        let pids = [self.worker.pid(), self.destination.pid(LEADER_ID)];

        self.call_rest("POST", "/connectors", &self.connector(&name, source, backlog).to_string())?;
        wait_until("MirrorMaker 2 to create its topic", || copy.record_count(&mut connection).ok());
        let sample = watch_copy(&pids, backlog.stored_bytes, OFFSET_POLL_INTERVAL, || {
            Ok(copy.record_count(&mut connection)? as f64 / backlog.record_count as f64)
        })?;
        self.call_rest("DELETE", &format!("/connectors/{name}"), "")?;

        let copied = copy.record_count(&mut connection)?;
        ensure!(copied == backlog.record_count, "the copy has {copied} records of {}", backlog.record_count);
        copy.delete(&self.destination.log_dir(LEADER_ID))?;
        Ok(sample)
    }
}
