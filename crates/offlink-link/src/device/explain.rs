//! Adds to a device linker's complaint what it cannot know: the user's files, and the near misses.

use std::os::unix::process::ExitStatusExt;

use bstr::ByteSlice;
use indexmap::IndexMap;
use offlink_extract::{Inputs, Unit};
use offlink_formats::{Arch, DeviceCode, OffloadKind, Symbol, SymbolState, read_symbols};
use offlink_plan::{Job, JobInput, Step, Steps, duplicates, undefined};
use offlink_run::{Error, Flaw};
use rayon::prelude::*;

use crate::diagnostic::{Diagnostic, MAX_LISTED, ending, listed};
use crate::names::{base_name, readable};
use crate::selection::Selection;

pub fn failed_step(error: Error, steps: &Steps, selection: &Selection) -> Diagnostic {
    let (step, status, output) = match error {
        Error::Step { step, status, output } => (step, status, output),
        Error::Launcher { ref problems, .. } => {
            let diagnostic =
                problems.iter().fold(Diagnostic::new(error.to_string()), Diagnostic::note);
            return diagnostic.help("unset OFFLINK_LAUNCHER to link on this machine");
        }
        Error::Incomplete { step, flaw } => return incomplete(&steps.steps[step], steps, flaw),
        other => return other.into(),
    };
    let step = &steps.steps[step];
    let message =
        format!("device link failed for {} ({})", step.label, ending(step.tool.name(), status));
    let mut diagnostic = Diagnostic::new(message).quote(&output);
    let Some(job) = step.job.map(|job| &selection.jobs[usize::from(job)]) else {
        return diagnostic;
    };

    // Our tables also hold references from code that the linker drops, so go by what it complains of.
    let is_blamed =
        |name: &[u8]| mentions(&output, name) || mentions(&output, base_name(name).as_bytes());
    let complains_of =
        |words: &[&str]| words.iter().any(|word| output.to_ascii_lowercase().contains_str(word));
    let missing =
        if complains_of(&["undefined", "unresolved"]) { undefined(job) } else { IndexMap::new() };
    let missing: Vec<_> =
        missing.iter().filter(|(name, _)| is_blamed(name)).take(MAX_LISTED).collect();
    for (name, users) in &missing {
        diagnostic = diagnostic.note(format!("{} is needed by {}", readable(name), listed(*users)));
        diagnostic = near_misses(diagnostic, name, job, selection.inputs);
    }
    if !missing.is_empty() && !selection.inputs.missing.is_empty() {
        diagnostic = diagnostic
            .note(format!("these inputs were not found: {}", listed(&selection.inputs.missing)));
    }
    if complains_of(&["duplicate", "multiple"]) {
        diagnostic = add_duplicates(diagnostic, job);
    } else if missing.is_empty() {
        diagnostic = add_versions(diagnostic.note(linked_from(job)), job);
    }
    match status.signal() {
        Some(signal_hook::consts::SIGKILL) => {
            diagnostic.help("the system kills a process that way when memory runs out")
        }
        _ => diagnostic,
    }
}

fn incomplete(step: &Step, steps: &Steps, flaw: Option<Flaw>) -> Diagnostic {
    let (tool, file) = (step.tool.name(), &steps.files[step.output].origin);
    let problem = match flaw {
        None => format!("{tool} succeeded but did not write {file}"),
        Some(flaw) => format!("{tool} succeeded but its output for {file} is cut off: {flaw}"),
    };
    Diagnostic::new(format!("device link failed for {}: {problem}", step.label))
        .help("the disk is probably full or over its quota; free some space, or set TMPDIR to another directory")
}

pub fn duplicate_symbols(job: &Job) -> Diagnostic {
    add_duplicates(
        Diagnostic::new(format!("device link failed for {}: duplicate symbol", job.target)),
        job,
    )
}

pub fn linked_from(job: &Job) -> String {
    format!("its inputs are {}", listed(job.inputs.iter().map(|input| input.source.name())))
}

/// Whether `text` has `name` as a whole word.
fn mentions(text: &[u8], name: &[u8]) -> bool {
    let in_word = |c: Option<&u8>| c.is_some_and(|c| c.is_ascii_alphanumeric() || *c == b'_');
    text.find_iter(name)
        .any(|at| !in_word(text[..at].last()) && !in_word(text.get(at + name.len())))
}

fn add_duplicates(mut diagnostic: Diagnostic, job: &Job) -> Diagnostic {
    for (name, sources) in duplicates(job).iter().take(MAX_LISTED) {
        diagnostic = diagnostic.note(format!(
            "{} is defined in {}",
            readable(name),
            sources.join(" and in ")
        ));
        diagnostic = diagnostic.help(if name.starts_with(b"__hip_cuid_") {
            "these are copies of one object, or were compiled with the same -cuid; link only one"
        } else {
            "keep one definition, or make them inline or static"
        });
    }
    diagnostic
}

fn add_versions(diagnostic: Diagnostic, job: &Job) -> Diagnostic {
    let versions = job
        .inputs
        .iter()
        .filter_map(|input| Some((input.image.llvm_version()?, input.source.name())));
    let versions: IndexMap<_, _> = versions.collect();
    if versions.len() < 2 {
        return diagnostic;
    }
    let examples =
        versions.iter().map(|(version, source)| format!("{source} is from LLVM {version}"));
    diagnostic
        .note(listed(examples))
        .help("compile them with one version of clang, or with the same -mcode-object-version")
}

