//! What all the models of linkers start from.

use std::os::unix::ffi::OsStrExt;

use offlink_args::{LinkerLine, Meaning};
use offlink_formats::SymbolState;

use super::symbols::{SymbolId, Symbols};
use super::taken::Why;
use crate::Flavor;
use crate::inputs::{Event, Inputs};
use crate::unit::UnitId;

/// The symbols of a link, read once for any number of predictions.
pub struct Resolver<'link> {
    pub(crate) inputs: &'link Inputs,
    pub(super) flavor: Flavor,
    pub(crate) symbols: Symbols,
    /// The symbols of `-u`.
    pub(super) undefined: Vec<SymbolId>,
    /// The symbols that `--undefined-glob` matches.
    pub(super) matched: Vec<SymbolId>,
    pub(super) entry: Option<SymbolId>,
    pub(super) wraps: Vec<Wrap>,
}

/// The three names that `--wrap=NAME` concerns.
#[derive(Clone, Copy)]
pub(super) struct Wrap {
    pub name: SymbolId,
    pub wrapper: SymbolId,
    pub real: SymbolId,
}

impl<'link> Resolver<'link> {
    /// Reads the symbols of all inputs.
    pub fn new(inputs: &'link Inputs, line: &LinkerLine, flavor: Flavor) -> Self {
        let _span = tracing::info_span!("read host symbols").entered();
        let mut symbols = Symbols::read(inputs);
        let is_program = !line.has(Meaning::Relocatable) && !line.has(Meaning::Shared);
        let mut entry = inputs.entry.as_deref();
        if entry.is_none() && is_program {
            entry = Some(b"_start");
        }
        let globs = line.values(Meaning::UndefinedGlob).map(|glob| glob.to_string_lossy());
        let globs: Vec<_> = globs.filter_map(|glob| glob::Pattern::new(&glob).ok()).collect();
        let matched = symbols.matching(&globs);
        let mut wraps = Vec::new();
        for name in line.values(Meaning::Wrap).map(OsStrExt::as_bytes) {
            wraps.push(Wrap {
                name: symbols.add_name(name.into()),
                wrapper: symbols.add_name([b"__wrap_", name].concat()),
                real: symbols.add_name([b"__real_", name].concat()),
            });
        }
        let mut undefined = Vec::new();
        for name in &inputs.undefined {
            undefined.push(symbols.add_name(name.clone()));
        }
        let entry = entry.map(|name| symbols.add_name(name.into()));
        Self { inputs, flavor, symbols, undefined, matched, entry, wraps }
    }

    /// A symbol that only `unit` defines, so that `-u` makes the linker take it and nothing else.
    pub fn unique_symbol(&self, unit: UnitId) -> Option<&'static [u8]> {
        let mut defined =
            self.symbols.of_unit(unit).iter().filter(|s| s.state == SymbolState::Defined);
        defined
            .find(|symbol| self.symbols.definitions(symbol.id) == 1)
            .map(|s| self.symbols.name(s.id))
    }

    /// Whether any input defines `name`, taken or not.
    pub fn is_defined(&self, name: &[u8]) -> bool {
        self.symbols.id(name).is_some_and(|id| self.symbols.definitions(id) > 0)
    }

    /// What the references of objects are redirected to by `--wrap`.
    pub(super) fn redirections(&self) -> foldhash::HashMap<SymbolId, SymbolId> {
        self.wraps
            .iter()
            .flat_map(|wrap| [(wrap.name, wrap.wrapper), (wrap.real, wrap.name)])
            .collect()
    }

    /// The symbols that the expressions of `--defsym` and scripts refer to.
    pub(super) fn assignment_references(&self) -> impl Iterator<Item = SymbolId> {
        let assignments = self.inputs.events.iter().filter_map(|event| match event {
            Event::Assignment(assignment) => Some(&assignment.references),
            _ => None,
        });
        assignments.flatten().filter_map(|name| self.symbols.id(name))
    }

    /// The symbols that `-u`, `--wrap`, `--defsym` and their like concern.
    pub(crate) fn named_by_options(&self) -> impl Iterator<Item = SymbolId> {
        let wrapped = self.wraps.iter().flat_map(|wrap| [wrap.name, wrap.wrapper, wrap.real]);
        let assigned = self.inputs.events.iter().filter_map(|event| match event {
            Event::Assignment(assignment) => self.symbols.id(&assignment.name),
            _ => None,
        });
        let needed = self.undefined.iter().chain(&self.matched).copied();
        needed.chain(wrapped).chain(assigned).chain(self.assignment_references())
    }

    pub(super) fn why(&self, symbol: SymbolId) -> Why {
        Why::Defines(self.symbols.name(symbol))
    }
}
