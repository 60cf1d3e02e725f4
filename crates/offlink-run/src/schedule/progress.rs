//! Shows each job's progress on a terminal, once a link has taken a second. It leaves no trace.

use std::collections::BTreeMap;
use std::io::IsTerminal;
use std::time::{Duration, Instant};

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use offlink_plan::{JobId, Step, StepId};
use typed_index_collections::TiSlice;

const DELAY: Duration = Duration::from_secs(1);
const TEMPLATE: &str = "offlink: {prefix:24} {pos}/{len} steps  {elapsed:>4}  {wide_msg}";

pub(super) struct Progress {
    is_shown: bool,
    start: Instant,
    screen: Option<MultiProgress>,
    bars: BTreeMap<JobId, ProgressBar>,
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
        Self { is_shown, start: Instant::now(), screen: None, bars: BTreeMap::new() }
    }

    pub fn show(&mut self, steps: &TiSlice<StepId, Step>, stages: &TiSlice<StepId, Stage>) {
        let elapsed = self.start.elapsed();
        if !self.is_shown || elapsed < DELAY {
            return;
        }
        let mut jobs: BTreeMap<JobId, Vec<StepId>> = BTreeMap::new();
        for (id, step) in steps.iter_enumerated() {
            if let Some(job) = step.job {
                jobs.entry(job).or_default().push(id);
            }
        }
        let screen = self.screen.get_or_insert_with(MultiProgress::new);
        for (job, ids) in jobs {
            let Some(&busiest) = ids.iter().max_by_key(|&&id| stages[id]) else { continue };
            let step = &steps[busiest];
            let bar = self
                .bars
                .entry(job)
                .or_insert_with(|| screen.add(new_bar(&step.label, ids.len(), elapsed)));
            bar.set_position(ids.iter().filter(|&&id| stages[id] == Stage::Done).count() as u64);
            bar.set_message(match stages[busiest] {
                Stage::Running => step.tool.name(),
                Stage::Elsewhere => "waiting for another link's result",
                Stage::Queued => "waiting for its turn",
                Stage::Done => "done",
            });
        }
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
