//! Gives each variable and export one owner, and finds what each piece has to keep.

use bstr::ByteSlice;
use foldhash::{HashMap, HashSet};
use offlink_bitcode::{Linkage, Use, Visibility};
use offlink_formats::Family;
use rayon::prelude::*;

use super::groups::{self, Home};
use super::program::{Node, Program};

/// What one piece holds.
#[derive(Default)]
pub(super) struct Kept {
    /// The modules whose exports it owns, all or some.
    pub home: Vec<usize>,
    /// Its number among the slices of the first of those, or 0.
    pub slice: u64,
    /// For each resolved definition that it has, the copy that it uses.
    pub copies: HashMap<Node, Node>,
    /// The resolved definitions that it uses and another piece owns.
    pub borrowed: HashSet<Node>,
    /// A function whose address it takes.
    takes_address: Vec<Node>,
    calls_indirectly: bool,
}

pub(super) struct Assignment {
    pub pieces: Vec<Kept>,
    owners: HashMap<Node, usize>,
    /// Why pieces were merged, if any were.
    pub merge_reason: Option<String>,
}

impl Assignment {
    /// `groups` are the homes of the pieces. Fails if they end up as one.
    pub fn new(program: &Program, mut groups: Vec<Home>) -> Result<Self, String> {
        // The constructors' piece starts with no home.
        let mut constructors = groups.len();
        groups.push(Home::default());
        let mut merge_reason = None;
        loop {
            let mut assignment = Self::settle(program, &groups, constructors);
            let (tied, example) = assignment.tied_by_function_pointers();
            if let (Some((&first, rest)), Some(example)) =
                (tied.split_first().filter(|_| tied.len() > 1), example)
            {
                for &piece in rest {
                    let home = std::mem::take(&mut groups[piece]);
                    groups[first].absorb(home);
                }
                constructors = if tied.contains(&constructors) { first } else { constructors };
                merge_reason = Some(format!(
                    "of pointers to functions, such as {}",
                    program.global(example).name.as_bstr()
                ));
                continue;
            }
            assignment.drop_empty_pieces();
            return match assignment.pieces.len() {
                ..2 => Err(merge_reason.unwrap_or("its work would be in one piece".into())),
                _ => Ok(Self { merge_reason, ..assignment }),
            };
        }
    }

    fn settle(program: &Program, groups: &[Home], constructors: usize) -> Self {
        let mut home_of = vec![0; program.units.len()];
        for (piece, home) in groups.iter().enumerate() {
            home.units.iter().for_each(|&unit| home_of[unit] = piece);
        }
        let is_constructors =
            |&node: &Node| program.is_list(node) && program.global(node).name.ends_with(b"tors");
        let mut owners: HashMap<Node, usize> =
            program.nodes().filter(is_constructors).map(|node| (node, constructors)).collect();
        // They run in link order and may be evaluated at compile time, which takes their variables too.
        let reached = Kept::reach(
            program,
            &owners,
            constructors,
            &Home::default(),
            Vec::from_iter(owners.keys().copied()),
        );
        owners.extend(
            reached
                .copies
                .keys()
                .filter(|&&node| !program.is_code(node) && !program.is_copyable(node))
                .map(|&node| (node, constructors)),
        );
        for (piece, home) in groups.iter().enumerate() {
            home.sliced().iter().for_each(|&node| _ = owners.entry(node).or_insert(piece));
        }
        for node in program.nodes().filter(|&node| {
            program.exports(node) || program.is_list(node) || is_open_to_libraries(program, node)
        }) {
            owners.entry(node).or_insert(home_of[node.unit]);
        }

        loop {
            let mut roots = vec![Vec::new(); groups.len()];
            owners.iter().for_each(|(&node, &piece)| roots[piece].push(node));
            let reach =
                |(piece, roots)| Kept::reach(program, &owners, piece, &groups[piece], roots);
            let pieces: Vec<Kept> = roots.into_par_iter().enumerate().map(reach).collect();
            // What only one piece reaches is its own, and may be optimised away there.
            let mut users: HashMap<Node, usize> = HashMap::default();
            let stateful = pieces
                .iter()
                .flat_map(|piece| piece.copies.keys())
                .filter(|&&node| !program.is_copyable(node));
            stateful
                .filter(|node| !owners.contains_key(node))
                .for_each(|&node| *users.entry(node).or_default() += 1);
            users.retain(|_, count| *count > 1);
            if users.is_empty() {
                return Self { pieces, owners, merge_reason: None };
            }
            owners.extend(users.into_keys().map(|node| (node, home_of[node.unit])));
        }
    }

    /// The pieces that must be one, and a function that ties them.
    ///
    /// A function's address must be the same everywhere, and AMDGPU sizes the registers and LDS of a
    /// call through a pointer from the functions in its own module.
    fn tied_by_function_pointers(&self) -> (Vec<usize>, Option<Node>) {
        let taken = || self.pieces.iter().flat_map(|piece| &piece.takes_address);
        let owning: HashSet<usize> = taken().filter_map(|&function| self.owner(function)).collect();
        let is_tied = |&index: &usize| {
            let piece = &self.pieces[index];
            !piece.takes_address.is_empty() || piece.calls_indirectly || owning.contains(&index)
        };
        ((0..self.pieces.len()).filter(is_tied).collect(), taken().min().copied())
    }

