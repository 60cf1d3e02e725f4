//! The lists of attributes, which functions and calls name by their numbers.

use std::ops::RangeInclusive;

use foldhash::HashMap;

use super::digest::Digest;
use super::types::Types;
use crate::codes::*;
use crate::module::Module;
use crate::stream::Record;
use crate::{Error, Result};

// The forms of an attribute. LLVM has no names for these numbers.
pub const FLAG: u64 = 0;
const INTEGER: u64 = 1;
const STRING: u64 = 3;
const STRING_WITH_VALUE: u64 = 4;
const TYPE_WITHOUT_TYPE: u64 = 5;
const TYPE: u64 = 6;
const RANGE: u64 = 7;
const RANGE_LIST: u64 = 8;

/// What a group is for if it is for the function itself.
pub const OF_FUNCTION: u64 = u32::MAX as u64;

pub struct Attributes {
    groups: HashMap<u64, Group>,
    lists: Vec<List>,
}

/// The attributes of a function, of its result or of one parameter.
pub struct Group {
    /// Its record without its id: what it is for, and then attributes that each start with their form.
    pub operands: Vec<u64>,
    /// The positions of those that are types. No other number differs between modules.
    pub types: Vec<usize>,
    /// The positions of the kinds of those that have no value.
    flags: Vec<usize>,
    digest: u128,
}

impl Group {
    /// The operands of this attribute of the function itself, if the group has it.
    pub fn function_flag(&self, kind: u64) -> Option<RangeInclusive<usize>> {
        let at = *self.flags.iter().find(|&&at| self.operands[at] == kind)?;
        (self.operands[0] == OF_FUNCTION).then_some(at - 1..=at)
    }
}

#[derive(Default)]
struct List {
    groups: Vec<u64>,
    digest: u128,
}

impl Attributes {
    pub fn read(module: &Module, types: &Types) -> Result<Self> {
        let (mut groups, mut record) = (HashMap::default(), Record::default());
        for mut cursor in module.cursors(PARAMATTR_GROUP_BLOCK_ID) {
            while cursor.next_record(&mut record)? {
                expect_code(&record, PARAMATTR_GRP_CODE_ENTRY)?;
                groups.insert(record.operand(0)?, read_group(&record, types)?);
            }
        }
        // Number 0 is the empty list.
        let mut lists = vec![List::default()];
        for mut cursor in module.cursors(PARAMATTR_BLOCK_ID) {
            while cursor.next_record(&mut record)? {
                expect_code(&record, PARAMATTR_CODE_ENTRY)?;
                let mut digest = Digest::default();
                for id in &record.operands {
                    digest.add_digest(groups.get(id).ok_or(UNDEFINED)?.digest);
                }
                lists.push(List { groups: record.operands.clone(), digest: digest.finish() });
            }
        }
        Ok(Self { groups, lists })
    }

    pub fn digest(&self, list: u64) -> Result<u128> {
        Ok(self.lists.get(list as usize).ok_or(UNDEFINED)?.digest)
    }

    pub fn groups(&self, list: u64) -> Result<impl Iterator<Item = &Group>> {
        let list = self.lists.get(list as usize).ok_or(UNDEFINED)?;
        Ok(list.groups.iter().map(|id| &self.groups[id]))
    }
}

const UNDEFINED: Error = Error::Malformed("attributes are not defined");

fn expect_code(record: &Record, code: u64) -> Result<()> {
    if record.code != code {
        return Err(Error::UnknownRecord { what: "an attribute", code: record.code });
    }
    Ok(())
}

fn read_group(record: &Record, types: &Types) -> Result<Group> {
    let (mut digest, mut positions) = (Digest::of_code(record.operand(1)?), Vec::new());
    let (mut start, mut flags) = (2, Vec::new());
    while start < record.operands.len() {
        let end = end_of_attribute(record, start)?;
        match record.operands.get(start..end) {
            Some(&[TYPE, key, id]) => {
                digest.add_number(TYPE);
                digest.add_number(key);
                digest.add_digest(types.digest(id)?);
                // The last of this attribute, in a record that has lost its id.
                positions.push(end - 2);
            }
            Some(attribute) => attribute.iter().for_each(|&number| digest.add_number(number)),
            None => return Err(Error::Malformed("an attribute is cut short")),
        }
        if record.operands[start] == FLAG {
            flags.push(start);
        }
        start = end;
    }
    Ok(Group {
        operands: record.operands[1..].into(),
        types: positions,
        flags,
        digest: digest.finish(),
    })
}

fn end_of_attribute(record: &Record, start: usize) -> Result<usize> {
    let end_of_string = |mut at: usize| {
        while record.operand(at)? != 0 {
            at += 1;
        }
        Ok(at + 1)
    };
    // Two bounds. Past 64 bits, one operand before them holds the number of words in each.
    let end_of_range = |bits: u64, at: usize| {
        let first = record.operand(at)?;
        if bits <= 64 {
            return Ok(at + 2);
        }
        Ok(at + 1 + first as u32 as usize + (first >> 32) as usize)
    };
    match record.operand(start)? {
        FLAG | TYPE_WITHOUT_TYPE => Ok(start + 2),
        INTEGER | TYPE => Ok(start + 3),
        STRING => end_of_string(start + 1),
        STRING_WITH_VALUE => end_of_string(end_of_string(start + 1)?),
        RANGE => end_of_range(record.operand(start + 2)?, start + 3),
        RANGE_LIST => {
            let (count, bits) = (record.operand(start + 2)?, record.operand(start + 3)?);
            (0..count).try_fold(start + 4, |at, _| end_of_range(bits, at))
        }
        _ => Err(Error::Unsupported("an attribute of an unknown form")),
    }
}
