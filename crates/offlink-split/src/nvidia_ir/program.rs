//! The files of a job with their names resolved, what is live in them, and how pieces may share each definition.

use std::collections::BTreeSet;
use std::collections::hash_map::Entry;

use foldhash::{HashMap, HashSet};
use offlink_formats::HostInfo;
use offlink_formats::entries::OffloadEntry;

use super::summary::{Binding, Global, Kind, Summary};
use crate::reason::WholeReason;

/// A variable that is only read is copied up to this many bytes.
const MAX_COPIED: u64 = 2048;
/// The same in constant memory, of which all pieces together have 64 KiB.
const MAX_COPIED_CONSTANT: u64 = 64;
/// What NVIDIA's driver defines, besides the names that start with [`SYSTEM_CALL_PREFIX`].
const SYSTEM_CALLS: [&str; 4] = ["vprintf", "malloc", "free", "__assertfail"];
const SYSTEM_CALL_PREFIX: &str = "__cuda_syscall";
/// nvcc puts this, with the file's id, before the name of each `static` that the host can register.
const REGISTERED_STATIC: &str = "__nv_static_";
/// How the names start of a function's statics, of virtual tables and of guards.
const NEVER_REGISTERED: [&str; 3] = ["_ZZ", "_ZT", "_ZG"];

/// One file of LTO IR.
#[derive(Clone, Copy)]
pub struct File<'a> {
    /// As the user knows it.
    pub name: &'a str,
    /// What is in it.
    pub summary: &'a Summary,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Id {
    pub file: usize,
    pub index: usize,
}

/// Why pieces that all reach a definition still behave as one program.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Sharing {
    /// Each has its own: code, memory that lives for one block, and a small variable that is only ever loaded
    /// from. A literal too, as [`super::PieceEdit`] has the last link merge those by their contents.
    Copied,
    /// If several pieces reach it, one defines it, and nvlink is told that the host uses it, so that it assumes
    /// nothing of it.
    Protected,
    /// Nothing can protect it, so one piece has all its users.
    Pinned,
}

pub(super) struct Program<'a> {
    pub files: &'a [File<'a>],
    /// The kernels and variables that the image must have, in link order.
    pub roots: BTreeSet<Id>,
    /// All that they reach.
    pub live: Vec<Id>,
    symbols: HashMap<&'a str, Symbol>,
    /// The winners and locals that live code may write, or whose address it may keep.
    exposed: HashSet<Id>,
}

struct Symbol {
    winner: Id,
    definitions: usize,
    are_all_equal: bool,
}

/// Whether `--variables-used` acts on it, as it does on all that the host can register.
pub(super) fn can_be_protected(variable: &Global) -> bool {
    let name = &variable.name;
    // A constant that the compiler has made for an inline function has that function's name and a number.
    let is_numbered = name.rsplit_once('$').is_some_and(|(_, end)| end.parse::<u64>().is_ok());
    match variable.binding {
        Binding::Local => name.starts_with(REGISTERED_STATIC),
        Binding::Weak if is_numbered && name.starts_with("_Z") => false,
        _ => !NEVER_REGISTERED.iter().any(|start| name.starts_with(start)),
    }
}

