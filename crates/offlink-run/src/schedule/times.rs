//! Estimates how long each step will take, from what earlier links of the same output measured.
//!
//! The size of a step's code is a poor guide: a small loop that is unrolled can take longer than a large
//! file. Only the order in which steps start depends on these times, and no output depends on that.

use std::collections::{BTreeMap, HashMap};

use offlink_plan::{Step, StepId, Steps, Tool};
use serde::{Deserialize, Serialize};
use typed_index_collections::TiVec;

use super::goals::StepRun;
use crate::cache::Cache;

/// The speed of a tool that has not been timed.
const MICROSECONDS_PER_BYTE: f64 = 5.0;

/// One run of a step, or the sum of several.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct Measure {
    microseconds: f64,
    weight: f64,
}

/// The measures of one job, by the name of the file that each step writes. That of a piece follows from
/// what it owns, and so outlasts an edit of its code.
type JobTimes = HashMap<String, Measure>;

pub(super) struct Times<'link> {
    cache: Option<&'link Cache>,
    steps: &'link Steps,
    measures: TiVec<StepId, Option<Measure>>,
}

impl<'link> Times<'link> {
    pub fn recall(cache: Option<&'link Cache>, steps: &'link Steps) -> Self {
        // One step has no order.
        let cache = cache.filter(|_| steps.steps.iter().filter(|step| step.weight > 0).count() > 1);
        let recall = |job| postcard::from_bytes(&cache?.history(&topic(job))?).ok();
        let mut jobs: HashMap<&str, Option<JobTimes>> = HashMap::new();
        let mut measures = TiVec::new();
        for step in &steps.steps {
            let job = jobs.entry(&step.label).or_insert_with(|| recall(&step.label));
            let name = &steps.files[step.output].name;
            measures.push(job.as_ref().and_then(|job| job.get(name)).copied());
        }
        Self { cache, steps, measures }
    }

    /// In microseconds. A step that has not been timed is taken to go as fast as its tool's other steps.
    pub fn estimates(&self) -> TiVec<StepId, u64> {
        let steps = || self.steps.steps.iter().zip(&self.measures);
        let mut totals: HashMap<Tool, Measure> = HashMap::new();
        for (step, measure) in steps() {
            if let Some(measure) = measure.filter(|measure| measure.weight > 0.0) {
                let total = totals.entry(step.tool).or_default();
                total.microseconds += measure.microseconds;
                total.weight += measure.weight;
            }
        }
        let estimate = |(step, own): (&Step, &Option<Measure>)| {
            let microseconds = match own.or_else(|| totals.get(&step.tool).copied()) {
                Some(Measure { microseconds, weight: 0.0 }) => microseconds,
                Some(Measure { microseconds, weight }) => {
                    microseconds * step.weight as f64 / weight
                }
                None => MICROSECONDS_PER_BYTE * step.weight as f64,
            };
            microseconds as u64
        };
        steps().map(estimate).collect()
    }

    /// Keeps the times of `runs`, with those of their jobs' other steps.
    pub fn remember<'a>(&mut self, runs: impl Iterator<Item = &'a StepRun>) {
        let Some(cache) = self.cache else { return };
        let mut jobs: BTreeMap<&str, JobTimes> = BTreeMap::new();
        for run in runs {
            let step = &self.steps.steps[run.step];
            let (microseconds, weight) = (run.duration.as_micros() as f64, step.weight as f64);
            self.measures[run.step] = Some(Measure { microseconds, weight });
            jobs.entry(&step.label).or_default();
        }
        for (step, measure) in self.steps.steps.iter().zip(&self.measures) {
            if let (Some(job), Some(measure)) = (jobs.get_mut(&step.label[..]), measure) {
                job.insert(self.steps.files[step.output].name.clone(), *measure);
            }
        }
        for (job, times) in jobs {
            if let Ok(bytes) = postcard::to_vec(&times) {
                cache.set_history(&topic(job), bytes);
            }
        }
    }
}

fn topic(job: &str) -> String {
    format!("times of {job}")
}
