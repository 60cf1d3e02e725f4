//! Bit-level reading and writing. Bits run from the least significant of each byte upwards.

use std::ops::Range;

use crate::{Error, Result, slice};

/// The widest field of the format.
pub const MAX_WIDTH: u32 = 32;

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
        let value = window >> (self.position % 8) & ((1 << width) - 1);
        self.position += u64::from(width);
        Ok(value)
    }

    /// A number in chunks of `width` bits, whose top bit says that another chunk follows.
    #[inline]
    pub fn vbr(&mut self, width: u32) -> Result<u64> {
        let more = 1 << (width - 1);
        let (mut value, mut shift) = (0, 0);
        while shift < 64 {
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
        self.position = self.position.next_multiple_of(32);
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
    pub fn fixed(&mut self, value: u64, width: u32) {
        self.pending |= value << self.pending_bits;
        self.pending_bits += width;
        if self.pending_bits >= 32 {
            self.bytes.extend((self.pending as u32).to_le_bytes());
            self.pending >>= 32;
            self.pending_bits -= 32;
        }
    }

    pub fn vbr(&mut self, mut value: u64, width: u32) {
        let more = 1 << (width - 1);
        while value >= more {
            self.fixed(value & (more - 1) | more, width);
            value >>= width - 1;
        }
        self.fixed(value, width);
    }

    pub fn align(&mut self) {
        self.fixed(0, (32 - self.pending_bits) % 32);
    }

    pub fn aligned_bytes(&mut self, bytes: &[u8]) {
        self.align();
        self.bytes.extend(bytes);
        self.bytes.resize(self.bytes.len().next_multiple_of(4), 0);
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
