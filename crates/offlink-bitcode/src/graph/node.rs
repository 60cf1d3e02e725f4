//! What the graph says about one global.

use serde::{Deserialize, Serialize};

/// How one global uses another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Use {
    /// It calls it, is an alias of it, or has it as its personality routine.
    Call,
    /// It reads its memory, and does nothing else with the pointer.
    Load,
    /// It passes a pointer to it, or into it, straight to a function.
    Argument {
        /// The index of that function.
        callee: u32,
        /// Which argument it is, from 0.
        position: u32,
    },
    /// In any other way.
    Address,
}

/// What one definition does with the rest of its module.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Node {
    /// The globals that its body or initial value uses, by index, in order of first use.
    pub uses: Vec<(u32, Use)>,
    /// Whether it calls through a pointer.
    pub calls_indirectly: bool,
    /// Whether it is a function that never returns and may not be inlined, and whose parameters a kernel could have.
    pub is_dead_end: bool,
    /// The number of its instructions.
    pub instructions: u64,
    /// The number of integers, floats and pointers in a variable.
    pub scalars: u64,
    /// `None` for kernels with debug information or a section, other strong definitions, and what would take too long to describe.
    pub fingerprint: Option<Fingerprint>,
}

/// A definition apart from its module. Two with one digest and alignment give the same code or data,
/// if the globals that they name are the same in turn.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fingerprint {
    /// Of its type, attributes, instructions, constants and metadata, but not of a variable's alignment or of
    /// debug information.
    pub digest: u128,
    /// The indices of the globals that it names, in order of first use.
    pub globals: Vec<u32>,
}
