//! The exceptions to "one definition, and it is the winner's", each with the reason why it is safe.

use std::sync::Mutex;

use foldhash::{HashMap, HashSet};
use offlink_bitcode::Use;

use crate::graph::{GlobalId, Kind, ModuleId};
use crate::program::Program;
use crate::twins::Originals;

/// A larger constant is worth having only once.
const MAX_COPIED_SCALARS: u64 = 256;

/// Two definitions, in different modules, that may be equal.
type Pair = (GlobalId, GlobalId);

pub(crate) struct Copies<'link> {
    program: &'link Program<'link>,
    /// The kernels that no piece compiles, as their machine code is copied.
    pub twins: Originals,
    /// The constants whose address is used for anything but reading them.
    address_is_seen: HashSet<GlobalId>,
    /// Whether two statics are equal. Thousands of inline functions may lead to the same ones.
    verdicts: Mutex<HashMap<Pair, bool>>,
}

impl<'link> Copies<'link> {
    pub fn new(program: &'link Program) -> Self {
        let graph = program.graph;
        let mut address_is_seen = HashSet::default();
        for user in graph.global_ids().filter(|&user| !graph[user].is_list()) {
            for &(index, how) in &graph[user].body.uses {
                if let Some(target) = program.resolve(user.sibling(index))
                    && graph[target].kind == Kind::Constant
                    && !only_reads(program, user, how)
                {
                    address_is_seen.insert(target);
                }
            }
        }
        Self { program, twins: Originals::new(), address_is_seen, verdicts: Mutex::default() }
    }

    /// Whether each piece may have a copy of its own of this resolved definition.
    pub fn is_copyable(&self, id: GlobalId) -> bool {
        let global = &self.program.graph[id];
        // It defines nothing: every piece refers to the same definition outside the job.
        if global.is_on_loan() {
            return true;
        }
        // The last link makes the copies one.
        if self.program.is_merged_by_linker(id) {
            return true;
        }
        // No object has it.
        if global.is_annotation {
            return true;
        }
        // It lives for one work-group, and a kernel's whole call tree is in one piece.
        if self.program.is_group_memory(id) {
            return true;
        }
        match global.kind {
            _ if global.is_list() => false,
            // Code has no state, and all pieces that could see its address are made one.
            Kind::Function | Kind::Alias => true,
            // Every copy gives the same values, and no code in the job has a pointer to compare.
            // `unnamed_addr` would not do: it lets two objects become one, not one become two.
            Kind::Constant => {
                !self.address_is_seen.contains(&id)
                    && !self.program.exports(id)
                    && global.body.scalars <= MAX_COPIED_SCALARS
            }
            Kind::Kernel | Kind::Variable | Kind::HostWritten => false,
        }
    }

    /// The definition that a piece uses for `winner`: an equal one from a module in `near`, which the
    /// piece has anyway, so that it does not depend on a further file.
    pub fn closest(&self, winner: GlobalId, near: impl Iterator<Item = ModuleId>) -> GlobalId {
        let Some(symbol) = self.program.symbol_of(winner) else { return winner };
        // A constant's value is the same in an equal one, whichever piece stores it.
        let is_constant = self.program.graph[winner].kind == Kind::Constant;
        if symbol.definitions.len() < 2 || !is_constant && !self.is_copyable(winner) {
            return winner;
        }
        for module in near {
            if let Ok(at) = symbol.definitions.binary_search_by_key(&module, |id| id.module)
                && self.are_equal(symbol.definitions[at], winner)
            {
                return symbol.definitions[at];
            }
        }
        winner
    }

    /// Whether two definitions of a name are the same to the last instruction and attribute, and so
    /// is all that they use. The one-definition rule is not trusted: flags and macros break it.
    pub fn are_equal(&self, first: GlobalId, second: GlobalId) -> bool {
        if first == second {
            return true;
        }
        match self.statics_if_alike((first, second)) {
            Some(statics) => statics.is_empty() || self.statics_are_equal(&statics),
            None => false,
        }
    }

    /// Compares each pair only once in a link. Statics may call each other in a circle, so a pair
    /// counts as equal until it is found to lead to a difference.
    fn statics_are_equal(&self, pairs: &[Pair]) -> bool {
        let mut verdicts = self.verdicts.lock().expect("no comparison has panicked");
        let (mut pending, mut unequal) = (pairs.to_vec(), Vec::new());
        let mut users: HashMap<Pair, Vec<Pair>> = HashMap::default();
        while let Some(pair) = pending.pop() {
            if let Some(&is_equal) = verdicts.get(&pair) {
                if !is_equal {
                    unequal.push(pair);
                }
                continue;
            }
            verdicts.insert(pair, true);
            let Some(statics) = self.statics_if_alike(pair) else {
                unequal.push(pair);
                continue;
            };
            for used in statics {
                users.entry(used).or_default().push(pair);
                pending.push(used);
            }
        }
        while let Some(pair) = unequal.pop() {
            verdicts.insert(pair, false);
            unequal.extend(users.remove(&pair).unwrap_or_default());
        }
        pairs.iter().all(|pair| verdicts[pair])
    }

    /// The statics that have to be equal too. `None` if the two definitions themselves differ.
    fn statics_if_alike(&self, (first, second): Pair) -> Option<Vec<Pair>> {
        let graph = self.program.graph;
        let first_print = graph[first].body.fingerprint.as_ref()?;
        let second_print = graph[second].body.fingerprint.as_ref()?;
        if first_print.digest != second_print.digest
            || graph[first].alignment != graph[second].alignment
        {
            return None;
        }
        if self.uses_a_static_with_identity(first) || self.uses_a_static_with_identity(second) {
            return None;
        }
        let mut statics = Vec::new();
        for (&one, &other) in first_print.globals.iter().zip(&second_print.globals) {
            let (one, other) = (first.sibling(one), second.sibling(other));
            match (graph[one].linkage.is_local(), graph[other].linkage.is_local()) {
                (true, true) => statics.push((one, other)),
                (false, false) if graph[one].name == graph[other].name => {}
                _ => return None,
            }
        }
        Some(statics)
    }

    /// Whether `user` uses a `static` that it could tell from an equal one in another file.
    fn uses_a_static_with_identity(&self, user: GlobalId) -> bool {
        let graph = self.program.graph;
        graph[user].body.uses.iter().any(|&(index, how)| {
            let used = user.sibling(index);
            let is_interchangeable = match graph[used].kind {
                Kind::Function => how == Use::Call,
                Kind::Constant => self.is_copyable(used),
                _ => false,
            };
            graph[used].linkage.is_local() && !is_interchangeable
        })
    }
}

fn only_reads(program: &Program, user: GlobalId, how: Use) -> bool {
    const SOURCE_OF_MEMCPY: u32 = 1;
    // LLVM replaces a call of these by the answer for its text, which it must be able to see.
    const QUERIES: [&[u8]; 3] = [b"llvm.nvvm.reflect", b"__nvvm_reflect", b"__nvvm_reflect_ocl"];
    match how {
        Use::Load => true,
        Use::Argument { callee, position: 0 } => {
            QUERIES.contains(&program.graph[user.sibling(callee)].name)
        }
        Use::Argument { callee, position: SOURCE_OF_MEMCPY } => {
            program.graph[user.sibling(callee)].name.starts_with(b"llvm.memcpy.")
        }
        Use::Call | Use::Argument { .. } | Use::Address => false,
    }
}
