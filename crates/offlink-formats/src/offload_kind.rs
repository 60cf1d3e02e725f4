//! Which runtime some code is for.

use std::fmt;

/// The programming model, and so the runtime, that device code is registered with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[allow(missing_docs)]
pub enum OffloadKind {
    OpenMp,
    Cuda,
    Hip,
    Sycl,
}

impl OffloadKind {
    /// Every kind.
    pub const ALL: [Self; 4] = [Self::OpenMp, Self::Cuda, Self::Hip, Self::Sycl];

    /// HIP's number up to LLVM 20.
    pub const OLD_HIP_NUMBER: u16 = 3;

    /// The kind that a file of any LLVM calls `number`.
    pub fn from_number(number: u64) -> Option<Self> {
        if number == Self::OLD_HIP_NUMBER.into() {
            return Some(Self::Hip);
        }
        Self::ALL.into_iter().find(|kind| u64::from(kind.number()) == number)
    }

    /// Its number from LLVM 21 on.
    pub fn number(self) -> u16 {
        match self {
            Self::OpenMp => 1,
            Self::Cuda => 2,
            Self::Hip => 4,
            Self::Sycl => 8,
        }
    }

    /// Its name on command lines.
    pub fn name(self) -> &'static str {
        match self {
            Self::OpenMp => "openmp",
            Self::Cuda => "cuda",
            Self::Hip => "hip",
            Self::Sycl => "sycl",
        }
    }

    /// The kind that command lines call `name`.
    pub fn from_name(name: &[u8]) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.name().as_bytes() == name)
    }
}

impl fmt::Display for OffloadKind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(match self {
            Self::OpenMp => "OpenMP",
            Self::Cuda => "CUDA",
            Self::Hip => "HIP",
            Self::Sycl => "SYCL",
        })
    }
}
