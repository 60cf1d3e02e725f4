//! The units of grouping: each kernel or exported function, and each file's data.

use foldhash::{HashMap, HashSet};

use crate::costs::{self, Costs, Load};
use crate::graph::{GlobalId, ModuleId};
use crate::names::{is_volatile, stable_hash, without_volatile_parts};
use crate::openmp;
use crate::program::Program;
use crate::twins::Originals;

/// Roots that stay together.
pub(crate) struct Unit {
    pub module: ModuleId,
    /// Whether it is its module's data, and so also owns the variables that several pieces reach.
    pub is_data: bool,
    /// Whether it brings any function into its piece.
    pub has_code: bool,
    pub roots: Vec<GlobalId>,
    /// Drawn from the name of its source file.
    pub source: u64,
    /// Drawn from that and its own name. It does not change with a move or another checkout.
    pub identity: u64,
    pub load: Load,
}

/// The units, in link order. `twins` are in none.
pub(crate) fn units(program: &Program, costs: Costs, twins: &Originals) -> Vec<Unit> {
    let graph = program.graph;
    let mut units = Vec::new();
    // What neither name nor size tells apart is numbered.
    let mut repeats: HashMap<(usize, u64), usize> = HashMap::default();
    for module in graph.module_ids() {
        let source = stable_hash(&[&graph[module].source_name]);
        let sets = sets_of_roots(program, module, twins);
        let stable_names =
            Vec::from_iter(sets.iter().map(|(name, _)| without_volatile_parts(name)));
        let mut namesakes: HashMap<&[u8], usize> = HashMap::default();
        for stable_name in &stable_names {
            *namesakes.entry(stable_name).or_default() += 1;
        }
        for ((name, roots), stable_name) in sets.into_iter().zip(&stable_names) {
            // The regions of one function differ only in their lines. Their order would change for all
            // with a new one.
            let size =
                if namesakes[&stable_name[..]] > 1 { size_of_region(program, &roots) } else { 0 };
            let drawn = stable_hash(&[&source.to_le_bytes(), stable_name, &size.to_le_bytes()]);
            let count = repeats.entry((graph[module].archive, drawn)).or_default();
            *count += 1;
            units.push(Unit {
                module,
                is_data: name.is_empty(),
                has_code: !name.is_empty() || roots.iter().any(|&id| leads_to_code(program, id)),
                roots,
                source,
                identity: stable_hash(&[&drawn.to_le_bytes(), &count.to_le_bytes()]),
                load: Load::default(),
            });
        }
    }
    let sets = Vec::from_iter(units.iter().map(|unit| &unit.roots[..]));
    let loads = costs::loads(program, costs, &sets);
    for (unit, load) in units.iter_mut().zip(loads) {
        unit.load = load;
        if unit.is_data {
            unit.load.own += graph[unit.module].loose_descriptions;
        }
    }
    units
}

/// The instructions of a region's kernel, and of the functions that were outlined from it.
fn size_of_region(program: &Program, roots: &[GlobalId]) -> u64 {
    let graph = program.graph;
    let (mut pending, mut seen) = (roots.to_vec(), HashSet::default());
    let mut size = 0;
    while let Some(id) = pending.pop() {
        if seen.insert(id) {
            size += graph[id].body.instructions;
            let is_outlined =
                |used: &GlobalId| graph[*used].linkage.is_local() && is_volatile(graph[*used].name);
            pending.extend(program.targets_of(id).filter(is_outlined));
        }
    }
    size
}

/// Each function that `module` exports, by its name, and last its data, with no name.
fn sets_of_roots(
    program: &Program,
    module: ModuleId,
    twins: &Originals,
) -> Vec<(&'static [u8], Vec<GlobalId>)> {
    let graph = program.graph;
    let roots =
        graph.globals_of(module).filter(|&id| program.is_root(id) && !twins.contains_key(&id));
    let (functions, variables): (Vec<_>, Vec<_>) =
        roots.partition(|&id| graph[id].is_code() && !graph[id].name.is_empty());
    let mut sets = Vec::from_iter(functions.into_iter().map(|id| (graph[id].name, vec![id])));
    let positions: HashMap<_, _> = sets.iter().map(|(name, _)| *name).zip(0..).collect();
    let mut data = Vec::new();
    for id in variables {
        match openmp::kernel_of(graph[id].name).and_then(|kernel| positions.get(kernel)) {
            Some(&position) => sets[position as usize].1.push(id),
            None => data.push(id),
        }
    }
    sets.push((b"", data));
    sets
}

/// Whether the owner of the variable `start` has to have a function for it. Constructors have their own piece.
pub(crate) fn leads_to_code(program: &Program, start: GlobalId) -> bool {
    let graph = program.graph;
    let (mut pending, mut seen) = (vec![start], HashSet::default());
    while let Some(user) = pending.pop() {
        if graph[user].is_code() {
            return true;
        }
        if !graph[user].lists_structors() && seen.insert(user) {
            let only_names = graph[user].only_names_its_entries();
            let is_elsewhere =
                |id: GlobalId| program.exports(id) && (only_names || !graph[id].is_code());
            pending.extend(program.targets_of(user).filter(|&id| !is_elsewhere(id)));
        }
    }
    false
}
