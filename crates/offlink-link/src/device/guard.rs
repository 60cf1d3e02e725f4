//! Keeps a fault of the splitter from ending the link.

use std::panic::{self, AssertUnwindSafe};

use offlink_plan::split::WholeReason;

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
pub fn guarded<T>(activity: &'static str, work: impl FnOnce() -> T) -> Result<T, Panic> {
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

/// The same, for work whose failure keeps a job whole.
pub fn catching_panics<T>(
    activity: &'static str,
    work: impl FnOnce() -> Result<T, WholeReason>,
) -> Result<T, WholeReason> {
    guarded(activity, work).map_err(|panic| WholeReason::Panic(panic.to_string()))?
}
