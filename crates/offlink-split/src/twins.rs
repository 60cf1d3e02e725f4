//! Finds the kernels that equal another one in all but their names, as the instances of a template often do.
//!
//! One of them is compiled, and its object gets a copy of the machine code for each of the others: see
//! `offlink_formats::elf::with_twins`. A kernel with debug information or a section has no fingerprint, and so equals no other.

use std::collections::BTreeMap;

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
    let mut originals = Originals::new();
    if !program.settings.allows_twins {
        return originals;
    }
    let mut lookalikes: HashMap<_, Vec<GlobalId>> = HashMap::default();
    for id in program.roots().filter(|&id| graph[id].kind == Kind::Kernel) {
        if let Some(looks) = looks_of(program, id) {
            lookalikes.entry(looks).or_default().push(id);
        }
    }
    lookalikes.retain(|_, kernels| kernels.len() > 1);
    if lookalikes.is_empty() {
        return originals;
    }
    // Other pieces and the optimiser have to see a kernel that device code names.
    let users = graph.global_ids().filter(|&id| !graph[id].needs_only_symbols());
    let named: HashSet<_> = users.flat_map(|id| program.targets_of(id)).collect();
    for mut kernels in lookalikes.into_values() {
        kernels.retain(|id| !named.contains(id));
        // The choice must not depend on the order of the files or on their directory.
        kernels.sort_by_cached_key(|&id| {
            (&graph[id.module].source_name, without_volatile_parts(graph[id].name))
        });
        let Some((&original, others)) = kernels.split_first() else { continue };
        let is_equal = |id: GlobalId| {
            use_the_same_globals(graph, id, original) || copies.are_equal(id, original)
        };
        let twins = others.iter().filter(|&&id| is_equal(id));
        originals.extend(twins.map(|&id| (id, original)));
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
    /// A twin is in the piece of its original.
    compartment: usize,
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
        compartment: compartment(program, id.module),
        linkage_and_visibility: (kernel.linkage as u8, program.symbol_of(id)?.visibility as u8),
        digest: fingerprint.digest,
        uses: fingerprint.globals.iter().map(used).collect(),
    })
}
