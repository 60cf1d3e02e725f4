//! Cuts a job into pieces that are optimised apart, cached apart, and joined by a quick link.
//!
//! Each variable and each exported function has one owner. Other functions are copied into every
//! piece that calls them, so they are still inlined. A piece is made of edited copies of its
//! modules, in which all that it does not keep has become a declaration.
//!
//! This is safe because a variable is defined in one piece and only declared in the others: a
//! reference that was missed ends as an undefined symbol, never as a second copy. Whatever cannot be
//! proved stays together, and on any error the caller links the job whole.
//!
//! Invariant: the cut depends on the inputs' contents, order and file names, and on whether the link
//! has other jobs.

mod edit;
mod groups;
mod hazards;
mod owners;
mod program;

use foldhash::{HashMap, HashSet};
use offlink_formats::{SymbolState, read_symbols};
use rayon::prelude::*;

pub use self::groups::stable_names;
use self::owners::Assignment;
use self::program::Program;
use crate::{Environment, Job, JobSettings};

/// A job with less bitcode than this is linked before its pieces would have started.
const SMALLEST_JOB: u64 = 48 << 10;
/// How much more code all pieces may have together than the job, for the copies in them.
const MAX_GROWTH_PERCENT: u64 = 150;

/// When jobs are cut.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SplitMode {
    /// Never.
    Off,
    /// Where it is safe and pays.
    Auto,
    /// Wherever it is safe, into a piece per file at least.
    Max,
}

/// A job in pieces.
#[derive(Debug)]
pub struct Cut {
    /// The pieces, in link order.
    pub pieces: Vec<Piece>,
    /// The names that pieces share, and that the image must not export.
    pub hidden: Vec<Vec<u8>>,
    /// What the objects are held against.
    pub contract: Contract,
}

/// One run of LTO.
#[derive(Debug)]
pub struct Piece {
    /// Names its files, and stays the same while its first source does.
    pub name: String,
    /// The job's inputs whose exports it owns.
    pub home: Vec<usize>,
    /// Its modules, each with the index of the input that it was made from.
    pub modules: Vec<(usize, Vec<u8>)>,
}

/// Each name that the job defines, with the piece that offers it to the others, if one does.
#[derive(Debug, Default)]
pub struct Contract(HashMap<Vec<u8>, Option<usize>>);

/// Fails with the reason if the job stays whole for a cause that takes no reading of its code.
pub fn may_cut(
    job: &Job,
    settings: &JobSettings,
    environment: &Environment,
    mode: SplitMode,
) -> Result<(), String> {
    if mode == SplitMode::Off {
        return Err("OFFLINK_SPLIT is off".into());
    }
    hazards::in_job(job, settings, environment)?;
    if job.size() < SMALLEST_JOB && (mode == SplitMode::Auto || job.inputs.len() < 2) {
        return Err("it is small".into());
    }
    Ok(())
}

/// Cuts a job that passed [`may_cut`], or says why it stays whole.
pub fn cut(
    job: &Job,
    is_only_job: bool,
    registered: &HashSet<&[u8]>,
    mode: SplitMode,
) -> Result<Cut, String> {
    let _span = tracing::info_span!("cut", target = %job.target).entered();
    let program = Program::read(job, registered)?;
    let names = stable_names(job);
    let mut piece_size = groups::piece_size(&program, is_only_job);
    let assignment = loop {
        let assignment = Assignment::new(
            &program,
            groups::group(&program, &names, piece_size, mode == SplitMode::Max),
        )?;
        if mode == SplitMode::Max {
            break assignment;
        }
        let (largest, total, distinct) = assignment.work(&program);
        if largest * 10 > distinct * 9 {
            return Err(assignment.merge_reason.unwrap_or("its work would be in one piece".into()));
        }
        if total * 100 <= distinct * MAX_GROWTH_PERCENT {
            break assignment;
        }
        piece_size *= 4;
    };

    let shared = edit::shared_names(&program, &assignment, &names);
    let piece = |(index, kept): (usize, &owners::Kept)| {
        let modules = edit::modules(&program, &assignment, &shared, index)
            .map_err(|error| error.to_string())?;
        let name = kept.home.first().map_or("constructors".into(), |&first| {
            format!("{:012x}", groups::hash(&names[first]).wrapping_add(kept.slice << 16) >> 16)
        });
        Ok(Piece { name, home: kept.home.clone(), modules })
    };
    let pieces: Vec<Result<Piece, String>> =
        assignment.pieces.par_iter().enumerate().map(piece).collect();
    let mut hidden: Vec<_> = shared.values().cloned().collect();
    hidden.sort();

    let mut contract = Contract::default();
    for name in program.names.iter().filter(|name| name.winner.is_some()) {
        contract.0.insert(
            name.text.into(),
            name.winner.filter(|_| name.is_export).and_then(|node| assignment.owner(node)),
        );
    }
    contract.0.extend(shared.iter().map(|(&node, name)| (name.clone(), assignment.owner(node))));
    Ok(Cut { pieces: pieces.into_iter().collect::<Result<_, _>>()?, hidden, contract })
}

impl Contract {
    /// Holds the pieces' objects against the plan. Code generation can add calls that no module has,
    /// and a library would then silently stand in for the job's own definition.
    pub fn check(&self, objects: &[&[u8]]) -> Result<(), String> {
        let (mut kept_by_lto, mut delivered) = (HashSet::default(), HashSet::default());
        for (piece, object) in objects.iter().enumerate() {
            let symbols = read_symbols(object).ok().flatten().ok_or("a piece cannot be read")?;
            for symbol in symbols {
                let problem = match (self.0.get(symbol.name), symbol.state) {
                    (None, _)
                    | (_, SymbolState::Local)
                    | (Some(Some(_)), SymbolState::Undefined) => continue,
                    (Some(None), SymbolState::Undefined) => "a piece needs",
                    (Some(&Some(owner)), _) if owner == piece => {
                        delivered.insert(symbol.name);
                        continue;
                    }
                    (Some(None), _) if kept_by_lto.insert(symbol.name) => continue,
                    _ => "two pieces define",
                };
                return Err(format!(
                    "{problem} {}, against the plan",
                    String::from_utf8_lossy(symbol.name)
                ));
            }
        }
        let promised =
            self.0.iter().filter(|(name, owner)| owner.is_some() && !delivered.contains(&name[..]));
        promised.map(|(name, _)| name).min().map_or(Ok(()), |name| {
            Err(format!("no piece defines {}", String::from_utf8_lossy(name)))
        })
    }
}
