//! The loop that moves each step from ready, through the cache or a tool, to done.

use std::collections::BinaryHeap;
use std::os::unix::process::ExitStatusExt;
use std::time::Instant;

use offlink_plan::{Step, StepId};
use rayon::prelude::*;
use rustix::process::{Pid, Signal};
use typed_index_collections::{TiSlice, TiVec};

use super::goals::{self, Goal, Made, Outcome};
use super::graph::{Ranked, StepGraph};
use super::progress::{Progress, Stage};
use super::slots::Slots;
use super::worker::Worker;
use crate::cache::{Claim, UsedEntries, Watch};
use crate::command::Invocation;
use crate::error::Error;
use crate::keys::StepKey;
use crate::memory;
use crate::process::{Capture, Finished, Running, patiently};
use crate::remote::{Launch, Remote, Status};
use crate::run::Run;
use crate::signals::{self, TICK};

/// What is known of one step.
#[derive(Default)]
struct State {
    /// `None` if no goal needs it.
    goal: Option<usize>,
    key: Option<StepKey>,
    is_hit: bool,
    /// Whether it reads a hit, or something that was made from one.
    follows_hit: bool,
    messages: Vec<u8>,
    watch: Watch,
}

/// A step that this link has taken on, and its process once that has started.
struct Active<Process> {
    step: StepId,
    process: Option<Process>,
    since: Instant,
    /// The job slots that it uses.
    threads: usize,
    claim: Option<Claim>,
    /// Whether it has run beside another of our tools, which may be to blame if it fails.
    had_company: bool,
}

impl<Process> Active<Process> {
    fn new(step: StepId, threads: usize, claim: Option<Claim>) -> Self {
        Self { step, process: None, since: Instant::now(), threads, claim, had_company: false }
    }
}

/// A step whose tool has ended. Its claim lasts until the result is stored.
struct Ended {
    step: StepId,
    finished: Finished,
    since: Instant,
    _claim: Option<Claim>,
}

/// What comes of trying to take a step on.
enum Claimed {
    /// This link runs it. A step without a key has no claim.
    Ours(Option<Claim>),
    /// Another link is running it, or has.
    Theirs,
}

struct Dispatcher<'link> {
    worker: Worker<'link>,
    remote: Option<Remote<'link>>,
    steps: &'link TiSlice<StepId, Step>,
    goals: &'link [Goal],
    /// For each goal, what has ended it.
    failures: Vec<Option<Error>>,
    states: TiVec<StepId, State>,
    stages: TiVec<StepId, Stage>,
    graph: StepGraph,
    slots: Slots,
    progress: Progress,
    /// Steps whose inputs have just become available.
    ready: Vec<StepId>,
    /// Steps that are not in the cache.
    runnable: BinaryHeap<Ranked>,
    /// The same for the launcher.
    launchable: BinaryHeap<Ranked>,
    /// Steps that another link is doing.
    elsewhere: Vec<StepId>,
    /// Oldest first.
    local: Vec<Active<Running>>,
    /// The steps that the launcher has, which take neither slots nor memory here.
    launched: Vec<Active<Launch>>,
}

pub(super) fn run(run: &Run, goals: &[Goal]) -> Result<(Vec<Outcome>, Vec<u8>), Error> {
    let steps = run.steps.steps.as_slice();
    let graph = StepGraph::new(steps);
    let ready = graph.roots();
    let owners = goals::of_steps(run.steps, goals);
    let stage = |goal: &Option<usize>| if goal.is_some() { Stage::Queued } else { Stage::Done };
    let mut dispatcher = Dispatcher {
        worker: Worker::new(run),
        remote: Remote::new(run)?,
        steps,
        goals,
        failures: goals.iter().map(|_| None).collect(),
        stages: owners.iter().map(stage).collect(),
        states: owners.into_iter().map(|goal| State { goal, ..State::default() }).collect(),
        graph,
        slots: Slots::new(run.jobs),
        progress: Progress::new(run.show_progress),
        ready,
        runnable: BinaryHeap::new(),
        launchable: BinaryHeap::new(),
        elsewhere: Vec::new(),
        local: Vec::new(),
        launched: Vec::new(),
    };
    if let Err(error) = dispatcher.run_all() {
        signals::stop_tools();
        return Err(error);
    }
    let warnings = dispatcher.remote.as_ref().map_or_default(Remote::warnings);
    let mut outcomes = Vec::new();
    for goal in 0..goals.len() {
        outcomes.push(dispatcher.take_outcome(goal)?);
    }
    Ok((outcomes, warnings))
}

