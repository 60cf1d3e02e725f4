//! Why a step goes past the cache.

use offlink_plan::{Tool, Uncacheable};

/// Why a step has no cache key. The text follows "because of" in the log.
#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum Bypass {
    #[error(transparent)]
    Planned(Uncacheable),
    #[error("large inputs with little to compile")]
    LargeInputs,
    #[error("a file that cannot be read")]
    UnreadableInput,
    #[error("a library of the tool that cannot be read")]
    UnreadablePlugin,
    #[error("a script or launcher in place of {}", .0.name())]
    WrappedTool(Tool),
    #[error("an unreadable library of {}", .0.name())]
    UnreadableLibrary(Tool),
    /// It makes the tool write another file, or fail on purpose.
    #[error("the variable {0}")]
    Variable(&'static str),
}

impl Bypass {
    /// What the statistics count it under. An option's value may be private, and would make their
    /// list endless.
    pub fn category(&self) -> String {
        let mut text = self.to_string();
        if let Self::Planned(Uncacheable::UnknownOption(_)) = self
            && let Some(start_of_value) = text.find('=')
        {
            text.truncate(start_of_value);
        }
        text
    }
}
