//! Named metadata, such as a module's flags and NVPTX's list of kernels, one level deep.

use std::collections::BTreeMap;

use crate::bits::BitReader;
use crate::module::{METADATA_BLOCK, Module};
use crate::stream::Record;
use crate::{Result, slice};

pub(crate) const NAME: u64 = 4;
pub(crate) const NAMED_NODE: u64 = 10;
const VALUE: u64 = 2;
const NODE: u64 = 3;
const DISTINCT_NODE: u64 = 5;
const STRINGS: u64 = 35;
/// Kinds, attachments of globals, and the two records of the index.
const UNNUMBERED: [u64; 4] = [6, 36, 38, 39];

/// One element of a node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Operand {
    /// A string.
    Text(Vec<u8>),
    /// An integer, as bitcode has it.
    Integer(u64),
    /// The global with this index.
    Global(usize),
    /// Anything else.
    Other,
}

/// The nodes under each name.
#[derive(Clone, Debug, Default)]
pub struct Metadata(BTreeMap<Vec<u8>, Vec<Vec<Operand>>>);

enum Numbered<'data> {
    Text(&'data [u8]),
    Value(u64),
    Node(Vec<u64>),
    Other,
}

impl Metadata {
    /// The nodes under `name`, if there is such a name. Those of debug information are empty.
    pub fn get(&self, name: &str) -> Option<&[Vec<Operand>]> {
        self.0.get(name.as_bytes()).map(Vec::as_slice)
    }

    pub(crate) fn read(module: &Module, integer: &dyn Fn(u64) -> Option<u64>) -> Result<Self> {
        let (mut numbered, mut lists, mut name) = (Vec::new(), Vec::new(), Vec::new());
        let mut record = Record::default();
        for mut cursor in module.cursors(METADATA_BLOCK) {
            while cursor.next_record(&mut record)? {
                match record.code {
                    NAME => name = record.text(),
                    NAMED_NODE => lists.push((std::mem::take(&mut name), record.operands.clone())),
                    VALUE => numbered.push(Numbered::Value(record.operand(1)?)),
                    NODE | DISTINCT_NODE => numbered.push(Numbered::Node(record.operands.clone())),
                    STRINGS => {
                        // The blob holds the lengths, and from the given offset the characters.
                        let (mut lengths, mut offset) =
                            (BitReader::new(record.blob), record.operand(1)?);
                        for _ in 0..record.operand(0)? {
                            let text = slice(record.blob, offset, lengths.vbr(6)?)?;
                            offset += text.len() as u64;
                            numbered.push(Numbered::Text(text));
                        }
                    }
                    code if UNNUMBERED.contains(&code) => {}
                    _ => numbered.push(Numbered::Other),
                }
            }
        }

        // A node counts its operands from 1. Those that matter here are short, as are their strings.
        let operand = |id: &u64| match id.checked_sub(1).and_then(|id| numbered.get(id as usize)) {
            Some(Numbered::Text(text)) => Operand::Text(text[..text.len().min(256)].into()),
            Some(&Numbered::Value(value)) if value < module.globals.len() as u64 => {
                Operand::Global(value as usize)
            }
            Some(&Numbered::Value(value)) => {
                integer(value).map_or(Operand::Other, Operand::Integer)
            }
            _ => Operand::Other,
        };
        let node = |id: u64| match numbered.get(id as usize) {
            Some(Numbered::Node(operands)) => operands.iter().take(32).map(operand).collect(),
            _ => Vec::new(),
        };
        Ok(Self(
            lists
                .into_iter()
                .map(|(name, ids)| (name, ids.into_iter().map(node).collect()))
                .collect(),
        ))
    }
}
