//! Cuts a job into pieces that are optimised apart, cached apart, and joined by a quick link.
//!
//! Symbols are resolved once, as the whole link would resolve them. Each definition is then the
//! winner's, and lies in one piece, its owner; the others only declare it. So a reference that was
//! missed ends as an undefined symbol, never as a second copy. The `copies` module has every exception,
//! each with the reason why no program can tell. What cannot be proved stays together, and on any
//! error the caller links the job whole.
//!
//! ```text
//! bitcode -> Graph -> Program -> Assignment -> Partition -> bitcode
//!    read     resolve     group, own       edit        write
//! ```
//!
//! Invariant: no I/O happens here, and the cut depends on the inputs and the [`Settings`] alone.

mod bitcode;
mod contract;
mod copies;
mod edit;
mod graph;
mod group_memory;
mod groups;
mod hazards;
mod literals;
mod module_flags;
mod openmp;
mod owners;
mod partition;
mod program;
mod reach;
mod reason;
mod settings;

use rayon::prelude::*;

pub use self::bitcode::Input;
use self::bitcode::ParsedInput;
pub use self::contract::{Breach, Contract};
pub use self::edit::{Edit, Fate};
pub use self::graph::{Global, Graph, Kind, Module, ModuleId, StableName};
pub use self::partition::{Partition, PieceEdits, partition};
pub use self::reason::WholeReason;
pub use self::settings::{Settings, SplitMode};

/// A job in pieces.
#[derive(Debug)]
pub struct Cut {
    /// The pieces, in link order.
    pub pieces: Vec<Piece>,
    /// The names that pieces share, and that the image must not export.
    pub hidden: Vec<Vec<u8>>,
    /// What the pieces' objects are checked against.
    pub contract: Contract,
    /// Whether any piece cannot see a value that the whole link may fold.
    pub hides_values: bool,
}

/// One run of LTO.
#[derive(Debug)]
pub struct Piece {
    /// Names its files. It is unique in the job, and stays the same while its first source does.
    pub name: String,
    /// The inputs whose exports it owns.
    pub home: Vec<usize>,
    /// Its modules, each with the index of the input that it was made from.
    pub modules: Vec<(usize, Vec<u8>)>,
}

/// Cuts the bitcode of a job, or says why it stays whole.
pub fn cut(inputs: &[Input], settings: &Settings) -> Result<Cut, WholeReason> {
    let read: Vec<_> = inputs.par_iter().map(bitcode::read).collect();
    let (modules, parsed): (Vec<_>, Vec<_>) = read.into_iter().collect::<Result<_, _>>()?;
    let Partition { pieces, hidden, contract, hides_values } =
        partition(Graph { modules }, settings)?;
    let written: Vec<_> = pieces.into_par_iter().map(|piece| write_piece(piece, &parsed)).collect();
    Ok(Cut {
        pieces: written.into_iter().collect::<Result<_, _>>()?,
        hidden,
        contract,
        hides_values,
    })
}

fn write_piece(piece: PieceEdits, inputs: &[ParsedInput]) -> Result<Piece, WholeReason> {
    let mut modules = Vec::new();
    for (ModuleId(index), edits) in piece.modules {
        modules.push((index, bitcode::write(&inputs[index], &edits)?));
    }
    Ok(Piece { name: piece.name, home: piece.home.iter().map(|id| id.0).collect(), modules })
}
