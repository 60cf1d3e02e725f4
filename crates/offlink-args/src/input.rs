//! What a linker's command line or a script says about its inputs.

use std::ffi::OsString;
use std::ops::Range;
use std::path::PathBuf;

/// The options that apply to the inputs after them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct State {
    /// `-l` finds archives only.
    pub static_only: bool,
    /// Every member of an archive is taken.
    pub whole_archive: bool,
    /// A shared library counts only if it resolves a reference.
    pub as_needed: bool,
}

/// How an input is named.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum InputName {
    /// By its path.
    Path(PathBuf),
    /// By `-l`. A leading colon makes it an exact file name.
    Library(OsString),
    /// By `-T`, which also looks in the search directories.
    Script(PathBuf),
}

/// A file to link.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Input {
    /// Its name.
    pub name: InputName,
    /// The options in force at its position.
    pub state: State,
    /// Where it stands among the line's arguments.
    pub arguments: Range<usize>,
}

/// The inputs, and the brackets around them.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Item {
    Input(Input),
    StartGroup,
    EndGroup,
    StartLib,
    EndLib,
    /// `--defsym`, whose position matters to GNU ld.
    Assignment(Assignment),
}

/// A symbol that is defined by an expression.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Assignment {
    /// The symbol that it defines.
    pub name: Vec<u8>,
    /// The symbols in the expression.
    pub references: Vec<Vec<u8>>,
}
