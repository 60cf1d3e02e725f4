//! The numbered values of a module and of the function being read. Only constants lead to globals.

use std::collections::HashSet;

use super::Use;
use crate::module::INLINE_ASSEMBLY;
use crate::stream::{Cursor, Record};
use crate::{Error, Result};

enum Value {
    /// A global, an argument, or a constant with nothing in it.
    Plain,
    Integer(u64),
    Assembly,
    Compound(Vec<u64>),
}

pub(super) struct Values {
    globals: u64,
    values: Vec<Value>,
    /// Bounds the work on constants that many globals share.
    budget: u64,
}

impl Values {
    const BUDGET_PER_VALUE: u64 = 10_000;

    pub fn new(globals: usize) -> Self {
        let mut values = Self { globals: globals as u64, values: Vec::new(), budget: 0 };
        values.add_plain(globals);
        values
    }

    pub fn count(&self) -> usize {
        self.values.len()
    }

    pub fn add_plain(&mut self, count: usize) {
        self.values.extend((0..count).map(|_| Value::Plain));
    }

    /// Forgets a function's values.
    pub fn truncate(&mut self, count: usize) {
        self.values.truncate(count);
    }

    pub fn read_constants(&mut self, mut cursor: Cursor) -> Result<()> {
        let mut record = Record::default();
        while cursor.next_record(&mut record)? {
            // Pairs of a type and a value.
            let paired =
                |start: usize| record.operands.iter().skip(start + 1).step_by(2).copied().collect();
            self.values.push(match record.code {
                1 => continue, // sets the type
                2 => Value::Integer(0),
                4 => Value::Integer(record.operand(0)?),
                // Undefined, wide integer, float, two kinds of string, data, poison.
                3 | 5 | 6 | 8 | 9 | 22 | 26 => Value::Plain,
                INLINE_ASSEMBLY => Value::Assembly,
                7 => Value::Compound(record.operands.clone()), // aggregate
                10 => Value::Compound(vec![record.operand(1)?, record.operand(2)?]), // binary operator
                11 => Value::Compound(vec![record.operand(2)?]),                     // cast
                // An address, after its type and flags, and in the second form a range of 64 bits.
                32 => Value::Compound(paired(2)),
                31 if record.operand(2)? <= 64 => Value::Compound(paired(5)),
                _ => return Err(Error("it has a constant that offlink does not know")),
            });
            self.budget += Self::BUDGET_PER_VALUE + record.operands.len() as u64;
        }
        Ok(())
    }

    pub fn is_global(&self, value: u64) -> bool {
        value < self.globals
    }

    pub fn is_assembly(&self, value: u64) -> bool {
        matches!(self.values.get(value as usize), Some(Value::Assembly))
    }

    /// The value as bitcode has it: equal integers give equal numbers.
    pub fn integer(&self, value: u64) -> Option<u64> {
        match self.values.get(value as usize)? {
            Value::Integer(number) => Some(*number),
            _ => None,
        }
    }

    /// Adds the globals that `value` is or holds to `uses`.
    #[inline]
    pub fn visit(&mut self, value: u64, how: Use, uses: &mut Vec<(u32, Use)>) -> Result<()> {
        if self.is_global(value) {
            uses.push((value as u32, how));
        } else if let Some(Value::Compound(_)) = self.values.get(value as usize) {
            let (mut pending, mut seen) = (vec![value], HashSet::new());
            while let Some(value) = pending.pop() {
                self.budget =
                    self.budget.checked_sub(1).ok_or(Error("its constants are too entangled"))?;
                match self.values.get(value as usize) {
                    _ if self.is_global(value) => uses.push((value as u32, how)),
                    Some(Value::Compound(parts)) if seen.insert(value) => pending.extend(parts),
                    _ => {}
                }
            }
        }
        Ok(())
    }
}
