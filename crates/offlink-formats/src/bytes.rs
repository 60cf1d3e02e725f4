//! Checked access to little-endian fields, and output that borrows its large parts.

use std::borrow::Cow;
use std::io::{self, Write};

use bstr::ByteSlice;

use crate::{Error, Result};

/// Where a header or a record has an unsigned number.
#[derive(Clone, Copy)]
pub(crate) struct Field {
    pub offset: u64,
    width: u64,
}

impl Field {
    pub const fn u8(offset: u64) -> Self {
        Self { offset, width: 1 }
    }

    pub const fn u16(offset: u64) -> Self {
        Self { offset, width: 2 }
    }

    pub const fn u32(offset: u64) -> Self {
        Self { offset, width: 4 }
    }

    pub const fn u64(offset: u64) -> Self {
        Self { offset, width: 8 }
    }

    /// The same field of a record that starts at `start`.
    pub const fn at(self, start: u64) -> Self {
        Self { offset: start + self.offset, ..self }
    }

    /// The offset of what follows it.
    pub const fn end(self) -> u64 {
        self.offset + self.width
    }
}

/// Some bytes of a format, which its errors name.
#[derive(Clone, Copy)]
pub(crate) struct Fields<'data> {
    pub data: &'data [u8],
    pub format: &'static str,
}

impl<'data> Fields<'data> {
    pub fn bytes(self, offset: u64, length: u64) -> Result<&'data [u8]> {
        match offset.checked_add(length).filter(|&end| end <= self.data.len() as u64) {
            Some(end) => Ok(&self.data[offset as usize..end as usize]),
            None => {
                Err(Error::CutShort { format: self.format, offset, length, size: self.data.len() })
            }
        }
    }

    pub fn part(self, offset: u64, length: u64) -> Result<Self> {
        Ok(Self { data: self.bytes(offset, length)?, ..self })
    }

    pub fn number(self, field: Field) -> Result<u64> {
        let bytes = self.bytes(field.offset, field.width)?.iter().rev();
        Ok(bytes.fold(0, |value, &byte| value << 8 | u64::from(byte)))
    }

    /// Fails unless the bytes start with `magic`.
    pub fn check_magic(self, magic: &[u8], problem: &str) -> Result<()> {
        if self.bytes(0, magic.len() as u64)? != magic {
            return Err(self.error(problem));
        }
        Ok(())
    }

    pub fn c_string(self, offset: u64) -> Result<&'data [u8]> {
        let rest = self.data.get(offset as usize..).unwrap_or_default();
        self.bytes(offset, rest.find_byte(0).unwrap_or(rest.len() + 1) as u64)
    }

    pub fn error(self, problem: impl std::fmt::Display) -> Error {
        Error::BadField { format: self.format, problem: problem.to_string() }
    }
}

/// Reads the containers that stand one after another in `data`, with or without zeros between.
/// `read_one` returns the size of the container that its argument starts with.
pub(crate) fn for_each_container<'data>(
    mut data: &'data [u8],
    mut read_one: impl FnMut(&'data [u8]) -> Result<u64>,
) -> Result<()> {
    while let Some(start) = data.find_not_byteset([0]) {
        let size = read_one(&data[start..])?.max(1);
        data = data[start..].get(size as usize..).unwrap_or_default();
    }
    Ok(())
}

/// Bytes to be written, as a list of parts.
#[derive(Clone, Debug, Default)]
pub struct Chunks<'data> {
    parts: Vec<Cow<'data, [u8]>>,
    size: u64,
}

impl<'data> Chunks<'data> {
    /// The number of bytes.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// Appends a part.
    pub fn push(&mut self, part: impl Into<Cow<'data, [u8]>>) {
        let part = part.into();
        self.size += part.len() as u64;
        self.parts.push(part);
    }

    /// Appends all parts of `other`.
    pub fn append(&mut self, other: Self) {
        for part in other.parts {
            self.push(part);
        }
    }

    /// Appends zeros up to a multiple of `alignment`.
    pub fn align(&mut self, alignment: u64) {
        self.push_zeros(self.size.next_multiple_of(alignment) - self.size);
    }

    pub(crate) fn push_zeros(&mut self, mut count: u64) {
        static ZEROS: [u8; 4096] = [0; 4096];
        while count > 0 {
            let part = count.min(ZEROS.len() as u64);
            self.push(&ZEROS[..part as usize]);
            count -= part;
        }
    }

    /// The parts, in order.
    pub fn parts(&self) -> impl Iterator<Item = &[u8]> {
        self.parts.iter().map(AsRef::as_ref)
    }

    /// Writes all parts.
    pub fn write_to(&self, out: &mut impl Write) -> io::Result<()> {
        for part in self.parts() {
            out.write_all(part)?;
        }
        Ok(())
    }

    /// Copies all parts into one buffer.
    pub fn to_vec(&self) -> Vec<u8> {
        self.parts.concat()
    }
}

impl<'data, Bytes: Into<Cow<'data, [u8]>>> From<Bytes> for Chunks<'data> {
    fn from(part: Bytes) -> Self {
        let mut chunks = Self::default();
        chunks.push(part);
        chunks
    }
}
