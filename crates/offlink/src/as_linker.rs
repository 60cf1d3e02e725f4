//! offlink under the name of a linker, for link drivers that know nothing of offloading.

use std::ffi::OsString;
use std::io::ErrorKind;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use offlink_args::{CommandLine, Meaning, response};
use offlink_link::collect2;
use offlink_link::diagnostic::{Diagnostic, Result};
use offlink_link::{Outcome, Purpose, correct_hooks, find_real_linker, has_device_code};
use offlink_run::{Capture, Error, Invocation, WorkDirectory, real_linker, signals};

use crate::{link, nvcc, settings};

pub fn run(program: &Path, words: Vec<OsString>) -> Result<()> {
    let has_read_a_stream = response::names_a_stream(&words);
    let expanded = nvcc::with_device_link_options(response::expand(words.clone())?)?;
    let mut line = match CommandLine::parse_as_linker(&expanded) {
        // The real linker will refuse it too, in its own words.
        Err(offlink_args::Error::MissingArgument(_)) => CommandLine::default(),
        parsed => parsed?,
    };
    let settings = settings::read(&line.wrapper.settings)?;
    let linker = find_real_linker(program, &line.host, &settings)?;
    if collect2::is(program) && !collect2::is(&linker) {
        // The user has named the linker.
        return run(&program.with_file_name("ld"), collect2::linker_words(expanded));
    }
    line.wrapper.linker_path = Some(linker.clone());
    let is_ours = !line.host.has(Meaning::Query) && !real_linker::is_below_offlink();
    if is_ours {
        correct_hooks(&line.host)?;
    }
    // A relocatable link only joins files, and their device code with them.
    let is_final = !line.host.has(Meaning::Relocatable);
    if is_ours
        && is_final
        && !matches!(link::run(program, &line, Purpose::Linker)?, Outcome::NotNeeded)
    {
        return Ok(());
    }
    // Nothing refers to the table of kernels before the final link.
    let would_lose_kernels = is_ours
        && !is_final
        && line.host.has(Meaning::CollectGarbage)
        && has_device_code(&line, &settings)?;
    let mut words = match (line.has_wrapper_options, has_read_a_stream) {
        (true, _) => line.host.arguments,
        (_, true) => expanded,
        _ => words,
    };
    words.extend(would_lose_kernels.then(|| "--no-gc-sections".into()));
    hand_over(program, linker, words)
}

/// Becomes `linker`, or runs it if `words` need a response file, which somebody has to remove.
fn hand_over(program: &Path, linker: PathBuf, words: Vec<OsString>) -> Result<()> {
    let mut command = Command::new(&linker);
    command.args(&words);
    if collect2::is(program) {
        collect2::skip_folder_of(program, &mut command);
    }
    let error = real_linker::mark(&mut command, &linker).exec();
    if error.kind() != ErrorKind::ArgumentListTooLong {
        return Err(Error::io("cannot run", linker)(error).into());
    }
    signals::watch()?;
    let directory = WorkDirectory::temporary(None);
    let finished = Invocation::new(linker, words).run("linker", Capture::Nothing, &directory)?;
    if finished.status.success() { Ok(()) } else { Err(Diagnostic::already_reported()) }
}
