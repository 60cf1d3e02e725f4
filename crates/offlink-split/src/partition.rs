//! From a job's graph to its pieces, step by step.

use foldhash::HashSet;
use rayon::prelude::*;

use crate::contract::Contract;
use crate::copies::Copies;
use crate::costs::Costs;
use crate::edit::{self, Editor};
use crate::graph::{Graph, Module, ModuleId, PieceId};
use crate::groups::{self, Group};
use crate::module_flags::ModuleFlags;
use crate::names::Disguises;
use crate::owners::Assignment;
use crate::program::Program;
use crate::reason::WholeReason;
use crate::request::{Settings, SplitMode};
use crate::roots::{self, Unit};
use crate::sizing::{self, Trial};
use crate::slices::{self, SlicePlan};
use crate::twins;
use crate::unused::{self, UnusedKernel};
use crate::{Piece, group_memory, hazards, literals, stand_ins};

/// How much code all pieces may have together, with their copies, compared with the job.
const MAX_GROWTH_PERCENT: u64 = 160;

/// A job's pieces, whose slices are `Slice`s.
#[derive(Debug)]
pub struct Partition<Slice> {
    /// The pieces, in link order.
    pub pieces: Vec<Piece<Slice>>,
    /// The names that pieces share, and that the image must not export.
    pub hidden: Vec<Vec<u8>>,
    /// What the pieces' objects are checked against.
    pub contract: Contract,
    /// What bears on the pieces' warnings.
    pub doubts: Doubts,
    /// Why all is in one piece, if it is.
    pub one_piece_because: Option<WholeReason>,
    /// The kernels whose code no piece has.
    pub unused_kernels: Vec<UnusedKernel>,
}

impl<Slice> Partition<Slice> {
    pub(crate) fn map<New>(
        self,
        mut convert: impl FnMut(ModuleId, Slice) -> New,
    ) -> Partition<New> {
        let mut pieces = Vec::new();
        for piece in self.pieces {
            let Piece {
                name,
                home,
                slices,
                placeholders,
                has_code,
                is_optional,
                probed,
                stand_ins,
                twins,
            } = piece;
            let slices = slices.into_iter().map(|(id, slice)| (id, convert(id, slice))).collect();
            pieces.push(Piece {
                name,
                home,
                slices,
                placeholders,
                has_code,
                is_optional,
                probed,
                stand_ins,
                twins,
            });
        }
        let Self { hidden, contract, doubts, one_piece_because, unused_kernels, .. } = self;
        Partition { pieces, hidden, contract, doubts, one_piece_because, unused_kernels }
    }
}

/// Why a piece may give a warning that the whole link does not, or the reverse.
#[derive(Clone, Copy, Debug, Default)]
pub struct Doubts {
    /// Whether any piece cannot see a value that the whole link may fold.
    pub hides_values: bool,
    /// Whether the image has group memory that kernels do not reach by calls alone.
    pub strands_group_memory: bool,
    /// Whether the job has debug information, which a piece may lack.
    pub has_debug_information: bool,
}

impl Doubts {
    /// For a cut of which nothing is known.
    pub const ALL: Self =
        Self { hides_values: true, strands_group_memory: true, has_debug_information: false };
}

