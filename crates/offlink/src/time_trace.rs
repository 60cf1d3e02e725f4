//! `--wrapper-time-trace`: the spans of a link, in Chrome's trace format.

use std::fmt::Debug;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use offlink_link::diagnostic::Result;
use serde::Serialize;
use serde_json::{Map, Value};
use tracing::span::{Attributes, Id, Record};
use tracing::{Subscriber, field};
use tracing_subscriber::layer::{Context, Layer};
use tracing_subscriber::registry::LookupSpan;

/// Collects spans as Chrome trace events. A span with a `pid` gets a lane of its own.
#[derive(Clone)]
pub struct TimeTrace {
    path: PathBuf,
    start: Instant,
    granularity: Duration,
    events: Arc<Mutex<Vec<Event>>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct TraceFile {
    trace_events: Vec<Event>,
}

/// The fields have the format's names. Times are in microseconds.
#[derive(Clone, Serialize)]
struct Event {
    args: Map<String, Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    dur: Option<u64>,
    name: String,
    ph: Phase,
    pid: u64,
    tid: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    ts: Option<u64>,
}

#[derive(Clone, Copy, Serialize)]
enum Phase {
    #[serde(rename = "X")]
    Complete,
    #[serde(rename = "M")]
    Metadata,
}

impl TimeTrace {
    /// Spans that take less than `granularity` are left out, but for those of child processes.
    pub fn new(path: PathBuf, granularity: Duration) -> Self {
        Self { path, start: Instant::now(), granularity, events: Arc::default() }
    }

    pub fn write(&self) -> Result<()> {
        let mut trace_events = vec![lane_name(std::process::id().into(), "offlink")];
        if let Ok(events) = self.events.lock() {
            trace_events.extend_from_slice(&events);
        }
        let text = serde_json::to_string(&TraceFile { trace_events })?;
        std::fs::write(&self.path, text)
            .map_err(offlink_run::Error::io("cannot write the time trace", &self.path))?;
        Ok(())
    }
}

fn lane_name(pid: u64, name: &str) -> Event {
    Event {
        args: Map::from_iter([("name".into(), name.into())]),
        dur: None,
        name: "process_name".into(),
        ph: Phase::Metadata,
        pid,
        tid: pid,
        ts: None,
    }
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
        if let Some(span) = context.span(id) {
            span.extensions_mut().insert(open);
        }
    }

    fn on_record(&self, id: &Id, values: &Record, context: Context<S>) {
        if let Some(span) = context.span(id)
            && let Some(open) = span.extensions_mut().get_mut::<OpenSpan>()
        {
            values.record(open);
        }
    }

    fn on_close(&self, id: Id, context: Context<S>) {
        let Some(span) = context.span(&id) else { return };
        let Some(OpenSpan { start, fields }) = span.extensions_mut().remove() else { return };
        let duration = start.elapsed();
        let child = fields.get("pid").and_then(Value::as_u64);
        if duration < self.granularity && child.is_none() {
            return;
        }
        let labels = ["tool", "target"].iter().filter_map(|name| fields.get(*name)?.as_str());
        let mut name = labels.collect::<Vec<_>>().join(" ");
        if name.is_empty() {
            name = span.name().into();
        }
        let Ok(mut events) = self.events.lock() else { return };
        if let Some(pid) = child {
            events.push(lane_name(pid, &name));
        }
        let thread = rustix::thread::gettid().as_raw_nonzero().get() as u64;
        events.push(Event {
            args: fields,
            dur: Some(duration.as_micros() as u64),
            name,
            ph: Phase::Complete,
            pid: child.unwrap_or(std::process::id().into()),
            tid: child.unwrap_or(thread),
            ts: Some((start - self.start).as_micros() as u64),
        });
    }
}
