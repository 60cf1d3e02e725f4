//! Runs steps in parallel, each once its inputs are there, the longest first.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::io::Write;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc;

use offlink_plan::{Step, Steps, Tool};
use rayon::prelude::*;

use crate::{Capture, Error, Invocation, WorkFolder, signals};

/// How much may run at once.
#[derive(Clone, Debug)]
pub struct Limits {
    /// The number of processes.
    pub jobs: NonZeroUsize,
}

/// A plan's steps with all that is needed to run them.
pub struct Run<'link> {
    /// What to run.
    pub steps: &'link Steps,
    /// Where each tool is.
    pub tools: &'link HashMap<Tool, PathBuf>,
    /// Where the work files go.
    pub folder: &'link WorkFolder,
    /// How much may run at once.
    pub limits: &'link Limits,
    /// Whether each command is printed as it starts.
    pub verbose: bool,
}

impl Run<'_> {
    /// Runs every step, and returns the tools' warnings in the order of the steps.
    /// The first failure stops all others.
    pub fn all(&self) -> Result<Vec<u8>, Error> {
        let span = tracing::info_span!("device link").entered();
        let steps = &self.steps.steps;
        self.write_given_files()?;
        let mut queue = Queue::new(self.steps);
        let threads = self.limits.jobs.get().min(steps.len()).max(1);
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build();
        let pool = pool.map_err(|error| {
            Error::io("cannot start threads for", "the device link")(std::io::Error::other(error))
        })?;
        let (sender, events) = mpsc::channel();
        let (cancelled, mut warnings) = (AtomicBool::new(false), vec![Vec::new(); steps.len()]);
        pool.in_place_scope(|scope| {
            let mut running = 0;
            loop {
                while running < threads
                    && let Some(step) = queue.pop()
                {
                    let (sender, cancelled) = (sender.clone(), &cancelled);
                    scope.spawn(move |_| drop(sender.send((step, self.run_step(step, cancelled)))));
                    running += 1;
                }
                if running == 0 {
                    return Ok(());
                }
                let (step, result) = events.recv().expect("this thread holds a sender");
                running -= 1;
                warnings[step] = result.inspect_err(|_| {
                    cancelled.store(true, Ordering::SeqCst);
                    signals::stop_tools();
                })?;
                queue.finish(step);
            }
        })?;
        drop(span);
        Ok(warnings.concat())
    }

    fn write_given_files(&self) -> Result<(), Error> {
        self.folder.path()?;
        let given = self
            .steps
            .files
            .par_iter()
            .filter_map(|file| Some((&file.name, file.contents.as_ref()?)));
        let written: Vec<_> = given
            .map(|(name, bytes)| self.folder.write(name, |file| file.write_all(bytes)))
            .collect();
        written.into_iter().try_for_each(|result| result.map(drop))
    }

    fn run_step(&self, index: usize, cancelled: &AtomicBool) -> Result<Vec<u8>, Error> {
        let step = &self.steps.steps[index];

        let command =
            Invocation::of_step(step, self.steps, &self.tools[&step.tool], self.folder.path()?);
        if self.verbose {
            std::io::stderr().write_all(&[&command.shell_line(), &b"\n"[..]].concat()).ok();
        }
        let running = command.start(Capture::Together, self.folder, cancelled)?;
        let _span = tracing::info_span!(
            "process",
            tool = step.tool.name(),
            target = step.label,
            pid = running.child.id()
        )
        .entered();
        let finished = running.finish(&command, self.folder)?;
        let output = self.with_user_names(step, &finished.messages);
        match finished.status.success() {
            true => Ok(output),
            false => Err(Error::Step { step: index, status: finished.status, output }),
        }
    }

    /// `messages` with the name of each work file replaced by where its contents came from.
    fn with_user_names(&self, step: &Step, messages: &[u8]) -> Vec<u8> {
        let files = step.inputs().chain([step.output]).map(|id| &self.steps.files[id]);
        let origins: HashMap<_, _> =
            files.map(|file| (file.name.as_bytes(), file.origin.as_bytes())).collect();
        let in_name = |c: &u8| c.is_ascii_alphanumeric() || b"_.+-".contains(c);
        let words = messages.chunk_by(|a, b| in_name(a) == in_name(b));
        words.flat_map(|word| origins.get(word).copied().unwrap_or(word)).copied().collect()
    }
}

/// The steps whose inputs are there, ordered by the work that still depends on each.
struct Queue {
    ready: BinaryHeap<(u64, Reverse<usize>)>,
    priorities: Vec<u64>,
    dependents: Vec<Vec<usize>>,
    missing_inputs: Vec<usize>,
}

impl Queue {
    fn new(Steps { steps, .. }: &Steps) -> Self {
        let producers: HashMap<_, _> =
            steps.iter().enumerate().map(|(index, step)| (step.output, index)).collect();
        let (mut dependents, mut missing_inputs) =
            (vec![Vec::new(); steps.len()], vec![0; steps.len()]);
        for (index, step) in steps.iter().enumerate() {
            for &producer in step.inputs().filter_map(|file| producers.get(&file)) {
                dependents[producer].push(index);
                missing_inputs[index] += 1;
            }
        }
        let mut priorities = vec![0; steps.len()];
        for index in (0..steps.len()).rev() {
            priorities[index] = steps[index].weight
                + dependents[index].iter().map(|&next| priorities[next]).max().unwrap_or(0);
        }
        let ready = (0..steps.len()).filter(|&index| missing_inputs[index] == 0);
        Self {
            ready: ready.map(|index| (priorities[index], Reverse(index))).collect(),
            priorities,
            dependents,
            missing_inputs,
        }
    }

    fn pop(&mut self) -> Option<usize> {
        self.ready.pop().map(|(_, Reverse(index))| index)
    }

    fn finish(&mut self, step: usize) {
        for &next in &self.dependents[step] {
            self.missing_inputs[next] -= 1;
            self.ready.extend(
                (self.missing_inputs[next] == 0).then_some((self.priorities[next], Reverse(next))),
            );
        }
    }
}
