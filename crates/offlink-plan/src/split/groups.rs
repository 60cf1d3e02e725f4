//! Decides which files share a piece.
//!
//! A piece costs a process, so small files go together. Yet a change to one file must leave the other
//! pieces alone, so there is no packing by a running total. Instead each file ends its group by a
//! chance that grows with its size and is drawn from its name, and groups never span archives.
//! A very large file is sliced instead: each of its kernels goes to a slice that is drawn from its name.

use std::collections::BTreeSet;
use std::hash::Hasher;

use foldhash::HashMap;

use super::program::{Node, Program};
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

/// In pieces. A file that is any smaller links sooner than its slices would start.
const SMALLEST_SLICED: u64 = 8;
/// Each slice reads its file's types and debug information again.
const MAX_SLICES: u64 = 16;
/// How OpenMP names the variables that the optimiser edits together with their kernel.
const KERNEL_SUFFIXES: [&str; 3] = ["_kernel_environment", "_dynamic_environment", "_exec_mode"];

/// What one piece is to own.
#[derive(Clone, Debug, Default)]
pub(super) struct Home {
    /// The modules whose exports it owns, but for those in a slice.
    pub units: Vec<usize>,
    /// Which slice of a very large module it is, from 1, and the definitions in that.
    pub slice: Option<(u64, Vec<Node>)>,
}

impl Home {
    fn of(units: Vec<usize>) -> Self {
        Self { units, slice: None }
    }

    pub fn sliced(&self) -> &[Node] {
        self.slice.as_ref().map_or(&[], |slice| &slice.1)
    }

    /// The modules that it has anything of.
    pub fn sources(&self) -> Vec<usize> {
        let all = self.units.iter().copied().chain(self.sliced().iter().map(|node| node.unit));
        BTreeSet::from_iter(all).into_iter().collect()
    }

    pub fn absorb(&mut self, other: Self) {
        self.units.extend(other.units);
        self.units.sort_unstable();
        if let Some((number, nodes)) = other.slice {
            self.slice.get_or_insert((number, Vec::new())).1.extend(nodes);
        }
    }
}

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

/// The work of compiling one definition, in instructions.
pub(super) fn cost(program: &Program, node: Node, kernel_cost: u64) -> u64 {
    program.body(node).instructions + if program.is_kernel(node) { kernel_cost } else { 0 }
}

pub(super) fn kernel_cost(program: &Program) -> u64 {
    if has_runtime(program) { OPENMP_KERNEL_COST } else { KERNEL_COST }
}

/// What each piece owns. The modules that export no code form the last piece. With `alone`, no two
/// others share one.
pub(super) fn group(
    program: &Program,
    names: &[String],
    piece_size: u64,
    alone: bool,
) -> Vec<Home> {
    let (archive, kernel_cost) =
        (|unit: usize| names[unit].split('/').next(), kernel_cost(program));
    let (mut groups, mut data) = (Vec::<Home>::new(), Vec::new());
    let mut is_open = false;
    for (unit, name) in names.iter().enumerate() {
        if !program.nodes_of(unit).any(|node| program.is_code(node) && program.exports(node)) {
            data.push(unit);
            continue;
        }
        // Rounded, so that most edits change no decision.
        let cost = program
            .nodes_of(unit)
            .map(|node| cost(program, node, kernel_cost))
            .sum::<u64>()
            .next_power_of_two();
        match groups.last_mut() {
            Some(group)
                if is_open && cost < piece_size && archive(group.units[0]) == archive(unit) =>
            {
                group.units.push(unit)
            }
            _ => groups.push(Home::of(vec![unit])),
        }
        is_open = !alone && hash(name) % piece_size >= cost;
        if cost >= SMALLEST_SLICED * piece_size && !program.units[unit].is_runtime {
            groups.extend(slices(program, unit, (cost / (2 * piece_size)).min(MAX_SLICES)));
        }
    }
    groups.push(Home::of(data));
    groups
}

/// All but the first of `count` slices of `unit`. What is in none stays with the module's own piece.
fn slices(program: &Program, unit: usize, count: u64) -> Vec<Home> {
    let mut slices = vec![Vec::new(); count as usize];
    for node in program.nodes_of(unit).filter(|&node| program.exports(node)) {
        let name = program.global(node).name;
        let kernel = match program.is_code(node) {
            true => Some(name),
            false => KERNEL_SUFFIXES.iter().find_map(|suffix| name.strip_suffix(suffix.as_bytes())),
        };
        if let Some(kernel) = kernel {
            slices[(hash(kernel) % count) as usize].push(node);
        }
    }
    (0..).zip(slices).skip(1).map(|slice| Home { units: Vec::new(), slice: Some(slice) }).collect()
}
