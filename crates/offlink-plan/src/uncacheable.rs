//! What keeps a step out of the cache, and on this machine.

use std::ffi::OsString;

/// Why a step may read or write more than its arguments show. The text follows "because of".
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Uncacheable {
    /// The user gave a tool an option whose effects are unknown.
    #[error("the option {}", .0.display())]
    UnknownOption(OsString),
    /// The tool writes a second file.
    #[error("an optimisation record")]
    OptimisationRecord,
    /// Clang chooses tools and libraries by itself.
    #[error("a link through clang")]
    ThroughClang,
    /// Bitcode has `.include` or `.incbin` in its assembly code.
    #[error("assembly code that includes a file")]
    AssemblyInclude,
    /// A script can name further files.
    #[error("a script for the device linker")]
    LinkerScript,
    /// The linker records such a library by its path.
    #[error("a shared library without a soname")]
    MissingSoname,
    /// Its members are other files.
    #[error("a thin archive")]
    ThinArchive,
}
