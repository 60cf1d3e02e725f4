//! The hosts that offlink can register images on, and the copying of their compiled code.

use object::LittleEndian as LE;
use object::elf::{self, Machine, Rela64, RelocationType};
use object::read::elf::{Rela, SectionHeader, Sym};
use offlink_formats::elf::{Elf, is_allocated};
use offlink_formats::{OffloadKind, Result, Triple};

use crate::object_file::{Local, ObjectFile, Reference, Relocation, SymbolId};

/// The symbol by which the code finds its data.
pub(crate) const UNIT_SYMBOL: &[u8] = b"offlink_unit";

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
    protection: Some([0xc000_0002, 0b11]), // IBT and shadow stack
    large_flag: 0x1000_0000,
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
        protection: Some([0xc000_0000, 0b111]), // BTI, PAC and GCS
        large_flag: 0,
        stencils: stencils!("aarch64-linux-gnu"),
        ..X86_64
    },
    Host {
        triple: "powerpc64le-linux-gnu",
        emulation: "elf64lppc",
        machine: elf::EM_PPC64,
        file_flags: 2, // the version of the ABI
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
        let fits = |host: &&Self| {
            host.is_coff == triple.is_windows()
                && Triple::new(host.triple).architecture() == triple.architecture()
        };
        HOSTS.iter().find(fits).filter(|_| !is_other)
    }
}

/// Adds the code that registers `unit` with the runtime for `kind`.
pub(crate) fn add_code(object: &mut ObjectFile, kind: OffloadKind, unit: SymbolId) -> Result<()> {
    let copy = if object.host.is_coff { crate::coff::copy } else { copy };
    copy(object, object.host.stencils[kind as usize], unit)
}

fn copy(object: &mut ObjectFile, stencil: &'static [u8], unit: SymbolId) -> Result<()> {
    let file = Elf::parse(stencil)?;
    let mut sections = vec![None; file.sections.len()];
    // One note serves the whole object.
    for (index, section) in
        file.sections.enumerate().filter(|(_, s)| is_allocated(s) && s.sh_type(LE) != elf::SHT_NOTE)
    {
        let name = String::from_utf8_lossy(file.name(section)?);
        let id = object.add_section(
            &name,
            section.sh_type(LE),
            section.sh_flags(LE).0,
            section.sh_addralign(LE),
        );
        let mut contents = file.contents(section)?.to_vec();
        contents.resize(section.sh_size(LE) as usize, 0);
        object.sections[id].contents.push(contents);
        sections[index.0] = Some(id);
    }

    let table = file.symbols(elf::SHT_SYMTAB)?;
    let mut symbols = Vec::new();
    for (index, symbol) in table.enumerate() {
        let name = table.symbol_name(LE, symbol)?;
        symbols.push(
            match table.symbol_section(LE, symbol, index)?.and_then(|home| sections[home.0]) {
                Some(section) => Some(object.add_local(Local {
                    name: String::from_utf8_lossy(name).into(),
                    info: symbol.st_info(),
                    other: symbol.st_other(),
                    section,
                    value: symbol.st_value(LE),
                    size: symbol.st_size(LE),
                })),
                None if name == UNIT_SYMBOL => Some(unit),
                None => (!symbol.is_local()).then(|| object.external(name, Reference::Ordinary)),
            },
        );
    }

    for header in file.sections.iter().filter(|header| header.sh_type(LE) == elf::SHT_RELA) {
        let Some(section) = sections[header.info_link(LE).0] else { continue };
        for rela in header.data_as_array::<Rela64<LE>, _>(LE, stencil)? {
            let symbol = symbols[rela.r_sym(LE, false) as usize]
                .expect("code refers only to what is copied");
            let (offset, kind, addend) =
                (rela.r_offset(LE), rela.r_type(LE, false), rela.r_addend(LE));
            object.sections[section].relocations.push(Relocation { offset, kind, symbol, addend });
        }
    }
    Ok(())
}
