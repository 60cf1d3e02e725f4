//! Windows objects and programs.

use bstr::ByteSlice;
use foldhash::HashMap;
use object::{File, Object, ObjectSection, ObjectSymbol, RelocationTarget, Section};

use crate::entries::{self, OffloadEntry, SectionName, Table};
use crate::{Error, Result, Symbol, SymbolState};

/// The name of the section that a linker joins this one into: `NAME$SUFFIX` goes into `NAME`.
pub(crate) fn section_name<'data>(section: &Section<'data, '_>) -> Result<&'data [u8]> {
    Ok(section.name_bytes()?.split_str("$").next().unwrap_or_default())
}

pub(crate) fn symbols(data: &[u8]) -> Result<Vec<Symbol<'_>>> {
    let mut symbols = Vec::new();
    for symbol in File::parse(data)?.symbols().filter(|symbol| symbol.is_global()) {
        let state = if symbol.is_common() {
            SymbolState::Common
        } else if symbol.section_index().is_some() {
            SymbolState::Defined
        } else {
            SymbolState::Undefined
        };
        symbols.push(Symbol {
            state,
            weak: symbol.is_weak(),
            ..Symbol::reference(symbol.name_bytes()?)
        });
    }
    Ok(symbols)
}

/// The libraries that an object's directives name.
pub(crate) fn default_libraries<'data>(file: &File<'data>) -> Vec<&'data [u8]> {
    let text = file
        .section_by_name(".drectve")
        .and_then(|section| section.data().ok())
        .unwrap_or_default();
    let name = |rest: &'data [u8]| match rest.strip_prefix(b"\"") {
        Some(quoted) => quoted.split_str("\"").next(),
        None => rest.split_str(" ").next(),
    };
    text.split_str("/DEFAULTLIB:").skip(1).filter_map(name).collect()
}

/// The tables of kernels in an object or a program.
pub(crate) fn tables<'data>(file: &File<'data>) -> Result<Vec<(Table, Vec<OffloadEntry<'data>>)>> {
    let mut tables = Vec::new();
    for section in file.sections().filter(|section| section.size() > 0) {
        let Some(name) = SectionName::in_coff(section_name(&section)?) else { continue };
        let targets: HashMap<_, _> =
            section.relocations().map(|(at, relocation)| (at, relocation.target())).collect();
        let follow =
            |at, stored| pointee(file, targets.get(&at), stored).ok_or(Error::NameOutsideFile);
        let is_relocated = |at| targets.contains_key(&at);
        tables.push(entries::parse(section.data()?, name, is_relocated, follow)?);
    }
    Ok(tables)
}

/// What a pointer whose bytes are `stored` leads to, up to the end of that section.
fn pointee<'data>(
    file: &File<'data>,
    relocation: Option<&RelocationTarget>,
    stored: u64,
) -> Option<&'data [u8]> {
    let (section, address) = if let Some(&RelocationTarget::Symbol(index)) = relocation {
        let symbol = file.symbol_by_index(index).ok()?;
        let section = file.section_by_index(symbol.section_index()?).ok()?;
        (section, symbol.address().checked_add(stored)?)
    } else {
        let holds = |section: &Section| stored.wrapping_sub(section.address()) < section.size();
        (file.sections().find(holds)?, stored)
    };
    let offset = address.checked_sub(section.address())?;
    section.data().ok()?.get(offset as usize..)
}
