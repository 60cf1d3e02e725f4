//! GNU ld and gold: an archive is searched where it stands, for what is undefined at that point.
//!
//! They sweep an archive's index again and again until a sweep takes nothing. Here each index
//! position is queued when its symbol becomes wanted, which visits the same positions in the same
//! order, in time that does not depend on the number of sweeps.

use std::collections::BTreeSet;

use foldhash::HashMap;
use offlink_formats::SymbolState;

use super::symbols::{Mention, SymbolId};
use super::{Resolver, Taken, Why};
use crate::Flavor;
use crate::inputs::{Event, UnitId};

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Unseen,
    WeaklyUndefined,
    Undefined,
    Common,
    Shared,
    Weak,
    Defined,
}

/// One entry of an archive's index.
struct Offer {
    pool: usize,
    unit: UnitId,
    symbol: Mention,
    /// The previous offer of the same symbol.
    previous: Option<u32>,
}

struct Link<'a> {
    resolver: &'a Resolver<'a>,
    is_bfd: bool,
    states: Vec<State>,
    /// Whether an object has a hidden reference, which no shared library can satisfy.
    hidden: Vec<bool>,
    offers: Vec<Offer>,
    last_offer: Vec<Option<u32>>,
    /// For each pool, the offers whose symbols are or were wanted.
    queued: Vec<BTreeSet<u32>>,
    redirections: HashMap<SymbolId, SymbolId>,
    loaded_libraries: Vec<bool>,
    /// Whether an object, and not only a shared library, refers to it.
    referred: Vec<bool>,
    /// Counts what makes the linker go over a group again: for GNU ld any new file, and for gold
    /// only a new undefined symbol of an object.
    progress: usize,
    taken: Taken,
}

pub(super) fn resolve(resolver: &Resolver, undefined: &[SymbolId], taken: Taken) -> Taken {
    let (inputs, count) = (resolver.inputs, resolver.symbols.count());
    let mut link = Link {
        resolver,
        is_bfd: resolver.flavor == Flavor::Bfd,
        states: vec![State::Unseen; count],
        hidden: vec![false; count],
        referred: vec![false; count],
        offers: Vec::new(),
        last_offer: vec![None; count],
        queued: vec![BTreeSet::new(); inputs.pools.len()],
        redirections: resolver.redirections(),
        loaded_libraries: vec![false; inputs.libraries.len()],
        progress: 0,
        taken,
    };
    for (pool, units) in inputs.pools.iter().enumerate() {
        for &unit in units {
            for &symbol in resolver.symbols.of_unit(unit).iter().filter(|symbol| symbol.provides())
            {
                let previous =
                    link.last_offer[symbol.id as usize].replace(link.offers.len() as u32);
                link.offers.push(Offer { pool, unit, symbol, previous });
            }
        }
    }
    undefined.iter().chain(&resolver.entry).for_each(|&symbol| link.refer(symbol, false));
    if !link.is_bfd {
        resolver.assignment_references().for_each(|symbol| link.refer(symbol, false));
    }

    let mut groups = Vec::new();
    for (position, event) in inputs.events.iter().enumerate() {
        match event {
            Event::StartGroup => groups.push((position, link.progress)),
            Event::EndGroup => {
                if let Some((start, progress)) = groups.pop() {
                    link.exhaust(&inputs.events[start..position], progress);
                }
            }
            _ => link.visit(event),
        }
    }
    // GNU ld closes a group that the line leaves open.
    if let Some(&(start, progress)) = groups.first() {
        link.exhaust(&inputs.events[start..], progress);
    }
    link.taken
}

