//! Runs a plan's steps: from the cache where it can, and otherwise in parallel, the longest first.
//!
//! One thread decides what starts, and does all waiting for slots, memory and other links. A thread
//! of the pool only runs one tool and stores its result.

mod dispatch;
mod order;
mod progress;
mod slots;

use std::collections::HashMap;
use std::io::Write;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::sync::atomic::AtomicBool;
use std::time::Instant;

use offlink_plan::{FileId, Steps, Tool};
use rustix::process::Pid;

pub use self::slots::join_jobserver;
use crate::cache::{Cache, Entry, Key};
use crate::keys::{Keys, StepKey};
use crate::work_files::{Output, WorkFiles};
use crate::{Capture, Error, Invocation, WorkFolder};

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
    /// Whether each command is printed as it starts.
    pub verbose: bool,
    /// Whether progress may be shown.
    pub show_progress: bool,
    /// Called before each tool starts and while files are written, when the caller can give back memory.
    pub release_memory: fn(),
}

impl Run<'_> {
    /// One key for the result of all steps of `job`; `None` if any cannot be cached.
    pub fn key_of_job(&self, job: usize) -> Option<Key> {
        Keys::new(self.cache?, self.steps, self.tools)
            .of_job(job, &WorkFiles::new(self.steps, self.folder))
    }

    /// Runs every step. Returns the files `wanted`, and the tools' warnings in the order of the steps.
    /// The first failure stops all others.
    pub fn all(&self, wanted: &[FileId]) -> Result<(Vec<Output>, Vec<u8>), Error> {
        let _span = tracing::info_span!("device link").entered();
        let worker = Worker {
            run: self,
            files: WorkFiles::new(self.steps, self.folder),
            keys: self.cache.map(|cache| Keys::new(cache, self.steps, self.tools)),
            cancelled: AtomicBool::new(false),
        };
        let messages = dispatch::run(&worker)?;
        let named = self
            .steps
            .steps
            .iter()
            .zip(messages)
            .map(|(step, text)| worker.files.with_user_names(step, &text));
        let warnings = named.collect::<Vec<_>>().concat();
        Ok((worker.files.into_outputs(wanted)?, warnings))
    }
}

/// What the threads of the pool share.
struct Worker<'link> {
    run: &'link Run<'link>,
    files: WorkFiles<'link>,
    keys: Option<Keys<'link>>,
    cancelled: AtomicBool,
}

impl Worker<'_> {
    /// Runs the tool of one step, stores its result, and returns how it ended and what it said.
    fn run_tool(
        &self,
        index: usize,
        key: Option<&StepKey>,
        threads: usize,
        started: impl Fn(Pid),
    ) -> Result<(ExitStatus, Vec<u8>), Error> {
        let Run { steps, tools, folder, .. } = self.run;
        let step = &steps.steps[index];
        self.files.provide(step, self.run.release_memory)?;
        let mut command = Invocation::of_step(step, steps, &tools[&step.tool], folder.path()?);
        if step.tool == Tool::Lld {
            // lld's output does not depend on this, and a later one of the user's wins.
            command.args.insert(0, format!("--threads={threads}").into());
        }
        if self.run.verbose {
            std::io::stderr().write_all(&[&command.shell_line(), &b"\n"[..]].concat()).ok();
        }
        // What an earlier attempt left must not pass for this one's result.
        let output = self.files.path(step.output)?;
        std::fs::remove_file(&output).ok();
        (self.run.release_memory)();

        let start = Instant::now();
        let running = command.start(Capture::Together, folder, &self.cancelled)?;
        started(Pid::from_child(&running.child));
        let span = tracing::info_span!(
            "process",
            tool = step.tool.name(),
            target = step.label,
            pid = running.child.id()
        );
        let finished = span.in_scope(|| running.finish(&command, folder))?;
        drop(span);

        let duration = start.elapsed();
        if let Some((keys, key)) = self.keys.as_ref().zip(key).filter(|_| finished.status.success())
            && keys.may_store(step, key, &self.files, &finished.messages)
            && let Some(bytes) = std::fs::read(&output).ok().filter(|bytes| !bytes.is_empty())
        {
            let entry = Entry::new(bytes, finished.messages.clone(), duration);
            keys.cache.put(&key.key, &entry);
            self.files.set(step.output, entry, true);
        }
        Ok((finished.status, finished.messages))
    }
}
