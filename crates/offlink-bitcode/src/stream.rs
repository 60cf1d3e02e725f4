//! The container layer of bitcode: blocks, abbreviations and records, with no meaning attached.

use std::sync::Arc;

use crate::bits::{BitReader, BitWriter, MAX_WIDTH, WORD_BITS, WORD_SIZE};
use crate::codes::*;
use crate::{Error, Result};

/// LLVM's longest has about 30. The limit keeps a record's size in proportion to its bits.
const MAX_ABBREVIATION_OPERANDS: u64 = 128;
const CHAR6_ALPHABET: &[u8; 64] =
    b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._";

// The widths of the bitstream's own fields, in bits.
const BLOCK_ID_VBR: u32 = 8;
const ABBREVIATION_WIDTH_VBR: u32 = 4;
/// Of a code, a length or an operand for which no abbreviation says otherwise.
const DEFAULT_VBR: u32 = 6;
const ENCODING_COUNT_VBR: u32 = 5;
const IS_LITERAL_WIDTH: u32 = 1;
const LITERAL_VBR: u32 = 8;
const ENCODING_KIND_WIDTH: u32 = 3;
const ENCODING_WIDTH_VBR: u32 = 5;
const CHAR6_WIDTH: u32 = 6;
/// Of the number that starts each item in a new block, which has at most one abbreviation.
const WRITTEN_WIDTH: u32 = 3;

// The kinds of encoding in an abbreviation.
const FIXED: u64 = 1;
const VBR: u64 = 2;
const ARRAY: u64 = 3;
const CHAR6: u64 = 4;
const BLOB: u64 = 5;

/// A block that has not been read.
#[derive(Clone, Copy, Debug)]
pub struct Block<'data> {
    pub id: u64,
    /// The width of the number that starts each item.
    pub width: u32,
    pub body: &'data [u8],
}

#[derive(Default)]
pub struct Record<'data> {
    pub code: u64,
    pub operands: Vec<u64>,
    pub blob: &'data [u8],
}

impl Record<'_> {
    pub fn operand(&self, index: usize) -> Result<u64> {
        self.operands.get(index).copied().ok_or(Error::Malformed("a record is too short"))
    }

    pub fn text(&self) -> Vec<u8> {
        self.operands.iter().map(|&character| character as u8).collect()
    }
}

pub enum Item<'data> {
    Block(Block<'data>),
    /// A record whose operands must be read next, with this abbreviation number.
    Record(u64),
    Abbreviation,
}

#[derive(Clone, Copy)]
enum Encoding {
    Literal(u64),
    Fixed(u32),
    Vbr(u32),
    Char6,
    Array,
    Blob,
}

type Abbreviation = Arc<[Encoding]>;

/// The abbreviations that a module defines once for all blocks of a kind.
#[derive(Clone, Default)]
pub struct BlockInfo(Vec<(u64, Abbreviation)>);

impl BlockInfo {
    const MAX_ABBREVIATIONS: usize = 1024;

    pub fn read(block: Block) -> Result<Self> {
        let mut cursor = Cursor::new(block, &Self::default());
        let mut info = Vec::new();
        let mut record = Record::default();
        let mut block_id = 0;
        while let Some(item) = cursor.next()? {
            match item {
                Item::Abbreviation if info.len() == Self::MAX_ABBREVIATIONS => {
                    return Err(Error::Malformed("it has too many abbreviations"));
                }
                Item::Abbreviation => {
                    // It is for blocks of that id, not for this one.
                    if let Some(abbreviation) = cursor.abbreviations.pop() {
                        info.push((block_id, abbreviation));
                    }
                }
                Item::Record(abbreviation) => {
                    cursor.read(abbreviation, &mut record)?;
                    if record.code == BLOCKINFO_CODE_SETBID {
                        block_id = record.operand(0)?;
                    }
                }
                Item::Block(_) => {}
            }
        }
        Ok(Self(info))
    }
}

/// Walks the items of one block.
pub struct Cursor<'data> {
    bits: BitReader<'data>,
    width: u32,
    abbreviations: Vec<Abbreviation>,
}

impl<'data> Cursor<'data> {
    pub fn new(block: Block<'data>, info: &BlockInfo) -> Self {
        let shared = info.0.iter().filter(|(id, _)| *id == block.id);
        let abbreviations = shared.map(|(_, abbreviation)| abbreviation.clone()).collect();
        Self { bits: BitReader::new(block.body), width: block.width, abbreviations }
    }

    pub fn position(&self) -> u64 {
        self.bits.position()
    }

    pub fn remaining_bits(&self) -> u64 {
        self.bits.remaining()
    }

