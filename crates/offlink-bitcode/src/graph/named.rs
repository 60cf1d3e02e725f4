//! The lists of metadata that have names, such as a module's flags and NVPTX's kernels.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::Result;
use crate::codes::*;
use crate::tables::metadata::Entry;
use crate::tables::{Scope, Tables, Value};

// Nodes under the names that offlink asks for are shorter than this, as are their strings.
const MAX_OPERANDS: usize = 32;
const MAX_TEXT: usize = 256;

/// One element of a node.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Operand {
    /// A string.
    Text(Vec<u8>),
    /// An integer, as bitcode has it.
    Integer(u64),
    /// Other data, such as an array of numbers, by its digest.
    Data(u128),
    /// The global with this index.
    Global(usize),
    /// Anything else.
    Other,
}

/// The nodes under each name, one level deep.
#[derive(Clone, Debug, Default)]
pub struct Metadata(BTreeMap<Vec<u8>, Vec<Vec<Operand>>>);

impl Metadata {
    pub(super) fn of(tables: &Tables) -> Result<Self> {
        let scope = Scope { tables, function: None };
        let mut named = BTreeMap::new();
        for (name, ids) in &tables.metadata.lists {
            let nodes = ids.iter().map(|&id| node(id, scope));
            named.insert(name.clone(), nodes.collect::<Result<_>>()?);
        }
        Ok(Self(named))
    }

    /// The nodes under `name`, if there is such a name. Those of debug information are empty.
    pub fn get(&self, name: &str) -> Option<&[Vec<Operand>]> {
        self.0.get(name.as_bytes()).map(Vec::as_slice)
    }
}

fn node(id: u64, scope: Scope) -> Result<Vec<Operand>> {
    match scope.metadata(id) {
        Some(Entry::Node { code: METADATA_NODE | METADATA_DISTINCT_NODE, operands }) => {
            operands.iter().take(MAX_OPERANDS).map(|&field| operand(field, scope)).collect()
        }
        _ => Ok(Vec::new()),
    }
}

fn operand(field: u64, scope: Scope) -> Result<Operand> {
    Ok(match scope.metadata(field.wrapping_sub(1)) {
        Some(Entry::Text(text)) => Operand::Text(text[..text.len().min(MAX_TEXT)].into()),
        Some(Entry::Value { value, .. }) => match scope.value(value) {
            Value::Global(index) => Operand::Global(index as usize),
            Value::Constant(constant) if let Some(number) = constant.integer() => {
                Operand::Integer(number)
            }
            Value::Constant(constant) if !constant.has_parts() => {
                Operand::Data(constant.digest(&scope.tables.types)?)
            }
            _ => Operand::Other,
        },
        _ => Operand::Other,
    })
}
