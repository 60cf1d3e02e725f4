//! `offlink inspect --diff`: the kernels whose figures differ between two builds.

mod changes;

use clap::ValueEnum;
use offlink_formats::Kernel;
use offlink_link::diagnostic::{Diagnostic, Result, listed};
use offlink_link::files::in_file;
use serde::Serialize;

pub use self::changes::Figure;
use self::changes::{Change, Kernels, compare, kernels_of};
use super::json;
use super::options::Options;
use super::report::Report;
use crate::table::aligned;
use crate::terminal::{print, print_json};

pub fn run(options: &Options) -> Result<()> {
    let [old, new] = &options.files[..] else {
        return Err(Diagnostic::new("--diff takes two files, the old one and the new one"));
    };
    let (changes, unchanged) = compare(read(old, options)?, read(new, options)?);
    let regressions = |change: &Change| {
        let has_grown = |figure: &Figure| change.has_grown(*figure, options.tolerance);
        Vec::from_iter(options.fail_on.iter().copied().filter(has_grown))
    };
    if options.json {
        let changes = changes.iter().map(|change| ChangeJson::of(change, regressions(change)));
        print_json(&DiffJson { changes: changes.collect(), unchanged });
    } else {
        print(to_text(&changes, unchanged));
    }
    let failed = Vec::from_iter(changes.iter().filter(|change| !regressions(change).is_empty()));
    if failed.is_empty() {
        return Ok(());
    }
    let figures = failed.iter().flat_map(|change| regressions(change));
    let figures =
        listed(figures.filter_map(|it| Some(it.to_possible_value()?.get_name().to_owned())));
    let kernels = listed(failed.iter().map(|change| &change.name));
    Err(Diagnostic::new(format!("{} has regressed in {figures}", new.display()))
        .note(format!("see {kernels}")))
}

/// A job in CI must not pass because there was nothing to compare.
fn read(path: &std::path::Path, options: &Options) -> Result<Kernels> {
    let kernels = kernels_of(&Report::of(path, options)?);
    if kernels.is_empty() {
        return Err(in_file(path)("it has no kernel in machine code")
            .help("compare programs, libraries or objects whose device code has been linked"));
    }
    Ok(kernels)
}

fn to_text(changes: &[Change], unchanged: usize) -> String {
    let row = |change: &Change| {
        let cell = |figure: fn(&Kernel) -> Option<u64>| match (
            change.old.as_ref().and_then(figure),
            change.new.as_ref().and_then(figure),
        ) {
            (Some(old), Some(new)) if old != new => format!("{old} -> {new}"),
            (old, new) => new.or(old).map_or("-".into(), |value| value.to_string()),
        };
        [
            change.status().into(),
            change.target.to_string(),
            cell(|kernel| kernel.registers),
            cell(|kernel| kernel.scalar_registers),
            cell(|kernel| kernel.spills),
            cell(|kernel| kernel.shared),
            cell(|kernel| kernel.scratch),
            cell(|kernel| kernel.code_size),
            change.name.clone(),
        ]
    };
    #[rustfmt::skip]
    let headings =
        ["", "TARGET", ">REGISTERS", ">SCALAR", ">SPILLS", ">SHARED", ">SCRATCH", ">CODE", "KERNEL"];
    let count = |status| changes.iter().filter(|change| change.status() == status).count();
    let [changed, added, removed] = ["changed", "added", "removed"].map(count);
    format!("Kernels: {changed} changed, {added} added, {removed} removed, {unchanged} the same\n")
        + &aligned(headings, changes.iter().map(row))
}

/// The report for scripts. `docs/json.md` describes it.
#[derive(Serialize)]
struct DiffJson<'a> {
    changes: Vec<ChangeJson<'a>>,
    unchanged: usize,
}

#[derive(Serialize)]
struct ChangeJson<'a> {
    arch: String,
    name: &'a str,
    new: Option<json::Kernel<'static>>,
    old: Option<json::Kernel<'static>>,
    regressions: Vec<Figure>,
    triple: &'a str,
}

impl<'a> ChangeJson<'a> {
    fn of(change: &'a Change, regressions: Vec<Figure>) -> Self {
        Self {
            arch: change.target.arch.to_string(),
            name: &change.name,
            new: change.new.as_ref().map(json::Kernel::of),
            old: change.old.as_ref().map(json::Kernel::of),
            regressions,
            triple: change.target.triple.as_str(),
        }
    }
}
