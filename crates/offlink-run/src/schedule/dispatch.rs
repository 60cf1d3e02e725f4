//! The loop that moves each step from ready, through the cache or a tool, to done.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::ops::ControlFlow;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::atomic::Ordering;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use offlink_plan::Step;
use rayon::prelude::*;
use rayon::{Scope, ThreadPoolBuilder};
use rustix::process::{Pid, Signal};

use super::Worker;
use super::order::Order;
use super::progress::{Progress, Stage};
use super::slots::{Slots, memory_estimate};
use crate::cache::{Claim, Watch};
use crate::keys::StepKey;
use crate::{Error, memory, signals};

/// How often slots, memory and other links' claims are looked at again.
const TICK: Duration = Duration::from_millis(20);

enum Event {
    Started(usize, Pid),
    Ended(usize, Result<(ExitStatus, Vec<u8>), Error>),
}

struct Active {
    step: usize,
    pid: Option<Pid>,
    /// The job slots that it uses.
    slots: usize,
    claim: Option<Claim>,
    /// Whether it has shared memory with another of our tools, and so may be to blame on them.
    had_company: bool,
}

struct Dispatcher<'link> {
    worker: &'link Worker<'link>,
    steps: &'link [Step],
    order: Order,
    slots: Slots,
    progress: Progress,
    stages: Vec<Stage>,
    keys: Vec<Option<Arc<StepKey>>>,
    messages: Vec<Vec<u8>>,
    /// Steps whose inputs have just become available.
    ready: Vec<usize>,
    /// Steps that are not in the cache.
    runnable: BinaryHeap<(u64, Reverse<usize>)>,
    /// The same for the launcher.
    launchable: BinaryHeap<(u64, Reverse<usize>)>,
    /// Steps that another link is doing.
    elsewhere: Vec<usize>,
    watches: Vec<Watch>,
    /// Oldest first.
    active: Vec<Active>,
    /// The steps that the launcher has, which take neither slots nor memory here.
    launched: HashMap<usize, Option<Claim>>,
}

/// Returns each step's messages.
pub(super) fn run(worker: &Worker) -> Result<Vec<Vec<u8>>, Error> {
    let steps = &worker.run.steps.steps[..];
    let (order, ready) = Order::new(steps);
    let mut dispatcher = Dispatcher {
        worker,
        steps,
        order,
        slots: Slots::new(worker.run.jobs),
        progress: Progress::new(worker.run.show_progress),
        stages: vec![Stage::Queued; steps.len()],
        keys: vec![None; steps.len()],
        messages: vec![Vec::new(); steps.len()],
        ready,
        runnable: BinaryHeap::new(),
        elsewhere: Vec::new(),
        watches: steps.iter().map(|_| Watch::default()).collect(),
        active: Vec::new(),
        launchable: BinaryHeap::new(),
        launched: HashMap::new(),
    };
    dispatcher.look_up_ready();
    if !dispatcher.is_idle() {
        // Two threads more than tools, so that work files are written in parallel beside them.
        let threads = (dispatcher.slots.limit + dispatcher.launch_limit()).min(steps.len() + 2);
        let pool = ThreadPoolBuilder::new().num_threads(threads).build();
        let pool = pool.map_err(|error| {
            Error::io("cannot start threads for", "the device link")(std::io::Error::other(error))
        })?;
        pool.in_place_scope(|scope| {
            dispatcher.run_tools(scope).inspect_err(|_| {
                worker.cancelled.store(true, Ordering::SeqCst);
                signals::stop_tools();
            })
        })?;
    }
    Ok(dispatcher.messages)
}

impl<'link> Dispatcher<'link> {
    fn run_tools(&mut self, scope: &Scope<'link>) -> Result<(), Error> {
        let (sender, events) = mpsc::channel();
        let mut last_tick = Instant::now();
        loop {
            self.look_up_ready();
            self.start_what_fits(scope, &sender);
            self.slots.hold(self.used_slots());
            if self.is_idle() {
                return Ok(());
            }
            match events.recv_timeout(if self.ready.is_empty() { TICK } else { Duration::ZERO }) {
                Ok(Event::Started(step, pid)) => self.on_started(step, pid),
                Ok(Event::Ended(step, result)) => self.on_ended(step, result?)?,
                Err(_) if signals::interrupted() => return Err(Error::Interrupted),
                Err(_) => {}
            }
            if last_tick.elapsed() >= TICK {
                self.tick();
                last_tick = Instant::now();
            }
        }
    }

    /// Serves ready steps from the cache, and those that this makes ready, and queues the rest.
    fn look_up_ready(&mut self) {
        while !self.ready.is_empty() {
            let _span = tracing::info_span!("look up").entered();
            let Worker { keys, files, .. } = self.worker;
            let steps = self.steps;
            let look_up = |index: usize| {
                let key = keys.as_ref().and_then(|keys| keys.of(&steps[index], files));
                let entry = keys
                    .as_ref()
                    .zip(key.as_ref())
                    .and_then(|(keys, key)| keys.cache.get(&key.key));
                (index, key, entry.map(|entry| files.set(steps[index].output, entry, false)))
            };
            let found: Vec<_> =
                std::mem::take(&mut self.ready).into_par_iter().map(look_up).collect();
            for (index, key, messages) in found {
                self.keys[index] = key.map(Arc::new);
                match messages {
                    Some(messages) => self.finish(index, messages),
                    None => self.queue(index),
                }
            }
        }
    }

    fn queue(&mut self, index: usize) {
        let is_remote = self.worker.remote_for(&self.steps[index]).is_some();
        if is_remote { &mut self.launchable } else { &mut self.runnable }
            .push(self.order.rank(index));
    }

