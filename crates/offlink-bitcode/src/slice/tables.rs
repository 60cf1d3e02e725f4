//! A slice's own types, attributes, constants and names. Each is numbered when it is first asked for,
//! and equal ones get one number.

use foldhash::HashMap;
use foldhash::fast::RandomState;

use crate::codes::*;
use crate::tables::attributes::{FLAG, OF_FUNCTION};
use crate::tables::constants::{Constant, Field};
use crate::tables::{Scope, Tables, Value};
use crate::{Error, Result};

/// How deep types and constants may nest, which bounds the stack.
const MAX_DEPTH: usize = 400;
const TOO_DEEP: Error = Error::Unsupported("a type or constant that nests too deeply");
/// LLVM takes scopes 0 and 1 for these, whatever the module says.
const FIXED_SCOPES: [&[u8]; 2] = [b"singlethread", b""];

pub(super) type Numbered<T> = indexmap::IndexSet<T, RandomState>;

#[derive(PartialEq, Eq, Hash)]
pub(super) struct NewType<'a> {
    pub code: u64,
    pub operands: Vec<u64>,
    pub name: &'a [u8],
}

#[derive(PartialEq, Eq, Hash)]
pub(super) struct NewConstant {
    pub own_type: u64,
    pub code: u64,
    pub operands: Vec<u64>,
    pub text: Vec<u8>,
}

pub(super) struct NewTables<'a> {
    old: &'a Tables<'a>,
    pub types: Numbered<NewType<'a>>,
    pub attribute_groups: Numbered<Vec<u64>>,
    pub attribute_lists: Numbered<Vec<u64>>,
    /// Those of functions too. Their numbers follow the members'.
    pub constants: Numbered<NewConstant>,
    pub sections: Numbered<&'a [u8]>,
    pub attachment_kinds: Numbered<&'a [u8]>,
    pub scopes: Numbered<&'a [u8]>,
    pub bundle_tags: Numbered<&'a [u8]>,
    // From the source's numbers to the new ones.
    members: HashMap<u32, u32>,
    type_ids: HashMap<u64, u64>,
    list_ids: HashMap<u64, u64>,
    module_constant_ids: HashMap<u64, Option<u32>>,
    function_constant_ids: HashMap<u64, Option<u32>>,
}

impl<'a> NewTables<'a> {
    pub fn new(old: &'a Tables<'a>, members: impl Iterator<Item = u32>) -> Self {
        Self {
            old,
            types: Numbered::default(),
            attribute_groups: Numbered::default(),
            attribute_lists: Numbered::default(),
            constants: Numbered::default(),
            sections: Numbered::default(),
            attachment_kinds: Numbered::default(),
            scopes: FIXED_SCOPES.into_iter().collect(),
            bundle_tags: Numbered::default(),
            members: members.zip(0..).collect(),
            type_ids: HashMap::default(),
            list_ids: HashMap::from_iter([(0, 0)]),
            module_constant_ids: HashMap::default(),
            function_constant_ids: HashMap::default(),
        }
    }

    /// The position in the slice of the source's global `index`.
    pub fn member(&self, index: u32) -> Option<u32> {
        self.members.get(&index).copied()
    }

    /// The number of values outside functions.
    pub fn value_count(&self) -> u32 {
        (self.members.len() + self.constants.len()) as u32
    }

    pub fn end_function(&mut self) {
        self.function_constant_ids = HashMap::default();
    }

    pub fn type_id(&mut self, id: u64) -> Result<u64> {
        self.nested_type_id(id, 0)
    }

    fn nested_type_id(&mut self, id: u64, depth: usize) -> Result<u64> {
        if let Some(&known) = self.type_ids.get(&id) {
            return Ok(known);
        }
        if depth == MAX_DEPTH {
            return Err(TOO_DEEP);
        }
        let old = self.old.types.get(id)?;
        let mut operands = old.operands.clone();
        for (position, operand) in operands.iter_mut().enumerate() {
            if old.inner_types.contains(&position) {
                *operand = self.nested_type_id(*operand, depth + 1)?;
            }
        }
        let code =
            if old.code == TYPE_CODE_STRUCT_NAMED { TYPE_CODE_STRUCT_ANON } else { old.code };
        let new = self.types.insert_full(NewType { code, operands, name: &old.name }).0 as u64;
        self.type_ids.insert(id, new);
        Ok(new)
    }

