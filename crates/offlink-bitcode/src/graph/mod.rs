//! Which globals each global of a module refers to, and how.

mod fingerprint;
mod named;
mod node;
mod uses;

use self::fingerprint::Fingerprinter;
pub use self::named::{Metadata, Operand};
pub use self::node::{Fingerprint, Node, Use};
use self::uses::Uses;
use crate::Result;
use crate::codes::*;
use crate::global::{Field, Global, GlobalKind, Linkage};
use crate::source::Source;
use crate::tables::constants::Constant;
use crate::tables::function::Statement;
use crate::tables::{Function, Scope};

/// The reference graph of a module.
#[derive(Debug, Default)]
pub struct Graph {
    /// One for each of [`crate::Module::globals`].
    pub nodes: Vec<Node>,
    /// The named metadata.
    pub metadata: Metadata,
    /// The text of the assembly statements in its functions.
    pub inline_assembly: Vec<Vec<u8>>,
}

impl Source<'_> {
    /// Reads every initial value and function body.
    pub fn graph(&self) -> Result<Graph> {
        let mut graph = Graph { metadata: Metadata::of(&self.tables)?, ..Graph::default() };
        let mut uses = Uses::default();
        let mut add_constants = |constants: &[Constant], uses: &mut Uses| {
            graph.inline_assembly.extend(constants.iter().filter_map(Constant::assembly));
            uses.allow_for(constants);
        };
        add_constants(&self.tables.constants, &mut uses);
        for index in 0..self.module.globals.len() {
            let function = self.function(index)?;
            if let Some(function) = &function {
                add_constants(&function.constants, &mut uses);
            }
            let scope = Scope { tables: &self.tables, function: function.as_ref() };
            graph.nodes.push(self.node(index, scope, &mut uses)?);
        }
        Ok(graph)
    }

    /// Reads one of them.
    pub fn node_of(&self, index: usize) -> Result<Node> {
        let (function, mut uses) = (self.function(index)?, Uses::default());
        uses.allow_for(&self.tables.constants);
        uses.allow_for(function.as_ref().map_or(&[], |function| &function.constants));
        self.node(index, Scope { tables: &self.tables, function: function.as_ref() }, &mut uses)
    }

    fn node(&self, index: usize, scope: Scope, uses: &mut Uses) -> Result<Node> {
        let global = &self.module.globals[index];
        let mut node = Node::default();
        if !global.is_definition() {
            return Ok(node);
        }
        let (named_value, how) = match global.kind {
            GlobalKind::Variable => {
                node.scalars = self.tables.types.scalars(global.value_type())?;
                (global.initializer(), Use::Address)
            }
            GlobalKind::Alias | GlobalKind::Ifunc => (Some(global.aliasee()), Use::Call),
            GlobalKind::Function => (global.get(Field::Personality).checked_sub(1), Use::Call),
        };
        if let Some(function) = scope.function {
            uses.add_body(function, scope, &mut node)?;
            node.is_dead_end = self.is_dead_end(global, function)?;
        }
        if let Some(value) = named_value {
            uses.add_value(scope.value(value), how, scope)?;
        }
        node.uses = uses.take();
        let section = self.module.section_of(global);
        let may_have_equals = match scope.function {
            // Debug information would tell two kernels apart. Code that shares a section cannot be copied.
            Some(body) if global.is_kernel() => section.is_none() && !self.is_described(body)?,
            // A strong definition has no copies.
            _ => global.linkage() != Linkage::External,
        };
        if may_have_equals {
            node.fingerprint = Fingerprinter::describe(global, section, named_value, scope)?;
        }
        Ok(node)
    }

    fn is_described(&self, body: &Function) -> Result<bool> {
        // A record for the function itself has only pairs of a kind and a node.
        for record in body.attachments.iter().filter(|record| record.len() % 2 == 0) {
            for &[kind, _] in record.as_chunks().0 {
                if self.tables.attachment_kind(kind)? == b"dbg" {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    fn is_dead_end(&self, global: &Global, body: &Function) -> Result<bool> {
        let leaves = |statement: Statement| {
            matches!(statement.code, FUNC_CODE_INST_RET | FUNC_CODE_INST_RESUME)
        };
        let signature = self.tables.types.signature(global.value_type())?;
        if signature.returns_value || signature.is_variadic || body.statements().any(leaves) {
            return Ok(false);
        }
        let groups = Vec::from_iter(self.tables.attributes.groups(global.get(Field::Attributes))?);
        // An attribute with a type, such as `byval`, passes an argument in the caller's memory.
        Ok(groups.iter().all(|group| group.types.is_empty())
            && groups.iter().any(|group| group.function_flag(ATTR_KIND_NO_INLINE).is_some()))
    }
}
