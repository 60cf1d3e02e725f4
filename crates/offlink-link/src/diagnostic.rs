//! Errors as users read them: what failed, the tool's own words, what else is known, and what to do.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use bstr::ByteSlice;

/// What anything returns that can fail for a user.
pub type Result<T> = std::result::Result<T, Diagnostic>;

/// How many of a kind of thing a message lists.
pub const MAX_LISTED: usize = 10;

/// An error.
#[derive(Debug)]
pub struct Diagnostic {
    message: String,
    details: Vec<Vec<u8>>,
}

impl Diagnostic {
    /// One that says what failed.
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), details: Vec::new() }
    }

    /// For a failure that a tool has explained to the user itself.
    pub fn already_reported() -> Self {
        Self::new("")
    }

    /// Its first line, which is empty if there is nothing left to say.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// The lines below that.
    pub fn details(&self) -> &[Vec<u8>] {
        &self.details
    }

    /// Adds a tool's own words.
    pub fn quote(mut self, tool_output: &[u8]) -> Self {
        self.details.extend(tool_output.trim_ascii_end().lines().map(Vec::from));
        self
    }

    /// Adds what else is known.
    pub fn note(self, text: impl AsRef<str>) -> Self {
        self.with_detail("note", text.as_ref())
    }

    /// Adds what to do.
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
}

impl<Error: std::error::Error> From<Error> for Diagnostic {
    fn from(error: Error) -> Self {
        Self::new(error.to_string())
    }
}

/// Names come from the user's files, and must not act on a terminal or forge a line.
pub fn printable(text: &str) -> String {
    let mut printable = String::new();
    for character in text.chars() {
        if character.is_control() {
            printable.extend(character.escape_default());
        } else {
            printable.push(character);
        }
    }
    printable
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
