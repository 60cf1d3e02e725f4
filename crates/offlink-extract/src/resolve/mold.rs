//! mold: every definition is ranked first, and then members are taken for the winners in use.

use std::collections::VecDeque;

use offlink_formats::SymbolState;
use typed_index_collections::{TiVec, ti_vec};

use super::resolver::Resolver;
use super::symbols::{BySymbol, Mention, SymbolId};
use super::taken::{Taken, Why};
use crate::inputs::{Event, LibraryId};
use crate::unit::UnitId;

/// A definition's rank; the least wins, and among equals the earliest file.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    Strong,
    Weak,
    StrongInLibrary,
    WeakInLibrary,
    Common,
    CommonInLibrary,
    None,
}

#[derive(Clone, Copy)]
enum File {
    Unit(UnitId),
    Shared(LibraryId),
}

pub(super) fn resolve(resolver: &Resolver, undefined: &[SymbolId], mut taken: Taken) -> Taken {
    let (inputs, symbols) = (resolver.inputs, &resolver.symbols);
    let mentions = |file| match file {
        File::Unit(unit) => symbols.of_unit(unit),
        File::Shared(library) => symbols.of_library(library),
    };
    let mut winners: BySymbol<_> = ti_vec![(Rank::None, None); symbols.count()];
    let mut rank = |file: File, in_library: bool| {
        for symbol in mentions(file).iter().filter(|symbol| symbol.provides()) {
            let (winner, rank) = (&mut winners[symbol.id], rank_of(symbol, in_library));
            if rank < winner.0 {
                *winner = (rank, Some(file));
            }
        }
    };
    let mut live = VecDeque::new();
    for event in &inputs.events {
        match *event {
            Event::Object(unit) => {
                rank(File::Unit(unit), false);
                live.push_back((File::Unit(unit), Why::Named));
            }
            Event::Pool(pool) => {
                for &unit in &inputs.pools[pool] {
                    rank(File::Unit(unit), true);
                }
            }
            Event::Shared { library, as_needed } => {
                rank(File::Shared(library), true);
                if !as_needed {
                    live.push_back((File::Shared(library), Why::Named));
                }
            }
            _ => {}
        }
    }

    let winner = |symbol: SymbolId| Some((winners[symbol].1?, resolver.why(symbol)));
    let roots =
        undefined.iter().copied().chain(resolver.entry).chain(resolver.assignment_references());
    live.extend(roots.chain(resolver.matched.iter().copied()).filter_map(winner));
    let redirections = resolver.redirections();
    let mut live_libraries: TiVec<LibraryId, _> = ti_vec![false; inputs.libraries.len()];
    while let Some((file, why)) = live.pop_front() {
        match file {
            File::Unit(unit) if !taken.has(unit) => taken.add(unit, why),
            File::Shared(library) if !live_libraries[library] => live_libraries[library] = true,
            _ => continue,
        }
        for symbol in mentions(file) {
            let needed = match (symbol.state, file) {
                (SymbolState::Undefined, _) if symbol.weak => continue,
                (SymbolState::Undefined, File::Unit(_)) => {
                    *redirections.get(&symbol.id).unwrap_or(&symbol.id)
                }
                (SymbolState::Undefined, File::Shared(_)) => symbol.id,
                (SymbolState::Common, _) if winners[symbol.id].0 < Rank::Common => symbol.id,
                _ => continue,
            };
            live.extend(winner(needed));
        }
    }
    taken.in_order.sort_by_key(|&(unit, _)| unit);
    taken
}

fn rank_of(symbol: &Mention, in_library: bool) -> Rank {
    match (symbol.state == SymbolState::Common, symbol.weak, in_library) {
        (true, _, false) => Rank::Common,
        (true, _, true) => Rank::CommonInLibrary,
        (false, false, false) => Rank::Strong,
        (false, true, false) => Rank::Weak,
        (false, false, true) => Rank::StrongInLibrary,
        (false, true, true) => Rank::WeakInLibrary,
    }
}
