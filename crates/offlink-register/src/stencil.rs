//! The hosts that offlink can register images on, and the copying of their compiled code.

use object::LittleEndian as LE;
use object::elf::{self, Machine, Rela64, RelocationType};
use object::read::elf::{Rela, SectionHeader, Sym};
use offlink_formats::elf::{Elf, is_allocated};
use offlink_formats::{OffloadKind, Result, Triple};

use crate::object_file::{Local, ObjectFile, Reference, Relocation, SymbolId};

/// The symbol by which the code finds its data.
const UNIT_SYMBOL: &[u8] = b"offlink_unit";

/// A processor that programs run on.
#[derive(Debug)]
pub struct Host {
    architecture: &'static str,
    /// Its number in ELF files.
    pub machine: Machine,
    pub(crate) pointer_relocation: RelocationType,
    /// The property that says which control-flow protections all code supports, and its value.
    pub(crate) protection: [u32; 2],
    /// The flag of a section that code does not reach by an offset, if there is one.
    pub(crate) large_flag: u64,
    /// For OpenMP, CUDA and HIP.
    stencils: [&'static [u8]; 3],
}

static HOSTS: [Host; 1] = [Host {
    architecture: "x86_64",
    machine: elf::EM_X86_64,
    pointer_relocation: elf::R_X86_64_64,
    protection: [0xc000_0002, 0b11], // IBT and shadow stack
    large_flag: 0x1000_0000,
    stencils: [
        include_bytes!("../stencils/x86_64-openmp.o"),
        include_bytes!("../stencils/x86_64-cuda.o"),
        include_bytes!("../stencils/x86_64-hip.o"),
    ],
}];

impl Host {
    /// `None` if offlink has no code for `triple`.
    pub fn of(triple: &Triple) -> Option<&'static Self> {
        let is_elf_64 =
            !["windows", "darwin", "mingw", "gnux32"].iter().any(|os| triple.as_str().contains(os));
        HOSTS.iter().find(|host| is_elf_64 && host.architecture == triple.architecture())
    }
}

/// Adds the code that registers `unit` with the runtime for `kind`.
pub(crate) fn add_code(object: &mut ObjectFile, kind: OffloadKind, unit: SymbolId) {
    copy(object, object.host.stencils[kind as usize], unit)
        .expect("the stencils are tested to be objects");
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
