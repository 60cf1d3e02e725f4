//! Why steps did not all run.

use std::path::PathBuf;
use std::process::ExitStatus;

use offlink_plan::StepId;

/// Why what a tool has written is not a whole file of its format.
pub type Flaw = Box<dyn std::error::Error + Send + Sync>;

/// Why steps did not all run.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum Error {
    #[error("{action} {}: {error}", path.display())]
    Io { action: &'static str, path: PathBuf, error: std::io::Error },
    /// `output` is the tool's own words, with the user's names for the files.
    #[error("a step failed")]
    Step { step: StepId, status: ExitStatus, output: Vec<u8> },
    /// The tool reported success. There is no `flaw` if it wrote nothing at all.
    #[error("a step's output is incomplete")]
    Incomplete { step: StepId, flaw: Option<Flaw> },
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