/// Cuts a graph into pieces, or says why it cannot even be sliced.
pub fn partition(
    mut graph: Graph,
    settings: &Settings,
) -> Result<Partition<SlicePlan>, WholeReason> {
    let _span = tracing::info_span!("partition").entered();
    let unused_kernels = unused::empty_kernels(&mut graph, settings);
    literals::name_by_contents(&mut graph);
    let graph = &graph;
    let mut program = Program::resolve_symbols(graph, settings);
    program.compiled_once = stand_ins::choose(&program).into_iter().collect();
    let mut copies = Copies::new(&program);
    let flags = ModuleFlags::new(graph)?;
    hazards::check(&program, &copies)?;
    group_memory::check(&program)?;

    let costs = Costs::new(&program);
    copies.twins = twins::find(&program, &copies);
    let mut units = roots::units(&program, costs, &copies.twins);
    let mut has_placeholders = settings.allows_placeholders;
    let (assignment, one_piece_because) = match assign(&program, &copies, &units, costs) {
        Ok(assignment) => (assignment, None),
        Err(reason) => {
            if gains_from_partitions(settings, &units, costs) {
                has_placeholders = false;
                copies.twins.clear();
                units = roots::units(&program, costs, &copies.twins);
            }
            let all = Group::of(units.iter().collect());
            (Assignment::of_one_piece(&program, &copies, all), Some(reason))
        }
    };
    if assignment.pieces.is_empty() {
        return Err(WholeReason::Small);
    }

    let shared_names = edit::shared_names(&program, &assignment);
    let editor_of = |index: usize| Editor {
        program: &program,
        copies: &copies,
        assignment: &assignment,
        shared_names: &shared_names,
        piece: PieceId(index),
    };
    let piece = |index: usize| {
        let disguises = has_placeholders.then(Disguises::default);
        let (slices, placeholders) = slices::describe(&editor_of(index), &flags, disguises);
        let assigned = &assignment.pieces[index];
        let mut home = assigned.home.clone();
        home.sort_unstable();
        let (name, is_optional) = (assigned.name.clone(), assigned.is_optional);
        let has_code = assigned.has_code(graph);
        let probed = assigned.probed.map(|id| graph[id].name);
        let borrowed = assigned.contents.borrowed.keys();
        let stand_ins = borrowed.filter_map(|&id| Some(assignment.probed_piece(id)?.0)).collect();
        let twins = Vec::new();
        Piece { name, home, slices, placeholders, has_code, is_optional, probed, stand_ins, twins }
    };
    let mut pieces: Vec<_> = (0..assignment.pieces.len()).into_par_iter().map(piece).collect();
    for (&id, &original) in &copies.twins {
        let owner = assignment.owner(id).expect("each kernel has a piece");
        pieces[owner.0].twins.push(twins::describe(graph, id, original));
    }
    make_names_unique(&mut pieces);
    let hides_values = (0..assignment.pieces.len()).any(|index| editor_of(index).hides_values());
    let strands_group_memory = group_memory::may_be_stranded(&program);
    let has_debug_information = graph.modules.iter().any(Module::has_debug_information);
    let doubts = Doubts { hides_values, strands_group_memory, has_debug_information };
    let contract = Contract::new(&program, &assignment, &shared_names);
    let mut hidden: Vec<_> = shared_names.into_values().collect();
    hidden.sort();
    Ok(Partition { pieces, hidden, contract, doubts, one_piece_because, unused_kernels })
}

/// The smallest pieces that do not repeat too much code, or why there is to be one.
fn assign(
    program: &Program,
    copies: &Copies,
    units: &[Unit],
    costs: Costs,
) -> Result<Assignment, WholeReason> {
    if program.settings.is_small {
        return Err(WholeReason::Small);
    }
    let assign = |size| Assignment::new(program, copies, groups::group(program, units, size));
    if program.settings.mode == SplitMode::Max {
        return assign(costs.piece_size);
    }
    sizing::smallest_pieces(costs.piece_size, MAX_GROWTH_PERCENT, |size| {
        let pieces = assign(size)?;
        let (work, reason_for_few) =
            (pieces.work(program, copies, costs), pieces.reason_for_few.clone());
        Ok(Trial { pieces, work, reason_for_few })
    })
}

/// Whether lld can compile a job's only piece on several threads. It then writes the image itself, so no
/// placeholder can be filled in, and no twin added.
fn gains_from_partitions(settings: &Settings, units: &[Unit], costs: Costs) -> bool {
    let loads = || units.iter().map(|unit| unit.load.own);
    let (work, largest) = (loads().sum::<u64>(), loads().max().unwrap_or(0));
    settings.has_partitions && work > costs.piece_size && !sizing::is_nearly_all(largest, work)
}

/// Two archives may have the same sources.
fn make_names_unique(pieces: &mut [Piece<SlicePlan>]) {
    let mut taken = HashSet::default();
    for (position, piece) in pieces.iter_mut().enumerate() {
        if !taken.insert(piece.name.clone()) {
            piece.name += &format!("-{position}");
        }
    }
}
