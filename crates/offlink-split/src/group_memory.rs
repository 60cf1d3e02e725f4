//! What AMDGPU's way with LDS (`__shared__` memory) asks of a cut.
//!
//! The back end lays LDS out for each kernel, and tells the functions that it calls where their
//! variables are. It does so for one module at a time, so a piece can come out otherwise than the whole.

use std::collections::hash_map::Entry;

use foldhash::HashMap;
use offlink_bitcode::{GROUP_MEMORY, Use};
use offlink_formats::Family;

use crate::graph::{Global, GlobalId, Graph, Kind};
use crate::openmp;
use crate::program::Program;
use crate::reason::WholeReason;
use crate::request::Settings;
use crate::twins::Originals;

/// From this version on, a kernel passes its number to each function that uses dynamic LDS.
const FIRST_VERSION_WITH_SOUND_DYNAMIC_LDS: u32 = 20;
/// This version is known to follow the calls that a function behind a pointer makes.
const FIRST_VERSION_WITH_SOUND_POINTERS: u32 = 22;

/// Fails if a fault of an older back end could show in a piece and not in the whole link.
pub(crate) fn check(program: &Program) -> Result<(), WholeReason> {
    if program.settings.family != Family::Amdgpu {
        return Ok(());
    }
    // No bitcode is given to an lld that is older than it.
    let version = program.graph.modules.iter().map(|module| module.llvm_version).max();
    if version < Some(FIRST_VERSION_WITH_SOUND_DYNAMIC_LDS) {
        check_dynamic(program)?;
    }
    if version < Some(FIRST_VERSION_WITH_SOUND_POINTERS) {
        check_behind_pointers(program)?;
    }
    Ok(())
}

/// For a call through a pointer, LLVM 19 counts the LDS of each possible target but not that of the
/// target's callees. It may then lay theirs over a kernel's own, depending on the module's other kernels.
fn check_behind_pointers(program: &Program) -> Result<(), WholeReason> {
    let graph = program.graph;
    let (mut behind_pointers, mut behind_the_runtime) = (Vec::new(), Vec::new());
    for user in graph.global_ids().filter(|&id| !graph[id].only_names_its_entries()) {
        for &(index, how) in &graph[user].body.uses {
            let Some(target) = program.resolve(user.sibling(index)) else { continue };
            if how == Use::Call || !matches!(graph[target].kind, Kind::Function | Kind::Alias) {
                continue;
            }
            let callees = program.targets_of(target).filter(|&id| graph[id].is_code());
            if program.hands_to_openmp(user, how) {
                behind_the_runtime.extend(callees);
            } else {
                behind_pointers.extend(callees);
            }
        }
    }
    let reached =
        |functions: Vec<GlobalId>| program.first_to_reach(functions.into_iter()).into_keys();
    // The function that uses it stays behind a pointer of its own, unless its kernel calls it directly.
    let of_regions =
        reached(behind_the_runtime).filter(|&id| graph[id].name != openmp::REDUCTION_BUFFER);
    // Each OpenMP kernel reaches the runtime's variables by direct calls too.
    let is_at_risk = |&id: &GlobalId| program.is_group_memory(id) && !graph[id.module].is_runtime;
    match reached(behind_pointers).chain(of_regions).filter(is_at_risk).min() {
        Some(variable) => {
            Err(WholeReason::GroupMemoryBehindPointer(graph[variable].display_name()))
        }
        None => Ok(()),
    }
}

/// A function finds dynamic LDS in a table, by the number of its kernel. LLVM 19 passes that number
/// only if the kernel also needs it for static LDS, which depends on all other kernels of the module.
fn check_dynamic(program: &Program) -> Result<(), WholeReason> {
    let graph = program.graph;
    let is_dynamic = |id: GlobalId| {
        program.is_group_memory(id)
            && program.resolve(id).is_none_or(|winner| graph[winner].body.scalars == 0)
    };
    let uses_dynamic = |&user: &GlobalId| {
        graph[user].kind == Kind::Function
            && graph[user].body.uses.iter().any(|&(index, _)| is_dynamic(user.sibling(index)))
    };
    match program.first_to_reach(program.roots()).into_keys().filter(uses_dynamic).min() {
        Some(function) => Err(WholeReason::DynamicGroupMemory(graph[function].display_name())),
        None => Ok(()),
    }
}

/// False if every function with LDS that may run is called by name, and each variable is some kernel's. A function
/// for which a piece has no memory is then one that nothing in the piece calls.
pub(crate) fn may_be_stranded(program: &Program) -> bool {
    let graph = program.graph;
    let has_any = graph.global_ids().any(|id| program.is_group_memory(id));
    if program.settings.family != Family::Amdgpu || !has_any {
        return false;
    }
    let live = program.first_to_reach(program.roots());
    let of_kernels = first_kernels(program, |_| true);
    if live.keys().any(|&id| program.is_group_memory(id) && !of_kernels.contains_key(&id)) {
        return true;
    }
    let mut reached = behind_pointers(program, live.into_keys(), |_, _| true).into_keys();
    reached.any(|id| program.is_group_memory(id))
}

