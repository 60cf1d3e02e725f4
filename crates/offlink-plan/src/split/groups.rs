//! Decides which files share a piece.
//!
//! A piece costs a process, so small files go together. Yet a change to one file must leave the other
//! pieces alone, so there is no packing by a running total. Instead each file ends its group by a
//! chance that grows with its size and is drawn from its name, and groups never span archives.

use std::hash::Hasher;

use foldhash::HashMap;

use super::program::Program;
use crate::Job;

/// The work that repays starting a piece, in instructions.
const PIECE_SIZE: u64 = 2048;
/// Several jobs already run side by side, so no idle core pays for starting more pieces.
const PIECE_SIZE_AMONG_JOBS: u64 = 4 * PIECE_SIZE;
/// Each OpenMP piece also optimises a copy of the runtime.
const OPENMP_PIECE_SIZE: u64 = 32768;
/// What a kernel costs beyond its instructions. An OpenMP kernel has the runtime inlined into it.
const KERNEL_COST: u64 = 128;
const OPENMP_KERNEL_COST: u64 = 1024;

/// A name for each input that is unique in the job and has no folder in it.
pub fn stable_names(job: &Job) -> Vec<String> {
    let mut counts: HashMap<String, usize> = HashMap::default();
    let stable_name = |origin: &str| {
        let file_name = |path: &str| path.rsplit('/').next().unwrap_or(path).to_owned();
        let name = match origin.strip_suffix(')').and_then(|member| member.rsplit_once('(')) {
            Some((archive, member)) => format!("{}/{}", file_name(archive), file_name(member)),
            None => format!("/{}", file_name(origin)),
        };
        let count = counts.entry(name.clone()).or_default();
        *count += 1;
        format!("{name}#{count}")
    };
    job.inputs.iter().map(|input| input.source.name).map(stable_name).collect()
}

pub(super) fn hash(text: impl AsRef<[u8]>) -> u64 {
    let mut hasher = siphasher::sip::SipHasher13::new();
    hasher.write(text.as_ref());
    hasher.finish()
}

fn has_runtime(program: &Program) -> bool {
    program.units.iter().any(|unit| unit.is_runtime)
}

pub(super) fn piece_size(program: &Program, is_only_job: bool) -> u64 {
    match () {
        () if has_runtime(program) => OPENMP_PIECE_SIZE,
        () if is_only_job => PIECE_SIZE,
        () => PIECE_SIZE_AMONG_JOBS,
    }
}

/// The modules whose exports each piece owns. Those that export no code form the last piece.
pub(super) fn group(program: &Program, names: &[String], piece_size: u64) -> Vec<Vec<usize>> {
    let kernel_cost = if has_runtime(program) { OPENMP_KERNEL_COST } else { KERNEL_COST };
    let archive = |unit: usize| names[unit].split('/').next();
    let (mut groups, mut data) = (Vec::<Vec<usize>>::new(), Vec::new());
    let mut is_open = false;
    for (unit, name) in names.iter().enumerate() {
        if !program.nodes_of(unit).any(|node| program.is_code(node) && program.exports(node)) {
            data.push(unit);
            continue;
        }
        let cost = |node| {
            program.body(node).instructions + if program.is_kernel(node) { kernel_cost } else { 0 }
        };
        // Rounded, so that most edits change no decision.
        let cost = program.nodes_of(unit).map(cost).sum::<u64>().next_power_of_two();
        match groups.last_mut() {
            Some(group) if is_open && cost < piece_size && archive(group[0]) == archive(unit) => {
                group.push(unit)
            }
            _ => groups.push(vec![unit]),
        }
        is_open = hash(name).checked_rem(piece_size).is_some_and(|draw| draw >= cost);
    }
    groups.push(data);
    groups
}
