//! Finds what one piece has to hold for the definitions that it owns.

use foldhash::{HashMap, HashSet};
use offlink_bitcode::Use;

use crate::copies::Copies;
use crate::graph::{GlobalId, Kind, ModuleId, Ordered, PieceId};
use crate::openmp;
use crate::program::Program;

/// The piece that was given each resolved definition. What only one piece reaches needs none.
pub(crate) type Owners = HashMap<GlobalId, PieceId>;

/// What one piece holds.
#[derive(Default)]
pub(crate) struct Contents {
    /// For each resolved definition that it has, the copy that it uses. In order of first use.
    pub kept: Ordered<GlobalId>,
    /// The resolved definitions that it uses and another piece owns, each with the nearest equal one.
    pub borrowed: Ordered<GlobalId>,
    /// Those that it only names in a list.
    pub listed: HashSet<GlobalId>,
    /// The functions whose address it takes.
    pub addresses_taken: Vec<GlobalId>,
    pub calls_indirectly: bool,
    /// Whether it has group memory that none of its kernels reaches.
    pub has_stranded_group_memory: bool,
}

pub(crate) struct Reach<'a> {
    pub program: &'a Program<'a>,
    pub copies: &'a Copies<'a>,
    pub owners: &'a Owners,
    pub piece: PieceId,
    /// The modules whose copies of a definition it prefers.
    pub home: &'a [ModuleId],
    /// False for the piece of a function that is compiled once, which waits for no other.
    pub takes_stand_ins: bool,
}

impl Reach<'_> {
    pub fn from(&self, roots: Vec<GlobalId>) -> Contents {
        let graph = self.program.graph;
        let mut contents = Contents::default();
        contents.kept.extend(roots.iter().map(|&root| (root, root)));
        let (kernels, others) = roots.into_iter().partition(|&id| graph[id].kind == Kind::Kernel);
        let mut has_runtime = false;
        let group_memory = |contents: &Contents| {
            contents.kept.keys().filter(|&&id| self.program.is_group_memory(id)).count()
        };
        self.walk(kernels, &mut contents, &mut has_runtime);
        let of_kernels = group_memory(&contents);
        self.walk(others, &mut contents, &mut has_runtime);
        contents.has_stranded_group_memory = group_memory(&contents) > of_kernels;
        contents
    }

    fn walk(&self, mut pending: Vec<GlobalId>, contents: &mut Contents, has_runtime: &mut bool) {
        let graph = self.program.graph;
        while let Some(user) = pending.pop() {
            let is_runtime = graph[user.module].is_runtime;
            // The runtime calls only the outlined functions that its own kernel has given it.
            contents.calls_indirectly |= graph[user].body.calls_indirectly && !is_runtime;
            for &(index, how) in &graph[user].body.uses {
                pending.extend(self.add_use(user, user.sibling(index), how, contents));
            }
            // The optimiser adds calls to the runtime, so code that has some of it gets those routines too.
            if is_runtime && graph[user].is_code() && !*has_runtime {
                *has_runtime = true;
                let may_be_called = |&id: &GlobalId| openmp::may_be_called_later(graph[id].name);
                for function in graph.globals_of(user.module).filter(may_be_called) {
                    pending.extend(self.add_use(user, function, Use::Call, contents));
                }
            }
        }
    }

    /// Returns the definition that this adds to the piece, if any.
    fn add_use(
        &self,
        user: GlobalId,
        mention: GlobalId,
        how: Use,
        contents: &mut Contents,
    ) -> Option<GlobalId> {
        let graph = self.program.graph;
        let target = self.program.resolve(mention)?;
        let closest =
            || self.copies.closest(target, self.home.iter().copied().chain([mention.module]));
        let only_names = graph[user].only_names_its_entries();
        if !only_names && self.takes_address(user, target, how) {
            contents.addresses_taken.push(target);
        }
        let is_elsewhere = self.owners.get(&target).is_some_and(|&owner| owner != self.piece);
        if is_elsewhere || self.copies.twins.contains_key(&target) {
            // Constructors are run by a kernel of their own piece, which must have their code.
            if only_names && !graph[user].lists_structors() {
                contents.listed.insert(target);
                return None;
            }
            let has_stand_in = self.takes_stand_ins && self.program.compiled_once.contains(&target);
            if has_stand_in || !self.copies.is_copyable(target) {
                contents.borrowed.entry(target).or_insert_with(closest);
                return None;
            }
        }
        if contents.kept.contains_key(&target) {
            return None;
        }
        let copy = closest();
        contents.kept.insert(target, copy);
        Some(copy)
    }

    fn takes_address(&self, user: GlobalId, target: GlobalId, how: Use) -> bool {
        let graph = self.program.graph;
        match (graph[target].kind, how) {
            // A kernel is never copied, so it is called by its address too.
            (Kind::Kernel, _) => true,
            (Kind::Function | Kind::Alias, Use::Call) => false,
            (Kind::Function | Kind::Alias, Use::Argument { .. }) => {
                !self.program.hands_to_openmp(user, how)
            }
            (Kind::Function | Kind::Alias, Use::Load | Use::Address) => true,
            (Kind::Variable | Kind::HostWritten | Kind::Constant, _) => false,
        }
    }
}
