//! Finds the kernels that equal another one in all but their names, as the instances of a template often do.
//!
//! One of them is compiled, and its object gets a copy of the machine code for each of the others: see
//! `offlink_formats::elf::with_twins`. A kernel with debug information or a section has no fingerprint, and so equals
//! no other.
//!
//! Twins are of one file, or are several files' copies of one `static` kernel. Were kernels that merely happen to be
//! equal twins too, an edit of the original's file would compile another file's kernel.

use std::collections::BTreeMap;
use std::hash::Hash;

use foldhash::{HashMap, HashSet};
use offlink_formats::elf::Twin;

use crate::copies::Copies;
use crate::graph::{GlobalId, Graph, Kind};
use crate::groups::compartment;
use crate::names::without_volatile_parts;
use crate::program::Program;

/// For each kernel that is not compiled, the one that it is a copy of.
pub(crate) type Originals = BTreeMap<GlobalId, GlobalId>;

pub(crate) fn find(program: &Program, copies: &Copies) -> Originals {
    let graph = program.graph;
    let is_candidate =
        |&id: &GlobalId| graph[id].kind == Kind::Kernel && graph[id].body.fingerprint.is_some();
    let mut kernels = Vec::from_iter(program.roots().filter(is_candidate));
    if !program.settings.allows_twins || kernels.len() < 2 {
        return Originals::new();
    }
    // Other pieces and the optimiser have to see a kernel that device code names.
    let users = graph.global_ids().filter(|&id| !graph[id].needs_only_symbols());
    let named: HashSet<_> =
        users.flat_map(|id| program.targets_of(id)).filter(is_candidate).collect();
    kernels.retain(|id| !named.contains(id));
    // The choice of originals must not depend on the order of the files or on their directory.
    let stable_name = |id: GlobalId| without_volatile_parts(graph[id].name);
    kernels.sort_by_cached_key(|&id| (&graph[id.module].source_name, stable_name(id)));

    let by_name = |id: GlobalId| (compartment(program, id.module), stable_name(id));
    let mut originals = among_kin(program, copies, &kernels, by_name);
    kernels.retain(|id| !originals.contains_key(id));
    let within_files = among_kin(program, copies, &kernels, |id| id.module);
    for original in originals.values_mut() {
        *original = *within_files.get(original).unwrap_or(original);
    }
    originals.extend(within_files);
    originals
}

/// Makes each of `kernels` a twin of the first that has its `kin` and its looks, if the two are equal.
fn among_kin<Kin: Hash + Eq>(
    program: &Program,
    copies: &Copies,
    kernels: &[GlobalId],
    kin: impl Fn(GlobalId) -> Kin,
) -> Originals {
    let (mut originals, mut firsts) = (Originals::new(), HashMap::default());
    for &id in kernels {
        let Some(looks) = looks_of(program, id) else { continue };
        let first = *firsts.entry((kin(id), looks)).or_insert(id);
        if first != id
            && (use_the_same_globals(program.graph, id, first) || copies.are_equal(id, first))
        {
            originals.insert(id, first);
        }
    }
    originals
}

/// Even a `static` with an identity is then the same for both.
fn use_the_same_globals(graph: &Graph, first: GlobalId, second: GlobalId) -> bool {
    first.module == second.module && graph[first].body.fingerprint == graph[second].body.fingerprint
}

pub(crate) fn describe(graph: &Graph, twin: GlobalId, original: GlobalId) -> Twin {
    let name =
        |id: GlobalId| str::from_utf8(graph[id].name).expect("only ASCII names are compared");
    Twin { name: name(twin), original: name(original) }
}

/// What is quick to compare of a kernel. Equal kernels agree in all of it.
#[derive(PartialEq, Eq, Hash)]
struct Looks {
    /// The twin's symbol is a copy too.
    linkage_and_visibility: (u8, u8),
    digest: u128,
    uses: Vec<Used>,
}

#[derive(PartialEq, Eq, Hash)]
enum Used {
    Named(&'static [u8]),
    Local { digest: Option<u128> },
}

fn looks_of(program: &Program, id: GlobalId) -> Option<Looks> {
    let graph = program.graph;
    let kernel = &graph[id];
    // Any other name may not be its symbol's.
    if !kernel.name.iter().all(u8::is_ascii_graphic) {
        return None;
    }
    let fingerprint = kernel.body.fingerprint.as_ref()?;
    let used = |&index: &u32| {
        let global = &graph[id.sibling(index)];
        if global.linkage.is_local() {
            Used::Local { digest: global.body.fingerprint.as_ref().map(|print| print.digest) }
        } else {
            Used::Named(global.name)
        }
    };
    Some(Looks {
        linkage_and_visibility: (kernel.linkage as u8, program.symbol_of(id)?.visibility as u8),
        digest: fingerprint.digest,
        uses: fingerprint.globals.iter().map(used).collect(),
    })
}
