//! The numbered metadata of a module or a function, and a module's lists that have names.

use foldhash::HashMap;

use crate::bits::{BitReader, slice};
use crate::codes::*;
use crate::stream::{Cursor, Record};
use crate::{Error, Result};

/// Of each length in the blob of strings.
pub const STRING_LENGTH_VBR: u32 = 6;

#[derive(Clone, Copy)]
pub enum Entry<'a> {
    Text(&'a [u8]),
    Value { own_type: u64, value: u64 },
    Node { code: u64, operands: &'a [u64] },
}

/// A record whose operands start at `end` of the one before.
struct Stored {
    code: u64,
    end: usize,
}

#[derive(Default)]
pub struct MetadataTable<'data> {
    /// They have the first numbers.
    texts: Vec<&'data [u8]>,
    records: Vec<Stored>,
    operands: Vec<u64>,
    /// Each list's name and nodes.
    pub lists: Vec<(Vec<u8>, Vec<u64>)>,
    /// For the index of a variable or of a function without a body, pairs of a kind and a node.
    pub attachments: HashMap<u64, Vec<u64>>,
}

impl<'data> MetadataTable<'data> {
    pub fn read(&mut self, mut cursor: Cursor<'data>) -> Result<()> {
        let (mut record, mut name) = (Record::default(), Vec::new());
        while cursor.next_record(&mut record)? {
            match record.code {
                METADATA_NAME => name = record.text(),
                METADATA_NAMED_NODE => {
                    self.lists.push((std::mem::take(&mut name), record.operands.clone()));
                }
                METADATA_GLOBAL_DECL_ATTACHMENT => {
                    self.attachments.insert(record.operand(0)?, record.operands[1..].into());
                }
                METADATA_STRINGS if self.records.is_empty() => self.read_strings(&record)?,
                METADATA_VALUE
                | METADATA_NODE
                | METADATA_DISTINCT_NODE
                | METADATA_LOCATION
                | METADATA_GENERIC_DEBUG..=METADATA_MACRO_FILE
                | METADATA_GLOBAL_VAR_EXPR
                | METADATA_LABEL
                | METADATA_STRING_TYPE
                | METADATA_COMMON_BLOCK..=METADATA_FIXED_POINT_TYPE => {
                    self.operands.extend_from_slice(&record.operands);
                    self.records.push(Stored { code: record.code, end: self.operands.len() });
                }
                METADATA_KIND | METADATA_INDEX_OFFSET | METADATA_INDEX => {}
                code => return Err(Error::UnknownRecord { what: "a metadata", code }),
            }
        }
        Ok(())
    }

    /// The blob holds the lengths, and from the given offset the characters.
    fn read_strings(&mut self, record: &Record<'data>) -> Result<()> {
        let (mut lengths, mut offset) = (BitReader::new(record.blob), record.operand(1)?);
        for _ in 0..record.operand(0)? {
            let text = slice(record.blob, offset, lengths.vbr(STRING_LENGTH_VBR)?)?;
            offset += text.len() as u64;
            self.texts.push(text);
        }
        Ok(())
    }

    pub fn len(&self) -> usize {
        self.texts.len() + self.records.len()
    }

    #[inline]
    pub fn get(&self, id: u64) -> Option<Entry<'_>> {
        let Some(position) = (id as usize).checked_sub(self.texts.len()) else {
            return Some(Entry::Text(self.texts[id as usize]));
        };
        let &Stored { code, end } = self.records.get(position)?;
        let start = position.checked_sub(1).map_or(0, |before| self.records[before].end);
        Some(match (code, &self.operands[start..end]) {
            (METADATA_VALUE, &[own_type, value]) => Entry::Value { own_type, value },
            (code, operands) => Entry::Node { code, operands },
        })
    }

    /// The operands of the node that a field names, which counts from 1. None if it names no node.
    pub fn operands_of(&self, field: u64) -> &[u64] {
        match self.get(field.wrapping_sub(1)) {
            Some(Entry::Node { operands, .. }) => operands,
            _ => &[],
        }
    }
}
