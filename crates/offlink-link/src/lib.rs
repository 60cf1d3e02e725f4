//! A link: the device code is linked and registered, and then the host linker runs.
//!
//! ```text
//! inputs -> selection -> jobs -> images -> registration object -> host link -> confirmation
//!  scan      predict    group  run, cache        write              run          check
//! ```
//!
//! [`link`] reads the inputs, and the `attempt` module has the other phases in order. Which archive
//! members the host linker takes is predicted, so that their device code can be linked before it runs.
//! If it chooses otherwise, another attempt follows with what it reported.

mod attempt;
pub mod collect2;
mod compatibility;
mod contents;
mod context;
mod device;
mod device_inputs;
pub mod diagnostic;
pub mod files;
mod host;
mod host_uses;
mod linked;
pub mod names;
mod nvcc_warnings;
mod old_driver;
mod openmp_runtime;
mod payloads;
pub mod record;
mod selection;
mod settings;
mod tools;
mod unreachable;
mod verify;

use std::path::Path;
use std::time::Instant;

use offlink_args::{CommandLine, Meaning};
use offlink_extract::{Evidence, Inputs};
use offlink_formats::Triple;
use offlink_run::{real_linker, signals};

use self::attempt::{Attempt, attempt};
pub use self::contents::{Contents, TargetContents};
use self::context::Link;
pub use self::context::{Console, Purpose, Request};
pub use self::device::dry_run::{DryRun, PlannedInput, PlannedJob};
pub use self::device::unused::NamedUnusedKernel;
use self::diagnostic::{Diagnostic, Result};
use self::host::linker::HostLinker;
pub use self::host::linker::find_real_linker;
use self::host::{dependency_file, triple};
pub use self::old_driver::hooks::correct_hooks;
use self::selection::Corrections;
pub use self::settings::Settings;
pub use self::tools::{OLDEST_LLVM, cuda_library_directory, remedy};

/// One correction can uncover another, as members need members; real links need none or one.
const MAX_ATTEMPTS: usize = 5;

/// How a link has ended.
#[derive(Debug)]
pub enum Outcome {
    /// The output is written and checked.
    Done,
    /// Nothing is written. This is what would have been done.
    DryRun(DryRun),
    /// Nothing has been done, as the real linker alone will do. Only where offlink stands in for it.
    NotNeeded,
}

/// Does one link.
pub fn link(request: Request) -> Result<Outcome> {
    if request.purpose == Purpose::Image {
        return old_driver::link(request);
    }
    let start = Instant::now();
    let stated_host = triple::stated(request.command_line);
    let linker = host_linker(
        request.command_line,
        &request.settings,
        stated_host.as_ref(),
        request.purpose,
    )?;
    let Some(inputs) = read_inputs(&request, &linker)? else {
        return Ok(Outcome::NotNeeded);
    };
    let host =
        stated_host.unwrap_or_else(|| triple::of_inputs(&inputs, &request.command_line.host));
    let link = Link::new(request, host, linker);
    let outcome = if tools::is_asked_for_llvm_help(link.options) {
        tools::print_llvm_help(&link).map(|()| Outcome::Done)
    } else {
        tracing::info_span!("link").in_scope(|| link_until_confirmed(&link, inputs))
    };
    link.finish(start, outcome.is_ok());
    outcome
}

/// Whether a command line for the linker has device code, or an input that is damaged and may have.
pub fn has_device_code(command_line: &CommandLine, settings: &Settings) -> Result<bool> {
    let host = triple::of_emulation(&command_line.host);
    let linker = host_linker(command_line, settings, host.as_ref(), Purpose::Linker)?;
    Ok(match Inputs::load_if_needed(&command_line.host, &linker) {
        Ok(Some(inputs)) => inputs.evidence() == Evidence::Found,
        Ok(None) => false,
        Err(_) => true,
    })
}

fn host_linker(
    command_line: &CommandLine,
    settings: &Settings,
    stated_host: Option<&Triple>,
    purpose: Purpose,
) -> Result<HostLinker> {
    // The driver may name the bundler as the linker then, which is never run.
    let runs = !command_line.wrapper.emit_fatbin_only && purpose != Purpose::DeviceOnly;
    let path = if runs { HostLinker::find(command_line, settings)? } else { Path::new("").into() };
    // Without a linker to say otherwise, the objects may be for any host.
    let is_native = stated_host.is_none() && purpose != Purpose::DeviceOnly;
    let native = is_native.then(triple::native);
    Ok(HostLinker::new(path, &command_line.host, stated_host.or(native.as_ref())))
}

/// `None` if the real linker alone will do. Only a link that surely has no device code goes unchecked.
fn read_inputs(request: &Request, linker: &HostLinker) -> Result<Option<Inputs>> {
    let line = &request.command_line.host;
    let is_linker = request.purpose == Purpose::Linker;
    let inputs = if is_linker && !request.command_line.has_general_options {
        Inputs::load_if_needed(line, linker)?
    } else if line.has(Meaning::Query) {
        Some(Inputs::default())
    } else {
        Some(Inputs::load(line, linker)?)
    };
    if inputs.is_some() && is_linker && real_linker::is_below_upstream() {
        return Ok(None);
    }
    Ok(inputs)
}

fn link_until_confirmed(link: &Link, mut inputs: Inputs) -> Result<Outcome> {
    signals::watch()?;
    let mut corrections = Corrections::initial(link.purpose, link.line, &inputs);
    for _ in 0..MAX_ATTEMPTS {
        match attempt(link, &mut inputs, &corrections)? {
            Attempt::Retry(better) => corrections = better,
            Attempt::DryRun(plan) => return Ok(Outcome::DryRun(plan)),
            Attempt::Confirmed { has_registration } => {
                finish_output(link, has_registration)?;
                return Ok(Outcome::Done);
            }
        }
    }
    Err(Diagnostic::new("the host linker keeps taking other archive members than offlink expects")
        .help("name the objects that have device code directly, or use --whole-archive"))
}

fn finish_output(link: &Link, has_registration: bool) -> Result<()> {
    dependency_file::clean(link.line, &link.directory)?;
    let seal = has_registration && link.line.has(Meaning::Relocatable);
    let is_archive = link.line.output().extension().is_some_and(|extension| extension == "a");
    link.output.finish(seal, is_archive && link.purpose == Purpose::Library)
}
