//! The result of a prediction.

use crate::inputs::Inputs;
use crate::unit::{ByUnit, UnitId};

/// Why the host linker takes a unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Why {
    /// It is named on the line, or its archive is linked whole.
    Named,
    /// It defines this symbol, which something needs.
    Defines(&'static [u8]),
    /// The linker reported it, against the prediction.
    Reported,
}

/// The units taken so far.
pub(super) struct Taken {
    pub in_order: Vec<(UnitId, Why)>,
    by_unit: ByUnit<bool>,
}

impl Taken {
    pub fn none_of(inputs: &Inputs) -> Self {
        Self { in_order: Vec::new(), by_unit: ByUnit::from(vec![false; inputs.units.len()]) }
    }

    /// `unit` must not have been taken yet.
    pub fn add(&mut self, unit: UnitId, why: Why) {
        self.by_unit[unit] = true;
        self.in_order.push((unit, why));
    }

    pub fn has(&self, unit: UnitId) -> bool {
        self.by_unit[unit]
    }
}
