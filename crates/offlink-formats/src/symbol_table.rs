//! Reads the symbols of a file in any format.

use object::LittleEndian as LE;
use object::elf::{self, SectionType};
use object::read::elf::{FileHeader, Sym};
use offlink_bitcode::Bitcode;

use crate::elf::Elf;
use crate::{Content, Result, Symbol, SymbolState, coff, ptx, spirv};

/// In a cubin's `st_other`: the function is a kernel.
const STO_CUDA_ENTRY: u8 = 0x10;
/// A common symbol of the large code model.
const SHN_X86_64_LCOMMON: u16 = 0xff02;

/// The symbols of an object, a bitcode file or PTX, or the dynamic ones of a shared library.
/// `None` if the format is another.
pub fn read_symbols(data: &[u8]) -> Result<Option<Vec<Symbol<'_>>>> {
    Ok(Some(match Content::of(data) {
        Content::Elf => {
            let file = Elf::parse(data)?;
            if let Some(module) = spirv::inside(&file) {
                return spirv::symbols(module).map(Some);
            }
            let shared = file.header.e_type(LE) == elf::ET_DYN;
            elf_symbols(&file, if shared { elf::SHT_DYNSYM } else { elf::SHT_SYMTAB })?
        }
        Content::Bitcode => Bitcode::parse(data)?.symbols()?.iter().map(from_bitcode).collect(),
        Content::Ptx => ptx::symbols(data),
        Content::Coff => coff::symbols(data)?,
        Content::Spirv => spirv::symbols(data)?,
        Content::Empty => Vec::new(),
        _ => return Ok(None),
    }))
}

fn from_bitcode<'data>(symbol: &offlink_bitcode::Symbol<'data>) -> Symbol<'data> {
    let state = if symbol.undefined {
        SymbolState::Undefined
    } else if symbol.common {
        SymbolState::Common
    } else {
        SymbolState::Defined
    };
    let &offlink_bitcode::Symbol { name, hidden, omittable, function, .. } = symbol;
    let weak = symbol.weak || symbol.grouped && !symbol.undefined;
    Symbol { name, state, weak, hidden, omittable, function, kernel: false }
}

fn elf_symbols<'data>(file: &Elf<'data>, table_type: SectionType) -> Result<Vec<Symbol<'data>>> {
    let table = file.symbols(table_type)?;
    let is_cubin = file.machine() == elf::EM_CUDA;
    let versions = match table_type {
        elf::SHT_DYNSYM => {
            file.sections.gnu_versym(LE, file.data)?.map_or_default(|(versions, _)| versions)
        }
        _ => &[],
    };
    let mut symbols = Vec::with_capacity(table.len());
    for (index, symbol) in table.iter().enumerate().skip(1) {
        // An old version of a library's symbol answers only references that name that version.
        let superseded = versions.get(index).is_some_and(|version| version.0.get(LE).is_hidden());
        let section = symbol.st_shndx(LE);
        let state = if section == elf::SHN_UNDEF {
            SymbolState::Undefined
        } else if superseded {
            continue;
        } else if symbol.is_local() {
            if !is_cubin || symbol.st_type() == elf::STT_SECTION {
                continue;
            }
            SymbolState::Local
        } else if section == elf::SHN_COMMON || section.0 == SHN_X86_64_LCOMMON {
            SymbolState::Common
        } else {
            SymbolState::Defined
        };
        symbols.push(Symbol {
            name: table.symbol_name(LE, symbol)?,
            state,
            weak: symbol.is_weak() || symbol.st_bind() == elf::STB_GNU_UNIQUE,
            hidden: matches!(symbol.st_visibility(), elf::STV_HIDDEN | elf::STV_INTERNAL),
            omittable: false,
            function: matches!(symbol.st_type(), elf::STT_FUNC | elf::STT_GNU_IFUNC),
            kernel: is_cubin && symbol.st_other().0 & STO_CUDA_ENTRY != 0,
        });
    }
    Ok(symbols)
}
