//! GNU ld and gold: an archive is searched where it stands, for what is undefined at that point.
//!
//! They sweep an archive's index again and again until a sweep takes nothing. Here each index
//! position is queued when its symbol becomes wanted, which visits the same positions in the same
//! order, in time that does not depend on the number of sweeps.

use std::collections::BTreeSet;

use foldhash::HashMap;
use offlink_formats::{SymbolState, define_id};
use typed_index_collections::{TiVec, ti_vec};

use super::resolver::Resolver;
use super::symbols::{BySymbol, Mention, SymbolId};
use super::taken::{Taken, Why};
use crate::Flavor;
use crate::inputs::{Event, LibraryId, PoolId};
use crate::unit::UnitId;

/// What the linker knows of a symbol so far.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Status {
    Unseen,
    WeaklyUndefined,
    Undefined,
    Common,
    Shared,
    Weak,
    Defined,
}

define_id! {
    /// Offers are ordered as in the archives' indexes.
    struct OfferId;
}

/// One entry of an archive's index.
struct Offer {
    pool: PoolId,
    unit: UnitId,
    symbol: Mention,
    /// The previous offer of the same symbol.
    previous: Option<OfferId>,
}

struct Model<'a> {
    resolver: &'a Resolver<'a>,
    is_bfd: bool,
    statuses: BySymbol<Status>,
    /// Whether an object has a hidden reference, which no shared library can satisfy.
    hidden: BySymbol<bool>,
    offers: TiVec<OfferId, Offer>,
    last_offer: BySymbol<Option<OfferId>>,
    /// For each pool, the offers whose symbols are or were wanted.
    queued: TiVec<PoolId, BTreeSet<OfferId>>,
    redirections: HashMap<SymbolId, SymbolId>,
    loaded_libraries: TiVec<LibraryId, bool>,
    /// Whether an object, and not only a shared library, refers to it.
    referred: BySymbol<bool>,
    /// Counts what makes the linker go over a group again: for GNU ld any new file, and for gold
    /// only a new undefined symbol of an object.
    progress: usize,
    taken: Taken,
}

pub(super) fn resolve(resolver: &Resolver, undefined: &[SymbolId], taken: Taken) -> Taken {
    let (inputs, count) = (resolver.inputs, resolver.symbols.count());
    let mut model = Model {
        resolver,
        is_bfd: resolver.flavor == Flavor::Bfd,
        statuses: ti_vec![Status::Unseen; count],
        hidden: ti_vec![false; count],
        referred: ti_vec![false; count],
        offers: TiVec::new(),
        last_offer: ti_vec![None; count],
        queued: ti_vec![BTreeSet::new(); inputs.pools.len()],
        redirections: resolver.redirections(),
        loaded_libraries: ti_vec![false; inputs.libraries.len()],
        progress: 0,
        taken,
    };
    for (pool, units) in inputs.pools.iter_enumerated() {
        for &unit in units {
            for &symbol in resolver.symbols.of_unit(unit).iter().filter(|symbol| symbol.provides())
            {
                let previous = model.last_offer[symbol.id].replace(model.offers.next_key());
                model.offers.push(Offer { pool, unit, symbol, previous });
            }
        }
    }
    for &symbol in undefined.iter().chain(&resolver.entry) {
        model.refer(symbol, false);
    }
    if !model.is_bfd {
        for symbol in resolver.assignment_references() {
            model.refer(symbol, false);
        }
    }

    let mut groups = Vec::new();
    for (position, event) in inputs.events.iter().enumerate() {
        match event {
            Event::StartGroup => groups.push((position, model.progress)),
            Event::EndGroup => {
                if let Some((start, progress)) = groups.pop() {
                    model.exhaust(&inputs.events[start..position], progress);
                }
            }
            _ => model.visit(event),
        }
    }
    // GNU ld closes a group that the line leaves open.
    if let Some(&(start, progress)) = groups.first() {
        model.exhaust(&inputs.events[start..], progress);
    }
    model.taken
}

