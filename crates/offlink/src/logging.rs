//! `OFFLINK_LOG`, and the time trace, which is built from the same spans.

use std::time::Duration;

use offlink_args::WrapperOptions;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Layer, SubscriberExt};

use crate::time_trace::TimeTrace;

const DEFAULT_GRANULARITY_MICROSECONDS: u64 = 500;

/// Starts logging and tracing, if either is asked for.
pub fn start(filter: Option<Targets>, options: &WrapperOptions) -> Option<TimeTrace> {
    let mut trace = None;
    if !options.dry_run
        && let Some(path) = &options.time_trace
    {
        let granularity =
            options.time_trace_granularity.unwrap_or(DEFAULT_GRANULARITY_MICROSECONDS);
        trace = Some(TimeTrace::new(path.clone(), Duration::from_micros(granularity)));
    }
    let log = filter.map(|filter| {
        tracing_subscriber::fmt::layer()
            .without_time()
            .with_writer(std::io::stderr)
            .with_filter(filter)
    });
    if trace.is_some() || log.is_some() {
        let subscriber = tracing_subscriber::registry().with(log).with(trace.clone());
        tracing::subscriber::set_global_default(subscriber).ok();
    }
    trace
}
