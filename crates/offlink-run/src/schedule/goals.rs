//! What a run is for: sets of files that succeed or fail apart from each other.

use std::time::Duration;

use offlink_plan::{StepId, Steps, WorkFileId, define_id};
use typed_index_collections::{TiSlice, TiVec, ti_vec};

use crate::cache::UsedEntries;
use crate::error::Error;
use crate::run::KernelCode;
use crate::work_files::Output;

define_id! {
    /// The place of a goal among those of a run.
    pub(super) struct GoalId;
}

/// Files that are wanted together. Two goals share no step.
#[derive(Clone, Debug)]
pub struct Goal {
    /// The files.
    pub files: Vec<WorkFileId>,
    /// Whether the caller has another way to them. Then any failure ends only this goal.
    pub is_tentative: bool,
    /// Whether results may come from the cache. They are stored either way.
    pub takes_hits: bool,
}

/// What has come of one goal.
#[derive(Debug)]
pub struct Outcome {
    /// An error if the goal is tentative, or if a tool failed on what came from the cache.
    pub result: Result<Made, Error>,
    /// The entries that its steps have used or stored.
    pub entries: UsedEntries,
    /// Its steps whose tools have run to the end.
    pub runs: Vec<StepRun>,
}

/// A step that did not come from the cache.
#[derive(Debug)]
pub struct StepRun {
    /// Which one.
    pub step: StepId,
    /// How long its tool took.
    pub duration: Duration,
    /// `None` if the link has no cache.
    pub cause: Option<Cause>,
    /// The kernels that it compiled. They are read only if the link has a cache.
    pub kernels: Vec<KernelCode>,
}

/// Why the cache did not serve a step.
#[derive(Debug)]
pub enum Cause {
    /// With what has changed since the last link.
    Missed(String),
    /// With what keeps it out of the cache.
    Uncached(String),
}

/// The files of a goal that was reached.
#[derive(Debug)]
pub struct Made {
    /// In the order of [`Goal::files`].
    pub files: Vec<Output>,
    /// The tools' warnings, in the order of the steps.
    pub warnings: Vec<u8>,
}

/// For each step, the goal that needs it.
pub(super) fn of_steps(
    steps: &Steps,
    goals: &TiSlice<GoalId, Goal>,
) -> TiVec<StepId, Option<GoalId>> {
    let mut needed_by: TiVec<WorkFileId, _> = ti_vec![None; steps.files.len()];
    for (id, goal) in goals.iter_enumerated() {
        for &file in &goal.files {
            needed_by[file] = Some(id);
        }
    }
    for step in steps.steps.iter().rev() {
        if let Some(goal) = needed_by[step.output] {
            for file in step.inputs() {
                needed_by[file] = Some(goal);
            }
        }
    }
    steps.steps.iter().map(|step| needed_by[step.output]).collect()
}
