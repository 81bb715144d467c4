//! Filled messages of any type, found by growing an input that the decoder keeps accepting.

use bytes::Bytes;
use odraz_wire::{DecodeError, Decoder, Encoder, Wire};
use rand::SeedableRng;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;

const INPUT_BYTES: usize = 600;
/// Refuses a change to the high byte of a length, which would spend the whole input on one field.
const MAX_GROWTH_BYTES: usize = 200;
/// Small values serve as lengths and as numbers alike. 0xff makes nulls and negative numbers.
const BYTE_CHOICES: [u8; 12] = [0, 1, 1, 2, 2, 2, 2, 3, 3, 3, b'k', 0xff];

#[derive(Debug, Clone, Copy)]
pub struct Format {
    pub version: i16,
    pub flexible: bool,
}

impl Format {
    pub fn encode(self, message: &impl Wire) -> Bytes {
        let mut encoder = Encoder::new(self.version, self.flexible);
        message.encode(&mut encoder);
        encoder.finish().bytes.into()
    }

    /// Also returns how many bytes were read.
    pub fn decode<T: Wire>(self, input: &[u8]) -> (Result<T, DecodeError>, usize) {
        let mut decoder = Decoder::new(Bytes::copy_from_slice(input), self.version, self.flexible);
        let result = T::decode(&mut decoder);
        (result, input.len() - decoder.into_rest().len())
    }

    /// Changes the bytes of an empty message from left to right, keeping each change that leaves it valid.
    pub fn sample<T: Wire>(self, seed: u64) -> T {
        let mut random = StdRng::seed_from_u64(seed);
        let mut input = vec![0; INPUT_BYTES];
        let (mut message, mut length) = self.complete(&mut input, 0).expect("an empty message is valid");
        for position in 0..INPUT_BYTES {
            if position >= length {
                break;
            }
            let mut changed = input.clone();
            changed[position] = *BYTE_CHOICES.choose(&mut random).unwrap();
            let found = self.complete(&mut changed, position + 1);
            if let Some(found) = found.filter(|(_, grown)| *grown <= length + MAX_GROWTH_BYTES) {
                (message, length) = found;
                input = changed;
            }
        }
        message
    }

    /// Makes the input valid, if that can be done by writing empty fields after its first `kept` bytes.
    fn complete<T: Wire>(self, input: &mut [u8], kept: usize) -> Option<(T, usize)> {
        if let (Ok(message), length) = self.decode(input) {
            return Some((message, length));
        }
        input[kept..].fill(0);
        loop {
            match self.decode(input) {
                (Ok(message), length) => return Some((message, length)),
                // In flexible versions a length of 0 is null, and 1 is empty.
                (Err(DecodeError::UnexpectedNull), read) if read > kept && input[read - 1] == 0 => {
                    input[read - 1] = 1;
                }
                (Err(_), _) => return None,
            }
        }
    }
}
