//! Chooses the functions that are compiled once, in a piece of their own, and not in each piece that calls them.
//!
//! Their callers get a stand-in, which reserves the same registers and stack: see `offlink_formats::stand_in`.
//! That is right only for a *dead end*, such as HIP's `__assert_fail`. It is not inlined; and it never returns, so
//! its callers need not know which registers it overwrites.

use foldhash::{HashMap, HashSet};
use offlink_bitcode::Use;
use offlink_formats::Family;

use crate::graph::{GlobalId, Kind, Module};
use crate::names::{is_plain, is_volatile};
use crate::program::Program;

/// With fewer instructions, its callees' included, a copy costs a piece less than a stand-in does the job.
const SMALLEST: u64 = 256;
/// Bounds the search from each function.
const MOST_REACHED: usize = 1024;

/// The calls of one function.
#[derive(Default)]
struct Calls {
    callers: usize,
    /// For each parameter and global, the number of callers that pass the one for the other.
    arguments: HashMap<(u32, GlobalId), usize>,
    is_used_otherwise: bool,
}

/// In the order of their names.
pub(crate) fn choose(program: &Program) -> Vec<GlobalId> {
    // OpenMP's optimiser makes private copies of functions.
    let is_openmp =
        |module: &Module| module.flags.iter().any(|(flag, _)| flag.starts_with(b"openmp"));
    if program.settings.family != Family::Amdgpu || program.graph.modules.iter().any(is_openmp) {
        return Vec::new();
    }
    let graph = program.graph;
    let mut chosen = Vec::from_iter(graph.global_ids().filter(|&id| can_be_apart(program, id)));
    if chosen.is_empty() {
        return chosen;
    }
    let calls = calls_of(program, &chosen);
    chosen.retain(|id| calls[id].need_it_as_it_is());
    chosen.sort_by_key(|&id| graph[id].name);
    // A `static` one is shared under its own name too, so nothing else may have that.
    let taken: HashSet<_> = program.symbols.iter().map(|symbol| symbol.name).collect();
    let mut apart = Vec::new();
    for namesakes in chosen.chunk_by(|&a, &b| graph[a].name == graph[b].name) {
        let is_free = namesakes.len() == 1 && !taken.contains(graph[namesakes[0]].name);
        apart.extend(namesakes.iter().filter(|&&id| is_free || !graph[id].linkage.is_local()));
    }
    apart
}

fn can_be_apart(program: &Program, id: GlobalId) -> bool {
    let global = &program.graph[id];
    // All callers share one stand-in, so they must know it by one name.
    let keeps_its_name =
        || !global.name.is_empty() && is_plain(global.name) && !is_volatile(global.name);
    global.kind == Kind::Function
        && global.body.is_dead_end
        && !global.is_on_loan()
        && program.resolve(id) == Some(id)
        && keeps_its_name()
        && !program.exports(id)
        && size_if_self_contained(program, id) >= Some(SMALLEST)
}

/// The instructions that `function` reaches. `None` if it may call itself, or if it reaches what depends on the
/// other code in its module: group memory, or a pointer to a function.
fn size_if_self_contained(program: &Program, function: GlobalId) -> Option<u64> {
    let graph = program.graph;
    let (mut pending, mut seen, mut size) = (vec![function], HashSet::default(), 0);
    while let Some(user) = pending.pop() {
        let body = &graph[user].body;
        if body.calls_indirectly || seen.len() > MOST_REACHED {
            return None;
        }
        size += body.instructions;
        for &(index, how) in &body.uses {
            let mention = user.sibling(index);
            let Some(target) = program.resolve(mention) else {
                if graph[mention].name.starts_with(b"llvm.") {
                    continue;
                }
                return None;
            };
            let is_pointer_to_code = graph[target].is_code() && how != Use::Call;
            if target == function || is_pointer_to_code || program.is_group_memory(target) {
                return None;
            }
            if seen.insert(target) {
                pending.push(target);
            }
        }
    }
    Some(size)
}

/// As far as they are in the image.
fn calls_of(program: &Program, functions: &[GlobalId]) -> HashMap<GlobalId, Calls> {
    let graph = program.graph;
    let mut all: HashMap<_, _> = functions.iter().map(|&id| (id, Calls::default())).collect();
    for user in program.first_to_reach(program.roots()).into_keys() {
        let resolve = |index: u32| program.resolve(user.sibling(index));
        for &(index, how) in &graph[user].body.uses {
            let Some(target) = resolve(index) else { continue };
            if let Some(calls) = all.get_mut(&target) {
                calls.callers += 1;
                calls.is_used_otherwise |= how != Use::Call || graph[user].kind == Kind::Alias;
            }
            if let Use::Argument { callee, position } = how
                && let Some(calls) = resolve(callee).and_then(|callee| all.get_mut(&callee))
            {
                *calls.arguments.entry((position, target)).or_default() += 1;
            }
        }
    }
    all
}

impl Calls {
    /// Whether it is only called, and the whole link cannot fit it to an argument that all calls have, such as the
    /// file of all assertions. That could save a register or two.
    fn need_it_as_it_is(&self) -> bool {
        let is_the_only = |&(position, global): &(u32, GlobalId)| {
            self.arguments.keys().all(|&(other, passed)| other != position || passed == global)
        };
        let mut of_all = self.arguments.iter().filter(|&(_, &count)| count >= self.callers);
        self.callers > 1
            && !self.is_used_otherwise
            && !of_all.any(|(argument, _)| is_the_only(argument))
    }
}
