//! The quorum's messages, and its journal.

use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use crc32c::{crc32c, crc32c_append};
use odraz_disk::{Disk, MemoryDisk};
use odraz_quorum::fuzzing;

use crate::codec::check_round_trip;
use crate::input::{fields, joined};

const JOURNAL_HEADER: &[u8] = b"ODRAZQRM\0\0\0\x01";

pub fn request(input: &[u8]) {
    check_round_trip(&Bytes::copy_from_slice(input), &|message| fuzzing::request(message.clone()));
}

pub fn answer(input: &[u8]) {
    check_round_trip(&Bytes::copy_from_slice(input), &|message| fuzzing::answer(message.clone()));
}

/// The payloads, each of which gets a frame with the right checksums. The last field ends the file as it is.
pub fn journal(input: &[u8]) {
    let mut payloads = fields(input);
    let tail = payloads.pop().unwrap_or_default();
    let file = if payloads.is_empty() { tail.to_vec() } else { [&framed(&payloads), tail].concat() };
    check_round_trip(&file, &|file| {
        let (disk, dir) = (MemoryDisk::new(), Path::new("/metadata"));
        disk.create_dir_all(dir).unwrap();
        disk.create(&dir.join("quorum.log")).unwrap().write_all_at(file, 0).unwrap();
        fuzzing::journal(Arc::new(disk), dir).map(|payloads| framed(&payloads))
    });
}

fn framed(payloads: &[impl AsRef<[u8]>]) -> Vec<u8> {
    let mut file = JOURNAL_HEADER.to_vec();
    for payload in payloads.iter().map(AsRef::as_ref) {
        let head = [payload.len() as u32, crc32c(payload)].map(u32::to_be_bytes).concat();
        let head_crc = crc32c_append(crc32c(&(file.len() as u64).to_be_bytes()), &head);
        file.extend([&head[..], &head_crc.to_be_bytes(), payload].concat());
    }
    file
}

pub fn request_seeds() -> Vec<Vec<u8>> {
    fuzzing::sample_requests().into_iter().map(Vec::from).collect()
}

pub fn answer_seeds() -> Vec<Vec<u8>> {
    fuzzing::sample_answers().into_iter().map(Vec::from).collect()
}

pub fn journal_seeds() -> Vec<Vec<u8>> {
    let mut payloads = fuzzing::sample_payloads();
    let whole = framed(&payloads);
    payloads.push(vec![0; 16]);
    vec![whole, joined(&payloads)]
}
