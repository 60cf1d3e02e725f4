//! `OFFLINK_LOG`, and the time trace, which is built from the same spans.

use std::fmt::Debug;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use offlink_args::WrapperOptions;
use offlink_link::diagnostic::Result;
use serde_json::{Map, Value, json};
use tracing::span::{Attributes, Id, Record};
use tracing::{Subscriber, field};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::registry::LookupSpan;

const DEFAULT_GRANULARITY: u64 = 500;

/// Starts logging and tracing, if either is asked for.
pub fn start(filter: Option<Targets>, options: &WrapperOptions) -> Option<TimeTrace> {
    let trace = options.time_trace.clone().filter(|_| !options.dry_run).map(|path| TimeTrace {
        path,
        start: Instant::now(),
        granularity: Duration::from_micros(
            options.time_trace_granularity.unwrap_or(DEFAULT_GRANULARITY),
        ),
        events: Arc::default(),
    });
    let log = filter.map(|filter| {
        tracing_subscriber::fmt::layer()
            .without_time()
            .with_writer(std::io::stderr)
            .with_filter(filter)
    });
    if trace.is_some() || log.is_some() {
        tracing::subscriber::set_global_default(
            tracing_subscriber::registry().with(log).with(trace.clone()),
        )
        .ok();
    }
    trace
}

/// Collects spans as Chrome trace events. A span with a `pid` gets a lane of its own.
#[derive(Clone)]
pub struct TimeTrace {
    path: PathBuf,
    start: Instant,
    granularity: Duration,
    events: Arc<Mutex<Vec<Value>>>,
}

impl TimeTrace {
    pub fn write(&self) -> Result<()> {
        let mut events = vec![lane_name(std::process::id().into(), "offlink")];
        events.extend(self.events.lock().into_iter().flat_map(|events| events.clone()));
        let text = json!({ "traceEvents": events }).to_string();
        Ok(std::fs::write(&self.path, text)
            .map_err(offlink_run::Error::io("cannot write the time trace", &self.path))?)
    }
}

fn lane_name(pid: Value, name: &str) -> Value {
    json!({ "ph": "M", "name": "process_name", "pid": pid, "tid": pid, "args": { "name": name } })
}

struct OpenSpan {
    start: Instant,
    fields: Map<String, Value>,
}

impl field::Visit for OpenSpan {
    fn record_u64(&mut self, field: &field::Field, value: u64) {
        self.fields.insert(field.name().into(), value.into());
    }

    fn record_str(&mut self, field: &field::Field, value: &str) {
        self.fields.insert(field.name().into(), value.into());
    }

    fn record_debug(&mut self, field: &field::Field, value: &dyn Debug) {
        self.record_str(field, &format!("{value:?}"));
    }
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for TimeTrace {
    fn on_new_span(&self, attributes: &Attributes, id: &Id, context: Context<S>) {
        let mut open = OpenSpan { start: Instant::now(), fields: Map::new() };
        attributes.record(&mut open);
        context.span(id).inspect(|span| span.extensions_mut().insert(open));
    }

    fn on_record(&self, id: &Id, values: &Record, context: Context<S>) {
        context.span(id).inspect(|span| {
            span.extensions_mut()
                .get_mut::<OpenSpan>()
                .into_iter()
                .for_each(|open| values.record(open))
        });
    }

    fn on_close(&self, id: Id, context: Context<S>) {
        let Some(span) = context.span(&id) else { return };
        let Some(OpenSpan { start, fields }) = span.extensions_mut().remove() else { return };
        let (duration, child) = (start.elapsed(), fields.get("pid").cloned());
        let words = ["tool", "target"].iter().filter_map(|name| fields.get(*name)?.as_str());
        let name = Some(words.collect::<Vec<_>>().join(" "))
            .filter(|name| !name.is_empty())
            .unwrap_or(span.name().into());
        let Ok(mut events) = self.events.lock() else { return };
        events.extend(child.clone().map(|pid| lane_name(pid, &name)));
        if duration >= self.granularity || child.is_some() {
            let thread =
                child.clone().unwrap_or(rustix::thread::gettid().as_raw_nonzero().get().into());
            events.push(json!({
                "ph": "X", "name": name, "pid": child.unwrap_or(std::process::id().into()), "tid": thread,
                "ts": (start - self.start).as_micros() as u64, "dur": duration.as_micros() as u64, "args": fields,
            }));
        }
    }
}
