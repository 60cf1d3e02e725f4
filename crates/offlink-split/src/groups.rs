//! Decides which files share a piece.
//!
//! A piece costs a process, so small files go together. Yet a change to one file must leave the other
//! pieces alone, so there is no packing by a running total. Instead each file ends its group by a
//! chance that grows with its size and is drawn from its name, and groups never span archives.
//! A very large file is sliced instead: each of its kernels goes to a slice that is drawn from its name.

use std::collections::BTreeSet;
use std::hash::Hasher;

use crate::graph::{GlobalId, Kind, ModuleId};
use crate::openmp;
use crate::program::Program;
use crate::settings::SplitMode;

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

/// What one piece is to own.
#[derive(Clone, Debug, Default)]
pub(crate) struct Group {
    /// Drawn from the file or slice that it started with, which no other group starts with.
    pub name: String,
    /// The modules whose exports it owns, but for those in a slice.
    pub modules: Vec<ModuleId>,
    /// The exports that it owns of modules that are sliced.
    pub sliced: Vec<GlobalId>,
}

impl Group {
    fn starting_with(program: &Program, module: ModuleId, slice: u64) -> Self {
        let drawn = stable_hash(format!("{}:{slice}", program.graph[module].name));
        Self::named(&format!("{:012x}", drawn >> 16))
    }

    pub fn named(name: &str) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    /// The modules that it has anything of.
    pub fn home(&self) -> Vec<ModuleId> {
        let all = self.modules.iter().copied().chain(self.sliced.iter().map(|id| id.module));
        BTreeSet::from_iter(all).into_iter().collect()
    }

    pub fn absorb(&mut self, other: Self) {
        self.modules.extend(other.modules);
        self.sliced.extend(other.sliced);
    }
}

/// The same on every machine and in every version of Rust.
pub(crate) fn stable_hash(text: impl AsRef<[u8]>) -> u64 {
    let mut hasher = siphasher::sip::SipHasher13::new();
    hasher.write(text.as_ref());
    hasher.finish()
}

/// The work of compiling definitions, in instructions.
#[derive(Clone, Copy)]
pub(crate) struct Costs {
    pub smallest_piece: u64,
    per_kernel: u64,
}

impl Costs {
    pub fn new(program: &Program) -> Self {
        if program.has_runtime() {
            Self { smallest_piece: OPENMP_PIECE_SIZE, per_kernel: OPENMP_KERNEL_COST }
        } else if program.settings.is_only_job {
            Self { smallest_piece: PIECE_SIZE, per_kernel: KERNEL_COST }
        } else {
            Self { smallest_piece: PIECE_SIZE_AMONG_JOBS, per_kernel: KERNEL_COST }
        }
    }

    pub fn of(self, program: &Program, id: GlobalId) -> u64 {
        let global = &program.graph[id];
        global.body.instructions + if global.kind == Kind::Kernel { self.per_kernel } else { 0 }
    }
}

/// What each piece owns. The modules that export no code form the last group.
pub(crate) fn group(program: &Program, costs: Costs, piece_size: u64) -> Vec<Group> {
    let graph = program.graph;
    let (mut groups, mut data) = (Vec::<Group>::new(), Group::named("data"));
    // The archive of the last group, if more files may join that.
    let mut open_archive = None;
    for module in graph.module_ids() {
        if !graph.globals_of(module).any(|id| graph[id].is_code() && program.exports(id)) {
            data.modules.push(module);
            continue;
        }
        let name = &graph[module].name;
        // Rounded, so that most edits change no decision.
        let cost = graph.globals_of(module).map(|id| costs.of(program, id)).sum::<u64>();
        let cost = cost.next_power_of_two();
        if open_archive != Some(&name.archive) || cost >= piece_size {
            groups.push(Group::starting_with(program, module, 0));
        }
        if let Some(group) = groups.last_mut() {
            group.modules.push(module);
        }
        let ends_group = program.settings.mode == SplitMode::Max
            || stable_hash(name.to_string()) % piece_size < cost;
        open_archive = if ends_group { None } else { Some(&name.archive) };
        if cost >= SMALLEST_SLICED * piece_size && !graph[module].is_runtime {
            groups.extend(slices(program, module, (cost / (2 * piece_size)).min(MAX_SLICES)));
        }
    }
    groups.push(data);
    groups
}

/// All but the first of `count` slices of `module`. What is in none stays with the module's own group.
fn slices(program: &Program, module: ModuleId, count: u64) -> Vec<Group> {
    let mut slices: Vec<_> =
        (0..count).map(|slice| Group::starting_with(program, module, slice)).collect();
    for id in program.graph.globals_of(module).filter(|&id| program.exports(id)) {
        let global = &program.graph[id];
        let function =
            if global.is_code() { Some(global.name) } else { openmp::kernel_of(global.name) };
        if let Some(function) = function {
            slices[(stable_hash(function) % count) as usize].sliced.push(id);
        }
    }
    slices.split_off(1)
}
