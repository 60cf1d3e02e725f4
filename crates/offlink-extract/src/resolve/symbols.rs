//! The host symbols of all inputs, with each name replaced by a number.

use std::hash::BuildHasher;

use bstr::ByteSlice;
use foldhash::fast::FixedState;
use hashbrown::HashTable;
use offlink_files::keep;
use offlink_formats::{Symbol, SymbolState, define_id, read_symbols};
use rayon::prelude::*;
use typed_index_collections::TiVec;

use crate::inputs::{Inputs, LibraryId};
use crate::unit::{ByUnit, UnitId};

/// How many files are read while those before them are numbered.
const BATCH_SIZE: usize = 128;

define_id! {
    /// Which name, among those of all inputs.
    pub(crate) struct SymbolId;
}

/// One value for each name.
pub(crate) type BySymbol<T> = TiVec<SymbolId, T>;

/// What one file says about one name.
#[derive(Clone, Copy)]
pub(crate) struct Mention {
    pub id: SymbolId,
    pub state: SymbolState,
    pub weak: bool,
    pub hidden: bool,
    pub function: bool,
}

impl Mention {
    pub fn provides(&self) -> bool {
        self.state != SymbolState::Undefined
    }
}

#[derive(Default)]
pub(crate) struct Symbols {
    names: BySymbol<&'static [u8]>,
    /// Each id with part of its name's hash, so that most probes never touch a name.
    ids: HashTable<(SymbolId, u32)>,
    definitions: BySymbol<u32>,
    units: ByUnit<Vec<Mention>>,
    libraries: TiVec<LibraryId, Vec<Mention>>,
}

impl Symbols {
    pub fn read(inputs: &Inputs) -> Self {
        let shared =
            inputs.libraries.iter().map(|library| if library.shared { library.bytes } else { &[] });
        let files: Vec<_> = inputs.units.iter().map(|unit| unit.bytes).chain(shared).collect();
        let mut symbols = Self::default();
        let mut lists = Vec::with_capacity(files.len());
        // Numbering is serial, so the next batch is read and hashed meanwhile.
        let mut ready: Vec<Vec<(Symbol<'static>, u32)>> = Vec::new();
        for batch in files.chunks(BATCH_SIZE).chain([&[][..]]) {
            let number_ready = || {
                for list in &ready {
                    lists.push(symbols.number(list));
                }
            };
            let read_batch = || batch.par_iter().map(|bytes| hashed_symbols(bytes)).collect();
            ((), ready) = rayon::join(number_ready, read_batch);
        }
        symbols.libraries = lists.split_off(inputs.units.len()).into();
        symbols.units.extend(lists);
        symbols
    }

    fn number(&mut self, list: &[(Symbol<'static>, u32)]) -> Vec<Mention> {
        let mut mentions = Vec::with_capacity(list.len());
        for &(Symbol { name, state, weak, hidden, function, .. }, hash) in list {
            let id = self.insert(name, hash);
            if state != SymbolState::Undefined {
                self.definitions[id] += 1;
            }
            mentions.push(Mention { id, state, weak, hidden, function });
        }
        mentions
    }

    fn insert(&mut self, name: &'static [u8], hash: u32) -> SymbolId {
        if let Some(id) = self.find(name, hash) {
            return id;
        }
        let id = self.names.push_and_get_key(name);
        self.definitions.push(0);
        self.ids.insert_unique(widen(hash), (id, hash), |&(_, hash)| widen(hash));
        id
    }

    fn find(&self, name: &[u8], hash: u32) -> Option<SymbolId> {
        self.ids
            .find(widen(hash), |&(id, own_hash)| own_hash == hash && self.name(id) == name)
            .map(|&(id, _)| id)
    }

    pub fn add_name(&mut self, name: Vec<u8>) -> SymbolId {
        let hash = hash(&name);
        self.insert(keep(name), hash)
    }

    pub fn id(&self, name: &[u8]) -> Option<SymbolId> {
        self.find(name, hash(name))
    }

    pub fn name(&self, id: SymbolId) -> &'static [u8] {
        self.names[id]
    }

    pub fn count(&self) -> usize {
        self.names.len()
    }

    /// How many files define it, taken or not.
    pub fn definitions(&self, id: SymbolId) -> u32 {
        self.definitions[id]
    }

    pub fn of_unit(&self, unit: UnitId) -> &[Mention] {
        &self.units[unit]
    }

    pub fn of_library(&self, library: LibraryId) -> &[Mention] {
        &self.libraries[library]
    }

    pub fn matching(&self, globs: &[glob::Pattern]) -> Vec<SymbolId> {
        let matches = |glob: &glob::Pattern, id| glob.matches(&self.name(id).to_str_lossy());
        globs
            .iter()
            .flat_map(|glob| self.names.keys().filter(move |&id| matches(glob, id)))
            .collect()
    }
}

/// A file whose symbols cannot be read has none. If the linker takes it anyway, its trace says so.
fn hashed_symbols(bytes: &'static [u8]) -> Vec<(Symbol<'static>, u32)> {
    let symbols = read_symbols(bytes).ok().flatten().unwrap_or_default().into_iter();
    let hashed = symbols.filter(|symbol| symbol.state != SymbolState::Local).map(|symbol| {
        // `name@@VERSION` is the default version, and so answers to the plain name.
        let at = symbol.name.find_byte(b'@').filter(|&at| symbol.name[at..].starts_with(b"@@"));
        let name = &symbol.name[..at.unwrap_or(symbol.name.len())];
        (Symbol { name, ..symbol }, hash(name))
    });
    hashed.collect()
}

fn hash(name: &[u8]) -> u32 {
    FixedState::default().hash_one(name) as u32
}

/// The table takes a slot from the low bits and a tag from the high ones.
fn widen(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}
