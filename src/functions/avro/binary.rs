//! Avro's encoding of numbers, strings and blocks.
//!
//! An integer is zigzag encoded, in groups of seven bits with the lowest first. Strings and bytes
//! follow their length. Arrays and maps are blocks of items, each after its count, and end with a
//! count of 0.

use super::Schema;
use crate::base::error::{Error, Result, error};

/// Items that take no bytes, such as nulls, are limited to this many, or a wrong count could fill
/// the memory.
const MAX_EMPTY_ITEMS: u64 = 1 << 20;

pub fn malformed(fault: impl std::fmt::Display) -> Error {
    error!(
        "MALFORMED_AVRO_MESSAGE",
        "The Avro data is malformed: {fault}."
    )
}

/// Reads an integer from the bytes that `next_byte` gives.
#[inline]
pub fn read_long(mut next_byte: impl FnMut() -> Result<u8>) -> Result<i64> {
    let mut zigzag = 0;
    for shift in (0..u64::BITS).step_by(7) {
        let byte = next_byte()?;
        zigzag |= u64::from(byte & 0x7F) << shift;
        if byte < 0x80 {
            return Ok((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64));
        }
    }
    Err(malformed("a number has too many bytes"))
}

pub fn write_long(value: i64, output: &mut Vec<u8>) {
    let mut zigzag = ((value << 1) ^ (value >> 63)) as u64;
    while zigzag >= 0x80 {
        output.push(zigzag as u8 | 0x80);
        zigzag >>= 7;
    }
    output.push(zigzag as u8);
}

pub fn write_bytes(bytes: &[u8], output: &mut Vec<u8>) {
    write_long(bytes.len() as i64, output);
    output.extend_from_slice(bytes);
}

/// Writes the items of an array or a map as one block.
pub fn write_items<T, E>(
    items: impl ExactSizeIterator<Item = T>,
    output: &mut Vec<u8>,
    write_item: impl Fn(T, &mut Vec<u8>) -> Result<(), E>,
) -> Result<(), E> {
    if items.len() > 0 {
        write_long(items.len() as i64, output);
    }
    for item in items {
        write_item(item, output)?;
    }
    write_long(0, output);
    Ok(())
}

/// Encoded values that are being read.
pub struct Cursor<'a> {
    rest: &'a [u8],
    /// How many more items may be announced.
    allowed_items: u64,
}

impl<'a> Cursor<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self {
            rest: bytes,
            allowed_items: bytes.len() as u64 + MAX_EMPTY_ITEMS,
        }
    }

    pub fn is_at_end(&self) -> bool {
        self.rest.is_empty()
    }

    #[inline]
    pub fn fixed<const LENGTH: usize>(&mut self) -> Result<[u8; LENGTH]> {
        let (first, rest) = self.rest.split_first_chunk().ok_or_else(ends_early)?;
        self.rest = rest;
        Ok(*first)
    }

    #[inline]
    pub fn long(&mut self) -> Result<i64> {
        read_long(|| self.fixed().map(|[byte]| byte))
    }

    /// Reads `size` bytes or, without one, as many as their length says.
    pub fn bytes(&mut self, size: Option<usize>) -> Result<&'a [u8]> {
        let length = match size {
            Some(size) => size,
            None => self.long()? as usize,
        };
        self.rest.split_off(..length).ok_or_else(ends_early)
    }

    /// Reads the index of a union's branch or an enum's symbol, and gives that one of `choices`.
    #[inline]
    pub fn choice<'b, T>(&mut self, choices: &'b [T]) -> Result<&'b T> {
        let chosen = choices.get(self.long()? as usize);
        chosen.ok_or_else(|| malformed("a value is none of those that its union or enum has"))
    }

    /// Calls `read_item` for each of `count` items.
    pub fn repeat(
        &mut self,
        count: u64,
        mut read_item: impl FnMut(&mut Self) -> Result<()>,
    ) -> Result<()> {
        self.allowed_items = self
            .allowed_items
            .checked_sub(count)
            .ok_or_else(ends_early)?;
        (0..count).try_for_each(|_| read_item(self))
    }

    /// Calls `read_item` for each item of an array or a map.
    pub fn items(&mut self, mut read_item: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        loop {
            let count = self.long()?;
            if count == 0 {
                return Ok(());
            }
            // A negative count is followed by the block's length in bytes.
            if count < 0 {
                self.long()?;
            }
            self.repeat(count.unsigned_abs(), &mut read_item)?;
        }
    }

    /// Passes over one value.
    pub fn skip(&mut self, schema: &Schema) -> Result<()> {
        match schema {
            Schema::Null => Ok(()),
            Schema::Boolean => self.fixed::<1>().map(drop),
            Schema::Integer(_) | Schema::Millis(_) | Schema::Enum { .. } => self.long().map(drop),
            Schema::Float => self.fixed::<4>().map(drop),
            Schema::Double => self.fixed::<8>().map(drop),
            Schema::String => self.bytes(None).map(drop),
            Schema::Bytes(size) | Schema::Decimal(_, _, size) => self.bytes(*size).map(drop),
            Schema::Array(items) => self.items(|cursor| cursor.skip(items)),
            Schema::Map(values) => self.items(|cursor| {
                cursor.bytes(None)?;
                cursor.skip(values)
            }),
            Schema::Record(fields) => fields.iter().try_for_each(|field| self.skip(&field.schema)),
            Schema::Union(branches) => {
                let branch = self.choice(branches)?;
                self.skip(branch)
            }
        }
    }
}

pub fn ends_early() -> Error {
    malformed("it ends too early")
}
