//! The digest of each list of attributes, which functions and calls name by its number.

use foldhash::HashMap;

use super::digest::Digest;
use super::types::Types;
use crate::codes::*;
use crate::module::Module;
use crate::stream::Record;
use crate::{Error, Result};

// The forms of an attribute. LLVM has no names for these numbers.
const FLAG: u64 = 0;
const INTEGER: u64 = 1;
const STRING: u64 = 3;
const STRING_WITH_VALUE: u64 = 4;
const TYPE_WITHOUT_TYPE: u64 = 5;
const TYPE: u64 = 6;
const RANGE: u64 = 7;
const RANGE_LIST: u64 = 8;

pub(super) struct Attributes(Vec<u128>);

impl Attributes {
    pub fn read(module: &Module, types: &Types) -> Result<Self> {
        let (mut groups, mut record) = (HashMap::default(), Record::default());
        for mut cursor in module.cursors(PARAMATTR_GROUP_BLOCK_ID) {
            while cursor.next_record(&mut record)? {
                expect_code(&record, PARAMATTR_GRP_CODE_ENTRY)?;
                groups.insert(record.operand(0)?, group_digest(&record, types)?);
            }
        }
        // Number 0 is the empty list.
        let mut lists = vec![0];
        for mut cursor in module.cursors(PARAMATTR_BLOCK_ID) {
            while cursor.next_record(&mut record)? {
                expect_code(&record, PARAMATTR_CODE_ENTRY)?;
                let mut digest = Digest::default();
                for id in &record.operands {
                    digest.add_digest(*groups.get(id).ok_or(UNDEFINED)?);
                }
                lists.push(digest.finish());
            }
        }
        Ok(Self(lists))
    }

    pub fn digest(&self, id: u64) -> Result<u128> {
        self.0.get(id as usize).copied().ok_or(UNDEFINED)
    }
}

const UNDEFINED: Error = Error::Malformed("attributes are not defined");

fn expect_code(record: &Record, code: u64) -> Result<()> {
    if record.code != code {
        return Err(Error::UnknownRecord { what: "an attribute", code: record.code });
    }
    Ok(())
}

/// A group is its id, the parameter that it is for, and attributes that each start with their form.
/// Only the id and the types are numbers that differ between modules.
fn group_digest(record: &Record, types: &Types) -> Result<u128> {
    let mut digest = Digest::of_code(record.operand(1)?);
    let mut start = 2;
    while start < record.operands.len() {
        let end = end_of_attribute(record, start)?;
        match record.operands.get(start..end) {
            Some(&[TYPE, key, id]) => {
                digest.add_numbers(&[TYPE, key]);
                digest.add_digest(types.digest(id)?);
            }
            Some(attribute) => digest.add_numbers(attribute),
            None => return Err(Error::Malformed("an attribute is cut short")),
        }
        start = end;
    }
    Ok(digest.finish())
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
