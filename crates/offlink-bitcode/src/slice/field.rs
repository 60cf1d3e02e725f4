//! The operands of a slice's records, before their last numbers are known.

use crate::tables::instruction::Counted;

/// The position of a node among all of a slice. The numbers in the file are given last.
pub(super) type Slot = u32;

/// An operand whose number may depend on how many constants and nodes the slice turns out to have.
#[derive(Clone, Copy)]
pub(super) enum Field {
    Literal(u64),
    /// A global or a constant.
    Constant(u32, Counted),
    /// A parameter or a result, by its position among them.
    Local(u32, Counted),
    Metadata(Slot, Counted),
}

/// Pairs of a kind and a node.
pub(super) type Attached = Vec<(u64, Slot)>;
