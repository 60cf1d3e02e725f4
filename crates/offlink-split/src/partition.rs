//! From a job's graph to its pieces, step by step.

use rayon::prelude::*;

use crate::contract::Contract;
use crate::copies::Copies;
use crate::edit::{self, Edit, Editor};
use crate::graph::{Graph, ModuleId, PieceId};
use crate::groups::{self, Costs};
use crate::module_flags::ModuleFlags;
use crate::owners::Assignment;
use crate::program::Program;
use crate::reason::WholeReason;
use crate::settings::{Settings, SplitMode};
use crate::{group_memory, hazards, literals};

/// The part of the work that the largest piece may have, if a cut is to pay.
const MAX_LARGEST_PERCENT: u64 = 90;
/// How much code all pieces may have together, with their copies, compared with the job.
const MAX_GROWTH_PERCENT: u64 = 150;
/// By how much pieces are made larger when they have more.
const GROWTH_OF_PIECE_SIZE: u64 = 4;

/// A job's pieces, as edits of its modules.
#[derive(Debug)]
pub struct Partition {
    /// The pieces, in link order.
    pub pieces: Vec<PieceEdits>,
    /// The names that pieces share, and that the image must not export.
    pub hidden: Vec<Vec<u8>>,
    /// What the pieces' objects are checked against.
    pub contract: Contract,
    /// Whether any piece cannot see a value that the whole link may fold.
    pub hides_values: bool,
}

/// One piece.
#[derive(Debug)]
pub struct PieceEdits {
    /// Names its files. It is unique in the job, and stays the same while its first source does.
    pub name: String,
    /// The modules whose exports it owns, all or some.
    pub home: Vec<ModuleId>,
    /// Its modules in link order, each with an entry for each of its globals.
    pub modules: Vec<(ModuleId, Vec<Option<Edit>>)>,
}

/// Cuts a graph into pieces, or says why it stays whole.
pub fn partition(mut graph: Graph, settings: &Settings) -> Result<Partition, WholeReason> {
    literals::name_by_contents(&mut graph);
    let graph = &graph;
    let program = Program::resolve_symbols(graph, settings);
    let copies = Copies::new(&program);
    let flags = ModuleFlags::new(graph)?;
    hazards::check(&program, &copies)?;
    group_memory::check(&program)?;
    let assignment = assign(&program, &copies)?;

    let shared_names = edit::shared_names(&program, &assignment);
    let editor_of = |index: usize| Editor {
        program: &program,
        assignment: &assignment,
        shared_names: &shared_names,
        piece: PieceId(index),
    };
    let edit_piece = |index: usize| {
        let editor = editor_of(index);
        let mut modules = editor.modules();
        modules.extend(flags.missing_from(graph, &Vec::from_iter(modules.iter().copied())));
        let edits = |module| (module, graph.globals_of(module).map(|id| editor.edit(id)).collect());
        PieceEdits {
            name: assignment.pieces[index].name.clone(),
            home: assignment.pieces[index].home.clone(),
            modules: modules.into_iter().map(edits).collect(),
        }
    };
    let pieces = (0..assignment.pieces.len()).into_par_iter().map(edit_piece).collect();
    let hides_values = (0..assignment.pieces.len()).any(|index| editor_of(index).hides_values());
    let contract = Contract::new(&program, &assignment, &shared_names);
    let mut hidden: Vec<_> = shared_names.into_values().collect();
    hidden.sort();
    Ok(Partition { pieces, hidden, contract, hides_values })
}

/// The smallest pieces that do not repeat too much code.
fn assign(program: &Program, copies: &Copies) -> Result<Assignment, WholeReason> {
    let costs = Costs::new(program);
    let mut piece_size = costs.smallest_piece;
    loop {
        let assignment =
            Assignment::new(program, copies, groups::group(program, costs, piece_size))?;
        if program.settings.mode == SplitMode::Max {
            return Ok(assignment);
        }
        let work = assignment.work(program, costs);
        if work.of_largest_piece * 100 > work.without_copies * MAX_LARGEST_PERCENT {
            return Err(assignment.reason_for_few);
        }
        if work.of_all_pieces * 100 <= work.without_copies * MAX_GROWTH_PERCENT {
            return Ok(assignment);
        }
        // Groups never span archives, so no size may be enough.
        if piece_size > work.without_copies {
            return Err(WholeReason::TooManyCopies);
        }
        piece_size *= GROWTH_OF_PIECE_SIZE;
    }
}
