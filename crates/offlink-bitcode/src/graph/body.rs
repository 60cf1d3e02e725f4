//! Finds the globals that a function's body uses, and follows the pointers that it derives from them.

use foldhash::HashMap;

use super::constants::Values;
use super::fingerprint::Fingerprinter;
use super::instruction::{self, Operand, Role};
use super::node::{Node, Use};
use super::tables::Tables;
use crate::codes::*;
use crate::global::Global;
use crate::stream::{BlockInfo, Cursor, Item, Record};
use crate::{Error, Result};

#[derive(Default)]
struct Body {
    node: Node,
    /// The number that the next instruction's result gets.
    next_value: u32,
    /// The results that point into a global, each with that global.
    pointees: HashMap<u32, u32>,
    /// The results that are used before their instruction, when it is not known what they point into.
    used_early: Vec<u32>,
}

pub(super) fn read<'data>(
    mut cursor: Cursor<'data>,
    function: &Global,
    tables: &mut Tables<'data>,
    info: &BlockInfo,
    mut fingerprinter: Option<&mut Fingerprinter>,
) -> Result<Node> {
    let (module_values, module_metadata) = (tables.values.count(), tables.metadata.entries.len());
    tables.values.add_parameters(tables.types.signature(function.value_type())?.parameters.len());
    let mut body = Body { next_value: tables.values.count() as u32, ..Body::default() };
    let (mut record, mut operands) = (Record::default(), Vec::new());
    while let Some(item) = cursor.next()? {
        match item {
            Item::Abbreviation => {}
            Item::Block(block) => match (block.id, &mut fingerprinter) {
                (CONSTANTS_BLOCK_ID, _) => {
                    if body.node.instructions > 0 {
                        return Err(Error::Malformed("constants follow instructions"));
                    }
                    tables.values.read_constants(Cursor::new(block, info), &tables.types)?;
                    body.next_value = tables.values.count() as u32;
                }
                (METADATA_BLOCK_ID, Some(_)) => tables.metadata.read(Cursor::new(block, info))?,
                (METADATA_ATTACHMENT_ID, Some(fingerprinter)) => {
                    fingerprinter.add_attachments(Cursor::new(block, info), tables)?;
                }
                (
                    METADATA_BLOCK_ID
                    | METADATA_ATTACHMENT_ID
                    | VALUE_SYMTAB_BLOCK_ID
                    | USELIST_BLOCK_ID,
                    _,
                ) => {}
                _ => return Err(Error::Unsupported("an unknown block in a function")),
            },
            Item::Record(abbreviation) => {
                cursor.read(abbreviation, &mut record)?;
                if instruction::is_debug_record(record.code) {
                    continue;
                }
                let yields =
                    instruction::decode(&record, body.next_value, &tables.types, &mut operands)?;
                body.add_uses(&operands, &mut tables.values)?;
                if let Some(fingerprinter) = &mut fingerprinter {
                    fingerprinter.add_instruction(record.code, &operands, tables)?;
                }
                body.next_value = body.next_value.wrapping_add(yields.into());
                body.node.instructions += u64::from(record.code != FUNC_CODE_DECLAREBLOCKS);
            }
        }
    }
    tables.values.truncate(module_values);
    tables.metadata.entries.truncate(module_metadata);
    for value in &body.used_early {
        if let Some(&global) = body.pointees.get(value) {
            body.node.uses.push((global, Use::Address));
        }
    }
    Ok(body.node)
}

impl Body {
    fn add_uses(&mut self, operands: &[Operand], values: &mut Values) -> Result<()> {
        let mut direct_callee = None;
        for &operand in operands {
            let Operand::Value(value, role) = operand else { continue };
            let how = match (role, direct_callee) {
                // What is done with a derived pointer is added where it is used.
                (Role::Loaded | Role::Base, _) => Use::Load,
                (Role::Callee, _) if values.is_global(value.into()) => {
                    direct_callee = Some(value);
                    Use::Call
                }
                (Role::Callee, _) => {
                    self.node.calls_indirectly |= !values.is_assembly(value.into());
                    Use::Address
                }
                (Role::Argument(position), Some(callee)) => Use::Argument { callee, position },
                (Role::Argument(_) | Role::Other, _) => Use::Address,
            };
            let pointee = if value >= self.next_value {
                self.used_early.push(value);
                None
            } else if let Some(&global) = self.pointees.get(&value) {
                self.node.uses.push((global, how));
                Some(global)
            } else {
                values.add_uses(value.into(), how, &mut self.node.uses)?
            };
            if let (Role::Base, Some(global)) = (role, pointee) {
                self.pointees.insert(self.next_value, global);
            }
        }
        Ok(())
    }
}
