//! Finds the kernels and variables that have to be in one piece.
//!
//! All users of a pinned definition are tied to it. So is all code that takes a function's address or calls
//! through a pointer: an address must be the same everywhere, and ptxas has to see every target of a call.

use foldhash::HashMap;
use indexmap::IndexSet;

use super::program::{Id, Program, Sharing};

/// For each definition that is tied to anything, the number of its set.
pub(super) struct Ties(HashMap<Id, usize>);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Anchor {
    Definition(Id),
    FunctionPointers,
}

impl Ties {
    pub fn new(program: &Program) -> Self {
        let mut users: HashMap<Anchor, Vec<Id>> = HashMap::default();
        let mut pinned = IndexSet::from([Anchor::FunctionPointers]);
        for &id in &program.live {
            let mut has_pointer = program.global(id).calls_through_pointer;
            for (used, takes_address) in program.uses(id) {
                users.entry(Anchor::of(program, used)).or_default().push(id);
                has_pointer |= takes_address && program.global(used).is_code();
            }
            if has_pointer {
                users.entry(Anchor::FunctionPointers).or_default().push(id);
            }
            if program.sharing(id) == Sharing::Pinned {
                pinned.insert(Anchor::of(program, id));
            }
        }

        // A tie passes up to all users, and so joins them with each other.
        let mut neighbours: HashMap<Anchor, Vec<Anchor>> = HashMap::default();
        let mut tied = pinned;
        let mut next = 0;
        while let Some(&anchor) = tied.get_index(next) {
            next += 1;
            for user in users.remove(&anchor).unwrap_or_default() {
                let user = Anchor::of(program, user);
                neighbours.entry(anchor).or_default().push(user);
                neighbours.entry(user).or_default().push(anchor);
                tied.insert(user);
            }
        }

        let mut sets = HashMap::default();
        for (number, &start) in tied.iter().enumerate() {
            let mut pending = vec![start];
            while let Some(anchor) = pending.pop() {
                if let Anchor::Definition(id) = anchor {
                    sets.entry(id).or_insert(number);
                }
                pending.extend(neighbours.remove(&anchor).unwrap_or_default());
            }
        }
        Self(sets)
    }

    /// `id` is a winner or a local.
    pub fn set_of(&self, id: Id) -> Option<usize> {
        self.0.get(&id).copied()
    }
}

impl Anchor {
    /// Equal copies of a definition are one.
    fn of(program: &Program, id: Id) -> Self {
        Self::Definition(program.winner(id))
    }
}
