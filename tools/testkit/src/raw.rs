//! A blocking connection that sends exactly what a test tells it to.

use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;

use anyhow::{Context, Result, anyhow, ensure};
use bytes::Bytes;
use odraz_wire::messages::fetch::{FetchPartition, FetchTopic, PartitionData};
use odraz_wire::messages::list_offsets::{ListOffsetsPartition, ListOffsetsTopic};
use odraz_wire::messages::metadata::MetadataRequestTopic;
use odraz_wire::messages::{
    FetchRequest, ListOffsetsRequest, MetadataRequest, MetadataResponse, SaslAuthenticateRequest,
    SaslHandshakeRequest,
};
use odraz_wire::{Request, frame};

use crate::DEADLINE;

// The newest versions that Kafka 2.1 knows. Every later release serves them too.
const METADATA_VERSION: i16 = 7;
const LIST_OFFSETS_VERSION: i16 = 4;
const FETCH_VERSION: i16 = 10;

const FETCH_BYTES: i32 = 4 << 20;

pub struct RawConnection {
    stream: TcpStream,
    correlation_id: i32,
}

impl RawConnection {
    /// [`RawConnection::try_connect`] that panics on failure.
    #[track_caller]
    pub fn connect(bootstrap: &str) -> RawConnection {
        RawConnection::try_connect(bootstrap).expect("cannot connect")
    }

