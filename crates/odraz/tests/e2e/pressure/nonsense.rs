//! A relay in front of a real source, which can spoil its replies.

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread;

use odraz_wire::frame::{RequestHeader, decode_response, encode_response};
use odraz_wire::messages::{ApiVersionsRequest, FetchRequest};
use odraz_wire::{Records, Request};
use rand::RngCore;

use crate::support::*;

const KINDS: usize = 8;

#[derive(Default)]
struct State {
    is_garbling: AtomicBool,
    has_ended: AtomicBool,
    spoilt_fetches: AtomicUsize,
    spoilt_others: AtomicUsize,
}

pub struct Garbler {
    port: Port,
    state: Arc<State>,
}

impl Garbler {
    /// The source advertises the relay on its listener RELAYED.
    pub fn start_with_source() -> (OdrazNode, Garbler) {
        let (port, state) = (Port::reserve(), Arc::<State>::default());
        let settings = [
            "listener.security.protocol.map=PLAINTEXT:PLAINTEXT,RELAYED:PLAINTEXT".to_owned(),
            format!("advertised.listeners=RELAYED://{}", port.address()),
        ];
        let source = OdrazNode::start_with_listeners(ODRAZ, &["RELAYED"], &settings);
        let (listener, target, shared) =
            (TcpListener::bind(port.address()).unwrap(), source.address("RELAYED"), state.clone());
        thread::spawn(move || {
            for client in
                listener.incoming().flatten().take_while(|_| !shared.has_ended.load(Ordering::Relaxed))
            {
                let (target, state) = (target.clone(), shared.clone());
                thread::spawn(move || relay(client, &target, &state));
            }
        });
        (source, Garbler { port, state })
    }

    pub fn address(&self) -> String {
        self.port.address()
    }

    pub fn garble(&self, is_on: bool) {
        self.state.is_garbling.store(is_on, Ordering::Relaxed);
    }

    pub fn has_tried_everything(&self) -> bool {
        [&self.state.spoilt_fetches, &self.state.spoilt_others]
            .iter()
            .all(|count| count.load(Ordering::Relaxed) > KINDS)
    }
}

impl Drop for Garbler {
    fn drop(&mut self) {
        self.state.has_ended.store(true, Ordering::Relaxed);
        let _ = TcpStream::connect(self.address());
    }
}

fn read_frame(stream: &mut TcpStream) -> io::Result<Vec<u8>> {
    let mut size = [0; 4];
    stream.read_exact(&mut size)?;
    let mut frame = vec![0; u32::from_be_bytes(size) as usize];
    stream.read_exact(&mut frame).map(|()| frame)
}

fn write_frame(stream: &mut TcpStream, frame: &[u8]) -> io::Result<()> {
    stream.write_all(&[&(frame.len() as u32).to_be_bytes(), frame].concat())
}

fn relay(mut client: TcpStream, target: &str, state: &State) -> io::Result<()> {
    let mut source = TcpStream::connect(target)?;
    loop {
        let request = read_frame(&mut client)?;
        write_frame(&mut source, &request)?;
        let (reply, (header, _)) = (read_frame(&mut source)?, RequestHeader::decode(request.into()).unwrap());
        // Most other calls pass, or the mirror would never get as far as a fetch.
        let counter = match header.api_key {
            _ if !state.is_garbling.load(Ordering::Relaxed)
                || header.api_key == ApiVersionsRequest::API.key =>
            {
                None
            }
            key if key == FetchRequest::API.key => rand::random_bool(0.5).then_some(&state.spoilt_fetches),
            _ => rand::random_bool(0.1).then_some(&state.spoilt_others),
        };
        match counter {
            Some(counter) => {
                spoil(&mut client, &header, reply, counter.fetch_add(1, Ordering::Relaxed) % KINDS)?
            }
            None => write_frame(&mut client, &reply)?,
        }
    }
}

fn spoil(client: &mut TcpStream, request: &RequestHeader, mut reply: Vec<u8>, kind: usize) -> io::Result<()> {
    const CORRELATION_ID_BYTES: usize = 4;
    let mut endless = |announced_bytes: u32| {
        client.write_all(&[&announced_bytes.to_be_bytes(), &reply[..CORRELATION_ID_BYTES]].concat())?;
        let piece = vec![0x7f; 1 << 20];
        (0..announced_bytes >> 20).try_for_each(|_| client.write_all(&piece))
    };
    match kind {
        0 => return endless(60 << 20),
        1 => return endless(1000 << 20),
        2 => return endless(u32::MAX),
        3 => reply.truncate(reply.len() / 2),
        4 => reply[0] ^= 1,
        6 | 7 if request.api_key == FetchRequest::API.key => {
            return client.write_all(&absurd_fetch(request, reply, kind == 6));
        }
        _ => rand::rng().fill_bytes(&mut reply[CORRELATION_ID_BYTES..]),
    }
    write_frame(client, &reply)
}

/// Well formed, with a log that starts beyond its own end, or with junk for batches.
fn absurd_fetch(request: &RequestHeader, reply: Vec<u8>, moves_start: bool) -> Vec<u8> {
    let (id, mut response) = decode_response::<FetchRequest>(reply.into(), request.version).unwrap();
    for partition in response.responses.iter_mut().flat_map(|topic| &mut topic.partitions) {
        if moves_start {
            partition.log_start_offset = i64::MAX;
        } else {
            let mut junk = Records::bytes(partition.records.take()).to_vec();
            junk.iter_mut().skip(30).for_each(|byte| *byte = !*byte);
            partition.records = Some(Records::Inline(junk.into()));
        }
    }
    encode_response::<FetchRequest>(&response, request.version, id).bytes
}
