//! A module whose tables have been read, so that its functions can be decoded one by one.

use crate::codes::*;
use crate::global::{Field, Global, GlobalKind};
use crate::module::Module;
use crate::stream::{Block, Cursor};
use crate::tables::{Function, Tables};
use crate::{Error, Result};

/// A module, ready to give its graph and its slices.
pub struct Source<'data> {
    /// Its outer records.
    pub module: Module<'data>,
    pub(crate) tables: Tables<'data>,
    /// For each global, its body.
    bodies: Vec<Option<Block<'data>>>,
}

impl<'data> Source<'data> {
    /// Reads all but the bodies of the functions.
    pub fn read(module: Module<'data>) -> Result<Self> {
        module.check_all_globals_known()?;
        let mut blocks = module.blocks(FUNCTION_BLOCK_ID);
        let mut bodies = Vec::with_capacity(module.globals.len());
        for global in &module.globals {
            check_supported(global)?;
            if global.kind == GlobalKind::Function && global.is_definition() {
                bodies.push(Some(blocks.next().ok_or(Error::Malformed("a function has no body"))?));
            } else {
                bodies.push(None);
            }
        }
        if blocks.next().is_some() {
            return Err(Error::Malformed("a body has no function"));
        }
        drop(blocks);
        Ok(Self { tables: Tables::read(&module)?, module, bodies })
    }

    /// The characters of a variable that is initialised with a string.
    pub fn text_of(&self, global: &Global) -> Option<&[u8]> {
        let position = global.initializer()?.checked_sub(self.module.globals.len() as u64)?;
        Some(&self.tables.constants.get(position as usize)?.text)
    }

    /// The number of entries that [`crate::Slice::has_loose_descriptions`] adds.
    pub fn loose_descriptions(&self) -> usize {
        self.tables.units.values().map(|unit| unit.loose_count()).sum()
    }

    /// Decodes the body of the global with this index, if it has one.
    pub(crate) fn function(&self, index: usize) -> Result<Option<Function<'data>>> {
        let Some(&Some(block)) = self.bodies.get(index) else { return Ok(None) };
        let info = &self.module.info;
        let own_type = self.module.globals[index].value_type();
        Function::read(Cursor::new(block, info), own_type, &self.tables, info).map(Some)
    }
}

fn check_supported(global: &Global) -> Result<()> {
    if global.kind == GlobalKind::Ifunc {
        return Err(Error::Unsupported("an ifunc"));
    }
    if global.get(Field::Prologue) != 0 || global.get(Field::Prefix) != 0 {
        return Err(Error::Unsupported("a function with data before its code"));
    }
    if global.get(Field::GarbageCollector) != 0 {
        return Err(Error::Unsupported("a function with a garbage collector"));
    }
    if global.get(Field::PartitionSize) != 0 {
        return Err(Error::Unsupported("a partition"));
    }
    Ok(())
}
