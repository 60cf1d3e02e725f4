//! Errors as users read them: what failed, the tool's own words, what else is known, and what to do.

use std::io::{ErrorKind, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::OnceLock;

use bstr::ByteSlice;

pub type Result<T> = std::result::Result<T, Diagnostic>;

/// How many of a kind of thing a message lists.
pub const MAX_LISTED: usize = 10;

#[derive(Debug)]
pub struct Diagnostic {
    message: String,
    /// The lines below the message.
    details: Vec<Vec<u8>>,
}

impl Diagnostic {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), details: Vec::new() }
    }

    /// For a failure that a tool has explained to the user itself.
    pub fn already_reported() -> Self {
        Self::new("")
    }

    /// Its first line.
    pub fn message(&self) -> &str {
        &self.message
    }

    pub fn quote(mut self, tool_output: &[u8]) -> Self {
        self.details.extend(tool_output.trim_ascii_end().lines().map(Vec::from));
        self
    }

    pub fn note(self, text: impl AsRef<str>) -> Self {
        self.with_detail("note", text.as_ref())
    }

    pub fn help(self, text: impl AsRef<str>) -> Self {
        self.with_detail("help", text.as_ref())
    }

    fn with_detail(mut self, label: &str, text: &str) -> Self {
        let line = format!("{label}: {}", printable(text)).into_bytes();
        if !self.details.contains(&line) || label == "note" {
            self.details.push(line);
        }
        self
    }

    pub fn print(&self) {
        if self.message.is_empty() {
            return;
        }
        let mut text = labelled("error", &self.message).into_bytes();
        self.details.iter().for_each(|line| text.extend([b"  ", &line[..], b"\n"].concat()));
        print_messages(text);
    }
}

impl<Error: std::error::Error> From<Error> for Diagnostic {
    fn from(error: Error) -> Self {
        Self::new(error.to_string())
    }
}

/// The name that messages start with, where it is not `offlink`.
pub static SPEAKER: OnceLock<String> = OnceLock::new();

fn labelled(label: &str, message: &str) -> String {
    printable(&format!("{}: {label}: {message}", SPEAKER.get().map_or("offlink", String::as_str)))
        + "\n"
}

pub fn warn(message: String) {
    print_messages(labelled("warning", &message));
}

/// Names come from the user's files, and must not act on a terminal or forge a line.
pub fn printable(text: &str) -> String {
    text.chars()
        .flat_map(|c| if c.is_control() { c.escape_default().collect() } else { vec![c] })
        .collect()
}

/// Writes a report. A reader that has gone, as behind `| head`, is no error.
pub fn print(text: impl AsRef<[u8]>) {
    let mut out = std::io::stdout().lock();
    match out.write_all(text.as_ref()).and_then(|()| out.flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => drop(PRINT_ERROR.set(error)),
        _ => {}
    }
}

static PRINT_ERROR: OnceLock<std::io::Error> = OnceLock::new();

/// Fails if anything that was given to [`print`] is lost, as on a full disk.
pub fn check_printed() -> Result<()> {
    let lost = |error| Err(Diagnostic::new(format!("cannot write to standard output: {error}")));
    PRINT_ERROR.get().map_or(Ok(()), lost)
}

pub fn print_messages(text: impl AsRef<[u8]>) {
    std::io::stderr().write_all(text.as_ref()).ok();
}

/// How `tool` ended, such as "ld.lld exited with status 1".
pub fn ending(tool: &str, status: ExitStatus) -> String {
    match (status.code(), status.signal()) {
        (Some(code), _) => format!("{tool} exited with status {code}"),
        (_, signal) => {
            let signal = signal.unwrap_or_default();
            let name = signal_hook::low_level::signal_name(signal).unwrap_or("unknown");
            format!("{tool} was killed by signal {signal}, {name}")
        }
    }
}

/// The first few distinct `items`, with commas.
pub fn listed(items: impl IntoIterator<Item = impl ToString>) -> String {
    let items: indexmap::IndexSet<String> =
        items.into_iter().map(|item| item.to_string()).collect();
    let shown = items.iter().take(MAX_LISTED).map(String::as_str).collect::<Vec<_>>().join(", ");
    match items.len().saturating_sub(MAX_LISTED) {
        0 => shown,
        rest => format!("{shown} and {rest} more"),
    }
}
