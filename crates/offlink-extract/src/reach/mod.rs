//! Finds the registered kernels that no host code of a program can launch.
//!
//! A runtime knows a kernel by its *handle*, the host address that its entry states: a variable
//! for HIP, the stub for CUDA, one byte for OpenMP. Code that launches a kernel has to get that
//! address, from a relocation or from the loader. So this marks sections as a linker's
//! `--gc-sections` does, except that a kernel's own entry keeps nothing alive.
//!
//! Invariant: what is marked includes all that any of the four linkers would keep, were it not for
//! those entries. A linker's choices are bounded, and not predicted:
//!
//! - Every member that the linker *could* take counts as taken (`members`).
//! - A name leads to all of its definitions, whichever of them prevails.
//! - What is a root for one linker is a root for all. Left out are a few that no running code can
//!   reach: gold keeps a hidden symbol that a library names and the exception tables of discarded
//!   functions, and GNU ld what a note refers to that is not loaded.
//! - An option, a script or a file that is not understood is a [`Doubt`], and no kernel is named.
//!
//! The exception is which symbols get exported. The caller confirms that with [`Reach::expects_export`].

mod doubt;
mod graph;
mod handles;
mod members;
mod names;
mod object;
mod read;
mod unwind;

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};
use offlink_args::{LinkerLine, Meaning};
use rayon::prelude::*;
use typed_index_collections::ti_vec;

pub use self::doubt::Doubt;
use self::graph::{Graph, Marks};
use self::names::Names;
use self::object::{Object, Target};
use crate::resolve::{BySymbol, SymbolId};
use crate::{Flavor, Inputs, Resolver, UnitId};

/// What the loader calls, unless options name others.
const IMPLICIT_ROOTS: [&[u8]; 3] = [b"_start", b"_init", b"_fini"];

/// What offlink adds to the user's link, or has learnt of it.
#[derive(Clone, Default)]
pub struct Additions {
    /// Units that the linker is known, or made, to take.
    pub taken: Vec<UnitId>,
    /// The symbols that it is made to look for. No code uses them on that account.
    pub forced: Vec<&'static [u8]>,
    /// The functions that the registration object calls.
    pub called: Vec<&'static [u8]>,
    /// Symbols that the linker has been seen to export.
    pub exported: Vec<&'static [u8]>,
}

/// The parts of a program that its host code can reach.
pub struct Reach {
    /// Each object that may be in the link, with the number of its first node. The names come before.
    objects: HashMap<UnitId, (usize, Object)>,
    marks: Marks,
    /// The names whose export has been allowed for.
    expected_exports: BySymbol<bool>,
}

impl Reach {
    /// Fails for the reasons that need no object to be read. [`Self::new`] checks them too.
    pub fn check(line: &LinkerLine, inputs: &Inputs) -> Result<(), Doubt> {
        if line.has(Meaning::Relocatable) {
            return Err(Doubt::NotFinal);
        }
        if line.is_coff {
            return Err(Doubt::NotElf);
        }
        let collection = line.collection();
        if !collection.is_on {
            return Err(Doubt::NoCollection);
        }
        if let Some(option) = collection.unknown_option {
            return Err(Doubt::Option(option.display().to_string()));
        }
        if let Some(name) = inputs.missing.first() {
            return Err(Doubt::NotFound(name.clone()));
        }
        if inputs.may_be_incomplete || inputs.has_provided_symbols {
            return Err(Doubt::Script);
        }
        Ok(())
    }

    /// Marks what the link of `line` can reach.
    pub fn new(
        resolver: &Resolver,
        line: &LinkerLine,
        flavor: Flavor,
        additions: &Additions,
    ) -> Result<Self, Doubt> {
        let _span = tracing::info_span!("mark host code").entered();
        let inputs = resolver.inputs;
        Self::check(line, inputs)?;
        if flavor == Flavor::Unknown {
            return Err(Doubt::UnknownLinker);
        }
        let names = Names::new(&resolver.symbols);
        let mut roots = named_roots(resolver, line, &names)?;
        roots.extend(additions.called.iter().filter_map(|name| names.id(name)));
        let units = members::possibly_taken(resolver, &names, &roots, additions)?;
        let read = |&unit: &UnitId| read::read(&inputs.units[unit], &names);
        let objects: Vec<_> = units.par_iter().map(read).collect();
        let objects = objects.into_iter().collect::<Result<Vec<_>, _>>()?;
        check_handles(inputs, &units, &objects)?;
        let is_exported = exported_names(resolver, line, &names, &objects, additions);

        let mut graph = Graph::default();
        graph.add_nodes(names.count());
        for root in roots {
            graph.add_root(root.into());
        }
        let handles = objects.iter().flat_map(Object::named_handles).collect();
        let firsts: Vec<_> = objects
            .iter()
            .map(|object| object.add_to(&mut graph, &is_exported, &handles))
            .collect();
        let marks = graph.mark();
        for ((&unit, object), first) in units.iter().zip(&objects).zip(&firsts) {
            if object.tables.iter().any(|&table| marks.has(Target::Own(table).node(*first))) {
                return Err(Doubt::ReadsTable(inputs.units[unit].origin.clone()));
            }
        }
        Ok(Self {
            objects: units.into_iter().zip(firsts.into_iter().zip(objects)).collect(),
            marks,
            expected_exports: is_exported,
        })
    }

