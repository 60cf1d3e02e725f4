//! `cargo xtask bench`: offlink beside clang-linker-wrapper, on the same command lines.

mod archives;
mod cold;
mod inputs;

use anyhow::Result;
use offlink_tests::{Sandbox, build_offlink, target_folder};

use crate::measure::{Cost, duration};

type Workload = fn(&mut Sandbox) -> Result<()>;

const WORKLOADS: &[(&str, Workload)] = &[
    ("two-files", cold::two_files),
    ("four-architectures", cold::four_architectures),
    ("large-image", cold::large_image),
    ("unneeded-members", archives::unneeded_members),
    ("needed-members", archives::needed_members),
];

pub fn run(filters: &[String]) -> Result<()> {
    build_offlink("release");
    println!("{} cores\n", cores());
    println!("| Work | Upstream | offlink | Ratio | Also |\n| --- | --- | --- | --- | --- |");
    for (name, workload) in WORKLOADS {
        if filters.is_empty() || filters.iter().any(|filter| name.starts_with(filter)) {
            workload(&mut Sandbox::at(&target_folder().join("bench").join(name)))?;
        }
    }
    Ok(())
}

fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, Into::into)
}

/// Prints a row of the table, and returns how many times faster offlink is.
fn row(work: &str, [upstream, offlink]: [Cost; 2], also: &str) -> f64 {
    let cell = |cost: Cost| format!("{}, {:.0} MB", duration(cost.seconds), cost.megabytes);
    let ratio = upstream.seconds / offlink.seconds;
    println!("| {work} | {} | {} | {ratio:.2}x | {also} |", cell(upstream), cell(offlink));
    ratio
}

fn remark(work: &str, text: &str) {
    println!("| {work} | | | | {text} |");
}
