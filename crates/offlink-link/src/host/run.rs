//! Runs the host linker.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use offlink_args::Meaning;
use offlink_extract::{HostLinker as _, Inputs, RUNTIMES, Trace};
use offlink_run::{Capture, Finished, Invocation, Toolchain};

use crate::context::{Link, Purpose};
use crate::diagnostic::{Diagnostic, Result, ending};
use crate::host::stand_ins::StandIns;
use crate::selection::Selection;
use crate::tools::cuda_origin;

/// What a host link that succeeded has left, besides the output.
pub struct HostLink {
    pub has_registration: bool,
    /// Its standard output, if it was asked for a trace.
    pub trace: Option<Vec<u8>>,
    pub warnings: Vec<u8>,
}

/// The user's command line with what offlink adds to it.
pub fn command(link: &Link, selection: &Selection, registration: Option<&Path>) -> Invocation {
    let mut added = Vec::from_iter(registration.map(OsString::from));
    added.extend(selection.forcing_options(link.line));
    Invocation::new(link.linker.path.clone(), link.line.with_leading_inputs(&added))
}

pub fn link(
    link: &Link,
    selection: &Selection,
    registration: Option<&Path>,
    wants_trace: bool,
) -> Result<HostLink> {
    let mut command = command(link, selection, registration);
    let stand_ins = StandIns::write(link.line, selection.inputs, &link.directory)?;
    stand_ins.put_into(&mut command.args);
    let has_registration = registration.is_some();
    let mut capture = if has_registration { Capture::Messages } else { Capture::Nothing };
    let mut is_traced = false;
    if wants_trace && let Some(request) = Trace::request(selection.inputs, link.linker.flavor()) {
        command.args.extend(request);
        capture = Capture::Separately;
        is_traced = true;
    }
    if link.options.verbose {
        link.console.messages(&[command.shell_line(), b"\n".into()].concat());
    }
    let name = link.linker.path.file_name().unwrap_or_default().to_string_lossy();
    // The linker's own threads and processes count against the same limits as offlink's.
    offlink_threads::stop_workers();
    let mut finished = command.run_beside(&name, capture, &link.directory, || {
        link.finish_cache();
        link.directory.remove_device_files();
    })?;
    finished.messages = stand_ins.with_user_names(finished.messages);
    if finished.status.success() {
        stand_ins.mend_dependency_file(link.line)?;
        let trace = is_traced.then(|| stand_ins.with_user_names(finished.output));
        return Ok(HostLink { has_registration, trace, warnings: finished.messages });
    }
    // In the linker's place and without device code, offlink has nothing to add.
    if link.purpose == Purpose::Linker && !has_registration && finished.status.code() == Some(1) {
        link.console.messages(&finished.messages);
        return Err(Diagnostic::already_reported());
    }
    Err(explain_failure(link.toolchain().ok(), selection, &name, &finished))
}

fn explain_failure(
    toolchain: Option<&Toolchain>,
    selection: &Selection,
    name: &str,
    finished: &Finished,
) -> Diagnostic {
    let mut diagnostic =
        Diagnostic::new(format!("host link failed ({})", ending(name, finished.status)))
            .quote(&finished.messages);
    for (function, library) in RUNTIMES.iter().chain(&[("__kmpc_", "omp")]) {
        if finished.messages.contains_str(function) {
            let search = toolchain
                .and_then(|toolchain| runtime_folder(toolchain, selection, library))
                .map_or_default(|directory| format!(" -L{}", directory.display()));
            diagnostic = diagnostic
                .help(format!("the offload runtime is missing; link with -l{library}{search}"));
        }
    }
    diagnostic
}

/// The trace of a link without device code, which leaves nothing behind.
pub fn probe(link: &Link, inputs: &Inputs, forcing_options: &[OsString]) -> Option<Vec<u8>> {
    let mut arguments = Vec::new();
    for (meaning, option) in link.line.options() {
        if !matches!(meaning, Meaning::Output | Meaning::Report | Meaning::DependencyFile) {
            arguments.extend_from_slice(option);
        }
    }
    let stand_ins = StandIns::write(link.line, inputs, &link.directory).ok()?;
    stand_ins.put_into(&mut arguments);
    arguments.extend(Trace::request(inputs, link.linker.flavor())?);
    arguments.extend_from_slice(forcing_options);
    let output = link.directory.path().ok()?.join("offlink-probe");
    arguments.extend(["--unresolved-symbols=ignore-all".into(), "-o".into(), output.into()]);
    offlink_threads::stop_workers();
    let command = Invocation::new(link.linker.path.clone(), arguments);
    let finished = command.run("probe", Capture::Separately, &link.directory).ok()?;
    finished.status.success().then(|| stand_ins.with_user_names(finished.output))
}

/// Where a runtime is installed beside the device tools.
pub fn runtime_folder(
    toolchain: &Toolchain,
    selection: &Selection,
    library: &str,
) -> Option<PathBuf> {
    let folders = [
        toolchain.llvm_libraries(selection.producer()),
        toolchain
            .cuda_root(&cuda_origin(selection.inputs, &selection.jobs))
            .map(|root| root.join("lib64")),
        Some("/opt/rocm/lib".into()),
    ];
    folders.into_iter().flatten().find(|folder| folder.join(format!("lib{library}.so")).exists())
}
