//! Big-endian encoding of what the log stores beside its batches.

use std::collections::BTreeMap;

use odraz_records::{BatchHeader, HEADER_BYTES};

pub(crate) trait Stored: Sized {
    fn put(&self, output: &mut Vec<u8>);
    /// `None` if the input is malformed.
    fn take(input: &mut &[u8]) -> Option<Self>;

    fn encode(&self) -> Vec<u8> {
        let mut output = Vec::new();
        self.put(&mut output);
        output
    }
}

/// A last field that earlier releases neither wrote nor read.
pub(crate) struct Trailing<T>(pub Option<T>);

impl<T: Stored> Stored for Trailing<T> {
    fn put(&self, output: &mut Vec<u8>) {
        self.0.iter().for_each(|value| value.put(output));
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        Some(Self(T::take(input)))
    }
}

macro_rules! stored_integers {
    ($($integer:ty),*) => {$(
        impl Stored for $integer {
            fn put(&self, output: &mut Vec<u8>) {
                output.extend_from_slice(&self.to_be_bytes());
            }

            fn take(input: &mut &[u8]) -> Option<Self> {
                Some(Self::from_be_bytes(input.split_off(..size_of::<Self>())?.try_into().ok()?))
            }
        }
    )*};
}
stored_integers!(u8, i16, i32, u32, i64, u64, u128);

/// Stores a struct as its fields in the order given. That order is part of the format on disk.
macro_rules! stored_fields {
    ($name:ident: $($field:ident),*) => {
        impl $crate::codec::Stored for $name {
            fn put(&self, output: &mut Vec<u8>) {
                $($crate::codec::Stored::put(&self.$field, output);)*
            }

            fn take(input: &mut &[u8]) -> Option<Self> {
                Some(Self { $($field: $crate::codec::Stored::take(input)?),* })
            }
        }
    };
}
pub(crate) use stored_fields;

impl Stored for bool {
    fn put(&self, output: &mut Vec<u8>) {
        output.push((*self).into());
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        Some(u8::take(input)? != 0)
    }
}

impl Stored for BatchHeader {
    fn put(&self, output: &mut Vec<u8>) {
        output.extend_from_slice(&self.to_bytes());
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        Self::parse(input.split_off(..HEADER_BYTES)?).ok()
    }
}

impl<T: Stored> Stored for Option<T> {
    fn put(&self, output: &mut Vec<u8>) {
        self.is_some().put(output);
        self.iter().for_each(|value| value.put(output));
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        if bool::take(input)? { T::take(input).map(Some) } else { Some(None) }
    }
}

impl<T: Stored> Stored for Vec<T> {
    fn put(&self, output: &mut Vec<u8>) {
        (self.len() as u32).put(output);
        self.iter().for_each(|item| item.put(output));
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        (0..u32::take(input)?).map(|_| T::take(input)).collect()
    }
}

impl<V: Stored> Stored for BTreeMap<i64, V> {
    fn put(&self, output: &mut Vec<u8>) {
        (self.len() as u32).put(output);
        for (key, value) in self {
            key.put(output);
            value.put(output);
        }
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        (0..u32::take(input)?).map(|_| Some((i64::take(input)?, V::take(input)?))).collect()
    }
}
