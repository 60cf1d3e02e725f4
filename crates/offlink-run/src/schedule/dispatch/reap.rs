//! Finds the tools that have ended, and judges them. One that was short of resources runs again.

use std::os::unix::process::ExitStatusExt;
use std::time::Duration;

use offlink_plan::StepId;
use rayon::prelude::*;
use rustix::process::Signal;

use super::{Active, Dispatcher};
use crate::cache::Claim;
use crate::error::Error;
use crate::process::{Finished, Running};
use crate::remote::Status;

/// A step whose tool has ended. Its claim lasts until the result is stored.
struct Ended {
    step: StepId,
    finished: Finished,
    duration: Duration,
    _claim: Option<Claim>,
}

/// How a tool has failed for lack of what offlink's other tools and threads have taken.
enum Shortage {
    /// By the kernel or by offlink, when memory ran out.
    Killed,
    /// It was refused a thread, a process or memory.
    Refused,
}

impl Dispatcher<'_> {
    pub(super) fn reap(&mut self) -> Result<(), Error> {
        let mut ended = self.poll_local()?;
        ended.extend(self.poll_launched()?);
        self.conclude(ended)
    }

    fn poll_local(&mut self) -> Result<Vec<Ended>, Error> {
        let mut ended = Vec::new();
        let mut position = 0;
        while let Some(tool) = self.local.get_mut(position) {
            let Some(running) = &mut tool.process else { break };
            let Some(finished) = running.poll(self.worker.run.directory)? else {
                position += 1;
                continue;
            };
            let tool = self.local.remove(position);
            if self.live_goal(tool.step).is_none() {
                continue;
            }
            if let Some(shortage) = relieve_shortage(&tool, &finished) {
                self.run_fewer(&tool, shortage);
                self.queue(tool.step);
            } else {
                ended.push(Ended {
                    step: tool.step,
                    finished,
                    duration: tool.since.elapsed(),
                    _claim: tool.claim,
                });
            }
        }
        Ok(ended)
    }

    /// Lowers the number of tools at once, after `tool` has failed for a `shortage`.
    fn run_fewer(&mut self, tool: &Active<Running>, shortage: Shortage) {
        let lacked = match shortage {
            Shortage::Killed => {
                let lower_limit = self.slots.limit.saturating_sub(1).max(1);
                self.slots.limit = self.local.len().clamp(1, lower_limit);
                "memory"
            }
            Shortage::Refused => {
                let used = self.used_slots() + tool.threads;
                self.slots.limit = (self.slots.limit.min(used) / 2).max(1);
                "threads or memory"
            }
        };
        let step = &self.steps[tool.step];
        tracing::info!(
            "{}: {} was stopped for lack of {lacked}; going on with {} at once",
            step.label,
            step.tool.name(),
            self.slots.limit
        );
    }

    fn poll_launched(&mut self) -> Result<Vec<Ended>, Error> {
        let mut ended = Vec::new();
        let mut position = 0;
        while let Some(remote) = &mut self.remote
            && let Some(Active { step, process: Some(launch), .. }) =
                self.launched.get_mut(position)
        {
            let step = *step;
            let status = remote.poll(&self.steps[step], launch, &self.worker.files);
            if let Ok(Status::Pending) = status {
                position += 1;
                continue;
            }
            let Active { since, claim, .. } = self.launched.remove(position);
            match status {
                Ok(Status::Ran(finished)) => {
                    ended.push(Ended { step, finished, duration: since.elapsed(), _claim: claim })
                }
                Ok(_) => self.queue(step),
                Err(error) => self.fail(step, error)?,
            }
        }
        Ok(ended)
    }

    fn conclude(&mut self, mut ended: Vec<Ended>) -> Result<(), Error> {
        ended.retain(|tool| self.live_goal(tool.step).is_some());
        let (worker, states, steps) = (&self.worker, &self.states, self.steps);
        let judge = |&Ended { step, ref finished, duration, .. }: &Ended| {
            if !finished.status.success() {
                let output = worker.files.with_user_names(&steps[step], &finished.messages);
                return Err(Error::Step { step, status: finished.status, output });
            }
            worker.accept(step, states[step].key.as_ref(), &finished.messages, duration)
        };
        let verdicts: Vec<_> = ended.par_iter().map(judge).collect();
        for (tool, verdict) in ended.into_iter().zip(verdicts) {
            match verdict {
                Ok(kernels) => {
                    self.states[tool.step].ran = Some((tool.duration, kernels));
                    self.finish(tool.step, tool.finished.messages)?;
                }
                Err(error) => self.fail(tool.step, error)?,
            }
        }
        Ok(())
    }
}

/// The shortage that ended `tool`, if it may succeed beside fewer tools and threads. A refusal
/// also stops offlink's own threads.
fn relieve_shortage(tool: &Active<Running>, finished: &Finished) -> Option<Shortage> {
    if finished.status.signal() == Some(Signal::KILL.as_raw()) && tool.had_company {
        return Some(Shortage::Killed);
    }
    if !finished.was_refused_resources() {
        return None;
    }
    let freed_threads = offlink_threads::stop_workers();
    if freed_threads || tool.had_company || tool.threads > 1 {
        Some(Shortage::Refused)
    } else {
        None
    }
}
