//! Bounds the archive members that the host linker takes.
//!
//! Every linker takes a member only for a name that it defines and that something has asked for: an
//! option, a shared library, or a strong reference or common symbol of an object already taken. Here
//! such a name brings *all* members that define it, wherever they stand and whatever else defines it.
//! By induction over the linker's steps, that includes each member that it takes. A member too many
//! can only keep a kernel, by its constructors or by a second definition of a name.

use offlink_formats::entries::SectionName;
use offlink_formats::{Content, Origin, SymbolState, read_symbols};
use typed_index_collections::ti_vec;

use super::graph::Graph;
use super::names::Names;
use super::{Additions, Doubt};
use crate::inputs::{Event, is_runtime};
use crate::resolve::{BySymbol, Mention, SymbolId};
use crate::{GCC_LTO_MARK, Resolver, UnitId};

/// How the names start by which a program gets at a registered module, or at its fat binary. It can
/// then ask for any kernel by name. A driver's function counts too, as the next call may be made through `dlsym`.
const WAYS_TO_A_MODULE: [&str; 11] = [
    "cuFuncGetModule",
    "cuKernelGetLibrary",
    "cudaGetFuncBySymbol",
    "cudaGetKernel",
    "hipFuncGetModule",
    "hipKernelGetLibrary",
    "hipGetFuncBySymbol",
    "hsa_executable_get_symbol",
    "hsa_executable_iterate",
    "__hip_fatbin",
    "__hip_gpubin_handle",
];

/// The units that the linker takes, and perhaps more, in order.
pub(super) fn possibly_taken(
    resolver: &Resolver,
    names: &Names,
    roots: &[SymbolId],
    additions: &Additions,
) -> Result<Vec<UnitId>, Doubt> {
    let (inputs, symbols) = (resolver.inputs, &resolver.symbols);
    let mut graph = Graph::default();
    graph.add_nodes(names.count());
    let first_unit = graph.add_nodes(inputs.units.len());
    let unit_node = |unit: UnitId| first_unit + usize::from(unit);
    let name_node = |symbol: &Mention| usize::from(names.unversioned(symbol.id));
    for unit in inputs.units.keys() {
        for symbol in symbols.of_unit(unit) {
            if symbol.provides() {
                graph.add_edge(name_node(symbol), unit_node(unit));
            }
            if asks_for_definition(symbol) {
                graph.add_edge(unit_node(unit), name_node(symbol));
            }
        }
    }
    for library in inputs.libraries.keys() {
        for symbol in symbols.of_library(library).iter().filter(|symbol| !symbol.provides()) {
            graph.add_root(name_node(symbol));
        }
    }
    let asked = additions.forced.iter().chain(&additions.exported);
    for name in roots.iter().copied().chain(asked.filter_map(|name| names.id(name))) {
        graph.add_root(name.into());
    }
    for event in inputs.events.iter().chain(inputs.dependencies.values().flatten()) {
        if let Event::Object(unit) = event {
            graph.add_root(unit_node(*unit));
        }
    }
    for &unit in &additions.taken {
        graph.add_root(unit_node(unit));
    }
    let marks = graph.mark();
    let taken = Vec::from_iter(inputs.units.keys().filter(|&unit| marks.has(unit_node(unit))));
    check_symbols_are_known(resolver)?;
    check_imports(resolver, &taken)?;
    Ok(taken)
}

fn asks_for_definition(symbol: &Mention) -> bool {
    symbol.state == SymbolState::Common || !symbol.provides() && !symbol.weak
}

/// A linker may find names where offlink finds none: in an archive's index, or without section headers.
fn check_symbols_are_known(resolver: &Resolver) -> Result<(), Doubt> {
    let lto_mark = resolver.symbols.id(GCC_LTO_MARK);
    for (id, unit) in resolver.inputs.units.iter_enumerated() {
        let symbols = resolver.symbols.of_unit(id);
        if lto_mark.is_some_and(|mark| symbols.iter().any(|symbol| symbol.id == mark)) {
            return Err(Doubt::Lto(unit.origin.clone()));
        }
        if symbols.is_empty() && (unit.damage.is_some() || read_symbols(unit.bytes).is_err()) {
            return Err(match Content::of(unit.bytes) {
                Content::Bitcode => Doubt::Lto(unit.origin.clone()),
                _ => Doubt::Unreadable(unit.origin.clone()),
            });
        }
    }
    for (id, library) in resolver.inputs.libraries.iter_enumerated() {
        if library.shared && resolver.symbols.of_library(id).is_empty() {
            return Err(Doubt::Unreadable(Origin::file(&library.path)));
        }
    }
    Ok(())
}

/// Fails if a file could find a kernel without its handle.
fn check_imports(resolver: &Resolver, taken: &[UnitId]) -> Result<(), Doubt> {
    let (inputs, symbols) = (resolver.inputs, &resolver.symbols);
    let mut is_checked: BySymbol<bool> = ti_vec![false; symbols.count()];
    let mut check = |origin: &Origin, mentions: &[Mention]| {
        for symbol in mentions.iter().filter(|symbol| !symbol.provides()) {
            if std::mem::replace(&mut is_checked[symbol.id], true) {
                continue;
            }
            let name = symbols.name(symbol.id);
            if SectionName::bounded_by(name).is_some() {
                return Err(Doubt::ReadsTable(origin.clone()));
            }
            if WAYS_TO_A_MODULE.iter().any(|start| name.starts_with(start.as_bytes())) {
                let function = String::from_utf8_lossy(name).into();
                return Err(Doubt::FindsByName { origin: origin.clone(), function });
            }
        }
        Ok(())
    };
    for &id in taken {
        let unit = &inputs.units[id];
        if !unit.code.hooks.is_empty() || unit.code.linked_before.is_some() {
            return Err(Doubt::RegistersItself(unit.origin.clone()));
        }
        check(&unit.origin, symbols.of_unit(id))?;
    }
    for (id, library) in inputs.libraries.iter_enumerated() {
        // A runtime looks up the kernels whose handles it is given.
        if !is_runtime(&library.path) {
            check(&Origin::file(&library.path), symbols.of_library(id))?;
        }
    }
    Ok(())
}
