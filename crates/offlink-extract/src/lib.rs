//! Finds the files and archive members that the host linker takes, and the device code in them.
//!
//! [`Inputs::load`] follows the linker's rules for finding files, and scans every object in
//! parallel. [`Resolver`] predicts which members the linker will take, and [`Trace`] reads which it
//! did take.
//!
//! Invariant: an input that offlink cannot find or does not understand is the host linker's to
//! report. Only damage that could hide device code is an error here.

mod file_id;
mod inputs;
mod linked_already;
mod load;
mod open;
mod resolve;
mod search;
mod seen;
mod trace;

use std::ffi::OsString;

pub use inputs::{Evidence, Inputs, Library, Unit, UnitId};
pub use open::{Part, parts};
pub use resolve::{Resolver, Why};
pub use trace::Trace;

/// For each offload runtime, a function that it has, and its name after `-l`.
pub const RUNTIMES: [(&str, &str); 4] = [
    ("__tgt_register_lib", "omptarget"),
    ("__cudaRegisterFatBinary", "cudart"),
    ("__hipRegisterFatBinary", "amdhip64"),
    ("__sycl_register_lib", "sycl"),
];

/// A family of host linkers with the same rules.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flavor {
    /// GNU ld.
    Bfd,
    /// GNU gold.
    Gold,
    /// LLVM's lld.
    Lld,
    /// mold.
    Mold,
    /// Another one. It is taken to choose members as lld does.
    Unknown,
}

/// What is known of the host linker. An answer may cost a process, so it is asked only when needed.
pub trait HostLinker {
    /// Whose rules it follows.
    fn flavor(&self) -> Flavor;
    /// The directories that it searches after those of `-L`.
    fn default_directories(&self) -> &[OsString];
    /// The processor that it links for.
    fn machine(&self) -> Option<object::elf::Machine>;
}

/// A file that cannot be used.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{file}: {problem}")]
pub struct Error {
    /// Its name, as the user knows it.
    pub file: String,
    /// What is wrong with it.
    pub problem: String,
}

impl Error {
    /// Says that `file` has `problem`.
    pub fn new(file: impl ToString, problem: impl ToString) -> Self {
        Self { file: file.to_string(), problem: problem.to_string() }
    }
}
