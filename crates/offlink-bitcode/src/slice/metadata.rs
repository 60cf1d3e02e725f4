//! Copies the metadata that a slice reaches. A compile unit lists only what is in the slice.

use std::ops::Range;

use bstr::ByteSlice;
use foldhash::HashMap;

use super::Slicer;
use super::field::{Field, Slot};
use crate::codes::*;
use crate::tables::debug_info::{self, Role, Schema, UNIT_LIST};
use crate::tables::instruction::Counted;
use crate::tables::metadata::Entry;
use crate::tables::{Scope, Value};
use crate::{Error, Result};

/// It tells the device's compilation what the host's has seen, and no later tool reads it.
const OPENMP_REGION_LIST: &[u8] = b"omp_offload.info";
/// The fields of a compile unit that the slice fills anew.
const UNIT_LISTS: [usize; 4] = [
    debug_info::UNIT_ENUMS,
    debug_info::UNIT_RETAINED_TYPES,
    debug_info::UNIT_VARIABLES,
    debug_info::UNIT_IMPORTS,
];
const UNDEFINED: Error = Error::Malformed("metadata is not defined");

/// The kinds of metadata, in the order in which LLVM reads them fastest.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Class {
    Text,
    Constant,
    Distinct,
    Uniqued,
    /// It names a function's parameter or result, and so has to be in that function's block.
    Local,
}

pub(super) struct NewNode {
    pub class: Class,
    pub code: u64,
    /// In [`Nodes::characters`] for a string, else in [`Nodes::fields`].
    pub contents: Range<usize>,
}

#[derive(Default)]
pub(super) struct Nodes {
    pub all: Vec<NewNode>,
    pub fields: Vec<Field>,
    pub characters: Vec<u8>,
    pub lists: Vec<(Vec<u8>, Vec<Slot>)>,
    /// For each of the source's numbers, its slot plus one, or 0.
    slots: Vec<u32>,
    module_count: usize,
    /// The nodes that have a slot and no fields yet, by the source's numbers.
    pending: Vec<(u64, Slot)>,
    /// The compile units that have been reached.
    units: Vec<(u64, Slot)>,
    /// The descriptions of globals that have been reached.
    variables: Vec<u64>,
    // Of the function that is being copied.
    locals: Vec<Slot>,
    atom_groups: HashMap<u64, u64>,
}

impl Nodes {
    pub fn new(module_count: usize) -> Self {
        Self { slots: vec![0; module_count], module_count, ..Self::default() }
    }

    pub fn begin_function(&mut self, own_count: usize) {
        self.slots.resize(self.module_count + own_count, 0);
    }

    /// Returns the function's local nodes.
    pub fn end_function(&mut self) -> Vec<Slot> {
        self.slots.truncate(self.module_count);
        self.atom_groups = HashMap::default();
        std::mem::take(&mut self.locals)
    }

    pub fn atom_group(&mut self, group: u64) -> u64 {
        if group == 0 {
            return 0;
        }
        let next = self.atom_groups.len() as u64 + 1;
        *self.atom_groups.entry(group).or_insert(next)
    }

    fn add(&mut self, class: Class, code: u64, contents: Range<usize>) -> Slot {
        let slot = self.all.len() as Slot;
        self.all.push(NewNode { class, code, contents });
        if class == Class::Local {
            self.locals.push(slot);
        }
        slot
    }

    fn add_with(&mut self, class: Class, code: u64, fields: &[Field]) -> Slot {
        let start = self.fields.len();
        self.fields.extend_from_slice(fields);
        self.add(class, code, start..self.fields.len())
    }

    /// `description` pairs a variable with the expression of its value or place.
    pub fn describe_as_external(&mut self, description: Slot) {
        let node = &self.all[description as usize];
        if node.code == METADATA_GLOBAL_VAR_EXPR
            && let Some(&Field::Metadata(variable, _)) =
                self.fields[node.contents.clone()].get(debug_info::DESCRIBED_VARIABLE)
            && self.all[variable as usize].code == METADATA_GLOBAL_VAR
        {
            self.set_field(variable, debug_info::VARIABLE_IS_LOCAL, Field::Literal(0));
        }
    }

    fn set_field(&mut self, node: Slot, position: usize, field: Field) {
        let fields = self.all[node as usize].contents.clone();
        if let Some(place) = self.fields[fields].get_mut(position) {
            *place = field;
        }
    }
}