impl Link<'_> {
    fn visit(&mut self, event: &Event) {
        match event {
            &Event::Object(unit) => self.take(unit, Why::Named),
            &Event::Pool(pool) => self.search(pool),
            &Event::Shared { library, as_needed } => self.load_library(library, as_needed),
            Event::Assignment(assignment) if self.is_bfd => {
                let symbols = &self.resolver.symbols;
                for symbol in assignment.references.iter().filter_map(|name| symbols.id(name)) {
                    self.refer(self.redirected(symbol), false);
                }
                if let Some(symbol) = symbols.id(&assignment.name) {
                    self.states[symbol as usize] = State::Defined;
                }
            }
            _ => {}
        }
    }

    /// Goes over `group` again for as long as the last round, which began at `progress`, made any.
    fn exhaust(&mut self, group: &[Event], mut progress: usize) {
        let libraries: Vec<_> =
            group.iter().filter(|e| matches!(e, Event::Pool(_) | Event::Shared { .. })).collect();
        while std::mem::replace(&mut progress, self.progress) != self.progress {
            libraries.iter().for_each(|event| self.visit(event));
        }
    }

    fn search(&mut self, pool: usize) {
        let mut cursor = 0;
        loop {
            let queue = &mut self.queued[pool];
            let Some(&next) = queue.range(cursor..).next().or(queue.first()) else { return };
            queue.remove(&next);
            cursor = next;
            let Offer { unit, symbol, .. } = self.offers[next as usize];
            let wanted = match self.states[symbol.id as usize] {
                State::Undefined => true,
                State::Common => {
                    self.is_bfd
                        && symbol.state == SymbolState::Defined
                        && !symbol.weak
                        && !symbol.function
                }
                _ => false,
            };
            if wanted {
                self.take(unit, self.resolver.why(symbol.id));
            }
        }
    }

    fn take(&mut self, unit: UnitId, why: Why) {
        if !self.taken.add(unit, why) {
            return;
        }
        self.progress += usize::from(self.is_bfd);
        for symbol in self.resolver.symbols.of_unit(unit) {
            let state = self.states[symbol.id as usize];
            match symbol.state {
                SymbolState::Undefined => {
                    let id = self.redirected(symbol.id);
                    if symbol.hidden && self.is_bfd {
                        self.hidden[id as usize] = true;
                        if self.states[id as usize] == State::Shared {
                            self.states[id as usize] = State::Unseen;
                        }
                    }
                    self.refer(id, symbol.weak);
                    let is_new = !std::mem::replace(&mut self.referred[id as usize], true);
                    let is_open = matches!(
                        self.states[id as usize],
                        State::Undefined | State::WeaklyUndefined
                    );
                    self.progress += usize::from(is_new && is_open);
                }
                _ if state == State::Defined => {}
                SymbolState::Common => self.want(symbol.id, State::Common),
                _ if symbol.weak && state == State::Common => {}
                _ => {
                    self.states[symbol.id as usize] =
                        if symbol.weak { State::Weak } else { State::Defined }
                }
            }
        }
    }

    fn load_library(&mut self, library: usize, as_needed: bool) {
        let symbols = self.resolver.symbols.of_library(library);
        let satisfies =
            |link: &Self, symbol: &Mention| symbol.provides() && !link.hidden[symbol.id as usize];
        let is_needed = |symbol: &Mention| {
            satisfies(self, symbol)
                && matches!(self.states[symbol.id as usize], State::Undefined | State::Common)
        };
        // GNU ld forgets an as-needed library that nothing needs yet; gold keeps its symbols.
        if self.loaded_libraries[library]
            || self.is_bfd && as_needed && !symbols.iter().any(is_needed)
        {
            return;
        }
        self.loaded_libraries[library] = true;
        self.progress += usize::from(self.is_bfd);
        for symbol in symbols {
            match self.states[symbol.id as usize] {
                _ if !symbol.provides() => {
                    self.refer(self.redirected(symbol.id), symbol.weak);
                }
                State::Unseen | State::WeaklyUndefined | State::Undefined
                    if satisfies(self, symbol) =>
                {
                    self.states[symbol.id as usize] = State::Shared;
                }
                _ => {}
            }
        }
    }

    fn refer(&mut self, symbol: SymbolId, weak: bool) {
        match self.states[symbol as usize] {
            State::Unseen if weak => self.states[symbol as usize] = State::WeaklyUndefined,
            State::Unseen | State::WeaklyUndefined if !weak => self.want(symbol, State::Undefined),
            _ => {}
        }
    }

    fn want(&mut self, symbol: SymbolId, state: State) {
        if std::mem::replace(&mut self.states[symbol as usize], state) == state {
            return;
        }
        let mut next = self.last_offer[symbol as usize];
        while let Some(position) = next {
            let offer = &self.offers[position as usize];
            self.queued[offer.pool].insert(position);
            next = offer.previous;
        }
    }

    fn redirected(&self, symbol: SymbolId) -> SymbolId {
        self.redirections.get(&symbol).copied().unwrap_or(symbol)
    }
}