/// All that is reached from the functions whose address one of `users` takes in a way that `counts`.
fn behind_pointers(
    program: &Program,
    users: impl Iterator<Item = GlobalId>,
    counts: impl Fn(GlobalId, Use) -> bool,
) -> HashMap<GlobalId, GlobalId> {
    let graph = program.graph;
    let mut functions = Vec::new();
    for user in users {
        if graph[user].lists_structors() || !graph[user].only_names_its_entries() {
            let uses = graph[user].body.uses.iter();
            let addresses = uses.filter(|&&(_, how)| how != Use::Call && counts(user, how));
            let targets = addresses.filter_map(|&(index, _)| program.resolve(user.sibling(index)));
            functions.extend(targets.filter(|&id| graph[id].is_code()));
        }
    }
    program.first_to_reach(functions.into_iter())
}

/// The names of the unused kernels that have to keep their code, as each may be the last caller of a function
/// with LDS that stays in the image. The back end would warn of that function, and the job be linked again.
pub(crate) fn indispensable_kernels(
    graph: &Graph,
    settings: &Settings,
    is_unused: impl Fn(&Global) -> bool,
) -> Vec<&'static [u8]> {
    let has_group_memory = |id: GlobalId| {
        let mut used = graph[id].body.uses.iter().map(|&(index, _)| &graph[id.sibling(index)]);
        graph[id].kind == Kind::Function && used.any(|it| it.address_space == GROUP_MEMORY)
    };
    if settings.family != Family::Amdgpu || !graph.global_ids().any(has_group_memory) {
        return Vec::new();
    }
    let program = &Program::resolve_symbols(graph, settings);
    let is_unused = |id: GlobalId| is_unused(&graph[id]);
    let staying = program.first_to_reach_without(program.roots(), is_unused);
    let is_pointer = |user, how| !program.hands_to_openmp(user, how);
    let behind_pointers = behind_pointers(program, staying.keys().copied(), is_pointer);
    let any_is_behind_a_pointer = behind_pointers.keys().copied().any(has_group_memory);
    let of_others = first_kernels(program, |id| !is_unused(id));

    let mut needed = Vec::new();
    for (id, kernel) in first_kernels(program, is_unused) {
        let may_lose_its_callers = has_group_memory(id)
            && staying.contains_key(&id)
            && (!of_others.contains_key(&id) || behind_pointers.contains_key(&id));
        let may_call_one = any_is_behind_a_pointer
            && graph[id].body.calls_indirectly
            && !graph[id.module].is_runtime;
        if may_lose_its_callers || may_call_one {
            needed.push(graph[kernel].name);
        }
    }
    needed
}

/// For each definition that a kernel which `counts` reaches, the first that does.
fn first_kernels(
    program: &Program,
    counts: impl Fn(GlobalId) -> bool,
) -> HashMap<GlobalId, GlobalId> {
    let kernels = program.roots().filter(|&id| program.graph[id].kind == Kind::Kernel);
    program.first_to_reach(kernels.filter(|&id| counts(id)))
}

/// For each function that reaches LDS, a kernel in whose piece it has that memory.
///
/// In a piece where no kernel reaches a variable, the back end warns of each function that uses it.
pub(crate) fn kernels_for_functions(
    program: &Program,
    twins: &Originals,
) -> HashMap<GlobalId, GlobalId> {
    let graph = program.graph;
    let first_kernels = first_kernels(program, |id| !twins.contains_key(&id));
    let mut users: HashMap<GlobalId, Vec<GlobalId>> = HashMap::default();
    for user in
        graph.global_ids().filter(|&id| matches!(graph[id].kind, Kind::Function | Kind::Alias))
    {
        for target in program.targets_of(user) {
            users.entry(target).or_default().push(user);
        }
    }

    let mut chosen = HashMap::default();
    for variable in graph.global_ids().filter(|&id| program.is_group_memory(id)) {
        let Some(kernel_of_variable) = first_kernels.get(&variable) else { continue };
        let mut pending = vec![variable];
        while let Some(id) = pending.pop() {
            for &user in users.get(&id).into_iter().flatten() {
                if let Entry::Vacant(entry) = chosen.entry(user) {
                    // A kernel that calls it has all of its variables.
                    entry.insert(*first_kernels.get(&user).unwrap_or(kernel_of_variable));
                    pending.push(user);
                }
            }
        }
    }
    chosen
}
