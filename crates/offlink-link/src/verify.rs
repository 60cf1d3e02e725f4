//! The last line of defence: a link succeeds only if the runtime will find all that is registered.

use std::cell::LazyCell;

use foldhash::{HashMap, HashSet};
use offlink_extract::{Unit, Why};
use offlink_formats::entries::OffloadEntry;
use offlink_formats::{Image, SymbolState, program};
use offlink_plan::Job;

use crate::contents::Contents;
use crate::context::{Link, Purpose};
use crate::device::near_misses::rebuild_for;
use crate::diagnostic::{Diagnostic, MAX_LISTED, Result, listed};
use crate::linked::Linked;
use crate::names::readable;
use crate::selection::Selection;

/// Checks that the `images` of `job` have all that its inputs both register and define.
pub fn job(job: &Job, images: &[Image<'static>]) -> Result<()> {
    let _span = tracing::info_span!("check image").entered();
    let contents = Contents::of(images)?;
    let mut missing = HashMap::default();
    for input in job.inputs.iter().filter(|input| input.needed_for.is_none()) {
        let is_lost = |entry: &_| !contents.hold_for(&job.target, entry) && job.keeps(entry);
        for entry in input.registered()?.into_iter().filter(is_lost) {
            let (_, registrants) = missing.entry(entry.name).or_insert((entry, Vec::new()));
            registrants.push(input.source_id);
        }
    }
    if missing.is_empty() {
        return Ok(());
    }
    for name in team_variables([job]) {
        missing.remove(name);
    }
    for input in &job.inputs {
        for symbol in input.symbols()? {
            let Some((entry, registrants)) = missing.get(symbol.name) else { continue };
            let is_own =
                symbol.state == SymbolState::Local && registrants.contains(&input.source_id);
            if symbol.provides() || is_own {
                let message = format!(
                    "{} of {} was lost in the device link for {}",
                    describe(entry),
                    input.source.name(),
                    job.target
                );
                return Err(Diagnostic::new(message)
                    .help("look for a device linker option that hides or drops symbols, such as a version script"));
            }
        }
    }
    Ok(())
}

/// Clang registers an OpenMP variable in a team's memory, though no image can have a symbol for it. The
/// runtime goes on without one.
fn team_variables<'a>(jobs: impl IntoIterator<Item = &'a Job<'a>>) -> HashSet<&'static [u8]> {
    let inputs = jobs.into_iter().flat_map(|job| &job.inputs);
    inputs.flat_map(|input| input.image.names_in_group_memory()).collect()
}

/// Tells whether an entry should be in `contents`, and is not.
fn test_for_loss(selection: &Selection, contents: &Contents) -> impl Fn(&OffloadEntry) -> bool {
    let of_teams = LazyCell::new(|| team_variables(&selection.jobs));
    move |entry| !contents.hold(entry) && !of_teams.contains(entry.name)
}

/// Checks the images of all jobs against the entries of the objects that the host linker will take.
///
/// Each job has passed [`job`], so what is missing here is in no input of any. The cache is not to blame.
pub fn images(link: &Link, selection: &Selection, linked: &Linked) -> Result<()> {
    let _span = tracing::info_span!("check images").entered();
    if !link.options.override_images.is_empty() {
        return Ok(());
    }
    let contents = Contents::of(linked.images.iter().chain(&linked.earlier))?;
    let in_jobs: HashSet<_> =
        selection.jobs.iter().flat_map(|job| &job.inputs).map(|input| input.source_id).collect();
    let is_lost = test_for_loss(selection, &contents);
    let mut lost = Vec::new();
    for (source_id, &(unit, why)) in selection.taken.iter_enumerated() {
        // nvcc's device link registers every member, also those for other GPUs, which the program may never call.
        let is_presumed = link.purpose == Purpose::DeviceOnly && why == Why::Reported;
        if is_presumed && unit.code.nvcc_hook().is_some() && unit.code.is_only_from_nvcc() {
            continue;
        }
        // What an object registers by its own calls has been checked above, if it is in any job.
        let by_calls = match unit.code.images.first() {
            Some(image) if !in_jobs.contains(&source_id) => unit
                .code
                .self_registered(image)
                .map_err(|error| offlink_extract::Error::new(&unit.origin, error))?,
            _ => Vec::new(),
        };
        let is_used = |entry: &_| selection.jobs.iter().all(|job| job.keeps(entry));
        let entries = unit.code.entries.iter().copied().chain(by_calls.into_iter().filter(is_used));
        lost.extend(entries.filter(&is_lost).map(|entry| (unit, entry)));
    }
    let Some(&(first_unit, first)) = lost.first() else { return Ok(()) };
    let more =
        if lost.len() > 1 { format!(" (nor are {} more)", lost.len() - 1) } else { String::new() };
    let mut diagnostic = Diagnostic::new(format!(
        "{} of {} is in no device image{more}",
        describe(&first),
        first_unit.origin
    ));
    for of_unit in lost.chunk_by(|(a, _), (b, _)| std::ptr::eq(*a, *b)).take(MAX_LISTED) {
        let (unit, first) = of_unit[0];
        if lost.len() > 1 {
            let names = listed(of_unit.iter().map(|(_, entry)| readable(entry.name)));
            diagnostic = diagnostic.note(format!("{} registers {names}", unit.origin));
        }
        diagnostic = add_cause(diagnostic, unit, &first, selection);
    }
    Err(diagnostic)
}

fn add_cause(
    diagnostic: Diagnostic,
    unit: &Unit,
    entry: &OffloadEntry,
    selection: &Selection,
) -> Diagnostic {
    let origin = unit.origin.as_str();
    let is_linked = selection
        .jobs
        .iter()
        .flat_map(|job| &job.inputs)
        .any(|input| std::ptr::eq(input.source.code, &unit.code));
    let mut jobs = selection
        .jobs
        .iter()
        .filter(|job| entry.kind.is_none_or(|kind| job.kinds.contains(&kind)))
        .peekable();
    match jobs.peek() {
        _ if let Some(earlier) = selection.inputs.registration => {
            let earlier = &selection.inputs.units[earlier].origin;
            diagnostic
                .note(format!("{earlier} is the result of a device link, which did not have this version of {origin}"))
                .help(format!("make {earlier} again from all inputs, or leave it out"))
        }
        _ if unit.code.images.is_empty() => diagnostic
            .note(format!("{origin} has no device code: it was compiled for the host only, or its .llvm.offloading section was removed"))
            .help(format!("rebuild {origin} with --offload-arch=, and without --offload-host-only")),
        Some(&job) if !is_linked => {
            let own = listed(unit.code.images.iter().map(|image| &image.target));
            let help = rebuild_for(origin, &unit.code, job);
            diagnostic.note(format!("{origin} has code only for {own}, and the program is for {}", listed(jobs.map(|job| &job.target)))).help(help)
        }
        None if !is_linked => diagnostic
            .note(format!("the device code of {origin} names no GPU or no runtime"))
            .help("package it with arch= and kind="),
        _ => diagnostic
            .note(format!("the host code of {origin} registers it, but no device code defines it"))
            .help("define it in both compilations: look for #if on __CUDA_ARCH__ or __HIP_DEVICE_COMPILE__ around it or its use"),
    }
}

/// What the output shows of the host link.
#[derive(Default)]
pub struct OutputCheck {
    /// The kernels and variables that it registers.
    pub registered: HashSet<&'static [u8]>,
    /// How those differ from the images or the prediction. It is the link's error unless the host
    /// linker turns out to have taken other files.
    pub mismatch: Option<Diagnostic>,
}

/// Checks the table that the host linker really made against the images and against the prediction.
pub fn output(link: &Link, selection: &Selection, linked: &Linked) -> Result<OutputCheck> {
    let _span = tracing::info_span!("check output").entered();
    let path = link.line.output();
    let tables = program::registered(link.output.contents()?)
        .map_err(|error| Diagnostic::new(format!("{}: {error}", path.display())))?;
    // The output may be a device, raw binary, or without section headers. Then there is no table to read.
    let Some(tables) = tables else { return Ok(OutputCheck::default()) };
    if !link.options.override_images.is_empty() {
        return Ok(OutputCheck::default());
    }
    let registered = tables.own.iter().chain(&tables.sealed).map(|entry| entry.name).collect();
    let contents = Contents::of(linked.images.iter().chain(&linked.earlier))?;
    let mismatch = without_image(selection, &tables.own, &contents)
        .or_else(|| dropped(selection, &registered));
    Ok(OutputCheck { registered, mismatch })
}

fn without_image(
    selection: &Selection,
    entries: &[OffloadEntry],
    contents: &Contents,
) -> Option<Diagnostic> {
    let entry = entries.iter().copied().find(test_for_loss(selection, contents))?;
    let diagnostic = Diagnostic::new(format!("{} is in no device image", describe(&entry)))
        .note("the host linker took it from an input that offlink could not find, such as a pipe")
        .help("name that object or archive by its path");
    Some(diagnostic)
}

fn dropped(selection: &Selection, registered: &HashSet<&[u8]>) -> Option<Diagnostic> {
    let mut entries =
        selection.units().flat_map(|unit| unit.code.entries.iter().map(move |entry| (unit, entry)));
    let (unit, entry) = entries.find(|(_, entry)| !registered.contains(entry.name))?;
    let sections = listed(unit.code.tables.iter().map(|table| table.section));
    let message = format!(
        "the host linker dropped the registration of {} of {}",
        describe(entry),
        unit.origin
    );
    Some(
        Diagnostic::new(message)
            .help(format!("keep the section {sections} in linker scripts, and its symbols global")),
    )
}

fn describe(entry: &OffloadEntry) -> String {
    format!("{} {}", entry.noun(), readable(entry.name))
}