/// Says where something like `name` is, and why it does not serve.
fn near_misses(mut diagnostic: Diagnostic, name: &[u8], job: &Job, inputs: &Inputs) -> Diagnostic {
    let find = |test: &(dyn Fn(&Unit) -> Option<String> + Sync)| -> Vec<(&Unit, String)> {
        let found = inputs.units.raw.par_iter().filter_map(|unit| Some((unit, test(unit)?)));
        found.collect::<Vec<_>>().into_iter().take(3).collect()
    };
    let defines = |symbols: &[Symbol]| {
        symbols.iter().any(|symbol| symbol.name == name && symbol.state != SymbolState::Undefined)
    };

    for unit in &inputs.units {
        if let Some((linker, images)) = &unit.code.linked_before
            && images.iter().any(|image| defines(image.symbols().unwrap_or_default()))
        {
            return diagnostic
                .note(format!("{} defines it, but {linker} has linked that code already, which closes it to calls from other files", unit.origin))
                .help(format!("leave out {linker}; in CMake, turn off CUDA_RESOLVE_DEVICE_SYMBOLS for its library"));
        }
    }

    let elsewhere = find(&|unit| {
        let images =
            unit.code.images.iter().filter(|image| defines(image.symbols().unwrap_or_default()));
        Some(listed(images.filter(|image| !image.fits(&job.target)).map(|image| &image.target)))
            .filter(|list| !list.is_empty())
    });
    for (unit, targets) in &elsewhere {
        let origin = unit.origin.as_str();
        diagnostic = diagnostic
            .note(format!("{origin} defines it, but only for {targets}"))
            .help(rebuild_for(origin, &unit.code, job));
    }
    if !elsewhere.is_empty() {
        return diagnostic;
    }

    let is_openmp = job.kinds.contains(&OffloadKind::OpenMp);
    let on_host =
        |bytes| read_symbols(bytes).ok().flatten().is_some_and(|symbols| defines(&symbols));
    let rdc = if job.inputs.iter().any(JobInput::is_from_nvcc) { "-rdc=true" } else { "-fgpu-rdc" };
    let is_closed = |unit: &Unit| unit.code.has_finished_code && unit.code.images.is_empty();
    let host_only = find(&|unit| {
        let reason = match (is_closed(unit) && !is_from_device_link(unit, inputs), is_openmp) {
            _ if !on_host(unit.bytes) => return None,
            (true, false) => return Some(format!("it was compiled without {rdc}")),
            (_, true) if unit.code.images.is_empty() => {
                "it was compiled without offloading, and is it missing `declare target`?"
            }
            (_, true) => "is it missing `declare target`?",
            (_, false) => "is it missing `__device__`?",
        };
        Some(reason.into())
    });
    for (Unit { origin, .. }, reason) in &host_only {
        diagnostic =
            diagnostic.note(format!("{origin} defines it, but only for the host: {reason}"));
    }
    if let Some(library) = inputs
        .libraries
        .iter()
        .find(|library| library.shared && host_only.is_empty() && on_host(library.bytes))
    {
        diagnostic = diagnostic.note(format!(
            "{} defines it, but device code cannot call into a shared library",
            library.path.display()
        ));
    }

    let base = base_name(name);
    let is_alike = |symbol: &&Symbol| {
        symbol.provides()
            && symbol.name != name
            && symbol.name.contains_str(base.rsplit("::").next().unwrap_or(&base))
            && base_name(symbol.name) == base
    };
    let alike = find(&|unit| {
        let mut symbols =
            unit.code.images.iter().flat_map(|image| image.symbols().unwrap_or_default());
        symbols.find(is_alike).map(|symbol| readable(symbol.name))
    });
    for (Unit { origin, .. }, other) in &alike {
        diagnostic = diagnostic.note(format!(
            "{origin} defines {other}: do the declarations agree, also on extern \"C\"?"
        ));
    }

    // Without -fgpu-rdc, a device function that its own file does not use leaves no trace.
    if host_only.is_empty() && alike.is_empty() && !is_openmp {
        let closed = inputs.units.iter().filter(|unit| is_closed(unit) && !unit.code.matters());
        let (linked, finished): (Vec<_>, Vec<_>) =
            closed.partition(|unit| is_from_device_link(unit, inputs));
        if let Some((linker, _)) = linked.iter().find_map(|unit| unit.code.linked_before.as_ref()) {
            diagnostic = diagnostic.note(format!(
                "{linker} is from an earlier device link, whose code is closed to calls from other files"
            ));
        }
        let finished = listed(finished.iter().map(|unit| &unit.origin));
        if !finished.is_empty() {
            diagnostic = diagnostic
                .note(format!(
                    "compiled without {rdc}, and so closed to calls from other files: {finished}"
                ))
                .help(format!("if it is defined there, compile that file with {rdc}"));
        }
    }
    diagnostic
}

/// Whether `unit` is an input or the output of an earlier device link.
fn is_from_device_link(unit: &Unit, inputs: &Inputs) -> bool {
    let mut linkers = inputs.units.iter().filter_map(|other| other.code.linked_before.as_ref());
    unit.code.linked_before.is_some() || linkers.any(|(linker, _)| *linker == unit.origin)
}

/// How to give `origin`, which has `code`, code for `job`.
pub fn rebuild_for(origin: &str, code: &DeviceCode, job: &Job) -> String {
    match &job.target.arch {
        arch if code.nvcc_hook().is_some() => {
            let virtual_arch = arch.to_string().replace("sm_", "compute_");
            format!("rebuild {origin} with -gencode arch={virtual_arch},code={arch}")
        }
        Arch::Generic => format!("rebuild {origin} with -fopenmp-targets={}", job.target.triple),
        arch => format!("rebuild {origin} with --offload-arch={arch}"),
    }
}
