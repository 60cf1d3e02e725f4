//! The reasons to keep every kernel.

use offlink_formats::Origin;

/// Why it is not known which kernels can be launched. Each completes "every registered kernel is
/// kept, because ...".
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs)] // each has its message
pub enum Doubt {
    #[error("OFFLINK_UNUSED_KERNELS is 'keep'")]
    TurnedOff,
    #[error("the link has no --gc-sections")]
    NoCollection,
    #[error("the output is not a program or a shared library, so more host code may follow")]
    NotFinal,
    #[error("the host's objects are not ELF")]
    NotElf,
    #[error("the host linker is not GNU ld, gold, lld or mold")]
    UnknownLinker,
    #[error("the linker's option {0} may change what host code refers to")]
    Option(String),
    #[error("a linker script or a pipe may name files, sections or symbols")]
    Script,
    #[error("the entry point is not a symbol of the link")]
    NoEntry,
    #[error("{0} was not found")]
    NotFound(String),
    #[error("the sections and symbols of {0} cannot be read")]
    Unreadable(Origin),
    #[error("{0} has host code for LTO")]
    Lto(Origin),
    #[error("{0} registers kernels by its own calls")]
    RegistersItself(Origin),
    #[error("{0} reads the table of kernels")]
    ReadsTable(Origin),
    #[error("{origin} uses {function}, through which kernels can be found by name")]
    FindsByName { origin: Origin, function: String },
    #[error("{0} registers a kernel under an address that no object defines")]
    NoHandle(Origin),
}
