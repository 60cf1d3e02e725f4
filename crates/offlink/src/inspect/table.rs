//! The report for people.

use std::cmp::Reverse;
use std::hash::Hash;

use bstr::ByteSlice;
use bytesize::ByteSize;
use indexmap::IndexMap;
use offlink_formats::Kernel;
use offlink_link::diagnostic::printable;
use offlink_link::names::readable;
use rayon::prelude::*;

use super::options::Options;
use super::report::{ListedImage, Report};
use crate::table::aligned;

/// How many members or kernels `--sizes` lists.
const LARGEST: usize = 20;

pub fn of(report: &Report, options: &Options) -> String {
    let name = printable(&report.path.to_string_lossy());
    if report.images.is_empty() {
        return format!(
            "{name}: no device code{}\n",
            if options.arch.is_empty() { "" } else { " for these architectures" }
        );
    }
    let (count, size) = (report.images.len(), report.device_size());
    let mut parts = vec![format!(
        "{name}: {count} image{}, {} of {} ({})\n",
        if count == 1 { "" } else { "s" },
        ByteSize(size),
        ByteSize(report.size),
        share(size, report)
    )];
    if options.sizes {
        parts.push(totals(report, "TARGET", usize::MAX, |found| {
            Some(format!("{} {}", found.image.target, found.content().name))
        }));
        parts.push(totals(report, "MEMBER", LARGEST, |found| {
            Some(found.member?.to_str_lossy().into())
        }));
        parts.push(largest_kernels(report));
    } else {
        parts.push(images(report));
        if options.kernels {
            parts.par_extend(
                report
                    .images
                    .par_iter()
                    .filter_map(|found| Some(kernels(found, found.kernels.as_ref()?))),
            );
        }
    }
    parts.retain(|part| !part.is_empty());
    parts.join("\n")
}

fn images(report: &Report) -> String {
    let row = |found: &ListedImage| {
        [
            found.number.to_string(),
            found.image.kind.map_or("-".into(), |kind| kind.to_string()),
            found.image.target.to_string(),
            found.content().name.into(),
            found.image.producer().unwrap_or("-".into()),
            ByteSize(found.image.size()).to_string(),
            ByteSize(found.stored_size).to_string(),
            found.member.unwrap_or(found.container.section).to_str_lossy().into(),
        ]
    };
    aligned(
        [">#", "KIND", "TARGET", "CONTENT", "PRODUCER", ">SIZE", ">IN FILE", "WHERE"],
        report.images.iter().map(row),
    )
}

fn kernels(found: &ListedImage, kernels: &[Kernel]) -> String {
    let row = |kernel: &Kernel| {
        let cell = |figure: Option<u64>| figure.map_or("-".into(), |figure| figure.to_string());
        [
            cell(kernel.registers),
            cell(kernel.scalar_registers),
            cell(kernel.shared),
            cell(kernel.scratch),
            cell(kernel.code_size),
            readable(kernel.name),
        ]
    };
    let table = aligned(
        [">REGISTERS", ">SCALAR", ">SHARED", ">SCRATCH", ">CODE", "KERNEL"],
        kernels.iter().map(row),
    );
    if kernels.is_empty() {
        table
    } else {
        format!("Image {}, {}:\n{table}", found.number, found.image.target)
    }
}

fn totals(
    report: &Report,
    heading: &str,
    limit: usize,
    group: impl Fn(&ListedImage) -> Option<String>,
) -> String {
    let sizes = report.images.iter().filter_map(|found| Some((group(found)?, found.stored_size)));
    let row = |(name, Total { size, count })| {
        [ByteSize(size).to_string(), share(size, report), count.to_string(), name]
    };
    aligned([">IN FILE", ">SHARE", ">IMAGES", heading], largest(sizes).take(limit).map(row))
}

fn largest_kernels(report: &Report) -> String {
    let kernels = report.images.iter().flat_map(|found| found.kernels.iter().flatten());
    let sizes = kernels.filter_map(|kernel| Some((kernel.name, kernel.code_size?)));
    let row = |(name, Total { size, count })| {
        [ByteSize(size).to_string(), count.to_string(), readable(name)]
    };
    aligned([">CODE", ">IMAGES", "KERNEL"], largest(sizes).take(LARGEST).map(row))
}

#[derive(Default)]
struct Total {
    size: u64,
    count: usize,
}

/// Each name with the sum and the number of its sizes, the largest first.
fn largest<Name: Hash + Eq>(
    sizes: impl Iterator<Item = (Name, u64)>,
) -> impl Iterator<Item = (Name, Total)> {
    let mut totals: IndexMap<Name, Total> = IndexMap::new();
    for (name, size) in sizes {
        let total = totals.entry(name).or_default();
        total.size = total.size.saturating_add(size);
        total.count += 1;
    }
    totals.sort_by_key(|_, total| Reverse(total.size));
    totals.into_iter()
}

fn share(size: u64, report: &Report) -> String {
    format!("{:.0}%", size as f64 / report.size as f64 * 100.0)
}
