//! `offlink check`: whether each kernel and variable that a program registers is in its images, and
//! whether any image hides a more complete one from its GPU.

use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use bstr::ByteSlice;
use indexmap::IndexSet;
use offlink_files::{keep, map_file};
use offlink_formats::elf::Elf;
use offlink_formats::entries::OffloadEntry;
use offlink_formats::{Image, OffloadKind, Target, program};
use offlink_link::diagnostic::{Diagnostic, MAX_LISTED, Result, printable};
use offlink_link::files::in_file;
use offlink_link::names::readable;
use offlink_link::{Contents, TargetContents};
use serde::Serialize;

use crate::terminal::{print, print_json};

/// The verdict on one file.
struct Verdict {
    entries: usize,
    targets: Vec<TargetVerdict>,
    nowhere: Vec<OffloadEntry<'static>>,
}

struct TargetVerdict {
    kind: Option<OffloadKind>,
    target: Target,
    registered: usize,
    missing: Vec<OffloadEntry<'static>>,
    /// Those of them that its GPU would find in an older or generic image, if this one were not there.
    hidden: Vec<OffloadEntry<'static>>,
}

impl Verdict {
    fn hidden(&self) -> usize {
        self.targets.iter().map(|target| target.hidden.len()).sum()
    }

    fn is_good(&self) -> bool {
        self.nowhere.is_empty() && self.hidden() == 0
    }
}

