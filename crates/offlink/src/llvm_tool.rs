//! What the bundler and the packager share.

use std::ffi::OsString;

use offlink_args::{ToolLine, ToolOption};
use offlink_link::diagnostic::{Diagnostic, Result};
use offlink_run::{Hints, Toolchain};

use crate::settings;
use crate::terminal::print;

/// The arguments; `None` if they only ask about the tool, which has then been answered.
pub fn parse(
    arguments: Vec<OsString>,
    usage: &str,
    options: &[ToolOption],
) -> Result<Option<ToolLine>> {
    let line = ToolLine::parse(arguments, options)?;
    if line.wants_help() {
        print_help(usage, options);
    } else if line.has("version") {
        print(concat!("offlink ", env!("CARGO_PKG_VERSION"), "\n"));
    } else {
        return Ok(Some(line));
    }
    Ok(None)
}

pub fn print_help(usage: &str, options: &[ToolOption]) {
    print(format!("{usage}\n\nOptions:\n{}", ToolLine::help(options)));
}

/// The tools of `OFFLINK_CLANG`, or of the clang that started offlink.
pub fn toolchain() -> Result<Toolchain> {
    Toolchain::new(Hints { clang: settings::read(&[])?.clang, ..Hints::default() })
        .map_err(Diagnostic::from)
}