    fn is_idle(&self) -> bool {
        let waiting =
            self.ready.len() + self.runnable.len() + self.launchable.len() + self.elsewhere.len();
        waiting + self.active.len() + self.launched.len() == 0
    }

    fn launch_limit(&self) -> usize {
        self.worker.remote.as_ref().map_or(0, |remote| remote.launcher.limit)
    }

    fn start_what_fits(&mut self, scope: &Scope<'link>, sender: &mpsc::Sender<Event>) {
        while self.launched.len() < self.launch_limit()
            && let Some((_, Reverse(index))) = self.launchable.pop()
        {
            if let ControlFlow::Continue(claim) = self.claim(index) {
                self.launched.insert(index, claim);
                self.start(index, 1, scope, sender);
            }
        }
        while let Some(&(_, Reverse(index))) = self.runnable.peek() {
            let (step, used) = (&self.steps[index], self.used_slots());
            let to_grow = |tool: &Active| {
                memory_estimate(&self.steps[tool.step])
                    .saturating_sub(tool.pid.map_or(0, memory::used_by))
            };
            if !self
                .slots
                .admit(step, self.active.len(), used, || self.active.iter().map(to_grow).sum())
            {
                return;
            }
            self.runnable.pop();
            let ControlFlow::Continue(claim) = self.claim(index) else { continue };
            let threads =
                self.slots.threads(step, used, self.active.len() + self.runnable.len() + 1);
            let had_company = !self.active.is_empty();
            self.active.iter_mut().for_each(|tool| tool.had_company = true);
            self.active.push(Active { step: index, pid: None, slots: threads, claim, had_company });
            self.start(index, threads, scope, sender);
        }
    }

    /// Breaks if the step is not this link's to run after all.
    fn claim(&mut self, index: usize) -> ControlFlow<(), Option<Claim>> {
        let Some((keys, key)) = self.worker.keys.as_ref().zip(self.keys[index].clone()) else {
            return ControlFlow::Continue(None);
        };
        let claim = keys.cache.claim(&key.key, &mut self.watches[index]);
        // The other link may have finished at any moment up to here.
        if self.take_from_cache(index) {
            return ControlFlow::Break(());
        }
        if claim.is_none() {
            self.stages[index] = Stage::Elsewhere;
            self.elsewhere.push(index);
            return ControlFlow::Break(());
        }
        keys.cache.count_miss(&key.key);
        ControlFlow::Continue(claim)
    }

    fn start(
        &mut self,
        index: usize,
        threads: usize,
        scope: &Scope<'link>,
        sender: &mpsc::Sender<Event>,
    ) {
        self.stages[index] = Stage::Running;
        let (worker, key, sender) = (self.worker, self.keys[index].clone(), sender.clone());
        scope.spawn(move |_| {
            let started = |pid| drop(sender.send(Event::Started(index, pid)));
            let ended = worker.run_tool(index, key.as_deref(), threads, started);
            sender.send(Event::Ended(index, ended)).ok();
        });
    }

    fn take_from_cache(&mut self, index: usize) -> bool {
        let keys = self.worker.keys.as_ref().zip(self.keys[index].as_ref());
        let entry = keys.and_then(|(keys, key)| keys.cache.get(&key.key));
        let messages =
            entry.map(|entry| self.worker.files.set(self.steps[index].output, entry, false));
        messages.map(|messages| self.finish(index, messages)).is_some()
    }

    fn on_started(&mut self, step: usize, pid: Pid) {
        if let Some(position) = self.active.iter().position(|tool| tool.step == step) {
            self.active[position].pid = Some(pid);
            if position > 0 {
                memory::offer_up(pid);
            }
        }
    }

    fn on_ended(
        &mut self,
        index: usize,
        (status, messages): (ExitStatus, Vec<u8>),
    ) -> Result<(), Error> {
        self.launched.remove(&index);
        let position = self.active.iter().position(|tool| tool.step == index);
        let had_company = position.is_some_and(|position| self.active.remove(position).had_company);
        let step = &self.steps[index];
        if status.success() {
            self.finish(index, messages);
        } else if status.signal() == Some(Signal::KILL.as_raw()) && had_company {
            self.slots.limit = self.active.len().clamp(1, self.slots.limit.max(2) - 1);
            tracing::info!(
                "{}: {} was stopped for lack of memory; going on with {} at once",
                step.label,
                step.tool.name(),
                self.slots.limit
            );
            self.stages[index] = Stage::Queued;
            self.queue(index);
        } else {
            return Err(Error::Step {
                step: index,
                status,
                output: self.worker.files.with_user_names(step, &messages),
            });
        }
        Ok(())
    }

    fn tick(&mut self) {
        let claims =
            self.active.iter_mut().map(|tool| &mut tool.claim).chain(self.launched.values_mut());
        claims.flatten().for_each(Claim::keep_alive);
        for index in std::mem::take(&mut self.elsewhere) {
            if !self.take_from_cache(index) {
                self.queue(index);
            }
        }
        if let [_, .., Active { pid: Some(newest), .. }] = self.active[..]
            && self.slots.is_memory_short()
        {
            signals::kill_tree(newest);
        }
        self.progress.show(self.steps, &self.stages);
    }

    fn finish(&mut self, index: usize, messages: Vec<u8>) {
        self.messages[index] = messages;
        self.stages[index] = Stage::Done;
        self.ready.extend(self.order.finish(index));
    }

    fn used_slots(&self) -> usize {
        self.active.iter().map(|tool| tool.slots).sum()
    }
}
