//! Says what becomes of each global in a piece's slice of its module.
//!
//! A linker gives a symbol the strictest visibility of all its mentions, so each module of the piece
//! gets the same one for a name.

use foldhash::HashMap;
use offlink_bitcode::{Description, Linkage, Visibility};
use offlink_formats::Family;
use serde::Serialize;

use crate::copies::Copies;
use crate::graph::{GlobalId, Kind, PieceId};
use crate::literals::is_text_of_the_source;
use crate::names::{is_plain, stem, unique_name};
use crate::owners::{AssignedPiece, Assignment};
use crate::program::Program;

/// Each piece that is shown a larger constant would spend more on reading it than folding can win.
const MAX_SHOWN_SCALARS: u64 = 1 << 14;

/// How C++ mangles a name that is declared inside a function.
const LOCAL_ENTITY_PREFIX: &[u8] = b"_ZZ";

/// What becomes of a global's body or initial value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Fate {
    /// It stays: the piece defines the global.
    Kept,
    /// It stays for the optimiser to read, but another piece defines the global.
    Shown,
    /// It goes, if there was any.
    Declared,
}

/// The changes to one global. `None` and `false` leave a property as it is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Edit {
    /// What becomes of its body or initial value.
    pub fate: Fate,
    /// Its new name.
    pub name: Option<Vec<u8>>,
    /// Its new linkage.
    pub linkage: Option<Linkage>,
    /// Its new visibility.
    pub visibility: Option<Visibility>,
    /// Its new alignment.
    pub alignment: Option<u64>,
    /// Whether other pieces see its address, so that it must not be merged with an equal global.
    pub is_seen_outside: bool,
    /// Whether it loses its `const`.
    pub becomes_writable: bool,
    /// Whether it gets the calling convention of an NVPTX kernel, which LLVM 19 leaves out.
    pub becomes_ptx_kernel: bool,
    /// Whether it is said never to call itself. LLVM works that out only for a function that no other module sees.
    pub never_recurses: bool,
    /// Whether it is a kernel that gets a trap in place of its code.
    pub only_traps: bool,
    /// What becomes of its description for a debugger.
    pub description: Description,
}

impl Edit {
    fn only(fate: Fate) -> Self {
        Self {
            fate,
            name: None,
            linkage: None,
            visibility: None,
            alignment: None,
            is_seen_outside: false,
            becomes_writable: false,
            becomes_ptx_kernel: false,
            never_recurses: false,
            only_traps: false,
            description: Description::Kept,
        }
    }
}

/// The name by which other pieces know each definition that is shared without being exported.
pub(crate) type SharedNames = HashMap<GlobalId, Vec<u8>>;

pub(crate) fn shared_names(program: &Program, assignment: &Assignment) -> SharedNames {
    let mut names = SharedNames::default();
    for id in assignment.shared(program) {
        names.entry(id).or_insert_with(|| shared_name(program, id));
    }
    names
}

fn shared_name(program: &Program, id: GlobalId) -> Vec<u8> {
    let global = &program.graph[id];
    if global.linkage.is_local() && !program.compiled_once.contains(&id) {
        let index = if global.name.is_empty() { id.index } else { 0 };
        return unique_name(stem(global), global.name, &format!("{}:{index}", id.module.0));
    }
    if is_plain(global.name) {
        return global.name.into();
    }
    unique_name(global.name, global.name, "")
}

pub(crate) struct Editor<'a> {
    pub program: &'a Program<'a>,
    pub copies: &'a Copies<'a>,
    pub assignment: &'a Assignment,
    pub shared_names: &'a SharedNames,
    pub piece: PieceId,
}

