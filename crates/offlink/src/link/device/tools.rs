//! Finds the programs that a plan's steps run.

use std::collections::HashMap;
use std::path::PathBuf;

use foldhash::HashSet;
use offlink_plan::{Job, JobInput, Steps, Tool};
use offlink_run::Found;

use crate::diagnostic::{Diagnostic, Result};
use crate::doctor::remedy;
use crate::link::Link;

/// A dry run shows a missing tool by its name.
pub fn find_all(link: &Link, steps: &Steps, jobs: &[Job]) -> Result<HashMap<Tool, PathBuf>> {
    let mut paths = HashMap::new();
    for step in &steps.steps {
        if paths.contains_key(&step.tool) {
            continue;
        }
        let users = steps.steps.iter().filter(|other| other.tool == step.tool);
        let served: HashSet<usize> = users.filter_map(|step| step.job).collect();
        let served = (0..jobs.len()).filter(|job| served.contains(job)).map(|job| &jobs[job]);
        let path = match find(link, step.tool, &step.label, served) {
            Err(_) if link.options.dry_run => step.tool.name().into(),
            found => found?.path,
        };
        paths.insert(step.tool, path);
    }
    Ok(paths)
}

/// Finds `tool`, new enough for all the bitcode of `jobs`.
pub fn find<'a>(
    link: &Link,
    tool: Tool,
    label: &str,
    jobs: impl Iterator<Item = &'a Job<'a>>,
) -> Result<Found> {
    let version = |input: &'a JobInput| Some((input.image.llvm_version()?, input.source.name));
    let newest = jobs
        .flat_map(|job| &job.inputs)
        .filter(|_| !tool.is_nvidia())
        .filter_map(version)
        .max_by_key(|found| found.0);
    link.toolchain()?.find(tool, newest.map(|found| found.0)).map_err(|problem| {
        let need = newest.map_or(String::new(), |(version, source)| {
            format!(" {version} or later, as {source} is from LLVM {version}")
        });
        Diagnostic::new(format!("the device link for {label} needs {}{need}", tool.name()))
            .note(problem)
            .help(remedy(tool, newest.map(|found| found.0)))
            .help("`offlink doctor` shows the tools that are found")
    })
}
