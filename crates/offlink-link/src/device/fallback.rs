//! What can go wrong with a job, and the guards that keep a fault of the splitter from ending the link.

use std::os::unix::process::ExitStatusExt;
use std::panic::{self, AssertUnwindSafe};

use bstr::ByteSlice;
use offlink_plan::{JobId, Plan, Strategy};
use offlink_run::Error;
use signal_hook::consts::SIGSEGV;
use typed_index_collections::TiSlice;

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

/// A panic that was caught.
#[derive(Debug)]
pub struct Panic {
    activity: &'static str,
    message: String,
}

impl std::fmt::Display for Panic {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "of a fault in offlink while {}: {}", self.activity, self.message)
    }
}

/// Calls `work`, and catches a panic without printing it. `work` must change nothing that outlives it.
pub fn guarded<T>(
    activity: &'static str,
    work: impl FnOnce() -> T,
) -> std::result::Result<T, Panic> {
    let usual_hook = panic::take_hook();
    panic::set_hook(Box::new(|panic| tracing::debug!("{panic}")));
    let result = panic::catch_unwind(AssertUnwindSafe(|| {
        // No input is known to cause a panic, so the tests ask a debug build for one.
        if cfg!(debug_assertions) && std::env::var("OFFLINK_PANIC_WHILE").as_deref() == Ok(activity)
        {
            panic!("a test asked for it");
        }
        work()
    }));
    panic::set_hook(usual_hook);
    result.map_err(|payload| {
        let message = payload.downcast_ref::<String>().map(String::as_str);
        let message = message.or(payload.downcast_ref::<&str>().copied()).unwrap_or_default();
        Panic { activity, message: message.into() }
    })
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
        if let Strategy::Cut(_) = strategy {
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
