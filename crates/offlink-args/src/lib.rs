//! Command lines: the wrapper's, the host linker's, and the files that extend them.
//!
//! Words stay `OsString`s from start to end, and the host linker's are never respelled.
//!
//! Invariant: nothing here knows an object format, and only response files are read from disk.

mod coff_options;
mod linker;
mod linker_options;
pub mod response;
pub mod script;
mod tool;
mod wrapper;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

pub use linker::{Assignment, Input, InputName, Item, LinkerLine, State};
pub use linker_options::Meaning;
pub use tool::{ToolLine, ToolOption};
pub use wrapper::{CommandLine, WrapperOptions, options_help};

/// Why a command line cannot be used.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum Error {
    #[error("{option}: {problem}")]
    BadOption { option: String, problem: String },
    #[error("{0}: missing argument")]
    MissingArgument(String),
    #[error("{0}")]
    Usage(String),
    #[error("response file {}: {problem}", path.display())]
    BadResponseFile { path: PathBuf, problem: String },
}

/// Bytes as a word of a command line.
pub fn os(bytes: &[u8]) -> &OsStr {
    OsStr::from_bytes(bytes)
}
