//! The order of steps: each after those that it reads from, and otherwise the longest first.

use std::cmp::Reverse;
use std::collections::HashMap;

use offlink_plan::{Step, StepId};
use typed_index_collections::{TiSlice, TiVec, ti_vec};

pub(super) struct StepGraph {
    /// For each step, the time of the longest path from it to the end.
    critical_paths: TiVec<StepId, u64>,
    dependents: TiVec<StepId, Vec<StepId>>,
    missing_inputs: TiVec<StepId, usize>,
}

/// A step in a queue. The one to start first is the greatest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Ranked {
    critical_path: u64,
    step: Reverse<StepId>,
}

impl Ranked {
    pub fn step(self) -> StepId {
        self.step.0
    }
}

impl StepGraph {
    /// `times` has an estimate for each step, in any one unit.
    pub fn new(steps: &TiSlice<StepId, Step>, times: &TiSlice<StepId, u64>) -> Self {
        let mut graph = Self {
            critical_paths: ti_vec![0; steps.len()],
            dependents: ti_vec![Vec::new(); steps.len()],
            missing_inputs: ti_vec![0; steps.len()],
        };
        let producers: HashMap<_, _> = steps
            .iter_enumerated()
            .flat_map(|(id, step)| step.products().map(move |file| (file, id)))
            .collect();
        for (id, step) in steps.iter_enumerated() {
            for &producer in step.inputs().filter_map(|file| producers.get(&file)) {
                graph.dependents[producer].push(id);
                graph.missing_inputs[id] += 1;
            }
        }
        for id in steps.keys().rev() {
            let after = graph.dependents[id].iter().map(|&next| graph.critical_paths[next]).max();
            graph.critical_paths[id] = times[id].saturating_add(after.unwrap_or(0));
        }
        graph
    }

    /// The steps that read no other step's output. Valid until the first [`Self::finish`].
    pub fn roots(&self) -> Vec<StepId> {
        self.missing_inputs.keys().filter(|&id| self.missing_inputs[id] == 0).collect()
    }

    pub fn rank(&self, step: StepId) -> Ranked {
        Ranked { critical_path: self.critical_paths[step], step: Reverse(step) }
    }

    /// The steps that read the output of `step`.
    pub fn dependents(&self, step: StepId) -> &[StepId] {
        &self.dependents[step]
    }

    /// Returns the steps that were waiting only for `step`.
    pub fn finish(&mut self, step: StepId) -> Vec<StepId> {
        let mut ready = Vec::new();
        for &next in &self.dependents[step] {
            self.missing_inputs[next] -= 1;
            if self.missing_inputs[next] == 0 {
                ready.push(next);
            }
        }
        ready
    }
}
