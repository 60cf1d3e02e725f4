//! What Slurm's `srun` has to be told beyond the user's arguments.

use std::env;
use std::ffi::OsString;
use std::num::NonZeroU16;
use std::sync::atomic::{AtomicUsize, Ordering};

use offlink_plan::Step;

use crate::memory;

/// In an allocation, a plain srun would start a copy on every node. It would also inherit the CPU mask
/// of a step that runs the build, and `sbatch --export=NONE`.
const ALWAYS: &str =
    "--ntasks=1 --nodes=1 --cpu-bind=none --export=ALL --mpi=none --input=none --job-name=offlink";
/// Slurm kills a step that takes more memory than it asked for, so it asks for plenty.
const MEMORY_MARGIN: u64 = 4;
const SMALLEST_MEMORY: u64 = 512 << 20;
/// From here on, the ids of steps are those of a batch script or an interactive shell.
const FIRST_SPECIAL_STEP: u64 = 0xffff_fff0;
/// More than any cluster has.
const MAX_NODES: usize = 1 << 20;

/// offlink's options, and then the user's arguments, whose options win.
pub(super) fn options(
    arguments: &[OsString],
    step: &Step,
    losses: u32,
    unfit: &[&str],
) -> Vec<OsString> {
    let excluded = value_position(arguments, "-x", "--exclude");
    let is_any_node = excluded.or(value_position(arguments, "-w", "--nodelist")).is_none();
    let mut ours = Vec::from_iter(ALWAYS.split(' ').map(String::from));
    ours.extend(placement(is_any_node && unfit.is_empty()));
    ours.extend(memory_option(arguments, step, losses));
    let mut arguments = arguments.to_vec();
    if !unfit.is_empty() {
        let unfit = unfit.join(",");
        // Only the last `--exclude` counts.
        match excluded.and_then(|position| arguments.get_mut(position)) {
            Some(list) => list.push(format!(",{unfit}")),
            None => ours.push(format!("--exclude={unfit}")),
        }
    }
    ours.into_iter().map(OsString::from).chain(arguments).collect()
}

fn placement(may_choose_node: bool) -> Vec<String> {
    static LAUNCHES: AtomicUsize = AtomicUsize::new(0);
    if env::var_os("SLURM_JOB_ID").is_none() {
        return vec!["--cpus-per-task=1".into()];
    }
    let mut options = vec!["--exact".into(), "--gres=none".into()];
    if number("SLURM_STEP_ID").is_none_or(|id| id >= FIRST_SPECIAL_STEP) {
        options.push("--cpus-per-task=1".into());
        return options;
    }
    // The step that runs the build holds its CPUs until the build ends, so ours have to overlap it.
    // Slurm keeps no count of such steps, and would put them all on the first CPU of the first node.
    let nodes = allocation().unwrap_or(vec![1]);
    let cpus = nodes.iter().min().unwrap_or(&1);
    options.extend(["--overlap".into(), format!("--cpus-per-task={cpus}")]);
    let turn = LAUNCHES.fetch_add(1, Ordering::Relaxed);
    if may_choose_node {
        options.push(format!("--relative={}", turn % nodes.len()));
    }
    options
}

fn memory_option(arguments: &[OsString], step: &Step, losses: u32) -> Option<String> {
    let is_given = env::var_os("SLURM_MEM_PER_CPU").is_some()
        || arguments
            .iter()
            .any(|argument| starts_with(argument, "--mem") && !starts_with(argument, "--mem-bind"));
    if is_given {
        return None;
    }
    // It doubles with each loss, whose cause may have been this limit.
    let bytes = (memory::estimate(step) * MEMORY_MARGIN).max(SMALLEST_MEMORY) << losses;
    let mut mebibytes = bytes >> 20;
    if let Some(allocated @ 1..) = number("SLURM_MEM_PER_NODE") {
        mebibytes = mebibytes.min(allocated);
    }
    Some(format!("--mem={mebibytes}M"))
}

/// Which argument ends with the last value that `arguments` give an option.
fn value_position(arguments: &[OsString], short: &str, long: &str) -> Option<usize> {
    let at = arguments
        .iter()
        .rposition(|argument| starts_with(argument, short) || starts_with(argument, long))?;
    let is_value_apart = arguments[at] == short || arguments[at] == long;
    if is_value_apart { Some(at + 1) } else { Some(at) }
}

fn starts_with(argument: &OsString, start: &str) -> bool {
    argument.as_encoded_bytes().starts_with(start.as_bytes())
}

fn number(variable: &str) -> Option<u64> {
    env::var(variable).ok()?.parse().ok()
}

/// The CPUs of each node of the allocation that offlink runs in.
pub(super) fn allocation() -> Option<Vec<usize>> {
    cpus_by_node(&env::var("SLURM_JOB_CPUS_PER_NODE").ok()?)
}

/// Reads a list such as `72(x2),36`.
fn cpus_by_node(list: &str) -> Option<Vec<usize>> {
    let mut nodes = Vec::new();
    for group in list.split(',') {
        let (cpus, count) = group.trim_end_matches(')').split_once("(x").unwrap_or((group, "1"));
        let cpus = usize::from(cpus.parse::<NonZeroU16>().ok()?.get());
        let count =
            count.parse().ok().filter(|count| (1..MAX_NODES - nodes.len()).contains(count))?;
        nodes.extend(std::iter::repeat_n(cpus, count));
    }
    Some(nodes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_allocation_s_cpus_are_read() {
        assert_eq!(
            ["72(x2),36", "4", "", "0", "1(x9999999999)"].map(cpus_by_node),
            [Some(vec![72, 72, 36]), Some(vec![4]), None, None, None]
        );
    }
}
