//! Says what becomes of each global in one piece's copy of a module. No instruction changes.
//!
//! A linker gives a symbol the strictest visibility of all its mentions, so each module of the piece
//! gets the same one for a name.

use std::collections::BTreeSet;

use foldhash::HashMap;
use offlink_bitcode::{Linkage, Visibility};
use offlink_formats::Family;

use crate::graph::{GlobalId, Kind, ModuleId, PieceId};
use crate::groups::stable_hash;
use crate::owners::{AssignedPiece, Assignment};
use crate::program::Program;

/// What becomes of a global's body or initial value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    /// It stays: the piece defines the global.
    Kept,
    /// It stays for the optimiser to read, but another piece defines the global.
    Shown,
    /// It goes, if there was any.
    Declared,
}

/// The changes to one global. `None` and `false` leave a property as it is.
#[derive(Clone, Debug, PartialEq, Eq)]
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
    if global.linkage.is_local() {
        let index = if global.name.is_empty() { id.index } else { 0 };
        return unique_name(global.name, &format!("{}:{index}", program.graph[id.module].name));
    }
    if global.name.iter().all(|&c| c.is_ascii_alphanumeric() || c == b'_') {
        return global.name.into();
    }
    unique_name(global.name, "")
}

/// A name that no other `name` or `scope` gives, in the only characters that PTX allows.
fn unique_name(name: &[u8], scope: &str) -> Vec<u8> {
    let plain = name.iter().map(|&c| if c.is_ascii_alphanumeric() { c } else { b'_' });
    let drawn = stable_hash([scope.as_bytes(), name].join(&0));
    plain.chain(format!("_offlink_{drawn:016x}").bytes()).collect()
}

pub(crate) struct Editor<'a> {
    pub program: &'a Program<'a>,
    pub assignment: &'a Assignment,
    pub shared_names: &'a SharedNames,
    pub piece: PieceId,
}

impl Editor<'_> {
    fn assigned(&self) -> &AssignedPiece {
        &self.assignment.pieces[self.piece.0]
    }

    /// The modules that the piece has any body or value from, in link order.
    pub fn modules(&self) -> BTreeSet<ModuleId> {
        let contents = &self.assigned().contents;
        let shown = contents.borrowed.values().filter(|&&id| self.is_shown(id));
        contents.kept.values().chain(shown).map(|id| id.module).collect()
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
        !(holds_pointers || would_stay || may_be_merged_into || is_replaceable)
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

    /// `None` for a name that the job does not define, and that needs no change.
    pub fn edit(&self, id: GlobalId) -> Option<Edit> {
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
        if kept.is_some() && !(is_common && is_owner) {
            self.make_private(target, &mut edit);
        } else if is_common {
            self.make_common(id, target, &mut edit);
        } else if fate == Fate::Declared && self.program.symbol_of(id).is_none() {
            // It is no longer local, and must not be taken for another module's global.
            edit.name = Some(format!("__offlink_unused_{}", id.index).into());
        }
        Some(edit)
    }

    /// LTO aligns `extern __shared__` memory as its first declaration says, and a piece has another first.
    fn edit_undefined(&self, id: GlobalId) -> Option<Edit> {
        if !self.program.is_group_memory(id) {
            return None;
        }
        Some(Edit { alignment: Some(self.greater_alignment(id)?), ..Edit::only(Fate::Declared) })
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
            edit.name = Some(unique_name(global.name, &self.assigned().name));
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
            _ if is_owner => Visibility::Protected,
            _ => Visibility::Hidden,
        });
        if edit.fate == Fate::Kept {
            let linkage = self.program.graph[id].linkage;
            edit.linkage =
                Some(if linkage.is_local() { Linkage::External } else { linkage.kept() });
        }
    }
}
