//! Which globals each global of a module refers to, and how.
//!
//! Instructions name their operands by counting back from the next value, so every instruction has to
//! be known to tell what it uses and whether it yields a value. Any record that is not known is an
//! error: a graph that may be incomplete is worse than none.

mod body;
mod constants;
pub(crate) mod metadata;
mod types;

use self::constants::Values;
pub use self::metadata::{Metadata, Operand};
use self::types::Types;
use crate::global::GlobalKind;
use crate::module::{CONSTANTS_BLOCK, FUNCTION_BLOCK, Module};
use crate::{Error, Result};

/// How one global uses another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Use {
    /// It calls it, is an alias of it, or has it as its personality routine.
    Call,
    /// It passes it straight to the function with this index.
    ArgumentOf(u32),
    /// In any other way.
    Address,
}

/// What one definition does with the rest of its module.
#[derive(Clone, Debug, Default)]
pub struct Node {
    /// The globals that its body or initial value uses, by index, sorted.
    pub uses: Vec<(u32, Use)>,
    /// Whether it calls through a pointer.
    pub calls_indirectly: bool,
    /// The number of its instructions.
    pub instructions: u64,
    /// A variable's initial value, if that is an integer or all zeros.
    pub integer: Option<u64>,
}

/// The reference graph of a module.
#[derive(Debug)]
pub struct Graph {
    /// One for each of [`Module::globals`].
    pub nodes: Vec<Node>,
    /// The named metadata.
    pub metadata: Metadata,
}

impl Module<'_> {
    /// Reads every initial value and function body.
    pub fn graph(&self) -> Result<Graph> {
        let types = Types::read(self)?;
        let mut values = Values::new(self.globals.len());
        self.cursors(CONSTANTS_BLOCK).try_for_each(|cursor| values.read_constants(cursor))?;
        let mut bodies = self.cursors(FUNCTION_BLOCK);
        let mut nodes = Vec::with_capacity(self.globals.len());
        for global in &self.globals {
            let mut node = Node::default();
            if global.kind == GlobalKind::Function && global.is_definition() {
                let body = bodies.next().ok_or(Error("a function has no body"))?;
                node = body::read(body, global, &types, &mut values, &self.info)?;
            }
            if let Some((value, how)) = global.operands()? {
                values.visit(value, how, &mut node.uses)?;
            }
            node.integer = global.initializer().and_then(|value| values.integer(value));
            node.uses.sort_unstable();
            node.uses.dedup();
            nodes.push(node);
        }
        if bodies.next().is_some() {
            return Err(Error("a body has no function"));
        }
        Ok(Graph { nodes, metadata: Metadata::read(self, &|value| values.integer(value))? })
    }
}
