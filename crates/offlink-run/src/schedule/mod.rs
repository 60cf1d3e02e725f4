//! Runs a plan's steps: from the cache where it can, and otherwise in parallel, the longest first.
//!
//! The main thread starts every tool and waits for all of them at once, so a tool costs one process
//! and no thread. Only the writing, hashing and storing of files is shared out.

mod dispatch;
mod goals;
mod graph;
mod progress;
mod slots;
mod times;
mod worker;

use offlink_plan::JobId;

pub use self::goals::{Cause, Goal, Made, Outcome, StepRun};
pub use self::slots::join_jobserver;
use crate::cache::Key;
use crate::error::Error;
use crate::keys::Keys;
use crate::run::Run;
use crate::work_files::WorkFiles;

impl Run<'_> {
    /// One key for the result of all steps of `job`; `None` if any cannot be cached.
    pub fn key_of_job(&self, job: JobId) -> Option<Key> {
        Keys::new(self.cache?, self.steps, self.tools)
            .of_job(job, &WorkFiles::new(self.steps, self.directory))
    }

    /// Runs the steps that `goals` need. Returns what came of each, and warnings about the launcher.
    ///
    /// A failure that the caller has a way around stops only its own goal: see [`Outcome::result`].
    /// Any other stops all tools, and is the error.
    pub fn reach(&self, goals: &[Goal]) -> Result<(Vec<Outcome>, Vec<u8>), Error> {
        let _span = tracing::info_span!("device link").entered();
        dispatch::run(self, goals.as_ref())
    }
}
