//! All that a module numbers for its functions to refer to.

use foldhash::HashMap;

use super::attributes::Attributes;
use super::constants::Values;
use super::digest::Digest;
use super::metadata::MetadataTable;
use super::types::Types;
use crate::Result;
use crate::codes::*;
use crate::module::Module;
use crate::stream::Record;

/// Attachments that only say where in the source something is.
const SOURCE_POSITION_KINDS: [&[u8]; 4] = [b"dbg", b"DIAssignID", b"heapallocsite", b"srcloc"];

pub(super) struct Tables<'data> {
    pub types: Types,
    pub attributes: Attributes,
    pub values: Values,
    pub metadata: MetadataTable<'data>,
    /// The digest of each kind of attachment's name; `None` for one that changes no code.
    pub attachment_kinds: HashMap<u64, Option<u128>>,
    /// The digests of the names of synchronisation scopes.
    pub scopes: Vec<u128>,
    /// The digests of the tags of operand bundles.
    pub bundle_tags: Vec<u128>,
}

impl<'data> Tables<'data> {
    pub fn read(module: &Module<'data>) -> Result<Self> {
        let types = Types::read(module)?;
        let mut values = Values::new(module.globals.len());
        for cursor in module.cursors(CONSTANTS_BLOCK_ID) {
            values.read_constants(cursor, &types)?;
        }
        let mut metadata = MetadataTable::default();
        for cursor in module.cursors(METADATA_BLOCK_ID) {
            metadata.read(cursor)?;
        }
        Ok(Self {
            attributes: Attributes::read(module, &types)?,
            types,
            values,
            metadata,
            attachment_kinds: attachment_kinds(module)?,
            scopes: names(module, SYNC_SCOPE_NAMES_BLOCK_ID)?,
            bundle_tags: names(module, OPERAND_BUNDLE_TAGS_BLOCK_ID)?,
        })
    }
}

fn attachment_kinds(module: &Module) -> Result<HashMap<u64, Option<u128>>> {
    let (mut kinds, mut record) = (HashMap::default(), Record::default());
    for mut cursor in module.cursors(METADATA_KIND_BLOCK_ID) {
        while cursor.next_record(&mut record)? {
            let id = record.operand(0)?;
            if SOURCE_POSITION_KINDS.contains(&&record.text()[1..]) {
                kinds.insert(id, None);
            } else {
                kinds.insert(id, Some(Digest::of_numbers(&record.operands[1..])));
            }
        }
    }
    Ok(kinds)
}

fn names(module: &Module, block: u64) -> Result<Vec<u128>> {
    let (mut names, mut record) = (Vec::new(), Record::default());
    for mut cursor in module.cursors(block) {
        while cursor.next_record(&mut record)? {
            names.push(Digest::of_numbers(&record.operands));
        }
    }
    Ok(names)
}
