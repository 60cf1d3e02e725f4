//! How long a link would take on more cores than there are here.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};

use anyhow::{Context, Result};
use offlink_tests::Sandbox;
use serde_json::Value;

use crate::measure::{Cost, WrapperLine, once};

/// A cold link by offlink, as it ran on one core.
pub struct Profile {
    /// In the order in which they ran.
    steps: Vec<Step>,
    /// The time outside them: offlink's own work and the host link.
    pub serial: f64,
}

struct Step {
    seconds: f64,
    /// The earlier steps whose results it reads.
    after: Vec<usize>,
}

/// What it costs to run each step on another machine.
#[derive(Clone, Copy, Default)]
pub struct Launch {
    pub seconds: f64,
    /// The least time from one start to the next.
    pub gap: f64,
}

impl Profile {
    pub fn measure(sandbox: &Sandbox, line: &WrapperLine) -> Result<Self> {
        let line = line.offlink("OFFLINK_CACHE=off OFFLINK_JOBS=1");
        let total = once(sandbox, &format!("{line} --wrapper-time-trace=trace.json"))?.seconds;
        let steps = steps_in(&serde_json::from_slice(&sandbox.read("trace.json"))?)?;
        Ok(Self { serial: total - steps.iter().map(|step| step.seconds).sum::<f64>(), steps })
    }

    pub fn step_count(&self) -> usize {
        self.steps.len()
    }

    pub fn longest_step(&self) -> f64 {
        self.steps.iter().map(|step| step.seconds).fold(0.0, f64::max)
    }

    /// The same link if each part took `factor` times as long.
    pub fn scaled(&self, factor: f64) -> Self {
        let scaled =
            |step: &Step| Step { seconds: step.seconds * factor, after: step.after.clone() };
        Self { steps: self.steps.iter().map(scaled).collect(), serial: self.serial * factor }
    }

    /// The link's time with a core for each step.
    pub fn critical_path(&self) -> f64 {
        self.seconds_on(self.steps.len(), Launch::default())
    }

    /// The link's time if each step goes to the first free core, and those that hold up the most go first.
    pub fn seconds_on(&self, cores: usize, launch: Launch) -> f64 {
        let mut time_to_end = vec![0f64; self.steps.len()];
        for (index, step) in self.steps.iter().enumerate().rev() {
            time_to_end[index] += step.seconds;
            for &earlier in &step.after {
                time_to_end[earlier] = time_to_end[earlier].max(time_to_end[index]);
            }
        }
        let mut order = Vec::from_iter(0..self.steps.len());
        order.sort_by(|&a, &b| time_to_end[b].total_cmp(&time_to_end[a]));

        let micros = |seconds: f64| (seconds * 1e6) as u64;
        let mut free_at: BinaryHeap<_> = vec![Reverse(0); cores].into();
        let mut ends = vec![0; self.steps.len()];
        for (turn, index) in order.into_iter().enumerate() {
            let step = &self.steps[index];
            let ready = step.after.iter().map(|&earlier| ends[earlier]).max().unwrap_or(0);
            let Reverse(free) = free_at.pop().unwrap_or_default();
            let start = free.max(ready).max(micros(launch.gap * turn as f64));
            ends[index] = start + micros(launch.seconds + step.seconds);
            free_at.push(Reverse(ends[index]));
        }
        self.serial + ends.into_iter().max().unwrap_or(0) as f64 / 1e6
    }
}

fn steps_in(trace: &Value) -> Result<Vec<Step>> {
    let (mut steps, mut writers) = (Vec::new(), HashMap::new());
    for event in trace["traceEvents"].as_array().context("the trace has no events")? {
        let files =
            |field: &str| serde_json::from_str::<Vec<u32>>(event["args"][field].as_str()?).ok();
        let (Some(reads), Some(writes)) = (files("reads"), files("writes")) else { continue };
        let after = reads.iter().filter_map(|file| writers.get(file).copied()).collect();
        writers.extend(writes.into_iter().map(|file| (file, steps.len())));
        steps.push(Step { seconds: event["dur"].as_f64().context("no duration")? / 1e6, after });
    }
    Ok(steps)
}

/// Upstream's time on `cores`, by Amdahl's law from its `cost` on the `measured` cores here. What it spreads over
/// those is taken to spread evenly over any number, at no further cost.
pub fn upstream_seconds_on(cores: usize, cost: Cost, measured: usize) -> f64 {
    if measured == 1 {
        return cost.seconds;
    }
    let measured = measured as f64;
    let parallel = (cost.cpu_seconds - cost.seconds).max(0.0) * measured / (measured - 1.0);
    cost.seconds - parallel / measured + parallel / cores as f64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_step_waits_for_a_core_and_for_what_it_reads() {
        let step = |seconds, after: &[usize]| Step { seconds, after: after.into() };
        let steps = vec![step(3.0, &[]), step(1.0, &[]), step(4.0, &[1]), step(0.5, &[0, 2])];
        let profile = Profile { steps, serial: 10.0 };
        assert_eq!(profile.seconds_on(1, Launch::default()), 18.5);
        assert_eq!(profile.critical_path(), 15.5);
    }

    #[test]
    fn only_what_upstream_ran_in_parallel_shrinks() {
        // Two seconds alone, then eight shared between two cores.
        let cost = Cost { seconds: 6.0, cpu_seconds: 10.0, megabytes: 0.0 };
        assert_eq!(upstream_seconds_on(16, cost, 2), 2.5);
    }
}
