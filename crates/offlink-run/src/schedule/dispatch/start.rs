//! Takes on the steps for which there is room, and starts their tools.

use std::time::Instant;

use offlink_plan::StepId;
use rayon::prelude::*;

use super::look_up::Claimed;
use super::{Active, Dispatcher};
use crate::command::Invocation;
use crate::error::Error;
use crate::memory;
use crate::process::{Capture, patiently};
use crate::schedule::progress::Stage;

impl Dispatcher<'_> {
    /// Takes steps on in waves, so that the longest start at once and do not wait for the inputs of
    /// hundreds of others. The first has a step for each thread, and the next ones double the number.
    pub(super) fn take_on_what_fits(&mut self) -> Result<(), Error> {
        let most_active = self.active() + self.active().max(offlink_threads::allowed());
        while self.active() < most_active
            && self.remote.as_ref().is_some_and(|remote| self.launched.len() < remote.limit)
        {
            let Some(next) = self.launchable.pop() else { break };
            if let Claimed::Ours(claim) = self.claim(next.step())? {
                self.launched.push(Active::new(next.step(), 1, claim));
            }
        }
        while self.active() < most_active
            && let Some(next) = self.runnable.peek()
        {
            let id = next.step();
            let step = &self.steps[id];
            let used = self.used_slots();
            let running = self.local.iter().map(|tool| (&self.steps[tool.step], tool.pid()));
            if !self.slots.admit(step, running, used) {
                break;
            }
            self.runnable.pop();
            let Claimed::Ours(claim) = self.claim(id)? else { continue };
            let sharers = self.local.len() + self.runnable.len() + 1;
            let threads = self.slots.threads(step, used, sharers);
            self.local.push(Active::new(id, threads, claim));
        }
        if self.active() > 1 {
            for tool in &mut self.local {
                tool.had_company = true;
            }
        }
        Ok(())
    }

    /// Writes the inputs of the steps that have been taken on, and starts their processes.
    /// Returns whether any has started.
    pub(super) fn start_new(&mut self) -> Result<bool, Error> {
        let local = self.local.iter().filter(|tool| tool.process.is_none());
        let launched = self.launched.iter().filter(|tool| tool.process.is_none());
        let new: Vec<_> =
            local.map(|tool| tool.step).chain(launched.map(|tool| tool.step)).collect();
        if new.is_empty() {
            return Ok(false);
        }
        let (worker, steps) = (&self.worker, self.steps);
        let prepared: Vec<_> = new.par_iter().map(|&id| worker.prepare(&steps[id])).collect();
        (self.worker.run.release_memory)();
        let mut started = Vec::new();
        for (id, prepared) in new.into_iter().zip(prepared) {
            if self.live_goal(id).is_none() {
                continue;
            }
            self.stages[id] = Stage::Running;
            match prepared.and_then(|()| self.start(id)) {
                Ok(()) => started.push(id),
                Err(Error::NoProcess { .. }) if self.running() > 0 => self.put_back(id),
                Err(error) => self.fail(id, error)?,
            }
        }
        self.count_misses(&started);
        Ok(!started.is_empty())
    }

    fn start(&mut self, id: StepId) -> Result<(), Error> {
        let run = self.worker.run;
        let step = &self.steps[id];
        let is_alone = self.running() == 0;
        if let Some(remote) = &mut self.remote
            && let Some(tool) = self.launched.iter_mut().find(|tool| tool.step == id)
        {
            let launch = || remote.launch(step, &self.worker.files);
            tool.process = Some(start_process(is_alone, launch)?);
            tool.since = Instant::now();
        } else if let Some(position) = self.local.iter().position(|tool| tool.step == id) {
            let tool = &mut self.local[position];
            let program = &run.tools[&step.tool];
            let mut command = Invocation::of_step(step, run.steps, program, run.directory.path()?);
            command.limit_threads(step.tool, tool.threads);
            run.announce(&command);
            let running = start_process(is_alone, || {
                command.start_step(step, Capture::Together, run.directory)
            })?;
            let is_oldest = position == 0;
            if !is_oldest {
                memory::offer_up(running.pid());
            }
            tool.process = Some(running);
            tool.since = Instant::now();
        }
        Ok(())
    }

    /// Has a step for which there was no process wait until one of ours has ended.
    fn put_back(&mut self, id: StepId) {
        self.local.retain(|tool| tool.step != id);
        self.launched.retain(|tool| tool.step != id);
        let running = self.running();
        self.slots.limit = self.slots.limit.min(running);
        if let Some(remote) = &mut self.remote {
            remote.limit = remote.limit.min(running);
        }
        tracing::info!(
            "{}: no process to spare; going on with {running} at once",
            self.steps[id].name()
        );
        self.queue(id);
    }

    /// The number of steps that have been taken on.
    pub(super) fn active(&self) -> usize {
        self.local.len() + self.launched.len()
    }

    /// The number of steps that have a process.
    fn running(&self) -> usize {
        self.local.iter().filter(|tool| tool.process.is_some()).count()
            + self.launched.iter().filter(|tool| tool.process.is_some()).count()
    }
}

/// Only a link that has no other process waits for the system to allow one.
fn start_process<Process>(
    is_alone: bool,
    mut start: impl FnMut() -> Result<Process, Error>,
) -> Result<Process, Error> {
    if is_alone { patiently(start) } else { start() }
}
