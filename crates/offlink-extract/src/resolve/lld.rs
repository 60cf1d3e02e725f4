//! lld: the first member that offers a symbol is remembered, and taken as soon as anything needs it.

use std::collections::VecDeque;

use offlink_formats::SymbolState;

use super::symbols::{Mention, SymbolId};
use super::{Resolver, Taken, Why};
use crate::inputs::{Event, UnitId};

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Unseen,
    WeaklyUndefined,
    Undefined,
    Offered(u32),
    Shared,
    Defined,
}

struct Link<'a> {
    resolver: &'a Resolver<'a>,
    states: Vec<State>,
    /// Whether an object has made it hidden, so that no shared library can define it.
    hidden: Vec<bool>,
    /// Whether some reference to it is weak, while none is strong.
    weak: Vec<Option<bool>>,
    /// What is still to be read. Dependent libraries join at the end.
    events: VecDeque<&'a Event>,
    loaded_libraries: Vec<bool>,
    taken: Taken,
}

pub(super) fn resolve(resolver: &Resolver, undefined: &[SymbolId], taken: Taken) -> Taken {
    let count = resolver.symbols.count();
    let mut link = Link {
        resolver,
        states: vec![State::Unseen; count],
        hidden: vec![false; count],
        weak: vec![None; count],
        events: resolver.inputs.events.iter().collect(),
        loaded_libraries: vec![false; resolver.inputs.libraries.len()],
        taken,
    };
    undefined.iter().for_each(|&symbol| link.need(symbol));
    link.read_inputs();
    let late = resolver
        .assignment_references()
        .chain(resolver.entry)
        .chain(resolver.matched.iter().copied());
    late.for_each(|symbol| link.need(symbol));
    // Wrapping comes after resolution, so a wrapped symbol's own member has been taken already.
    for wrap in &resolver.wraps {
        if link.states[wrap.name as usize] != State::Unseen {
            if link.weak[wrap.name as usize] != Some(true) {
                link.need(wrap.wrapper);
            }
            if link.states[wrap.real as usize] != State::Unseen
                && link.weak[wrap.name as usize] != Some(true)
            {
                link.need(wrap.name);
            }
        }
    }
    link.read_inputs();
    link.taken
}

impl<'a> Link<'a> {
    fn read_inputs(&mut self) {
        while let Some(event) = self.events.pop_front() {
            match *event {
                Event::Object(unit) => self.take(unit, Why::Named),
                Event::Pool(pool) => {
                    self.resolver.inputs.pools[pool].iter().for_each(|&unit| self.offer(unit))
                }
                Event::Shared { library, .. } => self.load_library(library),
                _ => {}
            }
        }
    }

    fn offer(&mut self, unit: UnitId) {
        for symbol in self.resolver.symbols.of_unit(unit).iter().filter(|symbol| symbol.provides())
        {
            match self.states[symbol.id as usize] {
                _ if self.taken.has(unit) => return,
                State::Unseen | State::WeaklyUndefined => {
                    self.states[symbol.id as usize] = State::Offered(unit as u32)
                }
                State::Undefined => self.take(unit, self.resolver.why(symbol.id)),
                _ => {}
            }
        }
    }

    fn load_library(&mut self, library: usize) {
        if std::mem::replace(&mut self.loaded_libraries[library], true) {
            return;
        }
        for symbol in self.resolver.symbols.of_library(library) {
            let at = symbol.id as usize;
            if !symbol.provides() {
                // A library's reference never changes the binding that objects have given.
                match self.states[at] {
                    State::Unseen => {
                        self.states[at] =
                            if symbol.weak { State::WeaklyUndefined } else { State::Undefined }
                    }
                    State::Offered(_) if !symbol.weak => self.need(symbol.id),
                    _ => {}
                }
            } else if self.states[at] != State::Defined && !self.hidden[at] {
                self.states[at] = State::Shared;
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
        let at = symbol as usize;
        let only_weak = weak && self.weak[at] != Some(false);
        self.weak[at] = Some(only_weak);
        match self.states[at] {
            State::Offered(unit) if !weak => return Some(unit as UnitId),
            State::Shared if !self.hidden[at] => {}
            State::Offered(_) | State::Defined => {}
            _ => {
                self.states[at] = if only_weak { State::WeaklyUndefined } else { State::Undefined }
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
            self.hidden[symbol.id as usize] |= symbol.hidden;
            if let Some(member) = self.refer(symbol.id, symbol.weak) {
                stack.extend(self.define(member, self.resolver.why(symbol.id)));
            }
        }
    }

    /// Enters the definitions of `unit`, and returns its symbols if it is new.
    fn define(&mut self, unit: UnitId, why: Why) -> Option<std::slice::Iter<'a, Mention>> {
        if !self.taken.add(unit, why) {
            return None;
        }
        self.events.extend(self.resolver.inputs.dependencies.get(&unit).into_iter().flatten());
        let symbols = self.resolver.symbols.of_unit(unit);
        for symbol in symbols.iter().filter(|symbol| symbol.provides()) {
            self.states[symbol.id as usize] = State::Defined;
        }
        Some(symbols.iter())
    }
}