impl Model<'_> {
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
                    self.statuses[symbol] = Status::Defined;
                }
            }
            _ => {}
        }
    }

    /// Goes over `group` again for as long as the last round, which began at `progress`, made any.
    fn exhaust(&mut self, group: &[Event], mut progress: usize) {
        let libraries: Vec<_> =
            group.iter().filter(|e| matches!(e, Event::Pool(_) | Event::Shared { .. })).collect();
        while progress != self.progress {
            progress = self.progress;
            for event in &libraries {
                self.visit(event);
            }
        }
    }

    fn search(&mut self, pool: PoolId) {
        let mut cursor = OfferId::from(0);
        loop {
            let queue = &mut self.queued[pool];
            let Some(&next) = queue.range(cursor..).next().or(queue.first()) else { return };
            queue.remove(&next);
            cursor = next;
            let Offer { unit, symbol, .. } = self.offers[next];
            let wanted = match self.statuses[symbol.id] {
                Status::Undefined => true,
                Status::Common => {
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
        if self.taken.has(unit) {
            return;
        }
        self.taken.add(unit, why);
        if self.is_bfd {
            self.progress += 1;
        }
        for symbol in self.resolver.symbols.of_unit(unit) {
            if symbol.provides() {
                self.define(symbol);
            } else {
                self.refer_from_object(symbol);
            }
        }
    }

    fn define(&mut self, symbol: &Mention) {
        let status = &mut self.statuses[symbol.id];
        if *status == Status::Defined {
            return;
        }
        if symbol.state == SymbolState::Common {
            self.want(symbol.id, Status::Common);
        } else if !symbol.weak {
            *status = Status::Defined;
        } else if *status != Status::Common {
            *status = Status::Weak;
        }
    }

    fn refer_from_object(&mut self, symbol: &Mention) {
        let id = self.redirected(symbol.id);
        if symbol.hidden && self.is_bfd {
            self.hidden[id] = true;
            if self.statuses[id] == Status::Shared {
                self.statuses[id] = Status::Unseen;
            }
        }
        self.refer(id, symbol.weak);
        let is_open = matches!(self.statuses[id], Status::Undefined | Status::WeaklyUndefined);
        if is_open && !self.referred[id] {
            self.progress += 1;
        }
        self.referred[id] = true;
    }

    fn load_library(&mut self, library: LibraryId, as_needed: bool) {
        let symbols = self.resolver.symbols.of_library(library);
        let satisfies =
            |model: &Self, symbol: &Mention| symbol.provides() && !model.hidden[symbol.id];
        let is_needed = |symbol: &Mention| {
            satisfies(self, symbol)
                && matches!(self.statuses[symbol.id], Status::Undefined | Status::Common)
        };
        // GNU ld forgets an as-needed library that nothing needs yet; gold keeps its symbols.
        if self.loaded_libraries[library]
            || self.is_bfd && as_needed && !symbols.iter().any(is_needed)
        {
            return;
        }
        self.loaded_libraries[library] = true;
        if self.is_bfd {
            self.progress += 1;
        }
        for symbol in symbols {
            let is_open = matches!(
                self.statuses[symbol.id],
                Status::Unseen | Status::WeaklyUndefined | Status::Undefined
            );
            if !symbol.provides() {
                self.refer(self.redirected(symbol.id), symbol.weak);
            } else if is_open && satisfies(self, symbol) {
                self.statuses[symbol.id] = Status::Shared;
            }
        }
    }

    fn refer(&mut self, symbol: SymbolId, weak: bool) {
        match self.statuses[symbol] {
            Status::Unseen if weak => self.statuses[symbol] = Status::WeaklyUndefined,
            Status::Unseen | Status::WeaklyUndefined if !weak => {
                self.want(symbol, Status::Undefined)
            }
            _ => {}
        }
    }

    fn want(&mut self, symbol: SymbolId, status: Status) {
        if self.statuses[symbol] == status {
            return;
        }
        self.statuses[symbol] = status;
        let mut next = self.last_offer[symbol];
        while let Some(position) = next {
            let offer = &self.offers[position];
            self.queued[offer.pool].insert(position);
            next = offer.previous;
        }
    }

    fn redirected(&self, symbol: SymbolId) -> SymbolId {
        self.redirections.get(&symbol).copied().unwrap_or(symbol)
    }
}
