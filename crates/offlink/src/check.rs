//! `offlink check`, and the rule that it shares with the link: each kernel and variable that a
//! program registers must be in at least one of the images that its runtime is given.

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
    let all_good = verdicts.iter().all(|(_, verdict)| verdict.nowhere.is_empty());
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
    let entries: IndexSet<_> = registered.own.into_iter().chain(registered.sealed).collect();
    let contents = Contents::of(&images)?;
    let targets = contents.0.iter().map(|(&(kind, target), exports)| {
        let own = || entries.iter().filter(|entry| serves(kind, entry));
        let missing = own().filter(|entry| !holds(exports, entry)).copied().collect();
        TargetVerdict { kind, target: target.clone(), registered: own().count(), missing }
    });
    let nowhere = entries.iter().filter(|entry| !contents.hold(entry)).copied().collect();
    Ok(Verdict { entries: entries.len(), targets: targets.collect(), nowhere })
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
        (0, 0) if verdict.targets.is_empty() => "ok, it has no device code".into(),
        (0, 0) => "ok, but it has no table of kernels to check its images against".into(),
        (0, all) => format!("ok, all that it registers ({all}) is in an image"),
        (lost, all) => format!("BROKEN, of all that it registers ({all}), no image has {lost}"),
    };
    let mut lines = vec![format!("{}: {summary}", file.display())];
    for TargetVerdict { kind, target, registered, missing } in &verdict.targets {
        let kind = kind.map_or(String::new(), |kind| format!("{kind} "));
        lines.push(format!("  {kind}{target}: {} of {registered}", registered - missing.len()));
        list(&mut lines, "    missing", missing);
    }
    list(&mut lines, "  in no image", &verdict.nowhere);
    lines.iter().map(|line| printable(line) + "\n").collect()
}

fn to_json(file: &Path, verdict: &Verdict) -> serde_json::Value {
    let list = |entries: &[Entry]| -> Vec<_> {
        entries.iter().map(|e| json!({ "symbol": e.name.to_str_lossy(), "name": readable(e.name), "type": e.noun() })).collect()
    };
    let targets = verdict.targets.iter().map(|TargetVerdict { kind, target, registered, missing }| {
        json!({
            "kind": kind.map(OffloadKind::name), "triple": target.triple.as_str(), "arch": target.arch.to_string(),
            "registered": registered, "missing": list(missing),
        })
    });
    json!({
        "file": file.to_string_lossy(), "ok": verdict.nowhere.is_empty(), "registered": verdict.entries,
        "targets": targets.collect::<Vec<_>>(), "in_no_image": list(&verdict.nowhere),
    })
}
