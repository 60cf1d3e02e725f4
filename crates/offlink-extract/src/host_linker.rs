//! What this crate has to be told about the host linker.

use std::ffi::OsString;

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
