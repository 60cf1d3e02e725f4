//! What is known of an integer argument.

use serde::{Deserialize, Serialize};

/// A set of the integers that a parameter may be. Only small ones are told apart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Integers(u128);

impl Integers {
    /// All of them if `number` is unknown or large.
    pub(crate) fn of(number: Option<u64>) -> Self {
        Self(number.and_then(|n| 1u128.checked_shl(n.try_into().ok()?)).unwrap_or(u128::MAX))
    }

    /// Those that are in either.
    pub fn union(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    /// Whether `number` is known, and is sure to be none of them.
    pub(crate) fn excludes(self, number: Option<u64>) -> bool {
        number.is_some_and(|n| n < u128::BITS.into() && self.0 >> n & 1 == 0)
    }
}
