//! All that offlink prints.

use std::io::{ErrorKind, IsTerminal, Write};
use std::sync::OnceLock;

use offlink_link::Console;
use offlink_link::diagnostic::{Diagnostic, Result, printable};

/// The name that messages start with, where it is not `offlink`.
pub static SPEAKER: OnceLock<String> = OnceLock::new();

/// Standard output and standard error, for a link.
pub struct Terminal;

impl Console for Terminal {
    fn output(&self, text: &[u8]) {
        print(text);
    }

    fn messages(&self, text: &[u8]) {
        print_messages(text);
    }

    fn warning(&self, message: String) {
        warn(message);
    }

    fn hint(&self, message: String) {
        if std::io::stderr().is_terminal() {
            print_messages(labelled("note", &message));
        }
    }
}

pub fn print_error(error: &Diagnostic) {
    if error.message().is_empty() {
        return;
    }
    let mut text = labelled("error", error.message()).into_bytes();
    for line in error.details() {
        text.extend([b"  ", &line[..], b"\n"].concat());
    }
    print_messages(text);
}

pub fn warn(message: String) {
    print_messages(labelled("warning", &message));
}

fn labelled(label: &str, message: &str) -> String {
    let speaker = SPEAKER.get().map_or("offlink", String::as_str);
    printable(&format!("{speaker}: {label}: {message}")) + "\n"
}

/// Writes a report. A reader that has gone, as behind `| head`, is no error.
pub fn print(text: impl AsRef<[u8]>) {
    let mut out = std::io::stdout().lock();
    match out.write_all(text.as_ref()).and_then(|()| out.flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => drop(PRINT_ERROR.set(error)),
        _ => {}
    }
}

/// Writes a report as JSON.
pub fn print_json(report: &impl serde::Serialize) {
    match serde_json::to_string_pretty(report) {
        Ok(text) => print(text + "\n"),
        Err(error) => drop(PRINT_ERROR.set(error.into())),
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