impl Editor<'_> {
    pub fn assigned(&self) -> &AssignedPiece {
        &self.assignment.pieces[self.piece.0]
    }

    /// The globals whose body or value the piece has, in order of first use.
    pub fn definitions(&self) -> impl Iterator<Item = GlobalId> {
        let contents = &self.assigned().contents;
        let shown = contents.borrowed.values().filter(|&&id| self.is_shown(id));
        contents.kept.values().chain(shown).copied()
    }

    /// Whether `id` has the value of another piece's constant, and this one may see it so that it still
    /// folds. It is the winner's value, and `available_externally` makes no second object.
    fn is_shown(&self, id: GlobalId) -> bool {
        let Some(target) = self.program.resolve(id) else { return false };
        let winner = &self.program.graph[target];
        if self.assigned().contents.borrowed.get(&target) != Some(&id)
            || winner.kind != Kind::Constant
        {
            return false;
        }
        // The piece lacks what it points to.
        let holds_pointers = !winner.body.uses.is_empty();
        // NVPTX's back end would define one that the optimiser has left.
        let would_stay = !self.program.settings.optimises;
        // LLVM would merge the piece's own constants into it, and raise an alignment that the owner lacks.
        let may_be_merged_into = winner.address_space == 0;
        // The whole link does not fold it either, so the host may write it.
        let is_replaceable = winner.linkage == Linkage::Weak && self.program.exports(target);
        let is_of_no_use = winner.is_source_location || winner.body.scalars > MAX_SHOWN_SCALARS;
        !(holds_pointers || would_stay || may_be_merged_into || is_replaceable || is_of_no_use)
    }

    /// Whether the piece uses a value that it cannot see, and that the whole link may fold.
    pub fn hides_values(&self) -> bool {
        self.assigned().contents.borrowed.iter().any(|(&target, &nearest)| {
            let may_be_folded = match self.program.graph[target].kind {
                Kind::Constant => !self.program.graph[target].is_literal,
                // If nothing writes it.
                Kind::Variable => !self.program.exports(target),
                _ => false,
            };
            may_be_folded && !self.is_shown(nearest)
        })
    }

    pub fn edit(&self, id: GlobalId) -> Edit {
        let graph = self.program.graph;
        let Some(target) = self.program.resolve(id) else { return self.edit_undefined(id) };
        let kept = self.assigned().contents.kept.get(&target);
        // A declaration is never weak: the name is defined, and the whole link knows it.
        let (fate, linkage) = if kept == Some(&id) {
            (Fate::Kept, None)
        } else if self.is_shown(id) {
            (Fate::Shown, Some(Linkage::AvailableExternally))
        } else {
            (Fate::Declared, Some(Linkage::External))
        };
        let mut edit = Edit {
            linkage,
            // A weak constant may have lost to a variable, which the piece must not take for fixed.
            becomes_writable: graph[target].kind == Kind::Variable
                && graph[id].kind != Kind::Variable,
            becomes_ptx_kernel: self.program.settings.family == Family::Nvptx
                && graph[target].kind == Kind::Kernel,
            never_recurses: fate == Fate::Kept && self.assigned().probed == Some(target),
            only_traps: fate == Fate::Kept && graph[id].disuse.is_some(),
            description: self.description(id, target, fate),
            ..Edit::only(fate)
        };
        // Its record still has the name and linkage that it had before it became one with its equals.
        if graph[id].is_literal && !graph[id].linkage.is_local() {
            edit.name = Some(graph[id].name.into());
            edit.linkage = edit.linkage.or(Some(graph[id].linkage));
            // The code of each file relies on the alignment that it gave its own.
            edit.alignment = self.greater_alignment(id);
        }
        let is_common = self.program.exports(target) || self.shared_names.contains_key(&target);
        let is_owner = self.assignment.owner(target) == Some(self.piece);
        if self.program.is_merged_by_linker(target) {
            return edit;
        }
        if kept.is_some() && !(is_common && is_owner) {
            self.make_private(target, &mut edit);
        } else if is_common {
            self.make_common(id, target, &mut edit);
        }
        edit
    }

    /// A debugger that finds no variable of a name in this piece looks in the others.
    fn description(&self, id: GlobalId, target: GlobalId, fate: Fate) -> Description {
        let global = &self.program.graph[id];
        let is_static = global.linkage.is_local() && self.assignment.pieces.len() > 1;
        match (fate, self.assignment.owner(target)) {
            // It has no name to be looked up by, and the line of the file's first use.
            _ if global.is_literal && is_text_of_the_source(global) => Description::Dropped,
            _ if !global.is_definition => Description::Kept,
            // This copy may be optimised away, and would then hide the owner's.
            (Fate::Kept, Some(owner)) if owner != self.piece => Description::Dropped,
            (Fate::Kept, owner)
                if is_static && (owner.is_some() || !self.copies.is_copyable(target)) =>
            {
                Description::External
            }
            (Fate::Kept, _) => Description::Kept,
            // The debugger might take another file's `static` for it.
            _ if is_static && global.kind != Kind::Constant => Description::Kept,
            // A function's own `static` is looked up in that function alone.
            _ if global.name.starts_with(LOCAL_ENTITY_PREFIX) && global.kind == Kind::Variable => {
                Description::Kept
            }
            _ => Description::Dropped,
        }
    }

    /// LTO aligns `extern __shared__` memory as its first declaration says, and a piece has another first.
    fn edit_undefined(&self, id: GlobalId) -> Edit {
        let mut edit = Edit::only(Fate::Declared);
        if self.program.is_group_memory(id) {
            edit.alignment = self.greater_alignment(id);
        }
        edit
    }

    /// The greatest alignment that any module gives the name of `id`, if that is not its own.
    fn greater_alignment(&self, id: GlobalId) -> Option<u64> {
        let greatest = self.program.symbol_of(id)?.alignment;
        if greatest > self.program.graph[id].alignment { greatest } else { None }
    }

    /// For a definition that the piece has for itself.
    fn make_private(&self, target: GlobalId, edit: &mut Edit) {
        let global = &self.program.graph[target];
        if global.linkage.is_local() || global.is_on_loan() {
            return;
        }
        // LTO makes what is hidden local.
        edit.visibility = Some(Visibility::Hidden);
        // But not if a list names it, and then it would clash with the owner's.
        if self.assigned().contents.listed.contains(&target) {
            edit.name = Some(unique_name(global.name, global.name, &self.assigned().name));
        }
    }

    /// For a definition that one piece has for all.
    fn make_common(&self, id: GlobalId, target: GlobalId, edit: &mut Edit) {
        let is_owner = self.assignment.owner(target) == Some(self.piece);
        edit.name = self.shared_names.get(&target).cloned();
        edit.is_seen_outside = true;
        edit.visibility = Some(match self.program.symbol_of(target) {
            Some(symbol) if symbol.is_export && symbol.visibility != Visibility::Hidden => {
                symbol.visibility
            }
            // A hidden mention would hide an export in the image, and LTO would drop a hidden definition.
            Some(symbol) if symbol.is_export => Visibility::Protected,
            // LTO would take a hidden stand-in for the function itself.
            _ if is_owner || self.assignment.probed_piece(target).is_some() => {
                Visibility::Protected
            }
            _ => Visibility::Hidden,
        });
        if edit.fate == Fate::Kept {
            let linkage = self.program.graph[id].linkage;
            // A stand-in gives way only to a strong definition.
            let is_strong = linkage.is_local() || self.assigned().probed == Some(target);
            edit.linkage = Some(if is_strong { Linkage::External } else { linkage.kept() });
        }
    }
}
