//! A job's code as the splitter sees it: modules, their globals, and which uses which.

use std::ops::Index;

use offlink_bitcode::{Linkage, Node, Operand, Visibility};
use serde::{Deserialize, Serialize};

use crate::unused::Disuse;

/// The modules of a job, in link order.
#[derive(Clone, Debug, Default)]
pub struct Graph<'link> {
    /// One for each input.
    pub modules: Vec<Module<'link>>,
}

/// One file's code.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(bound(deserialize = "'de: 'static"))]
pub struct Module<'link> {
    /// The file as the user knows it.
    #[serde(skip)]
    pub origin: &'link str,
    /// Which of the job's archives it is in, from 1; 0 if it is in none.
    pub archive: usize,
    /// The name of the file that it was compiled from, without a directory.
    pub source_name: Vec<u8>,
    /// The number of enums, types and constants that it describes for a debugger, and no code needs.
    pub loose_descriptions: u64,
    /// The major version of the LLVM that wrote it.
    pub llvm_version: u32,
    /// Whether it is OpenMP's device runtime.
    pub is_runtime: bool,
    /// Whether the whole link leaves it to the device linker to take it from an archive.
    pub is_from_device_library: bool,
    /// Whether it has a summary for LTO.
    pub has_summary: bool,
    /// The words in its assembly statements.
    pub assembly_words: Vec<Vec<u8>>,
    /// Its triple and data layout.
    pub layout: (Vec<u8>, Vec<u8>),
    /// Its module flags, with their values.
    pub flags: Vec<(Vec<u8>, Operand)>,
    /// What it defines and declares.
    pub globals: Vec<Global>,
}

impl Module<'_> {
    pub(crate) fn has_debug_information(&self) -> bool {
        self.flags.iter().any(|(name, _)| name == b"Debug Info Version")
    }
}

/// What a global is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    /// A function that the host starts on a GPU.
    Kernel,
    /// Any other function.
    Function,
    /// Another name for a global.
    Alias,
    /// A variable that code may write.
    Variable,
    /// A variable that only the host writes, such as a `__constant__`.
    HostWritten,
    /// A variable that keeps its initial value.
    Constant,
}

/// One function, variable or alias of one module.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Global {
    /// Its name, which is empty for some constants.
    pub name: &'static [u8],
    /// What it is.
    pub kind: Kind,
    /// How its name is resolved.
    pub linkage: Linkage,
    /// Who sees its name.
    pub visibility: Visibility,
    /// Whether this module has its body or initial value.
    pub is_definition: bool,
    /// Whether a linker may drop it although it is visible, as with an inline function.
    pub is_omittable: bool,
    /// Whether it is a constant of its file's own that may be merged with any equal one.
    pub is_literal: bool,
    /// Whether it only holds the text of an annotation, which never reaches an object.
    pub is_annotation: bool,
    /// Whether it is the text, or the record with it, by which OpenMP's runtime knows a place in the source.
    pub is_source_location: bool,
    /// A variable's address space.
    pub address_space: u64,
    /// Its alignment in bytes, if it states one.
    pub alignment: Option<u64>,
    /// The name of its COMDAT group.
    pub comdat: Option<&'static [u8]>,
    /// What its body or initial value does.
    pub body: Node,
    /// Why it cannot be launched, if it is such a kernel. Its body then uses nothing.
    #[serde(skip)]
    pub disuse: Option<Disuse>,
}

impl Global {
    pub(crate) fn is_code(&self) -> bool {
        matches!(self.kind, Kind::Kernel | Kind::Function | Kind::Alias)
    }

    /// A list such as `llvm.used`.
    pub(crate) fn is_list(&self) -> bool {
        !self.is_code() && self.name.starts_with(b"llvm.")
    }

    /// The list of constructors or that of destructors.
    pub(crate) fn lists_structors(&self) -> bool {
        matches!(self.name, b"llvm.global_ctors" | b"llvm.global_dtors")
    }

    /// Whether it only keeps its entries alive, or tells a runtime of them. No code reads it.
    pub(crate) fn only_names_its_entries(&self) -> bool {
        self.is_list()
            || self.name == b"__clang_gpu_used_external"
            || self.name.starts_with(b".offloading.entry.")
            || self.name.starts_with(b".omp_offloading.entry.")
    }

    /// Whether it asks no more of its entries than that they exist. LLVM's own lists have what the source has marked
    /// as `used`.
    pub(crate) fn needs_only_symbols(&self) -> bool {
        self.only_names_its_entries() && !self.is_list()
    }

    /// Whether its body or value is only a copy, for the optimiser, of a definition elsewhere.
    pub(crate) fn is_on_loan(&self) -> bool {
        self.linkage == Linkage::AvailableExternally
    }

    pub(crate) fn display_name(&self) -> String {
        String::from_utf8_lossy(self.name).into_owned()
    }
}

/// An index into [`Graph::modules`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ModuleId(pub usize);

/// One global of one module.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct GlobalId {
    pub module: ModuleId,
    pub index: u32,
}

impl GlobalId {
    /// Another global of the same module.
    pub fn sibling(self, index: u32) -> Self {
        Self { index, ..self }
    }
}

/// A map that keeps the order in which the globals were added.
pub(crate) type Ordered<Value> = indexmap::IndexMap<GlobalId, Value, foldhash::fast::RandomState>;

/// The position of a piece in its job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct PieceId(pub usize);

impl Graph<'_> {
    pub(crate) fn module_ids(&self) -> impl Iterator<Item = ModuleId> + use<> {
        (0..self.modules.len()).map(ModuleId)
    }

    pub(crate) fn global_ids(&self) -> impl Iterator<Item = GlobalId> {
        self.module_ids().flat_map(|module| self.globals_of(module))
    }

    pub(crate) fn globals_of(&self, module: ModuleId) -> impl Iterator<Item = GlobalId> + use<> {
        (0..self[module].globals.len() as u32).map(move |index| GlobalId { module, index })
    }
}

impl<'link> Index<ModuleId> for Graph<'link> {
    type Output = Module<'link>;

    fn index(&self, id: ModuleId) -> &Module<'link> {
        &self.modules[id.0]
    }
}

impl Index<GlobalId> for Graph<'_> {
    type Output = Global;

    fn index(&self, id: GlobalId) -> &Global {
        &self[id.module].globals[id.index as usize]
    }
}
