//! The numbered metadata of a module and of the function being read, and the lists that have names,
//! such as a module's flags and NVPTX's kernels.

use std::collections::BTreeMap;

use super::constants::Values;
use crate::bits::{BitReader, slice};
use crate::codes::*;
use crate::stream::{Cursor, Record};
use crate::{Error, Result};

// Nodes under the names that offlink asks for are shorter than this, as are their strings.
const MAX_OPERANDS: usize = 32;
const MAX_TEXT: usize = 256;

/// One element of a node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Operand {
    /// A string.
    Text(Vec<u8>),
    /// An integer, as bitcode has it.
    Integer(u64),
    /// Other data, such as an array of numbers, by its digest.
    Data(u128),
    /// The global with this index.
    Global(usize),
    /// Anything else.
    Other,
}

/// The nodes under each name, one level deep.
#[derive(Clone, Debug, Default)]
pub struct Metadata(BTreeMap<Vec<u8>, Vec<Vec<Operand>>>);

impl Metadata {
    /// The nodes under `name`, if there is such a name. Those of debug information are empty.
    pub fn get(&self, name: &str) -> Option<&[Vec<Operand>]> {
        self.0.get(name.as_bytes()).map(Vec::as_slice)
    }
}

pub(super) enum Entry<'data> {
    Text(&'data [u8]),
    Value(u64),
    /// Its operands count from 1, and 0 is none.
    Node {
        operands: Vec<u64>,
        is_distinct: bool,
    },
    DebugInformation,
}

#[derive(Default)]
pub(super) struct MetadataTable<'data> {
    pub entries: Vec<Entry<'data>>,
    lists: Vec<(Vec<u8>, Vec<u64>)>,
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
                METADATA_VALUE => self.entries.push(Entry::Value(record.operand(1)?)),
                METADATA_NODE | METADATA_DISTINCT_NODE => self.entries.push(Entry::Node {
                    operands: record.operands.clone(),
                    is_distinct: record.code == METADATA_DISTINCT_NODE,
                }),
                METADATA_STRINGS => self.read_strings(&record)?,
                METADATA_LOCATION
                | METADATA_GENERIC_DEBUG..=METADATA_MACRO_FILE
                | METADATA_GLOBAL_VAR_EXPR
                | METADATA_LABEL
                | METADATA_STRING_TYPE
                | METADATA_COMMON_BLOCK..=METADATA_FIXED_POINT_TYPE => {
                    self.entries.push(Entry::DebugInformation);
                }
                METADATA_KIND
                | METADATA_GLOBAL_DECL_ATTACHMENT
                | METADATA_INDEX_OFFSET
                | METADATA_INDEX => {}
                code => return Err(Error::UnknownRecord { what: "a metadata", code }),
            }
        }
        Ok(())
    }

    /// The blob holds the lengths, and from the given offset the characters.
    fn read_strings(&mut self, record: &Record<'data>) -> Result<()> {
        let (mut lengths, mut offset) = (BitReader::new(record.blob), record.operand(1)?);
        for _ in 0..record.operand(0)? {
            let text = slice(record.blob, offset, lengths.vbr(6)?)?;
            offset += text.len() as u64;
            self.entries.push(Entry::Text(text));
        }
        Ok(())
    }

    pub fn named(&self, values: &Values) -> Metadata {
        let mut named = BTreeMap::new();
        for (name, ids) in &self.lists {
            named.insert(name.clone(), ids.iter().map(|&id| self.node(id, values)).collect());
        }
        Metadata(named)
    }

    fn node(&self, id: u64, values: &Values) -> Vec<Operand> {
        let Some(Entry::Node { operands, .. }) = self.entries.get(id as usize) else {
            return Vec::new();
        };
        operands.iter().take(MAX_OPERANDS).map(|&id| self.operand(id, values)).collect()
    }

    fn operand(&self, id: u64, values: &Values) -> Operand {
        match id.checked_sub(1).and_then(|id| self.entries.get(id as usize)) {
            Some(Entry::Text(text)) => Operand::Text(text[..text.len().min(MAX_TEXT)].into()),
            Some(&Entry::Value(value)) if values.is_global(value) => {
                Operand::Global(value as usize)
            }
            Some(&Entry::Value(value)) if let Some(number) = values.integer(value) => {
                Operand::Integer(number)
            }
            Some(&Entry::Value(value)) => {
                values.digest_of_data(value).map_or(Operand::Other, Operand::Data)
            }
            _ => Operand::Other,
        }
    }
}
