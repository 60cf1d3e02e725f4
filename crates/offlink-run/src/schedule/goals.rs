//! What a run is for: sets of files that succeed or fail apart from each other.

use offlink_plan::{StepId, Steps, WorkFileId};
use typed_index_collections::{TiVec, ti_vec};

use crate::cache::UsedEntries;
use crate::error::Error;
use crate::work_files::Output;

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
}

/// The files of a goal that was reached.
#[derive(Debug)]
pub struct Made {
    /// In the order of [`Goal::files`].
    pub files: Vec<Output>,
    /// The tools' warnings, in the order of the steps.
    pub warnings: Vec<u8>,
}

/// For each step, the index of the goal that needs it.
pub(super) fn of_steps(steps: &Steps, goals: &[Goal]) -> TiVec<StepId, Option<usize>> {
    let mut needed_by: TiVec<WorkFileId, _> = ti_vec![None; steps.files.len()];
    for (index, goal) in goals.iter().enumerate() {
        for &file in &goal.files {
            needed_by[file] = Some(index);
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
