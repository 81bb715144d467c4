//! The least that a copier which checks its data can do: fetch, check the CRC, write, never sync.

use std::fs::{self, File};
use std::io::{self, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use odraz_settings::security::tls::TlsSettings;
use odraz_testkit::{KafkaCluster, Process, temp_dir};
use odraz_tls::rustls::{ClientConnection, StreamOwned};

use super::{Backlog, Copier, Transport};
use crate::load::{connect, fetch_over, fetch_to_end};
use crate::meter::Sample;
use crate::topic::{PARTITIONS, Topic};

const SOCKET_READ_BYTES: usize = 128 << 10;

pub struct BareLoop<'a>(pub &'a Transport);

impl Copier for BareLoop<'_> {
    fn name(&self) -> &'static str {
        "Bare loop"
    }

    fn copy(&self, source: &KafkaCluster, backlog: &Backlog) -> Result<Sample> {
        let dir = temp_dir("bare-loop");
        let log = dir.path().join("output");
        let mut command = Command::new(std::env::current_exe()?);
        command.args(["--bare-loop", &self.0.address(source), &backlog.topic.name]).arg(dir.path());
        command.args(self.0.trust_store());
        let process = Process::spawn(&mut command, &log);
        let outcome = backlog.watch_exact_copy(&[process.pid()], &[dir.path().to_owned()], || true);
        outcome.inspect_err(|_| eprintln!("{}", fs::read_to_string(&log).unwrap_or_default()))
    }
}

/// The child process. It stays after the copy, so that its clock and its memory can still be read.
pub fn copy_and_stay(
    address: &str,
    topic: &str,
    data_dir: &Path,
    trust_store: Option<&String>,
) -> Result<()> {
    let create_segment = |partition| {
        let dir = data_dir.join(format!("{topic}-{partition}"));
        fs::create_dir(&dir)?;
        File::create(dir.join("0.log"))
    };
    let mut segments = (0..PARTITIONS).map(create_segment).collect::<Result<Vec<_>, _>>()?;
    let store = |partition: usize, bytes: &[u8]| {
        odraz_records::batches(bytes).try_for_each(|batch| batch?.check_crc())?;
        Ok(segments[partition].write_all(bytes)?)
    };
    let topic = Topic { address: address.to_owned(), name: topic.to_owned(), partitions: PARTITIONS };
    match trust_store {
        None => fetch_to_end(&topic, store)?,
        Some(path) => fetch_over(over_tls(connect(&topic)?, path)?, &topic, store)?,
    };
    loop {
        std::thread::park();
    }
}

fn over_tls(socket: TcpStream, trust_store: &str) -> Result<impl Read + Write> {
    let settings =
        TlsSettings::parse(&[("ssl.truststore.location".to_owned(), trust_store.to_owned())].into())?;
    let tls = ClientConnection::new(odraz_tls::client_config(&settings)?, "localhost".try_into()?)?;
    Ok(StreamOwned::new(tls, Buffered(BufReader::with_capacity(SOCKET_READ_BYTES, socket))))
}

/// rustls by itself would ask the socket for 4 KiB at a time.
struct Buffered(BufReader<TcpStream>);

impl Read for Buffered {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer)
    }
}

impl Write for Buffered {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.get_mut().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.get_mut().flush()
    }
}