    fn drop_empty_pieces(&mut self) {
        let numbers: Vec<usize> = self
            .pieces
            .iter()
            .scan(0, |next, piece| {
                Some(std::mem::replace(next, *next + usize::from(!piece.copies.is_empty())))
            })
            .collect();
        self.owners.values_mut().for_each(|piece| *piece = numbers[*piece]);
        self.pieces.retain(|piece| !piece.copies.is_empty());
    }

    /// The piece that was given this resolved definition. What one piece alone reaches has none.
    pub fn owner(&self, node: Node) -> Option<usize> {
        self.owners.get(&node).copied()
    }

    /// The definitions that are not exports, and yet must be seen from outside their piece.
    pub fn shared(&self, program: &Program) -> impl Iterator<Item = Node> {
        let for_libraries = self.owners.keys().filter(|&&node| is_open_to_libraries(program, node));
        self.pieces
            .iter()
            .flat_map(|piece| &piece.borrowed)
            .chain(for_libraries)
            .copied()
            .filter(|&node| !program.exports(node))
    }

    /// The work of the largest piece, of all pieces, and of all without counting copies.
    pub fn work(&self, program: &Program) -> (u64, u64, u64) {
        let kernel_cost = groups::kernel_cost(program);
        let size = |node: &Node| {
            if program.units[node.unit].is_runtime {
                0
            } else {
                groups::cost(program, *node, kernel_cost)
            }
        };
        let sizes = self.pieces.iter().map(|piece| piece.copies.keys().map(size).sum::<u64>());
        let distinct: HashSet<&Node> =
            self.pieces.iter().flat_map(|piece| piece.copies.keys()).collect();
        (sizes.clone().max().unwrap_or(0), sizes.sum(), distinct.into_iter().map(size).sum())
    }
}

/// On a CPU, members of the program's archives join the last link, and may refer to hidden symbols.
fn is_open_to_libraries(program: &Program, node: Node) -> bool {
    program.family == Family::Cpu
        && matches!(program.global(node).linkage(), Linkage::External | Linkage::Weak)
        && program
            .name_of(node)
            .is_some_and(|name| name.winner == Some(node) && name.visibility == Visibility::Hidden)
}

impl Kept {
    /// What `piece` needs for `roots`.
    fn reach(
        program: &Program,
        owners: &HashMap<Node, usize>,
        piece: usize,
        home: &Home,
        mut roots: Vec<Node>,
    ) -> Self {
        roots.sort_unstable();
        let mut kept = Self {
            home: home.sources(),
            slice: home.slice.as_ref().map_or(0, |slice| slice.0),
            copies: roots.iter().map(|&node| (node, node)).collect(),
            ..Self::default()
        };
        let (mut pending, mut has_runtime) = (roots, false);
        while let Some(user) = pending.pop() {
            let (unit, global) = (&program.units[user.unit], program.global(user));
            // The optimiser adds calls to the runtime, so code that has some of it gets all of it.
            let adds_runtime = unit.is_runtime
                && program.is_code(user)
                && !std::mem::replace(&mut has_runtime, true);
            let runtime = program
                .nodes_of(user.unit)
                .take_while(|_| adds_runtime)
                .filter(|&node| program.is_code(node));
            let uses =
                program.body(user).uses.iter().map(|&(index, how)| (user.sibling(index), how));
            // These only keep their entries alive, or tell the host of them; nothing calls through them.
            let only_lists = program.is_list(user)
                || global.name == b"__clang_gpu_used_external"
                || global.name.starts_with(b".offloading.entry");
            kept.calls_indirectly |= program.body(user).calls_indirectly && !unit.is_runtime;

            for (mention, how) in uses.chain(runtime.map(|node| (node, Use::Call))) {
                let Some(target) = program.resolve(mention) else { continue };
                let is_address = match how {
                    Use::Call => false,
                    // The runtime calls it within the same region.
                    Use::ArgumentOf(callee) => {
                        !program.global(user.sibling(callee)).name.starts_with(b"__kmpc_")
                    }
                    Use::Address => true,
                };
                if program.is_code(target)
                    && (is_address || program.is_kernel(target))
                    && !only_lists
                    && !unit.is_runtime
                {
                    kept.takes_address.push(target);
                }
                let is_owned_elsewhere = owners.get(&target).is_some_and(|&owner| owner != piece);
                let runs_it = !only_lists || global.name.ends_with(b"tors");
                if is_owned_elsewhere && !(program.is_copyable(target) && runs_it) {
                    kept.borrowed.insert(target);
                } else if !kept.copies.contains_key(&target) {
                    let copy = kept.closest_copy(program, mention, target);
                    kept.copies.insert(target, copy);
                    pending.push(copy);
                }
            }
        }
        kept
    }

    /// A copy in a module that the piece has anyway, so that it does not depend on a further file.
    fn closest_copy(&self, program: &Program, mention: Node, winner: Node) -> Node {
        let Some(name) = program
            .name_of(winner)
            .filter(|name| name.definitions.len() > 1 && program.is_copyable(winner))
        else {
            return winner;
        };
        let in_unit = |unit: &usize| {
            name.definitions
                .binary_search_by_key(unit, |node| node.unit)
                .ok()
                .map(|at| name.definitions[at])
        };
        let mut near = self.home.iter().chain([&mention.unit]).filter_map(in_unit);
        near.find(|&copy| copy == winner || program.can_stand_in(copy, winner)).unwrap_or(winner)
    }
}
