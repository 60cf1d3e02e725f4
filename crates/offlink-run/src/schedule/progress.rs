//! Shows each job's progress on a terminal, once a link has taken a second. It leaves no trace.

use std::collections::BTreeMap;
use std::io::IsTerminal;
use std::time::{Duration, Instant};

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use offlink_plan::Step;

const DELAY: Duration = Duration::from_secs(1);

pub(super) struct Progress {
    start: Option<Instant>,
    bars: BTreeMap<usize, ProgressBar>,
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
        Self {
            start: (wanted && std::io::stderr().is_terminal()).then(Instant::now),
            bars: BTreeMap::new(),
        }
    }

    pub fn show(&mut self, steps: &[Step], stages: &[Stage]) {
        let Some(elapsed) =
            self.start.map(|start| start.elapsed()).filter(|&elapsed| elapsed >= DELAY)
        else {
            return;
        };
        let mut jobs: BTreeMap<usize, Vec<(Stage, &Step)>> = BTreeMap::new();
        for (step, &stage) in steps.iter().zip(stages) {
            step.job.inspect(|&job| jobs.entry(job).or_default().push((stage, step)));
        }
        let screen = self.bars.is_empty().then(MultiProgress::new);
        for (job, steps) in jobs {
            let bar = self.bars.entry(job).or_insert_with(|| {
                let style = ProgressStyle::with_template(
                    "offlink: {prefix:24} {pos}/{len} steps  {elapsed:>4}  {wide_msg}",
                );
                let bar = ProgressBar::new(steps.len() as u64)
                    .with_style(style.unwrap_or(ProgressStyle::default_bar()));
                let bar = bar.with_prefix(steps[0].1.label.clone()).with_elapsed(elapsed);
                screen.iter().fold(bar, |bar, screen| screen.add(bar))
            });
            bar.set_position(steps.iter().filter(|step| step.0 == Stage::Done).count() as u64);
            bar.set_message(match steps.iter().max_by_key(|step| step.0) {
                Some((Stage::Running, step)) => step.tool.name(),
                Some((Stage::Elsewhere, _)) => "waiting for another link's result",
                Some((Stage::Queued, _)) => "waiting for its turn",
                _ => "done",
            });
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bars.values().for_each(ProgressBar::finish_and_clear);
    }
}
