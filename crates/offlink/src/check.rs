//! `offlink check`, and the rule that it shares with the link: each kernel and variable that a
//! program registers must be in at least one of the images that its runtime is given.
//! A finished program is also searched for images that hide a more complete one from their GPU.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use bstr::ByteSlice;
use indexmap::{IndexMap, IndexSet};
use offlink_extract::{keep, map_file};
use offlink_formats::elf::Elf;
use offlink_formats::entries::Entry;
use offlink_formats::{Exports, Image, OffloadKind, Target, program};
use serde_json::json;

use crate::diagnostic::{MAX_LISTED, Result, print, printable};
use crate::files::in_file;
use crate::names::readable;

/// What the runtimes can find, by runtime and target.
pub struct Contents<'a>(IndexMap<(Option<OffloadKind>, &'a Target), Vec<Exports<'static>>>);

impl<'a> Contents<'a> {
    pub fn of(
        images: impl IntoIterator<Item = &'a Image<'static>>,
    ) -> offlink_formats::Result<Self> {
        let mut contents: IndexMap<_, Vec<_>> = IndexMap::new();
        for image in images {
            contents.entry((image.kind, &image.target)).or_default().push(image.exports()?);
        }
        Ok(Self(contents))
    }

    /// Whether any image has `entry`.
    pub fn hold(&self, entry: &Entry) -> bool {
        self.0.iter().any(|(key, exports)| serves(key.0, entry) && holds(exports, entry))
    }

    /// Whether the image for `target` has `entry`.
    pub fn hold_for(&self, target: &Target, entry: &Entry) -> bool {
        self.0.iter().any(|(key, exports)| key.1 == target && holds(exports, entry))
    }
}

fn serves(kind: Option<OffloadKind>, entry: &Entry) -> bool {
    entry.kind.is_none() || entry.kind == kind
}

fn holds(exports: &[Exports], entry: &Entry) -> bool {
    exports.iter().any(|exports| exports.may_hold(entry.name))
}

/// The verdict on one file.
struct Verdict {
    entries: usize,
    targets: Vec<TargetVerdict>,
    nowhere: Vec<Entry<'static>>,
}

struct TargetVerdict {
    kind: Option<OffloadKind>,
    target: Target,
    registered: usize,
    missing: Vec<Entry<'static>>,
    /// Those of them that its GPU would find in an older or generic image, if this one were not there.
    hidden: Vec<Entry<'static>>,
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
        verdicts.push((file, judge(file).map_err(in_file(file))?));
    }
    if as_json {
        print(format!(
            "{:#}\n",
            json!(
                verdicts.iter().map(|(file, verdict)| to_json(file, verdict)).collect::<Vec<_>>()
            )
        ));
    } else {
        verdicts.iter().for_each(|(file, verdict)| print(to_text(file, verdict)));
    }
    let all_good = verdicts.iter().all(|(_, verdict)| verdict.is_good());
    Ok(if all_good { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn judge(path: &Path) -> std::result::Result<Verdict, Box<dyn std::error::Error>> {
    if !path.metadata()?.is_file() {
        return Err("it is not a regular file".into());
    }
    let bytes = map_file(path)?;
    let images = program::images(bytes, &keep)?;
    let registered = program::registered(bytes)?
        .ok_or("it is not an ELF or Windows program or shared library")?;
    if Elf::parse(bytes).is_ok_and(|file| file.is_relocatable()) && !registered.own.is_empty() {
        return Err("it is an object whose device code has not been linked yet".into());
    }
    let entries: IndexSet<_> = registered.own.iter().chain(&registered.sealed).copied().collect();
    let contents = Contents::of(&images)?;
    let targets = contents.0.iter().map(|(&(kind, target), exports)| {
        let own = || entries.iter().filter(|entry| serves(kind, entry));
        let missing = own().filter(|entry| !holds(exports, entry)).copied().collect();
        let hidden = hidden_by(kind, target, &registered.own, &contents, &images);
        TargetVerdict { kind, target: target.clone(), registered: own().count(), missing, hidden }
    });
    let nowhere = entries.iter().filter(|entry| !contents.hold(entry)).copied().collect();
    Ok(Verdict { entries: entries.len(), targets: targets.collect(), nowhere })
}

/// The `entries` that are not in the image for `target`, but in another that runs on its GPU.
fn hidden_by(
    kind: Option<OffloadKind>,
    target: &Target,
    entries: &[Entry<'static>],
    contents: &Contents,
    images: &[Image],
) -> Vec<Entry<'static>> {
    let entries = entries.iter().filter(|entry| serves(kind, entry));
    let (present, mut missing): (Vec<Entry>, Vec<_>) =
        entries.partition(|entry| holds(&contents.0[&(kind, target)], entry));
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
        let mut others = contents
            .0
            .iter()
            .filter(|((other_kind, other), _)| *other_kind == kind && other.fits(target));
        others.any(|(_, exports)| holds(exports, entry))
    });
    missing
}

fn to_text(file: &Path, verdict: &Verdict) -> String {
    let list = |lines: &mut Vec<String>, what: &str, entries: &[Entry]| {
        lines.extend(
            entries
                .iter()
                .take(MAX_LISTED)
                .map(|entry| format!("{what}: {} {}", entry.noun(), readable(entry.name))),
        );
        lines.extend(
            (entries.len() > MAX_LISTED)
                .then(|| format!("{what}: {} more; --json lists all", entries.len() - MAX_LISTED)),
        );
    };
    let summary = match (verdict.nowhere.len(), verdict.entries) {
        (0, _) if verdict.hidden() > 0 => {
            "BROKEN, a GPU would load an image that lacks what an older or generic one has".into()
        }
        (0, 0) if verdict.targets.is_empty() => "ok, it has no device code".into(),
        (0, 0) => "ok, but it has no table of kernels to check its images against".into(),
        (0, all) => format!("ok, all that it registers ({all}) is in an image"),
        (lost, all) => format!("BROKEN, of all that it registers ({all}), no image has {lost}"),
    };
    let mut lines = vec![format!("{}: {summary}", file.display())];
    for TargetVerdict { kind, target, registered, missing, hidden } in &verdict.targets {
        let kind = kind.map_or(String::new(), |kind| format!("{kind} "));
        lines.push(format!("  {kind}{target}: {} of {registered}", registered - missing.len()));
        list(&mut lines, "    missing", missing);
        list(&mut lines, "    only in an image that this one hides", hidden);
    }
    list(&mut lines, "  in no image", &verdict.nowhere);
    lines.iter().map(|line| printable(line) + "\n").collect()
}

fn to_json(file: &Path, verdict: &Verdict) -> serde_json::Value {
    let list = |entries: &[Entry]| -> Vec<_> {
        entries.iter().map(|e| json!({ "symbol": e.name.to_str_lossy(), "name": readable(e.name), "type": e.noun() })).collect()
    };
    let targets = verdict.targets.iter().map(|TargetVerdict { kind, target, registered, missing, hidden }| {
        json!({
            "kind": kind.map(OffloadKind::name), "triple": target.triple.as_str(), "arch": target.arch.to_string(),
            "registered": registered, "missing": list(missing), "hidden": list(hidden),
        })
    });
    json!({
        "file": file.to_string_lossy(), "ok": verdict.is_good(), "registered": verdict.entries,
        "targets": targets.collect::<Vec<_>>(), "in_no_image": list(&verdict.nowhere),
    })
}