impl Dispatcher<'_> {
    fn run_all(&mut self) -> Result<(), Error> {
        let mut last_tick = Instant::now();
        loop {
            self.look_up_ready()?;
            self.take_on_what_fits()?;
            self.start_new()?;
            self.slots.hold(self.used_slots());
            if self.is_idle() {
                return Ok(());
            }
            if self.ready.is_empty() {
                signals::pause();
            }
            if signals::interrupted() {
                return Err(Error::Interrupted);
            }
            let mut ended = self.poll_local()?;
            ended.extend(self.poll_launched()?);
            self.conclude(ended)?;
            if last_tick.elapsed() >= TICK {
                self.tick()?;
                last_tick = Instant::now();
            }
        }
    }

    /// The goal of a step, unless there is none or it has failed.
    fn live_goal(&self, id: StepId) -> Option<&Goal> {
        let goal = self.states[id].goal?;
        if self.failures[goal].is_some() { None } else { Some(&self.goals[goal]) }
    }

    /// Serves ready steps from the cache, and those that this makes ready, and queues the rest.
    fn look_up_ready(&mut self) -> Result<(), Error> {
        while !self.ready.is_empty() {
            let _span = tracing::info_span!("look up").entered();
            let mut ready = Vec::new();
            for id in std::mem::take(&mut self.ready) {
                if let Some(goal) = self.live_goal(id) {
                    ready.push((id, goal.takes_hits));
                }
            }
            let (worker, steps) = (&self.worker, self.steps);
            let look_up = |(id, takes_hits): (StepId, bool)| {
                let step = &steps[id];
                let key = worker.keys.as_ref().and_then(|keys| keys.of_step(step, &worker.files));
                let hit =
                    if takes_hits { worker.take_from_cache(step, key.as_ref()) } else { None };
                (id, key, hit)
            };
            let results: Vec<_> = ready.into_par_iter().map(look_up).collect();
            for (id, key, hit) in results {
                self.states[id].key = key;
                match hit {
                    Some(messages) => self.finish_hit(id, messages)?,
                    None => self.queue(id),
                }
            }
        }
        Ok(())
    }

    fn queue(&mut self, id: StepId) {
        if self.live_goal(id).is_none() {
            return;
        }
        let rank = self.graph.rank(id);
        if self.remote.as_ref().is_some_and(|remote| remote.takes(&self.steps[id])) {
            self.launchable.push(rank);
        } else {
            self.runnable.push(rank);
        }
    }

    fn is_idle(&self) -> bool {
        let waiting =
            self.ready.len() + self.runnable.len() + self.launchable.len() + self.elsewhere.len();
        waiting + self.local.len() + self.launched.len() == 0
    }

    fn take_on_what_fits(&mut self) -> Result<(), Error> {
        while self.remote.as_ref().is_some_and(|remote| self.launched.len() < remote.limit) {
            let Some(next) = self.launchable.pop() else { break };
            if let Claimed::Ours(claim) = self.claim(next.step())? {
                self.launched.push(Active::new(next.step(), 1, claim));
            }
        }
        while let Some(next) = self.runnable.peek() {
            let id = next.step();
            let step = &self.steps[id];
            let used = self.used_slots();
            let to_grow = |tool: &Active<Running>| {
                memory::estimate(&self.steps[tool.step])
                    .saturating_sub(tool.pid().map_or(0, memory::used_by))
            };
            let growth = || self.local.iter().map(to_grow).sum();
            if !self.slots.admit(step, self.local.len(), used, growth) {
                break;
            }
            self.runnable.pop();
            let Claimed::Ours(claim) = self.claim(id)? else { continue };
            let sharers = self.local.len() + self.runnable.len() + 1;
            let threads = self.slots.threads(step, used, sharers);
            self.local.push(Active::new(id, threads, claim));
        }
        if self.local.len() + self.launched.len() > 1 {
            for tool in &mut self.local {
                tool.had_company = true;
            }
        }
        Ok(())
    }

    fn claim(&mut self, id: StepId) -> Result<Claimed, Error> {
        let State { key: Some(key), watch, .. } = &mut self.states[id] else {
            return Ok(Claimed::Ours(None));
        };
        let Some(cache) = self.worker.run.cache else { return Ok(Claimed::Ours(None)) };
        let claim = cache.claim(&key.key, watch);
        // The other link may have finished at any moment up to here.
        if self.take_from_cache(id)? {
            return Ok(Claimed::Theirs);
        }
        if claim.is_none() {
            self.stages[id] = Stage::Elsewhere;
            self.elsewhere.push(id);
            return Ok(Claimed::Theirs);
        }
        // A step that is tried again has been counted.
        if self.stages[id] != Stage::Running
            && let Some(key) = &self.states[id].key
        {
            cache.count_miss(&key.key);
        }
        Ok(Claimed::Ours(claim))
    }

    /// Returns whether the step's result was there.
    fn take_from_cache(&mut self, id: StepId) -> Result<bool, Error> {
        if !self.live_goal(id).is_some_and(|goal| goal.takes_hits) {
            return Ok(false);
        }
        let key = self.states[id].key.as_ref();
        let Some(messages) = self.worker.take_from_cache(&self.steps[id], key) else {
            return Ok(false);
        };
        self.finish_hit(id, messages)?;
        Ok(true)
    }

    /// Writes the inputs of the steps that have been taken on, and starts their processes.
    fn start_new(&mut self) -> Result<(), Error> {
        let local = self.local.iter().filter(|tool| tool.process.is_none());
        let launched = self.launched.iter().filter(|tool| tool.process.is_none());
        let new: Vec<_> =
            local.map(|tool| tool.step).chain(launched.map(|tool| tool.step)).collect();
        if new.is_empty() {
            return Ok(());
        }
        let (worker, steps) = (&self.worker, self.steps);
        let prepared: Vec<_> = new.par_iter().map(|&id| worker.prepare(&steps[id])).collect();
        (self.worker.run.release_memory)();
        for (id, prepared) in new.into_iter().zip(prepared) {
            if self.live_goal(id).is_none() {
                continue;
            }
            self.stages[id] = Stage::Running;
            let started = match prepared {
                Ok(()) => self.start(id),
                Err(error) => Err(error),
            };
            match started {
                Ok(()) => {}
                Err(Error::NoProcess { .. }) if self.running() > 0 => self.put_back(id),
                Err(error) => self.fail(id, error)?,
            }
        }
        Ok(())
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
                    since: tool.since,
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
                    ended.push(Ended { step, finished, since, _claim: claim })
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
        let judge = |&Ended { step, ref finished, since, .. }: &Ended| {
            if !finished.status.success() {
                let output = worker.files.with_user_names(&steps[step], &finished.messages);
                return Err(Error::Step { step, status: finished.status, output });
            }
            worker.accept(step, states[step].key.as_ref(), &finished.messages, since.elapsed())
        };
        let verdicts: Vec<_> = ended.par_iter().map(judge).collect();
        for (tool, verdict) in ended.into_iter().zip(verdicts) {
            match verdict {
                Ok(()) => self.finish(tool.step, tool.finished.messages)?,
                Err(error) => self.fail(tool.step, error)?,
            }
        }
        Ok(())
    }

    fn tick(&mut self) -> Result<(), Error> {
        let local = self.local.iter_mut().map(|tool| &mut tool.claim);
        let launched = self.launched.iter_mut().map(|tool| &mut tool.claim);
        for claim in local.chain(launched).flatten() {
            claim.keep_alive();
        }
        for id in std::mem::take(&mut self.elsewhere) {
            if !self.take_from_cache(id)? {
                self.queue(id);
            }
        }
        if let [_, .., newest] = &self.local[..]
            && let Some(pid) = newest.pid()
            && self.slots.is_memory_short()
        {
            signals::send_to_tree(pid, Signal::KILL);
        }
        self.progress.show(self.steps, &self.stages);
        Ok(())
    }

    fn finish_hit(&mut self, id: StepId, messages: Vec<u8>) -> Result<(), Error> {
        self.states[id].is_hit = true;
        self.finish(id, messages)
    }

    fn finish(&mut self, id: StepId, messages: Vec<u8>) -> Result<(), Error> {
        let step = &self.steps[id];
        let messages = self.worker.files.with_user_names(step, &messages);
        self.states[id].messages = messages;
        self.stages[id] = Stage::Done;
        if self.states[id].is_hit || self.states[id].follows_hit {
            for &next in self.graph.dependents(id) {
                self.states[next].follows_hit = true;
            }
        }
        self.ready.extend(self.graph.finish(id));
        Ok(())
    }

    /// Ends the goal of a step, or returns the error if it has to end the whole run.
    fn fail(&mut self, id: StepId, error: Error) -> Result<(), Error> {
        let Some(&Goal { is_tentative, .. }) = self.live_goal(id) else { return Ok(()) };
        let is_tool_failure = matches!(error, Error::Step { .. } | Error::Incomplete { .. });
        let has_way_around = is_tentative || (is_tool_failure && self.states[id].follows_hit);
        let goal = match self.states[id].goal {
            Some(goal) if has_way_around && !signals::interrupted() => goal,
            _ => return Err(error),
        };
        self.failures[goal] = Some(error);
        self.cancel(goal);
        Ok(())
    }

    /// Takes the steps of `goal` out of the queues, and stops those that have a process.
    fn cancel(&mut self, goal: usize) {
        let is_other = |step: StepId| self.states[step].goal != Some(goal);
        self.runnable.retain(|ranked| is_other(ranked.step()));
        self.launchable.retain(|ranked| is_other(ranked.step()));
        self.elsewhere.retain(|&step| is_other(step));
        self.local.retain(|tool| is_other(tool.step) || tool.process.is_some());
        self.launched.retain(|tool| is_other(tool.step) || tool.process.is_some());
        for pid in self.local.iter().filter(|tool| !is_other(tool.step)).filter_map(Active::pid) {
            signals::send_to_tree(pid, Signal::KILL);
        }
        for tool in self.launched.iter_mut().filter(|tool| !is_other(tool.step)) {
            if let Some(launch) = &mut tool.process {
                launch.cancel();
            }
        }
    }

    fn take_outcome(&mut self, goal: usize) -> Result<Outcome, Error> {
        let states = || self.states.iter().filter(|state| state.goal == Some(goal));
        let entries = UsedEntries {
            names: states().filter_map(|state| Some(state.key.as_ref()?.key.digest())).collect(),
            has_hits: states().any(|state| state.is_hit),
        };
        let result = match self.failures[goal].take() {
            Some(error) => Err(error),
            None => Ok(Made {
                files: self.worker.files.take_outputs(&self.goals[goal].files)?,
                warnings: states().flat_map(|state| &state.messages).copied().collect(),
            }),
        };
        Ok(Outcome { result, entries })
    }

    fn used_slots(&self) -> usize {
        self.local.iter().map(|tool| tool.threads).sum()
    }

    /// The number of steps that have a process.
    fn running(&self) -> usize {
        self.local.iter().filter(|tool| tool.process.is_some()).count()
            + self.launched.iter().filter(|tool| tool.process.is_some()).count()
    }
}

impl Active<Running> {
    fn pid(&self) -> Option<Pid> {
        self.process.as_ref().map(Running::pid)
    }
}

/// How a tool has failed for lack of what offlink's other tools and threads have taken.
enum Shortage {
    /// By the kernel or by offlink, when memory ran out.
    Killed,
    /// It was refused a thread, a process or memory.
    Refused,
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

/// Only a link that has no other process waits for the system to allow one.
fn start_process<Process>(
    is_alone: bool,
    mut start: impl FnMut() -> Result<Process, Error>,
) -> Result<Process, Error> {
    if is_alone { patiently(start) } else { start() }
}
