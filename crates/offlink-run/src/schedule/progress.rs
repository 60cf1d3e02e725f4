//! Shows each job's progress on a terminal, once a link has taken a second. It leaves no trace.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::IsTerminal;
use std::time::{Duration, Instant};

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use offlink_plan::{JobId, Step, StepId};
use typed_index_collections::TiSlice;

use super::worker::Worker;

const DELAY: Duration = Duration::from_secs(1);
const TEMPLATE: &str = "offlink: {prefix:24} {pos}/{len} steps  {elapsed:>4}  {wide_msg}";

pub(super) struct Progress {
    is_shown: bool,
    start: Instant,
    screen: Option<MultiProgress>,
    bars: BTreeMap<JobId, ProgressBar>,
    /// What each step that has been shown is doing. Finding that out means reading its inputs.
    activities: BTreeMap<StepId, String>,
}

/// Where a step is.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Stage {
    Done,
    Queued,
    /// Another link is doing it.
    Elsewhere,
    Running,
}

impl Progress {
    pub fn new(wanted: bool) -> Self {
        let is_shown = wanted && std::io::stderr().is_terminal();
        Self {
            is_shown,
            start: Instant::now(),
            screen: None,
            bars: BTreeMap::new(),
            activities: BTreeMap::new(),
        }
    }

    /// Of the steps that have `started`, each job's line names the oldest.
    pub fn show(
        &mut self,
        worker: &Worker,
        stages: &TiSlice<StepId, Stage>,
        started: impl Iterator<Item = (Instant, StepId)>,
    ) {
        let elapsed = self.start.elapsed();
        if !self.is_shown || elapsed < DELAY {
            return;
        }
        let steps = &worker.run.steps.steps;
        let since = BTreeMap::from_iter(started.map(|(since, id)| (id, Reverse(since))));
        let mut jobs: BTreeMap<JobId, Vec<StepId>> = BTreeMap::new();
        for (id, step) in steps.iter_enumerated() {
            if let Some(job) = step.job {
                jobs.entry(job).or_default().push(id);
            }
        }
        let screen = self.screen.get_or_insert_with(MultiProgress::new);
        for (job, ids) in jobs {
            let busiest = ids.iter().max_by_key(|&&id| (stages[id], since.get(&id)));
            let Some(&busiest) = busiest else { continue };
            let step = &steps[busiest];
            let bar = self
                .bars
                .entry(job)
                .or_insert_with(|| screen.add(new_bar(&step.label, ids.len(), elapsed)));
            bar.set_position(ids.iter().filter(|&&id| stages[id] == Stage::Done).count() as u64);
            let message = match stages[busiest] {
                Stage::Running => {
                    self.activities.entry(busiest).or_insert_with(|| activity(worker, step))
                }
                Stage::Elsewhere => "waiting for another link's result",
                Stage::Queued => "waiting for its turn",
                Stage::Done => "done",
            };
            bar.set_message(message.to_owned());
        }
    }
}

/// Such as `ld.lld: 3 kernels, such as scale(float*)`.
fn activity(worker: &Worker, step: &Step) -> String {
    let tool = step.tool.name();
    let kernels = if step.weight > 0 { worker.kernels_for(step) } else { Vec::new() };
    let Some(first) = kernels.first() else { return tool.into() };
    let name = (worker.run.readable)(&first.symbol).replace(char::is_control, "?");
    match kernels.len() {
        1 => format!("{tool}: {name}"),
        // A long name is cut off at the edge of the screen, so the count comes first.
        count => format!("{tool}: {count} kernels, such as {name}"),
    }
}

fn new_bar(label: &str, step_count: usize, elapsed: Duration) -> ProgressBar {
    let style = ProgressStyle::with_template(TEMPLATE).unwrap_or(ProgressStyle::default_bar());
    ProgressBar::new(step_count as u64)
        .with_style(style)
        .with_prefix(label.to_owned())
        .with_elapsed(elapsed)
}

impl Drop for Progress {
    fn drop(&mut self) {
        for bar in self.bars.values() {
            bar.finish_and_clear();
        }
    }
}