pub fn run(files: &[PathBuf], as_json: bool) -> Result<ExitCode> {
    let mut verdicts = Vec::new();
    for file in files {
        verdicts.push((file, judge(file).map_err(|error| in_file(file)(error.message()))?));
    }
    if as_json {
        print_json(&Vec::from_iter(
            verdicts.iter().map(|(file, verdict)| FileJson::of(file, verdict)),
        ));
    } else {
        for (file, verdict) in &verdicts {
            print(to_text(file, verdict));
        }
    }
    let all_good = verdicts.iter().all(|(_, verdict)| verdict.is_good());
    Ok(if all_good { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn judge(path: &Path) -> Result<Verdict> {
    if !path.metadata()?.is_file() {
        return Err(Diagnostic::new("it is not a regular file"));
    }
    let bytes = map_file(path)?;
    let images = program::images(bytes, &keep)?;
    let registered = program::registered(bytes)?
        .ok_or_else(|| Diagnostic::new("it is not an ELF or Windows program or shared library"))?;
    if Elf::parse(bytes).is_ok_and(|file| file.is_relocatable()) && !registered.own.is_empty() {
        return Err(Diagnostic::new("it is an object whose device code has not been linked yet"));
    }
    let entries: IndexSet<_> = registered.own.iter().chain(&registered.sealed).copied().collect();
    let contents = Contents::of(&images)?;
    let targets = contents.targets().iter().map(|own| {
        let served = || entries.iter().filter(|entry| own.serves(entry));
        TargetVerdict {
            kind: own.kind,
            target: own.target.clone(),
            registered: served().count(),
            missing: served().filter(|entry| !own.holds(entry)).copied().collect(),
            hidden: hidden_by(own, &registered.own, &contents, &images),
        }
    });
    let nowhere = entries.iter().filter(|entry| !contents.hold(entry)).copied().collect();
    Ok(Verdict { entries: entries.len(), targets: targets.collect(), nowhere })
}

/// The `entries` that are not in the image `own`, but in another that runs on its GPU.
fn hidden_by(
    own: &TargetContents,
    entries: &[OffloadEntry<'static>],
    contents: &Contents,
    images: &[Image],
) -> Vec<OffloadEntry<'static>> {
    let &TargetContents { kind, target, .. } = own;
    let entries = entries.iter().filter(|entry| own.serves(entry));
    let (present, mut missing): (Vec<OffloadEntry>, Vec<_>) =
        entries.partition(|entry| own.holds(entry));
    // An image with only other kernels is from another device link, and is registered by itself.
    let has_kernels = |image: &Image| image.kernels().is_ok_and(|kernels| !kernels.is_empty());
    if present.is_empty()
        && images
            .iter()
            .any(|image| image.kind == kind && image.target == *target && has_kernels(image))
    {
        return Vec::new();
    }
    missing.retain(|entry| {
        let mut others = contents.targets().iter();
        others.any(|other| other.kind == kind && other.target.fits(target) && other.holds(entry))
    });
    missing
}

fn to_text(file: &Path, verdict: &Verdict) -> String {
    let list = |lines: &mut Vec<String>, what: &str, entries: &[OffloadEntry]| {
        for entry in entries.iter().take(MAX_LISTED) {
            lines.push(format!("{what}: {} {}", entry.noun(), readable(entry.name)));
        }
        if entries.len() > MAX_LISTED {
            lines.push(format!("{what}: {} more; --json lists all", entries.len() - MAX_LISTED));
        }
    };
    let summary = match (verdict.nowhere.len(), verdict.entries) {
        (0, _) if verdict.hidden() > 0 => {
            "BROKEN: a GPU would load an image that lacks what an older or generic one has".into()
        }
        (0, 0) if verdict.targets.is_empty() => "ok: it has no device code".into(),
        (0, 0) => "ok: nothing is checked, as it has no table of kernels".into(),
        (0, all) => format!("ok: {all} of {all} kernels and variables found"),
        (lost, all) => format!("BROKEN: {lost} of {all} kernels and variables are in no image"),
    };
    let mut lines = vec![format!("{}: {summary}", file.display())];
    for TargetVerdict { kind, target, registered, missing, hidden } in &verdict.targets {
        let kind = kind.map_or_default(|kind| format!("{kind} "));
        lines.push(format!("  {kind}{target}: {} of {registered}", registered - missing.len()));
        list(&mut lines, "    missing", missing);
        list(&mut lines, "    only in an image that this one hides", hidden);
    }
    list(&mut lines, "  in no image", &verdict.nowhere);
    lines.iter().map(|line| printable(line) + "\n").collect()
}

/// The report for scripts. `docs/json.md` describes it.
#[derive(Serialize)]
struct FileJson<'a> {
    file: Cow<'a, str>,
    in_no_image: Vec<EntryJson>,
    ok: bool,
    registered: usize,
    targets: Vec<TargetJson<'a>>,
}

#[derive(Serialize)]
struct TargetJson<'a> {
    arch: String,
    hidden: Vec<EntryJson>,
    kind: Option<&'static str>,
    missing: Vec<EntryJson>,
    registered: usize,
    triple: &'a str,
}

#[derive(Serialize)]
struct EntryJson {
    name: String,
    symbol: Cow<'static, str>,
    r#type: &'static str,
}

impl<'a> FileJson<'a> {
    fn of(file: &'a Path, verdict: &'a Verdict) -> Self {
        Self {
            file: file.to_string_lossy(),
            in_no_image: verdict.nowhere.iter().map(EntryJson::of).collect(),
            ok: verdict.is_good(),
            registered: verdict.entries,
            targets: verdict.targets.iter().map(TargetJson::of).collect(),
        }
    }
}

impl<'a> TargetJson<'a> {
    fn of(verdict: &'a TargetVerdict) -> Self {
        Self {
            arch: verdict.target.arch.to_string(),
            hidden: verdict.hidden.iter().map(EntryJson::of).collect(),
            kind: verdict.kind.map(OffloadKind::name),
            missing: verdict.missing.iter().map(EntryJson::of).collect(),
            registered: verdict.registered,
            triple: verdict.target.triple.as_str(),
        }
    }
}

impl EntryJson {
    fn of(entry: &OffloadEntry<'static>) -> Self {
        Self { name: readable(entry.name), symbol: entry.name.to_str_lossy(), r#type: entry.noun() }
    }
}
