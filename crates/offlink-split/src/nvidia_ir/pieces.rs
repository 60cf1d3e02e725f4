//! Deals a program's kernels and variables out to pieces.
//!
//! A piece's key has whole files, so the kernels of two files share a piece only if they are tied. A large file
//! is parted by a hash of its kernels' names: its pieces run side by side, and after an edit ptxas runs only for
//! those whose PTX has changed. The variables that pieces share, or that the host uses, are in pieces without
//! kernels, one for each file.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use offlink_formats::HostInfo;

use super::edit::{Layout, PieceEdit};
use super::program::{File, Id, Program, Sharing};
use super::summary::{Binding, Global, Kind};
use super::ties::Ties;
use crate::names::stable_hash;
use crate::reason::WholeReason;
use crate::request::SplitMode;
use crate::sizing::{self, Trial, Work};

/// The instructions of unoptimised PTX that a piece should have: about half a second of work.
const PIECE_SIZE: u64 = 4096;
/// The whole link also has a copy of a smaller function for each caller, as it inlines it.
const LARGEST_INLINED: u64 = 200;
/// How much work all pieces may have together, compared with the job.
const MAX_GROWTH_PERCENT: u64 = 200;

/// A job of LTO IR in pieces.
#[derive(Debug)]
pub struct Cut {
    /// In link order.
    pub pieces: Vec<Piece>,
}

/// One run of nvlink's optimiser, and one of ptxas.
#[derive(Debug)]
pub struct Piece {
    /// Names its files. It is unique in the job, and follows from what the piece owns.
    pub name: String,
    /// The files whose kernels or variables it owns.
    pub home: Vec<usize>,
    /// The files that nvlink is given, in link order.
    pub files: Vec<usize>,
    /// The kernels that nvlink is to keep.
    pub kernels: Vec<String>,
    /// The variables of which it must assume nothing.
    pub protected: Vec<String>,
    /// The instructions that it reaches.
    pub size: u64,
    /// What has to be done to its PTX.
    pub edit: PieceEdit,
}

/// What tells a piece from the others. The order is that of the image.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Place {
    Kernels { file: usize, part: u64 },
    Tied { set: usize },
    Variables { file: usize },
}

/// Cuts the job of `files`, which are in link order, or says why it is linked whole.
pub fn cut(files: &[File], host: Option<&HostInfo>, mode: SplitMode) -> Result<Cut, WholeReason> {
    let program = Program::new(files, host)?;
    let ties = Ties::new(&program);
    let plan = |piece_size| Planner::new(&program, &ties, piece_size);
    let planner = if mode == SplitMode::Max {
        plan(PIECE_SIZE / 16)?
    } else {
        sizing::smallest_pieces(PIECE_SIZE, MAX_GROWTH_PERCENT, |piece_size| {
            let pieces = plan(piece_size)?;
            Ok(Trial { work: pieces.work(), pieces, reason_for_few: WholeReason::OnePiece })
        })?
    };
    Ok(Cut { pieces: planner.groups.values().map(|group| planner.piece(group)).collect() })
}

/// What one piece is made of.
#[derive(Default)]
struct Group {
    /// The kernels and variables that it owns.
    roots: Vec<Id>,
    /// The roots, and then what they reach.
    reached: Vec<Id>,
}

type Groups = BTreeMap<Place, Group>;

fn group_roots(program: &Program, ties: &Ties, piece_size: u64) -> Groups {
    let mut file_sizes = vec![0; program.files.len()];
    for &id in program.live.iter().filter(|&&id| program.global(id).is_code()) {
        file_sizes[id.file] += program.global(id).size;
    }
    let mut groups = Groups::new();
    for &id in &program.roots {
        let place = match ties.set_of(id) {
            Some(set) => Place::Tied { set },
            None if program.global(id).kind == Kind::Kernel => {
                let parts = (file_sizes[id.file] / piece_size).next_power_of_two();
                Place::Kernels { file: id.file, part: draw(program, id) % parts }
            }
            None => Place::Variables { file: id.file },
        };
        groups.entry(place).or_default().roots.push(id);
    }
    for group in groups.values_mut() {
        group.reached = program.reach(&group.roots);
    }
    groups
}

fn draw(program: &Program, id: Id) -> u64 {
    stable_hash(&[program.global(id).name.as_bytes()])
}

