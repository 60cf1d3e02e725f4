//! lld: the first member that offers a symbol is remembered, and taken as soon as anything needs it.

use std::collections::VecDeque;

use offlink_formats::SymbolState;
use typed_index_collections::{TiVec, ti_vec};

use super::resolver::Resolver;
use super::symbols::{BySymbol, Mention, SymbolId};
use super::taken::{Taken, Why};
use crate::inputs::{Event, LibraryId};
use crate::unit::UnitId;

/// What the linker knows of a symbol so far.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Status {
    Unseen,
    WeaklyUndefined,
    Undefined,
    Offered(UnitId),
    Shared,
    Defined,
}

struct Model<'a> {
    resolver: &'a Resolver<'a>,
    statuses: BySymbol<Status>,
    /// Whether an object has made it hidden, so that no shared library can define it.
    hidden: BySymbol<bool>,
    /// Whether some reference to it is weak, while none is strong.
    weak: BySymbol<Option<bool>>,
    /// What is still to be read. Dependent libraries join at the end.
    events: VecDeque<&'a Event>,
    loaded_libraries: TiVec<LibraryId, bool>,
    taken: Taken,
}

pub(super) fn resolve(resolver: &Resolver, undefined: &[SymbolId], taken: Taken) -> Taken {
    let count = resolver.symbols.count();
    let mut model = Model {
        resolver,
        statuses: ti_vec![Status::Unseen; count],
        hidden: ti_vec![false; count],
        weak: ti_vec![None; count],
        events: resolver.inputs.events.iter().collect(),
        loaded_libraries: ti_vec![false; resolver.inputs.libraries.len()],
        taken,
    };
    for &symbol in undefined {
        model.need(symbol);
    }
    model.read_inputs();
    let late = resolver
        .assignment_references()
        .chain(resolver.entry)
        .chain(resolver.matched.iter().copied());
    for symbol in late {
        model.need(symbol);
    }
    // Wrapping comes after resolution, so a wrapped symbol's own member has been taken already.
    for wrap in &resolver.wraps {
        if model.statuses[wrap.name] != Status::Unseen {
            if model.weak[wrap.name] != Some(true) {
                model.need(wrap.wrapper);
            }
            if model.statuses[wrap.real] != Status::Unseen && model.weak[wrap.name] != Some(true) {
                model.need(wrap.name);
            }
        }
    }
    model.read_inputs();
    model.taken
}

impl<'a> Model<'a> {
    fn read_inputs(&mut self) {
        while let Some(event) = self.events.pop_front() {
            match *event {
                Event::Object(unit) => self.take(unit, Why::Named),
                Event::Pool(pool) => {
                    for &unit in &self.resolver.inputs.pools[pool] {
                        self.offer(unit);
                    }
                }
                Event::Shared { library, .. } => self.load_library(library),
                _ => {}
            }
        }
    }

    fn offer(&mut self, unit: UnitId) {
        for symbol in self.resolver.symbols.of_unit(unit).iter().filter(|symbol| symbol.provides())
        {
            if self.taken.has(unit) {
                return;
            }
            match self.statuses[symbol.id] {
                Status::Unseen | Status::WeaklyUndefined => {
                    self.statuses[symbol.id] = Status::Offered(unit)
                }
                Status::Undefined => self.take(unit, self.resolver.why(symbol.id)),
                _ => {}
            }
        }
    }

    fn load_library(&mut self, library: LibraryId) {
        if self.loaded_libraries[library] {
            return;
        }
        self.loaded_libraries[library] = true;
        for symbol in self.resolver.symbols.of_library(library) {
            if !symbol.provides() {
                // A library's reference never changes the binding that objects have given.
                match self.statuses[symbol.id] {
                    Status::Unseen => {
                        self.statuses[symbol.id] =
                            if symbol.weak { Status::WeaklyUndefined } else { Status::Undefined }
                    }
                    Status::Offered(_) if !symbol.weak => self.need(symbol.id),
                    _ => {}
                }
            } else if self.statuses[symbol.id] != Status::Defined && !self.hidden[symbol.id] {
                self.statuses[symbol.id] = Status::Shared;
            }
        }
    }

    fn need(&mut self, symbol: SymbolId) {
        if let Some(unit) = self.refer(symbol, false) {
            self.take(unit, self.resolver.why(symbol));
        }
    }

    /// Records a reference, and returns the member that it makes lld take.
    fn refer(&mut self, symbol: SymbolId, weak: bool) -> Option<UnitId> {
        let only_weak = weak && self.weak[symbol] != Some(false);
        self.weak[symbol] = Some(only_weak);
        match self.statuses[symbol] {
            Status::Offered(unit) if !weak => return Some(unit),
            Status::Shared if !self.hidden[symbol] => {}
            Status::Offered(_) | Status::Defined => {}
            _ => {
                self.statuses[symbol] =
                    if only_weak { Status::WeaklyUndefined } else { Status::Undefined }
            }
        }
        None
    }

    /// Takes `unit` and, depth first as lld does, what it needs. A chain may be very long.
    fn take(&mut self, unit: UnitId, why: Why) {
        let mut stack = Vec::from_iter(self.define(unit, why));
        while let Some(references) = stack.last_mut() {
            let Some(symbol) = references.find(|symbol| symbol.state == SymbolState::Undefined)
            else {
                stack.pop();
                continue;
            };
            self.hidden[symbol.id] |= symbol.hidden;
            if let Some(member) = self.refer(symbol.id, symbol.weak) {
                stack.extend(self.define(member, self.resolver.why(symbol.id)));
            }
        }
    }

    /// Enters the definitions of `unit`, and returns its symbols if it is new.
    fn define(&mut self, unit: UnitId, why: Why) -> Option<std::slice::Iter<'a, Mention>> {
        if self.taken.has(unit) {
            return None;
        }
        self.taken.add(unit, why);
        if let Some(events) = self.resolver.inputs.dependencies.get(&unit) {
            self.events.extend(events);
        }
        let symbols = self.resolver.symbols.of_unit(unit);
        for symbol in symbols.iter().filter(|symbol| symbol.provides()) {
            self.statuses[symbol.id] = Status::Defined;
        }
        Some(symbols.iter())
    }
}
