//! Gives the operands of a function's instructions their numbers in the slice.

use super::field::{Attached, Field, Slot};
use super::{LACKS_A_GLOBAL, Slicer};
use crate::Result;
use crate::codes::*;
use crate::global::Global;
use crate::tables::instruction::{self, Counted, Operand};
use crate::tables::{Function, Scope, Value};

/// Where in the source an assembly statement is, as an offset that only the compiler's front end can read.
const SOURCE_OFFSET_KIND: &[u8] = b"srcloc";

/// A record whose fields start at `end` of the one before.
pub(super) struct NewStatement {
    pub code: u64,
    pub yields: bool,
    pub end: usize,
}

#[derive(Default)]
pub(super) struct Body {
    pub parameters: u32,
    pub statements: Vec<NewStatement>,
    pub fields: Vec<Field>,
    /// The metadata that names its parameters and results.
    pub local_nodes: Vec<Slot>,
    /// The position of an instruction, or none for the function, with what is attached to it.
    pub attachments: Vec<(Option<u64>, Attached)>,
}

/// For a body that the source does not have.
impl Body {
    pub fn with_blocks(parameters: u32, count: u64) -> Self {
        let mut body = Self { parameters, ..Self::default() };
        body.add(FUNC_CODE_DECLAREBLOCKS, false, [Field::Literal(count)]);
        body
    }

    pub fn add(&mut self, code: u64, yields: bool, fields: impl IntoIterator<Item = Field>) {
        self.fields.extend(fields);
        self.statements.push(NewStatement { code, yields, end: self.fields.len() });
    }

    pub fn add_call(
        &mut self,
        callee: u32,
        [attributes, convention, signature]: [u64; 3],
        yields: bool,
        arguments: impl IntoIterator<Item = Field>,
    ) {
        let flags = convention << CALL_CCONV | 1 << CALL_EXPLICIT_TYPE;
        let head = [attributes, flags, signature].map(Field::Literal);
        let callee = Field::Constant(callee, Counted::Back);
        self.add(FUNC_CODE_INST_CALL, yields, head.into_iter().chain([callee]).chain(arguments));
    }
}

impl Slicer<'_> {
    pub(super) fn add_body(&mut self, function: &Function) -> Result<()> {
        let scope = Scope { tables: &self.source.tables, function: Some(function) };
        self.nodes.begin_function(function.metadata.len());
        let mut body = Body { parameters: function.parameters as u32, ..Body::default() };
        for statement in function.statements() {
            for &operand in statement.operands {
                body.fields.push(self.field(operand, statement.code, scope)?);
            }
            let (code, yields) = (statement.code, statement.yields);
            body.statements.push(NewStatement { code, yields, end: body.fields.len() });
        }
        for record in &function.attachments {
            let (instruction, pairs) = record.as_rchunks::<2>();
            let pairs = self.attached(pairs.as_flattened(), scope)?;
            if !pairs.is_empty() {
                body.attachments.push((instruction.first().copied(), pairs));
            }
        }
        body.local_nodes = self.nodes.end_function();
        self.tables.end_function();
        self.bodies.push(body);
        Ok(())
    }

    /// Adds a body for `function` that calls the function at `trap`, and does nothing else.
    pub(super) fn add_trap(&mut self, function: &Global, trap: u32) -> Result<()> {
        let signature = self.source.tables.types.signature(function.value_type())?;
        let mut body = Body::with_blocks(signature.parameters.len() as u32, 1);
        body.add_call(trap, [0, 0, self.signature_of_trap()], false, []);
        body.add(FUNC_CODE_INST_UNREACHABLE, false, []);
        self.bodies.push(body);
        Ok(())
    }

    pub(super) fn signature_of_trap(&mut self) -> u64 {
        let void = self.tables.new_type(TYPE_CODE_VOID, Vec::new());
        self.tables.new_type(TYPE_CODE_FUNCTION, vec![0, void])
    }

    #[inline]
    fn field(&mut self, operand: Operand, code: u64, scope: Scope) -> Result<Field> {
        let old = &self.source.tables;
        let number = match operand {
            Operand::Value(id, _, counted) => {
                if let Value::Local(position) = scope.value(id.into()) {
                    return Ok(Field::Local(position, counted));
                }
                return match self.tables.constant(id.into(), scope)? {
                    Some(value) => Ok(Field::Constant(value, counted)),
                    None if instruction::is_debug_record(code) => {
                        Ok(Field::Constant(self.tables.poison().1, counted))
                    }
                    None => Err(LACKS_A_GLOBAL),
                };
            }
            Operand::Metadata(id, counted) => {
                return Ok(Field::Metadata(self.metadata(id.into(), scope)?, counted));
            }
            Operand::Literal(number) => number,
            Operand::AtomGroup(group) => self.nodes.atom_group(group),
            Operand::Type(id) => self.tables.type_id(id)?,
            Operand::Attributes(list) => self.tables.attributes(list)?,
            Operand::Scope(id) => self.tables.scopes.insert_full(old.scope(id)?).0 as u64,
            Operand::BundleTag(id) => {
                self.tables.bundle_tags.insert_full(old.bundle_tag(id)?).0 as u64
            }
        };
        Ok(Field::Literal(number))
    }

    /// Renumbers pairs of a kind and a node. Their order, which follows the source's numbers for the
    /// kinds, means nothing.
    pub(super) fn attached(&mut self, pairs: &[u64], scope: Scope) -> Result<Attached> {
        let mut named = Vec::with_capacity(pairs.len() / 2);
        for &[kind, node] in pairs.as_chunks().0 {
            named.push((self.source.tables.attachment_kind(kind)?, node));
        }
        named.retain(|&(kind, _)| kind != SOURCE_OFFSET_KIND);
        named.sort_by_key(|&(kind, _)| kind);
        let mut renumbered = Vec::with_capacity(named.len());
        for (kind, node) in named {
            let kind = self.tables.attachment_kinds.insert_full(kind).0 as u64;
            renumbered.push((kind, self.metadata(node, scope)?));
        }
        Ok(renumbered)
    }
}
