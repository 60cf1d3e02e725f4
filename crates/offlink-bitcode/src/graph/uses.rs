//! Finds the globals that a definition uses, and follows the pointers that its code derives from them.

use foldhash::{HashMap, HashSet};

use super::node::{Node, Use};
use crate::codes::*;
use crate::tables::constants::Constant;
use crate::tables::instruction::{self, Operand, Role};
use crate::tables::{Function, Scope, Value};
use crate::{Error, Result};

const BUDGET_PER_CONSTANT: u64 = 10_000;

/// The uses of the definition that is being read.
#[derive(Default)]
pub(super) struct Uses {
    /// In order of first use.
    found: Vec<(u32, Use)>,
    seen: HashSet<(u32, Use)>,
    /// Bounds the work on constants that many globals share.
    budget: u64,
}

impl Uses {
    pub fn allow_for(&mut self, constants: &[Constant]) {
        for constant in constants {
            self.budget += BUDGET_PER_CONSTANT + constant.parts().count() as u64;
        }
    }

    /// Ends a definition.
    pub fn take(&mut self) -> Vec<(u32, Use)> {
        self.seen = HashSet::default();
        std::mem::take(&mut self.found)
    }

    fn add(&mut self, global: u32, how: Use) {
        if self.seen.insert((global, how)) {
            self.found.push((global, how));
        }
    }

    pub fn add_body(&mut self, function: &Function, scope: Scope, node: &mut Node) -> Result<()> {
        // The results that point into a global, each with that global.
        let mut pointees: HashMap<u32, u32> = HashMap::default();
        // The results that are used before their instruction, when it is not known what they point into.
        let mut used_early = Vec::new();
        let mut next_result = function.parameters as u32;
        for statement in function.statements() {
            if instruction::is_debug_record(statement.code) {
                continue;
            }
            let mut direct_callee = None;
            for &operand in statement.operands {
                let Operand::Value(value, role, _) = operand else { continue };
                let value = scope.value(value.into());
                let how = use_in_role(role, value, &mut direct_callee, node);
                let pointee = match value {
                    Value::Local(result) if result >= next_result => {
                        used_early.push(result);
                        None
                    }
                    Value::Local(result) => {
                        pointees.get(&result).copied().inspect(|&global| self.add(global, how))
                    }
                    _ => self.add_value(value, how, scope)?,
                };
                if let (Role::Base, Some(global)) = (role, pointee) {
                    pointees.insert(next_result, global);
                }
            }
            next_result += u32::from(statement.yields);
            node.instructions += u64::from(statement.code != FUNC_CODE_DECLAREBLOCKS);
        }
        for result in &used_early {
            if let Some(&global) = pointees.get(result) {
                self.add(global, Use::Address);
            }
        }
        Ok(())
    }

    /// Adds the globals that `value` is or holds, and returns the one that it points into.
    /// That one is used as `how` says; any other has its address taken.
    #[inline]
    pub fn add_value(&mut self, value: Value, how: Use, scope: Scope) -> Result<Option<u32>> {
        match value {
            Value::Global(global) => {
                self.add(global, how);
                Ok(Some(global))
            }
            Value::Constant(constant) if constant.has_parts() => self.add_parts(value, how, scope),
            _ => Ok(None),
        }
    }

    fn add_parts(&mut self, value: Value, how: Use, scope: Scope) -> Result<Option<u32>> {
        let (mut pending, mut seen) = (vec![(value, true)], HashSet::default());
        let mut pointee = None;
        while let Some((value, is_base)) = pending.pop() {
            self.budget =
                self.budget.checked_sub(1).ok_or(Error::Unsupported("too entangled constants"))?;
            match value {
                Value::Global(global) if is_base => {
                    self.add(global, how);
                    pointee = Some(global);
                }
                Value::Global(global) => self.add(global, Use::Address),
                Value::Constant(constant)
                    if constant.has_parts()
                        && seen.insert((std::ptr::from_ref(constant), is_base)) =>
                {
                    let first = pending.len();
                    for (position, part) in constant.parts().enumerate() {
                        let is_base = is_base && position == 0 && constant.is_derived_pointer();
                        pending.push((scope.value(part), is_base));
                    }
                    // A list's entries keep their order.
                    pending[first..].reverse();
                }
                _ => {}
            }
        }
        Ok(pointee)
    }
}

/// `direct_callee` is the function that the instruction calls, which comes before its arguments.
fn use_in_role(role: Role, value: Value, direct_callee: &mut Option<u32>, node: &mut Node) -> Use {
    match (role, value, *direct_callee) {
        // What is done with a derived pointer is added where it is used.
        (Role::Loaded | Role::Base, _, _) => Use::Load,
        (Role::Callee, Value::Global(callee), _) => {
            *direct_callee = Some(callee);
            Use::Call
        }
        (Role::Callee, Value::Constant(callee), _) if callee.code == CST_CODE_INLINEASM => {
            Use::Address
        }
        (Role::Callee, _, _) => {
            node.calls_indirectly = true;
            Use::Address
        }
        (Role::Argument(position), _, Some(callee)) => Use::Argument { callee, position },
        (Role::Argument(_) | Role::Other, _, _) => Use::Address,
    }
}
