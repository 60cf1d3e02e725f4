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

use offlink_plan::{FileId, Step, Steps, Tool};
use rustix::process::Pid;

pub use self::slots::join_jobserver;
pub(crate) use self::slots::memory_estimate;
use crate::cache::{Cache, Entry, Key};
use crate::keys::{Keys, StepKey};
use crate::remote::{Remote, Returned};
use crate::work_files::{Output, WorkFiles};
use crate::{Capture, Error, Invocation, Launcher, WorkFolder};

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

    /// Runs every step. Returns the files `wanted`, and the tools' warnings in the order of the steps.
    /// The first failure stops all others.
    pub fn all(&self, wanted: &[FileId]) -> Result<(Vec<Output>, Vec<u8>), Error> {
        let _span = tracing::info_span!("device link").entered();
        let worker = Worker {
            run: self,
            files: WorkFiles::new(self.steps, self.folder),
            keys: self.cache.map(|cache| Keys::new(cache, self.steps, self.tools)),
            remote: Remote::new(self)?,
            cancelled: AtomicBool::new(false),
        };
        let messages = dispatch::run(&worker)?;
        let named = self
            .steps
            .steps
            .iter()
            .zip(messages)
            .map(|(step, text)| worker.files.with_user_names(step, &text));
        let warnings =
            named.chain(worker.remote.as_ref().map(Remote::warnings)).collect::<Vec<_>>().concat();
        Ok((worker.files.into_outputs(wanted)?, warnings))
    }
}

/// What the threads of the pool share.
struct Worker<'link> {
    run: &'link Run<'link>,
    files: WorkFiles<'link>,
    keys: Option<Keys<'link>>,
    remote: Option<Remote<'link>>,
    cancelled: AtomicBool,
}

impl Worker<'_> {
    /// The launcher, if `step` is for it.
    fn remote_for(&self, step: &Step) -> Option<&Remote<'_>> {
        self.remote.as_ref().filter(|remote| remote.takes(step))
    }

    /// Runs the tool of one step, stores its result, and returns how it ended and what it said.
    fn run_tool(
        &self,
        index: usize,
        key: Option<&StepKey>,
        threads: usize,
        started: impl Fn(Pid),
    ) -> Result<(ExitStatus, Vec<u8>), Error> {
        let step = &self.run.steps.steps[index];
        self.files.provide(step, self.run.release_memory)?;
        // What an earlier attempt left must not pass for this one's result.
        let path = self.files.path(step.output)?;
        std::fs::remove_file(&path).ok();
        (self.run.release_memory)();

        let start = Instant::now();
        let (status, messages) = match self.remote_for(step) {
            Some(remote) => {
                let Returned { status, messages, output } =
                    remote.run(step, &self.files, &self.cancelled)?;
                self.run.folder.write(&path, |file| file.write_all(&output))?;
                (status, messages)
            }
            None => self.run_here(step, threads, started)?,
        };
        let duration = start.elapsed();
        if let Some((keys, key)) = self.keys.as_ref().zip(key).filter(|_| status.success())
            && keys.may_store(step, key, &self.files, &messages)
            && let Some(bytes) = std::fs::read(&path).ok().filter(|bytes| !bytes.is_empty())
        {
            let entry = Entry::new(bytes, messages.clone(), duration);
            keys.cache.put(&key.key, &entry);
            self.files.set(step.output, entry, true);
        }
        Ok((status, messages))
    }

    fn run_here(
        &self,
        step: &Step,
        threads: usize,
        started: impl Fn(Pid),
    ) -> Result<(ExitStatus, Vec<u8>), Error> {
        let Run { steps, tools, folder, .. } = self.run;
        let mut command = Invocation::of_step(step, steps, &tools[&step.tool], folder.path()?);
        command.limit_threads(step.tool, threads);
        self.run.announce(&command);
        let running = command.start(Capture::Together, folder, &self.cancelled)?;
        started(Pid::from_child(&running.child));
        let finished = running.finish_step(step, &command, folder)?;
        Ok((finished.status, finished.messages))
    }
}
