//! One piece of device code, before or after it is linked.

use std::sync::OnceLock;

use bstr::ByteSlice;
use foldhash::{HashMap, HashMapExt};
use offlink_bitcode::{Bitcode, GROUP_MEMORY};

use crate::elf::Elf;
use crate::{
    Arch, CompileSettings, Content, CudaRelease, Family, Keep, OffloadKind, Result, Sm, Symbol,
    SymbolState, Target, ptx, read_symbols,
};

/// PTX names its compiler in a comment within this many bytes.
const PTX_COMMENT_SIZE: usize = 512;

/// Device code for one target.
#[derive(Clone, Debug)]
pub struct Image<'data> {
    /// The runtime that it is for. Libraries that serve any runtime have none.
    pub kind: Option<OffloadKind>,
    /// What it was compiled for.
    pub target: Target,
    /// Target features that the container records, such as `+ptx84`.
    pub features: &'data [u8],
    /// The options that a fat binary records for assembling it, such as `-maxrregcount=32`.
    pub ptxas_options: &'data [u8],
    /// Those that it records for NVIDIA's IR, such as `-ftz=1`.
    pub nvvm_options: &'data [u8],
    /// Whether a fat binary marks it as having debug information.
    pub is_marked_for_debugger: bool,
    /// Whether it is from nvcc or clang's old driver, and so in no offload binary.
    pub is_foreign: bool,
    /// Which of a section's CUDA fat binaries it is in, if any. The images of one are alternatives.
    pub fat_binary: Option<usize>,
    /// All of that fat binary, or nothing.
    pub whole_fat_binary: &'data [u8],
    /// The bytes in the container.
    pub stored: &'data [u8],
    /// What the container says that they are, if that can be trusted.
    declared: Option<Content>,
    packing: Option<Packing<'data>>,
    unpacked: OnceLock<Result<&'data [u8]>>,
    symbols: OnceLock<Result<Option<Vec<Symbol<'data>>>>>,
    settings: OnceLock<Result<CompileSettings>>,
}

/// How an image is compressed. A vendor's library has many, of which a link uses few.
#[derive(Clone, Copy)]
pub(crate) struct Packing<'data> {
    pub decompress: fn(&[u8], u64) -> Result<Vec<u8>>,
    pub size: u64,
    pub keep: Keep<'data>,
}

impl std::fmt::Debug for Packing<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{} bytes, compressed", self.size)
    }
}

impl<'data> Image<'data> {
    /// An image with no recorded features.
    pub fn new(kind: Option<OffloadKind>, target: Target, bytes: &'data [u8]) -> Self {
        Self {
            kind,
            target,
            features: b"",
            ptxas_options: b"",
            nvvm_options: b"",
            is_marked_for_debugger: false,
            is_foreign: false,
            fat_binary: None,
            whole_fat_binary: b"",
            stored: bytes,
            declared: None,
            packing: None,
            unpacked: OnceLock::new(),
            symbols: OnceLock::new(),
            settings: OnceLock::new(),
        }
    }

    pub(crate) fn stored_as(self, content: Content, packing: Option<Packing<'data>>) -> Self {
        Self { declared: Some(content), packing, ..self }
    }

    /// What the code is.
    pub fn content(&self) -> Content {
        self.declared.unwrap_or_else(|| Content::of(self.stored))
    }

    /// The size of the code, which this does not decompress.
    pub fn size(&self) -> u64 {
        self.packing.map_or(self.stored.len() as u64, |packing| packing.size)
    }

