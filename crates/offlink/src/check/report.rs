//! The verdict as text and as JSON.

use std::borrow::Cow;
use std::path::Path;

use bstr::ByteSlice;
use offlink_formats::OffloadKind;
use offlink_formats::entries::OffloadEntry;
use offlink_formats::program::{DeviceLink, DeviceLinker};
use offlink_link::diagnostic::{MAX_LISTED, printable};
use offlink_link::names::readable;
use serde::Serialize;

use super::verdict::{Excuse, TargetVerdict, Verdict};

pub fn to_text(file: &Path, verdict: &Verdict) -> String {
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
        (0, 0) => "ok: it registers no kernels or variables".into(),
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
    for (excuse, what) in [
        (Excuse::TeamVariable, "  not counted, as it may be in a team's memory"),
        (Excuse::DroppedByNvlink, "  not counted, as nvlink drops what is unused"),
    ] {
        let excused = verdict.excused.iter().filter(|(_, own)| *own == excuse);
        list(&mut lines, what, &Vec::from_iter(excused.map(|(entry, _)| *entry)));
    }
    for kind in &verdict.counted_in_images {
        lines.push(format!("  {kind} kernels are counted in the images, not in the host code"));
    }
    if !verdict.targets.is_empty() {
        lines.push(format!("  device link: {}", describe(&verdict.device_links)));
    }
    lines.iter().map(|line| printable(line) + "\n").collect()
}

fn describe(links: &[DeviceLink]) -> String {
    let by = |link: &DeviceLink| match link.linker {
        DeviceLinker::Offlink => "by offlink",
        DeviceLinker::Nvcc | DeviceLinker::Other => "by another tool",
    };
    match links {
        [] => "none, as without -fgpu-rdc".into(),
        [first, rest @ ..] if rest.iter().all(|link| by(link) == by(first)) => by(first).into(),
        _ => Vec::from_iter(links.iter().map(|link| format!("{} {}", link.kind, by(link))))
            .join(", "),
    }
}

/// The report for scripts. `docs/json.md` describes it.
#[derive(Serialize)]
pub struct FileJson<'a> {
    counted_in_images: Vec<&'static str>,
    file: Cow<'a, str>,
    in_no_image: Vec<EntryJson>,
    linked_by_offlink: bool,
    not_counted: Vec<EntryJson>,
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
    pub fn of(file: &'a Path, verdict: &'a Verdict) -> Self {
        Self {
            counted_in_images: verdict.counted_in_images.iter().map(|kind| kind.name()).collect(),
            file: file.to_string_lossy(),
            in_no_image: verdict.nowhere.iter().map(EntryJson::of).collect(),
            linked_by_offlink: verdict.is_linked_by_offlink(),
            not_counted: verdict.excused.iter().map(|(entry, _)| EntryJson::of(entry)).collect(),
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
