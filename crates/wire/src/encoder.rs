//! Writes values, leaving holes for record batches that are sent straight from files.

use crate::{ErrorCode, Wire};

/// A place in the encoded bytes where the sender must insert `len` bytes that it knows by `token`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Hole {
    pub position: usize,
    pub token: usize,
    pub len: usize,
}

#[derive(Debug, Default)]
pub struct Encoded {
    pub bytes: Vec<u8>,
    pub holes: Vec<Hole>,
    /// The first error code among the values, at any depth but that of tagged fields.
    pub first_error: Option<ErrorCode>,
}

#[derive(Debug)]
pub struct Encoder {
    output: Encoded,
    version: i16,
    flexible: bool,
}

impl Encoder {
    pub fn new(version: i16, flexible: bool) -> Self {
        Self { output: Encoded { bytes: Vec::with_capacity(128), ..Default::default() }, version, flexible }
    }

    pub fn version(&self) -> i16 {
        self.version
    }

    pub fn finish(self) -> Encoded {
        self.output
    }

    pub(crate) fn put(&mut self, bytes: &[u8]) {
        self.output.bytes.extend_from_slice(bytes);
    }

    pub(crate) fn hole(&mut self, token: usize, len: usize) {
        self.output.holes.push(Hole { position: self.output.bytes.len(), token, len });
    }

    pub(crate) fn note_code(&mut self, code: ErrorCode) {
        if code.is_error() {
            self.output.first_error.get_or_insert(code);
        }
    }

    fn varint(&mut self, mut value: usize) {
        while value >= 0x80 {
            self.output.bytes.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.output.bytes.push(value as u8);
    }

    pub(crate) fn string_length(&mut self, length: Option<usize>) {
        if self.flexible {
            self.length(length);
        } else {
            self.put(&length.map_or(-1, |length| length as i16).to_be_bytes());
        }
    }

    pub(crate) fn length(&mut self, length: Option<usize>) {
        if self.flexible {
            self.varint(length.map_or(0, |length| length + 1));
        } else {
            self.put(&length.map_or(-1, |length| length as i32).to_be_bytes());
        }
    }

    /// The bytes of one tagged field, for [`Self::tagged_fields`].
    pub fn tagged_value(&self, value: &impl Wire) -> Vec<u8> {
        let mut field = Self::new(self.version, true);
        value.encode(&mut field);
        field.output.bytes
    }

    pub fn tagged_fields(&mut self, mut fields: Vec<(u32, Vec<u8>)>) {
        if !self.flexible {
            return;
        }
        fields.sort_by_key(|&(tag, _)| tag);
        self.varint(fields.len());
        for (tag, value) in fields {
            self.varint(tag as usize);
            self.varint(value.len());
            self.put(&value);
        }
    }
}
