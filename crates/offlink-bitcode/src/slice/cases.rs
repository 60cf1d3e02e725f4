//! Takes out of a function the cases of a `switch` on a parameter that no caller selects.

use foldhash::HashSet;

use crate::codes::*;
use crate::integers::Integers;
use crate::tables::function::Statement;
use crate::tables::instruction::{self, Operand};
use crate::tables::{Function, Scope, Value};

/// What is known of one parameter of a function, and what of that function must not change.
pub(super) struct Pruner {
    parameter: u32,
    integers: Integers,
    /// A phi lists each edge into its block.
    blocks_with_phis: HashSet<u64>,
    /// The positions of the statements that have metadata, which may have a weight for each case.
    annotated: HashSet<usize>,
}

impl Pruner {
    pub fn new(function: &Function, parameter: u32, integers: Integers) -> Self {
        let of_instructions = function.attachments.iter().filter(|record| record.len() % 2 == 1);
        let with_metadata: HashSet<u64> = of_instructions.map(|record| record[0]).collect();
        let (mut blocks_with_phis, mut annotated) = (HashSet::default(), HashSet::default());
        let (mut block, mut instruction) = (0, 0);
        for (position, Statement { code, .. }) in function.statements().enumerate() {
            match code {
                FUNC_CODE_DECLAREBLOCKS | FUNC_CODE_OPERAND_BUNDLE => continue,
                _ if instruction::is_debug_record(code) => continue,
                FUNC_CODE_INST_PHI => drop(blocks_with_phis.insert(block)),
                FUNC_CODE_INST_RET
                | FUNC_CODE_INST_BR
                | FUNC_CODE_INST_SWITCH
                | FUNC_CODE_INST_INVOKE
                | FUNC_CODE_INST_RESUME
                | FUNC_CODE_INST_UNREACHABLE => block += 1,
                _ => {}
            }
            if with_metadata.contains(&instruction) {
                annotated.insert(position);
            }
            instruction += 1;
        }
        Self { parameter, integers, blocks_with_phis, annotated }
    }

    /// The operands that are left of the statement at `position`, if it is a `switch` on the parameter.
    pub fn prune(
        &self,
        position: usize,
        statement: Statement,
        scope: Scope,
    ) -> Option<Vec<Operand>> {
        if statement.code != FUNC_CODE_INST_SWITCH || self.annotated.contains(&position) {
            return None;
        }
        let (head @ [_, Operand::Value(condition, ..), _], cases) =
            statement.operands.split_first_chunk()?
        else {
            return None;
        };
        if !matches!(scope.value((*condition).into()), Value::Local(local) if local == self.parameter)
        {
            return None;
        }
        let is_dead = |case: &&[Operand]| match **case {
            [Operand::Value(label, ..), Operand::Literal(block)] => {
                self.integers.excludes(scope.value(label.into()).natural_number())
                    && !self.blocks_with_phis.contains(&block)
            }
            _ => false,
        };
        let live = cases.chunks(2).filter(|case| !is_dead(case));
        Some(head.iter().chain(live.flatten()).copied().collect())
    }
}
