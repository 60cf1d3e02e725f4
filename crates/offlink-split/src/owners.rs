//! Gives each export, and each variable that several pieces reach, one owner.

use foldhash::{HashMap, HashSet};
use offlink_formats::Family;
use rayon::prelude::*;

use crate::copies::Copies;
use crate::graph::{GlobalId, ModuleId, PieceId};
use crate::group_memory;
use crate::groups::{Costs, Group};
use crate::program::Program;
use crate::reach::{Contents, Owners, Reach};
use crate::reason::WholeReason;

pub(crate) struct Assignment {
    pub pieces: Vec<AssignedPiece>,
    pub owners: Owners,
    /// What to say if the pieces turn out too few.
    pub reason_for_few: WholeReason,
}

pub(crate) struct AssignedPiece {
    pub name: String,
    /// The modules whose exports it owns, all or some.
    pub home: Vec<ModuleId>,
    pub contents: Contents,
}

/// Instructions to compile.
pub(crate) struct Work {
    pub of_largest_piece: u64,
    pub of_all_pieces: u64,
    pub without_copies: u64,
}

impl Assignment {
    /// Fails if the groups end up as one piece.
    pub fn new(
        program: &Program,
        copies: &Copies,
        mut groups: Vec<Group>,
    ) -> Result<Self, WholeReason> {
        let mut constructors = PieceId(groups.len());
        groups.push(Group::named("constructors"));
        let mut reason_for_few = WholeReason::OnePiece;
        loop {
            let mut assignment = Assigner::new(program, copies, &groups).assign(constructors);
            let Some((tied, function)) = assignment.tied_by_function_pointers() else {
                assignment.drop_empty_pieces();
                if assignment.pieces.len() < 2 {
                    return Err(reason_for_few);
                }
                return Ok(Self { reason_for_few, ..assignment });
            };
            for piece in &tied[1..] {
                let group = std::mem::take(&mut groups[piece.0]);
                groups[tied[0].0].absorb(group);
            }
            if tied.contains(&constructors) {
                constructors = tied[0];
            }
            reason_for_few = WholeReason::FunctionPointers(program.graph[function].display_name());
        }
    }

    /// Two or more pieces that must be one, and a function that ties them.
    ///
    /// A function's address must be the same everywhere, and AMDGPU sizes the registers and LDS of a
    /// call through a pointer from the functions in its own module.
    fn tied_by_function_pointers(&self) -> Option<(Vec<PieceId>, GlobalId)> {
        let taken = || self.pieces.iter().flat_map(|piece| &piece.contents.addresses_taken);
        let example = *taken().min()?;
        let owning: HashSet<PieceId> =
            taken().filter_map(|&function| self.owner(function)).collect();
        let is_tied = |piece: &PieceId| {
            let contents = &self.pieces[piece.0].contents;
            !contents.addresses_taken.is_empty()
                || contents.calls_indirectly
                || owning.contains(piece)
        };
        let tied: Vec<_> = (0..self.pieces.len()).map(PieceId).filter(is_tied).collect();
        (tied.len() > 1).then_some((tied, example))
    }

    fn drop_empty_pieces(&mut self) {
        let mut new_ids = Vec::new();
        for piece in std::mem::take(&mut self.pieces) {
            new_ids.push(PieceId(self.pieces.len()));
            if !piece.contents.kept.is_empty() {
                self.pieces.push(piece);
            }
        }
        for owner in self.owners.values_mut() {
            *owner = new_ids[owner.0];
        }
    }

    pub fn owner(&self, id: GlobalId) -> Option<PieceId> {
        self.owners.get(&id).copied()
    }

    /// The definitions that are not exports, and yet must be seen from outside their piece.
    pub fn shared(&self, program: &Program) -> impl Iterator<Item = GlobalId> {
        let contents = self.pieces.iter().map(|piece| &piece.contents);
        let used = contents.flat_map(|contents| contents.borrowed.keys().chain(&contents.listed));
        used.copied().filter(|&id| !program.exports(id))
    }

    /// The runtime's code is left out: a kernel's cost stands for it.
    pub fn work(&self, program: &Program, costs: Costs) -> Work {
        let (mut of_largest_piece, mut of_all_pieces) = (0, 0);
        let mut distinct = HashMap::default();
        for piece in &self.pieces {
            let mut of_piece = 0;
            for &id in piece.contents.kept.keys().filter(|id| !program.graph[id.module].is_runtime)
            {
                of_piece += *distinct.entry(id).or_insert_with(|| costs.of(program, id));
            }
            of_largest_piece = of_piece.max(of_largest_piece);
            of_all_pieces += of_piece;
        }
        Work { of_largest_piece, of_all_pieces, without_copies: distinct.values().sum() }
    }
}

