//! What the bundler and the packager share.

use std::ffi::OsString;

use offlink_args::{ToolLine, ToolOption};
use offlink_formats::archive::NewMember;
use offlink_formats::{Chunks, Content, read_symbols};
use offlink_run::{Hints, Toolchain};

use crate::diagnostic::{Diagnostic, Result, print};
use crate::settings::Settings;

/// The arguments; `None` if they only ask about the tool, which has then been answered.
pub fn parse(
    words: Vec<OsString>,
    usage: &str,
    options: &[ToolOption],
) -> Result<Option<ToolLine>> {
    let line = ToolLine::parse(words, options)?;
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
    Toolchain::new(Hints { clang: Settings::new(&[])?.clang, ..Hints::default() })
        .map_err(Diagnostic::new)
}

/// A member for an archive, with the symbols that its index lists. It need not be an object.
pub fn archive_member(name: Vec<u8>, bytes: &'static [u8]) -> NewMember<'static> {
    let is_object = Content::of(bytes).is_object();
    let symbols = is_object.then(|| read_symbols(bytes).ok()?).flatten().unwrap_or_default();
    let listed = symbols.iter().filter(|symbol| symbol.provides());
    NewMember {
        name,
        contents: Chunks::from(bytes),
        symbols: listed.map(|symbol| symbol.name).collect(),
    }
}
