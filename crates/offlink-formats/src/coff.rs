//! Windows objects and programs.

use bstr::ByteSlice;
use foldhash::HashMap;
use object::{File, Object, ObjectSection, ObjectSymbol, RelocationTarget, Section};

use crate::entries::{self, Entry, SectionName, Table};
use crate::{Error, Result, Symbol, SymbolState};

/// Whether `data` starts as an object does, with few sections or with many.
pub(crate) fn is_object(data: &[u8]) -> bool {
    // Other processors count too: their device code has to be seen to be refused.
    matches!(object::FileKind::parse(data), Ok(object::FileKind::Coff | object::FileKind::CoffBig))
}

/// The name of the section that a linker joins this one into: `NAME$SUFFIX` goes into `NAME`.
pub(crate) fn section_name<'data>(section: &Section<'data, '_>) -> Result<&'data [u8]> {
    Ok(section.name_bytes()?.split_str("$").next().unwrap_or_default())
}

pub(crate) fn symbols(data: &[u8]) -> Result<Vec<Symbol<'_>>> {
    let mut symbols = Vec::new();
    for symbol in File::parse(data)?.symbols().filter(|symbol| symbol.is_global()) {
        let state = match () {
            () if symbol.is_common() => SymbolState::Common,
            () if symbol.section_index().is_some() => SymbolState::Defined,
            () => SymbolState::Undefined,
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
pub(crate) fn tables<'data>(file: &File<'data>) -> Result<Vec<(Table, Vec<Entry<'data>>)>> {
    let mut tables = Vec::new();
    for section in file.sections().filter(|section| section.size() > 0) {
        let Some(name) = SectionName::in_coff(section_name(&section)?) else { continue };
        let targets: HashMap<_, _> =
            section.relocations().map(|(at, relocation)| (at, relocation.target())).collect();
        let follow = |at: u64, stored: u64| {
            let (home, offset) = match targets.get(&at) {
                Some(&RelocationTarget::Symbol(index)) => {
                    let symbol = file.symbol_by_index(index).ok()?;
                    (
                        file.section_by_index(symbol.section_index()?).ok()?,
                        symbol.address().checked_add(stored)?,
                    )
                }
                _ => (
                    file.sections()
                        .find(|home| stored.wrapping_sub(home.address()) < home.size())?,
                    stored,
                ),
            };
            home.data().ok()?.get(offset.checked_sub(home.address())? as usize..)
        };
        let follow = |at, stored| {
            follow(at, stored)
                .ok_or_else(|| Error("the name of a kernel lies outside the file".into()))
        };
        tables.push(entries::parse(section.data()?, name, targets.contains_key(&8), follow)?);
    }
    Ok(tables)
}