    /// The next item, or `None` at the end of the block.
    pub fn next(&mut self) -> Result<Option<Item<'data>>> {
        Ok(Some(match self.bits.fixed(self.width)? {
            END_BLOCK => return Ok(None),
            ENTER_SUBBLOCK => {
                let id = self.bits.vbr(BLOCK_ID_VBR)?;
                let width = checked_width(self.bits.vbr(ABBREVIATION_WIDTH_VBR)?, 2)?;
                self.bits.align();
                let words = self.bits.fixed(WORD_BITS)?;
                Item::Block(Block { id, width, body: self.bits.aligned_bytes(words * WORD_SIZE)? })
            }
            DEFINE_ABBREV => {
                let abbreviation = self.read_abbreviation()?;
                self.abbreviations.push(abbreviation);
                Item::Abbreviation
            }
            abbreviation => Item::Record(abbreviation),
        }))
    }

    /// Reads the next record of this block into `record`, skipping inner blocks.
    pub fn next_record(&mut self, record: &mut Record<'data>) -> Result<bool> {
        while let Some(item) = self.next()? {
            if let Item::Record(abbreviation) = item {
                self.read(abbreviation, record)?;
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub fn read(&mut self, abbreviation: u64, record: &mut Record<'data>) -> Result<()> {
        let operands = &mut record.operands;
        operands.clear();
        (record.code, record.blob) = self.read_with(abbreviation, |value| operands.push(value))?;
        Ok(())
    }

    /// The code of the record that is to be read next.
    pub fn peek_code(&self, abbreviation: u64) -> Result<u64> {
        let mut bits = self.bits.clone();
        if abbreviation == UNABBREV_RECORD {
            return bits.vbr(DEFAULT_VBR);
        }
        let encodings = self.abbreviations.get((abbreviation - FIRST_APPLICATION_ABBREV) as usize);
        let first = encodings.and_then(|encodings| encodings.first());
        read_scalar(&mut bits, *first.ok_or(Error::Malformed("an abbreviation is undefined"))?)
    }

    /// Hands each operand to `sink`, so that a huge array need not become 64-bit numbers.
    /// Returns the record's code and blob.
    pub fn read_with(
        &mut self,
        abbreviation: u64,
        mut sink: impl FnMut(u64),
    ) -> Result<(u64, &'data [u8])> {
        let bits = &mut self.bits;
        if abbreviation == UNABBREV_RECORD {
            let code = bits.vbr(DEFAULT_VBR)?;
            read_array(bits, Encoding::Vbr(DEFAULT_VBR), &mut sink)?;
            return Ok((code, &[]));
        }
        let encodings = self.abbreviations.get((abbreviation - FIRST_APPLICATION_ABBREV) as usize);
        let mut encodings =
            encodings.ok_or(Error::Malformed("an abbreviation is undefined"))?.iter().copied();
        let mut blob: &[u8] = &[];
        let code = read_scalar(bits, encodings.next().unwrap_or(Encoding::Array))?;
        while let Some(encoding) = encodings.next() {
            match encoding {
                Encoding::Array => {
                    read_array(bits, encodings.next().unwrap_or(Encoding::Array), &mut sink)?;
                }
                Encoding::Blob => {
                    let length = bits.vbr(DEFAULT_VBR)?;
                    blob = bits.aligned_bytes(length)?;
                }
                scalar => sink(read_scalar(bits, scalar)?),
            }
        }
        Ok((code, blob))
    }

    fn read_abbreviation(&mut self) -> Result<Abbreviation> {
        let count = self.bits.vbr(ENCODING_COUNT_VBR)?;
        if count > MAX_ABBREVIATION_OPERANDS {
            return Err(Error::Malformed("an abbreviation is too long"));
        }
        let mut encodings = Vec::with_capacity(count as usize);
        for _ in 0..count {
            encodings.push(read_encoding(&mut self.bits)?);
        }
        Ok(encodings.into())
    }
}

fn read_encoding(bits: &mut BitReader) -> Result<Encoding> {
    if bits.fixed(IS_LITERAL_WIDTH)? == 1 {
        return Ok(Encoding::Literal(bits.vbr(LITERAL_VBR)?));
    }
    Ok(match bits.fixed(ENCODING_KIND_WIDTH)? {
        kind @ (FIXED | VBR) => match bits.vbr(ENCODING_WIDTH_VBR)? {
            0 => Encoding::Literal(0),
            width if kind == FIXED => Encoding::Fixed(checked_width(width, 1)?),
            width => Encoding::Vbr(checked_width(width, 2)?),
        },
        ARRAY => Encoding::Array,
        CHAR6 => Encoding::Char6,
        BLOB => Encoding::Blob,
        _ => return Err(Error::Malformed("an abbreviation has an unknown encoding")),
    })
}

fn checked_width(width: u64, least: u64) -> Result<u32> {
    if width < least || width > MAX_WIDTH.into() {
        return Err(Error::Malformed("a field has an impossible width"));
    }
    Ok(width as u32)
}

#[inline(always)]
fn read_scalar(bits: &mut BitReader, encoding: Encoding) -> Result<u64> {
    match encoding {
        Encoding::Literal(value) => Ok(value),
        Encoding::Fixed(width) => bits.fixed(width),
        Encoding::Vbr(width) => bits.vbr(width),
        Encoding::Char6 => Ok(CHAR6_ALPHABET[bits.fixed(CHAR6_WIDTH)? as usize].into()),
        Encoding::Array | Encoding::Blob => Err(Error::Malformed("an abbreviation is malformed")),
    }
}

fn read_array(bits: &mut BitReader, element: Encoding, sink: &mut impl FnMut(u64)) -> Result<()> {
    let length = bits.vbr(DEFAULT_VBR)?;
    // Literals take no bits, so only this bounds their number.
    let limit = match element {
        Encoding::Literal(_) => MAX_ABBREVIATION_OPERANDS,
        _ => bits.remaining(),
    };
    if length > limit {
        return Err(Error::Malformed("an array is longer than its block"));
    }
    // Nearly all arrays are of this kind, and a constant width makes the loop several times faster.
    if let Encoding::Vbr(DEFAULT_VBR) = element {
        for _ in 0..length {
            sink(bits.vbr(DEFAULT_VBR)?);
        }
        return Ok(());
    }
    for _ in 0..length {
        sink(read_scalar(bits, element)?);
    }
    Ok(())
}

/// Writes the items of one block.
pub struct BlockWriter {
    pub bits: BitWriter,
    width: u32,
}

impl BlockWriter {
    pub fn new(width: u32) -> Self {
        Self { bits: BitWriter::default(), width }
    }

    pub fn record(&mut self, code: u64, operands: &[u64]) {
        self.record_of(code, operands.iter().copied());
    }

    pub fn text_record(&mut self, code: u64, text: &[u8]) {
        self.record_of(code, text.iter().map(|&character| character.into()));
    }

    #[inline]
    pub fn record_of(&mut self, code: u64, operands: impl ExactSizeIterator<Item = u64>) {
        self.bits.fixed(UNABBREV_RECORD, self.width);
        self.bits.vbr(code, DEFAULT_VBR);
        self.bits.vbr(operands.len() as u64, DEFAULT_VBR);
        for operand in operands {
            self.bits.vbr(operand, DEFAULT_VBR);
        }
    }

    /// Adds an inner block with the items that `fill` writes.
    pub fn nested(&mut self, id: u64, fill: impl FnOnce(&mut Self)) {
        let mut inner = Self::new(WRITTEN_WIDTH);
        fill(&mut inner);
        self.block(Block { id, width: WRITTEN_WIDTH, body: &inner.end() });
    }

    pub fn block(&mut self, block: Block) {
        self.bits.fixed(ENTER_SUBBLOCK, self.width);
        self.bits.vbr(block.id, BLOCK_ID_VBR);
        self.bits.vbr(block.width.into(), ABBREVIATION_WIDTH_VBR);
        self.bits.align();
        self.bits.fixed(block.body.len() as u64 / WORD_SIZE, WORD_BITS);
        self.bits.aligned_bytes(block.body);
    }

    /// Writes a block's only record with a blob, and the abbreviation that this needs.
    pub fn only_blob(&mut self, code: u64, operands: &[u64], blob: &[u8]) {
        self.bits.fixed(DEFINE_ABBREV, self.width);
        // The code and the operands are literals.
        self.bits.vbr(operands.len() as u64 + 2, ENCODING_COUNT_VBR);
        for &literal in [code].iter().chain(operands) {
            self.bits.fixed(1, IS_LITERAL_WIDTH);
            self.bits.vbr(literal, LITERAL_VBR);
        }
        self.bits.fixed(0, IS_LITERAL_WIDTH);
        self.bits.fixed(BLOB, ENCODING_KIND_WIDTH);

        self.bits.fixed(FIRST_APPLICATION_ABBREV, self.width);
        self.bits.vbr(blob.len() as u64, DEFAULT_VBR);
        self.bits.aligned_bytes(blob);
    }

    /// Ends the block and returns its body.
    pub fn end(mut self) -> Vec<u8> {
        self.bits.fixed(END_BLOCK, self.width);
        self.bits.finish()
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn written_records_read_back(
            width in 2..=32u32,
            records in vec((any::<u64>(), vec(any::<u64>(), 0..9)), 0..9),
        ) {
            let mut writer = BlockWriter::new(width);
            for (code, operands) in &records {
                writer.record(*code, operands);
                writer.block(Block { id: 9, width: 3, body: b"skip" });
            }
            let body = writer.end();
            let mut cursor = Cursor::new(Block { id: 8, width, body: &body }, &BlockInfo::default());
            let (mut record, mut read) = (Record::default(), Vec::new());
            while cursor.next_record(&mut record)? {
                read.push((record.code, record.operands.clone()));
            }
            prop_assert_eq!(read, records);
        }

        #[test]
        fn noise_gives_operands_in_proportion(width in 2..6u32, body in vec(any::<u8>(), 0..200)) {
            let mut cursor = Cursor::new(Block { id: 8, width, body: &body }, &BlockInfo::default());
            let mut record = Record::default();
            while let Ok(true) = cursor.next_record(&mut record) {
                prop_assert!(record.operands.len() <= body.len() * 8 + 256);
            }
        }
    }
}
