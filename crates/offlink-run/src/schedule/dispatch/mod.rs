//! The loop that moves each step from ready, through the cache or a tool, to done.

mod look_up;
mod reap;
mod start;

use std::collections::BinaryHeap;
use std::time::{Duration, Instant};

use offlink_plan::{Step, StepId};
use offlink_threads::limits::make_room_for_tools;
use rustix::process::{Pid, Signal};
use typed_index_collections::{TiSlice, TiVec};

use super::goals::{self, Cause, Goal, GoalId, Made, Outcome, StepRun};
use super::graph::{Ranked, StepGraph};
use super::progress::{Progress, Stage};
use super::slots::Slots;
use super::times::Times;
use super::worker::Worker;
use crate::cache::{Claim, UsedEntries, Watch};
use crate::error::Error;
use crate::keys::StepKey;
use crate::process::Running;
use crate::remote::{Launch, Remote};
use crate::run::{KernelCode, Run};
use crate::signals::{self, TICK};

/// What is known of one step.
#[derive(Default)]
struct State {
    /// `None` if no goal needs it.
    goal: Option<GoalId>,
    key: Option<StepKey>,
    is_hit: bool,
    cause: Option<Cause>,
    /// How long its tool took, and what that compiled.
    ran: Option<(Duration, Vec<KernelCode>)>,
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

impl Active<Running> {
    fn pid(&self) -> Option<Pid> {
        self.process.as_ref().map(Running::pid)
    }
}

struct Dispatcher<'link> {
    worker: Worker<'link>,
    remote: Option<Remote<'link>>,
    steps: &'link TiSlice<StepId, Step>,
    goals: &'link TiSlice<GoalId, Goal>,
    /// For each goal, what has ended it.
    failures: TiVec<GoalId, Option<Error>>,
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

pub(super) fn run(
    run: &Run,
    goals: &TiSlice<GoalId, Goal>,
) -> Result<(Vec<Outcome>, Vec<u8>), Error> {
    let steps = run.steps.steps.as_slice();
    let mut times = Times::recall(run.cache, run.steps);
    let graph = StepGraph::new(steps, &times.estimates());
    let ready = graph.roots();
    let owners = goals::of_steps(run.steps, goals);
    let stage = |goal: &Option<GoalId>| if goal.is_some() { Stage::Queued } else { Stage::Done };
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
    dispatcher.share_open_files();
    if let Err(error) = dispatcher.run_all() {
        signals::stop_tools();
        return Err(error);
    }
    let warnings = dispatcher.remote.as_ref().map_or_default(Remote::warnings);
    let mut outcomes = Vec::new();
    for goal in goals.keys() {
        outcomes.push(dispatcher.take_outcome(goal)?);
    }
    times.remember(outcomes.iter().flat_map(|outcome| &outcome.runs));
    Ok((outcomes, warnings))
}

impl Dispatcher<'_> {
    /// Keeps the tools here and the launcher's, in proportion, within the limit on open files.
    fn share_open_files(&mut self) {
        let launches = self.remote.as_mut().map(|remote| &mut remote.limit);
        let limits = Vec::from_iter(launches.into_iter().chain([&mut self.slots.limit]));
        let at_once = |limit: usize| limit.min(self.steps.len());
        let wanted = limits.iter().map(|limit| at_once(**limit)).sum();
        let room = make_room_for_tools(wanted);
        if room < wanted {
            for limit in limits {
                *limit = (at_once(*limit) * room / wanted).max(1);
            }
        }
    }

    fn run_all(&mut self) -> Result<(), Error> {
        let mut last_tick = Instant::now();
        loop {
            self.look_up_ready()?;
            self.take_on_what_fits()?;
            let has_started = self.start_new()?;
            self.slots.hold(self.used_slots());
            if self.is_idle() {
                return Ok(());
            }
            if self.ready.is_empty() && !has_started {
                signals::pause();
            }
            if signals::interrupted() {
                return Err(Error::Interrupted);
            }
            self.reap()?;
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
        waiting + self.active() == 0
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
            signals::send_to_trees(&[pid], Signal::KILL);
        }
        let local = self.local.iter().map(|tool| (tool.since, tool.step));
        let launched = self.launched.iter().map(|tool| (tool.since, tool.step));
        self.progress.show(&self.worker, &self.stages, local.chain(launched));
        Ok(())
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
    fn cancel(&mut self, goal: GoalId) {
        let is_other = |step: StepId| self.states[step].goal != Some(goal);
        self.runnable.retain(|ranked| is_other(ranked.step()));
        self.launchable.retain(|ranked| is_other(ranked.step()));
        self.elsewhere.retain(|&step| is_other(step));
        self.local.retain(|tool| is_other(tool.step) || tool.process.is_some());
        self.launched.retain(|tool| is_other(tool.step) || tool.process.is_some());
        let local = self.local.iter().filter(|tool| !is_other(tool.step));
        signals::send_to_trees(&Vec::from_iter(local.filter_map(Active::pid)), Signal::KILL);
        let launched = self.launched.iter_mut().filter(|tool| !is_other(tool.step));
        let launchers = Vec::from_iter(launched.filter_map(|tool| tool.process.as_mut()?.cancel()));
        signals::send_to_trees(&launchers, Signal::TERM);
    }

    fn take_outcome(&mut self, goal: GoalId) -> Result<Outcome, Error> {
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
        let mut runs = Vec::new();
        for (step, state) in self.states.iter_mut_enumerated() {
            if state.goal == Some(goal)
                && let Some((duration, kernels)) = state.ran.take()
            {
                runs.push(StepRun { step, duration, cause: state.cause.take(), kernels });
            }
        }
        Ok(Outcome { result, entries, runs })
    }

    fn used_slots(&self) -> usize {
        self.local.iter().map(|tool| tool.threads).sum()
    }
}
