//! Finds the device tools and runs a plan's steps with them.
//!
//! Invariant: nothing here knows an object format that holds device code, and no child process or
//! temporary file outlives the call that made it.

mod cache;
mod command;
mod folder;
mod keys;
mod memory;
mod process;
pub mod real_linker;
mod remote;
mod schedule;
pub mod signals;
mod toolchain;
mod work_files;

use std::path::PathBuf;
use std::process::ExitStatus;

pub use cache::{Cache, CacheSettings, Entries, Key, Part, Stats, Summary};
pub use command::Invocation;
pub use folder::{WorkFolder, remove_temporary_folders};
pub use process::{Capture, Finished, ask};
pub use remote::{Launcher, run_step};
pub use schedule::{Flaw, Goal, Made, Outcome, Run, join_jobserver};
pub use toolchain::{Found, Hints, Toolchain};
pub use work_files::Output;

/// Why steps did not all run.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum Error {
    #[error("{action} {}: {error}", path.display())]
    Io { action: &'static str, path: PathBuf, error: std::io::Error },
    /// `output` is the tool's own words, with the user's names for the files.
    #[error("a step failed")]
    Step { step: usize, status: ExitStatus, output: Vec<u8> },
    /// The tool reported success. There is no `flaw` if it wrote nothing at all.
    #[error("a step's output is incomplete")]
    Incomplete { step: usize, flaw: Option<Flaw> },
    /// Only for a tentative [`Goal`].
    #[error("a step warned")]
    Warning { output: Vec<u8> },
    #[error(
        "cannot run {}: {error}; a limit on processes, memory or open files is reached (see `ulimit -a`)",
        program.display()
    )]
    NoProcess { program: PathBuf, error: std::io::Error },
    #[error("the launcher could not run {step}")]
    Launcher { step: String, problems: Vec<String> },
    #[error("interrupted")]
    Interrupted,
}

impl Error {
    /// For `map_err`: says what could not be done to which file.
    pub fn io(
        action: &'static str,
        path: impl Into<PathBuf>,
    ) -> impl FnOnce(std::io::Error) -> Self {
        move |error| Self::Io { action, path: path.into(), error }
    }
}
