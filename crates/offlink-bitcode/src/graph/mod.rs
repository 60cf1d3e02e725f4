//! Which globals each global of a module refers to, and how.
//!
//! Instructions name their operands by counting back from the next value, so every instruction has to
//! be known to tell what it uses and whether it yields a value. Any record that is not known is an
//! error: a graph that may be incomplete is worse than none.

mod attributes;
mod body;
mod constants;
mod digest;
mod fingerprint;
mod instruction;
mod metadata;
mod node;
mod tables;
mod types;

use self::fingerprint::Fingerprinter;
pub use self::metadata::{Metadata, Operand};
pub use self::node::{Fingerprint, Node, Use};
use self::tables::Tables;
use crate::codes::FUNCTION_BLOCK_ID;
use crate::global::{Field, Global, GlobalKind, Linkage};
use crate::module::Module;
use crate::stream::Cursor;
use crate::{Error, Result};

/// The reference graph of a module.
#[derive(Debug)]
pub struct Graph {
    /// One for each of [`Module::globals`].
    pub nodes: Vec<Node>,
    /// The named metadata.
    pub metadata: Metadata,
    /// The text of the assembly statements in its functions.
    pub inline_assembly: Vec<Vec<u8>>,
}

impl<'data> Module<'data> {
    /// Reads every initial value and function body.
    pub fn graph(&self) -> Result<Graph> {
        self.check_all_globals_known()?;
        let mut tables = Tables::read(self)?;
        let mut bodies = self.cursors(FUNCTION_BLOCK_ID);
        let mut nodes = Vec::with_capacity(self.globals.len());
        for global in &self.globals {
            let mut node = self.node(global, &mut bodies, &mut tables)?;
            node.uses.sort_unstable();
            node.uses.dedup();
            nodes.push(node);
        }
        if bodies.next().is_some() {
            return Err(Error::Malformed("a body has no function"));
        }
        let metadata = tables.metadata.named(&tables.values);
        Ok(Graph { nodes, metadata, inline_assembly: tables.values.assembly })
    }

    fn node(
        &self,
        global: &Global,
        bodies: &mut impl Iterator<Item = Cursor<'data>>,
        tables: &mut Tables<'data>,
    ) -> Result<Node> {
        let mut node = Node::default();
        if !global.is_definition() {
            return Ok(node);
        }
        // A strong definition has no copies to be compared with, and a kernel is never copied.
        let mut fingerprinter = None;
        if global.linkage() != Linkage::External && !global.is_kernel() {
            fingerprinter = Some(Fingerprinter::new(global, self.section_of(global), tables)?);
        }
        let (named_value, how) = match global.kind {
            GlobalKind::Variable => {
                node.scalars = tables.types.scalars(global.value_type())?;
                (global.initializer(), Use::Address)
            }
            GlobalKind::Alias => (Some(global.aliasee()), Use::Call),
            GlobalKind::Ifunc => return Err(Error::Unsupported("an ifunc")),
            GlobalKind::Function => {
                if global.get(Field::Prologue) != 0 || global.get(Field::Prefix) != 0 {
                    return Err(Error::Unsupported("a function with data before its code"));
                }
                let body = bodies.next().ok_or(Error::Malformed("a function has no body"))?;
                node = body::read(body, global, tables, &self.info, fingerprinter.as_mut())?;
                (global.get(Field::Personality).checked_sub(1), Use::Call)
            }
        };
        if let Some(value) = named_value {
            tables.values.add_uses(value, how, &mut node.uses)?;
            if let Some(fingerprinter) = &mut fingerprinter {
                fingerprinter.add_value(value, tables);
            }
        }
        node.fingerprint = fingerprinter.and_then(Fingerprinter::finish);
        Ok(node)
    }
}
