//! One piece of device code, before or after it is linked.

use std::sync::OnceLock;

use bstr::ByteSlice;
use foldhash::HashMap;
use offlink_bitcode::Bitcode;

use crate::{Content, Family, OffloadKind, Result, Symbol, SymbolState, Target, ptx, read_symbols};

/// Device code for one target.
#[derive(Clone, Debug)]
pub struct Image<'data> {
    /// The runtime that it is for. Libraries that serve any runtime have none.
    pub kind: Option<OffloadKind>,
    /// What it was compiled for.
    pub target: Target,
    /// The code itself.
    pub bytes: &'data [u8],
    /// Target features that the container records, such as `+ptx84`.
    pub features: &'data [u8],
    symbols: OnceLock<Result<Option<Vec<Symbol<'data>>>>>,
}

impl<'data> Image<'data> {
    /// An image with no recorded features.
    pub fn new(kind: Option<OffloadKind>, target: Target, bytes: &'data [u8]) -> Self {
        Self { kind, target, bytes, features: b"", symbols: OnceLock::new() }
    }

    /// What the bytes are.
    pub fn content(&self) -> Content {
        Content::of(self.bytes)
    }

    /// Its symbols, read on first use. Empty for a format that offlink does not read.
    pub fn symbols(&self) -> Result<&[Symbol<'data>]> {
        Ok(self.readable_symbols()?.unwrap_or_default())
    }

    fn readable_symbols(&self) -> Result<Option<&[Symbol<'data>]>> {
        match self.symbols.get_or_init(|| read_symbols(self.bytes)) {
            Ok(symbols) => Ok(symbols.as_deref()),
            Err(error) => Err(error.clone()),
        }
    }

    /// The major version of the LLVM that wrote it, if it is bitcode.
    pub fn llvm_version(&self) -> Option<u32> {
        Bitcode::parse(self.bytes).ok()?.llvm_version()
    }

    /// The PTX version that NVPTX bitcode was compiled for: 84 for `+ptx84`.
    pub fn ptx_version(&self) -> Result<Option<u32>> {
        let newest = |features: &[u8]| {
            let numbers =
                features.split_str(",").filter_map(|feature| feature.strip_prefix(b"+ptx"));
            numbers.filter_map(|number| number.to_str().ok()?.parse::<u32>().ok()).max()
        };
        let mut version = newest(self.features);
        if version.is_none() && self.content() == Content::Bitcode {
            for module in Bitcode::parse(self.bytes)?.modules()? {
                let lists = module.attribute_values(b"target-features")?;
                version = version.max(newest(&lists.join(&b',')));
            }
        }
        Ok(version)
    }

    /// Whether it is, or compiles to, PTX that ptxas takes only with `-g`.
    pub fn is_debug_ptx(&self) -> Result<bool> {
        if self.content() != Content::Bitcode {
            return Ok(self.content() == Content::Ptx && ptx::is_debug(self.bytes));
        }
        for module in Bitcode::parse(self.bytes)?.modules()? {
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
    /// The image is in a format that offlink does not read, such as SPIR-V.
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
