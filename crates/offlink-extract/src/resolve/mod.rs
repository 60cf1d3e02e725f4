//! Predicts which archive members the host linker takes.
//!
//! The linkers agree on the easy case and differ on the rest: GNU ld and gold search an archive
//! only where it stands, lld remembers what earlier archives offer, and mold ignores order except to
//! break ties. Each has its own model here, over one table of symbols.

mod gnu;
mod lld;
mod mold;
mod symbols;

use std::os::unix::ffi::OsStrExt;

use offlink_args::{LinkerLine, Meaning};
use offlink_formats::SymbolState;

use self::symbols::{SymbolId, Symbols};
use crate::Flavor;
use crate::inputs::{Event, Inputs, UnitId};

/// Why the host linker takes a unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Why {
    /// It is named on the line, or its archive is linked whole.
    Named,
    /// It defines this symbol, which something needs.
    Defines(&'static [u8]),
    /// The linker reported it, against the prediction.
    Reported,
}

/// The symbols of a link, read once for any number of predictions.
pub struct Resolver<'link> {
    inputs: &'link Inputs,
    flavor: Flavor,
    symbols: Symbols,
    /// The symbols of `-u`.
    undefined: Vec<SymbolId>,
    /// The symbols that `--undefined-glob` matches.
    matched: Vec<SymbolId>,
    entry: Option<SymbolId>,
    wraps: Vec<Wrap>,
}

/// The three names that `--wrap=NAME` concerns.
#[derive(Clone, Copy)]
struct Wrap {
    name: SymbolId,
    wrapper: SymbolId,
    real: SymbolId,
}

/// The units taken so far.
struct Taken {
    in_order: Vec<(UnitId, Why)>,
    by_unit: Vec<bool>,
}

impl Taken {
    /// Marks `unit`, and returns whether it is new.
    fn add(&mut self, unit: UnitId, why: Why) -> bool {
        let is_new = !std::mem::replace(&mut self.by_unit[unit], true);
        self.in_order.extend(is_new.then_some((unit, why)));
        is_new
    }

    fn has(&self, unit: UnitId) -> bool {
        self.by_unit[unit]
    }
}

impl<'link> Resolver<'link> {
    /// Reads the symbols of all inputs.
    pub fn new(inputs: &'link Inputs, line: &LinkerLine, flavor: Flavor) -> Self {
        let _span = tracing::info_span!("read host symbols").entered();
        let mut symbols = Symbols::read(inputs);
        let is_program = !line.has(Meaning::Relocatable) && !line.has(Meaning::Shared);
        let entry = inputs.entry.as_deref().or(is_program.then_some(b"_start"));
        let globs = line.values(Meaning::UndefinedGlob).map(|glob| glob.to_string_lossy());
        let globs: Vec<_> = globs.filter_map(|glob| glob::Pattern::new(&glob).ok()).collect();
        let matched = symbols.matching(&globs);
        let mut id =
            |prefix: &str, name: &[u8]| symbols.add_name([prefix.as_bytes(), name].concat());
        let wraps = line.values(Meaning::Wrap).map(OsStrExt::as_bytes).map(|name| Wrap {
            name: id("", name),
            wrapper: id("__wrap_", name),
            real: id("__real_", name),
        });
        let wraps = wraps.collect();
        let undefined = inputs.undefined.iter().map(|name| id("", name)).collect();
        let entry = entry.map(|name| id("", name));
        Self { inputs, flavor, symbols, undefined, matched, entry, wraps }
    }

    /// The units taken if the line also has `-u` for each of `forced`, in the order in which
    /// their weak definitions count.
    pub fn predict(&self, forced: &[&[u8]]) -> Vec<(UnitId, Why)> {
        let _span = tracing::info_span!("choose members").entered();
        let forced = forced.iter().filter_map(|name| self.symbols.id(name));
        let undefined: Vec<_> = self.undefined.iter().copied().chain(forced).collect();
        let taken = Taken { in_order: Vec::new(), by_unit: vec![false; self.inputs.units.len()] };
        let taken = match self.flavor {
            Flavor::Bfd | Flavor::Gold => gnu::resolve(self, &undefined, taken),
            Flavor::Lld | Flavor::Unknown => lld::resolve(self, &undefined, taken),
            Flavor::Mold => mold::resolve(self, &undefined, taken),
        };
        taken.in_order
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
    fn redirections(&self) -> foldhash::HashMap<SymbolId, SymbolId> {
        self.wraps
            .iter()
            .flat_map(|wrap| [(wrap.name, wrap.wrapper), (wrap.real, wrap.name)])
            .collect()
    }

    /// The symbols that the expressions of `--defsym` and scripts refer to.
    fn assignment_references(&self) -> impl Iterator<Item = SymbolId> {
        let assignments = self.inputs.events.iter().filter_map(|event| match event {
            Event::Assignment(assignment) => Some(&assignment.references),
            _ => None,
        });
        assignments.flatten().filter_map(|name| self.symbols.id(name))
    }

    fn why(&self, symbol: SymbolId) -> Why {
        Why::Defines(self.symbols.name(symbol))
    }
}
