//! Round trips and samples of any type with a wire layout.

use bytes::Bytes;
use odraz_wire::{Decoder, Encoder, Wire};

/// `recode` parses its input and encodes what it found. That may differ from the input, as one value has many
/// encodings, but must itself be accepted and come out unchanged.
pub fn check_round_trip<T: PartialEq + std::fmt::Debug>(input: &T, recode: &dyn Fn(&T) -> Option<T>) {
    if let Some(encoded) = recode(input) {
        assert_eq!(recode(&encoded).as_ref(), Some(&encoded), "what was encoded reads back differently");
    }
}

pub fn encode(value: &impl Wire, version: i16, flexible: bool) -> Vec<u8> {
    let mut encoder = Encoder::new(version, flexible);
    value.encode(&mut encoder);
    encoder.finish().bytes
}

/// A value with something in each list and each string: in the flexible encoding, a 2 is a length of one.
pub fn filled<T: Wire>(version: i16) -> Option<T> {
    T::decode(&mut Decoder::new(Bytes::from_static(&[2; 4096]), version, true)).ok()
}
