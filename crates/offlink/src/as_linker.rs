//! offlink under the name of a linker, for link drivers that know nothing of offloading.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use offlink_args::{CommandLine, Meaning, os, response};
use offlink_extract::Evidence;
use offlink_formats::Triple;
use offlink_run::{Error, real_linker};

use crate::collect2;
use crate::diagnostic::{Diagnostic, Result};
use crate::link::{self, Outcome, Purpose};
use crate::settings::Settings;

pub fn run(program: &Path, words: Vec<OsString>) -> Result<()> {
    let is_stream = |word: &OsString| {
        let path = word.as_bytes().strip_prefix(b"@").map(|path| Path::new(os(path)));
        path.is_some_and(|path| path.exists() && !path.is_file())
    };
    let has_read_a_stream = words.iter().any(is_stream);
    let expanded = response::expand(words.clone())?;
    let mut line = match CommandLine::parse_as_linker(&expanded) {
        // The real linker will refuse it too, in its own words.
        Err(offlink_args::Error::MissingArgument(_)) => CommandLine::default(),
        parsed => parsed?,
    };
    let linker = find(program, &line)?;
    if collect2::is(program) && !collect2::is(&linker) {
        // The user has named the linker.
        return run(&program.with_file_name("ld"), collect2::linker_words(expanded));
    }
    line.wrapper.linker_path = Some(linker.clone());
    let is_ours = !line.host.has(Meaning::Query) && !real_linker::is_below_offlink();
    // A relocatable link only joins files, and their device code with them.
    let is_final = !line.host.has(Meaning::Relocatable);
    if is_ours && is_final && link::run(program, &line, Purpose::Linker)? == Outcome::Done {
        return Ok(());
    }
    // Nothing refers to the table of kernels before the final link.
    let would_lose_kernels = is_ours
        && !is_final
        && line.host.has(Meaning::CollectGarbage)
        && link::survey(&line)? == Evidence::Found;
    let words = match (line.has_wrapper_options, has_read_a_stream) {
        (true, _) => line.host.words,
        (_, true) => expanded,
        _ => words,
    };
    let mut command = Command::new(&linker);
    command.args(words).args(would_lose_kernels.then_some("--no-gc-sections"));
    if collect2::is(program) {
        collect2::skip_folder_of(program, &mut command);
    }
    let error = real_linker::mark(&mut command, &linker).exec();
    Err(Error::io("cannot run", linker)(error).into())
}

/// The linker that would have run if offlink did not stand at `program`.
pub fn find(program: &Path, line: &CommandLine) -> Result<PathBuf> {
    let chosen = Settings::new(&line.wrapper.settings)?.linker;
    let name = chosen.as_deref().or(program.file_name().map(Path::new)).unwrap_or(program);
    let cross = link::host_of_emulation(&line.host)
        .filter(|host| host.architecture() != Triple::native_architecture());
    real_linker::find(name, cross.as_ref().map(Triple::as_str)).ok_or_else(|| {
        Diagnostic::new(format!(
            "offlink runs as {}, and finds no real {}",
            program.display(),
            name.display()
        ))
        .help("install it, put it on PATH, or name it in OFFLINK_LINKER")
    })
}
