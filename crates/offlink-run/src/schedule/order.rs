//! The order of steps: each after those that it reads from, and otherwise the longest first.

use std::collections::HashMap;

use offlink_plan::Step;

pub(super) struct Order {
    /// For each step, the work on the longest path from it to the end.
    priorities: Vec<u64>,
    dependents: Vec<Vec<usize>>,
    missing_inputs: Vec<usize>,
}

impl Order {
    /// Also returns the steps that can start at once.
    pub fn new(steps: &[Step]) -> (Self, Vec<usize>) {
        let producers: HashMap<_, _> =
            steps.iter().enumerate().map(|(index, step)| (step.output, index)).collect();
        let (mut dependents, mut missing_inputs) =
            (vec![Vec::new(); steps.len()], vec![0; steps.len()]);
        for (index, step) in steps.iter().enumerate() {
            for &producer in step.inputs().filter_map(|file| producers.get(&file)) {
                dependents[producer].push(index);
                missing_inputs[index] += 1;
            }
        }
        let mut priorities = vec![0; steps.len()];
        for index in (0..steps.len()).rev() {
            let after = dependents[index].iter().map(|&next| priorities[next]).max();
            priorities[index] = steps[index].weight + after.unwrap_or(0);
        }
        let ready = (0..steps.len()).filter(|&index| missing_inputs[index] == 0).collect();
        (Self { priorities, dependents, missing_inputs }, ready)
    }

    /// Sorts with the step to start first as the greatest.
    pub fn rank(&self, step: usize) -> (u64, std::cmp::Reverse<usize>) {
        (self.priorities[step], std::cmp::Reverse(step))
    }

    /// The steps that read the output of `step`.
    pub fn dependents(&self, step: usize) -> &[usize] {
        &self.dependents[step]
    }

    /// Returns the steps that were waiting only for `step`.
    pub fn finish(&mut self, step: usize) -> Vec<usize> {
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