    /// Connects to the first of `HOST:PORT[,...]` that accepts.
    pub fn try_connect(bootstrap: &str) -> Result<RawConnection> {
        let stream = bootstrap.split(',').find_map(|address| TcpStream::connect(address).ok());
        let stream = stream.with_context(|| format!("nothing listens at {bootstrap}"))?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(DEADLINE))?;
        stream.set_write_timeout(Some(DEADLINE))?;
        Ok(RawConnection { stream, correlation_id: 0 })
    }

    /// Connects and logs in with PLAIN, or panics.
    #[track_caller]
    pub fn connect_as(bootstrap: &str, user: &str, password: &str) -> RawConnection {
        let mut connection = RawConnection::connect(bootstrap);
        connection.log_in(user, password).expect("cannot log in");
        connection
    }

    /// Logs in with PLAIN, or does so again. Returns the session's lifetime in milliseconds.
    pub fn log_in(&mut self, user: &str, password: &str) -> Result<i64> {
        let handshake = SaslHandshakeRequest { mechanism: "PLAIN".to_owned() };
        self.try_call(&handshake, 1)?.error_code.into_result(None)?;
        let auth_bytes = format!("\0{user}\0{password}").into();
        let response = self.try_call(&SaslAuthenticateRequest { auth_bytes }, 1)?;
        response.error_code.into_result(response.error_message)?;
        Ok(response.session_lifetime_ms)
    }

    /// Connects to the broker that leads a partition now.
    pub fn to_leader(bootstrap: &str, topic: &str, partition: i32) -> Result<RawConnection> {
        let metadata = RawConnection::try_connect(bootstrap)?.metadata(&[topic])?;
        let mut partitions = metadata.topics.iter().flat_map(|topic| &topic.partitions);
        let leader = partitions
            .find(|found| found.partition_index == partition)
            .and_then(|found| metadata.brokers.iter().find(|broker| broker.node_id == found.leader_id))
            .with_context(|| format!("{bootstrap} knows no leader of {topic}-{partition}"))?;
        RawConnection::try_connect(&format!("{}:{}", leader.host, leader.port))
    }

    /// [`RawConnection::try_call`] that panics on failure.
    #[track_caller]
    pub fn call<R: Request>(&mut self, request: &R, version: i16) -> R::Response {
        self.try_call(request, version).expect("a request failed")
    }

    /// Sends a request and reads its response.
    pub fn try_call<R: Request>(&mut self, request: &R, version: i16) -> Result<R::Response> {
        let sent_id = self.send(request, version)?;
        let (id, response) = self.receive::<R>(version)?;
        ensure!(id == sent_id, "request {sent_id} got the response to {id}");
        Ok(response)
    }

    /// Sends a request without waiting, and returns its correlation ID.
    pub fn send<R: Request>(&mut self, request: &R, version: i16) -> Result<i32> {
        self.correlation_id += 1;
        self.send_bytes(&frame::encode_request(request, version, self.correlation_id, "odraz-testkit"))?;
        Ok(self.correlation_id)
    }

    /// Reads the next response, with its correlation ID.
    pub fn receive<R: Request>(&mut self, version: i16) -> Result<(i32, R::Response)> {
        let name = R::API.name;
        let bytes =
            self.receive_frame()?.with_context(|| format!("{name} v{version} closed the connection"))?;
        frame::decode_response::<R>(bytes, version)
            .with_context(|| format!("the response to {name} v{version}"))
    }

    /// Sends bytes as they are. No size is put before them.
    pub fn send_bytes(&mut self, bytes: &[u8]) -> Result<()> {
        Ok(self.stream.write_all(bytes)?)
    }

    /// The next frame without its size, or `None` if the broker closed the connection instead.
    pub fn receive_frame(&mut self) -> Result<Option<Bytes>> {
        let mut size = [0; 4];
        match self.stream.read_exact(&mut size) {
            Err(error) if matches!(error.kind(), ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset) => {
                return Ok(None);
            }
            outcome => outcome.context("no response")?,
        }
        let size_bytes = u64::from(u32::from_be_bytes(size));
        let mut body = Vec::new();
        (&self.stream).take(size_bytes).read_to_end(&mut body)?;
        ensure!(body.len() as u64 == size_bytes, "a frame of {size_bytes} bytes ended after {}", body.len());
        Ok(Some(body.into()))
    }

    /// The brokers and these topics, none of which is created by asking.
    pub fn metadata(&mut self, topics: &[&str]) -> Result<MetadataResponse> {
        let named = |&name: &&str| MetadataRequestTopic { name: Some(name.to_owned()), ..Default::default() };
        let request = MetadataRequest {
            topics: Some(topics.iter().map(named).collect()),
            allow_auto_topic_creation: false,
            ..Default::default()
        };
        self.try_call(&request, METADATA_VERSION)
    }

    /// The offset for a time, or for -2 (the log start) or -1 (the high watermark).
    pub fn list_offset(&mut self, topic: &str, partition: i32, timestamp: i64) -> Result<i64> {
        let asked = ListOffsetsPartition { partition_index: partition, timestamp, ..Default::default() };
        let topics = vec![ListOffsetsTopic { name: topic.to_owned(), partitions: vec![asked] }];
        let request = ListOffsetsRequest { replica_id: -1, topics, ..Default::default() };
        let response = self.try_call(&request, LIST_OFFSETS_VERSION)?;
        let answer = response.topics.into_iter().flat_map(|topic| topic.partitions).next();
        let answer = answer.ok_or_else(|| anyhow!("ListOffsets left out {topic}-{partition}"))?;
        answer.error_code.into_result(None)?;
        Ok(answer.offset)
    }

    /// One fetch that does not wait. The partition's error code is the caller's to check.
    pub fn fetch(
        &mut self,
        topic: &str,
        partition: i32,
        offset: i64,
        read_committed: bool,
    ) -> Result<PartitionData> {
        let asked = FetchPartition {
            partition,
            fetch_offset: offset,
            partition_max_bytes: FETCH_BYTES,
            ..Default::default()
        };
        let request = FetchRequest {
            isolation_level: read_committed.into(),
            max_bytes: FETCH_BYTES,
            topics: vec![FetchTopic {
                topic: topic.to_owned(),
                partitions: vec![asked],
                ..Default::default()
            }],
            ..Default::default()
        };
        let response = self.try_call(&request, FETCH_VERSION)?;
        response.error_code.into_result(None)?;
        let answer = response.responses.into_iter().flat_map(|topic| topic.partitions).next();
        answer.ok_or_else(|| anyhow!("Fetch left out {topic}-{partition}"))
    }
}
