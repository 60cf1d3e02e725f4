//! Cuts a job into pieces that are optimised apart, cached apart, and joined by a quick link.
//!
//! Symbols are resolved once, as the whole link would resolve them. Each definition is then the
//! winner's, and lies in one piece, its owner; the others only declare it. So a reference that was
//! missed ends as an undefined symbol, never as a second copy. The `copies` module has every exception,
//! each with the reason why no program can tell. What cannot be proved stays together, and on any
//! error the caller links the job whole.
//!
//! A piece is made of slices: fresh bitcode of just what it reaches in each module.
//!
//! ```text
//! bitcode -> Graph -> Program -> Assignment -> Partition -> digests of slices -> bitcode, on a miss
//!    read     resolve     group, own      describe        digest               write
//! ```
//!
//! Invariant: no I/O happens here, and the cut depends on the [`Request`] alone.

mod bitcode;
mod contract;
mod copies;
mod costs;
mod edit;
mod graph;
mod group_memory;
mod groups;
mod hazards;
mod literals;
mod module_flags;
mod names;
pub mod nvidia_ir;
mod openmp;
mod owners;
mod partition;
mod program;
mod reach;
mod reason;
mod request;
mod roots;
mod sizing;
mod slices;
mod stand_ins;
mod twins;
mod unused;

use offlink_formats::elf::{Placeholders, Twin};
use rayon::prelude::*;

pub use self::bitcode::{Memo, SliceFile};
pub use self::contract::{Breach, Contract};
pub use self::edit::{Edit, Fate};
pub use self::graph::{Global, Graph, Kind, Module, ModuleId};
pub use self::partition::{Doubts, Partition, partition};
pub use self::reason::WholeReason;
pub use self::request::{Code, Input, Request, Settings, SplitMode, digest_of};
pub use self::slices::SlicePlan;
pub use self::unused::{Disuse, Droppable, UnusedKernel};

/// A job in pieces, with the bitcode of each.
pub type Cut = Partition<SliceFile>;

/// One run of LTO, whose slices are `Slice`s.
#[derive(Debug)]
pub struct Piece<Slice = SliceFile> {
    /// Names its files. It is unique in the job, and follows from what the piece owns.
    pub name: String,
    /// The inputs whose exports it owns, all or some.
    pub home: Vec<ModuleId>,
    /// Its slices, each with the input that it is of.
    pub slices: Vec<(ModuleId, Slice)>,
    /// What has to be filled in in its object.
    pub placeholders: Placeholders,
    /// Whether it has any function.
    pub has_code: bool,
    /// Whether the image needs its object only if another one still refers to it.
    pub is_optional: bool,
    /// The name of its function, if it is just that one with a probe, and other pieces get a stand-in for it.
    pub probed: Option<&'static [u8]>,
    /// The positions of the pieces whose stand-ins it needs. They come before it.
    pub stand_ins: Vec<usize>,
    /// The kernels that are added to its object as copies of its own.
    pub twins: Vec<Twin>,
}

impl Default for Piece {
    fn default() -> Self {
        let (home, slices, placeholders) = Default::default();
        Self {
            name: "empty".into(),
            home,
            slices,
            placeholders,
            has_code: false,
            is_optional: false,
            probed: None,
            stand_ins: Vec::new(),
            twins: Vec::new(),
        }
    }
}

/// Cuts the bitcode of a job, or says why it is linked as it is.
pub fn cut(request: &Request, memo: Option<&dyn Memo>) -> Result<Cut, WholeReason> {
    let read_span = tracing::info_span!("read modules").entered();
    let read: Vec<_> = request.inputs.par_iter().map(|input| bitcode::read(input, memo)).collect();
    let (modules, files): (Vec<_>, Vec<_>) = read.into_iter().collect::<Result<_, _>>()?;
    drop(read_span);
    let partition = partition(Graph { modules }, &request.settings)?;
    bitcode::digest_slices(partition, &files, memo)
}