    /// The code itself, decompressed on first use.
    pub fn checked_bytes(&self) -> Result<&'data [u8]> {
        let bytes = match self.packing {
            Some(Packing { decompress, size, keep }) => {
                self.unpacked.get_or_init(|| decompress(self.stored, size).map(keep)).clone()?
            }
            None => self.stored,
        };
        // A fat binary pads its text.
        let is_padded = self.declared == Some(Content::Ptx);
        Ok(if is_padded { bytes.split_str("\0").next().unwrap_or(bytes) } else { bytes })
    }

    /// The same, but empty if it cannot be decompressed, which [`Self::symbols`] reports.
    pub fn bytes(&self) -> &'data [u8] {
        self.checked_bytes().unwrap_or_default()
    }

    /// Whether it may be linked into an image for `job`. PTX and LTO IR also serve all later GPUs.
    pub fn fits(&self, job: &Target) -> bool {
        match (&self.target.arch, &job.arch) {
            (Arch::Nvptx(own), Arch::Nvptx(job))
                if own.suffix.is_none()
                    && matches!(self.content(), Content::Ptx | Content::NvidiaIr) =>
            {
                own.number <= job.number
            }
            // The nvlink of CUDA 12.4 does not tell sm_90a from sm_90, and builds rely on it.
            (
                Arch::Nvptx(Sm { number: 90, suffix: Some('a') }),
                Arch::Nvptx(Sm { number: 90, suffix: None }),
            ) => {
                let last = CudaRelease { major: 12, minor: 4 };
                self.fat_binary.is_some()
                    && self.content() == Content::Elf
                    && self.cuda_release().is_some_and(|release| release <= last)
            }
            _ => self.target.fits(job) && !self.is_refused_by_own_nvlink(job),
        }
    }

    /// Whether its target fits `job`, or would once `job` set more features.
    pub fn could_fit(&self, job: &Target) -> bool {
        self.target.could_fit(job) && !self.is_refused_by_own_nvlink(job)
    }

    /// Before CUDA 13, nvlink joins no cubin for sm_87 with one for another GPU.
    fn is_refused_by_own_nvlink(&self, job: &Target) -> bool {
        let (Arch::Nvptx(own), Arch::Nvptx(job)) = (&self.target.arch, &job.arch) else {
            return false;
        };
        (own.number == 87) != (job.number == 87)
            && self.content() == Content::Elf
            && self.cuda_release().is_some_and(|release| release.major < 13)
    }

    /// Its symbols, read on first use. Empty for a format that offlink does not read.
    pub fn symbols(&self) -> Result<&[Symbol<'data>]> {
        Ok(self.readable_symbols()?.unwrap_or_default())
    }

    /// Gives NVIDIA's IR the symbols that nvlink has shown it to have.
    pub fn give_symbols(&self, symbols: Vec<Symbol<'data>>) {
        self.symbols.set(Ok(Some(symbols))).ok();
    }

    /// Whether NVIDIA's IR has got them.
    pub fn has_given_symbols(&self) -> bool {
        self.symbols.get().is_some()
    }

    fn readable_symbols(&self) -> Result<Option<&[Symbol<'data>]>> {
        if matches!(self.declared, Some(Content::NvidiaIr | Content::Other))
            && !self.has_given_symbols()
        {
            return Ok(None);
        }
        match self.symbols.get_or_init(|| read_symbols(self.checked_bytes()?)) {
            Ok(symbols) => Ok(symbols.as_deref()),
            Err(error) => Err(error.clone()),
        }
    }

    /// The major version of the LLVM that wrote it, if it is bitcode.
    pub fn llvm_version(&self) -> Option<u32> {
        Bitcode::parse(self.stored).ok()?.llvm_version()
    }

    /// The variables that it defines in the memory of a work-group, if it is bitcode.
    pub fn names_in_group_memory(&self) -> Vec<&'data [u8]> {
        let modules =
            Bitcode::parse(self.stored).and_then(|file| file.modules()).unwrap_or_default();
        let globals = modules.iter().flat_map(|module| &module.globals);
        let defined = globals
            .filter(|global| global.is_definition() && global.address_space() == GROUP_MEMORY);
        defined.map(|global| global.name).collect()
    }

    /// The compiler or linker that wrote it, such as `LLVM 22`, if that shows without decompressing it.
    pub fn producer(&self) -> Option<String> {
        if self.packing.is_some() {
            return None;
        }
        let bytes = self.stored;
        match self.content() {
            Content::Bitcode => Some(format!("LLVM {}", self.llvm_version()?)),
            Content::Ptx => producer_named_in(&bytes[..bytes.len().min(PTX_COMMENT_SIZE)]),
            _ => {
                let file = Elf::parse(bytes).ok()?;
                let named_in = |section| producer_named_in(file.contents_by_name(section)?);
                named_in(".comment").or_else(|| named_in(".note.nv.tkinfo"))
            }
        }
    }

    /// Its target settings, read on first use. Only bitcode has any.
    pub fn compile_settings(&self) -> Result<&CompileSettings> {
        let read = || {
            if self.content() != Content::Bitcode {
                return Ok(CompileSettings::default());
            }
            CompileSettings::read(self.checked_bytes()?, self.features)
        };
        self.settings.get_or_init(read).as_ref().map_err(Clone::clone)
    }

    /// Whether it is, or compiles to, PTX that ptxas takes only with `-g`.
    pub fn is_debug_ptx(&self) -> Result<bool> {
        if self.content() != Content::Bitcode {
            return Ok(self.content() == Content::Ptx && ptx::is_debug(self.bytes()));
        }
        for module in Bitcode::parse(self.bytes())?.modules()? {
            if module.has_debug_sections()? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// What a runtime can look up in this image, once it is linked.
    pub fn exports(&self) -> Result<Exports<'data>> {
        let Some(symbols) = self.readable_symbols()? else { return Ok(Exports(None)) };
        let is_code = self.content() != Content::Bitcode;
        let defined = || symbols.iter().filter(|symbol| symbol.state != SymbolState::Undefined);
        let family = self.target.triple.family();
        let marks_kernels = is_code && matches!(family, Family::Amdgpu | Family::Nvptx);
        let mut names = HashMap::with_capacity(symbols.len());
        for symbol in defined() {
            let is_plain_function = marks_kernels && symbol.function && !symbol.kernel;
            let presence = if is_plain_function { Presence::NotAKernel } else { Presence::Present };
            names.insert(symbol.name, presence);
        }
        // An AMDGPU kernel is a function with a descriptor beside it.
        for kernel in defined().filter_map(|symbol| symbol.name.strip_suffix(b".kd")) {
            names.insert(kernel, Presence::Present);
        }
        Ok(Exports(Some(names)))
    }
}

