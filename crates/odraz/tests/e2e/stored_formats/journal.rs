//! Reads and extends `quorum.log`. The quorum keeps its layouts to itself, so they are repeated here.

use std::fs;
use std::path::PathBuf;

use bytes::Bytes;
use crc32c::crc32c;
use odraz_metadata::Image;
use odraz_wire::{Wire, wire_enum, wire_struct};

use crate::support::OdrazNode;

/// The magic, then the version.
pub const HEADER_BYTES: usize = 12;
const FRAME_HEADER_BYTES: usize = 12;

wire_struct! { pub struct MemberId { node: i32, directory: u64 } }
wire_struct! { pub struct LogId { term: u64, leader: MemberId, index: u64 } }
wire_struct! { pub struct Identity { member: MemberId, founding: u64 } }
wire_struct! { pub struct Vote { term: u64, leader: MemberId, committed: bool } }
wire_struct! { pub struct Member { id: MemberId, address: String, should_vote: bool } }
wire_struct! { pub struct Membership { voter_sets: Vec<Vec<MemberId>>, members: Vec<Member> } }
wire_struct! { pub struct Command { base_version: u64, token: u64, bytes: Bytes } }
wire_struct! { pub struct Entry { id: LogId, command: Option<Command>, membership: Option<Membership> } }
wire_struct! {
    pub struct Snapshot {
        last: Option<LogId>,
        membership_id: Option<LogId>,
        membership: Membership,
        version: u64,
        bytes: Bytes,
    }
}

wire_enum! {
    pub enum Frame {
        Identity(Identity) = 0,
        Vote(Vote) = 1,
        Entries(Vec<Entry>) = 2,
        Committed(Option<LogId>) = 3,
        TruncateAfter(Option<LogId>) = 4,
        PurgeThrough(LogId) = 5,
        Snapshot(Snapshot) = 6,
    }
}

pub struct Journal {
    pub path: PathBuf,
    pub frames: Vec<Frame>,
    /// Where the next frame goes.
    end: usize,
}

impl Journal {
    /// It ends before a frame that is still being written.
    pub fn read(node: &OdrazNode) -> Journal {
        let path = node.data_dir().join("metadata/quorum.log");
        let bytes = Bytes::from(fs::read(&path).unwrap());
        let (mut frames, mut end) = (Vec::new(), HEADER_BYTES);
        while let Some(payload) = payload_at(&bytes, end) {
            end += FRAME_HEADER_BYTES + payload.len();
            frames.push(Frame::from_bytes(bytes.slice_ref(payload)).expect("a frame of an unknown layout"));
        }
        Journal { path, frames, end }
    }

    pub fn snapshot(&self) -> Option<&Snapshot> {
        self.frames.iter().rev().find_map(|frame| match frame {
            Frame::Snapshot(snapshot) => Some(snapshot),
            _ => None,
        })
    }

    pub fn entries(&self) -> Vec<&Entry> {
        let lists = self.frames.iter().filter_map(|frame| match frame {
            Frame::Entries(entries) => Some(entries),
            _ => None,
        });
        lists.flatten().collect()
    }

    /// Those that a start applies after the snapshot.
    pub fn commands(&self) -> Vec<&Command> {
        let first_version = self.snapshot().map_or(0, |snapshot| snapshot.version);
        let all = self.entries().into_iter().filter_map(|entry| entry.command.as_ref());
        all.filter(|command| command.base_version >= first_version).collect()
    }

    pub fn image(&self) -> Image {
        let mut image = Image::default();
        if let Some(snapshot) = self.snapshot() {
            image.replay(snapshot.version, &snapshot.bytes).unwrap();
        }
        for command in self.commands() {
            if command.base_version == image.version {
                image.replay(command.base_version + 1, &command.bytes).unwrap();
            }
        }
        image
    }

    /// The node must be stopped.
    pub fn append(&mut self, payload: &[u8]) {
        let frame = [frame_header(payload, self.end).as_slice(), payload].concat();
        let mut bytes = fs::read(&self.path).unwrap();
        bytes[self.end..][..frame.len()].copy_from_slice(&frame);
        fs::write(&self.path, bytes).unwrap();
        self.end += frame.len();
    }

    /// Appends the next entry, which is not committed yet, and returns its ID.
    pub fn propose(&mut self, command: Vec<u8>) -> LogId {
        let mut id = self.entries().last().unwrap().id.clone();
        id.index += 1;
        let command = Command { base_version: self.image().version, token: 1, bytes: command.into() };
        let entry = Entry { id: id.clone(), command: Some(command), membership: None };
        self.append(&Frame::Entries(vec![entry]).to_bytes());
        id
    }

    pub fn commit(&mut self, command: Vec<u8>) {
        let id = self.propose(command);
        self.append(&Frame::Committed(Some(id)).to_bytes());
    }
}

fn frame_header(payload: &[u8], position: usize) -> Vec<u8> {
    let front = [(payload.len() as u32).to_be_bytes(), crc32c(payload).to_be_bytes()].concat();
    let checksum = crc32c::crc32c_append(crc32c(&(position as u64).to_be_bytes()), &front);
    [front, checksum.to_be_bytes().to_vec()].concat()
}

fn payload_at(bytes: &[u8], position: usize) -> Option<&[u8]> {
    let (header, rest) = bytes.get(position..)?.split_at_checked(FRAME_HEADER_BYTES)?;
    let payload = rest.get(..u32::from_be_bytes(*header.first_chunk::<4>()?) as usize)?;
    (!payload.is_empty() && frame_header(payload, position) == header).then_some(payload)
}