/// The variables that need protection. Any other is left to the one piece that sees all its uses, and which can
/// therefore optimise it as the whole link does.
fn shared_variables(program: &Program, groups: &Groups) -> BTreeSet<Id> {
    let (mut shared, mut first_users) = (BTreeSet::new(), HashMap::default());
    for (place, group) in groups {
        for &id in &group.reached {
            if program.sharing(id) == Sharing::Protected {
                let winner = program.winner(id);
                if *first_users.entry(winner).or_insert(place) != place
                    || program.roots.contains(&winner)
                {
                    shared.insert(winner);
                }
            }
        }
    }
    shared
}

struct Planner<'a> {
    program: &'a Program<'a>,
    groups: Groups,
    /// The variables that one piece defines for all.
    shared: BTreeSet<Id>,
    /// The same, by name.
    layouts: Arc<HashMap<String, Layout>>,
}

impl<'a> Planner<'a> {
    /// Fails if all is in one piece.
    fn new(program: &'a Program<'a>, ties: &Ties, piece_size: u64) -> Result<Self, WholeReason> {
        let mut groups = group_roots(program, ties, piece_size);
        let shared = shared_variables(program, &groups);
        // None of these is tied, as all users of a tied variable are in one piece.
        for &id in shared.difference(&program.roots) {
            groups.entry(Place::Variables { file: id.file }).or_default().roots.push(id);
        }
        if groups.len() < 2 {
            return Err(WholeReason::OnePiece);
        }
        // nvlink has to see all other definitions to compile a piece as the whole link would.
        let is_only_declared = |id: &mut Id| {
            program.global(*id).binding == Binding::Undefined
                || shared.contains(id) && program.has_nothing_to_show(*id)
        };
        for (place, group) in &mut groups {
            if matches!(place, Place::Variables { .. }) {
                group.reached = program.reach(&group.roots);
            }
            group.reached.extract_if(group.roots.len().., is_only_declared).for_each(drop);
        }
        let layout = |&id: &Id| {
            let &Global { ref name, size, alignment, .. } = program.global(id);
            (name.clone(), Layout { size, alignment })
        };
        let layouts = Arc::new(shared.iter().map(layout).collect());
        Ok(Self { program, groups, shared, layouts })
    }

    /// Only a large function counts more than once.
    fn work(&self) -> Work {
        let program = self.program;
        let mut work = Work { of_largest_piece: 0, of_all_pieces: 0, without_copies: 0 };
        let mut seen = HashSet::default();
        for group in self.groups.values() {
            let mut of_piece = 0;
            for &id in group.reached.iter().filter(|&&id| program.global(id).is_code()) {
                let size = program.global(id).size;
                let is_first = seen.insert(program.winner(id));
                if is_first {
                    work.without_copies += size;
                }
                if is_first || size > LARGEST_INLINED {
                    of_piece += size;
                }
            }
            work.of_all_pieces += of_piece;
            work.of_largest_piece = work.of_largest_piece.max(of_piece);
        }
        work
    }

    fn piece(&self, Group { roots, reached }: &Group) -> Piece {
        let program = self.program;
        let names = |ids: BTreeSet<Id>| {
            let names = ids.into_iter().map(|id| program.global(id).name.clone());
            Vec::from_iter(BTreeSet::from_iter(names))
        };
        let files = |ids: &[Id]| Vec::from_iter(BTreeSet::from_iter(ids.iter().map(|id| id.file)));
        let (variables, kernels) = roots.iter().partition(|id| self.shared.contains(id));
        // A file that is there for a function may also define a variable that has nothing to show.
        let used = reached.iter().flat_map(|&user| program.uses(user)).map(|(id, _)| id);
        let used = used.chain(roots.iter().copied()).map(|id| program.winner(id));
        let code = reached.iter().map(|&id| program.global(id)).filter(|global| global.is_code());
        let kernels = names(kernels);
        Piece {
            name: format!("{:016x}", roots.iter().map(|&id| draw(program, id)).min().unwrap_or(0)),
            home: files(roots),
            files: files(reached),
            protected: names(used.filter(|id| self.shared.contains(id)).collect()),
            size: code.map(|global| global.size).sum(),
            edit: PieceEdit {
                kernels: kernels.clone(),
                variables: names(variables),
                shared: self.layouts.clone(),
            },
            kernels,
        }
    }
}