    /// Lists and groups count from 1.
    pub fn attributes(&mut self, list: u64) -> Result<u64> {
        if let Some(&known) = self.list_ids.get(&list) {
            return Ok(known);
        }
        let new = self.edited_attributes(list, None)?;
        self.list_ids.insert(list, new);
        Ok(new)
    }

    /// The same, with or without `norecurse` if `may_recurse` is given.
    pub fn edited_attributes(&mut self, list: u64, may_recurse: Option<bool>) -> Result<u64> {
        let mut groups = Vec::new();
        for group in self.old.attributes.groups(list)? {
            let mut operands = group.operands.clone();
            for &position in &group.types {
                operands[position] = self.type_id(operands[position])?;
            }
            if may_recurse.is_some()
                && let Some(flag) = group.function_flag(ATTR_KIND_NO_RECURSE)
            {
                operands.drain(flag);
            }
            groups.push(operands);
        }
        // LLVM merges the groups that are for one thing.
        if may_recurse == Some(false) {
            groups.push(vec![OF_FUNCTION, FLAG, ATTR_KIND_NO_RECURSE]);
        }
        let number = |group| self.attribute_groups.insert_full(group).0 as u64 + 1;
        let groups = groups.into_iter().map(number).collect();
        Ok(self.attribute_lists.insert_full(groups).0 as u64 + 1)
    }

    /// The new number of a global or a constant; `None` if it is or holds a global that is no member.
    pub fn constant(&mut self, id: u64, scope: Scope) -> Result<Option<u32>> {
        self.nested_constant(id, scope, 0)
    }

    fn nested_constant(&mut self, id: u64, scope: Scope, depth: usize) -> Result<Option<u32>> {
        let constant = match scope.value(id) {
            Value::Global(index) => return Ok(self.member(index)),
            Value::Constant(constant) => constant,
            Value::Local(_) => return Err(Error::Malformed("a constant is not defined")),
        };
        if let Some(&known) = self.constant_ids(id).get(&id) {
            return Ok(known);
        }
        if depth == MAX_DEPTH {
            return Err(TOO_DEEP);
        }
        let new = self.add_constant(constant, scope, depth)?;
        self.constant_ids(id).insert(id, new);
        Ok(new)
    }

    fn constant_ids(&mut self, id: u64) -> &mut HashMap<u64, Option<u32>> {
        if id < (self.old.globals + self.old.constants.len()) as u64 {
            &mut self.module_constant_ids
        } else {
            &mut self.function_constant_ids
        }
    }

    fn add_constant(&mut self, old: &Constant, scope: Scope, depth: usize) -> Result<Option<u32>> {
        let mut operands = Vec::new();
        for (field, operand) in old.fields() {
            operands.push(match field {
                Field::Literal => operand,
                Field::Type => self.type_id(operand)?,
                Field::Part => match self.nested_constant(operand, scope, depth + 1)? {
                    Some(part) => part.into(),
                    None => return Ok(None),
                },
            });
        }
        let own_type = self.type_id(old.own_type)?;
        let new = NewConstant { own_type, code: old.code, operands, text: old.text.clone() };
        Ok(Some(self.number(new)))
    }

    /// The type and number of the pointer that stands for a location which is gone.
    pub fn poison(&mut self) -> (u64, u32) {
        let pointer = self.new_type(TYPE_CODE_OPAQUE_POINTER, vec![0]);
        (pointer, self.new_constant(pointer, CST_CODE_POISON, Vec::new()))
    }

    /// The number of a type that the source need not have.
    pub fn new_type(&mut self, code: u64, operands: Vec<u64>) -> u64 {
        self.types.insert_full(NewType { code, operands, name: &[] }).0 as u64
    }

    /// The same for a constant.
    pub fn new_constant(&mut self, own_type: u64, code: u64, operands: Vec<u64>) -> u32 {
        self.number(NewConstant { own_type, code, operands, text: Vec::new() })
    }

    fn number(&mut self, constant: NewConstant) -> u32 {
        (self.members.len() + self.constants.insert_full(constant).0) as u32
    }
}
