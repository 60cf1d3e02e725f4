//! The hosts that offlink can register images on, each with its compiled code.

use object::elf::{self, Machine, RelocationType};
use offlink_formats::{OffloadKind, Triple, read_symbols};

const SHF_X86_64_LARGE: u64 = 0x1000_0000;
const EF_PPC64_ABI_V2: u32 = 2;

const GNU_PROPERTY_X86_FEATURE_1_AND: u32 = 0xc000_0002;
const X86_IBT: u32 = 1 << 0;
const X86_SHADOW_STACK: u32 = 1 << 1;

const GNU_PROPERTY_AARCH64_FEATURE_1_AND: u32 = 0xc000_0000;
const AARCH64_BTI: u32 = 1 << 0;
const AARCH64_PAC: u32 = 1 << 1;
const AARCH64_GCS: u32 = 1 << 2;

/// A processor and a system that programs run on.
#[derive(Debug)]
pub struct Host {
    /// A triple for it, as GNU's cross tools spell it.
    pub triple: &'static str,
    /// What GNU linkers call it after `-m`.
    pub emulation: &'static str,
    /// Its number in ELF files.
    pub machine: Machine,
    /// Whether its objects are COFF.
    pub is_coff: bool,
    pub(crate) file_flags: u32,
    pub(crate) pointer_relocation: RelocationType,
    /// The property that says which control-flow protections all code supports, and its value.
    pub(crate) protection: Option<[u32; 2]>,
    /// The flag of a section that code does not reach by an offset, if there is one.
    pub(crate) large_flag: u64,
    /// For each [`OffloadKind`].
    stencils: [&'static [u8]; 4],
}

macro_rules! stencils {
    ($triple:literal) => {
        stencils!($triple, "openmp", "cuda", "hip", "sycl")
    };
    ($triple:literal, $($kind:literal),*) => {
        [$(include_bytes!(concat!("../stencils/", $triple, "-", $kind, ".o"))),*]
    };
}

const X86_64: Host = Host {
    triple: "x86_64-linux-gnu",
    emulation: "elf_x86_64",
    machine: elf::EM_X86_64,
    is_coff: false,
    file_flags: 0,
    pointer_relocation: elf::R_X86_64_64,
    protection: Some([GNU_PROPERTY_X86_FEATURE_1_AND, X86_IBT | X86_SHADOW_STACK]),
    large_flag: SHF_X86_64_LARGE,
    stencils: stencils!("x86_64-linux-gnu"),
};

/// All hosts that offlink has code for.
pub static HOSTS: [Host; 4] = [
    X86_64,
    Host {
        triple: "aarch64-linux-gnu",
        emulation: "aarch64linux",
        machine: elf::EM_AARCH64,
        pointer_relocation: elf::R_AARCH64_ABS64,
        protection: Some([
            GNU_PROPERTY_AARCH64_FEATURE_1_AND,
            AARCH64_BTI | AARCH64_PAC | AARCH64_GCS,
        ]),
        large_flag: 0,
        stencils: stencils!("aarch64-linux-gnu"),
        ..X86_64
    },
    Host {
        triple: "powerpc64le-linux-gnu",
        emulation: "elf64lppc",
        machine: elf::EM_PPC64,
        file_flags: EF_PPC64_ABI_V2,
        pointer_relocation: elf::R_PPC64_ADDR64,
        protection: None,
        large_flag: 0,
        stencils: stencils!("powerpc64le-linux-gnu"),
        ..X86_64
    },
    Host {
        triple: "x86_64-pc-windows-msvc",
        emulation: "i386pep",
        is_coff: true,
        pointer_relocation: RelocationType(object::pe::IMAGE_REL_AMD64_ADDR64.0 as u32),
        protection: None,
        stencils: stencils!("x86_64-pc-windows-msvc"),
        ..X86_64
    },
];

impl Host {
    /// `None` if offlink has no code for `triple`.
    pub fn of(triple: &Triple) -> Option<&'static Self> {
        let is_other =
            ["darwin", "macos", "gnux32", "ilp32"].iter().any(|os| triple.as_str().contains(os));
        if is_other {
            return None;
        }
        let fits = |host: &&Self| {
            host.is_coff == triple.is_windows()
                && Triple::new(host.triple).architecture() == triple.architecture()
        };
        HOSTS.iter().find(fits)
    }

    /// The symbols that its registration code takes from the rest of a program, for any runtime.
    pub fn imports(&self) -> Vec<&'static [u8]> {
        let symbols = |stencil| read_symbols(stencil).ok().flatten().expect("it is an object");
        let symbols = self.stencils.into_iter().flat_map(symbols);
        symbols.filter(|symbol| !symbol.provides()).map(|symbol| symbol.name).collect()
    }

    /// The object file with the code that registers images with the runtime for `kind`.
    pub(crate) fn stencil(&self, kind: OffloadKind) -> &'static [u8] {
        self.stencils[kind as usize]
    }
}
