//! Runs a plan's steps: from the cache where it can, and otherwise in parallel, the longest first.
//!
//! The main thread starts every tool and waits for all of them at once, so a tool costs one process
//! and no thread. Only the writing, hashing and storing of files is shared out.

mod dispatch;
mod goals;
mod order;
mod progress;
mod slots;
mod worker;

use std::collections::HashMap;
use std::io::Write;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use offlink_plan::{Steps, Tool};

pub use self::goals::{Goal, Made, Outcome};
pub use self::slots::join_jobserver;
pub(crate) use self::slots::memory_estimate;
use crate::cache::{Cache, Key};
use crate::keys::Keys;
use crate::work_files::WorkFiles;
use crate::{Error, Invocation, Launcher, WorkFolder};

/// Why what a tool has written is not a whole file of its format.
pub type Flaw = Box<dyn std::error::Error + Send + Sync>;

/// A plan's steps with all that is needed to run them.
pub struct Run<'link> {
    /// What to run.
    pub steps: &'link Steps,
    /// Where each tool is.
    pub tools: &'link HashMap<Tool, PathBuf>,
    /// Where the work files go.
    pub folder: &'link WorkFolder,
    /// The cache, unless it is off.
    pub cache: Option<&'link Cache>,
    /// The most tools at once. `None` leaves it to the jobserver or the number of cores.
    pub jobs: Option<NonZeroUsize>,
    /// What starts long steps on other machines.
    pub launcher: Option<&'link Launcher>,
    /// Whether each command is printed as it starts.
    pub verbose: bool,
    /// Whether progress may be shown.
    pub show_progress: bool,
    /// Called before each tool starts and while files are written, when the caller can give back memory.
    pub release_memory: fn(),
    /// Judges each output before it is stored or used. Entries have a checksum, so hits need no second look.
    pub check_output: fn(Tool, &[u8]) -> Result<(), Flaw>,
}

impl Run<'_> {
    /// One key for the result of all steps of `job`; `None` if any cannot be cached.
    pub fn key_of_job(&self, job: usize) -> Option<Key> {
        Keys::new(self.cache?, self.steps, self.tools)
            .of_job(job, &WorkFiles::new(self.steps, self.folder))
    }

    pub(crate) fn announce(&self, command: &Invocation) {
        if self.verbose {
            std::io::stderr().write_all(&[&command.shell_line(), &b"\n"[..]].concat()).ok();
        }
    }

    /// Runs the steps that `goals` need. Returns what came of each, and warnings about the launcher.
    ///
    /// A failure that the caller has a way around stops only its own goal: see [`Outcome::result`].
    /// Any other stops all tools, and is the error.
    pub fn reach(&self, goals: &[Goal]) -> Result<(Vec<Outcome>, Vec<u8>), Error> {
        let _span = tracing::info_span!("device link").entered();
        dispatch::run(self, goals)
    }
}
