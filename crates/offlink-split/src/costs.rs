//! What it costs to compile definitions, in instructions.

use std::collections::hash_map::Entry;

use foldhash::HashMap;
use offlink_formats::Family;

use crate::graph::{GlobalId, Kind, Ordered};
use crate::program::Program;

/// The most work that a piece has, unless its parts share too much to be worth parting.
const PIECE_SIZE: u64 = 4096;
/// Several jobs already run side by side, so no idle core pays for starting more pieces.
const PIECE_SIZE_AMONG_JOBS: u64 = 4 * PIECE_SIZE;
/// Each OpenMP piece also optimises a copy of the runtime.
const OPENMP_PIECE_SIZE: u64 = 3 * PIECE_SIZE;
/// That copy is most of a small piece's time with LLVM 19's larger runtime, and for NVPTX, where LLVM leaves
/// code generation to ptxas.
const LARGE_OPENMP_PIECE_SIZE: u64 = 12 * PIECE_SIZE;
/// What a kernel costs beyond its instructions. An OpenMP kernel has the runtime inlined into it.
const KERNEL_COST: u64 = 48;
const OPENMP_KERNEL_COST: u64 = 1024;
/// The whole cost of a kernel that only traps.
const TRAP_COST: u64 = 24;
/// What any other function costs beyond its instructions, with the slice that it may need.
const FUNCTION_COST: u64 = 96;
/// Each call of a function that never returns splits a wave's lanes, which AMDGPU's back end is slow to lay out.
const WEIGHT_OF_CHECKED_CODE: u64 = 3;
const SCALARS_PER_INSTRUCTION: u64 = 256;
/// A larger variable fills a piece anyway.
const MAX_COUNTED_SCALARS: u64 = 1 << 20;

#[derive(Clone, Copy)]
pub(crate) struct Costs {
    pub piece_size: u64,
    per_kernel: u64,
}

impl Costs {
    pub fn new(program: &Program) -> Self {
        if let Some(runtime) = program.graph.modules.iter().find(|module| module.is_runtime) {
            let is_costly = runtime.llvm_version == 19 || program.settings.family == Family::Nvptx;
            let piece_size = if is_costly { LARGE_OPENMP_PIECE_SIZE } else { OPENMP_PIECE_SIZE };
            Self { piece_size, per_kernel: OPENMP_KERNEL_COST }
        } else if program.settings.is_only_job {
            Self { piece_size: PIECE_SIZE, per_kernel: KERNEL_COST }
        } else {
            Self { piece_size: PIECE_SIZE_AMONG_JOBS, per_kernel: KERNEL_COST }
        }
    }

    /// The runtime's code is free: a kernel's cost stands for it.
    pub fn of(self, program: &Program, id: GlobalId) -> u64 {
        let global = &program.graph[id];
        let code = || {
            let has_checks = !program.compiled_once.is_empty()
                && program.targets_of(id).any(|callee| program.compiled_once.contains(&callee));
            global.body.instructions * if has_checks { WEIGHT_OF_CHECKED_CODE } else { 1 }
        };
        match global.kind {
            _ if program.graph[id.module].is_runtime => 0,
            Kind::Kernel if global.disuse.is_some() => TRAP_COST,
            Kind::Kernel => code() + self.per_kernel,
            Kind::Function | Kind::Alias => code() + FUNCTION_COST,
            Kind::Variable | Kind::HostWritten | Kind::Constant => {
                global.body.scalars.min(MAX_COUNTED_SCALARS) / SCALARS_PER_INSTRUCTION
            }
        }
    }
}

/// What one set of roots brings into a piece.
#[derive(Clone, Copy, Default)]
pub(crate) struct Load {
    /// The work that no other set reaches.
    pub own: u64,
    /// The heaviest chain of calls to functions that other sets reach too, which each piece repeats.
    pub shared: u64,
    /// The largest function in that chain.
    pub largest_shared: Option<GlobalId>,
}

/// The load of each of `sets`, in time that is linear in the program.
pub(crate) fn loads(program: &Program, costs: Costs, sets: &[&[GlobalId]]) -> Vec<Load> {
    let users = sole_users(program, sets);
    let mut loads = vec![Load::default(); sets.len()];
    let mut chains = Chains { program, costs, known: HashMap::default() };
    // An exported function is also compiled in its own piece, whoever has copies.
    let roots =
        sets.iter().zip(0..).flat_map(|(roots, set)| roots.iter().map(move |&id| (id, set)));
    let shared_roots = roots.filter(|(id, _)| users[id].is_none());
    let unshared = users.iter().filter_map(|(&id, &user)| Some((id, user?)));
    for (id, user) in unshared.chain(shared_roots) {
        loads[user].own += costs.of(program, id);
        for callee in followed(program, id) {
            if users[&callee].is_none() && program.graph[callee].is_code() {
                let chain = chains.from(callee);
                if chain.shared > loads[user].shared {
                    loads[user] = Load { own: loads[user].own, ..chain };
                }
            }
        }
    }
    loads
}

/// What a piece has to have for `user`, as far as the costs go.
fn followed(program: &Program, user: GlobalId) -> impl Iterator<Item = GlobalId> {
    let graph = program.graph;
    let only_names = graph[user].only_names_its_entries();
    program.targets_of(user).filter(move |&id| {
        let is_elsewhere = program.exports(id) && (only_names || graph[id].kind != Kind::Function);
        !is_elsewhere && !program.compiled_once.contains(&id) && !graph[id.module].is_runtime
    })
}

/// For each definition that is reached, the set that reaches it; `None` if several do.
fn sole_users(program: &Program, sets: &[&[GlobalId]]) -> Ordered<Option<usize>> {
    let mut users = Ordered::default();
    for (set, roots) in sets.iter().enumerate() {
        let mut pending = roots.to_vec();
        while let Some(id) = pending.pop() {
            let user = match users.get(&id) {
                None => Some(set),
                Some(&Some(first)) if first != set => None,
                Some(_) => continue,
            };
            users.insert(id, user);
            pending.extend(followed(program, id));
        }
    }
    users
}

struct Chains<'a> {
    program: &'a Program<'a>,
    costs: Costs,
    known: HashMap<GlobalId, Load>,
}

impl Chains<'_> {
    /// The heaviest chain of calls from `start`. A call that closes a cycle adds nothing.
    fn from(&mut self, start: GlobalId) -> Load {
        let Self { program, costs, .. } = *self;
        let callees = |id| followed(program, id).filter(|&id| program.graph[id].is_code());
        let mut pending = vec![(start, false)];
        while let Some((id, has_callees_done)) = pending.pop() {
            if has_callees_done {
                let chains = callees(id).map(|callee| self.known[&callee]);
                let mut chain = chains.max_by_key(|chain| chain.shared).unwrap_or_default();
                let cost = costs.of(program, id);
                chain.shared += cost;
                if chain.largest_shared.is_none_or(|largest| costs.of(program, largest) < cost) {
                    chain.largest_shared = Some(id);
                }
                self.known.insert(id, chain);
            } else if let Entry::Vacant(entry) = self.known.entry(id) {
                entry.insert(Load::default());
                pending.push((id, true));
                pending.extend(callees(id).map(|callee| (callee, false)));
            }
        }
        self.known[&start]
    }
}
