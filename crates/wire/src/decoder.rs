//! Reads values from untrusted bytes.

use bytes::{Buf, Bytes};

/// The most memory that one decoded message may take. Fitting the frame is not limit enough: two bytes on
/// the wire can become a structure of a hundred.
const MEMORY_BUDGET_BYTES: usize = 64 << 20;
/// Without a budget, a list gets this much on the word of its length, and more only as its items are read.
const UNBUDGETED_ROOM_BYTES: usize = 64 << 10;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    #[error("the message ends in the middle of a field")]
    Truncated,
    #[error("a length of {0} does not fit the message")]
    BadLength(i64),
    #[error("a variable-length integer is too long")]
    BadVarint,
    #[error("a field that cannot be null is null")]
    UnexpectedNull,
    #[error("the message holds too many items; split it into smaller ones")]
    OverBudget,
    #[error("{0} is not a known kind of entry")]
    UnknownVariant(i16),
}

#[derive(Debug)]
pub struct Decoder {
    input: Bytes,
    version: i16,
    flexible: bool,
    budget_bytes: Option<usize>,
}

impl Decoder {
    pub fn new(input: Bytes, version: i16, flexible: bool) -> Self {
        Self { input, version, flexible, budget_bytes: Some(MEMORY_BUDGET_BYTES) }
    }

    #[must_use]
    pub fn with_budget(self, budget_bytes: usize) -> Self {
        Self { budget_bytes: Some(budget_bytes), ..self }
    }

    /// For what Odraz has written itself, which must load again however much memory it takes.
    #[must_use]
    pub fn without_budget(self) -> Self {
        Self { budget_bytes: None, ..self }
    }

    pub fn version(&self) -> i16 {
        self.version
    }

    pub fn into_rest(self) -> Bytes {
        self.input
    }

    pub(crate) fn fixed<const N: usize>(&mut self) -> Result<[u8; N], DecodeError> {
        let bytes = *self.input.first_chunk().ok_or(DecodeError::Truncated)?;
        self.input.advance(N);
        Ok(bytes)
    }

    fn varint(&mut self) -> Result<u32, DecodeError> {
        let mut value = 0u64;
        for shift in [0, 7, 14, 21, 28] {
            let [byte] = self.fixed()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return u32::try_from(value).map_err(|_| DecodeError::BadVarint);
            }
        }
        Err(DecodeError::BadVarint)
    }

    /// The length of a string, or `None` for null.
    pub(crate) fn string_length(&mut self) -> Result<Option<usize>, DecodeError> {
        let length = if self.flexible {
            i64::from(self.varint()?) - 1
        } else {
            i16::from_be_bytes(self.fixed()?).into()
        };
        if length > i16::MAX.into() {
            return Err(DecodeError::BadLength(length));
        }
        self.within_input(length)
    }

    /// The length of an array or of bytes, or `None` for null.
    pub(crate) fn length(&mut self) -> Result<Option<usize>, DecodeError> {
        let length = if self.flexible {
            i64::from(self.varint()?) - 1
        } else {
            i32::from_be_bytes(self.fixed()?).into()
        };
        self.within_input(length)
    }

    fn within_input(&self, length: i64) -> Result<Option<usize>, DecodeError> {
        match usize::try_from(length) {
            Err(_) => Ok(None),
            Ok(fitting) if fitting <= self.input.len() => Ok(Some(fitting)),
            Ok(_) => Err(DecodeError::BadLength(length)),
        }
    }

    pub(crate) fn take(&mut self, length: usize) -> Result<Bytes, DecodeError> {
        if length > self.input.len() {
            return Err(DecodeError::Truncated);
        }
        Ok(self.input.split_to(length))
    }

    /// Must be called before memory is allocated on the input's word.
    pub(crate) fn charge(&mut self, bytes: usize) -> Result<(), DecodeError> {
        if let Some(left) = &mut self.budget_bytes {
            *left = left.checked_sub(bytes).ok_or(DecodeError::OverBudget)?;
        }
        Ok(())
    }

    /// An empty list for the `length` items that the input announces.
    pub(crate) fn list_for<T>(&mut self, length: usize) -> Result<Vec<T>, DecodeError> {
        self.charge(length.saturating_mul(size_of::<T>()))?;
        let most =
            if self.budget_bytes.is_some() { length } else { UNBUDGETED_ROOM_BYTES / size_of::<T>().max(1) };
        Ok(Vec::with_capacity(length.min(most)))
    }

    /// Reads a structure's tagged fields. `read` sees only the bytes of one field, and may ignore them.
    pub fn tagged_fields(
        &mut self,
        read: &mut dyn FnMut(u32, &mut Self) -> Result<(), DecodeError>,
    ) -> Result<(), DecodeError> {
        if !self.flexible {
            return Ok(());
        }
        for _ in 0..self.varint()? {
            let tag = self.varint()?;
            let size = self.varint()?;
            let field = self.take(size as usize)?;
            let rest = std::mem::replace(&mut self.input, field);
            read(tag, self)?;
            self.input = rest;
        }
        Ok(())
    }
}
