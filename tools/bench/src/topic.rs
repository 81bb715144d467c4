//! A topic that one broker leads, through the protocol and on its disk.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use odraz_testkit::{RawConnection, segment_files, unique_name, wait_until};
use odraz_wire::messages::create_topics::{CreatableReplicaAssignment, CreatableTopic, CreatableTopicConfig};
use odraz_wire::messages::list_offsets::{ListOffsetsPartition, ListOffsetsTopic};
use odraz_wire::messages::{CreateTopicsRequest, DeleteTopicsRequest, ListOffsetsRequest};

pub const PARTITIONS: i32 = 12;
pub const LEADER_ID: i32 = 1;

#[derive(Debug, Clone)]
pub struct Topic {
    pub address: String,
    pub name: String,
    pub partitions: i32,
}

impl Topic {
    /// Creates a topic with a name of its own and one replica, and waits until it is served.
    pub fn create(address: &str, partitions: i32) -> Result<Topic> {
        Topic::create_with(address, partitions, &[LEADER_ID], &[])
    }

    pub fn create_with(
        address: &str,
        partitions: i32,
        replicas: &[i32],
        configs: &[(&str, &str)],
    ) -> Result<Topic> {
        let topic = Topic { address: address.to_owned(), name: unique_name("events"), partitions };
        let on_leader =
            |partition_index| CreatableReplicaAssignment { partition_index, broker_ids: replicas.to_vec() };
        let config = |&(name, value): &(&str, &str)| CreatableTopicConfig {
            name: name.to_owned(),
            value: Some(value.to_owned()),
        };
        let asked = CreatableTopic {
            name: topic.name.clone(),
            num_partitions: -1,
            replication_factor: -1,
            assignments: (0..partitions).map(on_leader).collect(),
            configs: configs.iter().map(config).collect(),
        };
        let mut connection = topic.connect()?;
        let request = CreateTopicsRequest { topics: vec![asked], ..Default::default() };
        for result in connection.try_call(&request, 5)?.topics {
            result.error_code.into_result(result.error_message).context("cannot create a topic")?;
        }
        wait_until("a new topic's leader", || topic.record_count(&mut connection).ok());
        Ok(topic)
    }

    /// The same topic on another broker.
    pub fn at(&self, address: &str) -> Topic {
        Topic { address: address.to_owned(), ..self.clone() }
    }

    /// Whether its broker is up and serves exactly this many records.
    pub fn serves(&self, record_count: u64) -> bool {
        self.connect().and_then(|mut connection| self.record_count(&mut connection)).ok()
            == Some(record_count)
    }

    pub fn connect(&self) -> Result<RawConnection> {
        RawConnection::try_connect(&self.address)
    }

    pub fn record_count(&self, connection: &mut RawConnection) -> Result<u64> {
        Ok(self.ends(connection)?.iter().sum::<i64>().try_into()?)
    }

    /// The high watermarks by partition, in one request.
    pub fn ends(&self, connection: &mut RawConnection) -> Result<Vec<i64>> {
        let latest =
            |partition_index| ListOffsetsPartition { partition_index, timestamp: -1, ..Default::default() };
        let partitions = (0..self.partitions).map(latest).collect();
        let topics = vec![ListOffsetsTopic { name: self.name.clone(), partitions }];
        let request = ListOffsetsRequest { replica_id: -1, topics, ..Default::default() };
        let answers = connection.try_call(&request, 4)?.topics.into_iter().flat_map(|topic| topic.partitions);
        let mut answers: Vec<_> = answers.collect();
        answers.sort_by_key(|answer| answer.partition_index);
        answers
            .into_iter()
            .map(|answer| Ok(answer.error_code.into_result(None).map(|()| answer.offset)?))
            .collect()
    }

    /// Deletes the topic, and waits until its files have left the brokers' folders.
    pub fn delete(&self, data_dirs: &[PathBuf]) -> Result<()> {
        let request = DeleteTopicsRequest {
            topic_names: vec![self.name.clone()],
            timeout_ms: 60_000,
            topics: Vec::new(),
        };
        for result in self.connect()?.try_call(&request, 5)?.responses {
            result.error_code.into_result(result.error_message).context("cannot delete a topic")?;
        }
        data_dirs.iter().for_each(|dir| self.wait_until_gone_from(dir));
        Ok(())
    }

    /// Old copies that linger keep their memory, and the next run would pay for fresh pages.
    pub fn wait_until_gone_from(&self, data_dir: &Path) {
        wait_until(&format!("the files of {} to be deleted", self.name), || {
            let mut names = fs::read_dir(data_dir).ok()?.flatten().map(|entry| entry.file_name());
            (!names.any(|name| name.to_string_lossy().starts_with(&self.name))).then_some(())
        });
    }

    /// The size of the topic's segments in a data folder, where some partitions may not exist yet.
    pub fn stored_bytes(&self, data_dir: &Path) -> u64 {
        let dirs = (0..self.partitions).map(|partition| data_dir.join(format!("{}-{partition}", self.name)));
        let files = dirs.filter(|dir| dir.exists()).flat_map(|dir| segment_files(&dir));
        files.filter_map(|file| fs::metadata(file).ok()).map(|metadata| metadata.len()).sum()
    }

    /// For each partition, a checksum of all that its segments hold.
    pub fn checksums(&self, data_dir: &Path) -> Result<Vec<u32>> {
        let mut buffer = vec![0; 1 << 20];
        let checksum = |partition| {
            let mut crc = 0;
            for path in segment_files(&data_dir.join(format!("{}-{partition}", self.name))) {
                let mut file = File::open(path)?;
                while let length @ 1.. = file.read(&mut buffer)? {
                    crc = crc32c::crc32c_append(crc, &buffer[..length]);
                }
            }
            Ok(crc)
        };
        (0..self.partitions).map(checksum).collect()
    }
}
