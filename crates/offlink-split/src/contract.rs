//! Checks the pieces' objects against the plan.
//!
//! Optimisation and code generation can add calls that no module has. A library would then silently
//! stand in for the job's own definition, or a kernel call code whose registers and LDS it lacks.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};
use offlink_formats::{Family, Symbol, SymbolState, read_symbols};

use crate::edit::SharedNames;
use crate::graph::{GlobalId, PieceId};
use crate::owners::Assignment;
use crate::program::Program;

/// Which piece may define, and which may refer to, each name of a job.
#[derive(Debug, Default)]
pub struct Contract {
    promises: HashMap<Vec<u8>, Promise>,
    in_archives: BTreeSet<&'static [u8]>,
}

#[derive(Debug)]
enum Promise {
    /// Each piece that uses it has its own copy.
    Private,
    /// One piece defines it, for any other.
    Open { owner: PieceId },
    /// One piece defines it, and these others name it in a list. None may call it.
    Listed { owner: PieceId, by: Vec<PieceId> },
    /// One piece defines it, and those that call it have a weak stand-in.
    StoodIn { owner: PieceId },
}

/// How the objects differ from the plan.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs)] // the messages say it
pub enum Breach {
    #[error("a piece cannot be read")]
    Unreadable,
    #[error("a piece needs {0}, against the plan")]
    Needs(String),
    #[error("two pieces define {0}, against the plan")]
    DefinedTwice(String),
    #[error("no piece defines {0}")]
    Missing(String),
}

impl Contract {
    pub(crate) fn new(program: &Program, assignment: &Assignment, shared: &SharedNames) -> Self {
        let mut listers: HashMap<GlobalId, Vec<PieceId>> = HashMap::default();
        for (index, piece) in assignment.pieces.iter().enumerate() {
            for &id in &piece.contents.listed {
                listers.entry(id).or_default().push(PieceId(index));
            }
        }
        let promise = |id: GlobalId| match assignment.owner(id) {
            None => Promise::Private,
            Some(owner) if assignment.probed_piece(id).is_some() => Promise::StoodIn { owner },
            // A CPU needs to know nothing of the functions that a call reaches.
            Some(owner)
                if program.graph[id].is_code() && program.settings.family != Family::Cpu =>
            {
                Promise::Listed { owner, by: listers.get(&id).cloned().unwrap_or_default() }
            }
            Some(owner) => Promise::Open { owner },
        };
        let mut promises = HashMap::default();
        for symbol in &program.symbols {
            if let Some(winner) = symbol.winner
                && !program.is_merged_by_linker(winner)
            {
                let promised = if symbol.is_export { promise(winner) } else { Promise::Private };
                promises.insert(symbol.name.into(), promised);
            }
        }
        promises.extend(shared.iter().map(|(&id, name)| (name.clone(), promise(id))));
        Self { promises, in_archives: program.settings.in_archives.clone() }
    }

    /// Checks the objects of all pieces, in their order.
    pub fn check(&self, objects: &[&[u8]]) -> Result<(), Breach> {
        let symbols = objects.iter().map(|object| read_symbols(object).ok().flatten());
        self.check_symbols(&symbols.collect::<Option<Vec<_>>>().ok_or(Breach::Unreadable)?)
    }

    /// The same, given each object's symbols.
    pub fn check_symbols(&self, objects: &[Vec<Symbol>]) -> Result<(), Breach> {
        let text = |name: &[u8]| String::from_utf8_lossy(name).into_owned();
        let mut defined = HashSet::default();
        for (index, symbols) in objects.iter().enumerate() {
            let piece = PieceId(index);
            for symbol in symbols {
                if symbol.state == SymbolState::Undefined && !self.may_refer(piece, symbol) {
                    return Err(Breach::Needs(text(symbol.name)));
                }
                if let Some(promise) = self.promises.get(symbol.name)
                    && symbol.provides()
                    && !(symbol.weak && matches!(promise, Promise::StoodIn { .. }))
                {
                    let is_first = defined.insert(symbol.name);
                    if !is_first || promise.owner().is_some_and(|owner| owner != piece) {
                        return Err(Breach::DefinedTwice(text(symbol.name)));
                    }
                }
            }
        }
        let owned = self.promises.iter().filter(|(_, promise)| promise.owner().is_some());
        match owned.map(|(name, _)| &name[..]).filter(|name| !defined.contains(name)).min() {
            Some(name) => Err(Breach::Missing(text(name))),
            None => Ok(()),
        }
    }

    fn may_refer(&self, piece: PieceId, symbol: &Symbol) -> bool {
        match self.promises.get(symbol.name) {
            Some(Promise::Private | Promise::StoodIn { .. }) => false,
            Some(Promise::Open { .. }) => true,
            Some(Promise::Listed { by, .. }) => by.contains(&piece),
            None => symbol.weak || !self.in_archives.contains(symbol.name),
        }
    }
}

impl Promise {
    fn owner(&self) -> Option<PieceId> {
        match self {
            Self::Private => None,
            Self::Open { owner } | Self::Listed { owner, .. } | Self::StoodIn { owner } => {
                Some(*owner)
            }
        }
    }
}
