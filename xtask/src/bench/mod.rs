//! `cargo xtask bench`: offlink beside clang-linker-wrapper, on the same command lines.

mod archives;
mod cached;
mod chart;
mod cluster;
mod cold;
mod inputs;
mod memory;
mod model;
mod quality;
mod solver;
mod split;
mod sweep;
mod tools;

use std::collections::BTreeSet;
use std::sync::Mutex;

use anyhow::Result;
use offlink_tests::{Sandbox, build_offlink, target_folder};
use xshell::Shell;

use crate::measure::{Cost, WrapperLine, duration, once};
use crate::setup;

type Workload = fn(&mut Sandbox) -> Result<()>;

const WORKLOADS: &[(&str, Workload)] = &[
    ("solver-hip", solver::hip),
    ("solver-unused", solver::hip_with_unused_loops),
    ("solver-thrust", solver::thrust),
    ("solver-openmp", solver::openmp),
    ("solver-no-rdc", solver::hip_without_rdc),
    ("solver-old-driver", solver::hip_by_old_driver),
    ("solver-nvcc-lto", solver::nvcc::with_lto),
    ("solver-nvcc-plain", solver::nvcc::without_lto),
    ("many-callers", memory::many_callers),
    ("two-files", cold::two_files),
    ("four-architectures", cold::four_architectures),
    ("large-image", cold::large_image),
    ("unneeded-members", archives::unneeded_members),
    ("needed-members", archives::needed_members),
    ("warm", cached::two_files),
    ("host-edit", cached::host_edit),
    ("miss", cached::miss),
    ("kernel-edit", split::kernel_edit),
    ("many-programs", split::many_programs),
    ("openmp-reductions", split::openmp_reductions),
    ("openmp-light", split::openmp_light),
    ("thrust", split::thrust),
    ("unsuited", split::unsuited),
    ("tenfold", split::tenfold),
    ("tools-small", tools::small_files),
    ("tools-large", tools::large_files),
    ("tools-archives", tools::archives),
    ("old-driver", tools::old_driver),
    ("inspect", tools::inspect),
    ("as-linker", sweep::as_linker),
    ("sweep-links", sweep::cold_links),
    ("sweep-members", sweep::many_members),
    ("sweep-commands", sweep::commands),
    ("sweep-cache", sweep::full_cache),
    ("sweep-calls", sweep::system_calls),
    ("cluster", cluster::model),
];

/// The rows that have been printed.
static ROWS: Mutex<Vec<(String, [Cost; 2])>> = Mutex::new(Vec::new());

/// The name `chart` stands for the workloads that the chart shows.
pub fn run(shell: &Shell, filters: &[String]) -> Result<()> {
    let is_wanted = |name: &str| {
        let selects = |filter: &String| {
            name.starts_with(filter) || filter == "chart" && chart::WORKLOADS.contains(&name)
        };
        filters.is_empty() || filters.iter().any(selects)
    };
    if is_wanted("cluster") {
        setup::for_slow_tests(shell)?;
    } else {
        setup::everything(shell)?;
    }
    build_offlink("release");
    println!("{} cores\n", cores());
    println!("| Work | Upstream | offlink | Ratio | Also |\n| --- | --- | --- | --- | --- |");
    for (name, workload) in WORKLOADS {
        if is_wanted(name) {
            workload(&mut Sandbox::at(&target_folder().join("bench").join(name)))?;
        }
    }
    if solver::COLD_WORKLOADS.into_iter().all(is_wanted) {
        solver::summarise_cold_links(&ROWS.lock().expect("no thread has panicked"));
    }
    if chart::WORKLOADS.into_iter().all(is_wanted) {
        chart::draw(&ROWS.lock().expect("no thread has panicked"), cores())?;
    }
    Ok(())
}

fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, Into::into)
}

/// Upstream with whichever of its settings for parallel work is fastest.
fn upstream_at_best(sandbox: &Sandbox, line: &WrapperLine) -> Result<Cost> {
    // Only LLVM 20 and later generate code in lld.
    let settings = if sandbox.llvm > 19 {
        partition_counts().into_iter().map(upstream_options).collect()
    } else {
        vec![format!("--wrapper-jobs={}", cores())]
    };
    let costs: Vec<_> = settings
        .iter()
        .map(|options| once(sandbox, &line.upstream(options)))
        .collect::<Result<_>>()?;
    Ok(costs.into_iter().min_by(|a, b| a.seconds.total_cmp(&b.seconds)).unwrap_or_default())
}

/// The numbers of LTO partitions that upstream is tried with. Clang's default for HIP is 8.
fn partition_counts() -> BTreeSet<usize> {
    [1, cores(), 8].into()
}

/// In the spelling that both lld and clang-nvlink-wrapper take.
fn partitions_option(count: usize) -> String {
    format!("--plugin-opt=lto-partitions={count}")
}

fn upstream_options(partitions: usize) -> String {
    format!("--wrapper-jobs={} --device-linker={}", cores(), partitions_option(partitions))
}

/// Prints a row of the table, and returns how many times faster offlink is.
fn row(work: &str, [upstream, offlink]: [Cost; 2], also: &str) -> f64 {
    let cell = |cost: Cost| format!("{}, {:.0} MB", duration(cost.seconds), cost.megabytes);
    let ratio = upstream.seconds / offlink.seconds;
    println!("| {work} | {} | {} | {ratio:.2}x | {also} |", cell(upstream), cell(offlink));
    ROWS.lock().expect("no thread has panicked").push((work.into(), [upstream, offlink]));
    ratio
}

fn remark(work: &str, text: &str) {
    println!("| {work} | | | | {text} |");
}