    /// The device names of the kernels of which no registration can be reached.
    pub fn unreachable_kernels(&self) -> BTreeSet<&'static [u8]> {
        let (mut reached, mut others) = (HashSet::default(), BTreeSet::new());
        for (first, object) in self.objects.values() {
            for &(name, handle) in &object.entries {
                if handle.is_none_or(|handle| self.marks.has(handle.node(*first))) {
                    reached.insert(name);
                } else {
                    others.insert(name);
                }
            }
        }
        others.retain(|name| !reached.contains(name));
        others
    }

    /// False if the marking may have missed something, given that the output exports `name`.
    pub fn expects_export(&self, resolver: &Resolver, name: &[u8]) -> bool {
        // Some names are the linker's own.
        !resolver.is_defined(name)
            || resolver.symbols.id(name).is_some_and(|id| self.expected_exports[id])
    }

    /// Whether the section with this index is marked. Tests hold that against the linkers.
    pub fn has_section(&self, unit: UnitId, section: usize) -> bool {
        self.objects.get(&unit).is_some_and(|(first, _)| self.marks.has(first + section))
    }
}

/// The symbols that options and scripts name.
fn named_roots(
    resolver: &Resolver,
    line: &LinkerLine,
    names: &Names,
) -> Result<Vec<SymbolId>, Doubt> {
    let entries = line.values(Meaning::Entry).map(|name| name.as_encoded_bytes());
    let mut texts = Vec::from_iter(entries.chain(resolver.inputs.entry.as_deref()));
    // It may be an address, or the rest of an option that GNU ld takes for an abbreviation.
    let is_defined = |name: &[u8]| resolver.is_defined(name);
    if !texts.iter().all(|name| is_defined(name))
        || texts.is_empty() && !line.has(Meaning::Shared) && !is_defined(b"_start")
    {
        return Err(Doubt::NoEntry);
    }
    texts.extend(IMPLICIT_ROOTS);
    texts.extend(line.collection().roots);
    let mut roots = Vec::from_iter(texts.into_iter().filter_map(|name| names.id(name)));
    roots.extend(resolver.named_by_options().map(|id| names.unversioned(id)));
    Ok(roots)
}

/// For each name, whether a definition that is not hidden is exported.
///
/// A program exports what a shared library refers to, and also what one defines: the loader then gives
/// the library the program's copy.
fn exported_names(
    resolver: &Resolver,
    line: &LinkerLine,
    names: &Names,
    objects: &[Object],
    additions: &Additions,
) -> BySymbol<bool> {
    let mut is_exported = ti_vec![false; names.count()];
    for library in resolver.inputs.libraries.keys() {
        for symbol in resolver.symbols.of_library(library) {
            is_exported[names.unversioned(symbol.id)] = true;
        }
    }
    for name in additions.exported.iter().filter_map(|name| names.id(name)) {
        is_exported[name] = true;
    }
    if line.exports_symbols() {
        for definition in objects.iter().flat_map(|object| &object.definitions) {
            is_exported[definition.name] = true;
        }
    }
    is_exported
}

/// A handle that no section defines could be anywhere.
fn check_handles(inputs: &Inputs, units: &[UnitId], objects: &[Object]) -> Result<(), Doubt> {
    let mut missing: HashSet<_> = objects.iter().flat_map(Object::named_handles).collect();
    for definition in objects.iter().flat_map(|object| &object.definitions) {
        missing.remove(&definition.name);
    }
    for (&unit, object) in units.iter().zip(objects) {
        if object.named_handles().any(|name| missing.contains(&name)) {
            return Err(Doubt::NoHandle(inputs.units[unit].origin.clone()));
        }
    }
    Ok(())
}
