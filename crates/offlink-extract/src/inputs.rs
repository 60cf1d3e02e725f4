//! The inputs of a link, after libraries, scripts and archives have been looked into.

use std::ops::Range;
use std::path::{Path, PathBuf};

use foldhash::HashMap;
use offlink_args::Assignment;
use offlink_formats::define_id;
use offlink_formats::elf::Elf;
use typed_index_collections::TiVec;

use crate::inode::Inode;
use crate::unit::{ByUnit, Unit, UnitId};

/// For each offload runtime, a function that it has, and its name after `-l`.
pub const RUNTIMES: [(&str, &str); 4] = [
    ("__tgt_register_lib", "omptarget"),
    ("__cudaRegisterFatBinary", "cudart"),
    ("__hipRegisterFatBinary", "amdhip64"),
    ("__sycl_register_lib", "sycl"),
];

/// The only symbol of an object that holds GCC's LTO code alone.
pub const GCC_LTO_MARK: &[u8] = b"__gnu_lto_slim";

/// Whether the library at `path` is one of [`RUNTIMES`].
pub(crate) fn is_runtime(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    RUNTIMES.iter().any(|(_, runtime)| name.contains(runtime))
}

define_id! {
    /// The place of a library in [`Inputs::libraries`].
    pub struct LibraryId;

    /// The place of a pool in [`Inputs::pools`].
    pub(crate) struct PoolId;
}

/// An archive or a shared library.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Library {
    /// Where it is.
    pub path: PathBuf,
    /// Its contents.
    pub bytes: &'static [u8],
    /// Whether it is a shared library.
    pub shared: bool,
    /// Whether it was found by `-l`. A program then records its file name and not its path.
    pub searched: bool,
    /// The members of an archive.
    pub members: Range<UnitId>,
}

/// One thing that the linker does, in its order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Event {
    Object(UnitId),
    Pool(PoolId),
    Shared { library: LibraryId, as_needed: bool },
    StartGroup,
    EndGroup,
    Assignment(Assignment),
}

/// Everything that a linker line refers to. A file that is named twice is here once.
#[derive(Debug, Default)]
pub struct Inputs {
    /// The objects and members, in the order in which they are first named.
    pub units: ByUnit<Unit>,
    /// The archives and shared libraries, likewise.
    pub libraries: TiVec<LibraryId, Library>,
    /// The directories that `-l` searches, without the linker's own.
    pub search_directories: Vec<PathBuf>,
    /// The inputs that were not found, as they were named.
    pub missing: Vec<String>,
    /// Whether the linker may read files that are not here, as a script can make it.
    pub may_be_incomplete: bool,
    /// The object that registers the whole table of kernels, if the device link has been done before.
    pub registration: Option<UnitId>,
    /// Whether a script may define symbols with `PROVIDE`, whose expressions are not read.
    pub(crate) has_provided_symbols: bool,
    pub(crate) events: Vec<Event>,
    /// What is taken on demand: each archive's members, and each run inside `--start-lib`.
    pub(crate) pools: TiVec<PoolId, Vec<UnitId>>,
    /// What lld adds to the end of the link when it takes a unit.
    pub(crate) dependencies: HashMap<UnitId, Vec<Event>>,
    /// The symbols of `-u` and `EXTERN`.
    pub(crate) undefined: Vec<Vec<u8>>,
    pub(crate) entry: Option<Vec<u8>>,
    /// Each object, archive and shared library that has been read.
    pub(crate) known: HashMap<Inode, Known>,
}

/// What the inputs show of device code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Evidence {
    /// All files that the linker will read are known, and none has any.
    None,
    /// No known file has any, but the linker may read others.
    Unsure,
    /// A file has some, or is an offload runtime.
    Found,
}

/// What a file has turned out to be.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Known {
    Object(UnitId),
    Archive { library: LibraryId, pool: PoolId },
    Shared(LibraryId),
}

impl Library {
    /// The name by which programs refer to a shared library, if it records one.
    pub fn soname(&self) -> Option<&'static [u8]> {
        if !self.shared {
            return None;
        }
        Elf::parse(self.bytes).ok()?.soname()
    }
}

impl Inputs {
    /// The units that the linker takes whatever they define, in order.
    pub fn required(&self) -> impl Iterator<Item = UnitId> {
        let named = self.events.iter().filter_map(|event| match event {
            Event::Object(unit) => Some(*unit),
            _ => None,
        });
        named.collect::<indexmap::IndexSet<_>>().into_iter()
    }

    /// What they show of device code.
    pub fn evidence(&self) -> Evidence {
        let has_runtime = self.libraries.iter().any(|library| is_runtime(&library.path));
        if has_runtime || self.units.iter().any(|unit| unit.matters() || unit.is_bundled) {
            Evidence::Found
        } else if self.may_be_incomplete {
            Evidence::Unsure
        } else {
            Evidence::None
        }
    }

    /// Whether only the linker's trace can settle which device code is in the link.
    pub fn needs_trace(&self) -> bool {
        self.has_optional_device_code()
            || self.may_be_incomplete && self.evidence() == Evidence::Found
    }

    /// Whether the device link depends on which members the linker takes.
    pub fn has_optional_device_code(&self) -> bool {
        self.units.iter().any(|unit| !unit.required && unit.matters())
    }
}
