//! Decides whether one more tool may start.
//!
//! One tool may always run, as it would upstream. Each further one needs a job slot and room in
//! memory. Estimates can be wrong and other programs grow too, so when memory does run short, the
//! newest tool is stopped and waits for its turn again: a link then goes on one tool at a time.

use std::cell::OnceCell;
use std::num::NonZeroUsize;
use std::sync::OnceLock;

use jobserver::{Acquired, Client};
use offlink_plan::Step;
use offlink_threads::limits;
use rustix::process::Pid;

use crate::memory::{self, Memory};

/// What is left alone for the rest of the system: a tenth of all memory, within these bounds.
const MIN_RESERVE: u64 = 64 << 20;
const MAX_RESERVE: u64 = 2 << 30;
/// The most slots that one link takes from a jobserver, beyond the number of cores.
const MAX_BORROWED: usize = 32;
/// lld's own default. Without ThinLTO, more threads only cost it time and memory.
const MAX_PLAIN_THREADS: usize = 16;
/// Under a limit on processes, a link leaves the rest of the build at least half.
const TASKS_PER_SLOT: u64 = 2;

static JOBSERVER: OnceLock<Option<Client>> = OnceLock::new();

/// Connects to the jobserver of make or ninja, if there is one.
///
/// # Safety
///
/// No file may have been opened yet, or its descriptor could be taken for the jobserver's.
pub unsafe fn join_jobserver() {
    // SAFETY: passed on to the caller.
    JOBSERVER.get_or_init(|| unsafe { Client::from_env_ext(true) }.client.ok());
}

pub(super) struct Slots {
    /// The most tools at once.
    pub limit: usize,
    jobserver: Option<&'static Client>,
    memory: OnceCell<Memory>,
    tokens: Vec<Acquired>,
}

impl Slots {
    pub fn new(jobs: Option<NonZeroUsize>) -> Self {
        let jobserver =
            if jobs.is_some() { None } else { JOBSERVER.get().and_then(Option::as_ref) };
        let wanted = match (jobs, jobserver) {
            (Some(jobs), _) => jobs.get(),
            (None, Some(_)) => limits::cores().max(MAX_BORROWED),
            (None, None) => limits::cores(),
        };
        let limit = (wanted as u64).min(limits::tasks() / TASKS_PER_SLOT).max(1) as usize;
        Self { limit, jobserver, memory: OnceCell::new(), tokens: Vec::new() }
    }

    /// Whether `step` may join the `running` tools, which use `used` slots. If so, a slot has been
    /// taken for it.
    pub fn admit<'a>(
        &mut self,
        step: &Step,
        running: impl ExactSizeIterator<Item = (&'a Step, Option<Pid>)> + Clone,
        used: usize,
    ) -> bool {
        if running.len() == 0 {
            return true;
        }
        if running.len() >= self.limit || !self.has_memory_for(step, running) {
            return false;
        }
        let held = self.hold(used + 1);
        held > used
    }

    fn has_memory_for<'a>(
        &self,
        step: &Step,
        running: impl Iterator<Item = (&'a Step, Option<Pid>)> + Clone,
    ) -> bool {
        let estimates: u64 = running.clone().map(|(step, _)| memory::estimate(step)).sum();
        let mut needed = self.reserve() + memory::estimate(step) + estimates;
        let headroom = self.memory().headroom();
        // What a tool has taken already is not needed again. Asking each of hundreds takes milliseconds.
        for (step, pid) in running {
            if needed <= headroom {
                break;
            }
            needed -= pid.map_or(0, memory::used_by).min(memory::estimate(step));
        }
        needed <= headroom
    }

    /// How many threads `step` gets, if `used` slots are taken and `sharers` steps want the rest.
    pub fn threads(&mut self, step: &Step, used: usize, sharers: usize) -> usize {
        let share = (self.limit / sharers.max(1)).clamp(1, limits::threads_per_process());
        if self.jobserver.is_none() {
            if step.is_threaded { share } else { share.min(MAX_PLAIN_THREADS) }
        } else if step.is_threaded {
            let held = self.hold(used + share);
            held.saturating_sub(used).max(1)
        } else {
            1
        }
    }

    /// Takes or gives back tokens so as to have `slots`, if it can. Returns how many it has.
    pub fn hold(&mut self, slots: usize) -> usize {
        let Some(jobserver) = self.jobserver else { return slots };
        // The build gave offlink one slot when it started it.
        self.tokens.truncate(slots.saturating_sub(1));
        while self.tokens.len() + 1 < slots {
            let Ok(Some(token)) = jobserver.try_acquire() else { break };
            self.tokens.push(token);
        }
        self.tokens.len() + 1
    }

    pub fn is_memory_short(&self) -> bool {
        self.memory().headroom() < self.reserve() / 2
    }

    fn reserve(&self) -> u64 {
        (self.memory().capacity / 10).clamp(MIN_RESERVE, MAX_RESERVE)
    }

    fn memory(&self) -> &Memory {
        self.memory.get_or_init(|| Memory::find("/".as_ref()))
    }
}
