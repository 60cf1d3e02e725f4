//! Gives each export, and each variable that several pieces reach, one owner.

use foldhash::{HashMap, HashSet};
use indexmap::IndexSet;
use offlink_bitcode::Linkage;
use offlink_formats::Family;
use rayon::prelude::*;

use crate::copies::Copies;
use crate::costs::Costs;
use crate::graph::{GlobalId, Graph, ModuleId, PieceId};
use crate::group_memory;
use crate::groups::Group;
use crate::program::Program;
use crate::reach::{Contents, Owners, Reach};
use crate::reason::WholeReason;
use crate::roots::leads_to_code;
use crate::sizing::Work;

/// A variable of OpenMP's runtime with as many scalars is its heap.
const SMALLEST_HEAP: u64 = 1 << 16;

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
    /// The modules whose enums, types and constants it describes for a debugger.
    pub describes: Vec<ModuleId>,
    /// Whether the image needs it only if another piece still refers to it after optimisation.
    pub is_optional: bool,
    /// Its function, if other pieces get a stand-in for that.
    pub probed: Option<GlobalId>,
}

impl AssignedPiece {
    pub fn has_code(&self, graph: &Graph) -> bool {
        self.contents.kept.keys().any(|&id| graph[id].is_code())
    }
}

impl Assignment {
    /// Fails if the groups end up as one piece.
    pub fn new(
        program: &Program,
        copies: &Copies,
        mut groups: Vec<Group>,
    ) -> Result<Self, WholeReason> {
        let mut constructors = PieceId(groups.len());
        groups.extend(["constructors", "heap"].map(Group::named));
        let heap = PieceId(groups.len() - 1);
        let mut reason_for_few = WholeReason::OnePiece;
        loop {
            let mut assignment = Assigner::new(program, copies, &groups, heap).assign(constructors);
            let Some((tied, function)) = assignment.tied_by_function_pointers() else {
                // nvlink takes every object that it is given.
                assignment.pieces[heap.0].is_optional = program.settings.family != Family::Nvptx;
                assignment.drop_empty_pieces();
                let pieces = assignment.pieces.iter();
                let with_code = pieces.filter(|piece| piece.has_code(program.graph)).count();
                let has_merged = matches!(reason_for_few, WholeReason::FunctionPointers(_));
                if assignment.pieces.len() < 2 || with_code < 2 && has_merged {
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

    pub fn of_one_piece(program: &Program, copies: &Copies, all: Group) -> Self {
        let mut assignment = Assigner::new(program, copies, &[all], PieceId(0)).assign(PieceId(0));
        assignment.drop_empty_pieces();
        assignment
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
            if !piece.contents.kept.is_empty() || !piece.describes.is_empty() {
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
        let probed = self.pieces.iter().filter_map(|piece| piece.probed);
        used.copied().chain(probed).filter(|&id| !program.exports(id))
    }

    /// The piece that has `id`, if the others get a stand-in for it.
    pub fn probed_piece(&self, id: GlobalId) -> Option<PieceId> {
        self.owner(id).filter(|owner| self.pieces[owner.0].probed == Some(id))
    }

    pub fn work(&self, program: &Program, copies: &Copies, costs: Costs) -> Work {
        let (mut of_largest_piece, mut of_all_pieces) = (0, 0);
        let mut distinct = HashMap::default();
        for piece in &self.pieces {
            let mut of_piece = 0;
            for &id in piece.contents.kept.keys() {
                of_piece += *distinct.entry(id).or_insert_with(|| costs.of(program, id));
            }
            of_largest_piece = of_piece.max(of_largest_piece);
            of_all_pieces += of_piece;
        }
        // The whole link would compile these too.
        distinct.extend(copies.twins.keys().map(|&id| (id, costs.of(program, id))));
        Work { of_largest_piece, of_all_pieces, without_copies: distinct.values().sum() }
    }
}

/// Assigns owners for one choice of groups.
struct Assigner<'a> {
    program: &'a Program<'a>,
    copies: &'a Copies<'a>,
    groups: &'a [Group],
    /// For each module, the piece that has its data.
    piece_of_module: Vec<PieceId>,
    heap: PieceId,
    owners: Owners,
}

impl<'a> Assigner<'a> {
    fn new(program: &'a Program, copies: &'a Copies, groups: &'a [Group], heap: PieceId) -> Self {
        let mut piece_of_module = vec![PieceId(0); program.graph.modules.len()];
        for (piece, group) in groups.iter().enumerate() {
            for module in &group.data_of {
                piece_of_module[module.0] = PieceId(piece);
            }
        }
        Self { program, copies, groups, piece_of_module, heap, owners: Owners::default() }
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
        self.give_out_descriptions(&mut pieces);
        // Only now, as a piece compiles all else that it owns.
        for (&twin, original) in &self.copies.twins {
            self.owners.insert(twin, self.owners[original]);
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
            for &id in &group.roots {
                self.owners.entry(id).or_insert(PieceId(piece));
            }
        }
        for root in program.roots() {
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
        for (function, kernel) in
            group_memory::kernels_for_functions(self.program, &self.copies.twins)
        {
            if self.owners.get(&function).is_some_and(|owner| is_stranding(&pieces[owner.0])) {
                self.owners.insert(function, self.owners[&kernel]);
                has_moved = true;
            }
        }
        has_moved
    }

    /// Returns whether there were any. What only one piece reaches may be optimised away there.
    fn give_out_common_variables(&mut self, pieces: &[AssignedPiece]) -> bool {
        let graph = self.program.graph;
        let (mut first_users, owned_before) = (HashMap::default(), self.owners.len());
        for (index, piece) in pieces.iter().enumerate() {
            for &id in piece.contents.kept.keys() {
                if self.owners.contains_key(&id) {
                    continue;
                }
                // Its text may change while the code that uses it does not.
                if graph[id].is_source_location && !self.copies.is_copyable(id) {
                    self.give_to_its_module(id);
                } else if !self.copies.is_copyable(id)
                    && let Some(first) = first_users.insert(id, PieceId(index))
                {
                    self.owners.insert(id, self.owner_of_common(id, first));
                }
            }
        }
        self.owners.len() > owned_before
    }

    fn owner_of_common(&self, id: GlobalId, first_user: PieceId) -> PieceId {
        let graph = self.program.graph;
        let body = &graph[id].body;
        if graph[id.module].is_runtime && body.scalars >= SMALLEST_HEAP && body.uses.is_empty() {
            self.heap
        } else if leads_to_code(self.program, id) {
            // Its users are tied by those functions anyway, and the data need not join them.
            first_user
        } else {
            self.piece_of_module[id.module.0]
        }
    }

    /// A module with no device code of its own has nothing for a debugger. A constructor that nothing calls
    /// is such code: its file may be the only one that describes its class.
    fn give_out_descriptions(&self, pieces: &mut [AssignedPiece]) {
        let graph = self.program.graph;
        let kept = pieces.iter().flat_map(|piece| piece.contents.kept.values());
        let is_strong =
            |&id: &GlobalId| graph[id].is_definition && graph[id].linkage == Linkage::External;
        let own = kept.copied().chain(graph.global_ids().filter(is_strong));
        let with_code: HashSet<_> =
            own.filter(|&id| graph[id].is_code()).map(|id| id.module).collect();
        for (piece, group) in pieces.iter_mut().zip(self.groups) {
            piece.describes = group.data_of.clone();
            piece
                .describes
                .retain(|id| graph[*id].loose_descriptions > 0 && with_code.contains(id));
        }
    }

    fn reach_all(&self) -> Vec<AssignedPiece> {
        let mut roots = vec![IndexSet::<_>::new(); self.groups.len()];
        let mut others = Vec::from_iter(self.owners.keys());
        others.sort_unstable();
        for id in self.groups.iter().flat_map(|group| &group.roots).chain(others) {
            roots[self.owners[id].0].insert(*id);
        }
        let piece = |(index, roots): (usize, IndexSet<GlobalId>)| {
            let group = &self.groups[index];
            let home = group.home();
            AssignedPiece {
                name: group.name.clone(),
                contents: self.reach(PieceId(index), &home, roots.into_iter().collect()),
                home,
                describes: Vec::new(),
                is_optional: false,
                probed: group.probed,
            }
        };
        roots.into_par_iter().enumerate().map(piece).collect()
    }

    fn reach(&self, piece: PieceId, home: &[ModuleId], roots: Vec<GlobalId>) -> Contents {
        let Self { program, copies, owners, .. } = self;
        let takes_stand_ins = self.groups[piece.0].probed.is_none();
        Reach { program, copies, owners, piece, home, takes_stand_ins }.from(roots)
    }
}
