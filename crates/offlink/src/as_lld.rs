//! offlink under the name `lld`, by which clang's old HIP driver runs its device link.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use offlink_args::{CommandLine, LinkerLine, response};
use offlink_link::diagnostic::{Diagnostic, Result};
use offlink_link::{Outcome, Purpose};
use offlink_run::{Error, real_linker};

use crate::link;

pub const NAME: &str = "lld";
/// How that driver starts the command line.
const DEVICE_LINK: [&str; 4] = ["-flavor", "gnu", "-m", "elf64_amdgpu"];

pub fn run(program: &Path, words: Vec<OsString>) -> Result<()> {
    let lld = real_linker::find(NAME.as_ref(), None).ok_or_else(|| {
        Diagnostic::new(format!("offlink runs as {}, and finds no real lld", program.display()))
            .help("install it beside clang, or put it on PATH")
    })?;
    if let Some(host) = device_link(&words) {
        let mut line = CommandLine { host, ..CommandLine::default() };
        line.wrapper.linker_path = Some(lld.clone());
        if !matches!(link::run(program, &line, Purpose::Image)?, Outcome::NotNeeded) {
            return Ok(());
        }
    }
    let error = real_linker::mark(Command::new(&lld).args(words), &lld).exec();
    Err(Error::io("cannot run", lld)(error).into())
}

/// `None` for any other use, and for a line that the real lld will refuse in its own words.
fn device_link(words: &[OsString]) -> Option<LinkerLine> {
    let is_device_link = words.first_chunk().is_some_and(|start| *start == DEVICE_LINK);
    if !is_device_link || real_linker::is_below_offlink() || response::names_a_stream(words) {
        return None;
    }
    LinkerLine::parse(&response::expand(words.to_vec()).ok()?).ok()
}
