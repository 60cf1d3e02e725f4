//! What can go wrong with a job, and what is planned when its pieces cannot be.

use std::os::unix::process::ExitStatusExt;

use bstr::ByteSlice;
use offlink_plan::{JobId, Plan, Strategy};
use offlink_run::Error;
use signal_hook::consts::SIGSEGV;
use typed_index_collections::TiSlice;

use crate::device::guard::{Panic, guarded};
use crate::device::plan::DeviceLink;
use crate::diagnostic::{Diagnostic, Result};

/// Why the result of a job cannot be used.
pub enum Failure {
    /// Its steps did not all succeed.
    Run(Error),
    /// The objects of its pieces are not as planned.
    Contract(String),
    /// A piece gives a warning that the whole link may not.
    Warning(Vec<u8>),
    /// Its image has the wrong label, or lacks something.
    Image(Diagnostic),
    Panic(Panic),
}

impl Failure {
    /// For the log, after "because".
    pub fn reason(&self) -> String {
        let text = |output: &[u8]| output.trim_ascii().to_str_lossy().into_owned();
        match self {
            Self::Run(Error::Step { output, .. }) => format!("a step failed: {}", text(output)),
            Self::Warning(output) => format!("a step warned: {}", text(output)),
            Self::Run(error) => error.to_string(),
            Self::Contract(problem) => problem.clone(),
            Self::Image(diagnostic) => diagnostic.message().into(),
            Self::Panic(panic) => panic.to_string(),
        }
    }

    /// Whether the inputs are to blame, and not the cache or the state of the machine.
    pub fn is_repeatable(&self, had_hits: bool) -> bool {
        match self {
            Self::Warning(_) => true,
            _ if had_hits => false,
            Self::Run(Error::Step { status, output, .. }) => {
                let lacked_room =
                    ["No space", "quota"].iter().any(|words| output.contains_str(words));
                // Any other signal may be for lack of memory, or from outside.
                matches!(status.signal(), None | Some(SIGSEGV)) && !lacked_room
            }
            Self::Run(_) => false,
            Self::Contract(_) | Self::Image(_) | Self::Panic(_) => true,
        }
    }
}

/// As [`DeviceLink::replan`], but a job whose pieces cannot be planned becomes whole in `strategies`.
pub fn plan_guarded(
    device: &DeviceLink,
    strategies: &mut TiSlice<JobId, Strategy>,
) -> Result<Option<Plan>> {
    let try_plan = |strategies: &TiSlice<JobId, Strategy>| match guarded("planning", || {
        device.replan(strategies)
    }) {
        Ok(plan) => plan.map_err(Failure::Image),
        Err(panic) => Err(Failure::Panic(panic)),
    };
    if let Ok(plan) = try_plan(strategies) {
        return Ok(plan);
    }
    // The cuts are taken out, and put back one by one.
    let mut cuts = Vec::new();
    for (job, strategy) in strategies.iter_mut_enumerated() {
        if strategy.is_cut() {
            cuts.push((job, std::mem::replace(strategy, Strategy::Whole)));
        }
    }
    for (job, cut) in cuts {
        strategies[job] = cut;
        if let Err(failure) = try_plan(strategies) {
            let target = &device.job(job).target;
            tracing::info!("{target}: linking again, whole, because {}", failure.reason());
            strategies[job] = Strategy::Whole;
        }
    }
    device.replan(strategies)
}
