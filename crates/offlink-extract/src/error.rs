//! What can be wrong with an input.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use offlink_formats::Origin;

/// An input that cannot be used.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{origin}: {problem}")]
pub struct Error {
    /// Which it is.
    pub origin: Origin,
    /// What is wrong with it.
    pub problem: Problem,
}

impl Error {
    /// Says that `origin` has `problem`.
    pub fn new(origin: &Origin, problem: impl Into<Problem>) -> Self {
        Self { origin: origin.clone(), problem: problem.into() }
    }
}

/// What is wrong with an input.
#[derive(Clone, Debug, thiserror::Error)]
#[allow(missing_docs)] // each has its message
pub enum Problem {
    #[error(transparent)]
    Format(#[from] offlink_formats::Error),
    #[error(transparent)]
    Unreadable(Arc<io::Error>),
    #[error("only part of its device code is linked already; link the objects that it was made of")]
    PartlyLinked,

    #[error("there is no file {}", .0.display())]
    NoMemberFile(PathBuf),
    #[error("it has no member at offset {0}")]
    NoMemberAt(usize),
    #[error("the archive contains itself")]
    ArchiveContainsItself,
    #[error("archives nest more than {limit} deep")]
    ArchivesTooDeep { limit: usize },
    #[error("more than {limit} archives lie inside one")]
    TooManyArchives { limit: usize },

    #[error("the linker script includes itself")]
    ScriptIncludesItself,
    #[error("linker scripts nest more than {limit} deep")]
    ScriptsTooDeep { limit: usize },
    #[error("the linker scripts expand to more than {limit} inputs")]
    TooManyScriptInputs { limit: usize },
}

impl From<io::Error> for Problem {
    fn from(error: io::Error) -> Self {
        Self::Unreadable(Arc::new(error))
    }
}
