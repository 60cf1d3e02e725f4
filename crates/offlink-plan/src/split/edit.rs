//! Writes the modules of a piece. Only linkage, visibility and names change.
//!
//! A linker gives a symbol the strictest visibility of all its mentions, so each module of the piece
//! gets the same one for a name.

use std::collections::BTreeSet;

use foldhash::HashMap;
use offlink_bitcode::{Global, Linkage, ListFilter, Operand, Visibility};
use offlink_formats::Family;

use super::groups::hash;
use super::owners::{Assignment, Kept};
use super::program::{ANNOTATIONS, Node, Program};

/// The name by which other pieces know each definition that is shared without being exported.
pub(super) fn shared_names(
    program: &Program,
    assignment: &Assignment,
    unit_names: &[String],
) -> HashMap<Node, Vec<u8>> {
    let name = |node: Node| {
        let global = program.global(node);
        // PTX allows no other characters.
        let mut plain: Vec<u8> =
            global.name.iter().map(|&c| if c.is_ascii_alphanumeric() { c } else { b'_' }).collect();
        if global.linkage().is_local() {
            let index = if global.name.is_empty() { node.index } else { 0 };
            let identity =
                [unit_names[node.unit].as_bytes(), global.name, &index.to_le_bytes()].join(&0);
            plain.extend(format!("_offlink_{:016x}", hash(identity)).bytes());
        } else if plain != global.name {
            plain.extend(format!("_offlink_{:016x}", hash(global.name)).bytes());
        }
        (node, plain)
    };
    assignment.shared(program).map(name).collect()
}

struct Editor<'a> {
    program: &'a Program<'a>,
    assignment: &'a Assignment,
    shared: &'a HashMap<Node, Vec<u8>>,
    piece: usize,
    kept: &'a Kept,
}

/// The edited modules of `piece`, each with its index, in link order.
pub(super) fn modules(
    program: &Program,
    assignment: &Assignment,
    shared: &HashMap<Node, Vec<u8>>,
    piece: usize,
) -> Result<Vec<(usize, Vec<u8>)>, offlink_bitcode::Error> {
    let editor = Editor { program, assignment, shared, piece, kept: &assignment.pieces[piece] };
    let folded = editor.kept.borrowed.iter().filter(|&&node| editor.is_folded(node));
    let units: BTreeSet<usize> =
        editor.kept.copies.values().chain(folded).map(|node| node.unit).collect();
    units.into_iter().map(|unit| Ok((unit, editor.module(unit)?))).collect()
}

impl Editor<'_> {
    fn module(&self, unit: usize) -> Result<Vec<u8>, offlink_bitcode::Error> {
        // LLVM 19's OpenMP optimiser crashes on a listed kernel that has no body.
        let is_defined = |entry: &Vec<Operand>| !matches!(entry.first(), Some(&Operand::Global(index)) if !self.keeps(Node { unit, index }));
        let annotations =
            self.program.units[unit].graph.metadata.get(ANNOTATIONS).unwrap_or_default();
        let keep: Vec<bool> = annotations.iter().map(is_defined).collect();
        let filter = keep.contains(&false).then_some(ListFilter { name: ANNOTATIONS, keep: &keep });
        let mut nodes = self.program.nodes_of(unit);
        let edit =
            |global: &mut Global| nodes.next().into_iter().for_each(|node| self.edit(node, global));
        self.program.units[unit].file.rewrite_filtered(edit, filter)
    }

    /// Whether `node` is the copy of its definition that this piece uses.
    fn keeps(&self, node: Node) -> bool {
        self.program
            .resolve(node)
            .is_some_and(|target| self.kept.copies.get(&target) == Some(&node))
    }

    /// Whether `node` is another piece's constant whose value this one may see, so that it still folds.
    fn is_folded(&self, node: Node) -> bool {
        self.kept.borrowed.contains(&node)
            && self.program.global(node).is_fixed()
            && self.program.body(node).uses.is_empty()
    }

    fn edit(&self, node: Node, global: &mut Global) {
        let program = self.program;
        let Some(target) = program.resolve(node) else { return };
        let (keeps, is_local) = (self.keeps(node), global.linkage().is_local());
        global.ungroup();
        if self.is_folded(node) {
            global.set_linkage(Linkage::AvailableExternally);
        } else if !keeps && global.is_definition() {
            global.declare();
        }
        if program.family == Family::Nvptx && program.is_kernel(target) {
            global.mark_ptx_kernel();
        }

        let is_owner = self.assignment.owner(target) == Some(self.piece);
        let is_private = self.kept.copies.contains_key(&target) && !is_owner;
        let visibility = match (self.shared.get(&target), program.name_of(target)) {
            _ if is_private && is_local => return,
            // LTO makes what is hidden private to the piece. A body that is only on loan stays so.
            (_, name) if is_private => {
                if name.is_some_and(|name| name.winner.is_some()) {
                    global.set_visibility(Visibility::Hidden);
                }
                return;
            }
            (Some(shared_name), _) => {
                global.rename(shared_name.clone());
                if is_owner { Visibility::Protected } else { Visibility::Hidden }
            }
            (None, Some(name)) if name.is_export && name.visibility == Visibility::Hidden => {
                Visibility::Protected
            }
            (None, Some(name)) if name.is_export => name.visibility,
            (None, None) if !keeps => {
                return global.rename(format!("__offlink_unused_{}", node.index).into());
            }
            (None, _) => return,
        };
        if keeps {
            global.set_linkage(if is_local { Linkage::External } else { global.linkage().kept() });
        }
        global.set_visibility(visibility);
        global.name_address();
    }
}