/// Assigns owners for one choice of groups.
struct Assigner<'a> {
    program: &'a Program<'a>,
    copies: &'a Copies<'a>,
    groups: &'a [Group],
    piece_of_module: Vec<PieceId>,
    owners: Owners,
}

impl<'a> Assigner<'a> {
    fn new(program: &'a Program, copies: &'a Copies, groups: &'a [Group]) -> Self {
        let mut piece_of_module = vec![PieceId(0); program.graph.modules.len()];
        for (piece, group) in groups.iter().enumerate() {
            for module in &group.modules {
                piece_of_module[module.0] = PieceId(piece);
            }
        }
        Self { program, copies, groups, piece_of_module, owners: Owners::default() }
    }

    fn assign(mut self, constructors: PieceId) -> Assignment {
        self.give_constructors_to(constructors);
        self.give_out_roots();
        let mut pieces = self.reach_all();
        if self.move_functions_to_their_kernels(&pieces) {
            pieces = self.reach_all();
        }
        while self.give_out_common_variables(&pieces) {
            pieces = self.reach_all();
        }
        Assignment { pieces, owners: self.owners, reason_for_few: WholeReason::OnePiece }
    }

    /// They run in link order, and may be evaluated at compile time, which takes their variables too.
    fn give_constructors_to(&mut self, piece: PieceId) {
        let graph = self.program.graph;
        let lists: Vec<_> = graph.global_ids().filter(|&id| graph[id].lists_structors()).collect();
        for id in self.reach(piece, &[], lists).kept.into_keys() {
            if !graph[id].is_code() && !self.copies.is_copyable(id) {
                self.owners.insert(id, piece);
            }
        }
    }

    fn give_out_roots(&mut self) {
        let program = self.program;
        for (piece, group) in self.groups.iter().enumerate() {
            for &id in &group.sliced {
                self.owners.entry(id).or_insert(PieceId(piece));
            }
        }
        for root in program.roots() {
            self.give_to_its_module(root);
            // LTO keeps the symbol of what such a list names, so only one piece may define it.
            if program.graph[root].is_list() && !program.graph[root].lists_structors() {
                for entry in program.targets_of(root) {
                    if !program.is_group_memory(entry) && !program.graph[entry].is_on_loan() {
                        self.give_to_its_module(entry);
                    }
                }
            }
        }
    }

    fn give_to_its_module(&mut self, id: GlobalId) {
        self.owners.entry(id).or_insert(self.piece_of_module[id.module.0]);
    }

    /// Returns whether any function has moved. Its callers use their own copies, so any owner will do.
    fn move_functions_to_their_kernels(&mut self, pieces: &[AssignedPiece]) -> bool {
        let is_stranding = |piece: &AssignedPiece| piece.contents.has_stranded_group_memory;
        if self.program.settings.family != Family::Amdgpu || !pieces.iter().any(is_stranding) {
            return false;
        }
        let mut has_moved = false;
        for (function, kernel) in group_memory::kernels_for_functions(self.program) {
            if self.owners.get(&function).is_some_and(|owner| is_stranding(&pieces[owner.0])) {
                self.owners.insert(function, self.owners[&kernel]);
                has_moved = true;
            }
        }
        has_moved
    }

    /// Returns whether there were any. What only one piece reaches may be optimised away there.
    fn give_out_common_variables(&mut self, pieces: &[AssignedPiece]) -> bool {
        let (mut seen, owned_before) = (HashSet::default(), self.owners.len());
        for &id in pieces.iter().flat_map(|piece| piece.contents.kept.keys()) {
            if !self.copies.is_copyable(id) && !seen.insert(id) {
                self.give_to_its_module(id);
            }
        }
        self.owners.len() > owned_before
    }

    fn reach_all(&self) -> Vec<AssignedPiece> {
        let mut roots = vec![Vec::new(); self.groups.len()];
        for (&id, owner) in &self.owners {
            roots[owner.0].push(id);
        }
        let piece = |(index, roots)| {
            let group: &Group = &self.groups[index];
            let home = group.home();
            let contents = self.reach(PieceId(index), &home, roots);
            AssignedPiece { name: group.name.clone(), home, contents }
        };
        roots.into_par_iter().enumerate().map(piece).collect()
    }

    fn reach(&self, piece: PieceId, home: &[ModuleId], roots: Vec<GlobalId>) -> Contents {
        let Self { program, copies, owners, .. } = self;
        Reach { program, copies, owners, piece, home }.from(roots)
    }
}
