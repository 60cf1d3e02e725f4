//! One piece of device code, before or after it is linked.

use std::sync::OnceLock;

use bstr::ByteSlice;
use foldhash::HashMap;
use offlink_bitcode::Bitcode;

use crate::CompileSettings;
use crate::elf::Elf;
use crate::{
    Arch, Content, Family, Keep, OffloadKind, Result, Symbol, SymbolState, Target, ptx,
    read_symbols,
};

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
    /// Whether it is from nvcc or clang's old driver, and so in no offload binary.
    pub is_foreign: bool,
    /// Which of a section's fat binaries it is in, from 1. Those of one are alternatives.
    pub module: usize,
    /// The bytes in the container.
    pub stored: &'data [u8],
    /// What the container says that they are, if that can be trusted.
    declared: Option<Content>,
    packing: Option<Packing<'data>>,
    unpacked: OnceLock<Result<&'data [u8]>>,
    symbols: OnceLock<Result<Option<Vec<Symbol<'data>>>>>,
    pub(crate) settings: OnceLock<Result<CompileSettings>>,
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
        let (declared, packing, unpacked, symbols, settings) = Default::default();
        Self {
            kind,
            target,
            features: b"",
            ptxas_options: b"",
            is_foreign: false,
            module: 0,
            stored: bytes,
            declared,
            packing,
            unpacked,
            symbols,
            settings,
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
            _ => self.target.fits(job),
        }
    }

    /// Its symbols, read on first use. Empty for a format that offlink does not read.
    pub fn symbols(&self) -> Result<&[Symbol<'data>]> {
        Ok(self.readable_symbols()?.unwrap_or_default())
    }

    fn readable_symbols(&self) -> Result<Option<&[Symbol<'data>]>> {
        if matches!(self.declared, Some(Content::NvidiaIr | Content::Other)) {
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

    /// The compiler or linker that wrote it, such as `LLVM 22`, if that shows without decompressing it.
    pub fn producer(&self) -> Option<String> {
        let bytes = self.packing.is_none().then_some(self.stored)?;
        // Each is followed by a version.
        let marks = [("release ", "CUDA"), ("clang version ", "LLVM"), ("LLD ", "LLVM")];
        let named_in = |text: &[u8]| {
            marks.iter().find_map(|(mark, name)| {
                let version = text
                    .split_once_str(mark)?
                    .1
                    .split(|c| !c.is_ascii_digit() && *c != b'.')
                    .next()?;
                let parts = version.split_str(".").take(if *name == "CUDA" { 2 } else { 1 });
                (!version.is_empty())
                    .then(|| format!("{name} {}", bstr::join(".", parts).as_bstr()))
            })
        };
        match self.content() {
            Content::Bitcode => Some(format!("LLVM {}", self.llvm_version()?)),
            Content::Ptx => named_in(&bytes[..bytes.len().min(512)]),
            _ => {
                let file = Elf::parse(bytes).ok()?;
                [".comment", ".note.nv.tkinfo"].iter().find_map(|name| {
                    named_in(
                        file.contents(
                            file.sections.section_by_name(object::LittleEndian, name.as_bytes())?.1,
                        )
                        .ok()?,
                    )
                })
            }
        }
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
        let mut names: HashMap<_, _> = defined()
            .map(|symbol| match marks_kernels && symbol.function && !symbol.kernel {
                true => (symbol.name, Presence::NotAKernel),
                false => (symbol.name, Presence::Present),
            })
            .collect();
        // An AMDGPU kernel is a function with a descriptor beside it.
        for kernel in defined().filter_map(|symbol| symbol.name.strip_suffix(b".kd")) {
            names.insert(kernel, Presence::Present);
        }
        Ok(Exports(Some(names)))
    }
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
