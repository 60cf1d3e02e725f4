//! What AMDGPU's way with LDS (`__shared__` memory) asks of a cut.
//!
//! The back end lays LDS out for each kernel, and tells the functions that it calls where their
//! variables are. It does so for one module at a time, so a piece can come out otherwise than the whole.

use std::collections::hash_map::Entry;

use foldhash::HashMap;
use offlink_bitcode::Use;
use offlink_formats::Family;

use crate::graph::{GlobalId, Kind};
use crate::openmp;
use crate::program::Program;
use crate::reason::WholeReason;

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
    let (live, of_kernels) = (program.first_to_reach(program.roots()), first_kernels(program));
    let mut behind_pointers = Vec::new();
    for &user in live.keys() {
        if program.is_group_memory(user) && !of_kernels.contains_key(&user) {
            return true;
        }
        if graph[user].lists_structors() || !graph[user].only_names_its_entries() {
            let addresses = graph[user].body.uses.iter().filter(|(_, how)| *how != Use::Call);
            let targets = addresses.filter_map(|&(index, _)| program.resolve(user.sibling(index)));
            behind_pointers.extend(targets.filter(|&id| graph[id].is_code()));
        }
    }
    let mut reached = program.first_to_reach(behind_pointers.into_iter()).into_keys();
    reached.any(|id| program.is_group_memory(id))
}

/// For each definition that a kernel reaches, the first that does.
fn first_kernels(program: &Program) -> HashMap<GlobalId, GlobalId> {
    program.first_to_reach(program.roots().filter(|&id| program.graph[id].kind == Kind::Kernel))
}

/// For each function that reaches LDS, a kernel in whose piece it has that memory.
///
/// In a piece where no kernel reaches a variable, the back end warns of each function that uses it.
pub(crate) fn kernels_for_functions(program: &Program) -> HashMap<GlobalId, GlobalId> {
    let graph = program.graph;
    let first_kernels = first_kernels(program);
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
