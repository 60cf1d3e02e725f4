//! Bit-level reading and writing. Bits run from the least significant of each byte upwards.

use std::ops::Range;

use crate::{Error, Result};

/// The widest field of the format.
pub const MAX_WIDTH: u32 = 32;
/// Blocks and blobs start and end on a word of this many bytes.
pub const WORD_SIZE: u64 = 4;
pub const WORD_BITS: u32 = 32;

/// The part of `data` that an offset and a length from the file name.
pub fn slice(data: &[u8], offset: u64, length: u64) -> Result<&[u8]> {
    match offset.checked_add(length) {
        Some(end) if end <= data.len() as u64 => Ok(&data[offset as usize..end as usize]),
        _ => Err(Error::Malformed("it is cut short")),
    }
}

/// The little-endian word number `index` of `data`.
pub fn word(data: &[u8], index: u64) -> Result<u64> {
    let bytes = slice(data, index * WORD_SIZE, WORD_SIZE)?;
    Ok(u32::from_le_bytes([bytes[0], bytes[1], bytes[2], bytes[3]]).into())
}

#[derive(Clone)]
pub struct BitReader<'data> {
    data: &'data [u8],
    position: u64,
}

impl<'data> BitReader<'data> {
    pub fn new(data: &'data [u8]) -> Self {
        Self { data, position: 0 }
    }

    pub fn position(&self) -> u64 {
        self.position
    }

    pub fn remaining(&self) -> u64 {
        (self.data.len() as u64 * 8).saturating_sub(self.position)
    }

    #[inline]
    pub fn fixed(&mut self, width: u32) -> Result<u64> {
        debug_assert!(width <= MAX_WIDTH);
        let rest = self.data.get((self.position / 8) as usize..).unwrap_or_default();
        let window = match rest.first_chunk() {
            Some(bytes) => u64::from_le_bytes(*bytes),
            None if self.remaining() < width.into() => {
                return Err(Error::Malformed("it is cut short"));
            }
            None => rest.iter().rev().fold(0, |window, &byte| window << 8 | u64::from(byte)),
        };
        let value = (window >> (self.position % 8)) & ((1 << width) - 1);
        self.position += u64::from(width);
        Ok(value)
    }

    /// A number in chunks of `width` bits, whose top bit says that another chunk follows.
    #[inline]
    pub fn vbr(&mut self, width: u32) -> Result<u64> {
        let more = 1 << (width - 1);
        let (mut value, mut shift) = (0, 0);
        while shift < u64::BITS {
            let chunk = self.fixed(width)?;
            value |= (chunk & (more - 1)) << shift;
            if chunk & more == 0 {
                return Ok(value);
            }
            shift += width - 1;
        }
        Err(Error::Malformed("a number has more than 64 bits"))
    }

    pub fn align(&mut self) {
        self.position = self.position.next_multiple_of(WORD_BITS.into());
    }

    /// Whole bytes, from the next word boundary up to the one after them.
    pub fn aligned_bytes(&mut self, length: u64) -> Result<&'data [u8]> {
        self.align();
        let bytes = slice(self.data, self.position / 8, length)?;
        self.position += length * 8;
        self.align();
        Ok(bytes)
    }
}

#[derive(Default)]
pub struct BitWriter {
    bytes: Vec<u8>,
    pending: u64,
    pending_bits: u32,
}

impl BitWriter {
    #[inline]
    pub fn fixed(&mut self, value: u64, width: u32) {
        self.pending |= value << self.pending_bits;
        self.pending_bits += width;
        if self.pending_bits >= WORD_BITS {
            self.bytes.extend((self.pending as u32).to_le_bytes());
            self.pending >>= WORD_BITS;
            self.pending_bits -= WORD_BITS;
        }
    }

    #[inline]
    pub fn vbr(&mut self, mut value: u64, width: u32) {
        let more = 1 << (width - 1);
        while value >= more {
            self.fixed((value & (more - 1)) | more, width);
            value >>= width - 1;
        }
        self.fixed(value, width);
    }

    pub fn align(&mut self) {
        self.fixed(0, (WORD_BITS - self.pending_bits) % WORD_BITS);
    }

    pub fn aligned_bytes(&mut self, bytes: &[u8]) {
        self.align();
        self.bytes.extend(bytes);
        self.bytes.resize(self.bytes.len().next_multiple_of(WORD_SIZE as usize), 0);
    }

    pub fn copy(&mut self, data: &[u8], bits: Range<u64>) -> Result<()> {
        let mut reader = BitReader { data, position: bits.start };
        while reader.position < bits.end {
            let width = (bits.end - reader.position).min(MAX_WIDTH.into()) as u32;
            self.fixed(reader.fixed(width)?, width);
        }
        Ok(())
    }

    pub fn finish(mut self) -> Vec<u8> {
        self.align();
        self.bytes
    }
}
