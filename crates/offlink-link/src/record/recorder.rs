//! Gathers the record while a link runs. It reads nothing for a step that came from the cache.

use std::cell::RefCell;
use std::os::unix::process::parent_id;
use std::path::Path;
use std::time::{Duration, Instant, SystemTime};

use foldhash::HashSet;
use offlink_extract::{Doubt, Unit};
use offlink_plan::{Job, Steps, Strategy};
use offlink_run::{Cache, Cause, StepRun};

use super::{JobRecord, LeftOut, Record, StepRecord, Stored, advice, kernels};
use crate::context::Console;
use crate::device::unused;
use crate::diagnostic::{MAX_LISTED, listed};
use crate::selection::Selection;

/// An archive may have thousands of members that are left out.
const MAX_LEFT_OUT: usize = 100;
/// From this time on, a job that an option keeps whole is worth a line on the terminal.
const SLOW_SECONDS: f64 = 5.0;

#[derive(Default)]
pub struct Recorder(RefCell<Record>);

impl Recorder {
    pub fn time_device_steps<T>(&self, work: impl FnOnce() -> T) -> T {
        let (result, seconds) = timed(work);
        self.0.borrow_mut().device_seconds += seconds;
        result
    }

    pub fn time_host_link<T>(&self, work: impl FnOnce() -> T) -> T {
        let (result, seconds) = timed(work);
        self.0.borrow_mut().host_seconds += seconds;
        result
    }

    /// A job that is linked again has the steps of each attempt.
    pub fn add_runs(&self, job: &Job, steps: &Steps, runs: &[StepRun]) {
        let mut record = self.0.borrow_mut();
        let own = record_of(&mut record, job);
        for run in runs {
            let why = match &run.cause {
                Some(Cause::Missed(change)) => change.clone(),
                Some(Cause::Uncached(reason)) => {
                    let because = format!("of {reason}");
                    if own.uncached.iter().all(|known| known.because != because) {
                        own.uncached.push(advice::obstacle(because));
                    }
                    "not cached".into()
                }
                None => "not cached".into(),
            };
            own.steps.push(StepRecord {
                tool: steps.steps[run.step].tool.name().into(),
                subject: kernels::subject(steps, run),
                seconds: run.duration.as_secs_f64(),
                kernels: run.kernels.len(),
                why,
            });
        }
        own.steps.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
        let slowest = kernels::slowest(job, steps, runs);
        if !slowest.is_empty() {
            own.slowest_kernels = slowest;
        }
    }

    /// How `job` has been linked in the end.
    pub fn set_strategy(&self, job: &Job, strategy: &Strategy, whole_because: Option<&str>) {
        let mut record = self.0.borrow_mut();
        let own = record_of(&mut record, job);
        own.whole = whole_because.map(|reason| advice::obstacle(reason.into()));
        own.pieces = if whole_because.is_none() { strategy.piece_count().unwrap_or(0) } else { 0 };
        let unused = unused::kernels(job, strategy);
        own.unused_kernel_count = unused.len();
        own.unused_kernels = unused.take(MAX_LISTED).collect();
    }

    /// To be called when the device link of `selection` is done.
    pub fn set_selection(&self, selection: &Selection, cache: Option<&Cache>) {
        let Some(cache) = cache else { return };
        let inputs = selection.jobs.iter().flat_map(|job| &job.inputs);
        let linked = HashSet::from_iter(inputs.map(|input| std::ptr::from_ref(input.source.code)));
        let taken = HashSet::from_iter(selection.units().map(std::ptr::from_ref));
        let is_left_out = |unit: &&Unit| {
            !unit.code.images.is_empty() && !linked.contains(&std::ptr::from_ref(&unit.code))
        };
        let describe = |unit: &Unit| {
            let because = if taken.contains(&std::ptr::from_ref(unit)) {
                let targets = listed(unit.code.images.iter().map(|image| &image.target));
                format!("it has code only for {targets}")
            } else {
                "neither host code nor device code needs it".into()
            };
            LeftOut { name: unit.origin.to_string(), because }
        };
        let left_out = || selection.inputs.units.iter().filter(is_left_out);
        let mut record = self.0.borrow_mut();
        record.left_out = left_out().take(MAX_LEFT_OUT).map(describe).collect();
        record.left_out_count = left_out().count();
        let was_cut = record.jobs.iter().any(|job| job.pieces > 0);
        record.all_kernels_kept = match &selection.unreachable_kernels {
            Ok(_) | Err(Doubt::NotFinal | Doubt::NotElf) => None,
            Err(doubt) => was_cut.then(|| advice::of_doubt(doubt)),
        };
        record.seconds_saved = cache.stats().time_saved.as_secs_f64();
    }

    pub fn set_left_to_lld(&self, because: String) {
        self.0.borrow_mut().left_to_lld = Some(advice::obstacle(because));
    }

    pub fn mention_slow_options(&self, console: &dyn Console) {
        for job in &self.0.borrow().jobs {
            if let Some(whole) = &job.whole
                && whole.because.starts_with(advice::OPTION)
                && job.seconds() >= SLOW_SECONDS
            {
                let (name, seconds, because) = (job.name(), job.seconds(), &whole.because);
                console.hint(format!("{name} took {seconds:.0} s in one piece, because {because}"));
            }
        }
    }

    /// Stores the record of a link with device code. `has_sequel` says that the driver may run offlink
    /// again for the same `output`.
    pub fn store(&self, cache: &Cache, output: &Path, ending: Ending, has_sequel: bool) {
        let mut record = self.0.take();
        if record.jobs.is_empty() && record.left_to_lld.is_none() {
            return;
        }
        record.output = output.to_string_lossy().into();
        record.succeeded = ending.succeeded;
        record.seconds = ending.duration.as_secs_f64();
        record.finished_at = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        let driver = parent_id();
        if let Some(earlier) = cache.record().and_then(|bytes| Stored::parse(&bytes))
            && earlier.driver == Some(driver)
        {
            add_earlier_part(&mut record, earlier.record, has_sequel);
        }
        let stored = Stored { driver: has_sequel.then_some(driver), record };
        if let Ok(bytes) = serde_json::to_vec(&stored) {
            cache.set_record(bytes);
        }
    }
}

/// How a link has ended.
pub struct Ending {
    pub succeeded: bool,
    pub duration: Duration,
}

/// A driver links each GPU once. So a GPU that comes again shows a new driver, with the number of an old one.
fn add_earlier_part(record: &mut Record, mut earlier: Record, is_one_gpu: bool) {
    let is_repeated = |job: &JobRecord| earlier.jobs.iter().any(|old| old.has_target_of(job));
    if is_one_gpu && record.jobs.iter().any(is_repeated) {
        return;
    }
    record.left_to_lld = record.left_to_lld.take().or(earlier.left_to_lld);
    record.seconds += earlier.seconds;
    record.device_seconds += earlier.device_seconds;
    record.seconds_saved += earlier.seconds_saved;
    earlier.jobs.append(&mut record.jobs);
    record.jobs = earlier.jobs;
}

fn record_of<'record>(record: &'record mut Record, job: &Job) -> &'record mut JobRecord {
    let (triple, arch) = (job.target.triple.as_str().into(), job.target.arch.to_string());
    let new = JobRecord { triple, arch, ..JobRecord::default() };
    match record.jobs.iter().position(|known| known.has_target_of(&new)) {
        Some(position) => &mut record.jobs[position],
        None => record.jobs.push_mut(new),
    }
}

fn timed<T>(work: impl FnOnce() -> T) -> (T, f64) {
    let start = Instant::now();
    (work(), start.elapsed().as_secs_f64())
}
