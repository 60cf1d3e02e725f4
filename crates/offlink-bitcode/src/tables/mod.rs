//! All that a module numbers for its functions to refer to, with the role of each operand.
//!
//! Any record that is not known is an error: a graph or a slice that may be incomplete is worse than none.

pub mod attributes;
pub mod constants;
pub mod debug_info;
pub mod digest;
pub mod function;
pub mod instruction;
pub mod metadata;
pub mod types;

use foldhash::HashMap;

use self::attributes::Attributes;
use self::constants::Constant;
use self::debug_info::Units;
pub use self::function::Function;
use self::metadata::{Entry, MetadataTable};
use self::types::Types;
use crate::codes::*;
use crate::module::Module;
use crate::stream::Record;
use crate::{Error, Result};

const UNDEFINED_NAME: Error = Error::Malformed("a scope, tag or kind of metadata is not defined");

pub struct Tables<'data> {
    pub types: Types,
    pub attributes: Attributes,
    /// The number of globals, which are the first values.
    pub globals: usize,
    /// The values that follow them.
    pub constants: Vec<Constant>,
    pub metadata: MetadataTable<'data>,
    pub units: Units,
    attachment_kinds: HashMap<u64, Vec<u8>>,
    scopes: Vec<Vec<u8>>,
    bundle_tags: Vec<Vec<u8>>,
}

impl<'data> Tables<'data> {
    pub fn read(module: &Module<'data>) -> Result<Self> {
        let types = Types::read(module)?;
        let mut constants = Vec::new();
        for cursor in module.cursors(CONSTANTS_BLOCK_ID) {
            constants::read(cursor, &mut constants)?;
        }
        let mut metadata = MetadataTable::default();
        for cursor in module.cursors(METADATA_BLOCK_ID) {
            metadata.read(cursor)?;
        }
        Ok(Self {
            attributes: Attributes::read(module, &types)?,
            types,
            globals: module.globals.len(),
            constants,
            units: debug_info::units(&metadata),
            metadata,
            attachment_kinds: attachment_kinds(module)?,
            scopes: names(module, SYNC_SCOPE_NAMES_BLOCK_ID)?,
            bundle_tags: names(module, OPERAND_BUNDLE_TAGS_BLOCK_ID)?,
        })
    }

    pub fn attachment_kind(&self, id: u64) -> Result<&[u8]> {
        self.attachment_kinds.get(&id).map(Vec::as_slice).ok_or(UNDEFINED_NAME)
    }

    /// The name of a synchronisation scope.
    pub fn scope(&self, id: u64) -> Result<&[u8]> {
        self.scopes.get(id as usize).map(Vec::as_slice).ok_or(UNDEFINED_NAME)
    }

    pub fn bundle_tag(&self, id: u64) -> Result<&[u8]> {
        self.bundle_tags.get(id as usize).map(Vec::as_slice).ok_or(UNDEFINED_NAME)
    }
}

/// What a value's number stands for.
#[derive(Clone, Copy)]
pub enum Value<'a> {
    Global(u32),
    Constant(&'a Constant),
    /// One of the function's parameters and then of its instructions' results, by its position among them.
    Local(u32),
}

/// The numbers in use at one place: the module's, and after them those of a function.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub tables: &'a Tables<'a>,
    pub function: Option<&'a Function<'a>>,
}

impl<'a> Scope<'a> {
    /// A function numbers its parameters, then its own constants, then the results.
    #[inline]
    pub fn value(self, id: u64) -> Value<'a> {
        let Some(id) = (id as usize).checked_sub(self.tables.globals) else {
            return Value::Global(id as u32);
        };
        if let Some(constant) = self.tables.constants.get(id) {
            return Value::Constant(constant);
        }
        let id = id - self.tables.constants.len();
        match self.function {
            Some(function) if id >= function.parameters => {
                match function.constants.get(id - function.parameters) {
                    Some(constant) => Value::Constant(constant),
                    None => Value::Local((id - function.constants.len()) as u32),
                }
            }
            _ => Value::Local(id as u32),
        }
    }

    #[inline]
    pub fn metadata(self, id: u64) -> Option<Entry<'a>> {
        match id.checked_sub(self.tables.metadata.len() as u64) {
            None => self.tables.metadata.get(id),
            Some(own) => self.function?.metadata.get(own),
        }
    }
}

fn attachment_kinds(module: &Module) -> Result<HashMap<u64, Vec<u8>>> {
    let (mut kinds, mut record) = (HashMap::default(), Record::default());
    for mut cursor in module.cursors(METADATA_KIND_BLOCK_ID) {
        while cursor.next_record(&mut record)? {
            kinds.insert(record.operand(0)?, record.text().split_off(1));
        }
    }
    Ok(kinds)
}

fn names(module: &Module, block: u64) -> Result<Vec<Vec<u8>>> {
    let (mut names, mut record) = (Vec::new(), Record::default());
    for mut cursor in module.cursors(block) {
        while cursor.next_record(&mut record)? {
            names.push(record.text());
        }
    }
    Ok(names)
}