impl Slicer<'_> {
    /// Copies the source's metadata `id` and all that it reaches.
    pub(super) fn metadata(&mut self, id: u64, scope: Scope) -> Result<Slot> {
        let slot = match self.slot(id, scope)? {
            Some(slot) => slot,
            None => self.gone_location(),
        };
        while let Some((id, slot)) = self.nodes.pending.pop() {
            self.fill(id, slot, scope)?;
        }
        Ok(slot)
    }

    fn gone_location(&mut self) -> Slot {
        let (own_type, poison) = self.tables.poison();
        let fields = [Field::Literal(own_type), Field::Constant(poison, Counted::FromZero)];
        self.nodes.add_with(Class::Constant, METADATA_VALUE, &fields)
    }

    /// `None` if it names a global that is no member. LLVM too forgets such a name when it drops a global.
    fn slot(&mut self, id: u64, scope: Scope) -> Result<Option<Slot>> {
        if let Some(slot) = self.nodes.slots.get(id as usize).ok_or(UNDEFINED)?.checked_sub(1) {
            return Ok(Some(slot));
        }
        let slot = match scope.metadata(id).ok_or(UNDEFINED)? {
            Entry::Text(text) => self.add_text(text),
            Entry::Value { own_type, value } => match self.add_value(own_type, value, scope)? {
                Some(slot) => slot,
                None => return Ok(None),
            },
            Entry::Node { code: METADATA_ARG_LIST, operands } => {
                self.add_argument_list(operands, scope)?
            }
            Entry::Node { code, .. } => {
                let slot = self.nodes.add(Class::Uniqued, code, 0..0);
                self.nodes.pending.push((id, slot));
                slot
            }
        };
        self.nodes.slots[id as usize] = slot + 1;
        Ok(Some(slot))
    }

    fn add_text(&mut self, text: &[u8]) -> Slot {
        let start = self.nodes.characters.len();
        self.nodes.characters.extend_from_slice(text);
        for (old, new) in &self.substitutions {
            if old.find(&self.nodes.characters[start..]).is_some() {
                let replaced = self.nodes.characters.split_off(start).replace(old.needle(), new);
                self.nodes.characters.extend(replaced);
            }
        }
        self.nodes.add(Class::Text, METADATA_STRINGS, start..self.nodes.characters.len())
    }

    fn add_value(&mut self, own_type: u64, value: u64, scope: Scope) -> Result<Option<Slot>> {
        let (class, value) = match scope.value(value) {
            Value::Local(position) if scope.function.is_some() => {
                (Class::Local, Field::Local(position, Counted::FromZero))
            }
            _ => match self.tables.constant(value, scope)? {
                Some(constant) => (Class::Constant, Field::Constant(constant, Counted::FromZero)),
                None => return Ok(None),
            },
        };
        let fields = [Field::Literal(self.tables.type_id(own_type)?), value];
        Ok(Some(self.nodes.add_with(class, METADATA_VALUE, &fields)))
    }

    /// Its values have to come before it.
    fn add_argument_list(&mut self, arguments: &[u64], scope: Scope) -> Result<Slot> {
        let mut fields = Vec::new();
        for &id in arguments {
            if scope.function.is_none() || !matches!(scope.metadata(id), Some(Entry::Value { .. }))
            {
                return Err(Error::Malformed("a list of locations holds no value"));
            }
            let slot = self.slot(id, scope)?.unwrap_or_else(|| self.gone_location());
            fields.push(Field::Metadata(slot, Counted::FromZero));
        }
        Ok(self.nodes.add_with(Class::Local, METADATA_ARG_LIST, &fields))
    }

    /// Gives a node its fields, and slots to the nodes that they name.
    fn fill(&mut self, id: u64, slot: Slot, scope: Scope) -> Result<()> {
        let Some(Entry::Node { code, operands }) = scope.metadata(id) else {
            return Err(UNDEFINED);
        };
        let schema = Schema::of(code, operands)?;
        let start = self.nodes.fields.len();
        self.nodes.fields.resize(start + operands.len(), Field::Literal(0));
        for (position, &operand) in operands.iter().enumerate() {
            let (inner, counted) = match (code, schema.role(position)) {
                (METADATA_FILE, _) if debug_info::FILE_CHECKSUM.contains(&position) => continue,
                (METADATA_COMPILE_UNIT, _) if UNIT_LISTS.contains(&position) => continue,
                (METADATA_LOCATION, _) if position == debug_info::LOCATION_ATOM_GROUP => {
                    self.nodes.fields[start + position] =
                        Field::Literal(self.nodes.atom_group(operand));
                    continue;
                }
                (_, Role::Literal) => {
                    self.nodes.fields[start + position] = Field::Literal(operand);
                    continue;
                }
                (_, Role::Optional) if operand == 0 => continue,
                (_, Role::Optional) => (operand - 1, Counted::FromOne),
                (_, Role::Required) => (operand, Counted::FromZero),
            };
            if let Some(inner) = self.slot(inner, scope)? {
                self.nodes.fields[start + position] = Field::Metadata(inner, counted);
            }
        }
        let class = if schema.is_distinct { Class::Distinct } else { Class::Uniqued };
        self.nodes.all[slot as usize] =
            NewNode { class, code, contents: start..start + operands.len() };
        match code {
            METADATA_COMPILE_UNIT => self.nodes.units.push((id, slot)),
            METADATA_GLOBAL_VAR_EXPR => self.add_variable(id, scope)?,
            _ => {}
        }
        Ok(())
    }

    /// A variable in a namespace does not name the unit that has to list it.
    fn add_variable(&mut self, id: u64, scope: Scope) -> Result<()> {
        let mut units = self.source.tables.units.iter();
        if let Some((&unit, _)) = units.find(|(_, unit)| unit.variables.contains(&id)) {
            self.nodes.variables.push(id);
            self.slot(unit, scope)?;
        }
        Ok(())
    }

    /// Adds the lists that have names, once all members are there.
    pub(super) fn add_lists(&mut self) -> Result<()> {
        let scope = self.module_scope();
        let mut lists = Vec::from_iter(&scope.tables.metadata.lists);
        lists.retain(|(name, _)| name != UNIT_LIST && name != OPENMP_REGION_LIST);
        lists.sort_by_key(|(name, _)| name);
        for (name, ids) in lists {
            let mut entries = Vec::new();
            for id in self.entries_about_members(ids) {
                entries.push(self.metadata(id, scope)?);
            }
            if !entries.is_empty() {
                self.nodes.lists.push((name.clone(), entries));
            }
        }
        self.add_units()
    }

    /// An entry that starts with a global is about it, and goes with its definition. LLVM 19's OpenMP
    /// optimiser crashes on a listed kernel that has no body.
    fn entries_about_members(&self, ids: &[u64]) -> Vec<u64> {
        let scope = self.module_scope();
        let mut entries = Vec::new();
        for &id in ids {
            let first = scope.tables.metadata.operands_of(id.wrapping_add(1)).first();
            if let Some(first) = first.and_then(|first| first.checked_sub(1))
                && let Some(Entry::Value { value, .. }) = scope.metadata(first)
                && let Value::Global(index) = scope.value(value)
            {
                let position = self.tables.member(index);
                if position.is_some_and(|position| self.globals[position as usize].is_definition())
                {
                    entries.push((position, id));
                }
            } else {
                entries.push((None, id));
            }
        }
        entries.sort_by_key(|&(position, _)| position);
        entries.into_iter().map(|(_, id)| id).collect()
    }

    fn add_units(&mut self) -> Result<()> {
        let scope = self.module_scope();
        let is_loose = self.slice.has_loose_descriptions;
        for (&id, unit) in &scope.tables.units {
            if is_loose && unit.loose_count() > 0 {
                self.metadata(id, scope)?;
            }
        }
        // One unit's lists may lead to another unit.
        let mut reached = Vec::new();
        while let Some(&(id, slot)) = self.nodes.units.get(reached.len()) {
            reached.push(slot);
            // It would hold the hashes of the substitutes.
            if !self.slice.substitutions.is_empty() {
                let no_index = Field::Literal(debug_info::NO_NAME_INDEX);
                self.nodes.set_field(slot, debug_info::UNIT_NAME_INDEX, no_index);
            }
            let Some(unit) = scope.tables.units.get(&id) else { continue };
            for import in
                self.set_unit_list(slot, debug_info::UNIT_IMPORTS, &unit.imported_namespaces)?
            {
                // Any line that is added above it would change all slices of the file.
                self.nodes.set_field(import, debug_info::IMPORT_LINE, Field::Literal(0));
            }
            if is_loose {
                self.set_unit_list(slot, debug_info::UNIT_ENUMS, &unit.enums)?;
                self.set_unit_list(slot, debug_info::UNIT_RETAINED_TYPES, &unit.retained_types)?;
            }
            let mut variables = self.nodes.variables.clone();
            variables.retain(|variable| unit.variables.contains(variable));
            if is_loose {
                variables.extend(&unit.constants);
                for &constant in &unit.constants {
                    let description = self.metadata(constant, scope)?;
                    self.nodes.describe_as_external(description);
                }
            }
            self.set_unit_list(slot, debug_info::UNIT_VARIABLES, &variables)?;
        }
        if !reached.is_empty() {
            self.nodes.lists.push((UNIT_LIST.into(), reached));
        }
        Ok(())
    }

    /// Returns the slots of the entries.
    fn set_unit_list(&mut self, unit: Slot, position: usize, ids: &[u64]) -> Result<Vec<Slot>> {
        let mut entries = Vec::new();
        for &id in ids {
            entries.push(self.metadata(id, self.module_scope())?);
        }
        if !entries.is_empty() {
            let field = |&entry: &Slot| Field::Metadata(entry, Counted::FromOne);
            let fields = Vec::from_iter(entries.iter().map(field));
            let list = self.nodes.add_with(Class::Uniqued, METADATA_NODE, &fields);
            self.nodes.set_field(unit, position, field(&list));
        }
        Ok(entries)
    }
}
