//! The field types of Kafka's schemas.

use bytes::Bytes;

use crate::{DecodeError, Decoder, Encoder};

pub trait Wire: Sized {
    /// A field that the encoder's version lacks is left out.
    fn encode(&self, encoder: &mut Encoder);

    fn decode(decoder: &mut Decoder) -> Result<Self, DecodeError>;

    /// For the versions in which an optional field cannot be null yet.
    fn encode_not_null(&self, encoder: &mut Encoder) {
        self.encode(encoder);
    }

    /// The flexible encoding at version 0, which Odraz's own stored and internal structures use.
    fn to_bytes(&self) -> Vec<u8> {
        let mut encoder = Encoder::new(0, true);
        self.encode(&mut encoder);
        encoder.finish().bytes
    }

    /// The reverse of [`Self::to_bytes`].
    fn from_bytes(bytes: Bytes) -> Result<Self, DecodeError> {
        Self::decode(&mut Decoder::new(bytes, 0, true).without_budget())
    }
}

/// A type that has a null. The provided methods are those of a structure, which takes a leading byte.
pub trait Nullable: Wire + Default {
    fn encode_nullable(value: Option<&Self>, encoder: &mut Encoder) {
        value.map_or(-1i8, |_| 1).encode(encoder);
        if let Some(value) = value {
            value.encode(encoder);
        }
    }

    fn decode_nullable(decoder: &mut Decoder) -> Result<Option<Self>, DecodeError> {
        if i8::decode(decoder)? < 0 { Ok(None) } else { Self::decode(decoder).map(Some) }
    }
}

impl<T: Nullable> Wire for Option<T> {
    fn encode(&self, encoder: &mut Encoder) {
        T::encode_nullable(self.as_ref(), encoder);
    }

    fn decode(decoder: &mut Decoder) -> Result<Self, DecodeError> {
        T::decode_nullable(decoder)
    }

    fn encode_not_null(&self, encoder: &mut Encoder) {
        self.as_ref().unwrap_or(&T::default()).encode(encoder);
    }
}

macro_rules! numbers {
    ($($number:ty),*) => {$(
        impl Wire for $number {
            fn encode(&self, encoder: &mut Encoder) {
                encoder.put(&self.to_be_bytes());
            }

            fn decode(decoder: &mut Decoder) -> Result<Self, DecodeError> {
                decoder.fixed().map(Self::from_be_bytes)
            }
        }
    )*};
}
numbers!(i8, i16, u16, i32, u32, i64, u64, f64);

impl Wire for bool {
    fn encode(&self, encoder: &mut Encoder) {
        i8::from(*self).encode(encoder);
    }

    fn decode(decoder: &mut Decoder) -> Result<Self, DecodeError> {
        Ok(i8::decode(decoder)? != 0)
    }
}

/// The `Wire` methods of a type whose null is a negative length.
macro_rules! length_prefixed {
    () => {
        fn encode(&self, encoder: &mut Encoder) {
            Self::encode_nullable(Some(self), encoder);
        }

        fn decode(decoder: &mut Decoder) -> Result<Self, DecodeError> {
            Self::decode_nullable(decoder)?.ok_or(DecodeError::UnexpectedNull)
        }
    };
}

impl Wire for String {
    length_prefixed!();
}

impl Nullable for String {
    fn encode_nullable(value: Option<&Self>, encoder: &mut Encoder) {
        // Decoded strings always fit, so only a message composed from them can be cut here.
        let text = value.map(|text| &text[..text.floor_char_boundary(i16::MAX as usize)]);
        encoder.string_length(text.map(str::len));
        encoder.put(text.unwrap_or_default().as_bytes());
    }

    fn decode_nullable(decoder: &mut Decoder) -> Result<Option<Self>, DecodeError> {
        let Some(length) = decoder.string_length()? else { return Ok(None) };
        // Like Kafka, replace bytes that are not UTF-8.
        let text = String::from_utf8_lossy(&decoder.take(length)?).into_owned();
        // A replacement takes three bytes, and what is decoded must fit when it is encoded again.
        if text.len() > i16::MAX as usize {
            return Err(DecodeError::BadLength(text.len() as i64));
        }
        decoder.charge(text.len())?;
        Ok(Some(text))
    }
}

impl Wire for Bytes {
    length_prefixed!();
}

impl Nullable for Bytes {
    fn encode_nullable(value: Option<&Self>, encoder: &mut Encoder) {
        encoder.length(value.map(Bytes::len));
        encoder.put(value.map_or(&[], |bytes| bytes));
    }

    fn decode_nullable(decoder: &mut Decoder) -> Result<Option<Self>, DecodeError> {
        decoder.length()?.map(|length| decoder.take(length)).transpose()
    }
}

impl<T: Wire> Wire for Vec<T> {
    length_prefixed!();
}

impl<T: Wire> Nullable for Vec<T> {
    fn encode_nullable(value: Option<&Self>, encoder: &mut Encoder) {
        encoder.length(value.map(Vec::len));
        for item in value.into_iter().flatten() {
            item.encode(encoder);
        }
    }

    fn decode_nullable(decoder: &mut Decoder) -> Result<Option<Self>, DecodeError> {
        let Some(length) = decoder.length()? else { return Ok(None) };
        let mut items = decoder.list_for(length)?;
        for _ in 0..length {
            items.push(T::decode(decoder)?);
        }
        Ok(Some(items))
    }
}

/// Record batches. The codec never looks inside.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Records {
    Inline(Bytes),
    /// Bytes that the sender holds elsewhere. Encoding leaves a [`crate::Hole`]; decoding never gives this.
    External {
        token: usize,
        len: usize,
    },
}

impl Records {
    /// The bytes of decoded records. Null records, which older brokers send, are empty.
    pub fn bytes(records: Option<Self>) -> Bytes {
        match records {
            Some(Self::Inline(bytes)) => bytes,
            Some(Self::External { .. }) | None => Bytes::new(),
        }
    }
}

impl Default for Records {
    fn default() -> Self {
        Self::Inline(Bytes::new())
    }
}

impl Wire for Records {
    length_prefixed!();
}

impl Nullable for Records {
    fn encode_nullable(value: Option<&Self>, encoder: &mut Encoder) {
        match value {
            None => encoder.length(None),
            Some(Self::Inline(bytes)) => bytes.encode(encoder),
            Some(&Self::External { token, len }) => {
                encoder.length(Some(len));
                encoder.hole(token, len);
            }
        }
    }

    fn decode_nullable(decoder: &mut Decoder) -> Result<Option<Self>, DecodeError> {
        Ok(Bytes::decode_nullable(decoder)?.map(Self::Inline))
    }
}
