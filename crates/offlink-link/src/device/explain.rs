//! Adds to a device linker's complaint what it cannot know: the user's files, and the near misses.

use std::os::unix::process::ExitStatusExt;

use bstr::ByteSlice;
use indexmap::IndexMap;
use offlink_plan::{Job, Step, Steps, duplicates, undefined};
use offlink_run::{Error, Flaw};

use super::near_misses;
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
        diagnostic = near_misses::add(diagnostic, name, job, selection.inputs);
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