impl<'a> Program<'a> {
    pub fn new(files: &'a [File<'a>], host: Option<&HostInfo>) -> Result<Self, WholeReason> {
        let (roots, live, symbols, exposed) = Default::default();
        let mut program = Self { files, roots, live, symbols, exposed };
        program.resolve_symbols()?;
        program.roots = program.all().filter(|&id| program.is_root(id, host)).collect();
        program.live = program.reach(&Vec::from_iter(program.roots.iter().copied()));
        program.check_references()?;
        let uses = program.live.iter().flat_map(|&id| program.uses(id));
        program.exposed = uses
            .filter(|&(_, takes_address)| takes_address)
            .map(|(id, _)| program.winner(id))
            .collect();
        Ok(program)
    }

    pub fn global(&self, id: Id) -> &'a Global {
        &self.files[id.file].summary.globals[id.index]
    }

    fn all(&self) -> impl Iterator<Item = Id> + use<'a> {
        let indexes = |(file, each): (usize, &File)| {
            (0..each.summary.globals.len()).map(move |index| Id { file, index })
        };
        self.files.iter().enumerate().flat_map(indexes)
    }

    /// The first strong definition wins, or else the first weak one.
    fn resolve_symbols(&mut self) -> Result<(), WholeReason> {
        let mut symbols = HashMap::default();
        let mut registered_statics = HashSet::default();
        for id in self.all() {
            let global = self.global(id);
            let defined_twice = || Err(WholeReason::DefinedTwice(global.name.clone()));
            match global.binding {
                Binding::Local
                    if can_be_protected(global) && !registered_statics.insert(&global.name) =>
                {
                    return defined_twice();
                }
                Binding::Local | Binding::Undefined => continue,
                Binding::Weak | Binding::Strong => {}
            }
            let symbol = match symbols.entry(global.name.as_str()) {
                Entry::Occupied(entry) => entry.into_mut(),
                Entry::Vacant(entry) => {
                    entry.insert(Symbol { winner: id, definitions: 1, are_all_equal: true });
                    continue;
                }
            };
            let rival = self.global(symbol.winner);
            symbol.definitions += 1;
            symbol.are_all_equal &=
                global.fingerprint.is_some() && global.fingerprint == rival.fingerprint;
            match (rival.binding, global.binding) {
                (Binding::Strong, Binding::Strong) => return defined_twice(),
                (_, Binding::Strong) => symbol.winner = id,
                _ => {}
            }
        }
        self.symbols = symbols;
        Ok(())
    }

    fn symbol(&self, id: Id) -> Option<&Symbol> {
        let global = self.global(id);
        if global.binding == Binding::Local { None } else { self.symbols.get(global.name.as_str()) }
    }

    /// The definition that the whole link keeps for `id`, or `id` if there is none.
    pub fn winner(&self, id: Id) -> Id {
        self.symbol(id).map_or(id, |symbol| symbol.winner)
    }

    /// What `user` refers to, and whether it takes the address. That is its own file's copy where all are equal.
    pub fn uses(&self, user: Id) -> impl Iterator<Item = (Id, bool)> {
        self.global(user).uses.iter().map(move |each| {
            let id = Id { file: user.file, index: each.global };
            let is_defined_here = self.global(id).binding != Binding::Undefined;
            match self.symbol(id) {
                Some(symbol) if !(is_defined_here && symbol.are_all_equal) => {
                    (symbol.winner, each.takes_address)
                }
                _ => (id, each.takes_address),
            }
        })
    }

    /// `roots` and all that they reach, in that order.
    pub fn reach(&self, roots: &[Id]) -> Vec<Id> {
        let mut reached = roots.to_vec();
        let mut seen = HashSet::from_iter(roots.iter().copied());
        let mut next = 0;
        while let Some(&user) = reached.get(next) {
            next += 1;
            for (id, _) in self.uses(user) {
                if seen.insert(id) {
                    reached.push(id);
                }
            }
        }
        reached
    }

    /// Without information on the host code, it may use all that it can register.
    fn is_root(&self, id: Id, host: Option<&HostInfo>) -> bool {
        let global = self.global(id);
        let is_kernel = global.kind == Kind::Kernel;
        let entry = OffloadEntry::new(global.name.as_bytes(), None, Some(is_kernel));
        (is_kernel || global.is_variable() && can_be_protected(global))
            && global.binding != Binding::Undefined
            && self.winner(id) == id
            && host.is_none_or(|host| host.names(&entry))
    }

    fn check_references(&self) -> Result<(), WholeReason> {
        for file in self.files {
            if let Some(directive) = file.summary.obstacle.clone() {
                return Err(WholeReason::PtxDirective { file: file.name.into(), directive });
            }
        }
        for (id, _) in self.live.iter().flat_map(|&user| self.uses(user)) {
            let Global { name, kind, binding, .. } = self.global(id);
            if *kind == Kind::Kernel {
                return Err(WholeReason::KernelReference(name.clone()));
            }
            let is_from_driver = *kind == Kind::GroupMemory
                || SYSTEM_CALLS.contains(&name.as_str())
                || name.starts_with(SYSTEM_CALL_PREFIX);
            if *binding == Binding::Undefined && !is_from_driver {
                return Err(WholeReason::OutsideIr(name.clone()));
            }
        }
        Ok(())
    }

    pub fn sharing(&self, id: Id) -> Sharing {
        let (winner, global) = (self.winner(id), self.global(id));
        let is_only_read = !self.exposed.contains(&winner) && !self.roots.contains(&winner);
        match global.kind {
            Kind::Kernel | Kind::Function if global.has_own_variable => Sharing::Pinned,
            Kind::Kernel | Kind::Function | Kind::Literal | Kind::GroupMemory => Sharing::Copied,
            Kind::Variable if is_only_read && global.size <= MAX_COPIED => Sharing::Copied,
            Kind::ConstantMemory if is_only_read && global.size <= MAX_COPIED_CONSTANT => {
                Sharing::Copied
            }
            _ if can_be_protected(global) => Sharing::Protected,
            _ => Sharing::Pinned,
        }
    }

    /// Whether a piece that only declares this protected variable compiles as if it saw the definition.
    pub fn has_nothing_to_show(&self, variable: Id) -> bool {
        let global = self.global(variable);
        self.symbol(variable).is_some_and(|symbol| symbol.definitions == 1)
            && global.uses.is_empty()
            && (!global.has_initial_value || self.roots.contains(&variable))
    }
}