/// The tool and the version that `text` names, such as `CUDA 12.4`.
fn producer_named_in(text: &[u8]) -> Option<String> {
    /// What precedes a version, the product's name, and how many numbers of the version are shown.
    const MARKS: [(&str, &str, usize); 3] =
        [("release ", "CUDA", 2), ("clang version ", "LLVM", 1), ("LLD ", "LLVM", 1)];
    for (mark, product, numbers) in MARKS {
        let Some((_, rest)) = text.split_once_str(mark) else { continue };
        let version = &rest[..rest.find_not_byteset("0123456789.").unwrap_or(rest.len())];
        if !version.is_empty() {
            let shown = bstr::join(".", version.split_str(".").take(numbers));
            return Some(format!("{product} {}", shown.as_bstr()));
        }
    }
    None
}

/// Whether a runtime would find a registered name in an image.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Presence {
    /// It would.
    Present,
    /// The name is there, but as a function that cannot be launched.
    NotAKernel,
    /// It would not.
    Absent,
    /// The image is in a format that offlink does not read.
    Unknown,
}

/// The names in a linked image.
pub struct Exports<'data>(Option<HashMap<&'data [u8], Presence>>);

impl Exports<'_> {
    /// Looks up a registered kernel or variable.
    pub fn presence(&self, name: &[u8]) -> Presence {
        match &self.0 {
            Some(names) => names.get(name).copied().unwrap_or(Presence::Absent),
            None => Presence::Unknown,
        }
    }

    /// False if the runtime is sure not to find `name`.
    pub fn may_hold(&self, name: &[u8]) -> bool {
        matches!(self.presence(name), Presence::Present | Presence::Unknown)
    }
}
