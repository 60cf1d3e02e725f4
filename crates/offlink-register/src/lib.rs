//! Writes the host object that holds the linked images and registers them at start-up.
//!
//! The object is a stencil of compiled code for each runtime (see `stencils/register.c`), joined
//! with the data that this link produces. Its symbols are local, but for those that objects of
//! other compilers ask for, so any number of such objects can meet in one program.
//!
//! Invariant: no tool runs here, and the same registrations give the same bytes.

mod object_file;
mod seal;
mod stencil;
mod unit;

use offlink_formats::entries::Table;
use offlink_formats::{Chunks, Hook, ManagedVariable, OffloadKind, Target};

pub use object_file::ObjectFile;
pub use seal::seal;
pub use stencil::Host;

/// Everything that a registration object says.
#[derive(Debug)]
pub struct Registration<'data> {
    /// The processor that the program runs on.
    pub host: &'static Host,
    /// What each runtime is given.
    pub payloads: Vec<Payload<'data>>,
    /// The sections that the program's objects list their kernels in, for each runtime.
    pub tables: Vec<(OffloadKind, Table)>,
    /// The symbols in those sections.
    pub entry_symbols: Vec<&'data [u8]>,
    /// The managed variables of objects from LLVM 19.
    pub managed: Vec<ManagedVariable<'data>>,
    /// The symbols that objects which register themselves leave to the device link.
    pub hooks: Vec<Hook<'data>>,
    /// Whether the host link is a relocatable one.
    pub relocatable: bool,
}

/// The device code for one runtime.
#[derive(Debug)]
pub enum Payload<'data> {
    /// OpenMP takes the images one by one.
    OpenMp(Vec<(&'data Target, &'data [u8])>),
    /// CUDA and HIP take one fat binary.
    FatBinary(OffloadKind, Chunks<'data>),
}

impl Payload<'_> {
    fn size(&self) -> u64 {
        match self {
            Self::OpenMp(images) => images.iter().map(|image| image.1.len() as u64).sum(),
            Self::FatBinary(_, contents) => contents.size(),
        }
    }

    /// The runtime that it is for.
    pub fn kind(&self) -> OffloadKind {
        match self {
            Self::OpenMp(_) => OffloadKind::OpenMp,
            Self::FatBinary(kind, _) => *kind,
        }
    }
}

/// Builds the object.
pub fn build(registration: Registration) -> ObjectFile {
    unit::build(registration)
}
